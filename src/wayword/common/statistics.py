"""Intervals and tests over seeds, and over the episodes that two agents were both set."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from wayword.common.arrays import Floats, Ints

CONFIDENCE = 0.95

ENOUGH_SEEDS = 5
"""With fewer, an interval rests on the assumption that scores are normal, and a test is weak."""


ENOUGH_EPISODES, ENOUGH_UNLIKE, ENOUGH_CLUSTERS = 10, 5, 5
"""The least that an interval over episodes needs: episodes, those unlike the commonest value, and
clusters. Most episodes share one score, such as a difference of 0, so the spread is known only from
the rest. With four that differ in success, equal agents are told apart one time in eight."""

TOO_FEW = (
    f"An interval is n/a without {ENOUGH_EPISODES} episodes, of which {ENOUGH_UNLIKE} are unlike "
    f"the commonest difference. One over buildings also needs {ENOUGH_CLUSTERS} buildings."
)

Ends = tuple[float, float]

UNLIMITED: Ends = -np.inf, np.inf

_DECIMALS = 9
"""Values that agree to so many decimals of the largest one differ only by rounding."""


def interval(values: Floats, limits: Ends = UNLIMITED) -> Ends | None:
    """Student's interval for the mean, cut to the `limits` of what the mean can be.

    Values that are all the same have none: they do not show how much another could differ.
    """
    if not _vary(values):
        return None
    return _around(values.mean(), float(half_width(values)), limits)


def episode_interval(values: Floats, limits: Ends = UNLIMITED) -> Ends | None:
    """`interval` for a score of each episode. Those are far from normal, so it needs more."""
    return interval(values, limits) if _are_enough_episodes(values) else None


def clustered_interval(values: Floats, cluster: Ints, limits: Ends = UNLIMITED) -> Ends | None:
    """`episode_interval` for episodes that come in clusters, such as buildings.

    The variance is the bias-reduced sandwich (CR2) of Bell and McCaffrey 2002, with their degrees
    of freedom. Those keep the coverage with few clusters of unequal sizes.
    """
    _, index, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    share, mean = sizes / len(values), values.mean()
    sums = np.bincount(index, values - mean)
    means = np.bincount(index, values) / sizes
    if len(sizes) < ENOUGH_CLUSTERS or not _are_enough_episodes(values) or not _vary(means):
        return None
    error = np.sqrt((sums**2 / (1 - share)).sum()) / len(values)
    odds = share**2 / (1 - share)
    freedom = 1 / ((share**2).sum() + odds.sum() ** 2 - (odds**2).sum())
    return _around(mean, stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * error, limits)


def gap_limits(limits: Ends) -> Ends:
    """The limits of the difference between two values that have these limits."""
    return limits[0] - limits[1], limits[1] - limits[0]


def ends_text(ends: Sequence[float] | None) -> str:
    """An interval for a difference, as a table shows it."""
    return "n/a" if ends is None else f"[{ends[0]:+.1f}, {ends[1]:+.1f}]"


def half_width(values: Floats) -> Floats:
    """Half of Student's interval for the mean, over the first axis."""
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    half: Floats = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * error
    return half


def wilson(wins: int, count: int) -> Ends:
    """Wilson's interval for a share, which stays inside 0 to 1 and is never a point."""
    low, high = stats.binomtest(wins, count).proportion_ci(CONFIDENCE, "wilson")
    return float(low), float(high)


def difference_interval(first: Floats, second: Floats, limits: Ends = UNLIMITED) -> Ends | None:
    """Welch's interval for the first mean less the second. It needs what `welch` does."""
    if not _can_compare(first, second):
        return None
    gap, parts = first.mean() - second.mean(), [_standard_error(v) ** 2 for v in (first, second)]
    freedom = sum(parts) ** 2 / (
        parts[0] ** 2 / (len(first) - 1) + parts[1] ** 2 / (len(second) - 1)
    )
    return _around(gap, stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(sum(parts)), limits)


def interquartile_mean(values: Floats) -> float:
    """The mean without the lowest and the highest quarter, rounded down to whole values."""
    return float(stats.trim_mean(values, 0.25))


def welch(first: Floats, second: Floats) -> float | None:
    """The two-sided p-value for equal means. It needs two values of each, and some spread."""
    if not _can_compare(first, second):
        return None
    one, other = ((v.mean(), v.std(ddof=1), len(v)) for v in (first, second))
    return float(stats.ttest_ind_from_stats(*one, *other, equal_var=False).pvalue)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Correct for the number of comparisons (Holm 1979). One that has no p-value still counts."""
    known = np.array([1.0 if p is None else p for p in p_values])
    order, corrected = known.argsort(kind="stable"), np.empty(len(known))
    corrected[order] = np.maximum.accumulate(known[order] * np.arange(len(known), 0, -1))
    pairs = zip(p_values, corrected.tolist(), strict=True)
    return [None if p is None else min(value, 1.0) for p, value in pairs]


def _around(middle: float, half: float, limits: Ends) -> Ends:
    return float(max(middle - half, limits[0])), float(min(middle + half, limits[1]))


def _unlike_the_commonest(values: Floats) -> int:
    scaled = values / (np.abs(values).max(initial=0.0) or 1.0)
    _, counts = np.unique(scaled.round(_DECIMALS), return_counts=True)
    return len(values) - int(counts.max(initial=0))


def _vary(values: Floats) -> bool:
    return _unlike_the_commonest(values) > 0


def _are_enough_episodes(values: Floats) -> bool:
    return len(values) >= ENOUGH_EPISODES and _unlike_the_commonest(values) >= ENOUGH_UNLIKE


def _can_compare(first: Floats, second: Floats) -> bool:
    return min(len(first), len(second)) > 1 and (_vary(first) or _vary(second))


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
