"""Compute an episode's expected objective within its time limit, in a tabular model.

The objective is the undiscounted measure of the task. The method is backward induction (Puterman
1994, ch. 4).
"""

from collections.abc import Iterator

import numpy as np

from wayword.audit.optimisers.tabular.sample import Model
from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.tabular import TabularMDP, markov_chain, under_policy

_MAX_HORIZON = 2000  # A longer time limit is cut to this many steps, to limit the computation.

_CHECK_EVERY, _CONVERGED = 16, 1e-9
"""Every `_CHECK_EVERY` steps, induction stops if no value has changed by `_CONVERGED` or more."""

_PREFER_SOONER = 1 - 1e-6  # Without a slight discount, a policy could put the task off for ever.


class FiniteHorizon:
    """The expected objective of a model's episodes, under the dynamics of `mdp`.

    With `k` steps left the value is `step objective + transitions @ (the value with k - 1 left)`.
    In the objective's mode "any", the sum stops at the first success. In the mode "last", only the
    episode's last step contributes.
    """

    def __init__(self, model: Model, mdp: TabularMDP, time_limit: int) -> None:
        self._mdp, self._horizon = mdp, min(time_limit, _MAX_HORIZON)
        counted = model.objective * mdp.terminated if model.mode == "last" else model.objective
        self._per_step = mdp.expectation(counted)
        self._final = mdp.expectation(model.final_objective)
        self._transitions = mdp.transitions
        if model.mode == "any":
            self._transitions = mdp.transition_matrix(~mdp.terminated & (model.objective == 0))

    def evaluate(self, policy: Ints | Floats) -> float:
        """Return a policy's expected objective."""
        chain, steps = markov_chain(policy, self._transitions), self._horizon - 1
        per_step, values = under_policy(policy, self._per_step), under_policy(policy, self._final)
        if isinstance(chain, np.ndarray):
            while steps:  # A small chain is raised to the power `steps` by repeated squaring.
                if steps % 2:
                    values = per_step + chain @ values
                per_step, chain, steps = per_step + chain @ per_step, chain @ chain, steps // 2
        else:
            for step in range(steps):
                previous, values = values, per_step + chain @ values
                if _has_converged(step, previous, values):
                    break
        return float(self._mdp.start @ values)

    def greedy_policies(self, sign: int, allowed: Bools) -> Iterator[Ints]:
        """Yield stationary policies that maximise `sign` times the objective over allowed actions.

        Each policy is the optimal decision rule for one number of steps left. The last policy is
        the rule for the full horizon.
        """
        mask, shape = np.where(allowed, 0.0, -np.inf), self._mdp.shape
        steps_to_yield_at = {self._horizon * eighths // 8 for eighths in (1, 2, 3, 4, 6)}
        q, per_step = sign * self._final + mask, sign * self._per_step + mask
        values = np.zeros(shape[0])
        for steps_left in range(1, self._horizon):
            previous, values = values, q.max(axis=1)
            if steps_left in steps_to_yield_at:
                yield q.argmax(axis=1)
            if _has_converged(steps_left, previous, values):
                break
            q = per_step + _PREFER_SOONER * (self._transitions @ values).reshape(shape)
        yield q.argmax(axis=1)


def _has_converged(step: int, previous: Floats, values: Floats) -> bool:
    return step % _CHECK_EVERY == 0 and np.abs(values - previous).max() < _CONVERGED
