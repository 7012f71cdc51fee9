"""Cut one long recording into routes, by a table of instructions and their times."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.arrays import Ints
from wayword.common.errors import listing, require, warn
from wayword.common.runs.progress import note
from wayword.common.runs.settings import refuse_unused
from wayword.common.storage.table_files import MAX_ROWS, read_table
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.geometry import direction
from wayword.navigation.logs.routes import clocks, rotations
from wayword.navigation.logs.routes.axes import along, upright
from wayword.navigation.logs.routes.bags import bag_track, is_bag
from wayword.navigation.logs.routes.columns import read_poses, refuse_near_misses
from wayword.navigation.logs.routes.glitches import find_glitches
from wayword.navigation.logs.routes.headings import refuse_mirrored
from wayword.navigation.logs.routes.pictures import pictures_at
from wayword.navigation.logs.routes.poses import Routes, routes_of
from wayword.navigation.logs.routes.settings import METRES, Clock, ImportSettings
from wayword.navigation.logs.routes.tracks import Track
from wayword.navigation.logs.routes.trajectory_files import read_track
from wayword.navigation.logs.routes.travel import Chords, chords_of

_GOALS = ("goal_x", "goal_y", "goal_z")
_HEADINGS = {
    **{name: name for name in ("instruction", "episode", "building", *_GOALS)},
    **dict.fromkeys(["start", "start_time", "t_start", "begin", "time", "timestamp"], "start"),
    **dict.fromkeys(["end", "end_time", "t_end", "stop", "stop_time", "finish"], "end"),
    **{f"{name}{unit}": name for name in ("start", "end") for unit in ("_s", " (s)", "_ns")},
    "duration": "duration",
    "episode_id": "episode",
}
_ROUNDING = 1e-6

_FASTEST = 40.0
"""Metres a second: more than a car keeps up, and less than a walk in centimetres."""


@contextmanager
def open_routes(path: Path, settings: ImportSettings) -> Iterator[Routes]:
    """The routes in any file that `data import` takes, whose photos can be read meanwhile."""
    if not is_bag(path):
        for_bags = "pose_topic", "image_topic", "frame"
        refuse_unused(settings, dict.fromkeys(for_bags, "it is for a bag"))
        require(settings.clock != "playback", "--clock playback is for a bag; give --clock elapsed")
    if settings.instructions is None:
        require(not is_bag(path), f"{path}: a bag needs --instructions, a table with their times")
        for_recordings = "times", "clock", "quaternion", "forward"
        refuse_unused(settings, dict.fromkeys(for_recordings, "it needs --instructions"))
        yield routes_of(read_poses(path, settings), settings)
        return
    unused = dict.fromkeys(["yaw", "angles"], "a recording's headings come from its rotations")
    if is_bag(path):
        unused["times"] = "it is for a KITTI file"
        unused["quaternion"] = "a bag names the parts of its quaternions"
    else:
        unused["captioner"] = "this file names no photos"
    if not settings.captioner:
        unused["image_topic"] = "it needs --captioner"
    refuse_unused(settings, unused)
    required = "instruction", "start"
    said = read_table(
        settings.instructions, _HEADINGS, required, settings.encoding, settings.ignore
    )
    refuse_near_misses(said, ("building", *_GOALS))
    opened = bag_track(path, settings) if is_bag(path) else nullcontext(read_track(path, settings))
    with opened as track:
        yield _routes(track, said, settings)


def _routes(raw: Track, said: Table, settings: ImportSettings) -> Routes:
    """Settle how a recording is to be read, and go on as with a table of poses."""
    metres = METRES[settings.units or "m"]
    track, missing = replace(raw, position=raw.position * metres).cleaned(settings.max_jump)
    # Poses that zigzag would mislead every other check.
    rows = np.arange(len(track.time))
    find_glitches(track.table, rows, np.zeros_like(rows), track.position, settings)
    chords = chords_of(track.position, track.stretch)
    timeline = _timeline(raw, track, chords)
    rotation = rotations.rotations_of(track, chords, settings.quaternion)
    up = settings.up or rotations.up_axis(track, rotation, chords)
    columns: dict[str, Any] = dict(zip("xyz", track.position.T, strict=True), missing=missing)
    if settings.forward is None and rotations.is_constant(rotation):
        note(f"{track.path}: the rotation never changes, so headings follow the travel")
    else:
        forward = settings.forward or rotations.forward_axis(track, rotation, chords, up)
        columns["facing"] = direction(upright(along(rotation, forward), up))[0]
    if track.photos is not None:
        columns["picture"] = pictures_at(timeline.time, *track.photos)

    spans = _spans(track, timeline, said, settings.clock)
    table = _as_table(replace(track.table, columns=columns), spans, said, metres)
    routes = routes_of(table, replace(settings, units="m", up=up))
    speed = clocks.typical_speed(timeline.time, chords)
    require(
        speed <= _FASTEST or settings.units,
        f"{track.path}: read as metres, the robot moves at {speed:.0f} m/s; give --units cm, mm or "
        "ft, or --units m if that is right",
    )
    if settings.forward is None:
        remedy = "give rotations from the robot's axes to the world's, or --forward if they are so"
        refuse_mirrored(table, routes.heading, routes.position, routes.episode, remedy)
    return replace(routes, glitches=routes.glitches + len(raw.time) - len(track.time))


def _timeline(raw: Track, track: Track, chords: Chords) -> clocks.Timeline:
    """The times of the cleaned `track`. Its recording may have begun with poses that were lost."""
    if track.playback is None:
        per_second = clocks.units_per_second(track.time, chords)
        began = float(np.nanmin(raw.time[~clocks.unset_stamps(raw.time)])) / per_second
        return clocks.Timeline(track.time / per_second, track.position, per_second, began, None)
    # The recorder's clock need not be that of the stamps, and a first message may be an old one.
    offsets = (track.time - track.playback)[~np.isnan(track.playback)][:3]
    began = float(np.median(offsets)) if len(offsets) else track.time[0]
    playback = np.where(np.isnan(track.playback), track.time - began, track.playback)
    return clocks.Timeline(track.time, track.position, 1.0, began, playback)


def _as_table(poses: Table, spans: list[Ints], said: Table, metres: float) -> Table:
    """The table of poses that a user could have written. Goals are in units of `metres`."""
    rows, owner = np.concatenate(spans), np.arange(len(spans)).repeat([*map(len, spans)])
    names = said.labels("episode") if "episode" in said.columns else np.arange(1, len(spans) + 1)
    seen = set()
    for row, (name, text) in enumerate(zip(names, said.texts("instruction"), strict=True)):
        if name in seen or name == "" or not text:
            raise said.error(row, "each row needs an instruction and, if any has one, its own id")
        seen.add(name)
    columns: dict[str, Any] = {
        "episode": np.array([str(name) for name in names], dtype=object)[owner],
        **{
            name: said.columns[name][owner]
            for name in ("instruction", "building")
            if name in said.columns
        },
        **{name: said.numbers(name)[owner] * metres for name in _GOALS if name in said.columns},
        **{name: column[rows] for name, column in poses.columns.items()},
    }
    return replace(poses, columns=columns, places=poses.places[rows])


def _spans(track: Track, timeline: clocks.Timeline, said: Table, clock: Clock | None) -> list[Ints]:
    """For each instruction, its poses."""
    time, (start, end) = timeline.time, clocks.on_clock(said, timeline, clock)
    first = np.searchsorted(time, start - _ROUNDING)
    last = np.searchsorted(time, end + _ROUNDING)
    for row in np.flatnonzero(last - first < 2)[:1]:
        raise said.error(
            row,
            f"{track.path} has fewer than two poses from {start[row]:.2f} to {end[row]:.2f}; its "
            f"times run from {time[0]:.2f} to {time[-1]:.2f}",
        )
    require((last - first).sum() <= MAX_ROWS, f"{said.path}: covers over {MAX_ROWS:,} poses")
    for is_clipped, cause in (
        (start < time[0] - clocks.SLACK, "begin after"),
        (np.isfinite(end) & (end > time[-1] + clocks.SLACK), "end before"),
    ):
        if is_clipped.any():
            warn(
                f"{said.path}: the poses of {track.path} {cause} the instructions on {said.unit} "
                f"{listing(said.places[is_clipped])} do, so their routes are clipped"
            )
    return [np.arange(a, b) for a, b in zip(first, last, strict=True)]
