"""Check that poses are in metres, and keep floors apart."""

import numpy as np
from scipy import ndimage

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.navigation.logs.routes.travel import extents, steps

STOREY = 4.0
"""Metres put between floors that have no heights of their own: more than the success radius."""

_LONG_STEP = 8.0
_WIDE_ROUTE = 300.0
_UNEVEN_FLOOR = 0.3
"""Metres by which most poses on one floor may differ from its height."""


def rows_by(group: Ints) -> list[Ints]:
    """The rows of each of the groups 0, 1, 2 and so on, in their order."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def require_metres(position: Floats, episode: Ints, where: object) -> None:
    """Refuse routes that are too large for a building."""
    metres = steps(position, episode)
    step = np.median(metres[metres > 0]) if metres.any() else 0
    across = np.median(np.linalg.norm(extents(position, episode), axis=1))
    require(
        step <= _LONG_STEP and across <= _WIDE_ROUTE,
        f"{where}: read as metres, a typical move is {step:.1f} m long and a typical route is "
        f"{across:.0f} m across; give --units cm, mm or ft, or --units m if that is right",
    )


def floors_overlap(height: Floats, floor: Ints) -> bool:
    """Whether the heights in one building fail to tell some two of its floors apart."""
    levels = np.sort(ndimage.median(height, floor, np.unique(floor)))
    return bool((np.diff(levels) < 1).any())


def heights_are_floors(height: Floats, floor: Ints) -> bool:
    """Whether each of several floors, numbered from 0, is level and at a height of its own."""
    levels = np.asarray(ndimage.median(height, floor, np.arange(floor.max() + 1)))
    is_level = np.quantile(np.abs(height - levels[floor]), 0.75) < _UNEVEN_FLOOR
    return bool(len(levels) > 1 and is_level and not floors_overlap(height, floor))
