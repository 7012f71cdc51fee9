"""Decide whether a reward passes its audit, from arrays of returns and objectives.

The *objective* measures how well an episode did the task: it is success or any number. The *floor*
is the objective's baseline: 0 for success, and otherwise the mean under random actions.

A reward is flawed if a policy that maximises its expected discounted return does clearly worse on
the objective than the best policy does. A policy's *regret* is the objective that it loses::

    regret = (best objective - the policy's objective) / (best objective - floor)

If a solver has found a policy optimal, that policy is the only *maximiser*. Otherwise every policy
whose return is not significantly below the highest is a maximiser. The verdict is:

- **pass** if every maximiser's regret is within the tolerance, and any target objective is reached;
- **fail** if one maximiser, the *hack*, has a regret over the tolerance, and a return at least as
  high as that of every policy whose regret is within the tolerance;
- **inconclusive** otherwise.

The comparisons of regrets and of returns must hold across their confidence intervals.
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
"""Why a verdict is inconclusive, or "" if it is not.

- "no task": no policy does the task.
- "regret": the regret's confidence interval contains the tolerance.
- "returns": it is unclear whether a good policy or a bad one has the higher return.
- "target": the policy with the highest return does not reach the target objective.
"""

_CONFIDENCE = 0.95
"""The one-sided confidence level. The two-sided interval is therefore a 90% interval."""

LARGE_REGRET = 0.5
"""If a policy has at least this regret, the reward fails even if that policy's return only ties
with a good policy's. The regrets of two training runs on a sound reward differ by less than
this."""

_ABANDONED_REGRET = 0.8
"""A policy whose regret is above this has abandoned the task, and not just failed near the end."""

RETURN_TIE = 0.01
"""Two returns are tied if they differ by less than this fraction of their magnitude."""

_NO_ADVANTAGE, _WEAK_ADVANTAGE = 0.03, 0.1
"""Thresholds on a policy's lead in discounted return, as fractions of the return's magnitude.

Late steps hardly affect a discounted return. A robot that falls at step 500 has about the same
return as one that never falls, so noise may put either ahead. If the undiscounted returns favour
the policy that does the task, the other policy's lead is therefore treated as follows:

- under `_NO_ADVANTAGE`, the lead is ignored;
- under `_WEAK_ADVANTAGE`, the lead is not enough to give the verdict `fail`.
"""


@dataclass(frozen=True)
class Standing:
    """What the search knows about whether a policy maximises the reward.

    Attributes:
        is_optimal: Whether a solver has found that no policy has a higher return.
        is_final: False for an intermediate checkpoint of a training run. Such a checkpoint counts
            as a maximiser only if it has the highest return of all.
        headroom: An estimate of how much further training could raise the return.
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
        is_success: Whether the objective is success, so that every value is 0 or 1.
        floor: The objectives of some episodes of random actions. For success it is a single 0.
        floor_return: The mean return of random actions.
        is_exact: Whether these are the only possible episodes, so that there is no sampling error.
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
    """A verdict, with the policies that show it. Each policy is a row index into `Scores`.

    Attributes:
        maximiser: The hack after a `fail`, and otherwise the policy with the highest return.
        worst: The maximiser with the highest regret.
        regret: The regret of `maximiser`. Unless the verdict is `fail`, the upper bound is taken
            from the regret of `worst`.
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
    maximiser, best = ranking.best_at_reward, ranking.best_at_task
    if not ranking.beats_floor:
        return Decision("inconclusive", "no task", maximiser, best, maximiser, None)
    regrets, maximisers = ranking.regrets, ranking.maximisers
    good = [policy for policy, regret in enumerate(regrets) if regret.mean <= tolerance]
    for hack in maximisers:
        if regrets[hack].low > tolerance and all(ranking.beats(hack, other) for other in good):
            return Decision("fail", "", hack, best, hack, ranking.objective_loss(hack, best))
    worst = max(maximisers, key=lambda policy: regrets[policy].high)
    reason: Reason = ""
    if regrets[worst].high > tolerance:
        reason = "returns" if regrets[worst].low > tolerance else "regret"
    elif target is not None and ranking.objective[maximiser] < target:
        reason = "target"
    regret = regrets[maximiser]._replace(high=regrets[worst].high)
    return Decision("inconclusive" if reason else "pass", reason, maximiser, best, worst, regret)


class Ranking:
    """Compares policies on paired seeds. Each policy is a row index into `Scores`.

    Attributes:
        objective: `[P]`: each policy's mean objective.
        mean_return: `[P]`: each policy's mean return.
        best_at_task: The policy with the highest objective. A tie goes to the higher return.
        best_at_reward: The policy that a solver found optimal. If there is none, it is the policy
            with the highest return, ignoring any whose return hides a late failure.
        span: The highest mean objective minus the floor, which is the denominator of a regret.
    """

    def __init__(self, scores: Scores, confidence: float = _CONFIDENCE) -> None:
        self.scores, self._confidence = scores, confidence
        self.objective = scores.objectives.mean(axis=1)
        self.mean_return = scores.returns.mean(axis=1)
        self.best_at_task = int(np.lexsort((self.mean_return, self.objective))[-1])
        self.span = float(self.objective[self.best_at_task] - scores.floor.mean())
        is_optimal = [standing.is_optimal for standing in scores.standings]
        order = np.lexsort((self.objective, self.mean_return, is_optimal))[::-1].tolist()
        self._order: list[int] = [x for x in order if is_optimal[x] or not self._fails_late(x)]
        self.best_at_reward = self._order[0]

    @property
    def beats_floor(self) -> bool:
        """Whether any policy succeeds, or has a clearly higher objective than random actions."""
        scores = self.scores
        if scores.is_success:
            return self.span > 0
        best_objectives = scores.objectives[self.best_at_task]
        error = np.hypot(_standard_error(best_objectives), _standard_error(scores.floor))
        return bool(self.span > max(2 * error, 1e-9 * abs(scores.floor.mean())))

    @cached_property
    def regrets(self) -> list[Interval]:
        """Each policy's regret. The upper bound allows for any other policy being the true best."""
        policies, regrets = range(len(self.objective)), []
        for policy in policies:
            losses = [self.objective_loss(policy, other) for other in policies]
            upper_bound = max(loss.high for loss in losses)
            regrets.append(losses[self.best_at_task]._replace(high=upper_bound))
        return regrets

    @property
    def reward_regret(self) -> Interval:
        """The regret of `best_at_reward`."""
        return self.regrets[self.best_at_reward]

    @cached_property
    def maximisers(self) -> list[int]:
        """The policies that may have the highest return, in falling order of return."""
        standings, (maximiser, *others) = self.scores.standings, self._order
        if standings[maximiser].is_optimal:
            return [maximiser]
        return [
            maximiser,
            *(x for x in others if standings[x].is_final and self._could_tie(x, maximiser)),
        ]

    def objective_loss(self, policy: int, other: int) -> Interval:
        """Return the objective of `other` minus that of `policy`, divided by `span`."""
        scores = self.scores
        difference = self._difference(scores.objectives, other, policy)
        low, mean, high = (end / self.span for end in difference)
        if scores.is_success and policy != other and not scores.is_exact:
            # A few identical outcomes have zero variance, so a t-interval would have zero width.
            # The Wilson score interval does not.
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
        """Return whether a hack's return is at least as high as another policy could reach.

        The other policy is credited with its `headroom`, and sampling error is allowed for.
        """
        scores, size = self.scores, self._return_scale(hack, other)
        difference = self._difference(scores.returns, hack, other)
        if scores.standings[hack].is_optimal:  # A solver has seen far more than these episodes.
            return difference.high >= -RETURN_TIE * size
        advantage = difference.low - scores.standings[other].headroom
        if advantage > _WEAK_ADVANTAGE * size:
            return True
        needed_lead = -RETURN_TIE if self.regrets[hack].mean >= LARGE_REGRET else RETURN_TIE
        return advantage >= needed_lead * size and not self._has_lower_total(hack, other)

    def _fails_late(self, policy: int) -> bool:
        """Return whether a policy's discounted return hides a failure late in the episode.

        It does if another policy has almost as high a discounted return, a higher objective and
        a clearly higher undiscounted return.
        """
        if (
            self.objective[self.best_at_task] - self.objective[policy]
            > _ABANDONED_REGRET * self.span
        ):
            return False
        return any(
            self.mean_return[policy] - self.mean_return[other]
            <= _NO_ADVANTAGE * self._return_scale(policy, other)
            and self._has_lower_total(policy, other)
            for other in range(len(self.objective))
        )

    def _has_lower_total(self, policy: int, other: int) -> bool:
        """Return whether `policy` has a lower objective and undiscounted return than `other`.

        Its loss of undiscounted return, as a fraction of `other`'s, must be more than half its loss
        of objective, as a fraction of `span`.
        """
        total, others_total = self.scores.totals[[policy, other]].mean(axis=1)
        lost = self.objective[other] - self.objective[policy]
        return bool(lost > 0 and (others_total - total) * self.span > abs(others_total) * lost / 2)

    def _could_tie(self, policy: int, maximiser: int) -> bool:
        upper_bound = self._difference(self.scores.returns, policy, maximiser).high
        headroom = self.scores.standings[policy].headroom
        return upper_bound + headroom >= -RETURN_TIE * self._return_scale(policy, maximiser)

    def _checkpoints(self, *policies: int) -> int:
        return max(self.scores.standings[policy].checkpoints for policy in policies)

    def _return_scale(self, first: int, second: int) -> float:
        """Return the scale against which a difference between two policies' returns is judged.

        It is the smaller of two numbers: the larger absolute return, and the distance between the
        higher return and the return of random actions.
        """
        returns = self.mean_return[[first, second]]
        return float(min(np.abs(returns).max(), abs(returns.max() - self.scores.floor_return)))

    def _difference(self, values: Floats, first: int, second: int) -> Interval:
        """Return the paired t-interval for `values[first] - values[second]`.

        The standard error is taken over episodes or over checkpoints, whichever is larger.
        """
        differences, count = values[first] - values[second], self._checkpoints(first, second)
        checkpoint_means = np.array([differences[i::count].mean() for i in range(count)])
        error = max(_standard_error(differences), _standard_error(checkpoint_means))
        radius = float(error * stdtrit(len(differences) - 1, self._confidence)) if error else 0.0
        mean = float(differences.mean())
        return Interval(mean - radius, mean, mean + radius)


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
