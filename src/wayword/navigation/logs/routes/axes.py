"""Name the axes of a frame, turn poses upright, and tell from their positions which way is up."""

import re

import numpy as np
from scipy.spatial.distance import pdist

from wayword.common.arrays import Floats, Ints
from wayword.navigation.logs.routes.settings import Axis
from wayword.navigation.logs.routes.travel import chords_of, extents

UPRIGHT: dict[Axis, tuple[Axis, Axis, Axis]] = {
    "z": ("x", "y", "z"),
    "-z": ("y", "x", "-z"),
    "y": ("x", "-z", "y"),
    "-y": ("x", "z", "-y"),
    "x": ("y", "z", "x"),
    "-x": ("z", "y", "-x"),
}
"""For each axis that may point up, those that become x, y and z. NED becomes ENU."""

UP_FLAGS: dict[Axis, str] = {
    "z": "--up z (ROS)",
    "-z": "--up -z (NED, PX4)",
    "y": "--up y (Habitat, OpenGL)",
    "-y": "--up -y (OpenCV, ORB-SLAM)",
    "x": "--up x",
    "-x": "--up -x",
}

FLAT_IN_Y = "the routes are flatter in y than in z, as in a camera's axes"
FLAT_IN_Y_FLAGS: dict[Axis, str] = {
    "y": UP_FLAGS["y"],
    "-y": UP_FLAGS["-y"],
    "z": "--up z if the routes do climb",
}

LEAST_CLIMB = 0.75
"""Metres. Poses that are closer merge into one viewpoint, whichever axis parts them."""

_UP_BY_WORD: dict[str, Axis] = {"ned": "-z", "frd": "-z", "enu": "z", "flu": "z", "optical": "-y"}
"""The suffixes of REP 103 (https://www.ros.org/reps/rep-0103.html), and those of PX4."""

_STAIRS = 0.75
"""The rise of steep stairs, for each metre along the floor."""

_FLIGHT = 4.5
"""Metres that a tall storey's stairs rise."""

_SAMPLE = 128
"""Routes, and poses of each, among which every pair is compared."""


def along(vectors: Floats, axis: Axis) -> Floats:
    """The parts of vectors `[..., 3]` along an axis or, for rotations, where that axis points."""
    part = vectors[..., "xyz".index(axis[-1])]
    return 0.0 - part if axis.startswith("-") else part


def opposite(axis: Axis) -> Axis:
    """The axis that points the other way."""
    return next(other for other in UPRIGHT if other != axis and other[-1] == axis[-1])


def upright(points: Floats, up: Axis | None) -> Floats:
    """Points `[N, 3]`, turned until z is up, so that left stays left."""
    return np.column_stack([along(points, axis) for axis in UPRIGHT[up or "z"]])


def up_in_name(name: str) -> Axis | None:
    """The axis that points up in a frame such as `odom_ned`, if its name says."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[a-z]+", re.sub("north.+east.+down", "ned", spaced))
    return next((_UP_BY_WORD[word] for word in reversed(words) if word in _UP_BY_WORD), None)


def is_flatter_in_y(position: Floats, episode: Ints) -> bool:
    """Whether routes need lifts, stacked floors or tall stairs with z up, and far less with y up.

    One ramp or flight of stairs is no evidence, though it may be flat in y too.
    """
    sides, offset = extents(position, episode), np.abs(chords_of(position, episode).offset)
    starts = np.flatnonzero(np.diff(episode, prepend=-1, append=-1))
    tallest = np.argsort(-sides[:, 2], kind="stable")[:_SAMPLE]
    routes = [position[starts[route] : starts[route + 1]] for route in tallest]
    samples = [points[:: len(points) // _SAMPLE + 1] for points in routes]

    def by_lift(up: int) -> float:
        level = np.linalg.norm(np.delete(offset, up, axis=1), axis=1)
        return float((offset[:, up] - _STAIRS * level).clip(0).sum())

    def above_itself(up: int) -> float:
        gaps = (pdist(p[:, [up]]) - _STAIRS * pdist(np.delete(p, up, axis=1)) for p in samples)
        return float(max(gap.max(initial=0) for gap in gaps))

    _, y, z = sides.mean(axis=0)
    # Stairs that double back pass above themselves, but are over a quarter as wide as they rise.
    return bool(
        by_lift(2) > max(LEAST_CLIMB, 2 * by_lift(1))
        or above_itself(2) > max(LEAST_CLIMB, 4 * above_itself(1))
        or (sides[:, 2].max() > _FLIGHT and z > 2 * y)
    )
