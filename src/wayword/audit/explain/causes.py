"""Find which named term of a reward is to blame for a failed audit.

Two policies are compared term by term: the *hack*, which maximises the reward without doing the
task, and the policy that is best at the task.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wayword.audit.evaluation import Episode, play
from wayword.audit.explain.comparison import Comparison
from wayword.audit.policies import Policy, ValuedPolicy
from wayword.audit.problem import Problem
from wayword.common.arrays import Floats

REST = "the rest"
"""The label for the part of a reward that is in no named term, such as the environment's own reward
when a function's terms are added to it."""

BONUS = "bonus"
"""The name of a stand-in term for a reward that has no named terms. Its value is the objective and
its weight starts at 0, so fitting that weight finds a bonus for doing the task."""

_MAX_EPISODES, _PRECISION = 32, 1e-3
"""To split a tabular policy's return into terms, at most `_MAX_EPISODES` episodes are replayed,
each until `gamma ** step` has fallen to `_PRECISION`."""

_NEGLIGIBLE = 0.01
"""A term counts as rewarding the task only if it gives the best policy at the task more than it
gives the hack, by over this share of the size of the best policy's return."""


@dataclass(frozen=True, eq=False)
class TermSums:
    """Two policies' mean discounted sums of each term, before it is weighted.

    Attributes:
        maximiser: `[terms + 1]`: the sums of the policy that maximises the reward. The last is
            that of `REST`, whose weight is 1.
        best: `[terms + 1]`: the sums of the best policy at the task.
        zero_terms: The terms that have been 0 at every step.
    """

    weights: dict[str, float]
    maximiser: Floats
    best: Floats
    zero_terms: Collection[str] = ()

    def weighted(self) -> dict[str, dict[str, float]]:
        """Return the report's `terms`. `REST` is left out if it is 0 for both policies."""
        sums = np.array([self.maximiser, self.best]) * [*self.weights.values(), 1.0]
        has_rest = np.abs(sums[:, -1]).max() > 1e-6 * np.abs(sums).max()
        names = [*self.weights, REST] if has_rest else self.weights
        return {
            name: {"best_paid": maximiser, "best_at_task": best}
            for name, (maximiser, best) in zip(names, sums.T.tolist(), strict=False)
        }

    @property
    def missing_term(self) -> str | None:
        """The term that probably should have rewarded the task, if no term does.

        Such a term is always 0, or differs between the policies but has a weight of 0.
        """
        size = sum(abs(term["best_at_task"]) for term in self.weighted().values())
        if min(self._hack_advantages.values()) < -_NEGLIGIBLE * size:
            return None
        differs = dict(zip(self.weights, self.best != self.maximiser, strict=False))
        unweighted = [name for name, weight in self.weights.items() if not weight and differs[name]]
        return next(iter([*self.zero_terms, *unweighted]), None)

    @property
    def cause(self) -> str | None:
        """The `missing_term`, or else the term that favours the hack most, if any does."""
        name, advantage = max(self._hack_advantages.items(), key=lambda item: item[1])
        return self.missing_term or (name if advantage > 1e-9 else None)

    def sentence(self) -> str:
        """Return the cause in words, or "" if there is none."""
        if missing := self.missing_term:
            why = "is always 0" if missing in self.zero_terms else "has a weight of 0"
            return f"No term rewards the task, and the term {missing!r} {why}."
        if not (term := self.cause):
            return ""
        hack, best = self.weighted()[term].values()
        named = term if term == REST else f"the term {term!r}"
        return f"The cause is {named}, which gives the hack {hack:z.4g} and the task {best:z.4g}."

    @property
    def _hack_advantages(self) -> dict[str, float]:
        return {name: t["best_paid"] - t["best_at_task"] for name, t in self.weighted().items()}


def term_sums(problem: Problem, comparison: Comparison) -> TermSums:
    """Return the mean discounted sum of each term, for both policies of a comparison."""

    def sums(policy: Policy, episodes: list[Episode]) -> Floats:
        # A value function is not split into terms, so play the steps past the time limit instead.
        if problem.env and isinstance(policy, ValuedPolicy):
            seeds = [each.seed for each in episodes[:_MAX_EPISODES]]
            episodes = [play(problem.env, policy, s, _PRECISION, uses_value=False) for s in seeds]
        return mean_sums(problem, episodes)

    return TermSums(
        problem.weights or {BONUS: problem.bonus},
        sums(comparison.maximiser, comparison.maximiser_episodes),
        sums(comparison.best, comparison.best_episodes),
        problem.zero_terms,
    )


def mean_sums(problem: Problem, episodes: Sequence[Episode]) -> Floats:
    """Return `[terms + 1]`: the mean discounted sum of each unweighted term, and then of `REST`.

    If the reward has no named terms, `BONUS` is the only term.
    """
    objective, *terms = np.mean([each.sums for each in episodes], axis=0)
    weighted = np.dot(terms, [*problem.weights.values()]) if terms else problem.bonus * objective
    rest = np.mean([each.discounted_return for each in episodes]) - weighted
    return np.array([*(terms or [objective]), rest])
