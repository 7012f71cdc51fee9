"""Reduce a route to a few waypoints, such that it takes a shortest path from each to the next.

A route with no detour needs only its two ends. Other waypoints are found by the Douglas-Peucker
algorithm, with distances along the graph.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths

MISTAKE_METRES = 5.0
"""A detour that adds at most this many metres is treated as a mistake, and is not imitated.

Of the values tried on noisy episodes from the R4R dataset, this best recovered the reference paths.
"""

_ROUNDING_METRES = 1e-2
"""Paths whose lengths differ by less than this count as equally long, to allow for rounding."""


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
        added_metres = graph.distance(before, paths.flat) + graph.distance(paths.flat, after)
        added_metres -= graph.distance(before, after)
        max_added_in_leg = np.maximum.reduceat(added_metres, ends)[leg]
        furthest = np.flatnonzero((added_metres == max_added_in_leg) & (added_metres > tolerance))
        if not len(furthest):
            return Paths(paths.flat[kept], np.bincount(paths.owner[kept]))
        _, first_in_leg = np.unique(leg[furthest], return_index=True)  # Break ties within a leg.
        kept[furthest[first_in_leg]] = True


def join_waypoints(graph: Graph, points: Paths) -> Paths:
    """Return the shortest path through each row of waypoints."""
    legs = Paths(graph.routes(points.previous, points.flat))
    return Paths(legs.flat, np.add.reduceat(legs.lengths, points.first))


def next_waypoints(graph: Graph, routes: Paths, here: Ints) -> tuple[Ints, Floats]:
    """Return each step's next waypoint, and the route's length from that waypoint to the goal.

    `here` holds the viewpoints of `B` agents over `T` steps. A waypoint counts as passed once the
    agent stands on it, or comes within 3 m and then moves away.
    """
    if not is_detour(graph, routes).any():
        return np.broadcast_to(routes.end[:, None], here.shape), np.zeros(here.shape)
    route_waypoints = waypoints(graph, routes).viewpoint
    legs = graph.distance(route_waypoints[:, :-1], route_waypoints[:, 1:])
    remaining_legs = legs[:, ::-1].cumsum(axis=1)[:, ::-1]
    metres_to_goal = np.pad(remaining_legs, [(0, 0), (0, 1)])  # The last waypoint is the goal.
    rows, last = np.arange(len(here)), route_waypoints.shape[1] - 1
    waypoint_index = np.full(here.shape, 1)
    for step in range(1, here.shape[1]):
        waypoint = route_waypoints[rows, waypoint_index[:, step - 1]]
        distance_before = graph.distance(here[:, step - 1], waypoint)
        distance_now = graph.distance(here[:, step], waypoint)
        is_leaving = (distance_before < SUCCESS_RADIUS) & (distance_now > distance_before)
        is_passed = (distance_now == 0) | is_leaving
        waypoint_index[:, step] = np.minimum(waypoint_index[:, step - 1] + is_passed, last)
    index = rows[:, None], waypoint_index
    return route_waypoints[index], metres_to_goal[index]
