"""Tell states apart by their observations, seeing through a clock or noise in them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints

_WIDEST = 1024
"""An array with more numbers, such as a picture, is taken whole."""

_APART = 5.0
"""Standard deviations of the noise between two levels, for them to be told apart."""

_RAREST = 6.5
"""And those past which a value is a new level. Normal noise goes so far once in 10**10 times."""

_WHITE = 0.2
"""The most that noise may be correlated with its own last value."""


def leaves(observation: Any) -> Iterator[Any]:
    """The arrays, numbers and texts of an observation."""
    if isinstance(observation, Mapping):
        for part in observation.values():
            yield from leaves(part)
    elif isinstance(observation, tuple):
        for part in observation:
            yield from leaves(part)
    else:
        yield observation


def numbers(observation: Any) -> Floats:
    """The columns of an observation. Of a large array, a sample of its numbers."""
    if isinstance(observation, np.ndarray) and observation.size <= _WIDEST:
        return observation.astype(np.float64).ravel()
    arrays = [np.ravel(leaf) for leaf in leaves(observation) if _is_numeric(leaf)]
    thinned = [array[:: 1 + len(array) // (_WIDEST + 1)] for array in arrays]
    return np.concatenate([*thinned, ()], dtype=np.float64)


class Observer:
    """Made from a sample of episodes, each a list of observations.

    A column is one of these:

    - a *clock*, which the step's number alone decides, and which only rises or only falls. It is
      left out;
    - *noisy*: white noise around one or more levels. It is read as its level;
    - *continuous*: real numbers that seldom recur. Then states cannot be listed;
    - *exact*: any other.

    Attributes:
        is_continuous: Whether any column is continuous.
        clocks: The number of columns that are clocks.
        noisy: The number of columns that are noisy.
        has_real_noise: Whether any of those holds more than whole numbers.
        unclocked: The columns that are no clocks, if the columns are always the same.
    """

    def __init__(self, episodes: Sequence[Sequence[Any]]) -> None:
        rows = [numbers(seen) for episode in episodes for seen in episode]
        self.is_continuous, self.clocks, self.noisy = False, 0, 0
        self._is_whole, self.has_real_noise = True, False
        self.unclocked: Ints | None = None
        if len({len(row) for row in rows}) > 1 or not len(rows[0]):
            return
        sample = np.nan_to_num(np.array(rows), posinf=1e30, neginf=-1e30)
        time = np.concatenate([np.arange(len(episode)) for episode in episodes])
        is_clock = _are_clocks(sample, time)
        levels: dict[int, tuple[Floats, float]] = {}
        for column in np.flatnonzero(~is_clock & (np.ptp(sample, axis=0) > 0)).tolist():
            values = sample[:, column]
            is_whole, distinct = (values == values.round()).all(), len(np.unique(values.round(5)))
            if is_whole and distinct > 3 and _is_white(values - values.mean(), time):
                levels[column] = np.array([values.mean()]), np.inf
            elif not is_whole and distinct > 0.2 * len(values):
                if found := _levels(values, time):
                    levels[column] = found
                else:
                    self.is_continuous = True
        self.clocks, self.noisy = int(is_clock.sum()), len(levels)
        self._is_whole = not (self.clocks or self.noisy) and (sample == sample.round()).all()
        self.unclocked = np.flatnonzero(~is_clock)
        self._noisy = np.array(list(levels), dtype=np.int64)
        self._exact = np.setdiff1d(self.unclocked, self._noisy)
        self._radius = np.array([radius for _, radius in levels.values()])
        self.has_real_noise = bool((self._radius < np.inf).any())
        self._centres = np.full(
            (len(levels), max([1, *(len(c) for c, _ in levels.values())])), np.inf
        )
        for row, (centres, _) in enumerate(levels.values()):
            self._centres[row, : len(centres)] = centres
        self._weights = np.where(np.isfinite(self._centres), 50.0, 0.0)

    def __call__(self, observation: Any) -> tuple[Hashable, list[Hashable]]:
        """What marks the state, and what was taken for noise: a rough value for each column."""
        if self._is_whole:
            return (observation if type(observation) is int else _whole(observation)), []
        row = numbers(observation)
        others = (
            ()
            if isinstance(observation, np.ndarray) and observation.size <= _WIDEST
            else (
                _whole(
                    tuple(
                        x for x in leaves(observation) if not _is_numeric(x) or np.size(x) > _WIDEST
                    )
                )
            )
        )
        # Rounding undoes the drift of sums of floats, and adding 0 that of the sign of zero.
        exact = (row[self._exact].round(5) + 0.0).tobytes()
        if not self.noisy:
            return (exact, others), []
        level, residual = self._nearest(row[self._noisy])
        is_whole = self._radius == np.inf
        rough = np.where(is_whole, residual, residual > 0)
        return (exact, others, level.tobytes()), rough[:8].tolist()

    def _nearest(self, values: Floats) -> tuple[Any, Floats]:
        """Each value's level, and how far it is from that. One far from all is a new level."""
        rows, gaps = np.arange(len(values)), values[:, None] - self._centres
        level = np.abs(gaps).argmin(axis=1)
        residual = gaps[rows, level]
        for row in np.flatnonzero(np.abs(residual) > self._radius):
            if self._weights[row, -1]:
                self._centres = np.pad(self._centres, ((0, 0), (0, 4)), constant_values=np.inf)
                self._weights = np.pad(self._weights, ((0, 0), (0, 4)))
            level[row], residual[row] = self._weights[row].argmin(), 0.0
            self._centres[row, level[row]] = values[row]
        self._weights[rows, level] += 1
        self._centres[rows, level] += (
            residual / self._weights[rows, level] * (self._radius < np.inf)
        )
        return level, residual


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float) or np.asarray(leaf).dtype.kind in "biuf"


def _whole(observation: Any) -> int:
    if isinstance(observation, np.ndarray) and observation.dtype != object:
        return hash(observation.tobytes())
    parts = leaves(observation)
    return hash(tuple(np.asarray(x).tobytes() if _is_numeric(x) else str(x) for x in parts))


def _are_clocks(sample: Floats, time: Any) -> Bools:
    later = np.flatnonzero(time > 0)
    change = sample[later] - sample[later - 1]
    ticks = (change != 0).all(axis=0) & (np.ptp(change, axis=0) <= 1e-2 * np.abs(change[0]))
    first = np.unique(time, return_index=True)[1]
    is_of_time = (sample == sample[first][time]).all(axis=0) & (len(first) < len(time))
    rises = np.diff(sample[first], axis=0)
    is_steady = ((rises >= 0).all(axis=0) | (rises <= 0).all(axis=0)) & (
        (rises == 0).mean(axis=0) <= 0.1
    )
    are_clocks: Bools = ticks | (is_of_time & is_steady)
    return are_clocks


def _levels(values: Floats, time: Any) -> tuple[Floats, float] | None:
    """The levels of a noisy column and how far noise reaches from one, if it is such a column."""
    order = values.argsort()
    gaps = np.diff(values[order])
    for least in np.ptp(values) * np.geomspace(1e-5, 1.01, 40):
        level = np.empty(len(values), dtype=np.int64)
        level[order] = np.concatenate([[0], np.cumsum(gaps > least)])
        if level.max() > len(values) / 8:
            continue
        centres = np.bincount(level, values) / np.bincount(level)
        residual = values - centres[level]
        if (np.diff(centres) > _APART * residual.std()).all():
            rarest = min(_RAREST * residual.std(), np.diff(centres).min(initial=np.inf) / 2)
            reach = max(1.25 * np.abs(residual).max(), rarest)
            return (centres, float(reach)) if _is_white(residual, time) else None
    return None


def _is_white(residual: Floats, time: Any) -> bool:
    later = np.flatnonzero(time > 0)
    now, before = residual[later], residual[later - 1]
    return bool(abs(now @ before) < _WHITE * np.sqrt((now @ now) * (before @ before)))
