"""Read poses and photos from a ROS 1 or ROS 2 bag with `rosbags`, which does not need ROS."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from wayword.common.arrays import Floats, Strings
from wayword.common.errors import InputError, join_first, require
from wayword.common.plugins import import_extra
from wayword.common.runs.progress import note
from wayword.common.storage.table_files import MAX_ROWS
from wayword.navigation.buildings.photos import open_photo
from wayword.navigation.logs.routes.clocks import unset_stamps
from wayword.navigation.logs.routes.conventions import choose_convention
from wayword.navigation.logs.routes.pictures import Picture
from wayword.navigation.logs.routes.settings import ImportSettings
from wayword.navigation.logs.routes.tracks import Track

_POSE_TYPES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")
_IMAGE_TYPES = ("Image", "CompressedImage")
_SKIPPED_TOPIC_WORDS = ("goal", "initialpose", "depth")
"""A topic whose name contains one of these words is read only if the user names it. Such a topic
has a pose or image type, but holds neither the robot's poses nor its photos."""

_CHANNELS = {
    "rgb8": (3, [0, 1, 2]),
    "rgba8": (4, [0, 1, 2]),
    "mono8": (1, [0, 0, 0]),
    "bgr8": (3, [2, 1, 0]),
    "bgra8": (4, [2, 1, 0]),
    "8UC3": (3, [2, 1, 0]),
}
"""For each raw image encoding, its bytes per pixel and the indices of red, green and blue."""


def is_bag(path: Path) -> bool:
    """Return whether a path names a ROS 1 bag, a ROS 2 bag folder, or a file in such a folder."""
    return path.is_dir() or path.suffix.lower() in (".bag", ".db3", ".mcap")


@contextmanager
def bag_track(path: Path, settings: ImportSettings) -> Iterator[Track]:
    """Open a bag and yield its poses. Its photos can be read only inside the `with` block."""
    require(path.exists(), f"{path}: no such file")
    stores = import_extra("rosbags.typesys", "ros")
    # Bags before ROS 2 Iron hold no definitions of their messages.
    typestore = stores.get_typestore(stores.Stores.LATEST)
    readers = import_extra("rosbags.highlevel", "ros")
    with ExitStack() as stack:
        with _reporting_damage(path):
            bag = stack.enter_context(readers.AnyReader([path], default_typestore=typestore))
            topic = _choose_topic(path, bag, _POSE_TYPES, settings.pose_topic, "--pose-topic")
            track = _read_poses(path, bag, topic, settings.frame)
            if settings.captioner:
                camera = _choose_topic(
                    path, bag, _IMAGE_TYPES, settings.image_topic, "--image-topic"
                )
                track = replace(track, photos=_list_photos(path, bag, camera))
        yield track


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Report any error from reading a bag as `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each storage format raises different exceptions.
        raise InputError(
            f"{path}: cannot be read as a ROS bag ({type(error).__name__}: {error}); if its "
            "recording was cut off, `rosbag reindex` or `ros2 bag reindex` may repair it"
        ) from error


def _choose_topic(
    path: Path, bag: Any, message_types: Collection[str], requested: str | None, flag: str
) -> list[Any]:
    """Return the connections of the named topic or, by default, of the only suitable one."""
    suitable = {
        name: topic
        for name, topic in bag.topics.items()
        if topic.msgcount and str(topic.msgtype).rpartition("/")[2] in message_types
    }
    require(
        suitable,
        f"{path}: no topic is of a type {join_first(message_types)}; it has "
        f"{join_first(bag.topics, 12)}",
    )
    if requested is None:
        names = [n for n in suitable if not any(word in n.lower() for word in _SKIPPED_TOPIC_WORDS)]
    else:
        names = [name for name in suitable if name.lstrip("/") == requested.lstrip("/")]
    choices = (f"{name} ({topic.msgcount} messages)" for name, topic in suitable.items())
    require(len(names) == 1, f"{path}: give {flag} one of {join_first(choices, 12)}")
    note(f"{path}: reading {names[0]}")
    return list(suitable[names[0]].connections)


def _stamped_messages(bag: Any, topic: list[Any]) -> Iterator[tuple[float, int, Any]]:
    """Yield (header stamp in seconds, recording time in nanoseconds, message) for a topic."""
    for connection, recorded, raw in bag.messages(topic):
        message = bag.deserialize(raw, connection.msgtype)
        stamp = message.header.stamp
        yield stamp.sec + stamp.nanosec / 1e9, recorded, message


def _read_poses(path: Path, bag: Any, topic: list[Any], requested_frame: str | None) -> Track:
    count = sum(connection.msgcount for connection in topic)
    require(count <= MAX_ROWS, f"{path}: more than the limit of {MAX_ROWS:,} poses")
    frames: dict[tuple[str, str], int] = {}

    def row(stamp: float, recorded: int, message: Any) -> tuple[float, ...]:
        if hasattr(message, "transform"):
            p, q = message.transform.translation, message.transform.rotation
        else:
            pose = getattr(message.pose, "pose", message.pose)
            p, q = pose.position, pose.orientation
        parent, child = message.header.frame_id, getattr(message, "child_frame_id", "")
        frame = frames.setdefault((parent.lstrip("/"), child.lstrip("/")), len(frames))
        return stamp, recorded / 1e9, frame, p.x, p.y, p.z, q.x, q.y, q.z, q.w

    values = (value for message in _stamped_messages(bag, topic) for value in row(*message))
    rows: Floats = np.fromiter(values, np.float64).reshape(-1, 10)  # `row` gives ten values.
    frame, body = _choose_frame(f"{path}: {topic[0].topic}", list(frames), requested_frame)
    # A tracker that is lost may send all-zero poses with no frame. Keep them here, so that they are
    # counted when they are dropped later.
    frameless = [number for (parent, _), number in frames.items() if frame and not parent]
    stamps, recording_times, frame_numbers = rows[:, :3].T
    kept = np.flatnonzero(np.isin(frame_numbers, [frames[frame, body], *frameless]))
    stamp, recorded = stamps[kept], recording_times[kept]
    return Track(
        path,
        "bag",
        row_numbers=kept + 1,
        time=stamp if stamp.any() else recorded,
        position=rows[kept, 3:6],
        orientation=rows[kept, 6:],
        order="xyzw",
        frame=frame,
        body=body,
        title=topic[0].topic,
        playback=_playback_times(bag, recorded),
    )


def _choose_frame(
    where: str, pairs: list[tuple[str, str]], requested: str | None
) -> tuple[str, str]:
    """Choose the one pair of a parent frame and a child frame whose poses are to be read."""
    named_pairs = [pair for pair in pairs if pair[0]] or pairs
    labels = {pair: ":".join(filter(None, pair)) for pair in named_pairs}
    matches = [
        p for p in named_pairs if requested is None or requested.lstrip("/") in (*p, labels[p])
    ]
    require(
        matches,
        f"{where} has no poses in the frame {requested}, only in {join_first(labels.values())}",
    )
    problem = f"{where} mixes poses in the frames {join_first(map(labels.get, matches), 8)}"
    return choose_convention(problem, {pair: f"--frame {labels[pair]}" for pair in matches[:8]})


def _playback_times(bag: Any, recorded: Floats) -> Floats:
    """Return each pose's time since the bag began, in seconds, or NaN before the clock starts."""
    start = bag.start_time / 1e9
    if start == 0:
        # A start of 0 is either a real time, or a sign that the clock had not started yet. First
        # assume the latter, and start at the first message, on any topic, with a non-zero time.
        start = next((time for _, time, _ in bag.messages(start=1)), 0) / 1e9
        non_zero = recorded[recorded > 0]
        # To test that assumption, shift the poses' non-zero times to begin at that message. If no
        # unusual gap follows time 0, and 0 is not repeated unusually often, then 0 is a real time.
        times = np.r_[0, recorded[recorded == 0][1:], non_zero - non_zero[:1] + start]
        if not unset_stamps(times, is_ros=True).any():
            start = 0
    return np.where(recorded < start, np.nan, recorded - start)


def _list_photos(path: Path, bag: Any, topic: list[Any]) -> tuple[Floats, Strings]:
    """Return the time of each photo, and a `Picture` that reads it on demand."""
    times, pictures = [], []
    for number, (stamp, recorded, _) in enumerate(_stamped_messages(bag, topic), start=1):
        where = f"{path}, message {number} of {topic[0].topic}"
        times.append(stamp or recorded / 1e9)
        pictures.append(Picture(where, partial(_read_photo, path, bag, topic, recorded)))
    return np.array(times), np.array(pictures, dtype=object)


def _read_photo(path: Path, bag: Any, topic: list[Any], recorded: int) -> Image:
    with _reporting_damage(path):
        ((connection, _, raw), *_) = bag.messages(topic, recorded, recorded + 1)
        message = bag.deserialize(raw, connection.msgtype)
    if hasattr(message, "format"):
        return open_photo(message.data.tobytes())
    require(
        message.encoding in _CHANNELS,
        f"the photo is encoded as {message.encoding}; use a topic in {join_first(_CHANNELS)}, or a "
        "compressed one",
    )
    channels, rgb_indices = _CHANNELS[message.encoding]
    height, width = message.height, message.width
    is_complete = len(message.data) == height * message.step >= height * width * channels > 0
    require(is_complete, "the photo is cut short")
    rows = message.data.reshape(height, message.step)[:, : width * channels]
    return open_photo(rows.reshape(height, width, channels)[..., rgb_indices])
