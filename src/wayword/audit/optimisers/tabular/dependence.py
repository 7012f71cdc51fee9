"""Test whether a feature predicts an outcome, by leave-one-out likelihood."""

from typing import Any

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints

_EVIDENCE = 12.0
"""The fewest nats by which a feature must predict one group's outcomes better."""


class Dependence:
    """Whether a feature predicts an outcome, within the groups of steps in which that varies.

    Args:
        group: `[steps]`: what is already known of each.
        outcome: `[steps]`: what is to be predicted.
        counts: `[steps]`: those to look at.
        clock_counts: `[steps]`: those that the clock may claim to predict.
    """

    def __init__(self, group: Ints, outcome: Any, counts: Bools, clock_counts: Bools) -> None:
        group, outcome = numbered(group), numbered(outcome)
        cells = np.unique(joined(group, outcome)[counts], return_index=True)[1]
        varies = np.bincount(group[counts][cells], minlength=group.max() + 1) > 1
        self.rows = np.flatnonzero(varies[group] & counts)[-60_000:]
        self._group, self._outcome = group[self.rows], outcome[self.rows]
        self._clock_counts = clock_counts[self.rows]
        # The luckiest of n groups gains about 1.5 log n by chance alone.
        self._needed = max(_EVIDENCE, 3 * np.log(1 + varies.sum()))
        if len(self.rows):
            alike = _sizes(joined(self._group, self._outcome))
            self._prior = (alike - 0.75) / (_sizes(self._group) - 0.5)

    def evidence(self, feature: Any, is_clock: bool) -> float:
        """How much better each outcome is predicted from the others that share the feature's value.

        A prize that shrinks with time is left as its mean, so that the time limit stays open.
        """
        if not len(self.rows):
            return 0.0
        split = numbered(joined(self._group, feature[self.rows]))
        chance = (_sizes(joined(split, self._outcome)) - 1 + self._prior) / _sizes(split)
        gain = np.log(chance / self._prior) * (self._clock_counts if is_clock else 1)
        return float(np.maximum(np.bincount(self._group, gain) - self._needed, 0).sum())


def is_high(group: Ints, values: Floats, counts: Bools | slice = slice(None)) -> Bools:
    """Whether each value is in the upper half of its group's range."""
    low, high = np.full(group.max() + 1, 1e300), np.full(group.max() + 1, -1e300)
    np.minimum.at(low, group[counts], values[counts])
    np.maximum.at(high, group[counts], values[counts])
    high_ones: Bools = values > ((low + high) / 2 + 1e-9 * np.abs(high))[group]
    return high_ones


def joined(first: Ints, second: Any) -> Ints:
    """One number for each pair of numbers."""
    both: Ints = first * (int(second.max()) + 1) + second
    return both


def numbered(values: Any) -> Ints:
    """The same values, counted from 0."""
    return np.unique(values, return_inverse=True)[1]


def _sizes(values: Ints) -> Ints:
    """For each item, how many have its value."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]
