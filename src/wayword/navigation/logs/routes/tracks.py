"""A robot's recorded poses over time, and the cleaning that every recording needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from wayword.common.arrays import Floats, Ints, Strings
from wayword.common.errors import require
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.clocks import UNSET_CAUSE, in_time_order, unset_stamps
from wayword.navigation.logs.routes.glitches import (
    find_placeholders,
    split_at_jumps,
    warn_of_dropped,
)
from wayword.navigation.logs.routes.settings import Quaternion

MAX_MAGNITUDE = 1e30
"""Larger numbers count as invalid. No real time or position comes near this limit, and squaring it
does not overflow."""


@dataclass(frozen=True, eq=False)
class Track:
    """The poses of one recording.

    Attributes:
        path: The file that the poses came from.
        kind: The file's format. `rows` stands for TUM, EuRoC and similar text files.
        row_numbers: `[N]`: each pose's line in the file or, in a bag, its message number.
        time: `[N]`: each pose's timestamp, in the file's unit of time.
        position: `[N, 3]`: each pose's position.
        orientation: `[N, 4]` quaternions, or `[N, 3, 3]` matrices.
        order: The order of the quaternions' components, if the file or its format states it.
        frame: The name of the world frame, if the file has one.
        body: The name of the body frame, if the file has one.
        title: A topic, header line or file name that may hint at which axis is up.
        playback: `[N]`: for a bag, the seconds into its playback at which each pose was recorded,
            or NaN.
        photos: For a bag with a camera, the time `[P]` and the `Picture` `[P]` of each photo.
    """

    path: Path
    kind: Literal["bag", "kitti", "rows"]
    row_numbers: Ints
    time: Floats
    position: Floats
    orientation: Floats
    order: Quaternion | None = None
    frame: str = ""
    body: str = ""
    title: str = ""
    playback: Floats | None = None
    photos: tuple[Floats, Strings] | None = None

    @property
    def table(self) -> Table:
        """A table with no columns, for error messages that name these poses."""
        return Table(self.path, {}, [], "pose" if self.kind == "bag" else "line", self.row_numbers)

    @cached_property
    def segment(self) -> Ints:
        """The index of each pose's segment, `[N]`. A segment ends at an implausibly long step."""
        return split_at_jumps(self.position)

    def cleaned(self, max_jump: float | None) -> tuple[Track, Ints]:
        """Return the valid poses sorted by time, and how many were dropped just before each."""
        count, rotations = len(self.time), self.orientation.reshape(len(self.time), -1)
        numbers = np.column_stack([self.time, self.position, rotations])
        is_lost = ~(np.abs(numbers) < MAX_MAGNITUDE).all(axis=1)  # NaN fails the comparison too.
        # An all-zero rotation marks a lost pose. If every rotation is zero, however, the tracker
        # records only positions.
        has_rotation = np.abs(rotations).max(axis=1) > 1e-6
        if has_rotation[~is_lost].any():
            is_lost |= ~has_rotation
        rows, one_episode = np.flatnonzero(~is_lost), np.zeros(count, dtype=np.int64)
        is_lost[rows] = find_placeholders(self.position[rows], one_episode[rows], max_jump)
        is_unset = unset_stamps(np.nan_to_num(self.time), self.kind == "bag") & ~is_lost
        rows = np.flatnonzero(~is_lost & ~is_unset)
        require(len(rows) > 1, f"{self.path}: has fewer than two poses that are not null or NaN")
        lost_cause = "which are null or NaN, as when tracking is lost"
        warn_of_dropped(self.table, np.flatnonzero(is_lost), lost_cause)
        warn_of_dropped(self.table, np.flatnonzero(is_unset), UNSET_CAUSE)
        order = in_time_order(self.table, rows, self.time, one_episode, self.position)
        missing = np.zeros(count, dtype=np.int64)
        missing[rows] = np.diff(rows, prepend=-1) - 1
        kept = replace(
            self,
            row_numbers=self.row_numbers[order],
            time=self.time[order],
            position=self.position[order],
            orientation=self.orientation[order],
            playback=None if self.playback is None else self.playback[order],
        )
        return kept, missing[order]
