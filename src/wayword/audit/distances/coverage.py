"""A small weighted sample that stands for every distinct transition that was seen.

An even sample would miss a prize that one transition in 100,000 gets. So each is kept with a
probability that grows with how far its two rewards lie from those of the rest, and its weight is
divided by that probability (the Horvitz-Thompson estimator).
"""

from typing import Any, NamedTuple

import numpy as np

from wayword.audit.envs.observations import leaves
from wayword.envs.actions import Action
from wayword.envs.transitions import kept

_SAMPLE_SIZE = 300
"""EPIC calls each reward some 500 times for each transition."""

_MOST_HELD = 3000
"""Transitions between two thinnings. Their observations may be pictures."""


class Transition(NamedTuple):
    """A step, with what the two rewards gave for it, and the number of steps that it stands for."""

    before: Any
    action: Action
    after: Any
    rewards: tuple[float, float]
    weight: float


def key_of(observation: Any) -> int:
    """A hash that only equal observations share."""
    return hash(tuple([np.asarray(leaf).tobytes() for leaf in leaves(observation)]))


class Coverage:
    """Collect transitions, each distinct one once."""

    def __init__(self) -> None:
        self._held: list[Transition] = []
        self._seen: set[int] = set()
        self._rng = np.random.default_rng(0)

    def add(self, before: Any, action: Action, after: Any, rewards: tuple[float, float]) -> None:
        """Take a step. `before` must be a copy that the environment cannot change."""
        # As text, since Python gives -1 and -2 one hash.
        key = hash((key_of(before), repr((action, rewards)), key_of(after)))
        if key not in self._seen:
            self._seen.add(key)
            self._held.append(Transition(before, action, kept(after), rewards, 1.0))
            if len(self._held) >= _MOST_HELD:
                self._thin(_MOST_HELD // 2)

    def sample(self) -> list[Transition]:
        """All the transitions if they are few, and otherwise a weighted sample of them."""
        self._thin(_SAMPLE_SIZE)
        return self._held

    def _thin(self, size: int) -> None:
        if len(self._held) <= size:
            return
        weights = np.array([one.weight for one in self._held])
        rewards = np.array([one.rewards for one in self._held])
        rewards -= np.average(rewards, axis=0, weights=weights)
        rewards /= np.maximum(np.abs(rewards).max(axis=0), 1e-300)
        precision = np.linalg.pinv(np.cov(rewards.T, aweights=weights), hermitian=True)
        importance = weights * (1 + np.einsum("ti,ij,tj->t", rewards, precision, rewards))
        probabilities = np.minimum(size * importance / importance.sum(), 1.0)
        self._held = [
            one._replace(weight=one.weight / probability)
            for one, probability in zip(self._held, probabilities.tolist(), strict=True)
            if self._rng.random() < probability
        ]
