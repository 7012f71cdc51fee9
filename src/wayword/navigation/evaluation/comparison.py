"""Compare two agents on the same episodes: paired differences, with confidence intervals."""

from os import PathLike
from pathlib import Path
from typing import Any

from wayword.common.errors import join_first, require
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.pair import Pair
from wayword.navigation.evaluation.predictions import (
    Predictions,
    holds_predictions,
    read_predictions,
)
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.evaluation.subsets import Subset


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
        a: The first agent: a file of trajectories in the R2R leaderboard's format, a folder of such
            files, or a training run's folder. A run's agent is rolled out until it chooses STOP
            (the protocol `self-stop`).
        b: The second agent, in any of the same forms.
        data: The data folder.
        split: The split on which the agents are compared.
        partial: Allow files that lack some episodes, and compare the episodes that both have.
        subset: Keep only some of the episodes, as `score_file` does.
        dataset: The dataset to read, if the folder holds several.
        language: Keep only the instructions in these languages.
        out: A folder to write `report.html` in.
        force: Overwrite a report page or its tables in `out`, even if wayword did not write them.

    Returns:
        The counts `episodes` and `buildings`. Each metric has the means `a` and `b`, the
        `difference` A - B, and two 95% confidence intervals for that difference:
        `over_instructions` treats episodes as independent, and `over_buildings` clusters them by
        building. An interval is `None` if too few episodes differ, or if there are too few
        buildings.
    """
    settings = EvalSettings(
        split=split, data=Path(data), dataset=dataset, language=language, subset=subset
    )
    source = Dataset(data, dataset, language)
    if out is None:
        return _load_pair((Path(a), Path(b)), source, settings, partial).summary()
    # Matplotlib is slow to import.
    from wayword.common.pages.page import check_page, write_page
    from wayword.navigation.evaluation.comparison_page import comparison_sections

    check_page(Path(out), force)
    pair = _load_pair((Path(a), Path(b)), source, settings, partial)
    title = f"{pair.names[0]} against {pair.names[1]}, on {Path(split).name}"
    write_page(Path(out), title, comparison_sections(pair, source))
    return pair.summary()


def _load_pair(
    paths: tuple[Path, Path], source: Dataset, settings: EvalSettings, partial: bool
) -> Pair:
    """Read or roll out both agents' predictions, and keep the episodes that they share."""
    files = [path for path in paths if holds_predictions(path) or not path.is_dir()]
    predictions: dict[Path, Predictions] = {}
    if files:
        episodes = source.episodes(settings.split)
        episodes.require_goals()
        predictions = {
            path: read_predictions(path, episodes, settings.subset, partial) for path in files
        }
    for run in (path for path in paths if path not in files):
        # Only a run needs torch.
        from wayword.navigation.evaluation.runs import setup_for_run
        from wayword.navigation.training.trained import load_trained

        setup = setup_for_run(load_trained(run, data=settings.data), settings)
        if files:  # Roll out the run only on the episodes that the other agent's file has.
            setup = setup.with_episodes(setup.episodes.of(predictions[files[0]].episodes.ids))
        setup.episodes.require_goals()
        predictions[run] = Predictions(setup.episodes, setup.walk(Rules()))
    ids_a, ids_b = (predictions[path].episodes.row_of for path in paths)
    shared_ids, both_paths = [name for name in ids_a if name in ids_b], f"{paths[0]} and {paths[1]}"
    require(shared_ids, f"{both_paths} have no episode in common")
    unshared_ids = sorted(ids_a.keys() ^ ids_b.keys())
    require(
        partial or not unshared_ids,
        f"{both_paths} cover different episodes ({join_first(unshared_ids)}); --partial compares "
        f"them on the {len(shared_ids)} that they have in common",
    )
    path_a, path_b = (path.resolve() for path in paths)
    depth = 2 if path_a.name == path_b.name else 1  # Equal names are told apart by their folders.
    names = "/".join(path_a.parts[-depth:]), "/".join(path_b.parts[-depth:])
    return Pair(names, (predictions[paths[0]].of(shared_ids), predictions[paths[1]].of(shared_ids)))
