"""Generate robot drives with known ground truth, and save them in the formats of robotics tools."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

EPOCH = 1_700_000_000
SHAPES = {
    "corridor": [(0, 0, 0), (20, 0, 0)],
    "diagonal": [(0, 0, 0), (-9, 12, 0)],
    "left turn": [(0, 0, 0), (12, 0, 0), (12, 8, 0)],
    "there and back": [(0, 0, 0), (10, 0, 0), (1, 0, 0)],
    "narrow loop": [(0, 0, 0), (0, -20, 0), (2.5, -20, 0), (2.5, 0, 0), (1, 0, 0)],
    "wide loop": [(0, 0, 0), (20, 0, 0), (20, 9, 0), (0, 9, 0), (0, 1, 0)],
    "ramp": [(0, 0, 0), (5, 0, 0), (17, 0, 1.5), (22, 0, 1.5)],
    "stairs": [(0, 0, 0), (9, 0, 0), (12, 0, 1.5), (12, 1.5, 1.5), (9, 1.5, 3), (0, 1.5, 3)],
    "lift": [(0, 0, 0), (9, 0, 0), (9, 6, 0), (9, 6, 3.5), (2, 6, 3.5)],
}
# Each matrix converts vectors from a robot's axes (ahead, left, up) to another convention.
ROS = np.eye(3)
OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
FRD = np.diag([1, -1, -1])
NED = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])


class Drive(NamedTuple):
    """A drive's seconds from its start, its positions with z up, and its yaws as in ROS."""

    time: np.ndarray
    position: np.ndarray
    yaw: np.ndarray

    def poses(self, world=ROS, body=ROS):
        """Return the positions and rotations, in the given world and body conventions."""
        turns = world @ Rotation.from_euler("z", self.yaw[:, None]).as_matrix() @ body.T
        return self.position @ world.T, Rotation.from_matrix(turns)


def drive(corners, noise=0.0, skew=(), step=0.25, seed=0):
    """Drive at 0.5 m/s. `skew` gives each leg's degrees between the heading and the travel."""
    corners = SHAPES[corners] if isinstance(corners, str) else corners
    points, yaws, course = [], [], 0.0
    for leg, (a, b) in enumerate(pairwise(np.array(corners, float))):
        count = round(math.dist(a, b) / step)
        course = math.atan2(*(b - a)[1::-1]) if (b - a)[:2].any() else course
        points += [*np.linspace(a, b, count, endpoint=False)]
        yaws += [course + math.radians(skew[leg % len(skew)] if skew else 0)] * count
    errors = np.random.default_rng(seed).normal(0, noise, (len(points) + 1, 4))
    position, yaw = np.array([*points, corners[-1]]), np.array([*yaws, yaws[-1]])
    return Drive(np.arange(len(yaw)) * step * 2, position + errors[:, :3], yaw + errors[:, 3])


def write_rows(path, *columns, separator=" ", header=""):
    rows = (separator.join(f"{cell:.9f}" for cell in row) for row in np.column_stack(columns))
    path.write_text("\n".join([header, *rows]).lstrip(), "utf-8")
    return path


def ros_header(store, stamp, frame, is_ros1):
    time = store.types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
    header = store.types["std_msgs/msg/Header"]
    # Only ROS 1 has a sequence number.
    return header(0, time, frame) if is_ros1 else header(time, frame)


def write_poses(path, stamps, position, quaternions, frames="map", child=None, **recorder):
    """Write a bag of Odometry messages or, with no `child` frame, of PoseStamped messages.

    `recorded` gives the recorder's times, and `began` the time of a first message on another topic.
    """
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    save = store.serialize_ros1 if is_ros1 else store.serialize_cdr

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def stamped(stamp, frame, point, turn):
        header = ros_header(store, stamp, frame, is_ros1)
        point, turn = make("geometry_msgs/Point", *point), make("geometry_msgs/Quaternion", *turn)
        pose = make("geometry_msgs/Pose", point, turn)
        if child is None:
            return make("geometry_msgs/PoseStamped", header, pose)
        twist = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        return make(
            *("nav_msgs/Odometry", header, child),
            make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )

    frames = np.resize(frames, len(stamps)).tolist()
    messages = map(stamped, stamps, frames, position, quaternions)
    sent = [
        ("/pose", *pair) for pair in zip(recorder.get("recorded", stamps), messages, strict=True)
    ]
    if "began" in recorder:
        sent.insert(0, ("/status", recorder["began"], make("std_msgs/String", "on")))
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8) as bag:
        kinds = {topic: message.__msgtype__ for topic, _, message in sent}
        topics = {t: bag.add_connection(t, kind, typestore=store) for t, kind in kinds.items()}
        for topic, time, message in sent:
            bag.write(topics[topic], round(time * 1e9), save(message, kinds[topic]))
    return path
