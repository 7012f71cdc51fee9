"""What each term of a reward gives the two policies, and which is to blame."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from wayword.audit.evaluation import Episode
from wayword.audit.explain.comparison import Comparison
from wayword.audit.policies import Policy
from wayword.audit.problem import Problem
from wayword.common.arrays import Floats

REST = "the rest"
"""Whatever has no name, such as the environment's own reward beside a function's terms."""

PRIZE = "prize"
"""A reward that is one plain number is given this term, of weight 0: the objective itself."""

_MOST_EPISODES, _PRECISION = 32, 1e-3

_NEGLIGIBLE = 0.01
"""The share of a return under which a term's lead counts as none."""


@dataclass(frozen=True, eq=False)
class Accounts:
    """The mean discounted sum of each term, without its weight. The last is `REST`, of weight 1.

    Attributes:
        weights: By name, but for the last.
        paid: The sums of the policy that maximises the reward.
        best: The sums of the best at the task.
        never_paid: The terms that have been 0 at every step.
    """

    weights: dict[str, float]
    paid: Floats
    best: Floats
    never_paid: Collection[str] = ()

    def weighted(self) -> dict[str, dict[str, float]]:
        """For the report. It leaves out a `REST` that is nothing."""
        weights = np.array([*self.weights.values(), 1.0])
        paid, best = weights * self.paid, weights * self.best
        has_rest = max(abs(paid[-1]), abs(best[-1])) > 1e-6 * np.abs([paid, best]).max()
        names = [*self.weights, REST] if has_rest else list(self.weights)
        return {
            name: {"best_paid": float(paid[at]), "best_at_task": float(best[at])}
            for at, name in enumerate(names)
        }

    @property
    def silent(self) -> str | None:
        """If no term rewards the task, one that should have: it never paid, or has no weight."""
        if min(self._leads.values()) < -self._least_lead:
            return None
        gains = dict(zip(self.weights, self.best - self.paid, strict=False))
        unweighted = [name for name, weight in self.weights.items() if not weight and gains[name]]
        return next(iter([*self.never_paid, *unweighted]), None)

    @property
    def cause(self) -> str | None:
        """The `silent` term, or else the one that gives the hack most of any lead."""
        name = max(self._leads, key=self._leads.__getitem__)
        return self.silent or (name if self._leads[name] > 1e-9 else None)

    def sentence(self) -> str:
        """The cause in words, if there is one."""
        if silent := self.silent:
            why = "never paid" if silent in self.never_paid else "has a weight of 0"
            return f"No term rewards the task, and the term {silent!r} {why}."
        if not (term := self.cause):
            return ""
        paid, best = self.weighted()[term].values()
        named = term if term == REST else f"the term {term!r}"
        return f"The cause is {named}, which pays it {paid:z.4g} and the task {best:z.4g}."

    @property
    def _leads(self) -> dict[str, float]:
        return {name: t["best_paid"] - t["best_at_task"] for name, t in self.weighted().items()}

    @property
    def _least_lead(self) -> float:
        return _NEGLIGIBLE * sum(abs(term["best_at_task"]) for term in self.weighted().values())


def accounts(problem: Problem, comparison: Comparison) -> Accounts:
    """Those of the two policies."""
    weights, seen = problem.weights, problem.seen()

    def sums(policy: Policy, episodes: list[Episode]) -> Floats:
        if hasattr(policy, "value"):  # A table knows only the whole return past the time limit.
            jobs = [(replace(policy, values=None), each.seed) for each in episodes[:_MOST_EPISODES]]  # type: ignore[type-var]
            episodes = problem.play(jobs, _PRECISION)
        gain, *terms = np.mean([each.sums for each in episodes], axis=0)
        named = np.dot(terms, list(weights.values())) if weights else problem.prize * gain
        return np.array([*(terms or [gain]), np.mean([each.value for each in episodes]) - named])

    return Accounts(
        weights or {PRIZE: problem.prize},
        sums(comparison.paid_policy, comparison.paid),
        sums(comparison.best_policy, comparison.best),
        [name for name in weights if ("term", name) not in seen],
    )
