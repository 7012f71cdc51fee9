"""Test whether a feature predicts an outcome, by leave-one-out likelihood.

The tabular optimiser uses this test to find hidden variables that a state needs in order to be
Markov. A feature is a candidate variable, and the clock is the step number within the episode.
"""

from typing import Any

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints

_MIN_EVIDENCE = 12.0
"""The least rise in a group's log-likelihood, in nats, that counts as evidence for a feature."""

_MAX_STEPS = 60_000  # Only the latest steps are tested, to limit the computation.


class DependenceTest:
    """A test of whether a feature predicts an outcome within groups of otherwise equal steps.

    Args:
        group: `[steps]`: an integer that is equal for steps that look the same without the feature.
        outcome: `[steps]`: the discrete value to be predicted.
        included: `[steps]`: the steps that the test uses.
        for_clock: `[steps]`: the steps that count when the feature is the clock.

    Attributes:
        rows: The indices of the included steps in whose group the outcome varies.
    """

    def __init__(self, group: Ints, outcome: Any, included: Bools, for_clock: Bools) -> None:
        group, outcome = dense_codes(group), dense_codes(outcome)
        distinct = np.unique(pair_codes(group, outcome)[included], return_index=True)[1]
        varies = np.bincount(group[included][distinct], minlength=group.max() + 1) > 1
        self.rows = np.flatnonzero(varies[group] & included)[-_MAX_STEPS:]
        self._group, self._outcome = group[self.rows], outcome[self.rows]
        self._for_clock = for_clock[self.rows]
        # By noise alone, the largest gain among n groups is about 1.5 log n. Require twice that.
        self._threshold = max(_MIN_EVIDENCE, 3 * np.log(1 + varies.sum()))
        if len(self.rows):
            # The outcome's smoothed frequency among the other steps of its group.
            same_outcome = _frequencies(pair_codes(self._group, self._outcome))
            self._prior = (same_outcome - 0.75) / (_frequencies(self._group) - 0.5)

    def evidence(self, feature: Any, is_clock: bool) -> float:
        """Return the log-likelihood gain from `feature`, in excess of a threshold for each group.

        Each outcome is predicted from the other steps that share its group and feature value.
        """
        if not len(self.rows):
            return 0.0
        subgroup = dense_codes(pair_codes(self._group, feature[self.rows]))
        matching_others = _frequencies(pair_codes(subgroup, self._outcome)) - 1
        likelihood = (matching_others + self._prior) / _frequencies(subgroup)
        log_ratio = np.log(likelihood / self._prior) * (self._for_clock if is_clock else 1)
        return float(np.maximum(np.bincount(self._group, log_ratio) - self._threshold, 0).sum())


def is_above_midrange(group: Ints, values: Floats, included: Bools | slice = slice(None)) -> Bools:
    """Return whether each value is in the upper half of its group's range of included values."""
    low, high = np.full(group.max() + 1, 1e300), np.full(group.max() + 1, -1e300)
    np.minimum.at(low, group[included], values[included])
    np.maximum.at(high, group[included], values[included])
    return np.asarray(values > ((low + high) / 2 + 1e-9 * np.abs(high))[group])


def pair_codes(first: Ints, second: Any) -> Ints:
    """Return one integer for each pair of non-negative integers, equal only for equal pairs."""
    return np.asarray(first * (int(second.max()) + 1) + second)


def dense_codes(values: Any) -> Ints:
    """Return each value's index among the sorted distinct values."""
    return np.unique(values, return_inverse=True)[1]


def _frequencies(values: Ints) -> Ints:
    """Return, for each item, how many items have its value."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]
