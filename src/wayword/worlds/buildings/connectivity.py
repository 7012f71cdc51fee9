"""Read and write Matterport3D's `<scan>_connectivity.json` files."""

import re
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np

from wayword.arrays import Floats, Ints
from wayword.errors import InputError
from wayword.storage.atomic import write_json
from wayword.storage.records import Record, is_number, read_records
from wayword.worlds.buildings.graph import Graph

MAX_VIEWPOINTS = 5_000
"""In one building, whose table of distances is square. Matterport3D's largest has 349."""


def read_graph(folder: Path, scans: Iterable[str]) -> Graph:
    """The true map of some buildings. Excluded viewpoints are left out."""
    places: list[tuple[str, str]] = []
    positions, edges = [], []
    for scan in sorted(set(scans)):
        names, position, joined = _read_building(scan_file(folder, scan, "_connectivity.json"))
        edges.append(joined + len(places))
        positions.append(position)
        places += [(scan, name) for name in names]
    return Graph.from_edges(places, np.concatenate(positions), np.concatenate(edges))


def write_graph(folder: Path, graph: Graph) -> None:
    """Write a file for each building."""
    for number, scan in enumerate(graph.scans):
        inside = np.flatnonzero(graph.building == number)
        joined = np.zeros((len(inside), len(inside)), dtype=bool)
        joined[tuple(graph.edges[graph.building[graph.edges[:, 0]] == number].T - inside[0])] = True
        nodes = [
            {
                "image_id": graph.places[viewpoint][1],
                "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1],
                "included": True,
                "visible": row,
                "unobstructed": row,
                "height": z,
            }
            for viewpoint, (x, y, z), row in zip(
                inside, graph.position[inside].tolist(), joined.tolist(), strict=True
            )
        ]
        write_json(scan_file(folder, scan, "_connectivity.json"), nodes)


def scan_file(folder: Path, scan: str, suffix: str) -> Path:
    """A building's file in `folder`, gzipped if only that is there."""
    if re.search(r"[/\\:\0]", scan) or len(scan) > 200:
        raise InputError(f"{folder}: the scan {scan[:200]!r} cannot be part of a file's name")
    plain, zipped = folder / f"{scan}{suffix}", folder / f"{scan}{suffix}.gz"
    return zipped if zipped.exists() and not plain.exists() else plain


def _read_building(path: Path) -> tuple[list[str], Floats, Ints]:
    records = list(read_records(path))
    if not 0 < len(records) <= MAX_VIEWPOINTS:
        raise InputError(
            f"{path}: holds {len(records)} viewpoints; a building may have 1 to {MAX_VIEWPOINTS}"
        )
    is_included = [_is_included(record) for record in records]
    included = list(compress(records, is_included))
    names = [record.label("image_id") for record in included]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{path}: the viewpoint {repeated} appears twice")
    position = np.array([_position(record) for record in included], dtype=np.float64)
    joined = np.array([_unobstructed(record, len(records)) for record in included], dtype=bool)
    joined = joined.reshape(len(included), len(records))[:, is_included]
    np.fill_diagonal(joined, False)
    return names, position.reshape(-1, 3), np.argwhere(joined)


def _is_included(record: Record) -> bool:
    if record.value("included") not in (True, False):
        raise record.error("'included' should be true or false")
    return bool(record.value("included"))


def _position(record: Record) -> list[float]:
    pose = record.items("pose")
    if len(pose) != 16 or not all(map(is_number, pose[3:12:4])):
        raise record.error("'pose' should be a 4x4 matrix, as 16 finite numbers")
    return pose[3:12:4]


def _unobstructed(record: Record, count: int) -> list[bool]:
    flags = record.items("unobstructed")
    if len(flags) != count or flags.count(True) + flags.count(False) != count:
        raise record.error(f"'unobstructed' should be true or false for each of {count} viewpoints")
    return flags
