"""Read the robot's heading angles from a table, and check them against its direction of travel."""

from typing import get_args

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, require, warn
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.geometry import MAX_RADIANS, direction, sector_index, wrap
from wayword.navigation.logs.routes.conventions import choose_convention, plausible_conventions
from wayword.navigation.logs.routes.settings import Angles, ImportSettings, Yaw
from wayword.navigation.logs.routes.travel import stretches_of

_YAWS: dict[Yaw, str] = {
    "matterport": "--yaw matterport (0 is +y, and positive turns right)",
    "ros": "--yaw ros (0 is +x, and positive turns left)",
}
_MIN_STRETCHES = 3
"""The fewest 1 m stretches of route from which a convention is inferred. Fewer could
fit a convention by accident."""

_STRAIGHT_HEADING_STD = 0.3
"""A robot counts as driving straight if its heading's standard deviation is at most this many
radians."""

_MIN_MIRROR_ERROR = 45.0
"""Headings are refused as mirrored only if their mean error from the direction of travel exceeds
this many degrees."""

_MIN_DIRECTIONS = 3
"""The fewest directions of travel that can reveal mirrored headings. With only two directions,
driving backwards along one of them looks the same as having mirrored headings."""


def headings_of(
    table: Table, order: Ints, position: Floats, episode: Ints, settings: ImportSettings
) -> Floats:
    """Return the heading of each row in `order`, in radians, or NaN where there is none.

    `position` and `episode` are already sorted by `order`.
    """
    if "facing" in table.columns:  # A recording's headings were computed from its rotations.
        return table.numbers("facing")[order]
    names = [name for name in ("heading", "yaw") if name in table.columns]
    require(len(names) < 2, f"{table.path}: has both heading and yaw; keep one")
    if not names:
        return np.full(len(order), np.nan)
    name, values = names[0], table.numbers(names[0])[order]
    rows, travel = _travel_directions(values, position, episode)

    yaw, angles = settings.yaw or "matterport", settings.angles or "radians"
    too_large = np.flatnonzero(np.abs(values) > MAX_RADIANS)

    def mean_error(yaw: Yaw, angles: Angles, may_reverse: bool = False) -> float:
        # Doubling the angles makes opposite directions equal, so driving backwards is no error.
        factor = 2 if may_reverse else 1
        return _mean_degrees(factor * (_to_heading(values[rows], yaw, angles) - travel)) / factor

    yaws, units = list(_YAWS), [settings.angles or ("degrees" if len(too_large) else "radians")]
    if len(rows) >= _MIN_STRETCHES:
        # Infer the unit only if the angles vary. Small values that are read as degrees are all
        # nearly 0, and so would fit any straight route along x or y.
        may_be_either_unit = settings.angles is None and not len(too_large)
        if may_be_either_unit and values[rows].std() > _STRAIGHT_HEADING_STD:
            units = plausible_conventions(
                get_args(Angles),
                lambda unit: min(mean_error(y, unit, may_reverse=unit == "radians") for y in _YAWS),
            )
        yaws = plausible_conventions(
            yaws,
            lambda y: mean_error(y, units[0], may_reverse=True),
            lambda y: mean_error(y, units[0]),
        )
    if settings.yaw is None and (name == "yaw" or yaw not in yaws):
        hint = f", and the travel fits {yaws[0]}" if len(yaws) == 1 else ""
        # With two conventions and no default, this raises an error that asks for --yaw.
        choose_convention(f"{table.path}: {name} has two common conventions{hint}", _YAWS)
    if angles not in units:
        at = too_large[0] if len(too_large) else rows[np.abs(values[rows]).argmax()]
        raise table.error(
            order[at],
            f"{name} is {values[at]:g}, which looks like degrees; "
            "give --angles degrees, or --angles radians if it is not",
        )
    headings = _to_heading(values, yaw, angles)
    if settings.yaw is None:
        remedy = f"convert the column, give --ignore {name}, or give --yaw {yaw} if it is right"
        refuse_mirrored(table, headings, position, episode, remedy)
    elif yaw not in yaws:
        warn(f"{table.path}: {name} follows the travel with --yaw {yaws[0]}, and not {yaw}")
    return headings


def refuse_mirrored(
    table: Table, headings: Floats, position: Floats, episode: Ints, remedy: str
) -> None:
    """Refuse headings that turn right where the routes turn left, whatever their zero direction."""
    rows, travel = _travel_directions(headings, position, episode)
    if (np.bincount(sector_index(travel)) > 1).sum() < _MIN_DIRECTIONS:
        return

    def error_with_sign(sign: int) -> float:
        """Return the mean error of `sign * headings`, after removing any constant offset."""
        errors = sign * headings[rows] - travel
        return _mean_degrees(errors - np.angle(np.exp(1j * errors).sum()))

    only_mirror_fits = plausible_conventions([1, -1], error_with_sign) == [-1]
    if only_mirror_fits and error_with_sign(1) > _MIN_MIRROR_ERROR:
        problem = "the headings turn right where the routes turn left"
        raise InputError(f"{table.path}: {problem}; {remedy}")


def _travel_directions(headings: Floats, position: Floats, episode: Ints) -> tuple[Ints, Floats]:
    """Return the middle pose's index and the direction of travel, for each 1 m stretch of route.

    Stretches without headings are left out.
    """
    if np.isnan(headings).all():
        return np.empty(0, dtype=np.int64), np.empty(0)
    stretches = stretches_of(position * [1, 1, 0], episode)
    # Require a heading at a stretch's middle and end. Some tables give only each route's start
    # heading, which need not match the direction of travel.
    has_heading = ~np.isnan(headings[stretches.middle] + headings[stretches.last])
    return stretches.middle[has_heading], direction(stretches.offset[has_heading])[0]


def _to_heading(values: Floats, yaw: Yaw, angles: Angles) -> Floats:
    radians = np.radians(values) if angles == "degrees" else values
    return wrap(np.pi / 2 - radians if yaw == "ros" else radians)


def _mean_degrees(radians: Floats) -> float:
    """Return the mean absolute value of some angles, in degrees."""
    return float(np.degrees(np.abs(wrap(radians)).mean()))
