"""Check that poses are in metres, and whether their heights separate a building's floors."""

import numpy as np
from scipy import ndimage

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.navigation.logs.routes.travel import extents, step_lengths

FLOOR_SPACING = 4.0
"""The height, in metres, given to each floor when the poses' z does not separate the floors. It
exceeds the success radius, so that stopping directly below a goal is not a success."""

_MAX_TYPICAL_STEP, _MAX_TYPICAL_EXTENT = 8.0, 300.0
"""The largest median step and the largest median route diameter that are plausible inside a
building, in metres."""

_MIN_FLOOR_GAP = 1.0
"""Floors whose heights differ by fewer metres than this are not told apart by height."""

_FLOOR_TOLERANCE = 0.3
"""Floors count as level if three quarters of the poses are within this many metres of their floor's
median height."""


def rows_by_group(group: Ints) -> list[Ints]:
    """Return the row indices of each of the groups 0, 1, 2 and so on."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def require_metres(position: Floats, episode: Ints, where: object) -> None:
    """Refuse routes that are too large for a building, since their unit is probably not metres."""
    metres = step_lengths(position, episode)
    step = np.median(metres[metres > 0]) if metres.any() else 0
    diameter = np.median(np.linalg.norm(extents(position, episode), axis=1))
    require(
        step <= _MAX_TYPICAL_STEP and diameter <= _MAX_TYPICAL_EXTENT,
        f"{where}: read as metres, a typical move is {step:.1f} m long and a typical route is "
        f"{diameter:.0f} m across; give --units cm, mm or ft, or --units m if that is right",
    )


def floors_overlap(height: Floats, floor: Ints) -> bool:
    """Return whether any two floors of a building are at about the same height."""
    floor_heights = np.sort(ndimage.median(height, floor, np.unique(floor)))
    return bool((np.diff(floor_heights) < _MIN_FLOOR_GAP).any())


def heights_are_floors(height: Floats, floor: Ints) -> bool:
    """Return whether there are several floors, each level and at a distinct height."""
    floor_heights = np.asarray(ndimage.median(height, floor, np.arange(floor.max() + 1)))
    is_level = np.quantile(np.abs(height - floor_heights[floor]), 0.75) < _FLOOR_TOLERANCE
    return bool(len(floor_heights) > 1 and is_level and not floors_overlap(height, floor))
