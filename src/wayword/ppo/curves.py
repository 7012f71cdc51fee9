"""Summary statistics of a learning curve. A *win* is an episode that ends in success."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from wayword.common.arrays import Ints

RECENT = 100
"""The number of episodes in each running mean."""


def area_under_wins(win_steps: Ints, budget: int, cap: int) -> float:
    """Return the area under the curve (AUC) of cumulative wins, given the step of each win.

    It is the mean of `min(wins so far, cap) / cap` over the steps 1 to `budget`.
    """
    counted = np.sort(win_steps[win_steps <= budget])[:cap]
    return float((budget - counted + 1).sum() / budget / cap)


def first_reaching(rows: Iterable[Mapping[str, float]], key: str, level: float) -> int | None:
    """Return the `step` of the first row with `row[key] >= level`, or `None` if there is none."""
    return next((int(row["step"]) for row in rows if row[key] >= level), None)


def headline(summary: Mapping[str, Any]) -> str:
    """Summarise a training run in one line: its wins, or its return if the task reports no wins."""
    if not summary["episodes"]:
        return "no episode has ended"
    episodes, wins = summary["episodes"], summary["wins"]
    recent = min(episodes, RECENT)
    if wins is None:
        return (
            f"return {summary['final_environment_reward']:.4g} over the last {recent} of "
            f"{episodes} episodes; the task reports no wins"
        )
    rate, auc = summary["final_win_rate"], summary["auc"]
    return f"{wins} wins in {episodes} episodes, {rate:.0%} of the last {recent}; AUC {auc:.3f}"
