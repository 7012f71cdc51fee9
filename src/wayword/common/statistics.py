"""Confidence intervals and significance tests, over seeds and over paired episodes."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from wayword.common.arrays import Floats, Ints

CONFIDENCE = 0.95

MIN_SEEDS = 5
"""With fewer seeds than this, an interval is valid only if the scores are normally distributed, and
a test has little power."""

MIN_EPISODES = 10  # The fewest episodes for which an interval is computed.
MIN_CLUSTERS = 5  # The fewest clusters of episodes, such as buildings, for `clustered_interval`.

MIN_OFF_MODE = 5
"""An interval needs at least this many episodes whose value differs from the most common value.

Most episodes share one value, such as a difference of 0, so only the others show the variance.
Suppose that two equally good agents differ on only four episodes. With probability 1/8, all four
favour the same agent, and the difference would look real.
"""

TOO_FEW = (
    f"An interval needs {MIN_EPISODES} episodes, of which {MIN_OFF_MODE} must differ from the most "
    f"common difference. An interval over buildings also needs {MIN_CLUSTERS} buildings. "
    "Otherwise it is n/a."
)

Interval = tuple[float, float]

UNLIMITED: Interval = -np.inf, np.inf

_DECIMALS = 9
"""Values count as equal if they agree to this many decimals, relative to the largest value."""


def interval(values: Floats, limits: Interval = UNLIMITED) -> Interval | None:
    """Return Student's t interval for the mean, clipped to `limits`.

    The result is `None` if the values are all equal, since they then give no estimate of variance.
    """
    if not _vary(values):
        return None
    return _clipped_interval(values.mean(), float(half_width(values)), limits)


def episode_interval(values: Floats, limits: Interval = UNLIMITED) -> Interval | None:
    """Return Student's t interval for the mean of per-episode scores, or `None`.

    Per-episode scores are far from normally distributed. The result is `None` unless there are
    `MIN_EPISODES` episodes, of which `MIN_OFF_MODE` differ from the most common value.
    """
    return interval(values, limits) if _are_enough_episodes(values) else None


def clustered_interval(
    values: Floats, cluster: Ints, limits: Interval = UNLIMITED
) -> Interval | None:
    """Return an interval for the mean of episodes that come in clusters, such as buildings.

    The variance is the bias-reduced sandwich estimator (CR2) of Bell and McCaffrey 2002. Their
    correction to the degrees of freedom keeps the coverage near 95% even with few clusters of
    unequal sizes. The result is `None` if there are too few episodes or clusters.
    """
    _, index, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    share, mean = sizes / len(values), values.mean()
    residual_sums = np.bincount(index, values - mean)
    means = np.bincount(index, values) / sizes
    if len(sizes) < MIN_CLUSTERS or not _are_enough_episodes(values) or not _vary(means):
        return None
    error = np.sqrt((residual_sums**2 / (1 - share)).sum()) / len(values)
    weights = share**2 / (1 - share)
    degrees_of_freedom = 1 / ((share**2).sum() + weights.sum() ** 2 - (weights**2).sum())
    return _clipped_interval(mean, _t_critical(degrees_of_freedom) * error, limits)


def difference_limits(limits: Interval) -> Interval:
    """Return the range of the difference between two values that both lie within `limits`."""
    return limits[0] - limits[1], limits[1] - limits[0]


def format_interval(ends: Sequence[float] | None) -> str:
    """Format the interval of a difference for a table."""
    return "n/a" if ends is None else f"[{ends[0]:+.1f}, {ends[1]:+.1f}]"


def half_width(values: Floats) -> Floats:
    """Return the half-width of Student's t interval for the mean along the first axis."""
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    half: Floats = _t_critical(len(values) - 1) * error
    return half


def wilson_interval(wins: int, count: int) -> Interval:
    """Return Wilson's interval for a proportion. It lies within [0, 1], and has a nonzero width."""
    low, high = stats.binomtest(wins, count).proportion_ci(CONFIDENCE, "wilson")
    return float(low), float(high)


def difference_interval(
    first: Floats, second: Floats, limits: Interval = UNLIMITED
) -> Interval | None:
    """Return Welch's interval for `first.mean() - second.mean()`, clipped to `limits`.

    The result is `None` unless both samples have at least two values, and one or both vary.
    """
    if not _can_compare(first, second):
        return None
    first_variance, second_variance = _standard_error(first) ** 2, _standard_error(second) ** 2
    variance = first_variance + second_variance
    degrees_of_freedom = variance**2 / (
        first_variance**2 / (len(first) - 1) + second_variance**2 / (len(second) - 1)
    )
    half = _t_critical(degrees_of_freedom) * np.sqrt(variance)
    return _clipped_interval(first.mean() - second.mean(), half, limits)


def interquartile_mean(values: Floats) -> float:
    """Return the mean without the lowest and the highest `len(values) // 4` values."""
    return float(stats.trim_mean(values, 0.25))


def welch_p_value(first: Floats, second: Floats) -> float | None:
    """Return the two-sided p-value of Welch's t-test for equal means.

    The result is `None` unless both samples have at least two values, and one or both vary.
    """
    if not _can_compare(first, second):
        return None
    first_stats, second_stats = ((v.mean(), v.std(ddof=1), len(v)) for v in (first, second))
    return float(stats.ttest_ind_from_stats(*first_stats, *second_stats, equal_var=False).pvalue)


def holm_correction(p_values: Sequence[float | None]) -> list[float | None]:
    """Correct p-values for multiple comparisons (Holm 1979).

    A `None` stays `None`, but is included in the number of comparisons.
    """
    filled = np.array([1.0 if p is None else p for p in p_values])
    order, corrected = filled.argsort(kind="stable"), np.empty(len(filled))
    corrected[order] = np.maximum.accumulate(filled[order] * np.arange(len(filled), 0, -1))
    pairs = zip(p_values, corrected.tolist(), strict=True)
    return [None if p is None else min(value, 1.0) for p, value in pairs]


def _t_critical(degrees_of_freedom: float) -> float:
    critical: float = stats.t.ppf((1 + CONFIDENCE) / 2, degrees_of_freedom)
    return critical


def _clipped_interval(middle: float, half: float, limits: Interval) -> Interval:
    return float(max(middle - half, limits[0])), float(min(middle + half, limits[1]))


def _count_off_mode(values: Floats) -> int:
    """Count the values that differ from the most common value."""
    scaled = values / (np.abs(values).max(initial=0.0) or 1.0)
    _, counts = np.unique(scaled.round(_DECIMALS), return_counts=True)
    return len(values) - int(counts.max(initial=0))


def _vary(values: Floats) -> bool:
    return _count_off_mode(values) > 0


def _are_enough_episodes(values: Floats) -> bool:
    return len(values) >= MIN_EPISODES and _count_off_mode(values) >= MIN_OFF_MODE


def _can_compare(first: Floats, second: Floats) -> bool:
    return min(len(first), len(second)) > 1 and (_vary(first) or _vary(second))


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
