"""An agent's observation at one step, the history that it is built from, and the `Policy` type."""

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
    """The history of a batch of `B` agents, tracked by dead reckoning and without a map.

    Rollouts, training and manual stepping all use this class, so they give an agent the same input.

    Attributes:
        trail: `[B, step + 1]`: the viewpoints visited. A stopped agent repeats its last viewpoint.
        start_heading: `[B]`: each agent's heading at the start.
        facing: `[B]`: each agent's current heading, which is that of its last move.
        action: `[B]`: each agent's last action, or `STOP` before its first.
        moves: For each step so far, the heading, elevation and length of the move, each `[B]`.
    """

    trail: Ints
    start_heading: Floats
    facing: Floats
    action: Ints
    moves: tuple[tuple[Floats, Floats, Floats], ...] = ()

    @classmethod
    def begin(cls, viewpoint: Ints, heading: Floats) -> Walk:
        """Start a history for agents at the given viewpoints and headings."""
        return cls(viewpoint[:, None], heading, heading, np.full(len(viewpoint), STOP))

    @property
    def viewpoint(self) -> Ints:
        """The current viewpoint of each agent, `[B]`."""
        return self.trail[:, -1]

    @property
    def step(self) -> int:
        """The number of actions taken so far."""
        return len(self.moves)

    @property
    def travelled(self) -> Floats:
        """The metres that each agent has walked, `[B]`."""
        return sum((length for *_, length in self.moves), np.zeros(len(self.trail)))

    @property
    def position(self) -> Floats:
        """Each agent's offset from its start pose, as (right, ahead, up) in metres, `[B, 3]`."""
        return self._dead_reckon(in_metres=True)

    @property
    def position_in_moves(self) -> Floats:
        """Each agent's `position` if every move had a length of 1, `[B, 3]`."""
        return self._dead_reckon(in_metres=False)

    def _dead_reckon(self, in_metres: bool) -> Floats:
        if not self.moves:
            return np.zeros((len(self.trail), 3))
        heading, elevation, length = np.moveaxis(np.array(self.moves), 1, 0)
        if not in_metres:
            length = (self.trail[:, 1:] != self.trail[:, :-1]).T.astype(float)
        position: Floats = displacement(heading - self.start_heading, elevation, length).sum(axis=0)
        return position

    def select(self, rows: Ints) -> Walk:
        """Return the history of the agents at the given indices."""
        moves = tuple((heading[rows], up[rows], length[rows]) for heading, up, length in self.moves)
        headings = self.start_heading[rows], self.facing[rows]
        return Walk(self.trail[rows], *headings, self.action[rows], moves)

    def after(self, action: Ints, candidates: Candidates) -> Walk:
        """Return the history after one more action. Agents that chose `STOP` do not move."""
        moving = action != STOP
        width = candidates.viewpoint.shape[1]
        # Each agent's chosen candidate, as an index into the flattened `[B, K]` arrays.
        chosen = np.arange(len(action)) * width + np.maximum(action - 1, 0)
        viewpoint = np.where(moving, candidates.viewpoint.take(chosen), self.viewpoint)
        facing = np.where(moving, candidates.heading.take(chosen), self.facing)
        length = candidates.distance.take(chosen) * moving
        move = facing, candidates.elevation.take(chosen), length
        trail = np.concatenate([self.trail, viewpoint[:, None]], axis=1)
        return Walk(trail, self.start_heading, facing, action, (*self.moves, move))


@dataclass(frozen=True, eq=False)
class Observation:
    """What `B` agents observe at one step. It holds neither the goal nor the unvisited map.

    Attributes:
        episode: `[B]`: each row's index among the episodes being rolled out.
        instructions: The text of each agent's instruction.
        walk: Each agent's history: the viewpoints that it visited, and its moves.
        candidates: The viewpoints that each agent can move to, `[B, K]`.
        captions: `[B, 8]`: the caption of each 45° sector around each agent, or `None`.
        features: `[B, K, width]`: the image features of each candidate's view, or `None`.
        ended: `[B]`: which episodes of a rollout have ended. Their logits are ignored, so a policy
            may skip them.
    """

    episode: Ints
    instructions: Sequence[str]
    walk: Walk
    candidates: Candidates
    captions: Strings | None = None
    features: NDArray[np.float32] | None = None
    ended: Bools | None = None

    def select(self, rows: Ints) -> Observation:
        """Return the observation of the agents at the given indices.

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
        """Whether each candidate is real and not padding, `[B, K]`."""
        valid: Bools = self.candidates.viewpoint != NOWHERE
        return valid

    @cached_property
    def turn(self) -> Floats:
        """Each candidate's heading relative to the agent's, `[B, K]`. Right is positive."""
        return wrap(self.candidates.heading - self.walk.facing[:, None])

    @cached_property
    def visited(self) -> Bools:
        """Whether the agent has already visited each candidate, `[B, K]`."""
        return self.age > 0

    @cached_property
    def age(self) -> Ints:
        """The steps since the agent last visited each candidate, or 0 if it never has, `[B, K]`."""
        age = np.zeros_like(self.candidates.viewpoint)
        for step, earlier in enumerate(self.walk.trail.T[:-1]):
            age[self.candidates.viewpoint == earlier[:, None]] = self.walk.step - step
        return age


class Policy(Protocol):
    """Anything that navigates: a baseline, an expert, a trained agent or a plain function."""

    def __call__(self, observation: Observation, memory: Any, token: Floats) -> tuple[Any, Any]:
        """Score the actions of one step.

        Args:
            observation: What `B` agents observe. Each episode keeps its row until the whole batch
                has ended.
            memory: What the previous call returned, or `None` on the first step of a batch.
            token: `[B]`: the reward token, the input of a reward-conditioned policy. It is normally
                1, which asks for a move towards the goal. Under the `beacon-token` protocol it is 0
                when the agent is at the goal.

        Returns:
            Logits `[B, 1 + K]`, for `STOP` and then each candidate, and the next memory. The
            allowed action with the largest logit is taken. To sample actions, a policy must add its
            own noise to the logits.
        """


def checked_logits(logits: Any, observation: Observation) -> Floats:
    """Return a policy's logits as an array, or raise `InputError` if they are not `[B, 1 + K]`."""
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
