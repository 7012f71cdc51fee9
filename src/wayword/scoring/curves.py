"""Numbers that sum up a learning curve."""

from collections.abc import Iterable, Mapping

import numpy as np

from wayword.arrays import Ints


def area_under_wins(win_steps: Ints, budget: int, cap: int) -> float:
    """The mean, over the steps from 1 to `budget`, of `min(wins so far, cap) / cap`."""
    counted = np.sort(win_steps[win_steps <= budget])[:cap]
    return float((budget - counted + 1).sum() / budget / cap)


def first_reaching(rows: Iterable[Mapping[str, float]], key: str, level: float) -> int | None:
    """The `step` of the first row whose `key` is at least `level`, if any is."""
    return next((int(row["step"]) for row in rows if row[key] >= level), None)
