"""A finite Markov decision process, and dynamic programming on it (Puterman 1994, chapter 6)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from wayword.common.arrays import Bools, Floats, Ints

TIE_TOLERANCE = 1e-6
"""The relative tolerance within which two action values count as equal.

It is relative to the discounted sum of absolute rewards, and is a few times float32's rounding
error.
"""

_MAX_DENSE_ENTRIES = 200**2  # Up to this size, a dense matrix is faster than a sparse one.
_WARM_START_SWEEPS = 60  # Value iteration runs first, so that policy iteration needs fewer steps.
_EXTRA_ITERATIONS = 100  # Policy iteration takes at most this many steps plus one for each state.

Matrix = Any
"""A NumPy array or a SciPy sparse array."""


@dataclass(frozen=True, eq=False)
class TabularMDP:
    """An MDP with `S` states and `A` actions, stored as one row for each distinct transition.

    A state-action pair with no row was never tried, and no solver chooses it. A policy is either
    `[S]` actions or `[S, A]` probabilities.

    Attributes:
        shape: The sizes `(S, A)`.
        pair: `[rows]`: the index of the state-action pair, which is `state * A + action`.
        next_state: `[rows]`: the state that the transition leads to.
        terminated: `[rows]`: whether the transition ends the episode.
        count: `[rows]`: how often the transition was seen, which gives its probability.
        reward: `[rows]`: the mean reward of the transition.
        start: `[S]`: the distribution of the first state.
    """

    shape: tuple[int, int]
    pair: Ints
    next_state: Ints
    terminated: Bools
    count: Floats
    reward: Floats
    start: Floats

    @cached_property
    def pair_counts(self) -> Floats:
        """`[S, A]`: how often each action was tried in each state."""
        return self._sum_by_pair(self.count)

    @cached_property
    def is_tried(self) -> Bools:
        """`[S, A]`: whether each state-action pair has any transition."""
        return self.pair_counts > 0

    @cached_property
    def probability(self) -> Floats:
        """`[rows]`: the probability of each transition, given its state and action."""
        return np.asarray(self.count / self.pair_counts.ravel()[self.pair])

    @cached_property
    def transitions(self) -> Matrix:
        """`[S * A, S]`: the transition probabilities, with terminating transitions left out."""
        return self.transition_matrix(~self.terminated)

    @cached_property
    def expected_reward(self) -> Floats:
        """`[S, A]`: the expected reward of each state-action pair."""
        return self.expectation(self.reward)

    @cached_property
    def uniform_policy(self) -> Floats:
        """`[S, A]`: the policy that chooses uniformly among the tried actions."""
        return np.asarray(self.is_tried / np.maximum(self.is_tried.sum(axis=1, keepdims=True), 1))

    def expectation(self, values: Floats | Bools) -> Floats:
        """Return the `[S, A]` expectation of `values[rows]` over each pair's transitions."""
        return self._sum_by_pair(self.probability * values)

    def transition_matrix(self, included: Bools) -> Matrix:
        """Return the `[S * A, S]` probabilities of the transitions marked in `included[rows]`."""
        pairs, states = self.shape[0] * self.shape[1], self.shape[0]
        probability = self.probability * included
        if pairs * states > _MAX_DENSE_ENTRIES:
            return sparse.csr_array((probability, (self.pair, self.next_state)), (pairs, states))
        flat = np.bincount(self.pair * states + self.next_state, probability, pairs * states)
        return flat.reshape(pairs, states)

    def evaluate(self, policy: Ints | Floats, reward: Floats, gamma: float) -> Floats:
        """Return a policy's `[S]` state values for `reward[S, A]`, by one linear solve."""
        chain = markov_chain(policy, self.transitions)
        return _discounted_sum(chain, gamma, under_policy(policy, reward))

    def occupancy(self, policy: Ints | Floats, gamma: float) -> Floats:
        """Return `[S]`: a policy's expected discounted number of visits to each state."""
        return _discounted_sum(markov_chain(policy, self.transitions).T, gamma, self.start)

    def q_values(self, reward: Floats, values: Floats, gamma: float) -> Floats:
        """Return the `[S, A]` Bellman backup of `values[S]` with `reward[S, A]`."""
        return np.asarray(reward + gamma * (self.transitions @ values).reshape(self.shape))

    def advantages(self, policy: Ints | Floats, reward: Floats, gamma: float) -> Floats:
        """Return a policy's `[S, A]` advantages, `Q(s, a) - V(s)`, for `reward[S, A]`."""
        values = self.evaluate(policy, reward, gamma)
        return self.q_values(reward, values, gamma) - values[:, None]

    def value_iteration(
        self, reward: Floats, gamma: float, sweeps: int, dead_end: float = -1e300
    ) -> Floats:
        """Return `[S, A]` action values. A state with no tried action has the value `dead_end`."""
        reward, values = np.where(self.is_tried, reward, -np.inf), np.zeros(self.shape[0])
        for _ in range(sweeps):
            q = self.q_values(reward, values, gamma)
            previous, values = values, np.maximum(q.max(axis=1), dead_end)
            if np.array_equal(previous, values):
                break
        return q

    def policy_iteration(
        self, reward: Floats, gamma: float, allowed: Bools | None = None, policy: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """Return an optimal `[S]` policy for `reward[S, A]`, and its `[S, A]` action values.

        Args:
            allowed: `[S, A]`: the actions to choose from. The default is every tried action.
            policy: The policy to start from. The default comes from value iteration.
        """
        mask = np.where(self.is_tried if allowed is None else allowed, 0.0, -np.inf)
        if policy is None:
            policy = self.value_iteration(reward + mask, gamma, _WARM_START_SWEEPS).argmax(axis=1)
        for _ in range(_EXTRA_ITERATIONS + len(policy)):
            values = self.evaluate(policy, reward, gamma)
            q = self.q_values(reward, values, gamma) + mask
            # An improvement must exceed the solver's rounding, or tied actions would alternate.
            magnitude = np.abs(values)
            threshold = under_policy(policy, q) + 1e-11 * magnitude + 1e-14 * magnitude.max()
            is_better = q.max(axis=1) > threshold
            if not is_better.any():
                break
            policy = np.where(is_better, q.argmax(axis=1), policy)
        return policy, q

    def optimal_actions(self, gamma: float, policy: Ints | None = None) -> tuple[Ints, Bools]:
        """Return one optimal `[S]` policy, and the `[S, A]` mask of all actions that tie with it.

        The reward is `expected_reward`. Policy iteration starts from `policy`, if one is given.
        """
        policy, q = self.policy_iteration(self.expected_reward, gamma, policy=policy)
        absolute_reward = self.expectation(np.abs(self.reward))
        absolute_values = self.evaluate(policy, absolute_reward, gamma)
        absolute_q = self.q_values(absolute_reward, absolute_values, gamma)
        magnitude = np.maximum(under_policy(policy, absolute_q)[:, None], absolute_q)
        # Values grow as 1 / (1 - gamma), but the gaps between actions do not. So for gamma above
        # 0.99, the tolerance is scaled down to cancel that growth.
        tolerance = TIE_TOLERANCE * magnitude * min(1, 100 * (1 - gamma))
        # The linear solver's rounding error is proportional to the largest value, in every state.
        tolerance += 1e-13 * absolute_q.max()
        return policy, self.is_tried & (q >= q.max(axis=1, keepdims=True) - tolerance)

    def _sum_by_pair(self, values: Floats) -> Floats:
        sums = np.bincount(self.pair, values, self.shape[0] * self.shape[1])
        return np.asarray(sums, dtype=np.float64).reshape(self.shape)


def under_policy(policy: Any, values: Floats) -> Floats:
    """Return the `[S]` expectation of `values[S, A]` over the actions that a policy takes."""
    if policy.ndim == 1:
        return np.asarray(values[np.arange(len(policy)), policy])
    return np.asarray((policy * values).sum(axis=1))


def markov_chain(policy: Ints | Floats, transitions: Matrix) -> Matrix:
    """Return a policy's `[S, S]` state transition matrix, given `transitions[S * A, S]`."""
    states = len(policy)
    actions = transitions.shape[0] // states
    if policy.ndim == 1:
        return transitions[np.arange(states) * actions + policy]
    pairs = np.arange(policy.size)
    return sparse.csr_array((policy.ravel(), (pairs // actions, pairs))) @ transitions


def _discounted_sum(chain: Matrix, gamma: float, vector: Floats) -> Floats:
    """Return the solution `x` of `x = vector + gamma * chain @ x`."""
    if isinstance(chain, np.ndarray):
        return np.asarray(np.linalg.solve(np.eye(len(vector)) - gamma * chain, vector))
    return np.asarray(splu((sparse.eye_array(len(vector)) - gamma * chain).tocsc()).solve(vector))
