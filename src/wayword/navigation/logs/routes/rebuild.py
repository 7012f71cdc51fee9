"""Turn recorded poses into a log of trajectories, on a graph whose edges are the logged moves."""

from dataclasses import dataclass, replace

import numpy as np

from wayword.common.arrays import Floats, Ints, Strings
from wayword.common.errors import require
from wayword.navigation.buildings.connectivity import MAX_VIEWPOINTS
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.geometry import SECTORS, direction, sector_index
from wayword.navigation.buildings.graph import NOWHERE, Graph
from wayword.navigation.buildings.paths import MAX_PATH, Paths
from wayword.navigation.logs.log import Log, nearest_to_goals
from wayword.navigation.logs.routes.floors import rows_by_group
from wayword.navigation.logs.routes.merge import merge_poses
from wayword.navigation.logs.routes.poses import Routes


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """The log of all the routes, and its viewpoints' captions `[V, 8]` if the table had any."""

    log: Log
    captions: Strings | None


def rebuild(routes: Routes, radius: float) -> Rebuilt:
    """Merge poses into viewpoints, by place name if the table has names, or else by distance."""
    graph, viewpoint = _viewpoints(routes, radius)
    assigned = np.flatnonzero(viewpoint != NOWHERE)
    is_new_viewpoint = np.diff(viewpoint[assigned], prepend=NOWHERE) != 0
    is_new_route = np.diff(routes.episode[assigned], prepend=-1) != 0
    visits = assigned[is_new_viewpoint | is_new_route]
    lengths = np.bincount(routes.episode[visits])
    require(
        lengths.max() <= MAX_PATH,
        f"the episode {routes.ids[lengths.argmax()]} passes {lengths.max()} viewpoints, and the "
        f"limit is {MAX_PATH}; check --units, or split it",
    )
    paths = Paths(viewpoint[visits], lengths)
    graph = _with_walked_edges(graph, paths)

    end = graph.position[paths.end]
    goal = np.where(np.isnan(routes.goal), end, routes.goal)
    start_heading = routes.heading[np.searchsorted(routes.episode, np.arange(len(paths)))]
    second_viewpoint = paths.flat[np.where(paths.lengths > 1, paths.first + 1, paths.first)]
    first_move = direction(graph.position[second_viewpoint] - graph.position[paths.start])[0]
    log = Log(
        kind="routes",
        graph=graph,
        # In R2R's layout, the id of a path's first instruction ends in `_0`.
        ids=tuple(f"{name}_0" for name in routes.ids),
        instructions=tuple(routes.instructions),
        paths=paths,
        heading=np.where(np.isnan(start_heading), first_move, start_heading),
        goal=goal,
        stopped=np.linalg.norm(goal - end, axis=1) < SUCCESS_RADIUS,
    )
    return Rebuilt(log, _captions(routes, graph, viewpoint))


def select_routes(log: Log, rows: Ints) -> Log:
    """Select some routes of a log, keeping only the edges that those routes moved along."""
    part = log.select(rows)
    return replace(part, graph=_with_walked_edges(part.graph, part.paths)).select(
        np.arange(len(part))
    )


def goal_viewpoints(log: Log) -> Ints:
    """Return the viewpoint nearest each goal.

    The result is `NOWHERE` if that viewpoint is outside the goal's success radius, or cannot be
    reached from the route's start.
    """
    max_distance = float(np.nextafter(SUCCESS_RADIUS, 0))  # Success is strictly within the radius.
    nearest = nearest_to_goals(log, np.arange(len(log.graph.position)), max_distance)
    rows, component = np.flatnonzero(nearest != NOWHERE), log.graph.component
    is_unreachable = component[log.paths.start[rows]] != component[nearest[rows]]
    nearest[rows[is_unreachable]] = NOWHERE
    return nearest


def _with_walked_edges(graph: Graph, paths: Paths) -> Graph:
    """Return a graph of the same viewpoints, with an edge both ways wherever a path moved."""
    moves = np.column_stack([paths.previous, paths.flat])[paths.previous != paths.flat]
    return Graph.from_edges(graph.places, graph.position, np.concatenate([moves, moves[:, ::-1]]))


def _viewpoints(routes: Routes, radius: float) -> tuple[Graph, Ints]:
    """Return a graph of the merged viewpoints with no edges, and each pose's viewpoint."""
    places: list[tuple[str, str]] = []
    positions, viewpoint = [], np.full(len(routes.episode), NOWHERE)
    scans, building = np.unique(routes.buildings, return_inverse=True)
    for scan, rows in zip(scans, rows_by_group(building[routes.episode]), strict=True):
        # Positions are taken from the building's corner, so that large coordinates, such as
        # UTM's, merge in the same way as small ones.
        corner = routes.position[rows].min(axis=0)
        if routes.place is None:
            local = (routes.position[rows] - corner).round(6)
            centres, label = merge_poses(local, routes.episode[rows], radius)
            names = [f"v{index:04}" for index in range(len(centres))]
            remedy = "check --units, or give a larger --radius"
        else:
            rows = rows[routes.place[rows] != ""]
            unique, label = np.unique(routes.place[rows], return_inverse=True)
            local = routes.position[rows] - corner
            sums = np.column_stack([np.bincount(label, axis) for axis in local.T])
            remedy = "each named place is a viewpoint, so name fewer, or add a building column"
            names, centres = unique.tolist(), sums / np.bincount(label)[:, None]
        require(
            len(names) <= MAX_VIEWPOINTS,
            f"{scan} would have {len(names)} viewpoints, and the limit is {MAX_VIEWPOINTS}; "
            + remedy,
        )
        viewpoint[rows] = np.where(label == NOWHERE, NOWHERE, label + len(places))
        places += [(scan, name) for name in names]
        positions.append((centres + corner).round(4))
    # The places are already sorted, so the graph keeps their numbers.
    no_edges = np.empty((0, 2), np.int64)
    return Graph.from_edges(places, np.concatenate(positions), no_edges), viewpoint


def _captions(routes: Routes, graph: Graph, viewpoint: Ints) -> Strings | None:
    """Caption the eight sectors around each viewpoint, each from the nearest captioned pose."""
    if routes.caption is None and routes.panorama is None:
        return None
    logged = np.full((len(viewpoint), SECTORS), "", dtype=object)
    if routes.panorama is not None:
        logged[:] = routes.panorama
    if routes.caption is not None:
        rows = np.flatnonzero(routes.caption != "")
        logged[rows, sector_index(_facing(routes)[rows])] = routes.caption[rows]
    viewpoint = _nearer_visit(routes, graph, viewpoint)
    rows, sectors = np.nonzero(logged != "")
    metres = np.linalg.norm(routes.position[rows] - graph.position[viewpoint[rows]], axis=1)
    order = np.argsort(metres, kind="stable")
    slots, first = np.unique((viewpoint[rows] * SECTORS + sectors)[order], return_index=True)
    captions = np.full(len(graph) * SECTORS, "", dtype=object)
    captions[slots] = logged[rows, sectors][order[first]]
    return captions.reshape(-1, SECTORS)


def _nearer_visit(routes: Routes, graph: Graph, viewpoint: Ints) -> Ints:
    """Return, for each pose, the nearer of the previous and the next viewpoint on its route."""
    visits = np.flatnonzero(viewpoint != NOWHERE)
    following = np.searchsorted(visits, np.arange(len(viewpoint)))
    previous_and_next = visits[np.clip([following - 1, following], 0, len(visits) - 1)]
    metres = np.linalg.norm(graph.position[viewpoint[previous_and_next]] - routes.position, axis=2)
    metres[routes.episode[previous_and_next] != routes.episode] = np.inf
    nearer: Ints = viewpoint[previous_and_next[metres.argmin(axis=0), np.arange(len(viewpoint))]]
    return nearer


def _facing(routes: Routes) -> Floats:
    """Return each pose's heading or, if it has none, its direction of travel."""
    rows = np.arange(len(routes.episode))
    first = np.searchsorted(routes.episode, routes.episode, "left")
    last = np.searchsorted(routes.episode, routes.episode, "right") - 1
    previous, following = np.maximum(rows - 1, first), np.minimum(rows + 1, last)
    travel = routes.position[following] - routes.position[previous]
    return np.where(np.isnan(routes.heading), direction(travel)[0], routes.heading)
