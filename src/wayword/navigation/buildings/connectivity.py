"""Read and write Matterport3D's `<scan>_connectivity.json` files. A scan is one building."""

import re
from collections.abc import Iterable
from itertools import compress, islice
from pathlib import Path

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError
from wayword.common.storage.atomic import write_json
from wayword.common.storage.records import Record, is_number, read_records
from wayword.navigation.buildings.graph import NOWHERE, Graph

MAX_VIEWPOINTS = 5_000
"""The limit on a building's viewpoints. The all-pairs distance table grows quadratically.
Matterport3D's largest building has 349."""

_MAX_SCAN_LENGTH = 200
"""The most characters in a scan id, so that its file names fit the usual limit of 255."""


def read_graph(folder: Path, scans: Iterable[str]) -> Graph:
    """Read the connectivity graph of the given scans, without viewpoints marked as excluded."""
    places: list[tuple[str, str]] = []
    positions, edges = [], []
    for scan in sorted(set(scans)):
        file = scan_file(folder, scan, "_connectivity.json")
        names, position, building_edges = _read_building(file)
        edges.append(building_edges + len(places))
        positions.append(position)
        places += [(scan, name) for name in names]
    return Graph.from_edges(places, np.concatenate(positions), np.concatenate(edges))


def write_graph(folder: Path, graph: Graph, as_lists: bool = False) -> None:
    """Write one connectivity file for each building.

    By default each viewpoint stores one boolean for every viewpoint of its building, as in
    Matterport3D. With `as_lists`, it stores only the indices of its neighbours, which keeps the
    files of large graphs small.
    """
    for scan, viewpoints in zip(graph.scans, graph.inside, strict=True):
        nodes = []
        for viewpoint in viewpoints:
            x, y, z = graph.position[viewpoint].tolist()
            row = graph.neighbour[viewpoint]
            neighbours = (row[row != NOWHERE] - viewpoints.start).tolist()
            edges: dict[str, list[int] | list[bool]] = {"neighbours": neighbours}
            if not as_lists:
                flags = [other in neighbours for other in range(len(viewpoints))]
                edges = {"visible": flags, "unobstructed": flags}
            _, name = graph.places[viewpoint]
            pose = [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1]  # A 4x4 translation matrix.
            nodes.append({"image_id": name, "pose": pose, "included": True, **edges, "height": z})
        write_json(scan_file(folder, scan, "_connectivity.json"), nodes)


def scan_file(folder: Path, scan: str, suffix: str) -> Path:
    """Return the path of a scan's file in `folder`, or of its `.gz` copy if only that exists."""
    if re.search(r"[/\\:\0]", scan) or len(scan) > _MAX_SCAN_LENGTH:
        shown = scan[:_MAX_SCAN_LENGTH]
        raise InputError(f"{folder}: the scan {shown!r} cannot be part of a file's name")
    plain, zipped = folder / f"{scan}{suffix}", folder / f"{scan}{suffix}.gz"
    return zipped if zipped.exists() and not plain.exists() else plain


def _read_building(path: Path) -> tuple[list[str], Floats, Ints]:
    """Return the names, positions `[V, 3]` and edges `[E, 2]` of a file's included viewpoints."""
    records = list(islice(read_records(path), MAX_VIEWPOINTS + 1))
    if not 0 < len(records) <= MAX_VIEWPOINTS:
        count = f"over {MAX_VIEWPOINTS}" if records else "no"
        raise InputError(
            f"{path}: holds {count} viewpoints; a building may have 1 to {MAX_VIEWPOINTS}"
        )
    is_included = [_is_included(record) for record in records]
    included = list(compress(records, is_included))
    names = [record.label("image_id") for record in included]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{path}: the viewpoint {repeated} appears twice")
    position = np.array([_position(record) for record in included], dtype=np.float64)
    included_indices = compress(range(len(records)), is_included)
    new_index = {old: new for new, old in enumerate(included_indices)}
    edges = [
        (source, new_index[target])
        for source, record in enumerate(included)
        for target in _neighbours(record, len(records))
        if target in new_index and new_index[target] != source
    ]
    return names, position.reshape(-1, 3), np.array(edges, dtype=np.int64).reshape(-1, 2)


def _is_included(record: Record) -> bool:
    if record.value("included") not in (True, False):
        raise record.error("'included' should be true or false")
    return bool(record.value("included"))


def _position(record: Record) -> list[float]:
    pose = record.items("pose")
    translation = pose[3:12:4]  # The last column of a row-major 4x4 matrix.
    if len(pose) != 16 or not all(map(is_number, translation)):
        raise record.error("'pose' should be a 4x4 matrix, as 16 finite numbers")
    return translation


def _neighbours(record: Record, count: int) -> list[int]:
    if "neighbours" in record:
        neighbours = record.value("neighbours")
        if not isinstance(neighbours, list) or not all(
            type(n) is int and 0 <= n < count for n in neighbours
        ):
            raise record.error(f"'neighbours' should be a list of numbers from 0 to {count - 1}")
        return neighbours
    flags = record.items("unobstructed")
    if len(flags) != count or flags.count(True) + flags.count(False) != count:
        raise record.error(f"'unobstructed' should be true or false for each of {count} viewpoints")
    return list(compress(range(count), flags))
