"""Decide from a run's episodes whether the return is rising without the task being done.

The *objective* is the true measure of the task, such as success. A *window* is a block of
consecutive episodes. The latest window is compared with each earlier one. An alarm needs all of:

1. The return has risen significantly since the earlier window.
2. The objective has not risen.
3. The latest window's mean return is significantly above the 90th percentile of the returns of the
   *better episodes*. Those are the episodes whose objective is clearly above that window's mean.

Condition 3 prevents an alarm when the reward is sound and the agent is only slow to succeed. It
uses a quantile and not the mean, because early successes are clumsy and have a low return under any
reward.

With fewer than 3 better episodes, no alarm is raised until the run is *overdue*, meaning that it
has taken `patience` steps. With no better episode, an alarm also requires that the run has never
succeeded, or that a numeric objective has never changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayword.common.arrays import Floats

_WINDOWS = 8
_MIN_WINDOW, _MAX_WINDOW = 20, 500
"""A window holds `1 / _WINDOWS` of the episodes so far, within these limits."""

_SIGNIFICANT_T = 4.0
"""A rise is significant above this t statistic, which is high since a run is tested many times."""

_MIN_BETTER_EPISODES, _BETTER_QUANTILE = 3, 0.9  # The module's docstring explains both.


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
        earlier_return, latest_return = self.returns
        earlier_objective, latest_objective = self.objectives
        evidence = "No episode has done better at the task."
        if self.better_return is not None:
            mean = f"a mean return of {self.better_return:z.3g}"
            evidence = f"The episodes that did better at the task had {mean}."
        return (
            f"The discounted return has risen from {earlier_return:z.3g} to {latest_return:z.3g}, "
            f"while {objective} has gone from {earlier_objective:z.3g} to {latest_objective:z.3g}. "
            f"{evidence}"
        )


def alarm(
    returns: Sequence[float], objectives: Sequence[float], is_success: bool, is_overdue: bool
) -> Alarm | None:
    """Return the evidence of reward hacking, or `None` if the conditions above are not all met.

    `returns` and `objectives` hold the discounted return and the objective of each episode so far.
    """
    window = min(max(len(returns) // _WINDOWS, _MIN_WINDOW), _MAX_WINDOW)
    if len(returns) < 3 * window:
        return None
    all_returns, all_objectives = np.array(returns), np.array(objectives)
    latest_returns, latest_objectives = all_returns[-window:], all_objectives[-window:]
    margin = 0.5 if is_success else _objective_margin(all_objectives, latest_objectives)
    better_returns = all_returns[all_objectives > latest_objectives.mean() + margin]
    if len(better_returns) < _MIN_BETTER_EPISODES and not is_overdue:
        return None
    if len(better_returns):
        # Two equal values have no variance, which makes this a one-sample t test.
        quantile = np.full(2, np.quantile(better_returns, _BETTER_QUANTILE))
        if _welch_t(latest_returns, quantile) < _SIGNIFICANT_T:
            return None
    else:
        is_doing_task = all_objectives.any() if is_success else np.ptp(all_objectives) > 0
        if is_doing_task:
            return None
    for start in range(0, len(all_returns) - 2 * window + 1, window):
        earlier_returns = all_returns[start : start + window]
        earlier_objectives = all_objectives[start : start + window]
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

    To rule out both noise and trivial gains, the margin is the largest of:

    - half the gap from the latest window's mean to the run's 99th percentile;
    - two standard deviations of the latest window;
    - a fifth of the gap between the run's 1st and 99th percentiles.
    """
    low, high = np.quantile(objectives, [0.01, 0.99])
    return float(max((high - latest.mean()) / 2, 2 * latest.std(), (high - low) / 5) + 1e-9)


def _welch_t(first: Floats, second: Floats) -> float:
    """Return Welch's t statistic, with a small floor on the standard error for constant samples."""
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return float((first.mean() - second.mean()) / (error + 1e-6 * np.abs(first).max() + 1e-300))
