"""Check a recording's rotations against its travel: their order, and the axes that they show.

A robot turns about the vertical, travels across it, and mostly faces the way that it goes.
Rotations are `[N, 3, 3]`, from the robot's axes to the world's.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from wayword.common.arrays import Floats
from wayword.common.runs.progress import note
from wayword.navigation.logs.routes import axes
from wayword.navigation.logs.routes.axes import UP_FLAGS, UPRIGHT, along, opposite, up_in_name
from wayword.navigation.logs.routes.readings import fitting, settle
from wayword.navigation.logs.routes.settings import Axis, Quaternion
from wayword.navigation.logs.routes.tracks import Track
from wayword.navigation.logs.routes.travel import Chords, degrees_of

_ORDERS: dict[Quaternion, str] = {
    "xyzw": "--quaternion xyzw (TUM, ORB-SLAM3, ROS)",
    "wxyz": "--quaternion wxyz (EuRoC)",
}
_OWN_UP: dict[Axis, Axis] = {"x": "z", "z": "-y", "-z": "y"}
"""By the axis that points ahead, that which points up: on a robot, in OpenCV and in OpenGL."""

_TILT, _TURN = 30.0, 75.0
"""Degrees. Ramps and bumps tilt an axis by less than the first, and a turn swings it by more than
the second."""

_STEEPEST = 40.0
"""Degrees of a flight of stairs."""

_MOSTLY, _ALWAYS = 0.5, 0.8
"""Mean cosines between an axis and the travel. Noise and corners keep the second below 1."""

_ALL_BUT_GLITCHES = 0.98
_ALL_BUT_LIFTS = 0.7
"""Quantiles."""

_SAME_HEADING = 10.0
"""Degrees."""


def rotations_of(track: Track, chords: Chords, given: Quaternion | None) -> Floats:
    """A track's rotations, with its quaternions in the order that the travel bears out."""
    if track.orientation.ndim == 3:
        return track.orientation
    usual = given or track.order
    if given or track.kind == "bag" or not len(chords):
        return _matrices(track.orientation, usual or "xyzw")
    read = {order: _matrices(track.orientation, order) for order in _ORDERS}
    fits = fitting(
        read,
        lambda order: _off_level(read[order], chords),
        lambda order: _off_one_line(_own_travel(read[order], chords)),
        lambda order: float(_spread(_own_travel(read[order], chords)).mean()),
    )
    mounted = [order for order in fits if _is_usual_mount(read[order], chords)]
    if mounted and usual not in mounted:
        # The format's order is in doubt, and not ruled out: sensors are mounted in all ways.
        fits, usual = mounted + [order for order in fits if order == usual], None

    def agree(*orders: Quaternion) -> bool:
        one, other = (along(read[o], _driven(read[o], chords) or "x") for o in orders)
        apart = np.quantile(degrees_of((one * other).sum(axis=1)), _ALL_BUT_GLITCHES)
        return is_constant(read["xyzw"]) or bool(apart < _SAME_HEADING)

    doubt = f"{track.path}: the travel does not show whether its quaternions have w first or last"
    order = settle(doubt, {order: _ORDERS[order] for order in fits}, usual, agree)
    if order != track.order:
        note(f"{track.path}: its quaternions are read as {order}; --quaternion sets that")
    return read[order]


def is_constant(rotation: Floats) -> bool:
    """Whether the rotations never change, as those of a tracker that knows only positions."""
    return bool(np.ptp(rotation, axis=0).max() < 1e-6)


def up_axis(track: Track, rotation: Floats, chords: Chords) -> Axis:
    """The axis of the world that points up."""
    named, driven = up_in_name(track.frame), _driven(rotation, chords)
    vertical = _turned_about(rotation)
    doubt = f"the robot turns about {vertical}, so that axis is vertical"
    if vertical is None and named is None:
        is_camera = driven in ("z", "-z") and rotation[:, 1, 1].mean() > _MOSTLY
        matters = track.kind == "kitti" or np.ptp(track.position[:, 2]) > axes.LEAST_CLIMB
        is_robot = _is_base(track) and abs(rotation[:, 2, 2].mean()) > _ALWAYS
        if is_camera and matters and not _is_base(track):
            vertical, doubt = "y", "the poses move along their own z, as in a camera's axes"
        elif not is_robot and axes.is_flatter_in_y(track.position, track.stretch):
            is_kitti = track.kind == "kitti" and is_constant(rotation)
            doubt = f"{track.path}: {axes.FLAT_IN_Y}"
            return settle(doubt, axes.FLAT_IN_Y_FLAGS, "-y" if is_kitti else None)
    guess: Axis = named or ("-y" if track.kind == "kitti" and vertical == "y" else "z")
    vertical = vertical or guess
    flags = {axis: UP_FLAGS[axis] for axis in (vertical, opposite(vertical))}
    # Positions and turns are the same in a mirror, so only conventions tell up from down.
    own_up = up_in_name(track.body) or ("z" if _is_base(track) else _OWN_UP.get(driven or "x", "z"))
    if named is None and guess in flags:
        if up_in_name(track.title) == opposite(guess):
            return settle(f"{track.path}: {track.title!r} suggests that {guess} is down", flags)
        if along(along(rotation, own_up), guess).mean() < -_ALWAYS:
            return settle(f"{track.path}: with {guess} up, the robot is upside down", flags)
    up = settle(f"{track.path}: {doubt}", flags, guess)
    if up != "z":
        note(f"{track.path}: its {up} axis is taken as up; --up sets it")
    return up


def forward_axis(track: Track, rotation: Floats, chords: Chords, up: Axis) -> Axis:
    """The robot's own axis that points ahead."""
    own_up = max(UPRIGHT, key=lambda axis: along(along(rotation, axis), up).mean())
    usual: Axis = "x" if own_up[-1] == "z" else "-z" if own_up == "y" else "z"
    driven = _driven(rotation, chords)
    if driven is None or driven[-1] == own_up[-1] or (_is_base(track) and usual == "x"):
        driven = usual
    # A sensor may be mounted any way round. A robot may reverse for long, and a camera may be
    # carried sideways, but no robot goes sideways through every turn.
    is_steady = along(_own_travel(rotation, chords), driven).sum() > _ALWAYS * len(chords)
    is_askew = usual == "x" and driven[-1] == "y" and _turned_about(rotation) is not None
    is_mounted_so = is_steady and (is_askew or own_up[-1] == "x")
    flags = {
        usual: f"--forward {usual} if it reversed or moved sideways",
        driven: f"--forward {driven} if that axis points ahead",
    }
    doubt = f"{track.path}: the robot moves mostly along its own {driven} axis"
    forward = settle(doubt, flags, driven if is_mounted_so else None)
    note(f"{track.path}: the robot's {forward} axis is taken as ahead; --forward sets it")
    return forward


def _matrices(quaternions: Floats, order: Quaternion) -> Floats:
    """Quaternions that were left at zero are no turn."""
    if not quaternions.any():
        return np.broadcast_to(np.eye(3), (len(quaternions), 3, 3))
    found: Floats = Rotation.from_quat(quaternions, scalar_first=order == "wxyz").as_matrix()
    return found


def _is_base(track: Track) -> bool:
    """Whether the poses are those of a frame such as `base_link`, whose x is ahead in ROS."""
    return track.body.rpartition("/")[2].startswith("base")


def _own_travel(rotation: Floats, chords: Chords) -> Floats:
    """`[C, 3]`: the directions of travel in the robot's own axes."""
    own: Floats = np.einsum("nij,ni->nj", rotation[chords.middle], chords.direction)
    return own


def _driven(rotation: Floats, chords: Chords) -> Axis | None:
    """The robot's own axis along which it mostly travels, if there is one."""
    total = _own_travel(rotation, chords).sum(axis=0)
    best = max(UPRIGHT, key=lambda axis: float(along(total, axis)))
    return best if along(total, best) > _MOSTLY * len(chords) else None


def _turned_about(rotation: Floats) -> Axis | None:
    """The one axis of the world that stays put in the robot's view while the others swing."""
    tilts, swings = [], []
    for directions in rotation.transpose(1, 0, 2):
        # Not the very furthest from the mean, which may be a glitch.
        spread = _spread(directions)
        far = np.argsort(spread)[int(_ALL_BUT_GLITCHES * (len(spread) - 1))]
        tilts.append(spread[far])
        swings.append(np.quantile(degrees_of(directions @ directions[far]), _ALL_BUT_GLITCHES))
    is_found = min(tilts) < _TILT and np.median(swings) > _TURN
    return UPRIGHT["z"][int(np.argmin(tilts))] if is_found else None


def _is_usual_mount(rotation: Floats, chords: Chords) -> bool:
    """Whether this is an upright robot or camera, with z or -y up, that may also reverse."""
    own = _own_travel(rotation, chords)
    ahead = UPRIGHT["z"][np.abs(own).sum(axis=0).argmax()]
    if ahead not in _OWN_UP or along(own, ahead).mean() < -_ALWAYS:
        return False
    top = along(rotation, _OWN_UP[ahead]).mean(axis=0)
    # EuRoC's own sensor has z ahead and x up.
    tops = [top[2]] if ahead == "x" else [top[2], -top[1], rotation[:, 2, 0].mean()]
    return bool(max(tops) > _ALWAYS)


def _spread(directions: Floats) -> Floats:
    """Degrees between each of some unit vectors and their mean."""
    mean = directions.mean(axis=0)
    return degrees_of(directions @ mean / max(float(np.linalg.norm(mean)), 1e-9))


def _off_one_line(directions: Floats) -> float:
    """Mean degrees between unit vectors and their main line, so that reversing is no error."""
    line = np.linalg.eigh(directions.T @ directions)[1][:, -1]
    return float(degrees_of(np.abs(directions @ line)).mean())


def _off_level(rotation: Floats, chords: Chords) -> float:
    """Degrees of tilt and of climb beyond that of stairs, with the best axis as the vertical."""
    tilt = [_spread(rotation[chords.middle, row]).mean() for row in range(3)]
    climb = np.quantile(90 - degrees_of(np.abs(chords.direction)), _ALL_BUT_LIFTS, axis=0)
    return float((tilt + (climb - _STEEPEST).clip(0)).min())
