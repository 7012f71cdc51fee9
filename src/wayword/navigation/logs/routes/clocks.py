"""Check the timestamps of poses, and convert the times of instructions to the poses' clock.

A stamp is a pose's timestamp, and a bag is a ROS recording. An instruction's start and end times
may be on any of the clocks in `_CLOCKS`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.runs.progress import note
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.conventions import choose_convention
from wayword.navigation.logs.routes.settings import Clock
from wayword.navigation.logs.routes.travel import Stretches, step_lengths

_UNITS = {1.0: "seconds", 1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_CLOCKS: dict[Clock, str] = {
    "stamps": "the poses' own stamps",
    "elapsed": "time since the recording began",
    "playback": "time into the bag's playback",
}
UNSET_CAUSE = "whose stamps are 0, as before a clock has started"

TIME_TOLERANCE = 1.0
"""The tolerance, in seconds, between times that a person wrote down and those of the recording."""

_UNSET_GAP_FACTOR = 10
"""Stamps of 0 count as unset if the first non-zero stamp exceeds this multiple of the longest gap
between non-zero stamps."""

_MAX_POSE_INTERVAL, _MIN_SPEED = 2.0, 0.02
"""The longest plausible interval between poses (seconds), and the lowest plausible speed (metres a
second). If reading the stamps as seconds breaks both limits, milliseconds are tried next, and so
on."""

_MIN_UNIX_TIME = 1e6
"""Stamps above this many seconds are taken as Unix times. Only with Unix times do we try every
unit for the instructions' times. With small stamps, a mistyped time could pass as milliseconds."""

_MIN_DETOUR = 1.0
"""If sorting a route's poses by time lengthens it by more than this many metres, plus an allowance
for noise, its clock went backwards."""

_MIN_MOVE = 0.1
"""A route that covers fewer metres than this counts as standing still."""

_MISS_MARGIN = 0.5
"""A clock is ruled out if its miss rate exceeds the best clock's by at least this much. The miss
rate is the share of instructions that fall before the recording, or cover no movement."""


class Timeline(NamedTuple):
    """The times and positions of a recording's poses.

    Attributes:
        time: `[N]`: the time of each pose in seconds, in ascending order.
        position: `[N, 3]`: the position of each pose, in metres.
        per_second: How many of the file's time units make a second.
        began: When the recording began, on the clock of `time`.
        playback: `[N]`: for a bag, the seconds into its playback at which each pose was recorded.
    """

    time: Floats
    position: Floats
    per_second: float
    began: float
    playback: Floats | None


def unset_stamps(time: Floats, is_ros: bool = False) -> Bools:
    """Return a mask of the stamps of 0 that mean "not set" and are not a real time.

    For example, a ROS simulator stamps poses with 0 until its first `/clock` message.
    """
    is_zero: Bools = time == 0
    stamps, counts = np.unique(time[time > 0], return_counts=True)
    if len(stamps) < 2 or time.min() < 0:
        return np.zeros(len(time), dtype=bool)
    # A coarse clock repeats every stamp, so repeated zeros are suspect only if they are far more
    # frequent than any other stamp.
    has_too_many_zeros = is_zero.sum() > 2 * counts.max()
    has_gap_after_zero = stamps[0] > _UNSET_GAP_FACTOR * np.diff(stamps).max()
    # A single first pose at time 0 may be real, even if a long wait follows. In ROS, however,
    # 0 always means "not set".
    is_real_start = is_zero[0] and is_zero.sum() == 1 and stamps[0] < _MIN_UNIX_TIME and not is_ros
    is_unset = has_too_many_zeros or (has_gap_after_zero and not is_real_start)
    return is_zero if is_unset else np.zeros(len(time), dtype=bool)


def in_time_order(table: Table, rows: Ints, time: Floats, episode: Ints, position: Floats) -> Ints:
    """Sort some rows by episode and then by time, and refuse a clock that restarted.

    A restart is detected by the route's length. If the rows were merely saved out of order, sorting
    them shortens the route. If the clock went backwards while the robot moved on, sorting them
    lengthens it.
    """
    file_order = rows[np.argsort(episode[rows], kind="stable")]
    route = episode[file_order]
    goes_back = (np.diff(time[file_order], prepend=0) < 0) & (np.diff(route, prepend=-1) == 0)
    if not goes_back.any():
        return file_order
    time_order = file_order[np.lexsort([time[file_order], route])]
    steps_before = step_lengths(position[file_order], route)
    steps_after = step_lengths(position[time_order], route)
    # Swapping two noisy poses changes a route's length by about one step, in either direction.
    # Allow three standard deviations of the sum of those changes.
    swaps = (np.bincount(route, goes_back) - 1).clip(0)
    noise_allowance = 3 * np.median(steps_before) * np.sqrt(swaps)
    is_longer = np.bincount(route, steps_after - steps_before) > _MIN_DETOUR + noise_allowance
    restarts = np.flatnonzero(goes_back & is_longer[route])
    if len(restarts):
        rows_before, rows_after = file_order[restarts - 1], file_order[restarts]
        worst = np.argmin(time[rows_after] - time[rows_before])
        raise table.error(
            rows_after[worst],
            f"the clock goes back from {time[rows_before[worst]]:.15g} to "
            f"{time[rows_after[worst]]:.15g} while the route goes on, as after a restart; split "
            "the poses there, or correct their times",
        )
    return time_order


def units_per_second(time: Floats, stretches: Stretches) -> float:
    """Return how many stamp units make a second, taking the coarsest plausible unit."""
    intervals = np.diff(np.unique(time))
    interval = np.median(intervals) if len(intervals) else 0.0
    speed = typical_speed(time, stretches)
    for unit in _UNITS:
        if interval / unit < _MAX_POSE_INTERVAL or speed * unit >= _MIN_SPEED:
            return unit
    return max(_UNITS)


def typical_speed(time: Floats, stretches: Stretches) -> float:
    """Return the median speed over 1 m stretches, in metres per unit of `time`, or 0 if unknown."""
    duration = time[stretches.last] - time[stretches.first]
    speeds = np.linalg.norm(stretches.offset[duration > 0], axis=1) / duration[duration > 0]
    return float(np.median(speeds)) if len(speeds) else 0.0


def instruction_times(
    instructions: Table, poses: Timeline, requested_clock: Clock | None
) -> tuple[Floats, Floats]:
    """Return the start and the end of each instruction, in seconds on the poses' clock.

    The last end may be infinite. If `requested_clock` is `None`, the clock that the instructions
    use is inferred from the data.
    """
    written_times = _start_and_end_times(instructions)
    # Each key is a clock and a unit, such as ("elapsed", 1000) for elapsed milliseconds.
    spans = {
        (clock, unit): convert(written_times)
        for (clock, unit), convert in _conversions(poses).items()
        if requested_clock in (None, clock)
    }
    miss_rate = {key: _misses_recording(poses, *span).mean() for key, span in spans.items()}
    limit = min(min(miss_rate.values()) + _MISS_MARGIN, 1)
    plausible = [key for key in spans if miss_rate[key] < limit] or [next(iter(spans))]
    unit_of: dict[Clock, float] = {}  # The best unit of each plausible clock.
    for clock, per_second in sorted(plausible, key=miss_rate.__getitem__):
        unit_of.setdefault(clock, per_second)
    flags = {c: f"--clock {c} if they are {_CLOCKS[c]}" for c in _CLOCKS if c in unit_of}

    def agree(*clocks: Clock) -> bool:
        one, other = (spans[c, unit_of[c]].clip(poses.time[0], poses.time[-1]) for c in clocks)
        poses_apart = np.abs(np.searchsorted(poses.time, one) - np.searchsorted(poses.time, other))
        return bool(((np.abs(one - other) <= TIME_TOLERANCE) | (poses_apart <= 1)).all())

    stamps_are_in_range = (
        "stamps" in unit_of
        and spans["stamps", unit_of["stamps"]].min() > poses.began - TIME_TOLERANCE
    )
    problem = (
        f"{instructions.path}: its times can be read in more than one way, on a recording whose "
        f"stamps run from {poses.time[0]:.2f} to {poses.time[-1]:.2f}"
    )
    clock = choose_convention(problem, flags, "stamps" if stamps_are_in_range else None, agree)
    if (clock, unit_of[clock]) != ("stamps", 1):
        unit = _UNITS[unit_of[clock]]
        note(f"{instructions.path}: its times are read as {_CLOCKS[clock]}, in {unit}")
    start, end = spans[clock, unit_of[clock]]
    return start, end


def _start_and_end_times(instructions: Table) -> Floats:
    """Return each instruction's start and end time, as `[2, instructions]`.

    An instruction with no end or duration lasts until the next one starts. The last lasts for ever.
    """
    start, end = instructions.times("start"), np.full(len(instructions.row_numbers), np.nan)
    if len(empty := np.flatnonzero(np.isnan(start))):
        raise instructions.error(empty[0], "start is empty, or marked as missing")
    if "end" in instructions.columns:
        end = instructions.times("end")
    if "duration" in instructions.columns:
        end = np.where(np.isnan(end), start + instructions.numbers("duration"), end)
    starts = np.unique(start)
    following = np.append(starts, np.inf)[np.searchsorted(starts, start, "right")]
    return np.stack([start, np.where(np.isnan(end), following, end)])


def _conversions(poses: Timeline) -> dict[tuple[Clock, float], Callable[[Floats], Floats]]:
    """For each (clock, unit), return a function that converts times to the poses' clock."""

    def linear(origin: float, unit: float) -> Callable[[Floats], Floats]:
        return lambda times: origin + times / unit

    usual_units = [1.0, poses.per_second]
    conversions: dict[tuple[Clock, float], Callable[[Floats], Floats]] = {}
    for per_second in _UNITS if poses.time[0] > _MIN_UNIX_TIME else usual_units:
        conversions["stamps", per_second] = linear(0, per_second)
    for per_second in usual_units:
        conversions["elapsed", per_second] = linear(poses.began, per_second)
    if (playback := poses.playback) is not None:
        # A simulator's stamps may run faster or slower than the recorder's clock.
        monotonic = np.maximum.accumulate(playback)
        conversions["playback", 1.0] = lambda t: t + np.interp(t, monotonic, poses.time - monotonic)
    return conversions


def _misses_recording(poses: Timeline, start: Floats, end: Floats) -> Bools:
    """Return whether each time span lies mostly before the recording, or has no movement in it."""
    first = np.searchsorted(poses.time, start).clip(max=len(poses.time) - 1)
    last = np.maximum(np.searchsorted(poses.time, end, "right") - 1, first)
    # A loop ends where it began, so the middle of the span is checked too.
    displacements = poses.position[np.stack([last, (first + last) // 2])] - poses.position[first]
    is_still = np.linalg.norm(displacements, axis=2).max(axis=0) < _MIN_MOVE
    # A span is early if more of it lies before the recording than inside it.
    is_early = poses.began - start > np.minimum(end, poses.time[-1]) - poses.began
    missed: Bools = is_still | is_early
    return missed
