"""Infer a recording's quaternion order, up axis and forward axis from how the robot moves.

The inference assumes that a robot turns about the vertical, travels horizontally, and mostly faces
the way that it moves. Rotations are `[N, 3, 3]`, from the body frame to the world frame. The
direction of travel is measured over each stretch of about 1 m of the route. The mount is how the
sensor is oriented on the robot.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from wayword.common.arrays import Floats
from wayword.common.runs.progress import note
from wayword.navigation.logs.routes import axes
from wayword.navigation.logs.routes.axes import UP_FLAGS, UPRIGHT, along, opposite, up_in_name
from wayword.navigation.logs.routes.conventions import choose_convention, plausible_conventions
from wayword.navigation.logs.routes.settings import Axis, Quaternion
from wayword.navigation.logs.routes.tracks import Track
from wayword.navigation.logs.routes.travel import Stretches, degrees_of

_ORDERS: dict[Quaternion, str] = {
    "xyzw": "--quaternion xyzw (TUM, ORB-SLAM3, ROS)",
    "wxyz": "--quaternion wxyz (EuRoC)",
}
_XYZ: tuple[Axis, Axis, Axis] = ("x", "y", "z")
_BODY_UP: dict[Axis, Axis] = {"x": "z", "z": "-y", "-z": "y"}
"""The body's up axis for each forward axis: on a ROS robot, in OpenCV and in OpenGL."""

_MAX_TILT, _MIN_TURN = 30.0, 75.0
"""Ramps and bumps tilt an axis by less than `_MAX_TILT` degrees. The robot's turns swing a
horizontal axis by more than `_MIN_TURN` degrees."""

_STAIR_DEGREES = 40.0
"""The slope of a steep flight of stairs, in degrees."""

_MOSTLY_ALIGNED, _ALWAYS_ALIGNED = 0.5, 0.8
"""Two directions count as mostly aligned, or as always aligned, if their mean cosine exceeds these
thresholds. Noise and corners keep the mean below 1 even for a perfect alignment."""

_GLITCH_QUANTILE = 0.98
"""The quantile that stands in for the maximum, so that a few glitches do not count."""

_LIFT_QUANTILE = 0.7
"""This quantile of the climb angle is used instead of its maximum, to ignore rides in a lift."""

_SAME_HEADING = 10.0
"""Two quaternion orders are equivalent if their headings differ by fewer degrees than this."""


def rotations_of(track: Track, stretches: Stretches, requested_order: Quaternion | None) -> Floats:
    """Return a track's rotation matrices, reading its quaternions in the order that fits."""
    if track.orientation.ndim == 3:
        return track.orientation
    default = requested_order or track.order
    if requested_order or track.kind == "bag" or not len(stretches):
        return _matrices(track.orientation, default or "xyzw")
    matrices = {order: _matrices(track.orientation, order) for order in _ORDERS}
    plausible = plausible_conventions(
        matrices,
        lambda order: _level_error(matrices[order], stretches),
        lambda order: _line_error(_body_travel(matrices[order], stretches)),
        lambda order: float(_degrees_from_mean(_body_travel(matrices[order], stretches)).mean()),
    )
    with_usual_mount = [order for order in plausible if _is_usual_mount(matrices[order], stretches)]
    if with_usual_mount and default not in with_usual_mount:
        # Prefer the orders that imply a usual mount. The file format's order stays a candidate if
        # it is plausible, since unusual mounts exist, but it is no longer the default.
        plausible = with_usual_mount + [order for order in plausible if order == default]
        default = None

    def agree(*orders: Quaternion) -> bool:
        one, other = (
            along(matrices[o], _travel_axis(matrices[o], stretches) or "x") for o in orders
        )
        degrees_apart = np.quantile(degrees_of((one * other).sum(axis=1)), _GLITCH_QUANTILE)
        return is_constant(matrices["xyzw"]) or bool(degrees_apart < _SAME_HEADING)

    problem = f"{track.path}: the travel does not show whether its quaternions have w first or last"
    flags = {order: _ORDERS[order] for order in plausible}
    order = choose_convention(problem, flags, default, agree)
    if order != track.order:
        note(f"{track.path}: its quaternions are read as {order}; --quaternion sets that")
    return matrices[order]


def is_constant(rotation: Floats) -> bool:
    """Return whether the rotations never change, as from a tracker that knows only positions."""
    return bool(np.ptp(rotation, axis=0).max() < 1e-6)


def up_axis(track: Track, rotation: Floats, stretches: Stretches) -> Axis:
    """Infer the axis of the world frame that points up."""
    up_from_name, travel_axis = up_in_name(track.frame), _travel_axis(rotation, stretches)
    vertical = _turning_axis(rotation)
    problem = f"the robot turns about {vertical}, so that axis is vertical"
    if vertical is None and up_from_name is None:
        is_camera = travel_axis in ("z", "-z") and rotation[:, 1, 1].mean() > _MOSTLY_ALIGNED
        has_height = track.kind == "kitti" or np.ptp(track.position[:, 2]) > axes.MIN_CLIMB
        is_robot = _is_base_frame(track) and abs(rotation[:, 2, 2].mean()) > _ALWAYS_ALIGNED
        if is_camera and has_height and not _is_base_frame(track):
            vertical, problem = "y", "the poses move along their own z, as in a camera's axes"
        elif not is_robot and axes.is_flatter_in_y(track.position, track.segment):
            is_kitti = track.kind == "kitti" and is_constant(rotation)
            problem = f"{track.path}: {axes.FLAT_IN_Y}"
            return choose_convention(problem, axes.FLAT_IN_Y_FLAGS, "-y" if is_kitti else None)
    guess: Axis = up_from_name or ("-y" if track.kind == "kitti" and vertical == "y" else "z")
    vertical = vertical or guess
    flags = {axis: UP_FLAGS[axis] for axis in (vertical, opposite(vertical))}
    # The motion shows which axis is vertical, but not which end of it is up. The sign is taken from
    # the usual conventions for frames and sensors.
    usual_body_up: Axis = "z" if _is_base_frame(track) else _BODY_UP.get(travel_axis or "x", "z")
    body_up = up_in_name(track.body) or usual_body_up
    if up_from_name is None and guess in flags:
        doubt = None
        if up_in_name(track.title) == opposite(guess):
            doubt = f"{track.title!r} suggests that {guess} is down"
        elif along(along(rotation, body_up), guess).mean() < -_ALWAYS_ALIGNED:
            doubt = f"with {guess} up, the robot is upside down"
        if doubt:  # Without a default, `choose_convention` raises an error that asks for --up.
            return choose_convention(f"{track.path}: {doubt}", flags)
    up = choose_convention(f"{track.path}: {problem}", flags, guess)
    if up != "z":
        note(f"{track.path}: its {up} axis is taken as up; --up sets it")
    return up


def forward_axis(track: Track, rotation: Floats, stretches: Stretches, up: Axis) -> Axis:
    """Infer the axis of the body frame that points ahead."""
    body_up = max(UPRIGHT, key=lambda axis: along(along(rotation, axis), up).mean())
    default: Axis = "z"  # An OpenCV camera.
    if body_up in ("z", "-z"):
        default = "x"  # A ROS robot.
    elif body_up == "y":
        default = "-z"  # An OpenGL camera.
    travel_axis = _travel_axis(rotation, stretches)
    is_ros_base = _is_base_frame(track) and default == "x"
    if travel_axis is None or is_ros_base or travel_axis in (body_up, opposite(body_up)):
        travel_axis = default
    # Travel along an unexpected axis has two explanations: the sensor is mounted unusually, or the
    # robot reversed or was carried sideways. If the mount is clearly unusual, the travel axis is
    # taken as ahead. Otherwise, an error asks for --forward.
    alignment = along(_body_travel(rotation, stretches), travel_axis).sum()
    is_steady = alignment > _ALWAYS_ALIGNED * len(stretches)
    is_sideways = default == "x" and travel_axis in ("y", "-y")
    is_sideways_through_turns = is_sideways and _turning_axis(rotation) is not None
    is_unusual_mount = is_steady and (is_sideways_through_turns or body_up in ("x", "-x"))
    flags = {
        default: f"--forward {default} if it reversed or moved sideways",
        travel_axis: f"--forward {travel_axis} if that axis points ahead",
    }
    problem = f"{track.path}: the robot moves mostly along its own {travel_axis} axis"
    forward = choose_convention(problem, flags, travel_axis if is_unusual_mount else None)
    note(f"{track.path}: the robot's {forward} axis is taken as ahead; --forward sets it")
    return forward


def _matrices(quaternions: Floats, order: Quaternion) -> Floats:
    """Convert quaternions to matrices. If all are zero, each becomes the identity."""
    if not quaternions.any():
        return np.broadcast_to(np.eye(3), (len(quaternions), 3, 3))
    matrices: Floats = Rotation.from_quat(quaternions, scalar_first=order == "wxyz").as_matrix()
    return matrices


def _is_base_frame(track: Track) -> bool:
    """Return whether the poses are of a frame such as `base_link`, whose x is ahead in ROS."""
    return track.body.rpartition("/")[2].startswith("base")


def _body_travel(rotation: Floats, stretches: Stretches) -> Floats:
    """Return the direction of each stretch in the body frame, `[stretches, 3]`."""
    body: Floats = np.einsum("nij,ni->nj", rotation[stretches.middle], stretches.direction)
    return body


def _travel_axis(rotation: Floats, stretches: Stretches) -> Axis | None:
    """Return the body axis along which the robot mostly travels, or `None`."""
    total = _body_travel(rotation, stretches).sum(axis=0)
    best = max(UPRIGHT, key=lambda axis: float(along(total, axis)))
    return best if along(total, best) > _MOSTLY_ALIGNED * len(stretches) else None


def _turning_axis(rotation: Floats) -> Axis | None:
    """Return the world axis about which the robot turns, or `None` if that is unclear.

    Seen from the body frame, that axis stays fixed while the other two swing.
    """
    tilts, swings = [], []
    for directions in rotation.transpose(1, 0, 2):
        # The direction that is furthest from the mean may be a glitch, so a quantile is used.
        spread = _degrees_from_mean(directions)
        extreme = np.argsort(spread)[int(_GLITCH_QUANTILE * (len(spread) - 1))]
        tilts.append(spread[extreme])
        swings.append(np.quantile(degrees_of(directions @ directions[extreme]), _GLITCH_QUANTILE))
    is_found = min(tilts) < _MAX_TILT and np.median(swings) > _MIN_TURN
    return _XYZ[int(np.argmin(tilts))] if is_found else None


def _is_usual_mount(rotation: Floats, stretches: Stretches) -> bool:
    """Return whether the rotations are those of an upright robot or camera, with z or -y up."""
    body = _body_travel(rotation, stretches)
    ahead = _XYZ[np.abs(body).sum(axis=0).argmax()]
    if ahead not in _BODY_UP or along(body, ahead).mean() < -_ALWAYS_ALIGNED:
        return False
    top = along(rotation, _BODY_UP[ahead]).mean(axis=0)
    # A robot (x ahead) must have its top along the world's z. A camera (z ahead) may have its top
    # along z or -y, or may have its x axis up, as EuRoC's sensor does.
    alignments = [top[2]] if ahead == "x" else [top[2], -top[1], rotation[:, 2, 0].mean()]
    return bool(max(alignments) > _ALWAYS_ALIGNED)


def _degrees_from_mean(directions: Floats) -> Floats:
    """Return the angle, in degrees, between each of some unit vectors and their mean."""
    mean = directions.mean(axis=0)
    return degrees_of(directions @ mean / max(float(np.linalg.norm(mean)), 1e-9))


def _line_error(directions: Floats) -> float:
    """Return the mean angle in degrees between unit vectors and their best-fitting line."""
    line = np.linalg.eigh(directions.T @ directions)[1][:, -1]
    return float(degrees_of(np.abs(directions @ line)).mean())


def _level_error(rotation: Floats, stretches: Stretches) -> float:
    """Return how far the motion is from level, in degrees, for the best vertical axis.

    The error is the axis's mean tilt, plus the angle by which the route is steeper than stairs.
    """
    tilt = [_degrees_from_mean(rotation[stretches.middle, row]).mean() for row in range(3)]
    climb = np.quantile(90 - degrees_of(np.abs(stretches.direction)), _LIFT_QUANTILE, axis=0)
    return float((tilt + (climb - _STAIR_DEGREES).clip(0)).min())
