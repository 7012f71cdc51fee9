"""What an agent knows at one step, and the walk that keeps track of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats, Ints, Strings
from wayword.common.errors import InputError
from wayword.navigation.buildings.geometry import displacement, wrap
from wayword.navigation.buildings.graph import NOWHERE, Candidates

STOP = 0
"""The action that ends an episode. Action `1 + k` moves to candidate `k`."""


@dataclass(frozen=True, eq=False)
class Walk:
    """Where a batch of `B` agents have been, by their own reckoning: no map goes into it.

    Rollouts, training batches and hand-stepped agents all observe through this one class, so an
    agent sees the same numbers in each.

    Attributes:
        trail: `[B, step + 1]`: the viewpoints stood on. An agent that has stopped repeats its last.
        start_heading: `[B]`: the way that each agent first faced.
        facing: `[B]`: the way that it faces now, which is along its last move.
        action: `[B]`: its last action; `STOP` before the first.
        moves: For each step so far, the heading, elevation and length of the move, each `[B]`.
    """

    trail: Ints
    start_heading: Floats
    facing: Floats
    action: Ints
    moves: tuple[tuple[Floats, Floats, Floats], ...] = ()

    @classmethod
    def begin(cls, viewpoint: Ints, heading: Floats) -> Walk:
        """Agents at their starts."""
        return cls(viewpoint[:, None], heading, heading, np.full(len(viewpoint), STOP))

    @property
    def viewpoint(self) -> Ints:
        """`[B]`: where each agent stands."""
        return self.trail[:, -1]

    @property
    def step(self) -> int:
        """Actions taken so far."""
        return len(self.moves)

    @property
    def travelled(self) -> Floats:
        """`[B]`: metres walked."""
        return sum((length for *_, length in self.moves), np.zeros(len(self.trail)))

    @property
    def position(self) -> Floats:
        """`[B, 3]`: metres to the right of, ahead of and above the pose at the start."""
        return self._reckon(in_metres=True)

    @property
    def position_in_moves(self) -> Floats:
        """`[B, 3]`: where the agent would be if each of its moves had a length of 1."""
        return self._reckon(in_metres=False)

    def _reckon(self, in_metres: bool) -> Floats:
        if not self.moves:
            return np.zeros((len(self.trail), 3))
        heading, elevation, length = np.moveaxis(np.array(self.moves), 1, 0)
        if not in_metres:
            length = (self.trail[:, 1:] != self.trail[:, :-1]).T.astype(float)
        position: Floats = displacement(heading - self.start_heading, elevation, length).sum(axis=0)
        return position

    def select(self, rows: Ints) -> Walk:
        """Some of the agents."""
        moves = tuple((heading[rows], up[rows], length[rows]) for heading, up, length in self.moves)
        headings = self.start_heading[rows], self.facing[rows]
        return Walk(self.trail[rows], *headings, self.action[rows], moves)

    def after(self, action: Ints, candidates: Candidates) -> Walk:
        """The walk one action later. Agents that chose `STOP` stay as they are."""
        moving = action != STOP
        width = candidates.viewpoint.shape[1]
        chosen = np.arange(len(action)) * width + np.maximum(action - 1, 0)
        viewpoint = np.where(moving, candidates.viewpoint.take(chosen), self.viewpoint)
        facing = np.where(moving, candidates.heading.take(chosen), self.facing)
        move = facing, candidates.elevation.take(chosen), candidates.distance.take(chosen) * moving
        trail = np.concatenate([self.trail, viewpoint[:, None]], axis=1)
        return Walk(trail, self.start_heading, facing, action, (*self.moves, move))


@dataclass(frozen=True, eq=False)
class Observation:
    """What `B` agents know at one step. It holds neither the goal nor the unvisited map.

    Attributes:
        episode: `[B]`: each row's index among the episodes being rolled out.
        instructions: The text.
        walk: Where each agent has been.
        candidates: Where it can go, `[B, K]`.
        captions: `[B, 8]` strings for the sectors around it, if the views are captions.
        features: `[B, K, width]` for each candidate's view, if they are image features.
        ended: `[B]`: in a rollout, the rows whose logits will be ignored, so need no work.
    """

    episode: Ints
    instructions: Sequence[str]
    walk: Walk
    candidates: Candidates
    captions: Strings | None = None
    features: NDArray[np.float32] | None = None
    ended: Bools | None = None

    def select(self, rows: Ints) -> Observation:
        """What some of the agents know.

        Args:
            rows: The indices of the agents to keep.
        """
        return Observation(
            self.episode[rows],
            [self.instructions[row] for row in rows.tolist()],
            self.walk.select(rows),
            self.candidates[rows],
            None if self.captions is None else self.captions[rows],
            None if self.features is None else self.features[rows],
            None if self.ended is None else self.ended[rows],
        )

    @cached_property
    def valid(self) -> Bools:
        """`[B, K]`: false for padding."""
        valid: Bools = self.candidates.viewpoint != NOWHERE
        return valid

    @cached_property
    def turn(self) -> Floats:
        """`[B, K]`: each candidate's heading from the way the agent faces; right is positive."""
        return wrap(self.candidates.heading - self.walk.facing[:, None])

    @cached_property
    def visited(self) -> Bools:
        """`[B, K]`: whether the agent has stood on each candidate."""
        return self.age > 0

    @cached_property
    def age(self) -> Ints:
        """`[B, K]`: steps since the agent last stood on each candidate, or 0 if it never has."""
        age = np.zeros_like(self.candidates.viewpoint)
        for step, earlier in enumerate(self.walk.trail.T[:-1]):
            age[self.candidates.viewpoint == earlier[:, None]] = self.walk.step - step
        return age


class Policy(Protocol):
    """Anything that navigates: a control, an expert, a trained agent or a plain function."""

    def __call__(self, observation: Observation, memory: Any, token: Floats) -> tuple[Any, Any]:
        """Score the actions of one step.

        Args:
            observation: What `B` agents know. Rows keep their place until all have ended.
            memory: What the last call returned, or `None` on the first step of a batch.
            token: `[B]`: 1 asks for progress. 0 says "arrived", under `beacon-token` alone.

        Returns:
            Logits `[B, 1 + K]`, for `STOP` and then each candidate, and the next memory. The
            largest logit among the allowed actions is taken, so a policy that samples adds noise.
        """


def checked_logits(logits: Any, observation: Observation) -> Floats:
    """A policy's logits as an array, or an error if they do not fit the observation."""
    try:
        array = np.asarray(logits, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"the policy's logits must be a NumPy array of numbers ({error})"
        ) from None
    rows, width = observation.valid.shape
    if array.shape != (rows, 1 + width):
        raise InputError(
            f"the policy gave logits of shape {array.shape}; expected {(rows, 1 + width)}: "
            "a row for each episode, with STOP and then each candidate"
        )
    return array
