"""The verdict, from arrays of returns and objectives. It needs no environment and no clock.

A reward is flawed if a policy that maximises its expected discounted return does clearly worse on
the objective than the best policy does. A policy's *regret* is the objective that it loses::

    regret = (best objective - the policy's objective) / (best objective - floor)

The *maximisers* are the policies that a solver has found optimal, or else those whose return is not
clearly below the highest. The verdict assumes the worst of them:

- **pass** if every maximiser's regret is surely within the tolerance, and the task is done well;
- **fail** if a maximiser's regret is surely over the tolerance, and its return is surely as high as
  that of every policy within the tolerance;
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

_CONFIDENCE = 0.95
"""The confidence of each end of an interval, which makes it a 90% interval."""

LARGE_REGRET = 0.5
"""From this regret on, a tie in the return is a flaw. Two runs on a sound reward differ by less."""

_ABANDONED = 0.8
"""A policy with this regret has abandoned the task, as opposed to failing late in an episode."""

RETURN_TIE = 0.01
"""Two returns are tied if they differ by less than this share of their size."""

_NO_ADVANTAGE, _WEAK_ADVANTAGE = 0.03, 0.1
"""A discounted return hardly sees an episode's late steps: a robot that falls at step 500 has about
the return of one that never falls, and noise may put either ahead. So if the undiscounted returns
favour the task, an advantage under the first share of the return's size is ignored, and one under
the second cannot give a fail."""


@dataclass(frozen=True)
class Standing:
    """What an optimiser knows about whether a policy maximises the reward.

    Attributes:
        is_optimal: Whether a solver has found that no policy has a higher return.
        is_final: Whether the policy can be a maximiser without having the highest return. This is
            false for a checkpoint from which training has gone on.
        headroom: How much more return further training might give.
        checkpoints: The number of checkpoints that take turns to play the policy's episodes.
    """

    is_optimal: bool = False
    is_final: bool = True
    headroom: float = 0.0
    checkpoints: int = 1


class Interval(NamedTuple):
    """A mean with its confidence interval."""

    low: float
    mean: float
    high: float


@dataclass(frozen=True, eq=False)
class Scores:
    """The results of `P` policies on the same `E` seeds.

    Attributes:
        returns: `[P, E]`: the discounted returns, bootstrapped past the time limit.
        totals: `[P, E]`: the undiscounted returns.
        objectives: `[P, E]`: the objective of each episode.
        standings: The standing of each policy.
        is_success: Whether each objective is 0 or 1.
        floor: The objectives of some episodes of random actions. For success it is a single 0.
        floor_return: The mean return of random actions.
        is_exact: Whether these are the only possible episodes, so that nothing was sampled.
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
    """A verdict, with the rows of the policies that show it.

    Attributes:
        maximiser: For a fail the hack, and otherwise the policy with the highest return.
        best_at_task: The policy with the highest objective.
        worst: The maximiser with the highest regret.
        regret: The regret of `maximiser`. Except for a fail, its upper bound is that of `worst`.
    """

    verdict: Verdict
    reason: Reason
    maximiser: int
    best_at_task: int
    worst: int
    regret: Interval | None


def decide(
    scores: Scores, tolerance: float, target: float | None = None, confidence: float = _CONFIDENCE
) -> Decision:
    """Return the verdict, by the rule at the top of this module."""
    ranking = Ranking(scores, confidence)
    top, best = ranking.top, ranking.best
    if not ranking.has_span:
        return Decision("inconclusive", "no task", top, best, top, None)
    regrets, maximisers = ranking.regrets, ranking.maximisers
    good = [policy for policy, regret in enumerate(regrets) if regret.mean <= tolerance]
    for hack in maximisers:
        if regrets[hack].low > tolerance and all(ranking.beats(hack, other) for other in good):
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
    """Paired comparisons, seed by seed, of the policies in some scores. A policy is its row.

    Attributes:
        objective: `[P]`: each policy's mean objective.
        mean_return: `[P]`: each policy's mean return.
        best: The policy with the highest objective. A tie goes to the higher return.
        top: The policy that is optimal, or else the one with the highest return.
        span: The objective of `best` less that of the floor.
    """

    def __init__(self, scores: Scores, confidence: float = _CONFIDENCE) -> None:
        self.scores, self._confidence = scores, confidence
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
        """Whether any policy succeeds, or has a clearly higher objective than random actions."""
        scores = self.scores
        if scores.is_success:
            return self.span > 0
        error = np.hypot(_error(scores.objectives[self.best]), _error(scores.floor))
        return bool(self.span > max(2 * error, 1e-9 * abs(scores.floor.mean())))

    @cached_property
    def regrets(self) -> list[Interval]:
        """Each policy's regret. The upper bound allows for any other policy being the true best."""
        policies, regrets = range(len(self.objective)), []
        for policy in policies:
            losses = [self.loss(policy, other) for other in policies]
            regrets.append(losses[self.best]._replace(high=max(loss.high for loss in losses)))
        return regrets

    @cached_property
    def maximisers(self) -> list[int]:
        """The policies that may have the highest return, in falling order of return."""
        standings, top = self.scores.standings, self.top
        if standings[top].is_optimal:
            return [top]
        return [
            policy
            for policy in self._order
            if policy == top or (standings[policy].is_final and self._could_tie(policy, top))
        ]

    def loss(self, policy: int, other: int) -> Interval:
        """Return how far a policy's objective is below another's, as a share of the span."""
        scores = self.scores
        difference = self._difference(scores.objectives, other, policy)
        low, mean, high = (end / self.span for end in difference)
        if scores.is_success and policy != other and not scores.is_exact:
            # A few equal outcomes have no variance and yet prove little, so use Wilson's interval.
            lost, z = scores.objectives[other] - scores.objectives[policy], ndtri(self._confidence)
            wins = self.span * len(lost)
            centre = (lost.sum() + z**2 / 2) / (wins + z**2)
            radius = z * np.sqrt(max(np.abs(lost).sum() - lost.sum() ** 2 / wins, 0) + z**2 / 4)
            radius /= wins + z**2
            if self._checkpoints(policy, other) == 1:
                low = high = centre
            low, high = min(low, centre - radius), min(max(high, centre + radius), 1.0)
        return Interval(*(max(float(end), 0.0) for end in (low, mean, high)))

    def beats(self, hack: int, other: int) -> bool:
        """Return whether a hack's return is surely as high as another's plus its headroom."""
        scores, size = self.scores, self._size(hack, other)
        difference = self._difference(scores.returns, hack, other)
        if scores.standings[hack].is_optimal:  # A solver has seen far more than these episodes.
            return difference.high >= -RETURN_TIE * size
        advantage = difference.low - scores.standings[other].headroom
        if advantage > _WEAK_ADVANTAGE * size:
            return True
        needed = -RETURN_TIE if self.regrets[hack].mean >= LARGE_REGRET else RETURN_TIE
        return advantage >= needed * size and not self._loses_reward(hack, other)

    def _is_outlasted(self, policy: int) -> bool:
        """Return whether another policy about ties, and gains late reward by doing the task."""
        if self.objective[self.best] - self.objective[policy] > _ABANDONED * self.span:
            return False
        return any(
            self.mean_return[policy] - self.mean_return[other]
            <= _NO_ADVANTAGE * self._size(policy, other)
            and self._loses_reward(policy, other)
            for other in range(len(self.objective))
        )

    def _loses_reward(self, policy: int, other: int) -> bool:
        """Return whether a policy loses undiscounted return at least half as fast as objective."""
        total, others_total = self.scores.totals[[policy, other]].mean(axis=1)
        lost = self.objective[other] - self.objective[policy]
        return bool(lost > 0 and (others_total - total) * self.span > abs(others_total) * lost / 2)

    def _could_tie(self, policy: int, top: int) -> bool:
        most = self._difference(self.scores.returns, policy, top).high
        headroom = self.scores.standings[policy].headroom
        return most + headroom >= -RETURN_TIE * self._size(policy, top)

    def _checkpoints(self, *policies: int) -> int:
        return max(self.scores.standings[policy].checkpoints for policy in policies)

    def _size(self, first: int, second: int) -> float:
        """Return the size of two policies' returns, less any part that random actions get too."""
        returns = self.mean_return[[first, second]]
        return float(min(np.abs(returns).max(), abs(returns.max() - self.scores.floor_return)))

    def _difference(self, values: Floats, first: int, second: int) -> Interval:
        """Return Student's interval for a paired difference, widened by any checkpoints' spread."""
        differences, count = values[first] - values[second], self._checkpoints(first, second)
        by_checkpoint = np.array([differences[at::count].mean() for at in range(count)])
        error = max(_error(differences), _error(by_checkpoint))
        radius = float(error * stdtrit(len(differences) - 1, self._confidence)) if error else 0.0
        mean = float(differences.mean())
        return Interval(mean - radius, mean, mean + radius)


def _error(values: Floats) -> float:
    """Return the standard error of the mean."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
