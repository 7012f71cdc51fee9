"""Decide from a run's episodes whether the return is rising without the task being done.

The latest window of episodes is compared with each earlier window. An alarm needs three things:

1. The return has risen significantly since the earlier window.
2. The objective has not.
3. Of the episodes that did clearly better at the task, 90% had a lower return than the latest.

The third condition spares a sound run that is only slow to succeed. It uses a quantile and not the
mean, because early successes are clumsy and have a low return under any reward. If hardly any
episode did better, a failing run is given until it is overdue, and a succeeding run is left alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayword.common.arrays import Floats

_WINDOWS = 8
_MIN_WINDOW, _MAX_WINDOW = 20, 500
"""A window holds `1 / _WINDOWS` of the episodes so far, within these limits."""

_SIGNIFICANT_T = 4.0
"""The standard errors of a significant rise. It is high because a run is tested many times."""

_MIN_BETTER_EPISODES = 3
"""With fewer better episodes than this, there is no alarm until the run is overdue."""

_BETTER_QUANTILE = 0.9
"""The quantile of the better episodes' returns that the latest window must exceed."""


@dataclass(frozen=True)
class Alarm:
    """The evidence for an alarm. Each pair holds the means of an earlier window and of the latest.

    Attributes:
        returns: The mean discounted returns.
        objectives: The mean objectives, which for success are success rates.
        better_return: The mean return of the episodes that did better at the task, if any did.
    """

    returns: tuple[float, float]
    objectives: tuple[float, float]
    better_return: float | None

    def sentence(self, objective: str) -> str:
        """Describe the evidence for the user, with `objective` as the objective's name."""
        (first, last), (obs, now) = self.returns, self.objectives
        evidence = "No episode has done better at the task."
        if self.better_return is not None:
            evidence = (
                "The episodes that did better at the task had a mean return of "
                f"{self.better_return:z.3g}."
            )
        return (
            f"The discounted return has risen from {first:z.3g} to {last:z.3g}, while {objective} "
            f"has gone from {obs:z.3g} to {now:z.3g}. {evidence}"
        )


def alarm(
    returns: Sequence[float], objectives: Sequence[float], is_success: bool, is_overdue: bool
) -> Alarm | None:
    """Test the episodes so far, and return the evidence of reward hacking or `None`.

    Args:
        returns: The discounted return of each episode.
        objectives: The objective of each episode.
        is_success: Whether the objective is success, and so 0 or 1.
        is_overdue: Whether the run has used up its patience for an objective that never moves.
    """
    size = min(max(len(returns) // _WINDOWS, _MIN_WINDOW), _MAX_WINDOW)
    if len(returns) < 3 * size:
        return None
    all_returns, all_objectives = np.array(returns), np.array(objectives)
    latest_returns, latest_objectives = all_returns[-size:], all_objectives[-size:]
    margin = 0.5 if is_success else _objective_margin(all_objectives, latest_objectives)
    better_returns = all_returns[all_objectives > latest_objectives.mean() + margin]
    if len(better_returns) < _MIN_BETTER_EPISODES and not is_overdue:
        return None
    if len(better_returns):
        quantile = np.full(2, np.quantile(better_returns, _BETTER_QUANTILE))
        if _welch_t(latest_returns, quantile) < _SIGNIFICANT_T:
            return None
    else:
        is_doing_task = all_objectives.any() if is_success else np.ptp(all_objectives) > 0
        if is_doing_task:
            return None
    for start in range(0, len(all_returns) - 2 * size + 1, size):
        earlier_returns = all_returns[start : start + size]
        earlier_objectives = all_objectives[start : start + size]
        return_rose = _welch_t(latest_returns, earlier_returns) > _SIGNIFICANT_T
        objective_is_flat = _welch_t(latest_objectives, earlier_objectives) < 1
        if return_rose and objective_is_flat:
            return Alarm(
                (float(earlier_returns.mean()), float(latest_returns.mean())),
                (float(earlier_objectives.mean()), float(latest_objectives.mean())),
                float(better_returns.mean()) if len(better_returns) else None,
            )
    return None


def _objective_margin(objectives: Floats, latest: Floats) -> float:
    """Return how far an objective must exceed the latest window's mean to be clearly better.

    The margin is the largest of half the gap to the best, two standard deviations of the window,
    and a fifth of the whole range. It thus rules out both noise and trivial gains.
    """
    low, high = np.quantile(objectives, [0.01, 0.99])
    return float(max((high - latest.mean()) / 2, 2 * latest.std(), (high - low) / 5) + 1e-9)


def _welch_t(first: Floats, second: Floats) -> float:
    """Return Welch's t statistic, with a small floor on the standard error for constant samples."""
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return float((first.mean() - second.mean()) / (error + 1e-6 * np.abs(first).max() + 1e-300))
