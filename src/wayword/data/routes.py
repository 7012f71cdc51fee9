"""Make a data folder from a table of a user's own routes."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wayword.arrays import Bools, Ints
from wayword.drawing.graphs import draw_graph
from wayword.errors import InputError, require, warn
from wayword.logs.log import Log
from wayword.logs.parquet import write_log
from wayword.logs.routes.poses import read_routes
from wayword.logs.routes.rebuild import by_itself, goal_viewpoints, rebuild
from wayword.logs.routes.settings import ImportSettings
from wayword.storage.atomic import new_folder, write_json
from wayword.worlds.buildings.annotations import MAX_MOVES
from wayword.worlds.buildings.captions import write_captions
from wayword.worlds.buildings.connectivity import write_graph
from wayword.worlds.buildings.dataset import REBUILT_FILE, REBUILT_FORMAT
from wayword.worlds.buildings.episodes import SUCCESS_RADIUS
from wayword.worlds.buildings.graph import NOWHERE
from wayword.worlds.buildings.paths import MAX_PATH

_LONG_MOVE = 8.0


def import_routes(
    table: str | PathLike[str], out: str | PathLike[str], settings: ImportSettings
) -> dict[str, Any]:
    """Write a folder with the rebuilt graph, its picture, the splits and `log.parquet`.

    Returns:
        Counts of what was made, which the folder's `rebuilt.json` holds too.
    """
    routes = read_routes(Path(table), settings)
    try:
        rebuilt = rebuild(routes, settings.radius)
    except InputError as error:
        raise InputError(f"{table}: {error}") from None
    log, graph, goal = rebuilt.log, rebuilt.log.graph, goal_viewpoints(rebuilt.log)
    require(
        len(graph.edges),
        f"{table}: no route leaves its first viewpoint; check --units and --radius",
    )
    lengths = graph.straight_distance(*graph.edges.T)
    if (typical := np.median(lengths)) > _LONG_MOVE:
        warn(f"{table}: a typical move is {typical:.0f} m long; if that is wrong, give --units")
    if (astray := (goal == NOWHERE).sum()) > len(log) / 2:
        warn(
            f"{table}: {astray} of {len(log)} goals are unreachable, or 3 m or more from every "
            "viewpoint; check that they are in the frame of the poses"
        )
    references = _references(log, goal, has_goal=~np.isnan(routes.goal[:, 0]))
    held = _held_out(log, goal, settings)
    longest = np.percentile([len(path) - 1 for path in references.values()] or [0], 95)
    report = {
        "max_moves": min(max(MAX_MOVES["r2r"], math.ceil(2 * longest)), MAX_PATH - 1),
        "poses": len(routes.episode),
        "routes": len(log),
        "held_out": int(held.sum()),
        "without_reference": len(log) - len(references),
        "buildings": len(graph.scans),
        "viewpoints": len(graph),
        "edges": len(graph.edges) // 2,
        "longest_edge": round(float(lengths.max()), 2),
        "components": int(graph.component.max()) + 1,
    }
    with new_folder(Path(out)) as folder:
        write_graph(folder / "connectivity", graph)
        if rebuilt.captions is not None:
            write_captions(folder / "captions", graph, rebuilt.captions)
        for split, is_held in ("train", False), ("val_seen", True):
            entries = [
                _entry(log, row, path) for row, path in references.items() if held[row] == is_held
            ]
            if entries:
                write_json(folder / f"R2R_{split}.json", entries)
        write_log(by_itself(log, np.flatnonzero(~held)), folder / "log.parquet")
        draw_graph(graph, folder / "graph.png")
        write_json(
            folder / REBUILT_FILE,
            {"format": REBUILT_FORMAT, **report, "settings": vars(settings)},
            indent=2,
        )
    return report


def _references(log: Log, goal: Ints, has_goal: Bools) -> dict[int, list[int]]:
    """For each route that can be scored: the shortest way to its goal or, with none, the route."""
    start = log.paths.start
    paths = {
        row: log.graph.route(start[row], goal[row])
        if has_goal[row]
        else log.paths.row(row).tolist()
        for row in np.flatnonzero(goal != NOWHERE).tolist()
    }
    return {row: path for row, path in paths.items() if len(path) > 1}


def _held_out(log: Log, goal: Ints, settings: ImportSettings) -> Bools:
    """Routes that start and end near each other go to one side, or scoring would test memory."""
    graph, rows = log.graph, np.flatnonzero(goal != NOWHERE)
    # Standing still would succeed on the others.
    rows = rows[graph.distance(log.paths.start[rows], goal[rows]) >= SUCCESS_RADIUS]
    group, count = np.full(len(log), -1), 0
    for building in np.unique(graph.building[goal[rows]]):
        left = rows[graph.building[goal[rows]] == building]
        while len(left):
            apart = [
                graph.straight_distance(end[left], end[left[0]]) for end in (log.paths.start, goal)
            ]
            is_alike = np.maximum(*apart) < SUCCESS_RADIUS
            group[left[is_alike]], left, count = count, left[~is_alike], count + 1
    chosen = max(min(math.ceil(settings.holdout * count), count - 1), 0)
    if settings.holdout and not chosen:
        warn("no route is held out: that needs two different tasks, each at least 3 m long")
    return np.isin(group, np.random.default_rng(settings.seed).permutation(count)[:chosen])


def _entry(log: Log, row: int, path: list[int]) -> dict[str, Any]:
    return {
        "scan": log.graph.places[path[0]][0],
        "path_id": log.ids[row].removesuffix("_0"),
        "heading": float(log.heading[row]),
        "path": [log.graph.places[viewpoint][1] for viewpoint in path],
        "instructions": [log.instructions[row]],
    }
