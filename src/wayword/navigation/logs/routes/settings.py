"""The settings of `data import`."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from wayword.common.errors import InputError, require, require_choice

Units = Literal["m", "cm", "mm", "ft"]
Angles = Literal["radians", "degrees"]
Yaw = Literal["matterport", "ros"]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Quaternion = Literal["xyzw", "wxyz"]
Clock = Literal["stamps", "elapsed", "playback"]

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}


@dataclass(frozen=True, kw_only=True)
class ImportSettings:
    """The settings for reading a table of poses, and for merging its poses into viewpoints."""

    instructions: Path | None = None
    """The table of instructions for a bag or a TUM, KITTI or EuRoC file. It has the columns
    instruction and start, and optionally end, episode, building, goal_x and goal_y."""
    captioner: str | None = None
    """Turn the photos into captions with this model, such as HuggingFaceTB/SmolVLM-256M-Instruct,
    or with your own module:function."""
    pose_topic: str | None = None
    """The topic of a bag that has the robot's poses. It can be left out if there is only one."""
    image_topic: str | None = None
    """The topic of a bag that has the forward camera's photos. It can be left out if there is only
    one."""
    frame: str | None = None
    """The frame to read if the pose topic mixes several, such as map or map:base_link."""
    times: Path | None = None
    """The times.txt of a KITTI file. Without it, an instruction's start and end are frame
    numbers."""
    clock: Clock | None = None
    """The clock of the instructions' times: the poses' own stamps, the time elapsed since the
    recording began, or the time into a bag's playback. The default is the one that fits the
    data."""
    quaternion: Quaternion | None = None
    """The order of the quaternions in a trajectory file. The default is the one that fits the
    direction of travel."""
    forward: Axis | None = None
    """The robot's own axis that points ahead in a recording. The default is the axis along which
    the robot mostly moves."""
    radius: float = 0.75
    """Poses within this many metres merge into one viewpoint. If the table has a place column,
    poses merge by place name instead."""
    units: Units | None = None
    """The unit of x, y, z and the goal. The default is metres. If the poses are implausible in
    metres, an error asks for this setting."""
    up: Axis | None = None
    """The axis that points up: y in Habitat and OpenGL, -y in OpenCV, -z in NED. The default is the
    axis that the coordinate frame's name or a recording's rotations imply, or else z."""
    angles: Angles | None = None
    """The unit of the heading. The default is radians."""
    yaw: Yaw | None = None
    """The convention of the heading. With matterport (the default), 0 is +y and positive turns
    right. With ros, 0 is +x and positive turns left."""
    max_jump: float | None = None
    """A move of more than this many metres between consecutive poses counts as a tracking error.
    The default is 8 times the median move, and at least 3 m."""
    far_goals: bool = False
    """Accept a table in which most goals are 3 m or more from every viewpoint."""
    encoding: str | None = None
    """The encoding of a text table, such as cp1251. The default is to detect it."""
    ignore: tuple[str, ...] = ()
    """The names of columns to ignore."""
    holdout: float = 0.1
    """The share of routes to hold out for scoring, as the split val_seen. Routes with nearly the
    same start and goal count as one, and are held out together."""
    seed: int = 0
    """The random seed that chooses the routes to hold out."""

    def __post_init__(self) -> None:
        require_choice("units", self.units or "m", get_args(Units))
        require_choice("up", self.up or "z", get_args(Axis))
        require_choice("clock", self.clock or "stamps", get_args(Clock))
        require_choice("quaternion", self.quaternion or "xyzw", get_args(Quaternion))
        require_choice("forward", self.forward or "x", get_args(Axis))
        require_choice("angles", self.angles or "radians", get_args(Angles))
        require_choice("yaw", self.yaw or "matterport", get_args(Yaw))
        require(0.01 <= self.radius <= 100, f"the radius must be 0.01 to 100 m, not {self.radius}")
        require(0 <= self.holdout < 1, f"holdout must be at least 0 and under 1: {self.holdout}")
        require(self.seed >= 0, f"the seed must be at least 0, not {self.seed}")
        require(
            self.max_jump is None or 0 < self.max_jump < 1e9,
            f"--max-jump must be a number of metres above 0, not {self.max_jump}",
        )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"unknown --encoding {self.encoding!r}; give one such as utf-8, cp1252 or gbk"
            ) from None
