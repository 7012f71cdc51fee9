"""Describe a route with detours by a few waypoints, between which it takes shortest paths.

The waypoints are found by the Douglas-Peucker algorithm, with distances along the graph.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths

MISTAKE_METRES = 5.0
"""A detour that adds no more metres than this is taken for a mistake, and is not taught.

On noisy logs of R4R's training split, this value gives the routes nearest to the reference paths.
"""

_ROUNDING_METRES = 1e-2
"""Paths whose lengths differ by less than this are equally short, but for rounding."""


def is_detour(graph: Graph, paths: Paths) -> Bools:
    """Return whether each path is longer than the shortest path between its ends."""
    return paths.metres(graph) > graph.distance(paths.start, paths.end) + _ROUNDING_METRES


def waypoints(graph: Graph, paths: Paths, tolerance: float = _ROUNDING_METRES) -> Paths:
    """Reduce each path to its two ends and the viewpoints that its detours lead to.

    A viewpoint is kept if passing through it adds over `tolerance` metres to the shortest path
    between the kept viewpoints on either side of it. The viewpoint that adds most is kept first.
    """
    kept, index = np.zeros(len(paths.flat), dtype=bool), np.arange(len(paths.flat))
    kept[paths.first] = kept[paths.first + paths.lengths - 1] = True
    while True:
        leg, ends = np.cumsum(kept) - 1, np.flatnonzero(kept)
        before = paths.flat[ends[leg]]
        after = paths.flat[ends[np.searchsorted(ends, index)]]
        added = graph.distance(before, paths.flat) + graph.distance(paths.flat, after)
        added -= graph.distance(before, after)
        most = np.maximum.reduceat(added, ends)[leg]
        worst = np.flatnonzero((added == most) & (added > tolerance))
        if not len(worst):
            return Paths(paths.flat[kept], np.bincount(paths.owner[kept]))
        kept[worst[np.unique(leg[worst], return_index=True)[1]]] = True


def join_waypoints(graph: Graph, stops: Paths) -> Paths:
    """Return the shortest path through each row of waypoints."""
    legs = Paths(graph.routes(stops.previous, stops.flat))
    return Paths(legs.flat, np.add.reduceat(legs.lengths, stops.first))


def next_waypoints(graph: Graph, routes: Paths, here: Ints) -> tuple[Ints, Floats]:
    """Return the next waypoint at each of `here[B, T]`, and the route's metres beyond it.

    A waypoint is passed once the agent stands on it, or comes within 3 m and then moves away.
    """
    if not is_detour(graph, routes).any():
        return np.broadcast_to(routes.end[:, None], here.shape), np.zeros(here.shape)
    stops = waypoints(graph, routes).viewpoint
    legs = graph.distance(stops[:, :-1], stops[:, 1:])
    beyond = np.pad(legs[:, ::-1].cumsum(axis=1)[:, ::-1], [(0, 0), (0, 1)])
    rows, last = np.arange(len(here)), stops.shape[1] - 1
    number = np.full(here.shape, 1)
    for step in range(1, here.shape[1]):
        waypoint = stops[rows, number[:, step - 1]]
        was = graph.distance(here[:, step - 1], waypoint)
        now = graph.distance(here[:, step], waypoint)
        is_passed = (now == 0) | ((was < SUCCESS_RADIUS) & (now > was))
        number[:, step] = np.minimum(number[:, step - 1] + is_passed, last)
    return stops[rows[:, None], number], beyond[rows[:, None], number]
