"""Measure how routes move, so that clocks, axes and headings can be checked against the motion.

Positions are `[N, 3]`, in time order, and `episode[N]` is the index of each pose's route. A step is
the move between two consecutive poses. A stretch is the straight line across about 1 m of route.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wayword.common.arrays import Floats, Ints

STRETCH_METRES = 1.0
"""The distance over which a direction of travel is measured, in metres. A single step may be
shorter than the noise in the positions."""

_MAX_POSES = 100_000
"""The most poses that stretches are taken from. More would be slower, and no more accurate."""

_MIN_STEP = 0.02
"""A step of fewer metres than this counts as standing still, and is left out of typical steps."""

_FEW_STEPS = 4
"""A route needs more steps than this for a reliable median, since one outlier pose makes two long
steps."""


@dataclass(frozen=True, eq=False)
class Stretches:
    """Consecutive straight-line approximations of the routes, each at least `STRETCH_METRES` long.

    Attributes:
        first: `[stretches]`: the index of the pose at which each stretch begins.
        last: `[stretches]`: the index of the pose at which each stretch ends.
        offset: `[stretches, 3]`: the vector from the first pose to the last, in metres.
    """

    first: Ints
    last: Ints
    offset: Floats

    def __len__(self) -> int:
        return len(self.first)

    @property
    def middle(self) -> Ints:
        """The index of the pose halfway along each stretch, `[stretches]`."""
        return (self.first + self.last) // 2

    @property
    def direction(self) -> Floats:
        """The unit vector along each stretch, `[stretches, 3]`."""
        unit: Floats = self.offset / np.linalg.norm(self.offset, axis=1, keepdims=True)
        return unit


def stretches_of(position: Floats, episode: Ints) -> Stretches:
    """Cut routes into stretches. No stretch joins two routes."""
    # Thin out dense poses, by keeping only those that enter a new grid cell.
    cell = np.column_stack([np.floor(position / (STRETCH_METRES / 4)), episode])
    rows = np.flatnonzero(np.diff(cell, axis=0, prepend=np.nan).any(axis=1))[:_MAX_POSES]
    points, routes, pairs, start = position[rows].tolist(), episode[rows].tolist(), [], 0
    for index, point in enumerate(points):
        if routes[index] != routes[start]:
            start = index
        elif math.dist(point, points[start]) >= STRETCH_METRES:
            pairs.append((start, index))
            start = index
    first, last = rows[np.array(pairs, dtype=np.int64).reshape(-1, 2)].T
    return Stretches(first, last, position[last] - position[first])


def step_lengths(position: Floats, episode: Ints) -> Floats:
    """Return each pose's distance from the previous pose, `[N]`. It is 0 at a route's start."""
    metres = np.linalg.norm(np.diff(position, axis=0, prepend=position[:1]), axis=1)
    return np.where(np.diff(episode, prepend=-1) == 0, metres, 0.0)


def typical_steps(position: Floats, episode: Ints, episodes: int) -> Floats:
    """Return each route's typical step in metres, `[episodes]`.

    It is the larger of the route's own median step and the median step over all routes.
    """
    metres = step_lengths(position, episode)
    moving = metres > _MIN_STEP
    typical = np.full(episodes, np.median(metres[moving]) if moving.any() else 0.0)
    long_routes = np.flatnonzero(np.bincount(episode[moving]) > _FEW_STEPS)
    if len(long_routes):
        route_medians = ndimage.median(metres[moving], episode[moving], long_routes)
        typical[long_routes] = np.maximum(typical[long_routes], route_medians)
    return typical


def extents(position: Floats, episode: Ints) -> Floats:
    """Return the sides of each route's bounding box, `[episodes, 3]`."""
    first = np.flatnonzero(np.diff(episode, prepend=-1))
    sides: Floats = np.maximum.reduceat(position, first) - np.minimum.reduceat(position, first)
    return sides


def degrees_of(cosines: Floats) -> Floats:
    """Convert cosines to degrees, clipping any that rounding took past 1."""
    angles: Floats = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return angles
