"""Read and write the R2R leaderboard's file format: `[{"instr_id": ..., "trajectory": ...}]`."""

import json
import reprlib
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, join_first, require
from wayword.common.runs.folder import RunFolder
from wayword.common.storage.atomic import write_text
from wayword.common.storage.records import Record, is_number, read_one_or_more, read_record
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.paths import Paths, check_moves, number_path
from wayword.navigation.evaluation.subsets import Subset, subset_rows

PROBABILITY_KEY = "chance_of_success"
"""An entry's optional key for its predicted probability of success. The leaderboard ignores it."""

_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")


@dataclass(frozen=True, eq=False)
class Predictions:
    """An agent's path in each episode and, optionally, its predicted probability of success."""

    episodes: Episodes
    paths: Paths
    success_probability: Floats | None = None

    def select(self, rows: Ints) -> "Predictions":
        """Return the predictions at the given indices."""
        probability = None if self.success_probability is None else self.success_probability[rows]
        return Predictions(self.episodes.select(rows), self.paths.select(rows), probability)

    def of(self, ids: Iterable[str]) -> "Predictions":
        """Return the predictions for the episodes with the given ids."""
        return self.select(np.array([self.episodes.row_of[name] for name in ids], dtype=np.int64))

    def entries(self) -> list[dict[str, Any]]:
        """Return the leaderboard's entries, with `[viewpoint, heading, elevation]` triples."""
        episodes, graph, paths = self.episodes, self.episodes.graph, self.paths
        headings = (paths.headings(graph, episodes.heading) % (2 * np.pi)).tolist()
        steps = [[graph.places[v][1], h, 0.0] for v, h in zip(paths.flat, headings, strict=True)]
        entries: list[dict[str, Any]] = [
            {"instr_id": name, "trajectory": steps[first : first + length]}
            for name, first, length in zip(episodes.ids, paths.first, paths.lengths, strict=True)
        ]
        if self.success_probability is not None:
            for entry, probability in zip(entries, self.success_probability, strict=True):
                entry[PROBABILITY_KEY] = round(float(probability), 4)
        return entries

    def write(self, path: Path) -> None:
        """Write a leaderboard file, gzipped if it is named `.gz`."""
        write_text(path, json.dumps(self.entries()))


def read_predictions(
    path: Path, episodes: Episodes, subset: Subset = "all", partial: bool = False
) -> Predictions:
    """Read the predictions for a subset of episodes, and refuse what the leaderboard would reject.

    Predictions for the split's other episodes, such as those in another language, are ignored. With
    `partial`, the file may lack some episodes.
    """
    path_by_row: dict[int, list[int]] = {}
    probability_by_row: dict[int, Any] = {}
    location_by_row: dict[int, str] = {}
    for record in read_entries(path):
        if _is_filtered_out(_id_of(record), episodes):
            continue
        row, walked, where = read_trajectory(path, record, episodes)
        if row in path_by_row:
            earlier = location_by_row[row]
            raise InputError(f"{where}: the id is repeated ({earlier}, and {record.where})")
        path_by_row[row], location_by_row[row] = walked, record.where
        probability_by_row[row] = record.fields.get(PROBABILITY_KEY)
    subset_indices = subset_rows(episodes, subset).tolist()
    rows = [row for row in subset_indices if row in path_by_row]
    required_rows = [row for row in subset_indices if episodes.required[row]]
    missing = [episodes.ids[row] for row in required_rows if row not in path_by_row]
    if not rows or (missing and not partial):
        remedy = f", or give --partial to use the {len(rows)} that it has" if rows else ""
        raise InputError(
            f"{path}: missing the predictions for {len(missing)} of the instructions in "
            f"{episodes.source}: {join_first(missing)}; if it was made with --subset or "
            f"--language, give the same here{remedy}"
        )
    predicted_episodes = episodes.select(np.array(rows))
    paths = Paths.from_lists([path_by_row[row] for row in rows])
    labels = [f"{path}, instruction {name}" for name in predicted_episodes.ids]
    check_moves(episodes.graph, paths, labels)
    probabilities = [probability_by_row[row] for row in rows]
    if all(is_number(each) and 0 <= each <= 1 for each in probabilities):
        return Predictions(predicted_episodes, paths, np.array(probabilities, dtype=np.float64))
    return Predictions(predicted_episodes, paths)


def holds_predictions(path: Path) -> bool:
    """Return whether a path is a file, or a folder that has JSON files and is not a run folder."""
    return path.is_file() or (
        not RunFolder(path).config_file.exists() and bool(_json_files_in(path))
    )


def read_entries(path: Path) -> Iterator[Record]:
    """Yield the entries of a trajectory file, or of a folder of such files (MapGPT's layout)."""
    if not path.is_dir():
        return _entries_of_file(path)
    subfolders = [folder for folder in sorted(path.iterdir()) if _json_files_in(folder)]
    require(
        holds_predictions(path),
        f"{path}: is not a folder of JSON files of trajectories; give such a folder or one file"
        + (f", perhaps {join_first(subfolders)}" if subfolders else ", as `nav predict` writes"),
    )
    return (record for file in _json_files_in(path) for record in _entries_of_file(file))


def _json_files_in(folder: Path) -> list[Path]:
    # macOS leaves hidden `._` copies of files on other file systems and in archives.
    return sorted(file for file in folder.glob("[!.]*") if file.name.lower().endswith(_SUFFIXES))


def _entries_of_file(path: Path) -> Iterator[Record]:
    """Yield the entries of one trajectory file. Refuse a training log given by mistake."""
    try:
        for record in read_one_or_more(path):
            if "episodes" in record and "format" in record:
                raise record.error("not a trajectory")
            yield record
    except InputError:
        if (command := _log_command(path)) is None:
            raise
        raise InputError(
            f"{path}: is a log, as `{command}` writes, and not a file of trajectories; "
            "`nav predict` writes those, and `nav train --logs` takes a Parquet log as it is"
        ) from None


def _log_command(path: Path) -> str | None:
    """Return the command that wrote a file if the file is a log, and otherwise `None`."""
    with suppress(InputError, OSError), path.open("rb") as file:
        if file.read(4) == b"PAR1":  # Parquet's magic number.
            return "nav log"
        if {"format", "episodes"} <= read_record(path).fields.keys():
            return "nav export"
    return None


def _id_of(record: Record) -> str:
    return record.label("instruction_id" if "instruction_id" in record else "instr_id")


def _matching_id(name: str, ids: Container[str]) -> str | None:
    # HAMT writes RxR's ids as <path_id>_<instruction_id>.
    return next((form for form in (name, name.partition("_")[2]) if form in ids), None)


def _is_filtered_out(name: str, episodes: Episodes) -> bool:
    episode_id = _matching_id(name, episodes.source_ids)
    return episode_id is not None and episode_id not in episodes.row_of


def read_trajectory(path: Path, record: Record, episodes: Episodes) -> tuple[int, list[int], str]:
    """Return an entry's episode index, its checked path, and a label for error messages."""
    name = _id_of(record)
    record = Record(f"{path}, instruction {name}", record.fields)
    if _is_filtered_out(name, episodes):
        raise record.error(f"{episodes.source} has it, but not in the --language that was chosen")
    if (episode_id := _matching_id(name, episodes.row_of)) is None:
        raise record.error(
            f"unknown id: {episodes.source} does not have it; check --split and --dataset"
        )
    row = episodes.row_of[episode_id]
    scan, start = episodes.graph.places[episodes.reference.row(row)[0]]
    names = viewpoint_names(record)
    walked = number_path(episodes.graph, scan, names, record.where)
    if names[0] != start:
        raise record.error(f"wrong start: it begins at {names[0]}, and the episode at {start}")
    return row, walked, record.where


def viewpoint_names(record: Record) -> list[str]:
    """Return the viewpoint names of an entry, in any of three formats.

    A step is a name, a `[name, heading, elevation]` triple, or (in the DUET agent's files) a list
    of names.
    """
    names: list[str] = []
    key = "path" if "path" in record and "trajectory" not in record else "trajectory"
    for step in record.items(key):
        match step:
            case str():
                names.append(step)
            case [str() as name, *angles] if all(map(is_number, angles)):
                names.append(name)
            case [_, *_] if all(isinstance(name, str) for name in step):
                names += step
            case _:
                raise record.error(
                    f"the step {reprlib.repr(step)} is not a viewpoint, a list of viewpoints, "
                    "or [viewpoint, heading, elevation]"
                )
    return names
