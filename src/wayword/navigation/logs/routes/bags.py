"""Read poses and photos from a ROS 1 or ROS 2 bag, through rosbags, which needs no ROS."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from wayword.common.arrays import Floats, Strings
from wayword.common.errors import InputError, listing, require
from wayword.common.plugins import import_extra
from wayword.common.runs.progress import note
from wayword.common.storage.table_files import MAX_ROWS
from wayword.navigation.buildings.photos import open_photo
from wayword.navigation.logs.routes.clocks import unset_stamps
from wayword.navigation.logs.routes.pictures import Picture
from wayword.navigation.logs.routes.readings import settle
from wayword.navigation.logs.routes.settings import ImportSettings
from wayword.navigation.logs.routes.tracks import Track

_POSES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")
_IMAGES = ("Image", "CompressedImage")
_NOT_BY_DEFAULT = ("goal", "initialpose", "depth")
"""Words in the names of topics that have the right type, but are no robot's pose and no photo."""

_CHANNELS = {
    "rgb8": (3, [0, 1, 2]),
    "rgba8": (4, [0, 1, 2]),
    "mono8": (1, [0, 0, 0]),
    "bgr8": (3, [2, 1, 0]),
    "bgra8": (4, [2, 1, 0]),
    "8UC3": (3, [2, 1, 0]),
}


def is_bag(path: Path) -> bool:
    """Whether a path names a bag: a ROS 1 file, a ROS 2 folder, or one file of that."""
    return path.is_dir() or path.suffix.lower() in (".bag", ".db3", ".mcap")


@contextmanager
def bag_track(path: Path, settings: ImportSettings) -> Iterator[Track]:
    """The bag's poses. Its photos can be read for as long as this is open."""
    require(path.exists(), f"{path}: no such file")
    stores = import_extra("rosbags.typesys", "ros")
    # Bags before ROS 2 Iron hold no definitions of their messages.
    usual = stores.get_typestore(stores.Stores.LATEST)
    readers = import_extra("rosbags.highlevel", "ros")
    with ExitStack() as stack:
        with _damage(path):
            bag = stack.enter_context(readers.AnyReader([path], default_typestore=usual))
            topic = _topic(path, bag, _POSES, settings.pose_topic, "--pose-topic")
            track = _poses(path, bag, topic, settings.frame)
            if settings.captioner:
                camera = _topic(path, bag, _IMAGES, settings.image_topic, "--image-topic")
                track = replace(track, photos=_photos(path, bag, camera))
        yield track


@contextmanager
def _damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each kind of storage has errors of its own.
        raise InputError(
            f"{path}: cannot be read as a ROS bag ({type(error).__name__}: {error}); if its "
            "recording was cut off, `rosbag reindex` or `ros2 bag reindex` may repair it"
        ) from error


def _topic(path: Path, bag: Any, kinds: Collection[str], named: str | None, flag: str) -> list[Any]:
    """The connections of the topic that was named, or of the only one that fits."""
    fitting = {
        name: topic
        for name, topic in bag.topics.items()
        if topic.msgcount and str(topic.msgtype).rpartition("/")[2] in kinds
    }
    require(
        fitting, f"{path}: no topic is of a type {listing(kinds)}; it has {listing(bag.topics, 12)}"
    )
    if named is None:
        names = [n for n in fitting if not any(word in n.lower() for word in _NOT_BY_DEFAULT)]
    else:
        names = [name for name in fitting if name.lstrip("/") == named.lstrip("/")]
    choices = (f"{name} ({topic.msgcount} messages)" for name, topic in fitting.items())
    require(len(names) == 1, f"{path}: give {flag} one of {listing(choices, 12)}")
    note(f"{path}: reading {names[0]}")
    return list(fitting[names[0]].connections)


def _stamped(bag: Any, topic: list[Any]) -> Iterator[tuple[float, int, Any]]:
    """Each message with its stamp in seconds, and the nanosecond at which it was recorded."""
    for connection, recorded, raw in bag.messages(topic):
        message = bag.deserialize(raw, connection.msgtype)
        stamp = message.header.stamp
        yield stamp.sec + stamp.nanosec / 1e9, recorded, message


def _poses(path: Path, bag: Any, topic: list[Any], wanted: str | None) -> Track:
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

    values = (value for message in _stamped(bag, topic) for value in row(*message))
    rows: Floats = np.fromiter(values, np.float64).reshape(-1, 10)
    frame, body = pair = _frame(f"{path}: {topic[0].topic}", list(frames), wanted)
    # Null poses may have no frame, and are to be counted.
    used = [frames[pair], *(n for (parent, _), n in frames.items() if not parent and frame)]
    kept = np.flatnonzero(np.isin(rows[:, 2], used))
    stamp, recorded = rows[kept, :2].T
    return Track(
        path,
        "bag",
        places=kept + 1,
        time=stamp if stamp.any() else recorded,
        position=rows[kept, 3:6],
        orientation=rows[kept, 6:],
        order="xyzw",
        frame=frame,
        body=body,
        title=topic[0].topic,
        playback=_playback(bag, recorded),
    )


def _frame(where: str, pairs: list[tuple[str, str]], wanted: str | None) -> tuple[str, str]:
    """The one frame, and child frame, whose poses are to be read."""
    named = [pair for pair in pairs if pair[0]] or pairs
    labels = {pair: ":".join(filter(None, pair)) for pair in named}
    fits = [p for p in named if wanted is None or wanted.lstrip("/") in (*p, labels[p])]
    require(fits, f"{where} has no poses in the frame {wanted}, only in {listing(labels.values())}")
    doubt = f"{where} mixes poses in the frames {listing((labels[pair] for pair in fits), 8)}"
    return settle(doubt, {pair: f"--frame {labels[pair]}" for pair in fits[:8]})


def _playback(bag: Any, recorded: Floats) -> Floats:
    """Seconds since the bag began, or NaN for what was recorded before its clock had started."""
    start = bag.start_time / 1e9
    if start == 0:
        # The first message of any topic that has a time.
        start = next((time for _, time, _ in bag.messages(start=1)), 0) / 1e9
        timed = recorded[recorded > 0]
        # The poses' own times, moved back to that message, show whether the clock ran through 0.
        times = np.r_[0, recorded[recorded == 0][1:], timed - timed[:1] + start]
        if not unset_stamps(times, is_ros=True).any():
            start = 0
    return np.where(recorded < start, np.nan, recorded - start)


def _photos(path: Path, bag: Any, topic: list[Any]) -> tuple[Floats, Strings]:
    """Each photo's time, and the `Picture` that reads it."""
    times, pictures = [], []
    for number, (stamp, recorded, _) in enumerate(_stamped(bag, topic), start=1):
        where = f"{path}, message {number} of {topic[0].topic}"
        times.append(stamp or recorded / 1e9)
        pictures.append(Picture(where, partial(_photo, path, bag, topic, recorded)))
    return np.array(times), np.array(pictures, dtype=object)


def _photo(path: Path, bag: Any, topic: list[Any], recorded: int) -> Image:
    with _damage(path):
        ((connection, _, raw), *_) = bag.messages(topic, recorded, recorded + 1)
        message = bag.deserialize(raw, connection.msgtype)
    if hasattr(message, "format"):
        return open_photo(message.data.tobytes())
    require(
        message.encoding in _CHANNELS,
        f"the photo is encoded as {message.encoding}; use a topic in {listing(_CHANNELS)}, or a "
        "compressed one",
    )
    (depth, order), height, width = _CHANNELS[message.encoding], message.height, message.width
    require(
        len(message.data) == height * message.step >= height * width * depth > 0,
        "the photo is cut short",
    )
    rows = message.data.reshape(height, message.step)[:, : width * depth]
    return open_photo(rows.reshape(height, width, depth)[..., order])
