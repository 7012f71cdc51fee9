"""The actions of any space, in a form that hashes and that JSON can hold."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from random import Random
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from wayword.common.arrays import Floats
from wayword.common.errors import InputError, require

Action = int | str | tuple[float, ...]
"""An action with several parts is flat, even that of a `Dict` or a `Tuple` space."""

COMMANDS = "admissible_commands"
"""The key of `info` that lists the choices, where actions are text."""

_MOST_LISTED = 256

_NEARLY_HALF = 0.499
"""Added at each end of a whole number's range, it gives the outermost values an equal share."""


class Actions:
    """What can be done in an environment.

    Attributes:
        is_text: Whether the choices come with each step's `info`.
        is_continuous: Whether any part of an action is a real number.
        is_nested: Whether the space is a `Dict` or a `Tuple`.
        low: `[parts]`: the least value of each part. An unbounded one is given a range of 2.
        high: `[parts]`: the greatest value of each part.
        listed: Every action, if they are few enough to try each.
    """

    def __init__(self, space: Space[Any]) -> None:
        self._space, leaves = space, _leaves(space)
        self.is_text = isinstance(space, spaces.Text)
        self.is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        ends = [(0, 0)] if self.is_text else map(_ends, leaves)
        lows, highs = ([np.ravel(end) for end in side] for side in zip(*ends, strict=True))
        low, high = (np.concatenate(side, dtype=np.float64) for side in (lows, highs))
        self._is_real = np.repeat([_is_real(leaf) for leaf in leaves], [len(x) for x in lows])
        self.is_continuous = bool(self._is_real.any())
        self.low: Floats = np.where(low > -1e6, low, np.minimum(high, 1) - 2)
        self.high: Floats = np.where(high < 1e6, high, np.maximum(self.low, -1) + 2)
        self._ends = low, high
        self.listed: list[Action] = []
        if not (self.is_text or self.is_continuous):
            ranges = [range(int(a), int(b) + 1) for a, b in zip(self.low, self.high, strict=True)]
            if math.prod(map(len, ranges)) <= _MOST_LISTED:
                self.listed = [self.nearest(np.array(parts)) for parts in product(*ranges)]

    @property
    def are_few(self) -> bool:
        """Whether `choices` gives them all."""
        return self.is_text or bool(self.listed)

    @property
    def flat_space(self) -> Space[Any]:
        """The space itself, or for a nested one a flat space whose actions `nearest` takes."""
        if not self.is_nested:
            return self._space
        if self.is_continuous:
            spare = np.where(self._is_real, 0, _NEARLY_HALF)
            return spaces.Box(self.low - spare, self.high + spare, dtype=np.float64)
        return spaces.MultiDiscrete(
            (self.high - self.low + 1).astype(int), start=self.low.astype(int)
        )

    def choices(self, info: Mapping[str, Any]) -> Sequence[Action]:
        """The actions of the state that came with `info`."""
        if not self.is_text:
            return self.listed
        commands = info.get(COMMANDS)
        require(
            isinstance(commands, list | tuple | set | np.ndarray) and len(commands),
            f"the actions are text, so info[{COMMANDS!r}] must list the choices, after each reset "
            "and each step that does not end the episode",
        )
        return sorted({str(command) for command in commands})  # type: ignore[union-attr]

    def draw(self, random: Random, info: Mapping[str, Any]) -> Action:
        """A uniformly random action."""
        if self.are_few:
            return random.choice(self.choices(info))
        spare = np.where(self._is_real, 0, _NEARLY_HALF)
        ends = zip(self.low - spare, self.high + spare, strict=True)
        return self.nearest(np.array([random.uniform(*pair) for pair in ends]))

    def nearest(self, parts: Floats) -> Action:
        """The action that is closest to some numbers."""
        inside = np.minimum(np.maximum(parts, self._ends[0]), self._ends[1])
        if isinstance(self._space, spaces.Discrete):
            return round(float(inside[0]))
        if not self.is_continuous:
            return tuple(inside.round().astype(int).tolist())
        if self.is_nested:
            return tuple(np.where(self._is_real, inside, inside.round()).tolist())
        return tuple(inside.astype(self._space.dtype).tolist())

    def read(self, value: Any) -> Action:
        """An action from a policy or a file.

        Raises:
            ValueError: If it is not one of the space's. A continuous one is clipped instead.
        """
        if self.is_text and isinstance(value, str):
            return str(value)
        try:
            parts = _flattened(self._space, value)
        except (TypeError, ValueError, OverflowError, LookupError):
            parts = np.array([np.nan])
        if not self.is_text and parts.shape == self.low.shape and np.isfinite(parts).all():
            action = self.nearest(parts)
            if self.is_continuous or np.array_equal(np.ravel(action), parts):
                return action
        raise ValueError(f"{str(value)[:60]} is not an action of {self._space}")

    def for_env(self, action: Action) -> Any:
        """An action as the environment takes it."""
        if isinstance(action, tuple):
            if self.is_nested:
                return _nested(self._space, iter(action))
            return np.array(action, dtype=self._space.dtype).reshape(self._space.shape or ())
        is_usual = self.is_text or self._space.dtype == np.int64
        return action if is_usual else np.dtype(self._space.dtype).type(action)

    def to_json(self, actions: Sequence[Action]) -> list[Any]:
        """Some actions as JSON holds them. Those of a nested space keep their nesting."""
        if self.is_nested:
            return [as_json(self.for_env(action)) for action in actions]
        return [list(action) if isinstance(action, tuple) else action for action in actions]


def as_json(action: Any) -> Any:
    """An action as an environment takes it, with lists in place of arrays and tuples."""
    if isinstance(action, Mapping):
        return {key: as_json(part) for key, part in action.items()}
    return list(map(as_json, action)) if isinstance(action, tuple) else np.asarray(action).tolist()


def _parts(space: Space[Any]) -> Mapping[Any, Space[Any]]:
    """The inner spaces of a `Dict` or a `Tuple`, by key or index. Any other space has none."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return space.spaces if isinstance(space, spaces.Dict) else {}


def _leaves(space: Space[Any]) -> list[Space[Any]]:
    return [leaf for part in _parts(space).values() for leaf in _leaves(part)] or [space]


def _flattened(space: Space[Any], value: Any) -> Floats:
    if parts := _parts(space):
        return np.concatenate([_flattened(part, value[key]) for key, part in parts.items()])
    return np.asarray(value, dtype=np.float64).ravel()


def _nested(space: Space[Any], numbers: Iterator[float]) -> Any:
    if parts := _parts(space):
        inner = {key: _nested(part, numbers) for key, part in parts.items()}
        return inner if isinstance(space, spaces.Dict) else tuple(inner.values())
    shape = space.shape or ()
    array = np.array(list(islice(numbers, math.prod(shape))), space.dtype).reshape(shape)
    return array[()] if isinstance(space, spaces.Discrete) else array


def _is_real(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f"


def _ends(space: Space[Any]) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete):
        return space.start, int(space.start) + int(space.n) - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    if isinstance(space, spaces.Box):
        return space.low, space.high
    raise InputError(
        "audits and demos take Text actions, or Discrete, MultiDiscrete, MultiBinary and Box ones, "
        f"alone or in a Dict or Tuple; not {space}"
    )
