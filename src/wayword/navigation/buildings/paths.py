"""Batches of paths through a graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import InputError
from wayword.navigation.buildings.geometry import direction
from wayword.navigation.buildings.graph import Graph

MAX_PATH = 2_000
"""The most viewpoints in a path that is read from a file, after consecutive repeats are merged."""

_MAX_GROUP_ELEMENTS = 2**20


class Paths:
    """A batch of paths of different lengths, with consecutive repeats of a viewpoint merged.

    The paths are stored end to end and padded only on demand, so one long path does not increase
    the memory that the others use.

    Args:
        viewpoints: The viewpoints of all the paths, in any shape. Consecutive repeats are merged.
        lengths: The number of viewpoints in each path. By default, each row is one path.

    Attributes:
        flat: The viewpoints of all the paths, concatenated.
        lengths: `[paths]`: the number of viewpoints in each path, one more than its moves.
        first: `[paths]`: the index in `flat` at which each path begins.
    """

    def __init__(self, viewpoints: Ints, lengths: Ints | None = None) -> None:
        if lengths is None:
            lengths = np.full(len(viewpoints), viewpoints.shape[1])
        flat, first = viewpoints.ravel(), np.cumsum(lengths) - lengths
        is_kept = np.ones(len(flat), dtype=bool)
        is_kept[1:] = flat[1:] != flat[:-1]
        is_kept[first] = True
        self.flat: Ints = flat[is_kept]
        self.first: Ints = np.cumsum(is_kept)[first] - 1
        self.lengths: Ints = np.diff(self.first, append=len(self.flat))

    @classmethod
    def from_lists(cls, paths: Sequence[Sequence[int]]) -> Paths:
        """Make a batch from one list of viewpoint numbers for each path."""
        flat = np.fromiter(chain.from_iterable(paths), dtype=np.int64)
        return cls(flat, np.array([len(path) for path in paths]))

    @classmethod
    def join(cls, batches: Sequence[Paths]) -> Paths:
        """Concatenate several batches."""
        flat = np.concatenate([batch.flat for batch in batches])
        return cls(flat, np.concatenate([batch.lengths for batch in batches]))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def viewpoint(self) -> Ints:
        """The paths as an array `[paths, longest]`, each padded by repeating its last viewpoint."""
        step = np.minimum(np.arange(self.lengths.max(initial=1)), self.lengths[:, None] - 1)
        step += self.first[:, None]
        return self.flat[step]

    @property
    def mask(self) -> Bools:
        """Whether each element of `viewpoint` is real and not padding, `[paths, longest]`."""
        return np.arange(self.lengths.max(initial=1)) < self.lengths[:, None]

    @property
    def start(self) -> Ints:
        """The first viewpoint of each path, `[paths]`."""
        return self.flat[self.first]

    @property
    def end(self) -> Ints:
        """The last viewpoint of each path, `[paths]`."""
        return self.flat[self.first + self.lengths - 1]

    @property
    def owner(self) -> Ints:
        """The index of the path that each element of `flat` belongs to."""
        return np.arange(len(self)).repeat(self.lengths)

    @property
    def previous(self) -> Ints:
        """The viewpoint before each element of `flat`. A path's start is its own predecessor."""
        previous = np.roll(self.flat, 1)
        previous[self.first] = self.start
        return previous

    def row(self, index: int) -> Ints:
        """Return one path, without padding."""
        return self.flat[self.first[index] :][: self.lengths[index]]

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Split an array that is aligned with `flat` into one array for each path."""
        return np.split(values, self.first[1:])

    def select(self, rows: Ints) -> Paths:
        """Return the paths at the given indices."""
        lengths = self.lengths[rows]
        shift = self.first[rows] - (np.cumsum(lengths) - lengths)
        return Paths(self.flat[np.arange(lengths.sum()) + shift.repeat(lengths)], lengths)

    def cut_at(self, reached: Bools) -> Paths:
        """End each path at its first viewpoint where `reached` is true.

        `reached` has one element for each element of `flat`.
        """
        earlier_hits: Ints = np.cumsum(reached) - reached
        is_kept: Bools = earlier_hits == earlier_hits[self.first].repeat(self.lengths)
        return Paths(self.flat[is_kept], np.bincount(self.owner[is_kept], minlength=len(self)))

    def headings(self, graph: Graph, start: Floats) -> Floats:
        """Return the agent's heading at each element of `flat`, given each path's start heading."""
        headings, _ = direction(graph.position[self.flat] - graph.position[self.previous])
        headings[self.first] = start
        return headings

    def metres(self, graph: Graph) -> Floats:
        """Return the length of each path in metres, `[paths]`."""
        return np.add.reduceat(graph.straight_distance(self.previous, self.flat), self.first)


def group_by_length(*batches: Paths) -> Iterator[Ints]:
    """Group row indices by path length, so that each group needs little padding.

    The batches are aligned by row. Within a group, each batch's path lengths differ by less than a
    factor of two. A group's size is limited so that an array `[rows, steps of the first batch,
    steps of the second batch, ...]` has at most `_MAX_GROUP_ELEMENTS` elements, or only one row.
    """
    exponents = np.column_stack([np.frexp(batch.lengths)[1] for batch in batches])
    for exponent in np.unique(exponents, axis=0):
        rows = np.flatnonzero((exponents == exponent).all(axis=1))
        max_rows = max(_MAX_GROUP_ELEMENTS >> int(exponent.sum()), 1)
        yield from np.split(rows, range(max_rows, len(rows), max_rows))


def number_path(graph: Graph, scan: str, names: Sequence[str], where: str) -> list[int]:
    """Convert a file's viewpoint names to numbers, merging consecutive repeats (turns in place)."""
    path: list[int] = []
    for name in names:
        number = graph.number.get((scan, name))
        if number is None:
            raise InputError(f"{where}: unknown viewpoint {name}: {scan} lacks it or excludes it")
        if not path or number != path[-1]:
            path.append(number)
    if len(path) > MAX_PATH:
        raise InputError(f"{where}: {len(path)} viewpoints; a path may have at most {MAX_PATH}")
    return path


def check_moves(graph: Graph, paths: Paths, where: Sequence[str]) -> None:
    """Raise `InputError` if a path makes a move that has no edge. `where` labels each path."""
    source, target = paths.previous, paths.flat
    faults = np.flatnonzero((source != target) & ~graph.joins(source, target))
    if len(faults):
        fault, row = faults[0], paths.owner[faults[0]]
        raise InputError(
            f"{where[row]}: move {fault - paths.first[row]} has no edge, "
            f"from {graph.places[source[fault]][1]} to {graph.places[target[fault]][1]}"
        )
