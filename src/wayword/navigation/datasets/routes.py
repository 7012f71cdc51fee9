"""Make a data folder from routes that a user recorded: a table of poses, or a robot's log."""

import math
import os
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from wayword.common.arrays import Bools, Ints
from wayword.common.errors import InputError, require, warn
from wayword.common.runs.settings import to_json
from wayword.common.storage.atomic import new_folder, write_json
from wayword.common.storage.records import read_record
from wayword.navigation.buildings.captions import write_captions
from wayword.navigation.buildings.connectivity import write_graph
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.graph import NOWHERE
from wayword.navigation.buildings.paths import MAX_PATH, Paths
from wayword.navigation.datasets.annotations import MAX_MOVES
from wayword.navigation.datasets.dataset import REBUILT_FILE, REBUILT_FORMAT
from wayword.navigation.datasets.plots import draw_graph
from wayword.navigation.logs.log import Log, nearest_to_goals
from wayword.navigation.logs.parquet import write_log
from wayword.navigation.logs.routes.pictures import caption_pictures
from wayword.navigation.logs.routes.poses import Routes
from wayword.navigation.logs.routes.rebuild import Rebuilt, goal_viewpoints, rebuild, select_routes
from wayword.navigation.logs.routes.recordings import open_routes
from wayword.navigation.logs.routes.settings import ImportSettings

_OUTPUT_NAMES = (
    REBUILT_FILE,
    "log.parquet",
    "graph.png",
    "R2R_train.json",
    "R2R_val_seen.json",
    "connectivity",
    "captions",
)

_LIMIT_PERCENTILE, _LIMIT_FACTOR = 95, 2
"""The move limit is twice the 95th percentile of the number of moves in a reference path, to allow
detours. It is never below R2R's limit."""

_ROUTES_PER_BATCH = 256
"""Shortest paths are found for this many routes at a time. Each batch is padded to its longest
path, so this bounds the memory used."""


def import_routes(
    table: str | PathLike[str], out: str | PathLike[str], settings: ImportSettings
) -> dict[str, Any]:
    """Build a graph from routes, and write it with its picture, the splits and `log.parquet`.

    Returns:
        The numbers of poses, routes, viewpoints and so on. They are also saved in `rebuilt.json`.
    """
    _check_output_folder(Path(out), settings)
    with open_routes(Path(table), settings) as routes:
        try:
            rebuilt = rebuild(routes, settings.radius)
        except InputError as error:
            raise InputError(f"{table}: {error}") from None
        return _write_data_folder(routes, rebuilt, Path(table), Path(out), settings)


def _check_output_folder(out: Path, settings: ImportSettings) -> None:
    """Raise `InputError` if `out` is unwritable, or already holds files that an import writes.

    Repeating an earlier import with the same settings is allowed.
    """
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    require(existing.is_dir(), f"{existing}: is a file, and not a folder; choose another --out")
    require(os.access(existing, os.W_OK), f"{existing}: cannot be written; choose another --out")
    marker = out / REBUILT_FILE
    if marker.is_file() and read_record(marker).fields.get("settings") == to_json(settings):
        return
    for name in _OUTPUT_NAMES:
        # An import without a captioner keeps any captions that the user put there.
        if (out / name).exists() and (name != "captions" or settings.captioner):
            raise _already_exists(out / name)


def _already_exists(path: Path) -> InputError:
    return InputError(f"{path}: already exists with other content; choose another --out")


def _write_data_folder(
    routes: Routes, rebuilt: Rebuilt, table: Path, out: Path, settings: ImportSettings
) -> dict[str, Any]:
    log, graph, goal = rebuilt.log, rebuilt.log.graph, goal_viewpoints(rebuilt.log)
    problem = f"{table}: no route leaves its first viewpoint; check --units and --radius"
    require(len(graph.edges), problem)
    lengths = graph.straight_distance(*graph.edges.T)
    has_goal = ~np.isnan(routes.goal[:, 0])
    far_count = (nearest_to_goals(log, np.arange(len(graph)), SUCCESS_RADIUS) == NOWHERE).sum()
    require(
        2 * far_count <= has_goal.sum() or settings.far_goals,
        f"{table}: {far_count} of {has_goal.sum()} goals are 3 m or more from every viewpoint; "
        "give them in the frame and units of the poses, or give --far-goals if no route came "
        "near them",
    )
    references = _references(log, goal, has_goal)
    is_held_out = _held_out(log, goal, references, settings)
    moves = [len(path) - 1 for path in references.values()] or [0]
    move_limit = math.ceil(_LIMIT_FACTOR * np.percentile(moves, _LIMIT_PERCENTILE))
    report = {
        "max_moves": min(max(MAX_MOVES["r2r"], move_limit), MAX_PATH - 1),
        "poses": len(routes.episode),
        "dropped_poses": routes.glitches,
        "routes": len(log),
        "held_out": int(is_held_out.sum()),
        "without_reference": len(log) - len(references),
        "buildings": len(graph.scans),
        "viewpoints": len(graph),
        "edges": len(graph.edges) // 2,
        "longest_edge": round(float(lengths.max()), 2),
        "components": int(graph.component.max()) + 1,
    }

    def write_all_but_captions(folder: Path) -> None:
        write_graph(folder / "connectivity", graph, as_lists=True)
        for split, is_in_split in ("train", ~is_held_out), ("val_seen", is_held_out):
            entries = [
                _r2r_entry(log, row, references[row]) for row in references if is_in_split[row]
            ]
            if entries:
                write_json(folder / f"R2R_{split}.json", entries)
        write_log(select_routes(log, np.flatnonzero(~is_held_out)), folder / "log.parquet")
        draw_graph(graph, folder / "graph.png")
        marker = {"format": REBUILT_FORMAT, **report, "settings": to_json(settings)}
        write_json(folder / REBUILT_FILE, marker, indent=2)

    captions = rebuilt.captions
    if settings.captioner and captions is not None:
        # An earlier import here had the same settings, but may have read other routes. Compare the
        # files now, before the slow captioning.
        if (out / REBUILT_FILE).exists():
            with TemporaryDirectory() as scratch:
                write_all_but_captions(Path(scratch))
                for new in filter(Path.is_file, Path(scratch).rglob("*")):
                    old = out / new.relative_to(scratch)
                    if old.exists() and old.read_bytes() != new.read_bytes():
                        raise _already_exists(old)
        from wayword.navigation.agents.captioner import Captioner  # It needs torch.

        with Captioner.for_import(settings.captioner, out) as captioner:
            captions = caption_pictures(captions, captioner)
    with new_folder(out) as folder:
        write_all_but_captions(folder)
        if captions is not None:
            write_captions(folder / "captions", graph, captions)
    return report


def _references(log: Log, goal: Ints, has_goal: Bools) -> dict[int, list[int]]:
    """Return the reference path of each route that can be scored, by the route's index.

    `goal` holds each route's goal viewpoint, and `has_goal` says whether the user gave that goal.
    If so, the reference is the shortest path to it. Otherwise the reference is the route itself.
    """
    paths = {row: log.paths.row(row).tolist() for row in np.flatnonzero(goal != NOWHERE).tolist()}
    rows = np.flatnonzero(has_goal & (goal != NOWHERE))
    for batch in np.array_split(rows, len(rows) // _ROUTES_PER_BATCH + 1):
        shortest = Paths(log.graph.routes(log.paths.start[batch], goal[batch]))
        paths |= {row: shortest.row(index).tolist() for index, row in enumerate(batch.tolist())}
    return {row: path for row, path in paths.items() if len(path) > 1}


def _held_out(log: Log, goal: Ints, scorable: Iterable[int], settings: ImportSettings) -> Bools:
    """Choose the routes to hold out, as a mask `[routes]`.

    Routes with nearly the same start and goal are held out together. Otherwise the validation score
    would measure memorisation.
    """
    graph, rows = log.graph, np.array(list(scorable), dtype=np.int64)
    # A task (a start and a goal) shorter than the success radius is solved by standing still, so it
    # is not held out. The straight line, a cheap lower bound on the path length, is checked first.
    is_long = graph.straight_distance(log.paths.start[rows], goal[rows]) >= SUCCESS_RADIUS
    if len(near := rows[~is_long]):
        is_long[~is_long] = graph.distance(log.paths.start[near], goal[near]) >= SUCCESS_RADIUS
    rows = rows[is_long]
    rows = rows[np.argsort(graph.building[goal[rows]], kind="stable")]
    endpoints = graph.position[log.paths.start[rows]], graph.position[goal[rows]]
    # Different buildings may have the same coordinates. The last column differs by building, so
    # that tasks in different buildings are never grouped.
    tasks = np.column_stack([*endpoints, 2 * SUCCESS_RADIUS * graph.building[goal[rows]]])
    tree, group, group_count = KDTree(tasks), np.full(len(log), -1), 0
    for index, row in enumerate(rows):
        if group[row] < 0:
            near = np.array(tree.query_ball_point(tasks[index], SUCCESS_RADIUS, p=np.inf))
            distances = [np.linalg.norm(end[near] - end[index], axis=1) for end in endpoints]
            similar = rows[near[np.maximum(*distances) < SUCCESS_RADIUS]]
            group[similar[group[similar] < 0]] = group_count
            group_count += 1
    held_count = max(min(math.ceil(settings.holdout * group_count), group_count - 1), 0)
    if settings.holdout and not held_count:
        warn("no route is held out: that needs two different tasks, each at least 3 m long")
    held_groups = np.random.default_rng(settings.seed).permutation(group_count)[:held_count]
    return np.isin(group, held_groups)


def _r2r_entry(log: Log, row: int, path: list[int]) -> dict[str, Any]:
    return {
        "scan": log.graph.places[path[0]][0],
        "path_id": log.ids[row].removesuffix("_0"),
        "heading": float(log.heading[row]),
        "path": [log.graph.places[viewpoint][1] for viewpoint in path],
        "instructions": [log.instructions[row]],
    }
