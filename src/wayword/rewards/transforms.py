"""Transforms turn a matcher's scores into reward. Each takes the output of the one before.

A reward here has the shape `[B, S]`: one number for each step of the instruction, in each of `B`
environments. A scalar reward has `S` = 1. State is held in arrays with one row per environment.
"""

from typing import Protocol

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints


class Transform(Protocol):
    """One stage of the chain that turns a match into a reward.

    A transform whose state outlives an episode also implements `Stateful`, and changes that state
    only in `begin`.
    """

    def begin(self, rows: Bools, steps: Ints | int) -> None:
        """Start new episodes in the masked rows. `steps` is the length of each new instruction."""
        return

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        """Transform `reward[B, S]`. `terminated[B]` is false when an episode is only truncated."""


class Cap(Transform):
    """Rescale a step's rewards to sum to at most 1, as the paper clips its language reward."""

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        capped: Floats = reward / np.maximum(reward.sum(axis=1, keepdims=True), 1.0)
        return capped


class Scale(Transform):
    """Multiply by the weight of the shaping reward."""

    def __init__(self, weight: float) -> None:
        self._weight = weight

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        return self._weight * reward
