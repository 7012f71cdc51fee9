"""Report what a data folder holds, what is wrong with it, and which commands can run on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from wayword.common.errors import InputError, join_first
from wayword.common.storage.atomic import PARTIAL
from wayword.common.storage.download import is_intact
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.feature_files import read_panoramas
from wayword.navigation.buildings.features import feature_rows
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.datasets.fetch import listed_files
from wayword.navigation.logs.parquet import is_other_table, read_log


@dataclass
class FolderReport:
    """The result of checking a data folder, as lists of sentences.

    `holds` describes the parts that are present, and `missing` the optional parts that are absent.
    `faults` lists the errors, and `commands` the commands that can run on the folder.
    """

    holds: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    @contextmanager
    def recording_faults(self) -> Iterator[None]:
        """Add any `InputError` to `faults`, and let the check continue."""
        try:
            yield
        except InputError as error:
            if str(error) not in self.faults:
                self.faults.append(str(error))


def check_folder(folder: str | PathLike[str], name: str | None = None) -> FolderReport:
    """Read every file in a data folder as the commands would. Report each file's first error."""
    dataset, report = Dataset(folder, name), FolderReport()
    for pattern in f".*{PARTIAL}", f"*/.*{PARTIAL}":
        for file in sorted(dataset.folder.glob(pattern)):
            report.faults.append(f"{file}: unfinished; repeat the command that wrote it")
    if not dataset.splits and _check_atari_lang(dataset.folder, report):
        return report
    splits, logs = _check_splits(dataset, report), _check_logs(dataset, report)
    if not dataset.splits and not logs and not report.faults:
        report.faults.append(
            f"{folder}: no splits such as R2R_train.json, and no logs; "
            "`data import` makes them from a table of poses"
        )
    graphs = {split: episodes.graph for split, episodes in splits.items()} | logs
    views = _check_views(dataset, graphs, report)

    scorable = [split for split, episodes in splits.items() if episodes.has_goals]
    if "train" in scorable:
        report.commands.append(f"nav train --logs KIND --views {'|'.join(views['train'])}")
    for log in logs:
        report.commands.append(f"nav train --logs {log} --views {'|'.join(views[log])}")
    if scorable:
        report.commands.append(f"nav log, nav eval, nav score --split {'|'.join(scorable)}")
    if splits:
        report.commands.append(f"nav predict, nav draw --split {'|'.join(splits)}")
    if dataset.name == "r2r" and {"train", "val_seen", "val_unseen"} & set(scorable):
        report.commands.append("data r4r")
    return report


def _check_splits(dataset: Dataset, report: FolderReport) -> dict[str, Episodes]:
    """Check each split, and return the episodes of the splits that could be read."""
    splits = {}
    for split, file in dataset.splits.items():
        with report.recording_faults():
            episodes = splits[split] = dataset.episodes(split)
            summary = f"{len(episodes)} instructions in {len(episodes.graph.scans)} buildings"
            summary += "" if episodes.has_goals else ", with no goals"
            summary += ", on a graph rebuilt from logged routes" if episodes.is_rebuilt else ""
            summary += ", with objects to find" if episodes.objects else ""
            report.holds.append(f"{split} ({file.name}): {summary}")
            texts = zip(episodes.ids, episodes.instructions, strict=True)
            empty_ids = [name for name, text in texts if not text.strip()]
            if empty_ids:
                report.faults.append(
                    f"{file}: {len(empty_ids)} empty instructions: {join_first(empty_ids)}"
                )
            if episodes.objects and (count := (~episodes.at_goal(episodes.goal)).sum()):
                report.holds.append(f"{split}: {count} paths end out of their object's sight")
    for split, file in dataset.splits.items():
        if split not in splits:
            report.holds.append(f"{split} ({file.name}): see the faults")
    for split in "train", "val_seen", "val_unseen", "test":
        if split not in dataset.splits:
            report.missing.append(f"the split {split}")
    if "train" in splits and "val_unseen" in splits:
        train, unseen = splits["train"], splits["val_unseen"]
        if shared := sorted(set(train.graph.scans) & set(unseen.graph.scans)):
            message = f"{unseen.source}: not unseen: train also has {join_first(shared)}"
            report.faults.append(message)
    return splits


def _check_logs(dataset: Dataset, report: FolderReport) -> dict[str, Graph]:
    """Check each Parquet log, and return the graphs of the logs that could be read."""
    graphs = {}
    for file in sorted(dataset.folder.glob("*.parquet")):
        if is_other_table(file):
            report.holds.append(f"{file.name}: a table that is not a log; see `data import`")
            continue
        with report.recording_faults():
            log = read_log(file)
            graphs[str(file)] = log.graph
            report.holds.append(f"{file.name}: a log of {len(log)} episodes ({log.kind})")
    return graphs


def _check_views(
    dataset: Dataset, graphs: dict[str, Graph], report: FolderReport
) -> dict[str, list[str]]:
    """Check the captions and features, and return the `--views` values that cover each graph."""
    usable_views: dict[str, list[str]] = {source: [] for source in graphs}
    if dataset.captions:
        for source, graph in graphs.items():
            with report.recording_faults():
                dataset.views(graph, "captions")
                usable_views[source].append("captions")
        if captioned_sources := [source for source in graphs if usable_views[source]]:
            report.holds.append(f"captions: complete for {join_first(captioned_sources, 8)}")
        else:
            report.missing.append(
                f"captions: {dataset.captions} does not have them for all of any split or log"
            )
    else:
        report.missing.append("captions")
    for file in dataset.feature_files:
        with report.recording_faults():
            widths = {panorama.key: panorama.features.shape[1] for panorama in read_panoramas(file)}
            report.holds.append(
                f"{file.name}: features of {len(widths)} viewpoints, {max(widths.values())} wide"
            )
            for source, graph in graphs.items():
                with report.recording_faults():
                    feature_rows(file, list(widths), graph)
                    usable_views[source].append(file.name)
    if not dataset.feature_files:
        report.missing.append("image features")
    return {source: [*views, "none"] for source, views in usable_views.items()}


def _check_atari_lang(folder: Path, report: FolderReport) -> bool:
    """Check atari-lang (Atari clips with descriptions). Return whether the folder has any of it."""
    files = listed_files("atari-lang")
    if not any((folder / file.name).exists() for file in files):
        return False
    for file in files:
        if is_intact(folder / file.name, file.size, file.sha256):
            report.holds.append(f"{file.name}: atari-lang, as published")
        else:
            report.faults.append(f"{folder / file.name}: missing, or not atari-lang as published")
    return True
