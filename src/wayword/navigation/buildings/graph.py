"""Navigation graphs as arrays, whether read from a dataset or rebuilt from logged episodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csgraph, csr_array

from wayword.common.arrays import Bools, Floats, Ints
from wayword.navigation.buildings.geometry import direction, sector_index, view_index

NOWHERE = -1
"""The viewpoint number that means "no viewpoint". It also pads lists of candidates."""

_MAX_FLOAT32_COORDINATE = 1024
"""Within this many metres of the origin, float32 is accurate to 0.1 mm. Directions from viewpoints
further out are computed in float64."""

_DIJKSTRA_BATCH = 512
"""The number of sources in one Dijkstra call. Batching avoids a second copy of all distances."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The viewpoints that can be reached in one move. Every array is `[batch, K]`.

    `K` is the most candidates in any row. `view` is the index of the image (0 to 35) that faces a
    candidate, and `sector` is the index of the caption (0 to 7).

    Headings are absolute, not relative to the agent. Padding has the viewpoint `NOWHERE`.
    """

    viewpoint: Ints
    heading: Floats
    elevation: Floats
    distance: Floats
    view: Ints
    sector: Ints

    @classmethod
    def towards(
        cls, viewpoint: Ints, heading: Floats, elevation: Floats, distance: Floats
    ) -> Candidates:
        """Make candidates in the given directions, and find the view and sector that show each."""
        view, sector = view_index(heading, elevation), sector_index(heading)
        return cls(viewpoint, heading, elevation, distance, view, sector)

    def __getitem__(self, rows: Ints) -> Candidates:
        return Candidates(*(array.take(rows, axis=0) for array in vars(self).values()))

    def first(self, count: int) -> Candidates:
        """Keep the first `count` candidates of each row, to remove padding."""
        return Candidates(*(array[:, :count] for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Graph:
    """The viewpoints of any number of buildings, numbered in the order of (scan, name).

    Attributes:
        places: The scan (the building's id) and the name of each viewpoint.
        position: `[V, 3]`: each viewpoint's position in metres, with z up.
        neighbour: `[V, K]`: each viewpoint's neighbours in ascending order, padded with `NOWHERE`.
    """

    places: tuple[tuple[str, str], ...]
    position: Floats
    neighbour: Ints

    @classmethod
    def from_edges(cls, places: Sequence[tuple[str, str]], position: Floats, edges: Ints) -> Graph:
        """Build a graph from distinct (scan, name) pairs and directed edges `[E, 2]`."""
        count = len(places)
        order = sorted(range(count), key=places.__getitem__)
        renumbered = np.argsort(order)[edges]
        # Sort and deduplicate the edges, each packed into one integer.
        source, target = np.divmod(np.unique(renumbered[:, 0] * count + renumbered[:, 1]), count)
        # An edge's slot is its rank among the edges of its source.
        slot = np.arange(len(source)) - np.searchsorted(source, source)
        neighbour = np.full((count, slot.max(initial=0) + 1), NOWHERE)
        neighbour[source, slot] = target
        return cls(tuple(places[i] for i in order), position[order], neighbour)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def number(self) -> dict[tuple[str, str], int]:
        """A mapping from (scan, name) to the viewpoint's number, which is its index in `places`."""
        return {place: number for number, place in enumerate(self.places)}

    @cached_property
    def scans(self) -> tuple[str, ...]:
        """The names of the buildings."""
        return tuple(dict.fromkeys(scan for scan, _ in self.places))

    @cached_property
    def building(self) -> Ints:
        """The index into `scans` of each viewpoint's building, `[V]`."""
        index = {scan: i for i, scan in enumerate(self.scans)}
        return np.array([index[scan] for scan, _ in self.places], dtype=np.int64)

    @cached_property
    def inside(self) -> list[range]:
        """The range of viewpoint numbers of each building."""
        bounds = np.searchsorted(self.building, np.arange(len(self.scans) + 1))
        return [range(first, end) for first, end in pairwise(bounds)]

    @cached_property
    def edges(self) -> Ints:
        """The source and the target of each directed edge, `[E, 2]`."""
        source, slot = np.nonzero(self.neighbour != NOWHERE)
        return np.stack([source, self.neighbour[source, slot]], axis=1)

    @cached_property
    def has_candidates(self) -> Bools:
        """Whether each viewpoint has a neighbour, `[V]`.

        In a graph rebuilt from logged episodes, a viewpoint that was seen but not visited has none.
        """
        connected: Bools = self.neighbour[:, 0] != NOWHERE
        return connected

    @cached_property
    def component(self) -> Ints:
        """The index of each viewpoint's connected component, `[V]`."""
        return csgraph.connected_components(self._edge_lengths, directed=False)[1].astype(np.int64)

    @cached_property
    def candidates(self) -> Candidates:
        """The candidates of every viewpoint, `[V, K]`."""
        # Use float32 positions as the Matterport3D simulator does, to reproduce its angles.
        position = self.position.astype(np.float32)
        offset = (position[self.neighbour] - position[:, None]).astype(np.float64)
        is_far = np.abs(self.position).max(axis=1) > _MAX_FLOAT32_COORDINATE
        offset[is_far] = self.position[self.neighbour[is_far]] - self.position[is_far, None]
        offset[self.neighbour == NOWHERE] = 0.0
        heading, elevation = direction(offset)
        distance = np.linalg.norm(offset, axis=-1)
        return Candidates.towards(self.neighbour, heading, elevation, distance)

    def distance(self, source: Ints, target: Ints) -> Floats:
        """Return shortest-path distances in metres, within a building. The arguments broadcast."""
        table, row_start = self._all_pairs
        return table.take(row_start.take(source) + target)

    def straight_distance(self, source: Ints, target: Ints) -> Floats:
        """Return straight-line distances in metres. The arguments broadcast."""
        metres: Floats = np.linalg.norm(self.position[source] - self.position[target], axis=-1)
        return metres

    def joins(self, source: Ints, target: Ints) -> Bools:
        """Return whether an edge leads from each source to its target."""
        return np.asarray((self.neighbour[source] == target[..., None]).any(axis=-1))

    def is_in(self, viewpoint: Ints, scans: Sequence[str]) -> Bools:
        """Return whether each viewpoint lies in one of the given buildings."""
        return np.isin(self.scans, scans)[self.building[viewpoint]]

    def route(self, source: int, target: int) -> list[int]:
        """Return a shortest path between two connected viewpoints, including both ends."""
        route: list[int] = self.routes(np.array([source]), np.array([target]))[0].tolist()
        return route

    def routes(self, source: Ints, target: Ints) -> Ints:
        """Return a shortest path for each pair, `[pairs, longest]`, padded with its target."""
        trail = source[:, None]
        while (active := np.flatnonzero(trail[:, -1] != target)).size:
            here = trail[active, -1:]
            neighbours = self.neighbour[here[:, 0]]
            next_viewpoints = np.where(neighbours == NOWHERE, here, neighbours)
            edge_metres = self.straight_distance(here, next_viewpoints)
            remaining = edge_metres + self.distance(next_viewpoints, target[active, None])
            # Forbid revisits, or a path could loop between two viewpoints at the same position.
            remaining[(next_viewpoints[..., None] == trail[active, None]).any(axis=2)] = np.inf
            if np.isinf(remaining.min(axis=1)).any():
                raise ValueError("no route joins one of these pairs of viewpoints")
            trail = np.column_stack([trail, trail[:, -1]])
            trail[active, -1] = next_viewpoints[np.arange(len(active)), remaining.argmin(axis=1)]
        return trail

    def seen_from(self, visited: Ints) -> tuple[Graph, Ints]:
        """Return the subgraph of the visited viewpoints and their candidates.

        The second result maps this graph's viewpoint numbers to the subgraph's, or to `NOWHERE`.
        """
        edges = self.edges[np.isin(self.edges[:, 0], visited)]
        kept = np.union1d(visited, edges[:, 1])
        renumber = np.full(len(self), NOWHERE)
        renumber[kept] = np.arange(len(kept))
        places = [self.places[i] for i in kept]
        return Graph.from_edges(places, self.position[kept], renumber[edges]), renumber

    @cached_property
    def _edge_lengths(self) -> csr_array[np.float64]:
        source, target = self.edges.T
        lengths = self.straight_distance(source, target)
        return csr_array((lengths, (source, target)), shape=(len(self), len(self)))

    @cached_property
    def _all_pairs(self) -> tuple[Floats, Ints]:
        """All buildings' distance tables, as one flat array, and an offset for each viewpoint.

        The distance from `source` to `target` is `table[row_start[source] + target]`.
        """
        table = np.empty(sum(len(inside) ** 2 for inside in self.inside))
        row_start, filled = np.empty(len(self), dtype=np.int64), 0
        for inside in self.inside:
            size, span = len(inside), slice(inside.start, inside.stop)
            row_start[span] = filled + size * np.arange(size) - inside.start
            lengths = self._edge_lengths[span, span]
            for sources in np.array_split(np.arange(size), size // _DIJKSTRA_BATCH + 1):
                rows = csgraph.dijkstra(lengths, indices=sources)
                table[filled : filled + rows.size] = rows.ravel()
                filled += rows.size
        return table, row_start
