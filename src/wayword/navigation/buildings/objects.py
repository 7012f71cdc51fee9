"""REVERIE's objects, and the viewpoints from which each is in sight.

REVERIE is by Qi et al. 2020 (https://arxiv.org/abs/1904.10151).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from wayword.common.arrays import Bools, Ints
from wayword.common.errors import join_first, require, warn
from wayword.common.storage.records import Record, read_record
from wayword.navigation.buildings.connectivity import scan_file
from wayword.navigation.buildings.graph import Graph


@dataclass(frozen=True, eq=False)
class Objects:
    """The target objects of a REVERIE split. Their bounding boxes are not read until scoring.

    Attributes:
        boxes: The folder `BBox`, with a file for each viewpoint, or the single file `BBoxes.json`
            that the DUET agent's authors distribute.
        graph: The split's connectivity graph.
        number: The index of each object, by its scan (building) and its id.
    """

    boxes: Path
    graph: Graph
    number: dict[tuple[str, str], int]

    def in_sight(self, target: Ints, viewpoint: Ints) -> Bools:
        """Return whether each object is visible from each viewpoint, with broadcasting."""
        return np.isin(target * len(self.graph) + viewpoint, self._sightings)

    @cached_property
    def _sightings(self) -> Ints:
        """Each visible pair of an object and a viewpoint, coded as `object * V + viewpoint`."""
        require(
            self.boxes.exists(),
            f"{self.boxes}: no such folder; success on REVERIE is having the object in sight, so "
            "unpack its bounding boxes there",
        )
        codes, scans = [], set()
        for viewpoint, record in self._records():
            scan, _ = self.graph.places[viewpoint]
            scans.add(scan)
            for name in record.fields:
                if (scan, name) in self.number and record.record(name).value("visible_pos"):
                    codes.append(self.number[scan, name] * len(self.graph) + viewpoint)
        scans_without_boxes = sorted(set(self.graph.scans) - scans)
        require(
            not scans_without_boxes,
            f"{self.boxes}: has no boxes for the buildings {join_first(scans_without_boxes)}",
        )
        visible_objects = {code // len(self.graph) for code in codes}
        never_visible = [
            f"{name} in {scan}"
            for (scan, name), index in self.number.items()
            if index not in visible_objects
        ]
        if never_visible:
            warn(
                f"{self.boxes}: {len(never_visible)} of {len(self.number)} objects are not visible "
                f"from any viewpoint, so their episodes always fail: {join_first(never_visible, 3)}"
            )
        return np.array(codes, dtype=np.int64)

    def _records(self) -> Iterator[tuple[int, Record]]:
        """Yield each viewpoint that has bounding boxes, with the record of those boxes."""
        single_file = read_record(self.boxes) if self.boxes.is_file() else None
        for viewpoint, (scan, name) in enumerate(self.graph.places):
            if single_file is not None:
                if f"{scan}_{name}" in single_file:
                    yield viewpoint, single_file.record(f"{scan}_{name}")
            elif (file := scan_file(self.boxes, f"{scan}_{name}", ".json")).exists():
                yield viewpoint, read_record(file).record(name)
