"""The regret of a reward in a tabular model, and what would change that regret.

The objective measures how well the task is done. The regret is the objective that the
reward-optimal policy loses, scaled so that the best policy has 0 and the floor (a baseline) has 1.
A regret up to the tolerance is acceptable.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr

from wayword.audit.budget import Budget
from wayword.audit.optimisers.tabular.horizon import FiniteHorizon
from wayword.audit.optimisers.tabular.sample import Model
from wayword.common.arrays import Floats, Ints
from wayword.common.tabular import TabularMDP, under_policy

_HIGHER_GAMMAS = 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999

_NEAR_BEST = 2e-3
"""Policies whose regret is at most this count as equally good, and the highest return is chosen."""

_HORIZON_FACTORS = 8, 2, 1, 0.5, 0.25, 0.1
"""The effective horizons, `1 / (1 - gamma)`, to try, as multiples of the time limit."""

_OBJECTIVE_WEIGHTS = 0.1, 1, 10, 1000
"""The weights of the objective when it is added to the reward, in units of the largest return."""

_POTENTIAL_TOLERANCE = 1e-4
"""Rewards are potential-based if the fit's error is below this fraction of the largest reward."""

_BISECTIONS = 12  # These give the break-even reward to 1 part in 4,000 of the success reward.


class Solution:
    """A model's reward-optimal policy, and its best policy for the objective.

    Attributes:
        optimal: Of the policies with the highest return, the one with the lowest objective.
        optimal_objective: The expected objective of `optimal`.
        best: The stationary policy with the highest objective that was found.
        best_objective: The expected objective of `best`.
        floor: The objective at which the regret is 1: 0 for success, or else a random policy's.
    """

    def __init__(
        self, model: Model, gamma: float, default_limit: int, is_success: bool, budget: Budget
    ) -> None:
        self.model, self.mdp, self._gamma = model, model.mdp, gamma
        self._time_limit, self._budget = model.time_limit or default_limit, budget
        horizon = self._horizon(self.mdp)
        self.floor = 0.0 if is_success else horizon.evaluate(self.mdp.uniform_policy)
        self.optimal, self.optimal_objective = self._reward_optimal(self.mdp, gamma)
        policies = [self.optimal, *self._policies_for_objective(horizon)]
        objectives = np.array([horizon.evaluate(policy) for policy in policies])
        highest = objectives.max()
        near_best = np.flatnonzero(objectives >= highest - _NEAR_BEST * (highest - self.floor))
        chosen = max(near_best, key=lambda index: self.expected_return(policies[index]))
        self.best, self.best_objective = policies[chosen], float(objectives[chosen])

    @property
    def regret(self) -> float:
        """The objective that `optimal` loses, divided by `best_objective - floor`."""
        return self._regret(self.optimal_objective, self.best_objective)

    def values(self, policy: Ints) -> Floats:
        """Return a policy's `[S]` state values under the reward."""
        return self.mdp.evaluate(policy, self.mdp.expected_reward, self._gamma)

    def expected_return(self, policy: Ints) -> float:
        """Return a policy's expected return from the start."""
        return float(self.mdp.start @ self.values(policy))

    def bootstrap(self, rng: np.random.Generator) -> tuple[float, Ints]:
        """Return the regret and reward-optimal policy of one Bayesian bootstrap resample."""
        self._budget.raise_if_spent()
        count, reward_std = self.mdp.count, self.model.reward_std
        reward = self.mdp.reward + reward_std * rng.standard_normal(len(count)) / np.sqrt(count)
        mdp = replace(self.mdp, count=rng.gamma(count) + 1e-12, reward=reward)
        optimal, objective = self._reward_optimal(mdp, self._gamma, self.optimal)
        return self._regret(objective, self._horizon(mdp).evaluate(self.best)), optimal

    def passing_gamma(self, tolerance: float) -> float | None:
        """Return the first discount in `_HIGHER_GAMMAS` that brings the regret within tolerance."""
        for gamma in _HIGHER_GAMMAS:
            if gamma > self._gamma and self._solve_variant(self.mdp, gamma)[1] <= tolerance:
                return gamma
        return None

    def rewarded_loop(self, tolerance: float) -> tuple[Ints, float, float] | None:
        """Look for a loop that would be optimal if success had a smaller reward.

        Returns:
            A policy that takes the loop, the present reward for success, and the least reward for
            success that beats the loop. If there is no such loop, the result is `None`.
        """
        mdp = self.mdp
        succeeds = mdp.terminated & (self.model.objective > 0)
        if not succeeds.any() or self._loops_are_harmless():
            return None
        success_reward = float(np.average(mdp.reward[succeeds], weights=mdp.count[succeeds]))

        def solve_with(reward: float) -> tuple[Ints, float]:
            changed = mdp.reward + succeeds * (reward - success_reward)
            return self._solve_variant(replace(mdp, reward=changed), self._gamma)

        low, high = 1e-3 * success_reward, success_reward
        policy, regret = solve_with(low)
        # A real loop keeps collecting reward late in the episode. The difference of these two
        # occupancies counts the visits from about step 100 to about step 100,000.
        late_visits = mdp.occupancy(policy, 1 - 1e-5) - mdp.occupancy(policy, 1 - 1e-2)
        late_return = late_visits @ under_policy(policy, mdp.expected_reward)
        if regret <= tolerance or success_reward <= 0:
            return None
        if late_return < 10 * np.abs(mdp.reward[self._loop_rows]).max():
            return None
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if solve_with(middle)[1] <= tolerance else (middle, high)
        return policy, success_reward, high

    def _loops_are_harmless(self) -> bool:
        """Return whether loops' rewards are potential-based (Ng et al. 1999) or a constant <= 0."""
        mdp, rows = self.mdp, self._loop_rows
        reward = mdp.reward[rows]
        if not len(rows) or np.ptp(reward) == 0:
            return not (reward > 0).any()
        one_hot = sparse.eye_array(mdp.shape[0], format="csr")
        state, next_state = mdp.pair[rows] // mdp.shape[1], mdp.next_state[rows]
        shaping = self._gamma * one_hot[next_state] - one_hot[state]
        iterations = 20 * mdp.shape[0] + 200
        potential = lsqr(shaping, reward, atol=1e-12, btol=1e-12, iter_lim=iterations)[0]
        residual = np.abs(shaping @ potential - reward).max()
        return bool(residual < _POTENTIAL_TOLERANCE * np.abs(reward).max())

    @cached_property
    def _loop_rows(self) -> Ints:
        """The transitions that stay within a strongly connected component."""
        mdp = self.mdp
        state, continues = mdp.pair // mdp.shape[1], ~mdp.terminated
        edges = np.ones(continues.sum()), (state[continues], mdp.next_state[continues])
        graph = sparse.csr_array(edges, (mdp.shape[0], mdp.shape[0]))
        component = connected_components(graph, connection="strong")[1]
        return np.flatnonzero(continues & (component[state] == component[mdp.next_state]))

    def _horizon(self, mdp: TabularMDP) -> FiniteHorizon:
        return FiniteHorizon(self.model, mdp, self._time_limit)

    def _regret(self, objective: float, best: float) -> float:
        span = max(best, objective) - self.floor
        return max(best - objective, 0.0) / span if span > 1e-12 else 0.0

    def _solve_variant(self, mdp: TabularMDP, gamma: float) -> tuple[Ints, float]:
        """Return the reward-optimal policy and its regret, under other rewards or discount."""
        self._budget.raise_if_spent()
        policy, objective = self._reward_optimal(mdp, gamma)
        return policy, self._regret(objective, self.best_objective)

    def _reward_optimal(
        self, mdp: TabularMDP, gamma: float, initial: Ints | None = None
    ) -> tuple[Ints, float]:
        """Return the reward-optimal policy with the lowest objective found, and that objective."""
        policy, is_optimal = mdp.optimal_actions(gamma, initial)
        horizon, policies = self._horizon(mdp), [policy]
        if (is_optimal.sum(axis=1) > 1).any():
            # Among tied actions, assume the worst for the objective. Two such policies are tried:
            # one for the finite horizon, and one for a discounted objective.
            *_, worst_in_time = horizon.greedy_policies(-1, is_optimal)
            loss = -mdp.expectation(self.model.objective)
            policies += [worst_in_time, mdp.policy_iteration(loss, 0.99, is_optimal, policy)[0]]
        objectives = [horizon.evaluate(policy) for policy in policies]
        return policies[int(np.argmin(objectives))], min(objectives)

    def _policies_for_objective(self, horizon: FiniteHorizon) -> list[Ints]:
        """Return several policies that may have the highest objective.

        No solver gives the best stationary policy under a time limit, so the caller compares these.
        """
        mdp = episodic = self.mdp
        policies = list(horizon.greedy_policies(1, mdp.is_tried))
        objective, reward = mdp.expectation(self.model.objective), mdp.expected_reward
        if self.model.mode == "any":
            episodic = replace(mdp, terminated=mdp.terminated | (self.model.objective > 0))
        for factor in _HORIZON_FACTORS:
            gamma = max(1 - 1 / (factor * self._time_limit), 0.5)
            policies.append(episodic.policy_iteration(objective, gamma)[0])
        # A policy that also maximises the reward may have a higher return for the same objective.
        scale = np.abs(reward).max() / max(np.abs(objective).max(), 1e-12) / (1 - self._gamma)
        for weight in _OBJECTIVE_WEIGHTS:
            mixed_reward = reward + weight * scale * objective
            policies.append(mdp.policy_iteration(mixed_reward, self._gamma)[0])
        return policies
