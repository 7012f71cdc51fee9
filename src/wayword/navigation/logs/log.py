"""A log: a dataset of trajectories. Offline training sees only the log, not the full graph."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require
from wayword.common.storage.fingerprints import fingerprint
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.graph import NOWHERE, Graph
from wayword.navigation.buildings.observation import STOP
from wayword.navigation.buildings.paths import Paths

NO_ACTION = -100
"""The padding in a row of actions. Torch's `cross_entropy` ignores this index by default."""


@dataclass(frozen=True, eq=False)
class Log:
    """Logged trajectories, with no reference paths and only the observed part of the graph.

    Attributes:
        kind: How the log was made, such as `noisy30`.
        graph: The visited viewpoints, and the edges from each to its neighbours.
        ids: The instructions' ids.
        instructions: The text of each instruction.
        paths: The path of each episode, on `graph`.
        heading: `[episodes]`: the agent's heading at the start, in radians.
        goal: `[episodes, 3]`: the goal's coordinates, whether or not the episode reached it.
        stopped: `[episodes]`: whether the episode ended with STOP, and was not truncated.
        made_by: The log's provenance, where known: the `teacher` that was followed, the `seed` of
            the noise, any `log_args`, the `file` that was imported, and the file of the `split`.
    """

    kind: str
    graph: Graph
    ids: tuple[str, ...]
    instructions: tuple[str, ...]
    paths: Paths
    heading: Floats
    goal: Floats
    stopped: Bools
    made_by: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, kind: str, episodes: Episodes, paths: Paths, stopped: Bools) -> Log:
        """Make a log from paths on a full graph, keeping only the observed part of that graph.

        Args:
            kind: How the paths were made.
            episodes: The instructions, starts and goals, on the full graph.
            paths: One path for each episode.
            stopped: Whether each episode ended with STOP.
        """
        on_full_graph = cls(
            kind=kind,
            graph=episodes.graph,
            ids=episodes.ids,
            instructions=episodes.instructions,
            paths=paths,
            heading=episodes.heading,
            goal=episodes.graph.position[episodes.goal],
            stopped=stopped,
        )
        made_by = {"split": str(Path(episodes.source).resolve())}
        return replace(on_full_graph.select(np.arange(len(on_full_graph))), made_by=made_by)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def actions(self) -> Ints:
        """The action taken at each viewpoint of `paths`, or `NO_ACTION`, `[episodes, longest]`."""
        return actions_along(self.graph, self.paths, self.stopped)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the episodes, which is unchanged by saving the log and reading it back."""
        graph = self.graph.places, self.graph.position, self.graph.neighbour
        arrays = self.paths.viewpoint, self.heading, self.goal, self.stopped
        return fingerprint(self.ids, self.instructions, *graph, *arrays)

    def select(self, rows: Ints) -> Log:
        """Return some of the episodes, with only the part of the graph that they observed.

        Args:
            rows: The indices of the episodes to keep.
        """
        paths = self.paths.select(rows)
        graph, renumber = self.graph.seen_from(np.unique(paths.flat))
        return replace(
            self,
            graph=graph,
            ids=tuple(self.ids[row] for row in rows),
            instructions=tuple(self.instructions[row] for row in rows),
            paths=Paths(renumber[paths.flat], paths.lengths),
            heading=self.heading[rows],
            goal=self.goal[rows],
            stopped=self.stopped[rows],
        )

    def fraction(self, share: float, draw: int = 0) -> Log:
        """Return a random share of the episodes.

        With the same `draw`, a smaller share is a subset of a larger one.

        Args:
            share: The share to keep, from 0 to 1.
            draw: The random seed that chooses the episodes.
        """
        count = round(share * len(self))
        require(0 < count <= len(self), f"{share} of {len(self)} episodes is {count} of them")
        order = np.random.default_rng(draw).permutation(len(self))
        return self.select(np.sort(order[:count]))

    def without(self, scans: list[str]) -> Log:
        """Return the episodes that are outside the given buildings.

        Args:
            scans: The ids of the buildings to leave out.
        """
        return self.select(np.flatnonzero(~self.graph.is_in(self.paths.start, scans)))


def nearest_to_goals(log: Log, among: Ints, metres: float) -> Ints:
    """Return, for each goal, the nearest of the viewpoints `among`.

    The result is `NOWHERE` if that viewpoint is more than `metres` from the goal.
    """
    # Different buildings may have the same coordinates. A fourth coordinate, which differs by
    # building, keeps a goal from matching a viewpoint of another building.
    building_offset = 2 * metres * log.graph.building
    tree = KDTree(np.column_stack([log.graph.position[among], building_offset[among]]))
    distance, nearest = tree.query(np.column_stack([log.goal, building_offset[log.paths.start]]))
    return np.where(distance <= metres, among[nearest], NOWHERE)


def actions_along(graph: Graph, paths: Paths, stopped: Bools) -> Ints:
    """Return the actions `[paths, longest]` that walk some paths, with STOP where `stopped`."""
    viewpoint, moves = paths.viewpoint, paths.lengths - 1
    actions = np.full(viewpoint.shape, NO_ACTION)
    for step in range(viewpoint.shape[1] - 1):
        is_next = graph.neighbour[viewpoint[:, step]] == viewpoint[:, step + 1, None]
        actions[:, step] = np.where(step < moves, 1 + is_next.argmax(axis=1), NO_ACTION)
    actions[stopped, moves[stopped]] = STOP
    return actions
