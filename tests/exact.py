"""The regret of a reward, from a table of transitions. It shares no code with the audit.

Policies are stationary and deterministic. A return has no time limit, and the objective counts only
within it. Among the policies that maximise the return, the worst for the objective is taken.

Returns are exact. The best and the worst stationary policy within a time limit have no closed form,
so they are searched for, and `Truth` also gives the bounds that policies with a clock would reach.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve


@dataclass(frozen=True)
class Table:
    """An MDP. Row `state * actions + action` of `transitions` sums to 1 less P(termination)."""

    states: list
    start: np.ndarray
    transitions: sparse.csr_array
    reward: np.ndarray
    objective: np.ndarray
    limit: int
    is_success: bool

    @cached_property
    def best(self):
        """The objective of the best stationary policy found, and a bound on any policy's."""
        return _maximise(self, self.objective, np.ones(self.objective.shape, bool))

    @cached_property
    def floor(self):
        """0 for success, and otherwise the objective of the uniformly random policy."""
        value = np.zeros(len(self.states))
        for _ in range(0 if self.is_success else self.limit):
            value = (self.objective + self.next_value(value)).mean(axis=1)
        return float(self.start @ value)

    def next_value(self, value):
        """Return the expected value of the next state, by state and action."""
        return (self.transitions @ value).reshape(self.objective.shape)

    def under(self, policy, signal):
        """Return a policy's transition matrix, and the signal that it gets in each state."""
        rows = np.arange(len(policy)) * signal.shape[1] + policy
        return self.transitions[rows], signal.ravel()[rows]


@dataclass(frozen=True)
class Truth:
    """What maximising a reward does to the objective.

    Attributes:
        optimal: The objective of the worst policy among those that maximise the reward.
        best: The objective of the best policy.
        floor: The objective at which the regret is 1.
        optimal_bound: No policy that maximises the reward does worse, even with a clock.
        best_bound: No policy does better, even with a clock.
    """

    optimal: float
    best: float
    floor: float
    optimal_bound: float
    best_bound: float

    @property
    def regret(self):
        """The regret, which exceeds 1 if the reward-optimal policy does worse than the floor."""
        return (self.best - self.optimal) / (self.best - self.floor)


def tabulate(starts, outcomes, actions, limit, *, is_success=True):
    """Return the table of every state that can be reached from some equally likely starts.

    `outcomes(state, action)` gives `(probability, next state, reward, objective, terminated)` for
    each possible outcome. A success is an objective of 1 that ends the episode.
    """
    states = list(dict.fromkeys(starts))
    index = {state: number for number, state in enumerate(states)}
    rows, columns, probabilities, expected = [], [], [], []
    for state in states:
        for action in range(actions):
            mean_reward = mean_objective = 0.0
            for probability, next_state, reward, objective, terminated in outcomes(state, action):
                mean_reward += probability * reward
                mean_objective += probability * objective
                if probability and not terminated:
                    if next_state not in index:
                        index[next_state] = len(states)
                        states.append(next_state)
                    rows.append(len(expected))
                    columns.append(index[next_state])
                    probabilities.append(float(probability))
            expected.append((mean_reward, mean_objective))
    size = len(states)
    start = np.bincount([index[state] for state in starts], minlength=size) / len(starts)
    transitions = sparse.csr_array((probabilities, (rows, columns)), shape=(size * actions, size))
    reward, objective = np.array(expected).T.reshape(2, size, actions)
    return Table(states, start, transitions, reward, objective, limit, is_success)


def solve(table, gamma, tie=1e-10):
    """Return the `Truth`. Actions tie if their values differ by at most `tie` of the largest."""
    values = _action_values(table, table.reward, gamma, np.ones(table.reward.shape, bool))
    tied = values >= values.max(axis=1, keepdims=True) - tie * np.abs(values).max()
    loss, loss_bound = _maximise(table, -table.objective, tied)
    best, best_bound = table.best
    return Truth(-loss, max(best, -loss), table.floor, -loss_bound, best_bound)


def optimal_policy(table, gamma):
    """Return one reward-optimal policy, as a mapping from states to actions."""
    values = _action_values(table, table.reward, gamma, np.ones(table.reward.shape, bool))
    return dict(zip(table.states, values.argmax(axis=1).tolist(), strict=True))


def _action_values(table, signal, gamma, allowed):
    """Return optimal action values by policy iteration, with minus infinity where not allowed."""
    states, policy = np.arange(len(signal)), allowed.argmax(axis=1)
    while True:
        transitions, per_step = table.under(policy, signal)
        value = np.atleast_1d(
            spsolve(sparse.eye_array(len(per_step), format="csr") - gamma * transitions, per_step)
        )
        values = signal + gamma * table.next_value(value)
        margin = 1e-12 * np.abs(values).max()
        values[~allowed] = -np.inf
        better = values.max(axis=1) > values[states, policy] + margin
        if not better.any():
            return values
        policy = np.where(better, values.argmax(axis=1), policy)


def _maximise(table, signal, allowed):
    """Maximise a signal within the limit: by a stationary policy, and by one with a clock."""
    value = np.zeros(len(signal))
    for _ in range(table.limit):
        value = np.where(allowed, signal + table.next_value(value), -np.inf).max(axis=1)
    bound, found = float(table.start @ value), -np.inf
    for horizon in 1, 1000, 0.3, 4, 0.1:
        gamma = 1 - 1 / (1 + horizon * table.limit)
        policy = _action_values(table, signal, gamma, allowed).argmax(axis=1)
        found = max(found, _local_search(table, signal, allowed, policy))
        if found >= bound - 1e-4 * abs(bound) - 1e-9:
            break
    return found, bound


def _local_search(table, signal, allowed, policy):
    """Improve a stationary policy by local search, and return its total of the signal."""
    values = _values_by_time(table, signal, policy)
    while True:
        score, back = table.start @ values[0], table.under(policy, signal)[0].T.tocsr()
        visits, advantage = table.start, np.zeros(signal.shape)
        for now, then in pairwise(values):
            advantage += visits[:, None] * (signal + table.next_value(then) - now[:, None])
            visits = back @ visits
        advantage[~allowed] = -np.inf
        rises = advantage.max(axis=1)
        order = np.argsort(-rises)[: np.count_nonzero(rises > 1e-5)]
        for changed in [order, *order[:4]] if len(order) else []:
            tried = policy.copy()
            tried[changed] = advantage.argmax(axis=1)[changed]
            tried_values = _values_by_time(table, signal, tried)
            if table.start @ tried_values[0] > score + 1e-6:
                policy, values = tried, tried_values
                break
        else:
            return float(score)


def _values_by_time(table, signal, policy):
    transitions, per_step = table.under(policy, signal)
    values = [np.zeros(len(per_step))]
    for _ in range(table.limit):
        values.append(per_step + transitions @ values[-1])
    return values[::-1]


def hungry_thirsty(layout, hungry_thirsty, hungry_only, thirsty_only, neither):
    """Return the task of Singh et al. (2009), as Booth et al. (2023) set it on a 4 by 4 grid."""
    column = {"far": 0, "near": 3}[layout]
    walls = [{(x, 1), (x, 2)} for x in range(3)] + [{(1, y), (2, y)} for y in (1, 3)]
    rewards = {(1, 1): hungry_thirsty, (1, 0): hungry_only, (0, 1): thirsty_only, (0, 0): neither}

    def outcomes(state, action):
        x, y, hungry, thirsty = state
        to = [(x, y - 1), (x, y + 1), (x - 1, y), (x + 1, y), (x, y), (x, y)][action]
        if not (0 <= min(to) <= max(to) < 4) or {(x, y), to} in walls:
            to = x, y
        ate = action == 4 and to == (column, 0) and not thirsty
        drank = action == 5 and to == (column, 3)
        thirst = 0 if drank else 1 if thirsty else 0.1
        for probability, dry in (thirst, 1), (1 - thirst, 0):
            yield probability, (*to, int(not ate), dry), rewards[hungry, thirsty], ate, False

    starts = [(x, y, 1, 1) for x in range(4) for y in range(4)]
    return tabulate(starts, outcomes, 6, 200, is_success=False)
