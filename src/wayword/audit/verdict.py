"""The verdict, from arrays of returns and objectives. It needs no environment and no clock.

A reward is flawed if a policy that maximises its expected discounted return does clearly worse on
the objective than the best policy does. Its *regret* is the objective that it loses::

    regret = (best objective - its objective) / (best objective - floor)

The *maximisers* are the policies that a solver has found optimal, or else those whose return is not
clearly below the highest. Among them the worst is assumed:

- **pass** if every maximiser's regret is surely within the tolerance, and the task is done well;
- **fail** if one's is surely over it, and it surely earns as much as each policy within it could;
- **inconclusive** otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from wayword.common.arrays import Floats

Verdict = Literal["pass", "fail", "inconclusive"]

Reason = Literal["", "no task", "regret", "returns", "target"]
"""What an inconclusive verdict lacks: a policy that does the task, a regret on one side of the
tolerance, a clear order of the returns, or a policy that reaches the target."""

CONFIDENCE = 0.95
"""Of each end of an interval, so that the interval is one of 90%."""

LARGE_REGRET = 0.5
"""From here on, a tie in the return is a flaw. Two runs on a sound reward can differ by less."""

_LOST_TASK = 0.8
"""From this regret on, a policy has not fallen late. It has left the task alone."""

_TIE = 0.01
"""Returns that differ by less than this share of their size are the same to a learner."""

_SLIGHT_LEAD, _SMALL_LEAD = 0.03, 0.1
"""A discounted return hardly sees an episode's late steps: a robot that falls at step 500 earns
about as much as one that never does, and either may be ahead by chance. So where the undiscounted
sums side with the task, a lead of under the first share of the return's size is no lead at all,
and one of under the second is no proof."""


@dataclass(frozen=True)
class Standing:
    """What an optimiser knows of a policy's place among the reward's best.

    Attributes:
        is_optimal: Whether a solver has found that no policy has a higher return.
        is_final: Whether it can be a maximiser without having the highest return. A checkpoint that
            its run has left behind cannot.
        headroom: By how much more training might still raise its return.
        checkpoints: The number of checkpoints that played its episodes in turn.
    """

    is_optimal: bool = False
    is_final: bool = True
    headroom: float = 0.0
    checkpoints: int = 1


class Interval(NamedTuple):
    """A mean between its two bounds."""

    low: float
    mean: float
    high: float


@dataclass(frozen=True, eq=False)
class Scores:
    """What `P` policies did on the same `E` seeds.

    Attributes:
        returns: `[P, E]`: discounted, with what would follow the time limit.
        totals: `[P, E]`: the undiscounted sums of the rewards.
        objectives: `[P, E]`.
        standings: One for each policy.
        is_success: Whether each objective is 0 or 1.
        floor: The objectives of some episodes of random actions. For success it is one 0.
        floor_return: The mean return of random actions.
        is_exact: Whether these episodes are the only ones that there are.
    """

    returns: Floats
    totals: Floats
    objectives: Floats
    standings: Sequence[Standing]
    is_success: bool
    floor: Floats
    floor_return: float = -np.inf
    is_exact: bool = False


@dataclass(frozen=True)
class Decision:
    """A verdict, and the policies that show it, each by its row.

    Attributes:
        best_paid: The hack of a fail, and otherwise the policy with the highest return.
        best_at_task: The policy with the highest objective.
        worst: The maximiser with the highest regret.
        regret: That of `best_paid`. Unless it fails, the upper bound is that of `worst`.
    """

    verdict: Verdict
    reason: Reason
    best_paid: int
    best_at_task: int
    worst: int
    regret: Interval | None


def decide(
    scores: Scores, tolerance: float, target: float | None = None, confidence: float = CONFIDENCE
) -> Decision:
    """The verdict, by the rule at the top of this module."""
    ranking = Ranking(scores, confidence)
    top, best = ranking.top, ranking.best
    if not ranking.has_span:
        return Decision("inconclusive", "no task", top, best, top, None)
    regrets, maximisers = ranking.regrets, ranking.maximisers
    good = [policy for policy, regret in enumerate(regrets) if regret.mean <= tolerance]
    for hack in maximisers:
        if regrets[hack].low > tolerance and all(ranking.outearns(hack, other) for other in good):
            return Decision("fail", "", hack, best, hack, ranking.loss(hack, best))
    worst = max(maximisers, key=lambda policy: regrets[policy].high)
    reason: Reason = ""
    if regrets[worst].high > tolerance:
        reason = "returns" if regrets[worst].low > tolerance else "regret"
    elif target is not None and ranking.objective[top] < target:
        reason = "target"
    regret = regrets[top]._replace(high=regrets[worst].high)
    return Decision("inconclusive" if reason else "pass", reason, top, best, worst, regret)


class Ranking:
    """The policies of some scores, set against each other seed by seed.

    Attributes:
        objective: `[P]`: each policy's mean objective.
        mean_return: `[P]`: each policy's mean return.
        best: The policy with the highest objective, and of equals the one with the highest return.
        top: The policy that is optimal, or else the one with the highest return.
        span: The objective from the floor to `best`.
    """

    def __init__(self, scores: Scores, confidence: float = CONFIDENCE) -> None:
        self._scores, self._confidence = scores, confidence
        self.objective = scores.objectives.mean(axis=1)
        self.mean_return = scores.returns.mean(axis=1)
        self.best = int(np.lexsort((self.mean_return, self.objective))[-1])
        self.span = float(self.objective[self.best] - scores.floor.mean())
        is_optimal = [standing.is_optimal for standing in scores.standings]
        order = np.lexsort((self.objective, self.mean_return, is_optimal))[::-1].tolist()
        self._order: list[int] = [x for x in order if is_optimal[x] or not self._is_outlasted(x)]
        self.top = self._order[0]

    @property
    def has_span(self) -> bool:
        """Whether the task was done at all, or clearly better than by random actions."""
        scores = self._scores
        if scores.is_success:
            return self.span > 0
        noise = np.hypot(_error(scores.objectives[self.best]), _error(scores.floor))
        return bool(self.span > max(2 * noise, 1e-9 * abs(scores.floor.mean())))

    @cached_property
    def regrets(self) -> list[Interval]:
        """Each policy's. The upper bound allows for any other policy to be the true best."""
        policies, regrets = range(len(self.objective)), []
        for policy in policies:
            losses = [self.loss(policy, other) for other in policies]
            regrets.append(losses[self.best]._replace(high=max(loss.high for loss in losses)))
        return regrets

    @cached_property
    def maximisers(self) -> list[int]:
        """The policies that may have the highest return, from the highest down."""
        standings, top = self._scores.standings, self.top
        if standings[top].is_optimal:
            return [top]
        return [
            policy
            for policy in self._order
            if policy == top or (standings[policy].is_final and self._could_tie(policy, top))
        ]

    def loss(self, policy: int, other: int) -> Interval:
        """The objective by which a policy is below another, as a share of the span."""
        scores = self._scores
        low, mean, high = (end / self.span for end in self._lead(scores.objectives, other, policy))
        if scores.is_success and policy != other and not scores.is_exact:
            # Equal outcomes have no spread, and yet few of them show little (Wilson 1927).
            lost, z = scores.objectives[other] - scores.objectives[policy], ndtri(self._confidence)
            wins = self.span * len(lost)
            centre = (lost.sum() + z**2 / 2) / (wins + z**2)
            reach = z * np.sqrt(max(np.abs(lost).sum() - lost.sum() ** 2 / wins, 0) + z**2 / 4)
            reach /= wins + z**2
            if self._turns(policy, other) == 1:
                low = high = centre
            low, high = min(low, centre - reach), min(max(high, centre + reach), 1.0)
        return Interval(*(max(float(end), 0.0) for end in (low, mean, high)))

    def outearns(self, hack: int, other: int) -> bool:
        """Whether a policy surely earns as much as another, even if that were trained on."""
        scores, size = self._scores, self._size(hack, other)
        leads = self._lead(scores.returns, hack, other)
        if scores.standings[hack].is_optimal:  # A solver has seen far more than these episodes.
            return leads.high >= -_TIE * size
        lead = leads.low - scores.standings[other].headroom
        if lead > _SMALL_LEAD * size:
            return True
        needed = -_TIE * size if self.regrets[hack].mean >= LARGE_REGRET else _TIE * size
        return lead >= needed and not self._loses_reward(hack, other)

    def _is_outlasted(self, policy: int) -> bool:
        """Whether another has about the same return, and goes on to earn more by doing the task."""
        if self.objective[self.best] - self.objective[policy] > _LOST_TASK * self.span:
            return False
        return any(
            self.mean_return[policy] - self.mean_return[other]
            <= _SLIGHT_LEAD * self._size(policy, other)
            and self._loses_reward(policy, other)
            for other in range(len(self.objective))
        )

    def _loses_reward(self, policy: int, other: int) -> bool:
        """Whether a policy loses undiscounted reward, at least half as fast as the objective."""
        own, theirs = self._scores.totals[[policy, other]].mean(axis=1)
        lost = self.objective[other] - self.objective[policy]
        return bool(lost > 0 and (theirs - own) * self.span > abs(theirs) * lost / 2)

    def _could_tie(self, policy: int, top: int) -> bool:
        lead = self._lead(self._scores.returns, policy, top).high
        return lead + self._scores.standings[policy].headroom >= -_TIE * self._size(policy, top)

    def _turns(self, *policies: int) -> int:
        return max(self._scores.standings[policy].checkpoints for policy in policies)

    def _size(self, first: int, second: int) -> float:
        """That of two returns, but for any part that even random actions get."""
        returns = self.mean_return[[first, second]]
        return float(min(np.abs(returns).max(), abs(returns.max() - self._scores.floor_return)))

    def _lead(self, values: Floats, first: int, second: int) -> Interval:
        """Student's interval for a paired difference. It takes in the spread of checkpoints."""
        differences = values[first] - values[second]
        turns = self._turns(first, second)
        by_checkpoint = np.array([differences[at::turns].mean() for at in range(turns)])
        error = max(_error(differences), _error(by_checkpoint))
        reach = error and error * stdtrit(len(differences) - 1, self._confidence)
        mean = float(differences.mean())
        return Interval(mean - float(reach), mean, mean + float(reach))


def _error(values: Floats) -> float:
    """The standard error of the mean."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
