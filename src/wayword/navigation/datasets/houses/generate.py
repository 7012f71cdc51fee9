"""Write generated houses as a data folder, in the layout of the R2R dataset."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.errors import require
from wayword.common.storage.atomic import new_folder, write_json
from wayword.navigation.buildings.connectivity import write_graph
from wayword.navigation.datasets.houses.describe import captions, instruction
from wayword.navigation.datasets.houses.plan import DOORWAY, House, plan_house

_MIN_PATH_METRES, _MAX_PATH_METRES = 7.0, 16.0
_INSTRUCTIONS_PER_PATH = 3
_MAX_HOUSES = 1000
_MAX_PATHS = 500


def make_houses(
    out: str | PathLike[str], seed: int = 0, houses: int = 40, paths: int = 60
) -> dict[str, int]:
    """Generate a dataset. `val_unseen` and `test` are in houses that no other split has.

    Args:
        out: The folder to write.
        seed: The random seed. The same seed gives the same files.
        houses: The number of training houses. A fifth as many are made for `val_unseen`, and a
            tenth as many for `test`.
        paths: The number of paths in each house, each with three instructions. `val_seen` gets a
            tenth as many extra paths in each training house.

    Returns:
        The number of instructions in each split.
    """
    require(seed >= 0, f"the seed must be at least 0, not {seed}")
    require(0 < houses <= _MAX_HOUSES, f"houses must be from 1 to {_MAX_HOUSES}, not {houses}")
    require(0 < paths <= _MAX_PATHS, f"paths must be from 1 to {_MAX_PATHS}, not {paths}")
    # For each house, the split that each of its paths belongs to.
    splits_by_house = (
        [["train"] * paths + ["val_seen"] * max(paths // 10, 1)] * houses
        + [["val_unseen"] * paths] * max(houses // 5, 1)
        + [["test"] * paths] * max(houses // 10, 1)
    )
    splits: dict[str, list[dict[str, Any]]] = {
        split: [] for path_splits in splits_by_house for split in path_splits
    }
    path_id, scans = 0, [f"house{seed}x{number:03}" for number in range(len(splits_by_house))]
    if (existing := Path(out) / "R2R_train.json").exists():
        graph_files = Path(out).glob("connectivity/house*")
        existing_scans = {file.name.partition("_")[0] for file in graph_files}
        require(
            existing_scans == set(scans),
            f"{existing}: already exists with other content; choose another --out",
        )
    with new_folder(Path(out)) as folder:
        for number, (scan, path_splits) in enumerate(zip(scans, splits_by_house, strict=True)):
            rng = np.random.default_rng([seed, number])
            house = plan_house(scan, rng)
            write_graph(folder / "connectivity", house.graph)
            write_json(folder / "captions" / f"{scan}.json", captions(house, rng))
            pairs = _start_goal_pairs(house, rng)
            for split, (start, goal) in zip(path_splits, pairs, strict=False):
                entry = _entry(house, house.graph.route(start, goal), rng, split == "test")
                splits[split].append({"scan": scan, "path_id": path_id, **entry})
                path_id += 1
        for split, entries in splits.items():
            write_json(folder / f"R2R_{split}.json", entries, indent=1)
    return {split: _INSTRUCTIONS_PER_PATH * len(entries) for split, entries in splits.items()}


def _start_goal_pairs(house: House, rng: np.random.Generator) -> list[list[int]]:
    """Return every (start, goal) pair of room viewpoints at a suitable distance, shuffled."""
    in_rooms = np.flatnonzero(house.room != DOORWAY)
    metres = house.graph.distance(in_rooms[:, None], in_rooms)
    pairs = in_rooms[np.argwhere((metres > _MIN_PATH_METRES) & (metres < _MAX_PATH_METRES))]
    return list(rng.permutation(pairs).tolist())


def _entry(
    house: House, path: list[int], rng: np.random.Generator, is_test: bool
) -> dict[str, Any]:
    heading = round(rng.uniform(0, 2 * np.pi), 3)
    texts = [instruction(house, path, heading, rng) for _ in range(_INSTRUCTIONS_PER_PATH)]
    names = [house.graph.places[viewpoint][1] for viewpoint in path]
    if is_test:
        return {"path": names[:1], "heading": heading, "instructions": texts}
    metres = float(house.graph.distance(np.array(path[0]), np.array(path[-1])))
    return {"distance": round(metres, 2), "path": names, "heading": heading, "instructions": texts}
