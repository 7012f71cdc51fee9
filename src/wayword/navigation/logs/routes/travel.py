"""Measure how routes move: the evidence against which clocks, axes and headings are checked.

Poses are `[N, 3]` in order, and `episode[N]` says where one route ends and the next begins.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wayword.common.arrays import Floats, Ints

CHORD = 1.0
"""Metres over which a direction of travel is taken, since noise may be larger than one step."""

_ENOUGH_POSES = 100_000
"""More would make the checks slower, and no surer."""

_STANDING = 0.02
"""Metres. A shorter step says nothing of how fast a route is driven."""


@dataclass(frozen=True, eq=False)
class Chords:
    """Consecutive pieces of the routes, each at least `CHORD` long.

    Attributes:
        first: `[C]`: the pose at which each begins.
        last: `[C]`: the pose at which each ends.
        offset: `[C, 3]`, in metres.
    """

    first: Ints
    last: Ints
    offset: Floats

    def __len__(self) -> int:
        return len(self.first)

    @property
    def middle(self) -> Ints:
        """`[C]`: the pose halfway along each chord."""
        return (self.first + self.last) // 2

    @property
    def direction(self) -> Floats:
        """`[C, 3]`: the unit vector along each chord."""
        unit: Floats = self.offset / np.linalg.norm(self.offset, axis=1, keepdims=True)
        return unit


def chords_of(position: Floats, episode: Ints) -> Chords:
    """Cut routes into chords. No chord joins two routes."""
    cell = np.column_stack([np.floor(position / (CHORD / 4)), episode])
    rows = np.flatnonzero(np.diff(cell, axis=0, prepend=np.nan).any(axis=1))[:_ENOUGH_POSES]
    points, routes, pairs, start = position[rows].tolist(), episode[rows].tolist(), [], 0
    for at, point in enumerate(points):
        if routes[at] != routes[start]:
            start = at
        elif math.dist(point, points[start]) >= CHORD:
            pairs.append((start, at))
            start = at
    first, last = rows[np.array(pairs, dtype=np.int64).reshape(-1, 2)].T
    return Chords(first, last, position[last] - position[first])


def steps(position: Floats, episode: Ints) -> Floats:
    """`[N]`: metres from the pose before, and 0 at the start of a route."""
    metres = np.linalg.norm(np.diff(position, axis=0, prepend=position[:1]), axis=1)
    return np.where(np.diff(episode, prepend=-1) == 0, metres, 0.0)


def typical_steps(position: Floats, episode: Ints, episodes: int) -> Floats:
    """`[episodes]`: the median step of all routes, or a route's own where that is longer."""
    metres = steps(position, episode)
    moving = metres > _STANDING
    typical = np.full(episodes, np.median(metres[moving]) if moving.any() else 0.0)
    # In a shorter route, one glitch would make up half of the steps.
    long = np.flatnonzero(np.bincount(episode[moving]) > 4)
    if len(long):
        own = ndimage.median(metres[moving], episode[moving], long)
        typical[long] = np.maximum(typical[long], own)
    return typical


def extents(position: Floats, episode: Ints) -> Floats:
    """`[episodes, 3]`: the sides of the box around each route."""
    first = np.flatnonzero(np.diff(episode, prepend=-1))
    sides: Floats = np.maximum.reduceat(position, first) - np.minimum.reduceat(position, first)
    return sides


def degrees_of(cosines: Floats) -> Floats:
    """The angles that have these cosines, which rounding may have taken past 1."""
    angles: Floats = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return angles
