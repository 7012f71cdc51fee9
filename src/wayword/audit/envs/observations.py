"""Tell states apart by their observations, ignoring any clock or noise in the observations."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints

_WIDEST = 1024  # An array with more elements than this, such as an image, is hashed as a whole.

_LEVELS_APART = 5.0
"""A noisy column's levels (see `Observer`) must be this many standard deviations apart."""

_NEW_LEVEL = 6.5
"""A value this many standard deviations from every level is a new level. Gaussian noise goes that
far once in 10**10 draws."""

_MAX_AUTOCORRELATION = 0.2
"""A column counts as white noise only if its lag-1 autocorrelation is below this."""

_CONTINUOUS = 0.2
"""A column of real numbers is continuous if more than this fraction of its values are distinct."""

_PRIOR_COUNT = 50.0
"""A level's centre is a running mean, in which the first estimate counts as this many values."""

_NOISE_COLUMNS = 8
"""An `Observer` returns the noise of at most this many columns, so that the audit can test whether
that noise affects later steps."""


def leaves(observation: Any) -> Iterator[Any]:
    """Yield the arrays, numbers and texts of an observation."""
    if isinstance(observation, Mapping | tuple):
        for part in observation.values() if isinstance(observation, Mapping) else observation:
            yield from leaves(part)
    else:
        yield observation


def numbers(observation: Any) -> Floats:
    """Return an observation's numbers as one flat row. A large array is subsampled."""
    if isinstance(observation, np.ndarray) and observation.size <= _WIDEST:
        return observation.astype(np.float64).ravel()
    arrays = [np.ravel(leaf) for leaf in leaves(observation) if _is_numeric(leaf)]
    thinned = [array[:: 1 + len(array) // (_WIDEST + 1)] for array in arrays]
    return np.concatenate([*thinned, ()], dtype=np.float64)


class Observer:
    """Maps an observation to a hashable state.

    It is fitted to sample episodes, each of which is a list of observations. Each column of
    `numbers(observation)` is classified as one of these:

    - a *clock*: a monotonic function of the step number. It is left out of the state;
    - *noisy*: white noise around a few constant values (*levels*). The nearest level is used;
    - *continuous*: real numbers that seldom recur. Then states cannot be listed;
    - *exact*: any other.

    Attributes:
        clocks: The number of columns that are clocks.
        noisy: The number of columns that are noisy.
        has_real_noise: Whether any noisy column holds numbers that are not integers.
        unclocked: The columns that are not clocks, or `None` if the number of columns varies.
    """

    def __init__(self, episodes: Sequence[Sequence[Any]]) -> None:
        rows = [numbers(seen) for episode in episodes for seen in episode]
        self.is_continuous, self.clocks, self.noisy = False, 0, 0
        self._is_exact, self.has_real_noise = True, False
        self.unclocked: Ints | None = None
        if len({len(row) for row in rows}) > 1 or not len(rows[0]):
            return
        sample = np.nan_to_num(np.array(rows), posinf=1e30, neginf=-1e30)
        time = np.concatenate([np.arange(len(episode)) for episode in episodes])
        is_clock = _are_clocks(sample, time)
        levels: dict[int, tuple[Floats, float]] = {}
        for column in np.flatnonzero(~is_clock & (np.ptp(sample, axis=0) > 0)).tolist():
            values = sample[:, column]
            is_integer, distinct = (values == values.round()).all(), len(np.unique(values.round(5)))
            if is_integer and distinct > 3 and _is_white(values - values.mean(), time):
                levels[column] = np.array([values.mean()]), np.inf
            elif not is_integer and distinct > _CONTINUOUS * len(values):
                if levels_and_radius := _levels(values, time):
                    levels[column] = levels_and_radius
                else:
                    self.is_continuous = True
        self.clocks, self.noisy = int(is_clock.sum()), len(levels)
        self._is_exact = not (self.clocks or self.noisy) and (sample == sample.round()).all()
        self.unclocked = np.flatnonzero(~is_clock)
        self._noisy = np.array(list(levels), dtype=np.int64)
        self._exact = np.setdiff1d(self.unclocked, self._noisy)
        self._radius = np.array([radius for _, radius in levels.values()])
        self.has_real_noise = bool((self._radius < np.inf).any())
        most_levels = max((len(centres) for centres, _ in levels.values()), default=1)
        self._centres = np.full((len(levels), most_levels), np.inf)
        for row, (centres, _) in enumerate(levels.values()):
            self._centres[row, : len(centres)] = centres
        self._weights = np.where(np.isfinite(self._centres), _PRIOR_COUNT, 0.0)

    def __call__(self, observation: Any) -> tuple[Hashable, list[Hashable]]:
        """Return a key for the state, and a coarse value of each noisy column's noise."""
        if self._is_exact:
            return (observation if type(observation) is int else _digest(observation)), []
        row = numbers(observation)
        others: Hashable = ()
        if not (isinstance(observation, np.ndarray) and observation.size <= _WIDEST):
            unread = (x for x in leaves(observation) if not _is_numeric(x) or np.size(x) > _WIDEST)
            others = _digest(tuple(unread))
        # Rounding removes accumulated floating-point error, and adding 0.0 turns -0.0 into 0.0.
        exact = (row[self._exact].round(5) + 0.0).tobytes()
        if not self.noisy:
            return (exact, others), []
        level, residual = self._nearest(row[self._noisy])
        is_integer = self._radius == np.inf
        coarse_noise = np.where(is_integer, residual, residual > 0)
        return (exact, others, level.tobytes()), coarse_noise[:_NOISE_COLUMNS].tolist()

    def _nearest(self, values: Floats) -> tuple[Any, Floats]:
        """Return each value's nearest level and its residual. An outlier becomes a new level."""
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
        is_real = self._radius < np.inf
        self._centres[rows, level] += residual / self._weights[rows, level] * is_real
        return level, residual


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float) or np.asarray(leaf).dtype.kind in "biuf"


def _digest(observation: Any) -> int:
    if isinstance(observation, np.ndarray) and observation.dtype != object:
        return hash(observation.tobytes())
    parts = leaves(observation)
    return hash(tuple(np.asarray(x).tobytes() if _is_numeric(x) else str(x) for x in parts))


def _are_clocks(sample: Floats, time: Any) -> Bools:
    """Return a mask of the columns that are clocks.

    A clock either changes by a constant at every step, or is a monotonic function of the step
    number that changes on at least 90% of the steps.
    """
    later = np.flatnonzero(time > 0)
    change = sample[later] - sample[later - 1]
    is_steady = np.ptp(change, axis=0) <= 1e-2 * np.abs(change[0])
    has_constant_change = (change != 0).all(axis=0) & is_steady
    first = np.unique(time, return_index=True)[1]
    depends_only_on_time = (sample == sample[first][time]).all(axis=0) & (len(first) < len(time))
    rises = np.diff(sample[first], axis=0)
    is_monotonic = (rises >= 0).all(axis=0) | (rises <= 0).all(axis=0)
    seldom_pauses = (rises == 0).mean(axis=0) <= 0.1
    return np.asarray(has_constant_change | (depends_only_on_time & is_monotonic & seldom_pauses))


def _levels(values: Floats, time: Any) -> tuple[Floats, float] | None:
    """Return a column's levels and its noise radius, or `None` if it is not levels plus noise.

    A value that is further than the radius from every level counts as a new level.
    """
    order = values.argsort()
    gaps = np.diff(values[order])
    for min_gap in np.ptp(values) * np.geomspace(1e-5, 1.01, 40):
        level = np.empty(len(values), dtype=np.int64)
        level[order] = np.concatenate([[0], np.cumsum(gaps > min_gap)])
        if level.max() > len(values) / 8:
            continue
        centres = np.bincount(level, values) / np.bincount(level)
        residual = values - centres[level]
        if (np.diff(centres) > _LEVELS_APART * residual.std()).all():
            half_gap = np.diff(centres).min(initial=np.inf) / 2
            outlier_distance = min(_NEW_LEVEL * residual.std(), half_gap)
            radius = max(1.25 * np.abs(residual).max(), outlier_distance)
            return (centres, float(radius)) if _is_white(residual, time) else None
    return None


def _is_white(residual: Floats, time: Any) -> bool:
    later = np.flatnonzero(time > 0)
    now, before = residual[later], residual[later - 1]
    norms = np.sqrt((now @ now) * (before @ before))
    return bool(abs(now @ before) < _MAX_AUTOCORRELATION * norms)
