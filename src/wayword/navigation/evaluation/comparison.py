"""Compare two agents on the same episodes: paired differences, and intervals for them."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import listing, require
from wayword.common.statistics import clustered_interval, episode_interval
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.predictions import (
    Predictions,
    holds_predictions,
    read_predictions,
)
from wayword.navigation.evaluation.scores import difference_limits, each_episode
from wayword.navigation.evaluation.subsets import Subset
from wayword.navigation.training.settings import EvalSettings


@dataclass(frozen=True, eq=False)
class Pair:
    """The predictions of the agents A and B, for the same episodes in the same order."""

    names: tuple[str, str]
    sides: tuple[Predictions, Predictions]

    @cached_property
    def metrics(self) -> list[dict[str, Floats]]:
        """Each side's, for each episode."""
        return [each_episode(side.episodes, side.paths) for side in self.sides]

    @cached_property
    def building(self) -> Ints:
        """`[episodes]`: indices into the graph's scans."""
        return self.sides[0].episodes.graph.building[self.sides[0].paths.start]

    def summary(self) -> dict[str, Any]:
        """What `compare` returns."""
        first, second = self.metrics
        result: dict[str, Any] = {}
        for name in first:
            a, b, gaps = first[name].mean(), second[name].mean(), first[name] - second[name]
            limits = difference_limits(name)
            intervals = (
                episode_interval(gaps, limits),
                clustered_interval(gaps, self.building, limits),
            )
            result[name] = {"a": float(a), "b": float(b), "difference": float(a - b)} | {
                f"over_{unit}": ends and list(ends)
                for unit, ends in zip(("instructions", "buildings"), intervals, strict=True)
            }
        return result | {"episodes": len(self.building), "buildings": len(set(self.building))}


def compare(
    a: str | PathLike[str],
    b: str | PathLike[str],
    data: str | PathLike[str],
    split: str,
    *,
    partial: bool = False,
    subset: Subset = "all",
    dataset: str | None = None,
    language: str | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Compare two agents, episode by episode.

    Args:
        a: A leaderboard file, a folder of them, or a run, which is walked under `self-stop`.
        b: The other.
        data: The data folder.
        split: The split that both are for.
        partial: Compare files that lack some episodes, on those that both have.
        subset: Keep only some of the episodes, as `score_file` does.
        dataset: The dataset to read where the folder holds several.
        language: Keep only the instructions in these languages.
        out: A folder to write `report.html` in.
        force: Replace a page, or tables beside it, that wayword did not write.

    Returns:
        The counts `episodes` and `buildings`. For each metric, the means `a` and `b`, their
        `difference` A - B, and its 95% intervals `over_instructions` and `over_buildings`. An
        interval is `None` if too few episodes differ, or if there are too few buildings.
    """
    settings = EvalSettings(
        split=split, data=Path(data), dataset=dataset, language=language, subset=subset
    )
    source = Dataset(data, dataset, language)
    if out is None:
        return _pair((Path(a), Path(b)), source, settings, partial).summary()
    # Matplotlib is slow to import.
    from wayword.common.pages.page import check_page, write_page
    from wayword.navigation.evaluation.comparison_page import comparison_sections

    check_page(Path(out), force)
    pair = _pair((Path(a), Path(b)), source, settings, partial)
    title = f"{pair.names[0]} against {pair.names[1]}, on {Path(split).name}"
    write_page(Path(out), title, comparison_sections(pair, source))
    return pair.summary()


def _pair(paths: tuple[Path, Path], source: Dataset, settings: EvalSettings, partial: bool) -> Pair:
    files = [path for path in paths if holds_predictions(path) or not path.is_dir()]
    found: dict[Path, Predictions] = {}
    if files:
        episodes = source.episodes(settings.split)
        episodes.require_goals()
        found = {path: read_predictions(path, episodes, settings.subset, partial) for path in files}
    for run in (path for path in paths if path not in files):
        # Only a run needs torch.
        from wayword.navigation.evaluation.runs import set_trial
        from wayword.navigation.training.trained import load_trained

        trial = set_trial(load_trained(run, data=settings.data), settings)
        trial = trial.on(trial.episodes.of(found[files[0]].episodes.ids)) if files else trial
        trial.episodes.require_goals()
        found[run] = Predictions(trial.episodes, trial.walk(Rules()))
    first, second = (found[path].episodes.row_of for path in paths)
    shared, both = [name for name in first if name in second], f"{paths[0]} and {paths[1]}"
    require(shared, f"{both} have no episode in common")
    alone = sorted(first.keys() ^ second.keys())
    require(
        partial or not alone,
        f"{both} cover different episodes ({listing(alone)}); --partial compares them on the "
        f"{len(shared)} that they have in common",
    )
    one, other = (path.resolve() for path in paths)
    depth = 1 + (one.name == other.name)
    names = "/".join(one.parts[-depth:]), "/".join(other.parts[-depth:])
    return Pair(names, (found[paths[0]].of(shared), found[paths[1]].of(shared)))
