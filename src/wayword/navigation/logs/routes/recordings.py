"""Cut one long recording into routes, by a table of instructions and their times."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.arrays import Ints
from wayword.common.errors import join_first, require, warn
from wayword.common.runs.progress import note
from wayword.common.runs.settings import refuse_unused
from wayword.common.storage.table_files import MAX_ROWS, read_table
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.geometry import direction
from wayword.navigation.logs.routes import clocks, rotations
from wayword.navigation.logs.routes.axes import along, upright
from wayword.navigation.logs.routes.bags import bag_track, is_bag
from wayword.navigation.logs.routes.columns import read_poses, refuse_misspelt_headers
from wayword.navigation.logs.routes.glitches import find_glitches
from wayword.navigation.logs.routes.headings import refuse_mirrored
from wayword.navigation.logs.routes.pictures import pictures_at
from wayword.navigation.logs.routes.poses import Routes, routes_of
from wayword.navigation.logs.routes.settings import METRES, Clock, ImportSettings
from wayword.navigation.logs.routes.tracks import Track
from wayword.navigation.logs.routes.trajectory_files import read_track
from wayword.navigation.logs.routes.travel import Stretches, stretches_of

_GOALS = ("goal_x", "goal_y", "goal_z")
_INSTRUCTION_HEADERS = {
    **{name: name for name in ("instruction", "episode", "building", *_GOALS)},
    **dict.fromkeys(["start", "start_time", "t_start", "begin", "time", "timestamp"], "start"),
    **dict.fromkeys(["end", "end_time", "t_end", "stop", "stop_time", "finish"], "end"),
    **{f"{name}{unit}": name for name in ("start", "end") for unit in ("_s", " (s)", "_ns")},
    "duration": "duration",
    "episode_id": "episode",
}
_ROUNDING_SECONDS = 1e-6
"""The seconds by which a time span is widened, so that rounding loses no pose at its ends."""

_MAX_SPEED = 40.0
"""The highest plausible typical speed, in metres a second. It allows a car, but catches a walk that
is recorded in centimetres and read as metres."""


@contextmanager
def open_routes(path: Path, settings: ImportSettings) -> Iterator[Routes]:
    """Open any file that `data import` accepts, and yield its routes.

    The routes' photos can be read only inside the `with` block.
    """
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
    instructions = read_table(
        settings.instructions, _INSTRUCTION_HEADERS, required, settings.encoding, settings.ignore
    )
    refuse_misspelt_headers(instructions, ("building", *_GOALS))
    opened = bag_track(path, settings) if is_bag(path) else nullcontext(read_track(path, settings))
    with opened as track:
        yield _routes(track, instructions, settings)


def _routes(raw: Track, instructions: Table, settings: ImportSettings) -> Routes:
    """Infer a recording's conventions, convert it to a table of poses, and return its routes."""
    metres_per_unit = METRES[settings.units or "m"]
    in_metres = replace(raw, position=raw.position * metres_per_unit)
    track, missing = in_metres.cleaned(settings.max_jump)
    # `find_glitches` is called here only to raise an error if the poses zigzag, since a zigzag
    # would mislead all the inference below.
    rows = np.arange(len(track.time))
    find_glitches(track.table, rows, np.zeros_like(rows), track.position, settings)
    stretches = stretches_of(track.position, track.segment)
    timeline = _timeline(raw, track, stretches)
    rotation = rotations.rotations_of(track, stretches, settings.quaternion)
    up = settings.up or rotations.up_axis(track, rotation, stretches)
    columns: dict[str, Any] = dict(zip("xyz", track.position.T, strict=True), missing=missing)
    if settings.forward is None and rotations.is_constant(rotation):
        note(f"{track.path}: the rotation never changes, so headings follow the travel")
    else:
        forward = settings.forward or rotations.forward_axis(track, rotation, stretches, up)
        columns["facing"] = direction(upright(along(rotation, forward), up))[0]
    if track.photos is not None:
        columns["picture"] = pictures_at(timeline.time, *track.photos)

    spans = _spans(track, timeline, instructions, settings.clock)
    table = _as_table(replace(track.table, columns=columns), spans, instructions, metres_per_unit)
    routes = routes_of(table, replace(settings, units="m", up=up))
    speed = clocks.typical_speed(timeline.time, stretches)
    require(
        speed <= _MAX_SPEED or settings.units,
        f"{track.path}: read as metres, the robot moves at {speed:.0f} m/s; give --units cm, mm or "
        "ft, or --units m if that is right",
    )
    if settings.forward is None:
        remedy = (
            "the rotations must be from the robot's axes to the world's; "
            "if they already are, give --forward"
        )
        refuse_mirrored(table, routes.heading, routes.position, routes.episode, remedy)
    return replace(routes, glitches=routes.glitches + len(raw.time) - len(track.time))


def _timeline(raw: Track, track: Track, stretches: Stretches) -> clocks.Timeline:
    """Return the timeline of the cleaned `track`.

    The recording may have begun before the first pose of `track`, since the cleaning can drop
    leading poses of `raw`.
    """
    if track.playback is None:
        per_second = clocks.units_per_second(track.time, stretches)
        began = float(np.nanmin(raw.time[~clocks.unset_stamps(raw.time)])) / per_second
        return clocks.Timeline(track.time / per_second, track.position, per_second, began, None)
    # The bag recorder's clock may differ from the poses' timestamps. The offset is the median over
    # the first three poses, because the first message may be stale.
    offsets = (track.time - track.playback)[~np.isnan(track.playback)][:3]
    began = float(np.median(offsets)) if len(offsets) else track.time[0]
    playback = np.where(np.isnan(track.playback), track.time - began, track.playback)
    return clocks.Timeline(track.time, track.position, 1.0, began, playback)


def _as_table(
    poses: Table, spans: list[Ints], instructions: Table, metres_per_unit: float
) -> Table:
    """Make a table of poses, each with the columns of the instruction that covers it.

    `spans` holds the pose indices of each instruction. `metres_per_unit` converts the goals.
    """
    rows = np.concatenate(spans)
    instruction_of_row = np.arange(len(spans)).repeat([len(span) for span in spans])
    has_ids = "episode" in instructions.columns
    names = instructions.labels("episode") if has_ids else np.arange(1, len(spans) + 1)
    seen_names = set()
    for row, (name, text) in enumerate(zip(names, instructions.texts("instruction"), strict=True)):
        if name in seen_names or name == "" or not text:
            raise instructions.error(
                row, "each row needs an instruction and, if there is an episode column, a unique id"
            )
        seen_names.add(name)
    columns: dict[str, Any] = {"episode": np.array([str(name) for name in names], dtype=object)}
    for name in "instruction", "building":
        if name in instructions.columns:
            columns[name] = instructions.columns[name]
    for name in _GOALS:
        if name in instructions.columns:
            columns[name] = instructions.numbers(name) * metres_per_unit
    columns = {name: column[instruction_of_row] for name, column in columns.items()}
    columns |= {name: column[rows] for name, column in poses.columns.items()}
    return replace(poses, columns=columns, row_numbers=poses.row_numbers[rows])


def _spans(
    track: Track, timeline: clocks.Timeline, instructions: Table, clock: Clock | None
) -> list[Ints]:
    """Return the indices of the poses that each instruction covers."""
    time, (start, end) = timeline.time, clocks.instruction_times(instructions, timeline, clock)
    first = np.searchsorted(time, start - _ROUNDING_SECONDS)
    last = np.searchsorted(time, end + _ROUNDING_SECONDS)
    if len(too_short := np.flatnonzero(last - first < 2)):
        row = too_short[0]
        raise instructions.error(
            row,
            f"{track.path} has fewer than two poses from {start[row]:.2f} to {end[row]:.2f}; its "
            f"times run from {time[0]:.2f} to {time[-1]:.2f}",
        )
    pose_count = (last - first).sum()
    require(pose_count <= MAX_ROWS, f"{instructions.path}: covers over {MAX_ROWS:,} poses")
    for is_clipped, cause in (
        (start < time[0] - clocks.TIME_TOLERANCE, "begin after"),
        (np.isfinite(end) & (end > time[-1] + clocks.TIME_TOLERANCE), "end before"),
    ):
        if is_clipped.any():
            warn(
                f"{instructions.path}: the poses of {track.path} {cause} the instructions on "
                f"{instructions.unit} {join_first(instructions.row_numbers[is_clipped])} do, so "
                "their routes are clipped"
            )
    return [np.arange(a, b) for a, b in zip(first, last, strict=True)]
