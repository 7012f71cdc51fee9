"""Transforms, which are applied one after another to turn scores into reward.

Scores and rewards have the shape `[B, S]`: `B` environments, and the `S` steps of the longest
instruction. A scalar reward has `S` = 1. A transform keeps one row of state per environment.
"""

from typing import Protocol

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints


class Transform(Protocol):
    """One stage of the chain that turns scores into reward.

    A transform whose state outlives an episode also implements `Stateful`, and changes that state
    only in `begin`.
    """

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        """Start new episodes in the masked rows, whose instructions have `num_sentences` steps."""
        return

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        """Transform `reward[B, S]`. `terminated[B]` is false when an episode is only truncated."""


class StatelessTransform(Transform):
    """A transform whose output depends on the present step alone."""


class Cap(StatelessTransform):
    """Rescale an environment's `S` rewards to sum to at most 1, as in Huang et al. 2023."""

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        capped: Floats = reward / np.maximum(reward.sum(axis=1, keepdims=True), 1.0)
        return capped


class Scale(StatelessTransform):
    """Multiply by the weight of the shaping reward."""

    def __init__(self, weight: float) -> None:
        self._weight = weight

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        return self._weight * reward
