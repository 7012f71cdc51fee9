"""Check the timestamps of poses, and convert the times of instructions to the poses' clock."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.runs.progress import note
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.conventions import choose_convention
from wayword.navigation.logs.routes.settings import Clock
from wayword.navigation.logs.routes.travel import Chords, step_lengths

_UNITS = {1.0: "seconds", 1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_CLOCKS: dict[Clock, str] = {
    "stamps": "the poses' own stamps",
    "elapsed": "time since the recording began",
    "playback": "time into the bag's playback",
}
UNSET_CAUSE = "whose stamps are 0, as before a clock has started"

TIME_TOLERANCE = 1.0
"""The tolerance, in seconds, between times that a person wrote down and those of the recording."""

_FAR_FROM_ZERO = 10
"""Stamps of 0 are not real if the next stamp is more than this many of the longest gaps later."""

_SLOWEST_TICK, _SLOWEST_SPEED = 2.0, 0.02
"""The longest plausible interval between poses (seconds), and the lowest plausible speed (metres a
second). Stamps that fail both limits in some unit must be in a finer unit."""

_EPOCH = 1e6
"""Stamps above this many seconds are taken as Unix times. Only on such a clock can an instruction's
milliseconds be told apart from seconds that are out of range."""

_MIN_DETOUR = 1.0
"""The metres that sorting by time must add to a route to show that its clock went backwards."""

_MIN_MOVE = 0.1
"""A route that covers fewer metres than this counts as standing still."""


_MISS_MARGIN = 0.5
"""A clock is ruled out if its share of missed instructions exceeds the best clock's by this."""


class Timeline(NamedTuple):
    """The times and positions of a recording's poses.

    Attributes:
        time: `[N]`: the time of each pose in seconds, in ascending order.
        position: `[N, 3]`: the position of each pose, in metres.
        per_second: How many of the file's own units of time make a second.
        began: When the recording began, on the clock of `time`.
        playback: `[N]`: for a bag, the seconds into its playback at which each pose was recorded.
    """

    time: Floats
    position: Floats
    per_second: float
    began: float
    playback: Floats | None


def unset_stamps(time: Floats, is_ros: bool = False) -> Bools:
    """Find the stamps of 0 that mean "no time", as before a simulator's first `/clock`."""
    is_zero: Bools = time == 0
    ticks, counts = np.unique(time[time > 0], return_counts=True)
    if len(ticks) < 2 or time.min() < 0:
        return np.zeros(len(time), dtype=bool)
    # A coarse clock gives each stamp to several poses, but about equally many.
    is_crowded = is_zero.sum() > 2 * counts.max()
    is_apart = ticks[0] > _FAR_FROM_ZERO * np.diff(ticks).max()
    # One pose at 0 may be followed by a long wait, except in ROS, where 0 means no time.
    is_start = is_zero[0] and is_zero.sum() == 1 and ticks[0] < _EPOCH and not is_ros
    is_unset = is_crowded or (is_apart and not is_start)
    return is_zero if is_unset else np.zeros(len(time), dtype=bool)


def in_time_order(table: Table, rows: Ints, time: Floats, episode: Ints, position: Floats) -> Ints:
    """Sort some rows by episode and then by time, and refuse a clock that restarted.

    Sorting makes a route shorter if its rows were only saved out of order. It makes the route
    longer if the clock went backwards while the robot moved on.
    """
    listed = rows[np.argsort(episode[rows], kind="stable")]
    route = episode[listed]
    is_back = (np.diff(time[listed], prepend=0) < 0) & (np.diff(route, prepend=-1) == 0)
    if not is_back.any():
        return listed
    order = listed[np.lexsort([time[listed], route])]
    before, after = (step_lengths(position[indices], route) for indices in (listed, order))
    # Each swap of two noisy poses changes the length by about a step, either way.
    noise = 3 * np.median(before) * np.sqrt((np.bincount(route, is_back) - 1).clip(0))
    is_longer = np.bincount(route, after - before) > _MIN_DETOUR + noise
    back = np.flatnonzero(is_back & is_longer[route])
    if len(back):
        at = back[np.argmin(time[listed[back]] - time[listed[back - 1]])]
        raise table.error(
            listed[at],
            f"the clock goes back from {time[listed[at - 1]]:.15g} to {time[listed[at]]:.15g} "
            "while the route goes on, as after a restart; split the poses there, or correct "
            "their times",
        )
    return order


def units_per_second(time: Floats, chords: Chords) -> float:
    """Return how many stamp units make a second, taking the coarsest plausible unit."""
    ticks = np.diff(np.unique(time))
    tick = np.median(ticks) if len(ticks) else 0.0
    speed = typical_speed(time, chords)
    fits = (n for n in _UNITS if tick / n < _SLOWEST_TICK or speed * n >= _SLOWEST_SPEED)
    return next(fits, max(_UNITS))


def typical_speed(time: Floats, chords: Chords) -> float:
    """Return the median speed in metres per unit of `time`, or 0 if it cannot be measured."""
    taken = time[chords.last] - time[chords.first]
    speeds = np.linalg.norm(chords.offset[taken > 0], axis=1) / taken[taken > 0]
    return float(np.median(speeds)) if len(speeds) else 0.0


def instruction_times(
    instructions: Table, poses: Timeline, given: Clock | None
) -> tuple[Floats, Floats]:
    """Return the start and the end of each instruction, in seconds on the poses' clock.

    The last end may be infinite. Unless `given` names the clock, it is inferred from the data.
    """
    # Each candidate is a clock and a unit, such as ("elapsed", 1000) for elapsed milliseconds.
    written = _start_and_end_times(instructions)
    spans = {
        candidate: convert(written)
        for candidate, convert in _conversions(poses).items()
        if given in (None, candidate[0])
    }
    missed = {
        candidate: _misses_recording(poses, *span).mean() for candidate, span in spans.items()
    }
    limit = min(min(missed.values()) + _MISS_MARGIN, 1)
    fits = [candidate for candidate, share in missed.items() if share < limit]
    if not fits:
        fits = [next(iter(spans))]
    # A clock's units differ a thousandfold, so only the best one is kept for each clock. It is
    # inserted last, and overwrites the others.
    units = dict(sorted(fits, key=missed.__getitem__)[::-1])
    flags = {c: f"--clock {c} if they are {_CLOCKS[c]}" for c in _CLOCKS if c in units}

    def agree(*clocks: Clock) -> bool:
        one, other = (spans[c, units[c]].clip(poses.time[0], poses.time[-1]) for c in clocks)
        poses_apart = np.abs(np.searchsorted(poses.time, one) - np.searchsorted(poses.time, other))
        return bool(((np.abs(one - other) <= TIME_TOLERANCE) | (poses_apart <= 1)).all())

    is_within = (
        "stamps" in units and spans["stamps", units["stamps"]].min() > poses.began - TIME_TOLERANCE
    )
    problem = (
        f"{instructions.path}: its times can be read in more than one way, on a recording whose "
        f"stamps run from {poses.time[0]:.2f} to {poses.time[-1]:.2f}"
    )
    clock = choose_convention(problem, flags, "stamps" if is_within else None, agree)
    if (clock, units[clock]) != ("stamps", 1):
        unit = _UNITS[units[clock]]
        note(f"{instructions.path}: its times are read as {_CLOCKS[clock]}, in {unit}")
    start, end = spans[clock, units[clock]]
    return start, end


def _start_and_end_times(instructions: Table) -> Floats:
    """Return the starts and ends, `[2, instructions]`. The default end is the next start."""
    start, end = instructions.times("start"), np.full(len(instructions.places), np.nan)
    for row in np.flatnonzero(np.isnan(start))[:1]:
        raise instructions.error(row, "start is empty, or marked as missing")
    if "end" in instructions.columns:
        end = instructions.times("end")
    if "duration" in instructions.columns:
        end = np.where(np.isnan(end), start + instructions.numbers("duration"), end)
    starts = np.unique(start)
    following = np.append(starts, np.inf)[np.searchsorted(starts, start, "right")]
    return np.stack([start, np.where(np.isnan(end), following, end)])


def _conversions(poses: Timeline) -> dict[tuple[Clock, float], Callable[[Floats], Floats]]:
    """Return a function to the poses' times for each clock and unit that instructions may use."""

    def linear(origin: float, unit: float) -> Callable[[Floats], Floats]:
        return lambda times: origin + times / unit

    own = [1.0, poses.per_second]
    found: dict[tuple[Clock, float], Callable[[Floats], Floats]] = {
        **{("stamps", n): linear(0, n) for n in (_UNITS if poses.time[0] > _EPOCH else own)},
        **{("elapsed", n): linear(poses.began, n) for n in own},
    }
    if (playback := poses.playback) is not None:
        # A simulator's stamps may run faster or slower than the recorder's clock.
        rising = np.maximum.accumulate(playback)
        found["playback", 1.0] = lambda t: t + np.interp(t, rising, poses.time - rising)
    return found


def _misses_recording(poses: Timeline, start: Floats, end: Floats) -> Bools:
    """Return whether each time span lies mostly before the recording, or has no movement in it."""
    first = np.searchsorted(poses.time, start).clip(max=len(poses.time) - 1)
    last = np.maximum(np.searchsorted(poses.time, end, "right") - 1, first)
    # A loop ends where it began, so the middle of the span is checked too.
    reach = [poses.position[at] - poses.position[first] for at in (last, (first + last) // 2)]
    is_still = np.linalg.norm(reach, axis=2).max(axis=0) < _MIN_MOVE
    is_early = poses.began - start > np.minimum(end, poses.time[-1]) - poses.began
    missed: Bools = is_still | is_early
    return missed
