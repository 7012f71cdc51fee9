"""Convert the samples of a policy's distribution to an environment's actions, and back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from wayword.common.arrays import Floats
from wayword.common.errors import InputError, require
from wayword.envs.actions import UNBOUNDED

_MAX_LOGITS = 2**18


@dataclass(frozen=True)
class ActionSpace:
    """An action space, as plain values that a run can store.

    Attributes:
        shape: The shape of an action.
        dtype: The type of an action's entries.
        low: The minimum value of each entry, flattened.
        high: For a `Box`, the maximum value of each entry.
        counts: For a discrete space, the number of values that each entry can take.
    """

    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]
    high: tuple[float, ...] = ()
    counts: tuple[int, ...] = ()

    @classmethod
    def of(cls, space: Space[Any]) -> ActionSpace:
        """Describe one environment's space, or refuse a space that the learner cannot act in."""
        shape, dtype = tuple(map(int, space.shape or ())), str(space.dtype)
        if isinstance(space, spaces.Box):
            low, high = (_flat(np.nan_to_num(limit)) for limit in (space.low, space.high))
            require(low, f"the actions {space} hold no number")
            return cls(shape, dtype, low, high)
        if isinstance(space, spaces.Discrete):
            starts, counts = _flat(space.start), _flat(space.n)
        elif isinstance(space, spaces.MultiDiscrete):
            starts, counts = _flat(space.start), _flat(space.nvec)
        elif isinstance(space, spaces.MultiBinary):
            starts, counts = _flat(np.zeros(shape, int)), _flat(np.full(shape, 2))
        else:
            raise InputError(
                f"actions must be Discrete, MultiDiscrete, MultiBinary or Box, not {space}"
            )
        require(
            counts and len(counts) * max(counts) <= _MAX_LOGITS,
            f"the actions must offer from 1 to {_MAX_LOGITS:,} options; these are {space}",
        )
        return cls(shape, dtype, starts, counts=counts)

    def __str__(self) -> str:
        if self.counts and not self.shape:
            return str(self.counts[0])
        return str(list(self.counts) or self.shape)

    @property
    def width(self) -> int:
        """The number of the policy's outputs: logits, or the means of a continuous action."""
        return sum(self.counts) or len(self.low)

    def for_env(self, samples: NDArray[Any]) -> NDArray[Any]:
        """Turn a batch of samples into actions. For a `Box`, -1 and 1 map to its bounds."""
        low, high, middle, half_range = self._box
        if self.counts:
            actions = samples + low.astype(np.int64)
        elif np.dtype(self.dtype).kind == "f":
            actions = np.minimum(np.maximum(middle + half_range * samples, low), high)
        else:
            # Widen the range by 0.5 at each end, so that rounding gives the two end values as wide
            # an interval as the other integers.
            actions = np.clip(np.rint(middle + (half_range + 0.5) * samples), low, high)
        return np.asarray(actions, self.dtype).reshape(-1, *self.shape)

    def as_samples(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Turn a batch of actions into the samples from which `for_env` would make them."""
        low, _, middle, half_range = self._box
        flat = actions.reshape(len(actions), -1)
        if self.counts:
            return np.asarray(flat - low, np.int64)
        half_range = half_range if np.dtype(self.dtype).kind == "f" else half_range + 0.5
        return np.asarray((flat - middle) / np.maximum(half_range, 1e-12), np.float32)

    @cached_property
    def _box(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each entry's limits, middle and half range. An unbounded entry is not rescaled."""
        low, high = np.array([self.low, self.high or self.low], dtype=np.float64)
        is_bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
        middle = np.where(is_bounded, low / 2 + high / 2, 0)
        half_range = np.where(is_bounded, high / 2 - low / 2, 1)
        return low, high, middle, half_range


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())
