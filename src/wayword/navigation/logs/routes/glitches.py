"""Drop outlier poses (glitches), and refuse routes that jump or zigzag.

Positions are `[N, 3]`, in time order, and `episode[N]` is the index of each pose's route. A step is
the move between two consecutive poses, and a route's typical step is its median step. A jump is an
implausibly long step. A glitch is a few poses that the route jumps to and straight back from.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import join_first, warn
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.settings import ImportSettings
from wayword.navigation.logs.routes.travel import STRETCH_METRES, step_lengths, typical_steps

_MIN_JUMP, _MIN_JUMP_IN_STEPS = 3.0, 8
"""By default, a step is a jump if it exceeds both this many metres and this many typical steps."""

_MAX_GLITCH_POSES = 3
"""The most consecutive poses that are dropped as one glitch."""

_ORIGIN_JUMP_IN_STEPS = 3
"""A step to or from the origin is a jump if it is longer than this many typical steps. The bar is
lower than for other steps, because a position of exactly (0, 0, 0) is already suspect."""

_MAX_SPEEDUP_WHILE_LOST = 2
"""A robot may have moved at this multiple of its typical speed while its poses were missing."""

_ZIGZAG_STEPS = 10
"""The number of consecutive long reversals that make a zigzag. Noise seldom gives this many."""

_MAX_GLITCH_SHARE = 0.25
"""If glitches make up more than this share of a route, it is unclear which poses are real."""


def find_placeholders(position: Floats, episode: Ints, max_jump: float | None) -> Bools:
    """Find the runs of poses at exactly the origin that the route jumps to or from.

    Trackers write such poses as placeholders when they lose tracking.
    """
    is_zero = np.logical_not(position.any(axis=1))
    if is_zero.all() or not is_zero.any():
        return np.zeros(len(position), dtype=bool)
    typical = typical_steps(position[~is_zero], episode[~is_zero], episode[-1] + 1)[episode]
    is_first = np.diff(episode, prepend=-1) != 0
    # A run is a series of poses that are all zero or all non-zero. A border is the first pose of a
    # run that follows another run of the same route.
    is_border = np.diff(is_zero, prepend=is_zero[0]) & ~is_first
    # In a route of sparse waypoints, a long step to the origin is normal.
    is_dense = (typical > 0) & (typical < STRETCH_METRES)
    default_jump = np.where(is_dense, _ORIGIN_JUMP_IN_STEPS * typical, np.inf)
    is_long_step = step_lengths(position, episode) > (max_jump or default_jump)
    run = np.cumsum(is_border | is_first)

    def touches(borders: Bools) -> Bools:
        """Return whether each pose's run starts or ends at one of the given borders."""
        return np.isin(run, np.r_[run[borders], run[borders] - 1])

    is_jump = is_zero & touches(is_border & is_long_step) & ~touches(is_border & ~is_long_step)
    # If tracking is lost while the robot is near the origin, the zeros make no jump. So once a
    # route jumps to the origin, all its other zeros are dropped too, except a run at its start.
    is_other_zero = is_zero & np.isin(episode, episode[is_jump]) & ~np.isin(run, run[is_first])
    is_placeholder: Bools = is_jump | is_other_zero
    return is_placeholder


def split_at_jumps(position: Floats) -> Ints:
    """Split one recording at its jumps, and return the segment index of each pose, `[N]`."""
    one_episode = np.zeros(len(position), dtype=np.int64)
    threshold = _jump_threshold(typical_steps(position, one_episode, 1), None)
    return np.cumsum(step_lengths(position, one_episode) > threshold)


def without_glitches(
    table: Table, order: Ints, episode: Ints, position: Floats, settings: ImportSettings
) -> Ints:
    """Remove the glitches from `order`, the table's row indices sorted by route and time.

    `episode` and `position` are not sorted: they have one element for each row of the table.
    """
    is_lost = find_placeholders(position[order], episode[order], settings.max_jump)
    warn_of_dropped(table, order[is_lost], "which jump to the origin, as when tracking is lost")
    order = order[~is_lost]
    is_glitch = find_glitches(table, order, episode[order], position[order], settings)
    cause = "which jump away from their routes"
    warn_of_dropped(table, order[is_glitch], cause, "; a larger --max-jump keeps them")
    return order[~is_glitch]


def find_glitches(
    table: Table, rows: Ints, episode: Ints, position: Floats, settings: ImportSettings
) -> Bools:
    """Return which of a table's `rows` are glitches, and refuse a route that zigzags."""
    typical = typical_steps(position, episode, episode[-1] + 1)
    is_glitch = _glitch_mask(position, episode, _jump_threshold(typical, settings.max_jump))
    if settings.max_jump is not None:
        return is_glitch
    glitch_count, kept = np.bincount(episode, is_glitch), np.flatnonzero(~is_glitch)
    max_glitches = _MAX_GLITCH_SHARE * np.bincount(episode)
    has_many_glitches = (glitch_count >= _ZIGZAG_STEPS) & (glitch_count > max_glitches)
    zigzags = kept[_zigzag_starts(position[kept], episode[kept], settings.radius)]
    if len(bad := np.r_[np.flatnonzero(is_glitch & has_many_glitches[episode]), zigzags]):
        metres = step_lengths(position, episode)[episode == episode[bad[0]]].max()
        raise table.error(
            rows[bad[0]],
            "the route zigzags from here, as when the poses of two frames or robots, or from "
            "before and after a restart of the clock, are mixed; keep one of them, or give "
            f"--max-jump {metres // 1 + 1:.0f} if the moves are real",
        )
    return is_glitch


def refuse_jumps(
    table: Table, kept: Ints, episode: Ints, position: Floats, missing: Ints, max_jump: float | None
) -> None:
    """Refuse a jump that the route does not return from, as it would become a false graph edge.

    `kept` holds the indices of the rows to check. For each of them, `missing` is the number of
    poses that were dropped just before it.
    """
    points, route = position[kept], episode[kept]
    typical = typical_steps(points, route, route[-1] + 1)[route]
    metres = step_lengths(points, route)
    jump_threshold = _jump_threshold(typical, max_jump)
    if max_jump is None:
        reachable = _MAX_SPEEDUP_WHILE_LOST * typical * (missing + 1)
        jump_threshold = np.maximum(jump_threshold, reachable)
    if len(jumps := np.flatnonzero(metres > jump_threshold)):
        length = metres[jumps[0]]
        raise table.error(
            kept[jumps[0]],
            f"the pose jumps {length:.1f} m, and the route goes on from there; correct the poses, "
            f"split the episode, or give --max-jump {length // 1 + 1:.0f} if the move is real",
        )


def warn_of_dropped(table: Table, rows: Ints, cause: str, remedy: str = "") -> None:
    """Warn that the poses in `rows` were dropped. Do nothing if `rows` is empty."""
    if len(rows):
        where = f"{table.unit} {join_first(table.row_numbers[rows])}"
        warn(f"{table.path}: dropped {len(rows)} of the poses, {cause} ({where}){remedy}")


def _jump_threshold(typical: Floats, max_jump: float | None) -> Floats:
    """Return the length in metres above which a step is a jump, given the typical steps."""
    if max_jump is not None:
        return np.full(len(typical), max_jump)
    return np.maximum(_MIN_JUMP, _MIN_JUMP_IN_STEPS * typical)


def _glitch_mask(position: Floats, episode: Ints, jump_threshold: Floats) -> Bools:
    """Mark the short runs that a route jumps to and back from, and stray first or last poses."""
    # The routes are cut into runs of poses at every jump. `first` and `size` describe the runs.
    is_route_start = np.diff(episode, prepend=-1, append=-1) != 0
    follows_jump = step_lengths(position, episode) > jump_threshold[episode]
    first = np.flatnonzero(is_route_start[:-1] | follows_jump)
    size = np.diff(first, append=len(episode))
    starts_route, ends_route = is_route_start[first], is_route_start[first + size]
    # The distance from the pose before each run to the pose after it.
    gap = np.linalg.norm(position[first - 1] - position[(first + size) % len(episode)], axis=1)
    comes_back = gap <= jump_threshold[episode[first]]
    is_detour = ~starts_route & ~ends_route & (size <= _MAX_GLITCH_POSES) & comes_back
    neighbour_size = np.where(starts_route, np.roll(size, -1), np.roll(size, 1))
    is_stray = (starts_route != ends_route) & (size == 1) & (neighbour_size > _MAX_GLITCH_POSES)
    return np.repeat(is_detour | is_stray, size)


def _zigzag_starts(position: Floats, episode: Ints, radius: float) -> Ints:
    """Return the poses at which a zigzag starts.

    In a zigzag, long steps keep reversing while the route as a whole advances. A robot that paces
    between two spots does not advance, so it makes no zigzag.
    """
    metres = step_lengths(position, episode)
    long_steps = np.flatnonzero(metres > radius)
    offset = position[long_steps] - position[long_steps - 1]
    is_reversed = np.linalg.norm(offset[1:] + offset[:-1], axis=1) < metres[long_steps[1:]] / 2
    is_reversed &= np.diff(episode[long_steps]) == 0
    # The bounds of each run of consecutive reversals.
    first, after = np.flatnonzero(np.diff(np.r_[False, is_reversed, False])).reshape(-1, 2).T
    # Measure the advance over an even number of steps, so that it starts and ends on the same side
    # of the zigzag.
    start, end = long_steps[first], long_steps[after - (after - first) % 2]
    drift = np.maximum(
        *(np.linalg.norm(position[end - side] - position[start - side], axis=1) for side in (0, 1))
    )
    zigzag_starts: Ints = start[(after - first >= _ZIGZAG_STEPS) & (drift > radius)]
    return zigzag_starts
