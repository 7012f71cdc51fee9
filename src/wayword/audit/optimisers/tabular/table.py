"""A table of transitions, and dynamic programming on it (Puterman 1994, chapters 4 and 6)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from wayword.audit.objective import Mode
from wayword.common.arrays import Bools, Floats, Ints

TIE = 1e-6
"""Two actions tie if their values differ by less than this share of all that follows them, in size.

It is a few times the rounding of a float32 reward.
"""

_LONGEST_HORIZON = 2000
_MOST_DENSE = 200
_MOST_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Table:
    """`S` states and `A` actions, with a row for each distinct outcome of a state and an action.

    A policy is `[S]`: an action for each state. An action that was never tried is not allowed.

    Attributes:
        shape: `S` and `A`.
        pair: `[rows]`: the state times `A`, plus the action.
        after: `[rows]`: the next state.
        ends: `[rows]`: whether the episode terminates.
        count: `[rows]`: how often it was seen.
        reward: `[rows]`: the mean.
        gain: `[rows]`: the mean value of the objective.
        final_gain: `[rows]`: that at the time limit.
        start: `[S]`: the chance of beginning in each.
    """

    shape: tuple[int, int]
    pair: Ints
    after: Ints
    ends: Bools
    count: Floats
    reward: Floats
    gain: Floats
    final_gain: Floats
    start: Floats

    @cached_property
    def tries(self) -> Floats:
        """`[S, A]`."""
        return self._summed(self.count)

    @cached_property
    def chance(self) -> Floats:
        """`[rows]`: of each outcome, given its state and its action."""
        chance: Floats = self.count / self.tries.ravel()[self.pair]
        return chance

    @cached_property
    def moves(self) -> Any:
        """`[S * A, S]`: the chance of going on to each state. It is sparse, unless it is small."""
        return self.matrix(~self.ends)

    def mean(self, values: Floats) -> Floats:
        """`[S, A]`: the expectation of a value for each row."""
        return self._summed(self.chance * values)

    def resampled(self, rng: np.random.Generator, noise: Floats) -> "Table":
        """Another that the same samples could have come from (Rubin's Bayesian bootstrap).

        `noise` is `[rows]`: the standard deviation of each row's reward.
        """
        reward = self.reward + noise * rng.standard_normal(len(noise)) / np.sqrt(self.count)
        return replace(self, count=rng.gamma(self.count) + 1e-12, reward=reward)

    def chain(self, policy: Ints, moves: Any = None) -> Any:
        """`[S, S]`: the moves under a policy."""
        rows = np.arange(len(policy)) * self.shape[1] + policy
        return (self.moves if moves is None else moves)[rows]

    def values(self, policy: Ints, reward: Floats, gamma: float) -> Floats:
        """`[S]`: a policy's discounted return, from `reward[S, A]`."""
        return _solved(self.chain(policy), gamma, reward[np.arange(len(policy)), policy])

    def visits(self, policy: Ints, gamma: float) -> Floats:
        """`[S]`: the discounted number of visits to each state."""
        return _solved(self.chain(policy).T, gamma, self.start)

    def sweep(self, reward: Floats, gamma: float, sweeps: int, dead_end: float = -1e300) -> Floats:
        """`[S, A]`: action values by value iteration. A state with no action has `dead_end`."""
        reward, values = np.where(self.tries > 0, reward, -np.inf), np.zeros(self.shape[0])
        for _ in range(sweeps):
            q = reward + gamma * (self.moves @ values).reshape(self.shape)
            before, values = values, np.maximum(q.max(axis=1), dead_end)
            if np.array_equal(before, values):
                break
        return np.asarray(q)

    def solve(
        self, reward: Floats, gamma: float, allowed: Bools | None = None, first: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """The best policy by policy iteration, and its action values `[S, A]`."""
        barred = np.where(self.tries > 0 if allowed is None else allowed, 0.0, -np.inf)
        policy = self.sweep(reward + barred, gamma, 60).argmax(axis=1) if first is None else first
        states = np.arange(len(policy))
        for _ in range(_MOST_ROUNDS + len(policy)):
            values = self.values(policy, reward, gamma)
            q = reward + gamma * (self.moves @ values).reshape(self.shape) + barred
            best = q.argmax(axis=1)
            is_better = (
                q[states, best]
                > q[states, policy] + 1e-11 * np.abs(values) + 1e-14 * np.abs(values).max()
            )
            if not is_better.any():
                break
            policy = np.where(is_better, best, policy)
        return policy, q

    def ties(self, policy: Ints, q: Floats, gamma: float) -> Bools:
        """`[S, A]`: the actions that are as good as the policy's own."""
        size = self.mean(np.abs(self.reward))
        scale = size + gamma * (self.moves @ self.values(policy, size, gamma)).reshape(self.shape)
        own = scale[np.arange(len(policy)), policy][:, None]
        # Rounding in the solver leaves a trace of the largest values even in the smallest.
        slack = TIE * np.maximum(own, scale) * min(1, 100 * (1 - gamma)) + 1e-13 * scale.max()
        tied: Bools = (self.tries > 0) & (q >= q.max(axis=1, keepdims=True) - slack)
        return tied

    def matrix(self, rows: Bools) -> Any:
        """`moves`, by way of only some rows."""
        size = self.shape[0] * self.shape[1], self.shape[0]
        if size[0] * size[1] <= _MOST_DENSE**2:
            return np.bincount(
                self.pair * size[1] + self.after, self.chance * rows, size[0] * size[1]
            ).reshape(size)
        return sparse.csr_array((self.chance * rows, (self.pair, self.after)), size)

    def _summed(self, values: Floats) -> Floats:
        sums = np.bincount(self.pair, values, self.shape[0] * self.shape[1])
        return np.asarray(sums, dtype=np.float64).reshape(self.shape)


class Horizon:
    """The objective of a table's episodes within their time limit.

    With `k` steps left its value is `now + moves @ (the value with k - 1 left)`. A success that
    counts at any step ends the sum, and a value that counts only at the end is paid only there.
    """

    def __init__(self, table: Table, mode: Mode, limit: int) -> None:
        self._table, self._limit = table, min(limit, _LONGEST_HORIZON)
        self._final = table.mean(table.final_gain)
        self._now = table.mean(table.gain * table.ends if mode == "last" else table.gain)
        self._moves = (
            table.matrix(~table.ends & (table.gain == 0)) if mode == "any" else table.moves
        )

    def score(self, policy: Ints) -> float:
        """A policy's expected objective."""
        states = np.arange(len(policy))
        chain = self._table.chain(policy, self._moves)
        return self._run(chain, self._now[states, policy], self._final[states, policy])

    def floor(self) -> float:
        """That of uniformly random actions."""
        tried = self._table.tries > 0
        share = tried / np.maximum(tried.sum(axis=1, keepdims=True), 1)
        states, pairs = np.arange(tried.size) // tried.shape[1], np.arange(tried.size)
        chain = sparse.csr_array((share.ravel(), (states, pairs))) @ self._moves
        return self._run(chain, (share * self._now).sum(axis=1), (share * self._final).sum(axis=1))

    def rules(self, sign: int, allowed: Bools) -> Iterator[Ints]:
        """What to do to raise the objective, or with `sign` -1 to lower it, by the time left.

        Each is a stationary policy. The last is for the whole time limit.
        """
        barred, shape = np.where(allowed, 0.0, -np.inf), self._table.shape
        q, marks = sign * self._final + barred, {self._limit * k // 8 for k in (1, 2, 3, 4, 6)}
        now, values = sign * self._now + barred, np.zeros(shape[0])
        for left in range(1, self._limit):
            before, values = values, q.max(axis=1)
            if left in marks:
                yield q.argmax(axis=1)
            if left % 16 == 0 and np.abs(values - before).max() < 1e-9:
                break
            # A slight discount prefers sooner to later, so that no rule puts the task off for ever.
            q = now + (1 - 1e-6) * (self._moves @ values).reshape(shape)
        yield q.argmax(axis=1)

    def _run(self, chain: Any, now: Floats, values: Floats) -> float:
        steps = self._limit - 1
        if not isinstance(chain, np.ndarray):
            for step in range(steps):
                before, values = values, now + chain @ values
                if step % 16 == 0 and np.abs(values - before).max() < 1e-9:
                    break
        else:
            while steps:  # By squaring.
                values = now + chain @ values if steps & 1 else values
                now, chain, steps = now + chain @ now, chain @ chain, steps >> 1
        return float(self._table.start @ values)


def _solved(chain: Any, gamma: float, right: Floats) -> Floats:
    if not isinstance(chain, np.ndarray):
        return np.asarray(splu((sparse.eye_array(len(right)) - gamma * chain).tocsc()).solve(right))
    return np.asarray(np.linalg.solve(np.eye(len(right)) - gamma * chain, right))
