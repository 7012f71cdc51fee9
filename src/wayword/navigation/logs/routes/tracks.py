"""A robot's poses over time, as a file has them, and the cleaning that every such file needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from wayword.common.arrays import Floats, Ints, Strings
from wayword.common.errors import require
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes.clocks import UNSET, in_time_order, unset_stamps
from wayword.navigation.logs.routes.glitches import between_jumps, placeholders, warn_of_dropped
from wayword.navigation.logs.routes.settings import Quaternion

HUGE = 1e30
"""No time or position is near this, and their squares stay finite below it."""


@dataclass(frozen=True, eq=False)
class Track:
    """The poses of one recording.

    Attributes:
        path: The file.
        kind: Its format. `rows` stands for TUM's, EuRoC's and their like.
        places: `[N]`: each pose's line in it or, in a bag, its number.
        time: `[N]`, in the file's own unit.
        position: `[N, 3]`.
        orientation: `[N, 4]` quaternions, or `[N, 3, 3]` matrices.
        order: That of the quaternions' parts, where the file or its format says.
        frame: The name of the frame that the poses are in, if they have one.
        body: The name of the frame whose poses they are, if they have one.
        title: A topic, heading or file name that may hint at the frame.
        playback: `[N]`: for a bag, the seconds into it at which each pose was recorded, or NaN.
        photos: For a bag with a camera, the time `[P]` and the `Picture` `[P]` of each photo.
    """

    path: Path
    kind: Literal["bag", "kitti", "rows"]
    places: Ints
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
        """A table with no columns, whose messages name these poses."""
        return Table(self.path, {}, [], "pose" if self.kind == "bag" else "line", self.places)

    @cached_property
    def stretch(self) -> Ints:
        """`[N]`: numbers for the stretches that no jump interrupts."""
        return between_jumps(self.position)

    def cleaned(self, max_jump: float | None) -> tuple[Track, Ints]:
        """The real poses in the order of their times, and how many were dropped before each."""
        count, turns = len(self.time), self.orientation.reshape(len(self.time), -1)
        is_lost = ~(np.abs(np.column_stack([self.time, self.position, turns])) < HUGE).all(axis=1)
        # Where every rotation was left at zero, the tracker knows only positions.
        if (has_turn := np.abs(turns).max(axis=1) > 1e-6)[~is_lost].any():
            is_lost |= ~has_turn
        rows, whole = np.flatnonzero(~is_lost), np.zeros(count, dtype=np.int64)
        is_lost[rows] = placeholders(self.position[rows], whole[rows], max_jump)
        is_unset = unset_stamps(np.nan_to_num(self.time), self.kind == "bag") & ~is_lost
        rows = np.flatnonzero(~is_lost & ~is_unset)
        require(len(rows) > 1, f"{self.path}: has fewer than two poses that are not null or NaN")
        for is_dropped, cause in (
            (is_lost, "which are null or NaN, as when tracking is lost"),
            (is_unset, UNSET),
        ):
            warn_of_dropped(self.table, np.flatnonzero(is_dropped), cause)
        order = in_time_order(self.table, rows, self.time, whole, self.position)
        missing = np.zeros(count, dtype=np.int64)
        missing[rows] = np.diff(rows, prepend=-1) - 1
        kept = replace(
            self,
            places=self.places[order],
            time=self.time[order],
            position=self.position[order],
            orientation=self.orientation[order],
            playback=None if self.playback is None else self.playback[order],
        )
        return kept, missing[order]
