"""Coordinate conventions: rotate poses so that z is up, and detect which axis is up."""

import re

import numpy as np
from scipy.spatial.distance import pdist

from wayword.common.arrays import Floats, Ints
from wayword.navigation.logs.routes.settings import Axis
from wayword.navigation.logs.routes.travel import extents, stretches_of

UPRIGHT: dict[Axis, tuple[Axis, Axis, Axis]] = {
    "z": ("x", "y", "z"),
    "-z": ("y", "x", "-z"),
    "y": ("x", "-z", "y"),
    "-y": ("x", "z", "-y"),
    "x": ("y", "z", "x"),
    "-x": ("z", "y", "-x"),
}
"""For each axis that may point up, the file's axes that become wayword's x, y and z. For example,
with -z up, north-east-down (NED) becomes east-north-up (ENU)."""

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

MIN_CLIMB = 0.75
"""Height differences below this many metres are ignored. By default, an import merges two poses
within this distance into one viewpoint, whichever axis is up."""

_UP_BY_WORD: dict[str, Axis] = {"ned": "-z", "frd": "-z", "enu": "z", "flu": "z", "optical": "-y"}
"""The up axis implied by each frame suffix of PX4 and of REP 103
(https://www.ros.org/reps/rep-0103.html)."""

_STAIR_SLOPE = 0.75
"""The slope of steep stairs, in metres of rise for each horizontal metre."""

_STOREY_HEIGHT = 4.5
"""The height of a tall storey, in metres."""

_MAX_SAMPLES = 128
"""`is_flatter_in_y` samples at most this many routes, and this many poses of each. It compares all
pairs of a route's poses, so its cost is quadratic."""


def along(vectors: Floats, axis: Axis) -> Floats:
    """Return the component of vectors `[..., 3]` along a signed axis.

    For rotation matrices `[..., 3, 3]`, the result is the direction in which that axis points.
    """
    part = vectors[..., "xyz".index(axis[-1])]
    return 0.0 - part if axis.startswith("-") else part  # `-part` would give -0.0.


def opposite(axis: Axis) -> Axis:
    """Return the axis that points the other way."""
    return next(other for other in UPRIGHT if other != axis and other[-1] == axis[-1])


def upright(points: Floats, up: Axis | None) -> Floats:
    """Rotate points `[N, 3]` so that z is up.

    A rotation is used because simply swapping two axes would mirror left and right.
    """
    return np.column_stack([along(points, axis) for axis in UPRIGHT[up or "z"]])


def up_in_name(name: str) -> Axis | None:
    """Return the up axis that a frame's name implies (-z for `odom_ned`), or `None`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[a-z]+", re.sub("north.+east.+down", "ned", spaced))
    return next((_UP_BY_WORD[word] for word in reversed(words) if word in _UP_BY_WORD), None)


def is_flatter_in_y(position: Floats, episode: Ints) -> bool:
    """Return whether the given routes look as if y, and not z, is their vertical axis.

    There are three signs. With z as the vertical, the routes climb more steeply than stairs, pass
    above themselves, or rise by more than a storey. A sign counts only if it is far weaker with y
    as the vertical.

    A single ramp or flight of stairs does not count, even if its y hardly changes.
    """
    y, z = 1, 2
    sides, offset = extents(position, episode), np.abs(stretches_of(position, episode).offset)
    starts = np.flatnonzero(np.diff(episode, prepend=-1, append=-1))
    tallest = np.argsort(-sides[:, z], kind="stable")[:_MAX_SAMPLES]
    routes = [position[starts[route] : starts[route + 1]] for route in tallest]
    samples = [points[:: len(points) // _MAX_SAMPLES + 1] for points in routes]

    def steep_climb(up: int) -> float:
        """Return the total metres of climb that are too steep for stairs."""
        horizontal = np.linalg.norm(np.delete(offset, up, axis=1), axis=1)
        return float((offset[:, up] - _STAIR_SLOPE * horizontal).clip(0).sum())

    def vertical_overlap(up: int) -> float:
        """Return the most that a rise between two poses of a route exceeds what stairs allow."""
        gaps = (pdist(p[:, [up]]) - _STAIR_SLOPE * pdist(np.delete(p, up, axis=1)) for p in samples)
        return float(max(gap.max(initial=0) for gap in gaps))

    _, mean_y_extent, mean_z_extent = sides.mean(axis=0)
    # Stairs that double back pass above themselves too, but their width is more than a quarter of
    # their rise. The factor 4 excludes them.
    return bool(
        steep_climb(z) > max(MIN_CLIMB, 2 * steep_climb(y))
        or vertical_overlap(z) > max(MIN_CLIMB, 4 * vertical_overlap(y))
        or (sides[:, z].max() > _STOREY_HEIGHT and mean_z_extent > 2 * mean_y_extent)
    )
