"""The coverage distribution of the EPIC distance: a weighted sample of the transitions seen.

EPIC compares two reward functions, so each transition carries a pair of rewards, one from each.
A uniform sample would miss a reward that is given on only one transition in 100,000. So each
transition is kept with a probability that grows with how unusual its pair of rewards is, by
Mahalanobis distance. Its weight is divided by that probability (the Horvitz-Thompson estimator).
"""

from typing import Any, NamedTuple

import numpy as np

from wayword.audit.envs.observations import leaves
from wayword.envs.actions import Action
from wayword.envs.transitions import copy_data

_SAMPLE_SIZE = 300  # The sample is small, since EPIC calls a reward 500 times for each transition.
_MAX_BUFFERED = 3000  # Observations may be images, so the buffer is halved at this size.


class Transition(NamedTuple):
    """A step with its two rewards, weighted by the number of distinct steps that it stands for."""

    observation: Any
    action: Action
    next_observation: Any
    rewards: tuple[float, float]
    weight: float


def observation_key(observation: Any) -> int:
    """Return a hash that only equal observations share."""
    return hash(tuple([np.asarray(leaf).tobytes() for leaf in leaves(observation)]))


class Coverage:
    """A collector of transitions, which counts each distinct transition once."""

    def __init__(self) -> None:
        self._buffer: list[Transition] = []
        self._seen: set[int] = set()
        self._rng = np.random.default_rng(0)

    def add(self, before: Any, action: Action, after: Any, rewards: tuple[float, float]) -> None:
        """Add a step. The observation `before` must be a copy that no later step can change."""
        # The numbers are hashed as text, since Python gives -1 and -2 the same hash.
        key = hash((observation_key(before), repr((action, rewards)), observation_key(after)))
        if key not in self._seen:
            self._seen.add(key)
            self._buffer.append(Transition(before, action, copy_data(after), rewards, 1.0))
            if len(self._buffer) >= _MAX_BUFFERED:
                self._subsample(_MAX_BUFFERED // 2)

    def sample(self) -> list[Transition]:
        """Return all the transitions if they are few, and otherwise a weighted sample of them."""
        self._subsample(_SAMPLE_SIZE)
        return self._buffer

    def _subsample(self, size: int) -> None:
        if len(self._buffer) <= size:
            return
        weights = np.array([step.weight for step in self._buffer])
        rewards = np.array([step.rewards for step in self._buffer])
        rewards -= np.average(rewards, axis=0, weights=weights)
        rewards /= np.maximum(np.abs(rewards).max(axis=0), 1e-300)
        inverse_covariance = np.linalg.pinv(np.cov(rewards.T, aweights=weights), hermitian=True)
        importance = weights * (1 + np.einsum("ti,ij,tj->t", rewards, inverse_covariance, rewards))
        probabilities = np.minimum(size * importance / importance.sum(), 1.0)
        self._buffer = [
            step._replace(weight=step.weight / probability)
            for step, probability in zip(self._buffer, probabilities.tolist(), strict=True)
            if self._rng.random() < probability
        ]
