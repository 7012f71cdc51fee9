"""Merge the dense, noisy poses of one building into viewpoints.

Viewpoints are the nodes of the navigation graph. They are placed where routes turn, start and end,
since that is where an agent has a choice to make. More are then added along long straight
stretches. Positions are `[N, 3]`, in time order, and `episode[N]` is the index of each pose's
route. A visit is a pose that is assigned to a viewpoint.
"""

import numpy as np
from scipy.spatial import KDTree

from wayword.common.arrays import Bools, Floats, Ints
from wayword.navigation.buildings.graph import NOWHERE

# These four lengths are multiples of the merge radius.
_TURN_DEVIATION = 0.5
"""A route turns where it deviates from a straight line by more than this."""
_MAX_GAP = 1.5
"""A viewpoint is added where a pose is further than this from its route's viewpoints."""
_BORDER_MARGIN = 0.3
"""A pose is at a viewpoint only if the next nearest viewpoint is this much further away."""
_CELL_SIDE = 0.25
"""The side of the grid cells in which poses are pooled before they are clustered."""

_SMOOTHING_POSES = 2
"""The number of poses on each side that the moving average includes."""

_MAX_SPLIT_PASSES, _MAX_FILL_PASSES = 40, 12
"""Limits on the passes that split routes at turns and that fill gaps, to bound the time."""


def merge_poses(position: Floats, episode: Ints, radius: float) -> tuple[Floats, Ints]:
    """Cluster poses into viewpoints that are about `radius` or more apart.

    Returns the viewpoints' positions `[V, 3]`, and the viewpoint of each pose `[N]`, which is
    `NOWHERE` for a pose between viewpoints.
    """
    smooth = _smoothed(position, episode, radius)
    centres = _greedy_centres(smooth[_corners(smooth, episode, radius)], radius, radius)
    centre_of_pose = _assign_poses(smooth, episode, centres, radius)
    for _ in range(_MAX_FILL_PASSES):
        uncovered = _far_from_a_visit(smooth, centre_of_pose != NOWHERE, _MAX_GAP * radius)
        if not uncovered.any():
            break
        new_centres = _greedy_centres(smooth[uncovered], 2 * _MAX_GAP * radius, radius)
        centres = np.concatenate([centres, new_centres])
        centre_of_pose = _assign_poses(smooth, episode, centres, radius)
    used_centres = np.setdiff1d(centre_of_pose, [NOWHERE])
    renumbered = np.searchsorted(used_centres, centre_of_pose)
    return centres[used_centres], np.where(centre_of_pose == NOWHERE, NOWHERE, renumbered)


def _assign_poses(position: Floats, episode: Ints, centres: Floats, radius: float) -> Ints:
    """Return the index of the centre that each pose is assigned to, or `NOWHERE`.

    A route's first and last poses are always assigned to their nearest centre.
    """
    distance, nearest = map(np.asarray, KDTree(centres).query(position, k=2))
    closest, second_closest = distance.T
    # Midway between two viewpoints, noisy poses would alternate between them and make false moves.
    is_at = (closest < radius) & (second_closest - closest > _BORDER_MARGIN * radius)
    return np.where(is_at | _is_route_end(episode), nearest[:, 0], NOWHERE)


def _far_from_a_visit(position: Floats, is_visit: Bools, metres: float) -> Bools:
    """Find the poses that are far from both the previous and the next visit on their route.

    The distance to the nearest viewpoint would not work: a route may run beside another route's
    viewpoints all the way, without ever being assigned to any of them.
    """
    visits, between = np.flatnonzero(is_visit), np.flatnonzero(~is_visit)
    following = np.searchsorted(visits, between)
    gaps = [
        np.linalg.norm(position[between] - position[visits[at]], axis=1)
        for at in (following - 1, following)
    ]
    far = np.zeros(len(position), dtype=bool)
    far[between] = np.minimum(*gaps) > metres
    return far


def _is_route_end(episode: Ints) -> Bools:
    """Return whether each pose is the first or the last of its route."""
    changes = episode[1:] != episode[:-1]
    ends: Bools = np.r_[True, changes] | np.r_[changes, True]
    return ends


def _smoothed(position: Floats, episode: Ints, radius: float) -> Floats:
    """Average each pose with the poses just before and after it.

    Only poses within `radius` are included, so widely spaced waypoints do not move.
    """
    total, count = position.copy(), np.ones((len(position), 1))
    for lag in range(1, _SMOOTHING_POSES + 1):
        early, late = position[:-lag], position[lag:]
        is_close = np.linalg.norm(early - late, axis=1) < radius
        near = ((episode[:-lag] == episode[lag:]) & is_close)[:, None]
        total[:-lag] += near * late
        total[lag:] += near * early
        count[:-lag] += near
        count[lag:] += near
    return total / count


def _corners(position: Floats, episode: Ints, radius: float) -> Bools:
    """Find the ends, jumps and turns of all routes at once. Turns come from Douglas-Peucker."""
    jumps = np.linalg.norm(np.diff(position, axis=0), axis=1) > radius
    is_end_or_jump = _is_route_end(episode) | np.r_[False, jumps] | np.r_[jumps, False]
    kept, undecided = is_end_or_jump.copy(), np.flatnonzero(~is_end_or_jump)
    for _ in range(_MAX_SPLIT_PASSES):
        anchors = np.flatnonzero(kept)
        segment = np.searchsorted(anchors, undecided)
        offset = _distance_to_segment(position, undecided, anchors[segment - 1], anchors[segment])
        max_offset = np.zeros(len(anchors))
        np.maximum.at(max_offset, segment, offset)
        is_bent = max_offset[segment] > _TURN_DEVIATION * radius
        kept[undecided[is_bent & (offset == max_offset[segment])]] = True
        undecided = undecided[is_bent & ~kept[undecided]]
    # Douglas-Peucker can split a straight stretch in its middle, if the stretch is parallel to the
    # segment being tested. Drop such points, which are in line with their neighbours.
    anchors = np.flatnonzero(kept)
    offset = _distance_to_segment(position, anchors[1:-1], anchors[:-2], anchors[2:])
    kept[anchors[1:-1]] = offset > _TURN_DEVIATION * radius
    corners: Bools = kept | is_end_or_jump
    return corners


def _distance_to_segment(position: Floats, rows: Ints, start: Ints, end: Ints) -> Floats:
    """Return the distance of each pose in `rows` from the segment between `start` and `end`."""
    along, towards = position[end] - position[start], position[rows] - position[start]
    share = (along * towards).sum(axis=1) / np.maximum((along**2).sum(axis=1), 1e-12)
    distance: Floats = np.linalg.norm(towards - share.clip(0, 1)[:, None] * along, axis=1)
    return distance


def _greedy_centres(points: Floats, spacing: float, radius: float) -> Floats:
    """Choose centres greedily, densest place first, until every point is within about `spacing`."""
    # Pool the points by grid cell, so that thousands of poses at one spot cost no more than one.
    grid_index = np.floor(points / (_CELL_SIDE * radius))
    _, cell, weight = np.unique(grid_index, axis=0, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(cell.ravel(), axis) for axis in points.T])
    cells = sums / weight[:, None]
    tree = KDTree(cells)
    nearby_cells = tree.query_ball_point(cells, radius / 2)
    centres, covered = [], np.zeros(len(cells), dtype=bool)
    for peak in np.argsort([-weight[near].sum() for near in nearby_cells], kind="stable"):
        if not covered[peak]:
            near = [other for other in nearby_cells[peak] if not covered[other]]
            centres.append(np.average(cells[near], axis=0, weights=weight[near]))
            covered[tree.query_ball_point(centres[-1], spacing)] = True
    return np.array(centres)
