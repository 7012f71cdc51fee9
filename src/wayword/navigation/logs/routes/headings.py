"""Read a table's headings, and check that headings follow the travel."""

from typing import get_args

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, require, warn
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.geometry import MOST_RADIANS, direction, sector_index, wrap
from wayword.navigation.logs.routes.readings import fitting, settle
from wayword.navigation.logs.routes.settings import Angles, ImportSettings, Yaw
from wayword.navigation.logs.routes.travel import chords_of

_YAWS: dict[Yaw, str] = {
    "matterport": "--yaw matterport (0 is +y, and positive turns right)",
    "ros": "--yaw ros (0 is +x, and positive turns left)",
}
_FEWEST_CHORDS = 3
"""Fewer may fit a convention by chance."""

_WOBBLE = 0.3
"""Radians by which the heading of a robot on a straight course may vary."""

_LEAST_SCATTER = 45.0
"""Degrees by which headings must miss the travel, for a mirror image to count as better."""

_FEWEST_WAYS = 3
"""With two directions of travel, a robot that reverses along one looks like its mirror image."""


def headings_of(
    table: Table, order: Ints, position: Floats, episode: Ints, settings: ImportSettings
) -> Floats:
    """In radians or NaN, the headings of the rows in `order`, to which the other arrays belong."""
    if "facing" in table.columns:  # A recording's, which come from its rotations.
        return table.numbers("facing")[order]
    names = [name for name in ("heading", "yaw") if name in table.columns]
    require(len(names) < 2, f"{table.path}: has both heading and yaw; keep one")
    if not names:
        return np.full(len(order), np.nan)
    name, values = names[0], table.numbers(names[0])[order]
    rows, course = _courses(values, position, episode)

    yaw, angles = settings.yaw or "matterport", settings.angles or "radians"
    beyond = np.flatnonzero(np.abs(values) > MOST_RADIANS)

    def error(yaw: Yaw, angles: Angles, may_reverse: bool = False) -> float:
        turns = 2 if may_reverse else 1  # Doubling the angles makes opposite ones equal.
        return _degrees(turns * (_radians(values[rows], yaw, angles) - course)) / turns

    yaws, units = list(_YAWS), [settings.angles or ("degrees" if len(beyond) else "radians")]
    if len(rows) >= _FEWEST_CHORDS:
        # Angles that hardly vary, read as degrees, would fit any route along x or y.
        if settings.angles is None and not len(beyond) and values[rows].std() > _WOBBLE:
            units = fitting(
                get_args(Angles), lambda u: min(error(y, u, u == "radians") for y in _YAWS)
            )
        yaws = fitting(yaws, lambda y: error(y, units[0], True), lambda y: error(y, units[0]))
    if settings.yaw is None and (name == "yaw" or yaw not in yaws):
        hint = f", and the travel fits {yaws[0]}" if len(yaws) == 1 else ""
        settle(f"{table.path}: {name} has two common conventions{hint}", _YAWS)
    if angles not in units:
        at = beyond[0] if len(beyond) else rows[np.abs(values[rows]).argmax()]
        raise table.error(
            order[at],
            f"{name} is {values[at]:g}, which looks like degrees; "
            "give --angles degrees, or --angles radians if it is not",
        )
    headings = _radians(values, yaw, angles)
    if settings.yaw is None:
        remedy = f"convert the column, give --ignore {name}, or give --yaw {yaw} if it is right"
        refuse_mirrored(table, headings, position, episode, remedy)
    elif yaw not in yaws:
        warn(f"{table.path}: {name} follows the travel with --yaw {yaws[0]}, and not {yaw}")
    return headings


def refuse_mirrored(
    table: Table, headings: Floats, position: Floats, episode: Ints, remedy: str
) -> None:
    """Refuse headings that turn right where the routes turn left, wherever their 0 is."""
    rows, course = _courses(headings, position, episode)
    if (np.bincount(sector_index(course)) > 1).sum() < _FEWEST_WAYS:
        return

    def scatter(sign: int) -> float:
        off = sign * headings[rows] - course
        return _degrees(off - np.angle(np.exp(1j * off).sum()))

    if fitting([1, -1], scatter) == [-1] and scatter(1) > _LEAST_SCATTER:
        raise InputError(
            f"{table.path}: the headings turn right where the routes turn left; {remedy}"
        )


def _courses(headings: Floats, position: Floats, episode: Ints) -> tuple[Ints, Floats]:
    """Some poses that have a heading and travel along the floor, and the heading of that travel."""
    if np.isnan(headings).all():
        return np.empty(0, dtype=np.int64), np.empty(0)
    chords = chords_of(position * [1, 1, 0], episode)
    # A heading on a route's first row alone is the way that it faced before it set off.
    known = ~np.isnan(headings[chords.middle] + headings[chords.last])
    return chords.middle[known], direction(chords.offset[known])[0]


def _radians(values: Floats, yaw: Yaw, angles: Angles) -> Floats:
    radians = np.radians(values) if angles == "degrees" else values
    return wrap(np.pi / 2 - radians if yaw == "ros" else radians)


def _degrees(radians: Floats) -> float:
    """The mean size of some angles."""
    return float(np.degrees(np.abs(wrap(radians)).mean()))
