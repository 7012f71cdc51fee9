"""Drop the poses at which the robot never was, and refuse routes that jump or zigzag.

Poses are `[N, 3]` in order, and `episode[N]` says where one route ends and the next begins.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import listing, warn
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.settings import ImportSettings
from wayword.navigation.logs.routes.travel import CHORD, steps, typical_steps

_LEAST_JUMP = 3.0
_JUMP_IN_STEPS = 8
_LONGEST_GLITCH = 3

_ORIGIN_IN_STEPS = 3
"""Exact zeros are suspect already, so a shorter jump is enough to show that they are no pose."""

_FASTEST_WHILE_LOST = 2
"""A robot may have gone on at this multiple of its usual pace while its poses were missing."""

_ZIGZAG = 10
"""Noise seldom undoes this many long steps in a row."""

_MOST_GLITCHES = 0.25
"""If a larger share of a route jumps away and back, it is unclear which poses are the route."""


def placeholders(position: Floats, episode: Ints, max_jump: float | None) -> Bools:
    """Runs of poses at exactly the origin that the route does not drive to or from.

    Trackers write those while they are lost.
    """
    is_zero = np.logical_not(position.any(axis=1))
    if is_zero.all() or not is_zero.any():
        return np.zeros(len(position), dtype=bool)
    typical = typical_steps(position[~is_zero], episode[~is_zero], episode[-1] + 1)[episode]
    opens = np.diff(episode, prepend=-1) != 0
    is_border = np.diff(is_zero, prepend=is_zero[0]) & ~opens
    # Between waypoints, a long leg to the origin is nothing odd.
    usual = np.where((typical > 0) & (typical < CHORD), _ORIGIN_IN_STEPS * typical, np.inf)
    is_far = steps(position, episode) > (max_jump or usual)
    run = np.cumsum(is_border | opens)

    def beside(is_crossed: Bools) -> Bools:
        return np.isin(run, np.r_[run[is_crossed], run[is_crossed] - 1])

    is_leap = is_zero & beside(is_border & is_far) & ~beside(is_border & ~is_far)
    # A tracker that does so once does so near the origin too, except where it really began.
    is_again = is_zero & np.isin(episode, episode[is_leap]) & ~np.isin(run, run[opens])
    found: Bools = is_leap | is_again
    return found


def between_jumps(position: Floats) -> Ints:
    """`[N]`: numbers for the stretches of one recording that no jump interrupts."""
    whole = np.zeros(len(position), dtype=np.int64)
    return np.cumsum(steps(position, whole) > _longest(typical_steps(position, whole, 1), None))


def without_glitches(
    table: Table, order: Ints, episode: Ints, position: Floats, settings: ImportSettings
) -> Ints:
    """The rows of `order` that are left. `episode` and `position` are in the table's order."""
    is_lost = placeholders(position[order], episode[order], settings.max_jump)
    warn_of_dropped(table, order[is_lost], "which jump to the origin, as when tracking is lost")
    order = order[~is_lost]
    is_glitch = find_glitches(table, order, episode[order], position[order], settings)
    cause = "which jump away from their routes"
    warn_of_dropped(table, order[is_glitch], cause, "; a larger --max-jump keeps them")
    return order[~is_glitch]


def find_glitches(
    table: Table, rows: Ints, episode: Ints, position: Floats, settings: ImportSettings
) -> Bools:
    """Which of a table's `rows` are glitches. Routes that zigzag throughout are refused."""
    longest = _longest(typical_steps(position, episode, episode[-1] + 1), settings.max_jump)
    is_glitch = _glitches(position, episode, longest)
    if settings.max_jump is not None:
        return is_glitch
    count, kept = np.bincount(episode, is_glitch), np.flatnonzero(~is_glitch)
    is_torn = (count >= _ZIGZAG) & (count > _MOST_GLITCHES * np.bincount(episode))
    zigzags = kept[_zigzags(position[kept], episode[kept], settings.radius)]
    for at in np.r_[np.flatnonzero(is_glitch & is_torn[episode]), zigzags][:1]:
        metres = steps(position, episode)[episode == episode[at]].max()
        raise table.error(
            rows[at],
            "the route zigzags from here, as when the poses of two frames or robots, or from "
            "before and after a restart of the clock, are mixed; keep one of them, or give "
            f"--max-jump {metres // 1 + 1:.0f} if the moves are real",
        )
    return is_glitch


def refuse_jumps(
    table: Table, kept: Ints, episode: Ints, position: Floats, missing: Ints, max_jump: float | None
) -> None:
    """Refuse a jump that lasts, as it would become an edge.

    `missing` counts the poses that were dropped just before each of the rows `kept`.
    """
    points, route = position[kept], episode[kept]
    typical, metres = typical_steps(points, route, route[-1] + 1)[route], steps(points, route)
    longest = _longest(typical, max_jump)
    if max_jump is None:
        longest = np.maximum(longest, _FASTEST_WHILE_LOST * typical * (missing + 1))
    for at in np.flatnonzero(metres > longest)[:1]:
        raise table.error(
            kept[at],
            f"the pose jumps {metres[at]:.1f} m, and the route goes on from there; correct the "
            f"poses, split the episode, or give --max-jump {metres[at] // 1 + 1:.0f} if the move "
            "is real",
        )


def warn_of_dropped(table: Table, rows: Ints, cause: str, remedy: str = "") -> None:
    """Say how many of a table's poses were dropped, if any, and where they are."""
    if len(rows):
        where = f"{table.unit} {listing(table.places[rows])}"
        warn(f"{table.path}: dropped {len(rows)} of the poses, {cause} ({where}){remedy}")


def _longest(typical: Floats, max_jump: float | None) -> Floats:
    """The metres past which a step is a jump. A sparse route may take longer ones."""
    if max_jump is not None:
        return np.full(len(typical), max_jump)
    return np.maximum(_LEAST_JUMP, _JUMP_IN_STEPS * typical)


def _glitches(position: Floats, episode: Ints, longest: Floats) -> Bools:
    """The few poses that a route jumps to and back from, and a lone one at its start or end."""
    begins = np.diff(episode, prepend=-1, append=-1) != 0
    first = np.flatnonzero(begins[:-1] | (steps(position, episode) > longest[episode]))
    size = np.diff(first, append=len(episode))
    opens, closes = begins[first], begins[first + size]
    gap = np.linalg.norm(position[first - 1] - position[(first + size) % len(episode)], axis=1)
    is_detour = ~opens & ~closes & (size <= _LONGEST_GLITCH) & (gap <= longest[episode[first]])
    beside = np.where(opens, np.roll(size, -1), np.roll(size, 1))
    is_stray = (opens != closes) & (size == 1) & (beside > _LONGEST_GLITCH)
    return np.repeat(is_detour | is_stray, size)


def _zigzags(position: Floats, episode: Ints, radius: float) -> Ints:
    """The poses from which long steps keep undoing each other, while their ends move on.

    A route that paces between two spots does not move on.
    """
    metres = steps(position, episode)
    long = np.flatnonzero(metres > radius)
    offset = position[long] - position[long - 1]
    is_undone = np.linalg.norm(offset[1:] + offset[:-1], axis=1) < metres[long[1:]] / 2
    is_undone &= np.diff(episode[long]) == 0
    first, after = np.flatnonzero(np.diff(np.r_[False, is_undone, False])).reshape(-1, 2).T
    # An even number of steps later, the route is on the same side again.
    start, end = long[first], long[after - (after - first) % 2]
    drift = np.maximum(
        *(np.linalg.norm(position[end - side] - position[start - side], axis=1) for side in (0, 1))
    )
    found: Ints = start[(after - first >= _ZIGZAG) & (drift > radius)]
    return found
