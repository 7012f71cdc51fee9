"""Measure how routes move, so that clocks, axes and headings can be checked against the motion.

Poses are `[N, 3]` in order, and `episode[N]` says where one route ends and the next begins.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wayword.common.arrays import Floats, Ints

CHORD_METRES = 1.0
"""The metres over which a direction of travel is measured, since noise may exceed one step."""

_MAX_POSES = 100_000
"""The most poses that chords are taken from. More would make the checks slower but no better."""

_MIN_STEP = 0.02
"""A step of fewer metres than this counts as standing still, and is left out of typical steps."""


_FEW_STEPS = 4
"""A route with no more steps than this has no reliable median: one glitch makes two steps."""


@dataclass(frozen=True, eq=False)
class Chords:
    """Consecutive straight-line approximations of the routes, each at least `CHORD_METRES` long.

    Attributes:
        first: `[C]`: the index of the pose at which each chord begins.
        last: `[C]`: the index of the pose at which each chord ends.
        offset: `[C, 3]`: the vector from the first pose to the last, in metres.
    """

    first: Ints
    last: Ints
    offset: Floats

    def __len__(self) -> int:
        return len(self.first)

    @property
    def middle(self) -> Ints:
        """The index of the pose halfway along each chord, `[C]`."""
        return (self.first + self.last) // 2

    @property
    def direction(self) -> Floats:
        """The unit vector along each chord, `[C, 3]`."""
        unit: Floats = self.offset / np.linalg.norm(self.offset, axis=1, keepdims=True)
        return unit


def chords_of(position: Floats, episode: Ints) -> Chords:
    """Cut routes into chords. No chord joins two routes."""
    cell = np.column_stack([np.floor(position / (CHORD_METRES / 4)), episode])
    rows = np.flatnonzero(np.diff(cell, axis=0, prepend=np.nan).any(axis=1))[:_MAX_POSES]
    points, routes, pairs, start = position[rows].tolist(), episode[rows].tolist(), [], 0
    for at, point in enumerate(points):
        if routes[at] != routes[start]:
            start = at
        elif math.dist(point, points[start]) >= CHORD_METRES:
            pairs.append((start, at))
            start = at
    first, last = rows[np.array(pairs, dtype=np.int64).reshape(-1, 2)].T
    return Chords(first, last, position[last] - position[first])


def step_lengths(position: Floats, episode: Ints) -> Floats:
    """Return each pose's metres from the previous one, or 0 at the start of a route, `[N]`."""
    metres = np.linalg.norm(np.diff(position, axis=0, prepend=position[:1]), axis=1)
    return np.where(np.diff(episode, prepend=-1) == 0, metres, 0.0)


def typical_steps(position: Floats, episode: Ints, episodes: int) -> Floats:
    """Return, for each route, the larger of its median step and that of all routes, in metres."""
    metres = step_lengths(position, episode)
    moving = metres > _MIN_STEP
    typical = np.full(episodes, np.median(metres[moving]) if moving.any() else 0.0)
    long = np.flatnonzero(np.bincount(episode[moving]) > _FEW_STEPS)
    if len(long):
        own = ndimage.median(metres[moving], episode[moving], long)
        typical[long] = np.maximum(typical[long], own)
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
