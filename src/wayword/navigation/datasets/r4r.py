"""Build Room-for-Room (Jain et al. 2019), whose long paths each join two R2R paths."""

import shutil
from collections.abc import Iterator
from itertools import groupby, product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.errors import require
from wayword.common.storage.atomic import new_folder, write_json
from wayword.navigation.datasets.annotations import read_annotations
from wayword.navigation.datasets.dataset import REBUILT_FILE, Dataset

_JOIN_RADIUS = 3.0
"""Two paths are joined if the first ends within this many metres of the second's start."""
_SPLITS = ("train", "val_seen", "val_unseen")


def make_r4r(data: str | PathLike[str], out: str | PathLike[str]) -> dict[str, int]:
    """Write R4R as a complete data folder, and return the number of instructions in each split."""
    dataset = Dataset(data, "r2r")
    splits = [split for split in _SPLITS if split in dataset.splits]
    require(splits, f"{data}: no R2R split to join; expected a file such as R2R_train.json")
    counts = {}
    with new_folder(Path(out)) as folder:
        for split in splits:
            entries = list(_joined_paths(dataset, split))
            if entries:
                write_json(folder / f"R4R_{split}.json", entries)
            counts[split] = sum(len(entry["instructions"]) for entry in entries)
        for part in filter(None, [dataset.connectivity, dataset.captions]):
            (folder / part.name).mkdir()
            for file in part.glob("*.json*"):
                shutil.copyfile(file, folder / part.name / file.name)
        if (dataset.folder / REBUILT_FILE).exists():
            shutil.copyfile(dataset.folder / REBUILT_FILE, folder / REBUILT_FILE)
    return counts


def _joined_paths(dataset: Dataset, split: str) -> Iterator[dict[str, Any]]:
    """Yield an R4R entry for each pair of paths (a, b) in which a ends near the start of b."""
    episodes, rows = dataset.episodes(split), read_annotations(dataset.split_file(split))
    graph, reference, goal = episodes.graph, episodes.reference, episodes.goal
    # A row is one instruction, and the instructions of a path are in consecutive rows.
    by_path = groupby(range(len(rows)), lambda i: (rows[i].path_id, rows[i].scan, rows[i].path))
    rows_of_path = [list(members) for _, members in by_path]
    first_rows = np.array([members[0] for members in rows_of_path])
    start, end = reference.start[first_rows], goal[first_rows]
    paths = [reference.row(row).tolist() for row in first_rows]
    path_id = 0
    for a in range(len(rows_of_path)):
        same_building = np.flatnonzero(graph.building[start] == graph.building[end[a]])
        for b in same_building[graph.distance(end[a], start[same_building]) <= _JOIN_RADIUS]:
            path = np.array(paths[a][:-1] + graph.route(end[a], start[b]) + paths[b][1:])
            first, second = rows[first_rows[a]], rows[first_rows[b]]
            yield {
                "path_id": path_id,
                "first_path_id": first.path_id,
                "second_path_id": second.path_id,
                "scan": first.scan,
                "heading": first.heading,
                "distance": round(float(graph.straight_distance(path[:-1], path[1:]).sum()), 2),
                "path": [graph.places[viewpoint][1] for viewpoint in path],
                "instructions": [
                    f"{rows[i].instruction.rstrip()} {rows[j].instruction}"
                    for i, j in product(rows_of_path[a], rows_of_path[b])
                ],
            }
            path_id += 1
