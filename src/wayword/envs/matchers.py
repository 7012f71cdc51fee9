"""Matchers score how well each transition meets each step of an instruction.

An instruction step is one sentence. It has an *action constraint* (what the agent does) and a
*state constraint* (where the agent is). The *rules* are hand-written matchers, which score each
constraint as 0 or 1.
"""

from typing import Protocol

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.envs.transitions import Infos, Transitions

ACTION, STATE = 0, 1
"""The indices of the action constraint and the state constraint in a rule's scores."""

WINDOW = 4
"""The number of consecutive agent steps that a rule scores together in Montezuma's Revenge."""


class Matcher(Protocol):
    """Scores each transition of `B` environments against each step of an instruction.

    Attributes:
        steps: `S`, the largest number of steps that an instruction can have.
        needs_frames: Whether the transitions must include rendered frames.
    """

    steps: int
    needs_frames: bool

    def begin(self, rows: Bools, info: Infos) -> Ints | int:
        """Start new episodes in the masked rows, and return the length of each new instruction."""

    def __call__(self, transitions: Transitions) -> Floats:
        """Return scores of shape `[B, S, constraints]`. A rule's scores are 0 or 1."""


class InfoMatcher:
    """A `Matcher` that reads scores of shape `[S, 2]` from the environment's `info["constraints"]`.

    After a reset, `info["steps"]` says how many of the `S` steps the episode's instruction has.
    """

    needs_frames = False

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def begin(self, rows: Bools, info: Infos) -> Ints:
        counts: Ints = info.column("steps")[rows]
        return counts

    def __call__(self, transitions: Transitions) -> Floats:
        return transitions.info.column("constraints").astype(np.float64)


class EnvironmentMatcher:
    """A `Matcher` whose score is the environment's reward, passed on unchanged.

    The transforms that repair a shaping reward work on a matcher's scores. With this class, they
    can repair the environment's reward too.
    """

    steps, needs_frames = 1, False

    def begin(self, rows: Bools, info: Infos) -> int:
        return 1

    def __call__(self, transitions: Transitions) -> Floats:
        return transitions.reward[:, None, None]
