"""Check the clock of some poses, and put the times of instructions on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.runs.progress import note
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.readings import settle
from wayword.navigation.logs.routes.settings import Clock
from wayword.navigation.logs.routes.travel import Chords, steps

_UNITS = {1.0: "seconds", 1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_CLOCKS: dict[Clock, str] = {
    "stamps": "the poses' own stamps",
    "elapsed": "time since the recording began",
    "playback": "time into the bag's playback",
}
UNSET = "whose stamps are 0, as before a clock has started"

SLACK = 1.0
"""Seconds by which a person's times may miss the recording's."""

_FAR_FROM_ZERO = 10
"""A clock that starts this many of its longest pauses after 0 did not run through 0."""

_SLOWEST_TICK, _SLOWEST_SPEED = 2.0, 0.02
"""Seconds between poses, and metres a second. Stamps that are slower in both are not seconds."""

_EPOCH = 1e6
"""Seconds. Only on a later clock can milliseconds be told from seconds that are out of range."""

_LEAST_DETOUR = 1.0
"""Metres that sorting by time must add to a route, to show that its clock went back."""

_LEAST_MOVE = 0.1
"""Metres. A route that covers less is at a standstill."""


class Timeline(NamedTuple):
    """A recording's poses in time.

    Attributes:
        time: `[N]`: rising seconds.
        position: `[N, 3]`, in metres.
        per_second: How many of the file's own units of time make a second.
        began: When the recording began, on the clock of `time`.
        playback: `[N]`: for a bag, the seconds into it at which each pose was recorded.
    """

    time: Floats
    position: Floats
    per_second: float
    began: float
    playback: Floats | None


def unset_stamps(time: Floats, is_ros: bool = False) -> Bools:
    """Stamps of 0 that are no time, such as those from before a simulator's first `/clock`."""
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
    """Some rows by episode and then by time, unless the clock went back while the route went on.

    Rows that were only saved out of order make a shorter route when they are sorted.
    """
    listed = rows[np.argsort(episode[rows], kind="stable")]
    route = episode[listed]
    is_back = (np.diff(time[listed], prepend=0) < 0) & (np.diff(route, prepend=-1) == 0)
    if not is_back.any():
        return listed
    order = listed[np.lexsort([time[listed], route])]
    before, after = (steps(position[some], route) for some in (listed, order))
    # Each swap of two noisy poses changes the length by about a step, either way.
    noise = 3 * np.median(before) * np.sqrt((np.bincount(route, is_back) - 1).clip(0))
    is_longer = np.bincount(route, after - before) > _LEAST_DETOUR + noise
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
    """The coarsest unit of some rising stamps in which a robot could have made them."""
    ticks = np.diff(np.unique(time))
    tick = np.median(ticks) if len(ticks) else 0.0
    speed = typical_speed(time, chords)
    fits = (n for n in _UNITS if tick / n < _SLOWEST_TICK or speed * n >= _SLOWEST_SPEED)
    return next(fits, max(_UNITS))


def typical_speed(time: Floats, chords: Chords) -> float:
    """The median metres in one unit of time, or 0 where the poses do not show it."""
    taken = time[chords.last] - time[chords.first]
    speeds = np.linalg.norm(chords.offset[taken > 0], axis=1) / taken[taken > 0]
    return float(np.median(speeds)) if len(speeds) else 0.0


def on_clock(said: Table, poses: Timeline, given: Clock | None) -> tuple[Floats, Floats]:
    """The starts and ends of instructions, as times of the poses. The last may end at infinity."""
    written = _written(said)
    spans = {
        reading: convert(written)
        for reading, convert in _conversions(poses).items()
        if given in (None, reading[0])
    }
    missed = {reading: _missed(poses, *span).mean() for reading, span in spans.items()}
    least = min(missed.values())
    fits = [r for r, share in missed.items() if share < min(least + 0.5, 1)] or list(spans)[:1]
    # Of one clock's units, only the best can be meant: they differ a thousandfold.
    units = dict(sorted(fits, key=missed.__getitem__)[::-1])
    flags = {c: f"--clock {c} if they are {_CLOCKS[c]}" for c in _CLOCKS if c in units}

    def agree(*clocks: Clock) -> bool:
        one, other = (spans[c, units[c]].clip(poses.time[0], poses.time[-1]) for c in clocks)
        poses_apart = np.abs(np.searchsorted(poses.time, one) - np.searchsorted(poses.time, other))
        return bool(((np.abs(one - other) <= SLACK) | (poses_apart <= 1)).all())

    is_within = "stamps" in units and spans["stamps", units["stamps"]].min() > poses.began - SLACK
    doubt = (
        f"{said.path}: its times can be read in more than one way, on a recording whose stamps "
        f"run from {poses.time[0]:.2f} to {poses.time[-1]:.2f}"
    )
    clock = settle(doubt, flags, "stamps" if is_within else None, agree)
    if (clock, units[clock]) != ("stamps", 1):
        note(f"{said.path}: its times are read as {_CLOCKS[clock]}, in {_UNITS[units[clock]]}")
    start, end = spans[clock, units[clock]]
    return start, end


def _written(said: Table) -> Floats:
    """`[2, instructions]`: the starts and the ends, which by default are the following starts."""
    start, end = said.times("start"), np.full(len(said.places), np.nan)
    for row in np.flatnonzero(np.isnan(start))[:1]:
        raise said.error(row, "start is empty, or marked as missing")
    if "end" in said.columns:
        end = said.times("end")
    if "duration" in said.columns:
        end = np.where(np.isnan(end), start + said.numbers("duration"), end)
    starts = np.unique(start)
    following = np.append(starts, np.inf)[np.searchsorted(starts, start, "right")]
    return np.stack([start, np.where(np.isnan(end), following, end)])


def _conversions(poses: Timeline) -> dict[tuple[Clock, float], Callable[[Floats], Floats]]:
    """For each clock and unit that instructions may be timed in, the way to the poses' times."""

    def linear(origin: float, unit: float) -> Callable[[Floats], Floats]:
        return lambda times: origin + times / unit

    own = [1.0, poses.per_second]
    found: dict[tuple[Clock, float], Callable[[Floats], Floats]] = {
        **{("stamps", n): linear(0, n) for n in (_UNITS if poses.time[0] > _EPOCH else own)},
        **{("elapsed", n): linear(poses.began, n) for n in own},
    }
    if (played := poses.playback) is not None:
        # A simulator's stamps may run faster or slower than the recorder's clock.
        rising = np.maximum.accumulate(played)
        found["playback", 1.0] = lambda t: t + np.interp(t, rising, poses.time - rising)
    return found


def _missed(poses: Timeline, start: Floats, end: Floats) -> Bools:
    """Whether each span lies mostly before the recording, or has no movement in it."""
    first = np.searchsorted(poses.time, start).clip(max=len(poses.time) - 1)
    last = np.maximum(np.searchsorted(poses.time, end, "right") - 1, first)
    # A loop ends where it began.
    reach = [poses.position[at] - poses.position[first] for at in (last, (first + last) // 2)]
    is_still = np.linalg.norm(reach, axis=2).max(axis=0) < _LEAST_MOVE
    is_early = poses.began - start > np.minimum(end, poses.time[-1]) - poses.began
    missed: Bools = is_still | is_early
    return missed
