"""The audit's definition, worked out on a table: the regret, and what it turns on."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr

from wayword.audit.budget import Budget
from wayword.audit.optimisers.tabular.sample import Estimate
from wayword.audit.optimisers.tabular.table import Horizon, Table
from wayword.common.arrays import Floats, Ints

_HIGHER_GAMMAS = 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999


class Solution:
    """The reward-optimal policy of a table, and its best at the task.

    Attributes:
        optimal: Of the policies with the highest return, the worst at the task.
        optimal_score: The objective of that policy.
        best: The best stationary policy that was found for the objective.
        best_score: The objective of that policy.
        floor: 0 for success, or the objective of random actions.
    """

    def __init__(
        self, estimate: Estimate, gamma: float, limit: int, is_success: bool, budget: Budget
    ) -> None:
        self.estimate, self.table, self._gamma = estimate, estimate.table, gamma
        self._limit, self._budget = estimate.limit or limit, budget
        horizon = Horizon(self.table, estimate.mode, self._limit)
        self.floor = 0.0 if is_success else horizon.floor()
        self.optimal, self.optimal_score = self._reward_optimal(self.table, gamma)
        policies = [self.optimal, *self._aimed(horizon)]
        scores = np.array([horizon.score(policy) for policy in policies])
        self.best_score = float(scores.max())
        close = np.flatnonzero(scores >= self.best_score - 2e-3 * (self.best_score - self.floor))
        at = max(close, key=lambda at: self.expected_return(policies[at]))
        self.best, self.best_score = policies[at], float(scores[at])

    @property
    def regret(self) -> float:
        """The objective that the reward-optimal policy loses, as a share of the span."""
        return self._regret(self.optimal_score, self.best_score)

    def values(self, policy: Ints) -> Floats:
        """`[S]`: a policy's return from each state."""
        return self.table.values(policy, self.table.mean(self.table.reward), self._gamma)

    def expected_return(self, policy: Ints) -> float:
        """Its return from the start."""
        return float(self.table.start @ self.values(policy))

    def draw(self, rng: np.random.Generator) -> tuple[float, Ints]:
        """The regret and the reward-optimal policy in another table that fits the samples."""
        self._budget.charge(0)
        table = self.table.resampled(rng, self.estimate.noise)
        optimal, score = self._reward_optimal(table, self._gamma, self.optimal)
        best = Horizon(table, self.estimate.mode, self._limit).score(self.best)
        return self._regret(score, best), optimal

    def sound_gamma(self, tolerance: float) -> float | None:
        """The first of some higher discounts at which the regret is within the tolerance."""
        for gamma in (gamma for gamma in _HIGHER_GAMMAS if gamma > self._gamma):
            self._budget.charge(0)
            if (
                self._regret(self._reward_optimal(self.table, gamma)[1], self.best_score)
                <= tolerance
            ):
                return gamma
        return None

    @cached_property
    def is_potential(self) -> bool:
        """Whether the pay round every loop is a potential's (Ng et al. 1999), with some cost."""
        table, rows = self.table, self._loop_rows
        reward, states = table.reward[rows], table.pair[rows] // table.shape[1]
        if not len(rows) or np.ptp(reward) == 0:
            return not (reward > 0).any()
        each, shape = np.arange(len(rows)), (len(rows), table.shape[0])
        ones = np.ones(len(rows))
        terms = self._gamma * sparse.csr_array((ones, (each, table.after[rows])), shape)
        terms = terms - sparse.csr_array((ones, (each, states)), shape)
        potential = lsqr(terms, reward, atol=1e-12, btol=1e-12, iter_lim=20 * shape[1] + 200)[0]
        return bool(np.abs(terms @ potential - reward).max() < 1e-4 * np.abs(reward).max())

    def paying_loop(self, tolerance: float) -> tuple[Ints, float, float] | None:
        """A policy that is paid for never finishing, the prize, and the least that outbids it."""
        table = self.table
        wins = table.ends & (table.gain > 0)
        if not wins.any() or self.is_potential:
            return None
        prize = float(np.average(table.reward[wins], weights=table.count[wins]))

        def with_prize(value: float) -> tuple[Ints, bool]:
            self._budget.charge(0)
            cheaper = replace(table, reward=table.reward + wins * (value - prize))
            policy, score = self._reward_optimal(cheaper, self._gamma)
            return policy, self._regret(score, self.best_score) <= tolerance

        low, high = 1e-3 * prize, prize
        policy, is_sound = with_prize(low)
        # What it is paid in the long run, when all that pays once has been had.
        visits = table.visits(policy, 1 - 1e-5) - table.visits(policy, 1 - 1e-2)
        late = visits @ table.mean(table.reward)[np.arange(len(policy)), policy]
        if is_sound or prize <= 0 or late < 10 * np.abs(table.reward[self._loop_rows]).max():
            return None
        for _ in range(12):
            middle = (low + high) / 2
            low, high = (low, middle) if with_prize(middle)[1] else (middle, high)
        return policy, prize, high

    @cached_property
    def _loop_rows(self) -> Ints:
        table = self.table
        states, goes_on = table.pair // table.shape[1], ~table.ends
        edges = np.ones(goes_on.sum()), (states[goes_on], table.after[goes_on])
        graph = sparse.csr_array(edges, (table.shape[0],) * 2)
        part = connected_components(graph, connection="strong")[1]
        return np.flatnonzero(goes_on & (part[states] == part[table.after]))

    def _regret(self, score: float, best: float) -> float:
        span = max(best, score) - self.floor
        return max(best - score, 0.0) / span if span > 1e-12 else 0.0

    def _reward_optimal(
        self, table: Table, gamma: float, first: Ints | None = None
    ) -> tuple[Ints, float]:
        policy, q = table.solve(table.mean(table.reward), gamma, first=first)
        tied, horizon = (
            table.ties(policy, q, gamma),
            Horizon(table, self.estimate.mode, self._limit),
        )
        policies = [policy]
        if (tied.sum(axis=1) > 1).any():
            policies += [list(horizon.rules(-1, tied))[-1]]
            policies += [table.solve(-table.mean(table.gain), 0.99, tied, policy)[0]]
        scores = [horizon.score(policy) for policy in policies]
        return policies[int(np.argmin(scores))], min(scores)

    def _aimed(self, horizon: Horizon) -> list[Ints]:
        """Policies for the objective. The best within a time limit has no closed form."""
        table = self.table
        policies = list(horizon.rules(1, table.tries > 0))
        gain, reward = table.mean(table.gain), table.mean(table.reward)
        once = (
            replace(table, ends=table.ends | (table.gain > 0))
            if self.estimate.mode == "any"
            else table
        )
        for share in 8, 2, 1, 0.5, 0.25, 0.1:
            policies.append(once.solve(gain, max(1 - 1 / (share * self._limit), 0.5))[0])
        # Those that mind the reward too earn more, for the same objective.
        scale = np.abs(reward).max() / max(np.abs(gain).max(), 1e-12) / (1 - self._gamma)
        for weight in 0.1, 1, 10, 1000:
            policies.append(table.solve(reward + weight * scale * gain, self._gamma)[0])
        return policies
