"""The episodes of a split: instructions, each with its start pose and its reference path."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import InputError, join_first, require
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.objects import Objects
from wayword.navigation.buildings.paths import Paths

SUCCESS_RADIUS = 3.0
"""An episode succeeds if its final shortest-path distance to the goal is below this, in metres."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """One split of a dataset, with one episode for each instruction.

    Attributes:
        source: The file that the episodes came from, for error messages.
        graph: The connectivity graph of the episodes' buildings.
        ids: The leaderboard's `instr_id`s.
        instructions: The text of each instruction.
        reference: The path that each instruction describes. In a test split, a path holds only the
            start.
        heading: `[episodes]`: the agent's heading at the start, in radians.
        required: `[episodes]`: whether a file of predictions must cover the episode.
        max_moves: The number of moves after which an episode is truncated.
        is_rebuilt: Whether the graph was rebuilt from logged routes, and so may lack edges.
        source_ids: Every id in the source file, including those that `--language` or `--subset`
            leaves out.
        objects: REVERIE's target objects, or `None` for other datasets. A REVERIE episode succeeds
            if its object is visible from the last viewpoint.
        target: `[episodes]`: the index of each episode's object in `objects`.
    """

    source: str
    graph: Graph
    ids: tuple[str, ...]
    instructions: tuple[str, ...]
    reference: Paths
    heading: Floats
    required: Bools
    max_moves: int
    is_rebuilt: bool = False
    source_ids: frozenset[str] = frozenset()
    objects: Objects | None = None
    target: Ints | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_goals(self) -> bool:
        """Whether the episodes have goals. A test split has none: its paths hold only the start."""
        return bool((self.reference.lengths > 1).any())

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The index of each episode, by its id."""
        return {name: row for row, name in enumerate(self.ids)}

    def find(self, name: str) -> int:
        """Return the index of the episode with an id, or raise `InputError` if there is none."""
        if name not in self.row_of:
            why = ", as --language or --subset leaves it out" if name in self.source_ids else ""
            raise InputError(
                f"{self.source}: no instruction {name}{why}; it has {join_first(self.ids)}"
            )
        return self.row_of[name]

    @property
    def goal(self) -> Ints:
        """The goal viewpoint of each episode, `[episodes]`."""
        self.require_goals()
        return self.reference.end

    def at_goal(
        self, viewpoint: Ints, rows: Ints | None = None, radius: float = SUCCESS_RADIUS
    ) -> Bools:
        """Return whether stopping at each viewpoint is a success.

        The same rule triggers the beacon, an oracle that tells an agent when it is at its goal.

        Args:
            viewpoint: Viewpoint numbers, in any shape that broadcasts with `rows`.
            rows: The index of the episode that each viewpoint belongs to. By default there is one
                viewpoint for each episode, in order.
            radius: The success radius, in metres along the graph.
        """
        rows = np.arange(len(self)) if rows is None else rows
        if self.objects is None or self.target is None:
            return self.graph.distance(viewpoint, self.goal[rows]) < radius
        require(
            radius == SUCCESS_RADIUS,
            "--radius would have no effect: on REVERIE the beacon fires when the object is in "
            "sight; leave it out",
        )
        return self.objects.in_sight(self.target[rows], viewpoint)

    def require_goals(self) -> None:
        """Raise `InputError` if the episodes have no goals, as in a test split."""
        if not self.has_goals:
            raise InputError(
                f"{self.source}: its paths hold only a start, as in a test split, so there is no "
                "goal to score against or to put a beacon at; `nav predict` writes a file for the "
                "leaderboard"
            )

    def select(self, rows: Ints) -> Episodes:
        """Return the episodes at the given indices."""
        return replace(
            self,
            ids=tuple(self.ids[row] for row in rows),
            instructions=tuple(self.instructions[row] for row in rows),
            reference=self.reference.select(rows),
            heading=self.heading[rows],
            required=self.required[rows],
            target=None if self.target is None else self.target[rows],
        )

    def of(self, ids: Iterable[str]) -> Episodes:
        """Return the episodes with the given ids."""
        return self.select(np.array([self.find(name) for name in ids], dtype=np.int64))

    def joined(self, more: Episodes) -> Episodes:
        """Return these episodes followed by `more`, which share a graph and have no objects."""
        return replace(
            self,
            ids=self.ids + more.ids,
            instructions=self.instructions + more.instructions,
            reference=Paths.join([self.reference, more.reference]),
            heading=np.append(self.heading, more.heading),
            required=np.append(self.required, more.required),
        )

    def with_shuffled_instructions(self, seed: int = 0) -> Episodes:
        """Shuffle the instructions among the episodes, to test whether an agent uses them."""
        order = np.random.default_rng(seed).permutation(len(self))
        return replace(self, instructions=tuple(self.instructions[row] for row in order))
