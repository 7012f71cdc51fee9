"""Convert the actions of any Gymnasium space to a form that is hashable and fits in JSON."""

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
"""A discrete action, a text command, or the flattened components of any other kind of action."""

COMMANDS = "admissible_commands"
"""The key of `info` that lists the available commands in an environment with text actions."""

_MAX_ENUMERATED = 256
"""A discrete space with more actions than this is sampled instead of enumerated."""

UNBOUNDED = 1e6
"""A bound of this magnitude or more is treated as infinite."""

_NEARLY_HALF = 0.499
"""The margin that is added at each end of an integer range before sampling a float from it.

Without the margin, rounding would give the two end values half the probability of the others.
"""


class Actions:
    """An action space, with methods to enumerate, sample, parse and convert its actions.

    Attributes:
        is_text: Whether actions are text commands. Each step's `info` then lists the valid ones.
        is_continuous: Whether any component of an action is a real number.
        is_nested: Whether the space is a `Dict` or a `Tuple`.
        low: The lower bound of each component. Infinite bounds are replaced by finite values: a
            component with no bounds ranges from -1 to 1.
        high: The upper bound of each component.
        listed: Every action of a small discrete space. It is empty for any other space.
    """

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        leaves = _leaves(space)
        self.is_text = isinstance(space, spaces.Text)
        self.is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        bounds = [(0, 0)] if self.is_text else [_bounds(leaf) for leaf in leaves]
        low = np.concatenate([np.ravel(lower) for lower, _ in bounds], dtype=np.float64)
        high = np.concatenate([np.ravel(upper) for _, upper in bounds], dtype=np.float64)
        sizes = [np.size(lower) for lower, _ in bounds]
        self._is_real = np.repeat([_is_real(leaf) for leaf in leaves], sizes)
        self.is_continuous = bool(self._is_real.any())
        self.low: Floats = np.where(low > -UNBOUNDED, low, np.minimum(high, 1) - 2)
        self.high: Floats = np.where(high < UNBOUNDED, high, np.maximum(self.low, -1) + 2)
        self._declared_low, self._declared_high = low, high
        self.listed: list[Action] = []
        if not (self.is_text or self.is_continuous):
            ranges = [range(int(a), int(b) + 1) for a, b in zip(self.low, self.high, strict=True)]
            if math.prod(map(len, ranges)) <= _MAX_ENUMERATED:
                self.listed = [self.nearest(np.array(parts)) for parts in product(*ranges)]

    @property
    def is_enumerable(self) -> bool:
        """Whether there are few enough actions for `choices` to list them all."""
        return self.is_text or bool(self.listed)

    @property
    def flat_space(self) -> Space[Any]:
        """The action space, flattened if it is a `Dict` or a `Tuple`.

        Pass a flat action to `nearest` to get a valid one.
        """
        if not self.is_nested:
            return self._space
        if self.is_continuous:
            margin = np.where(self._is_real, 0, _NEARLY_HALF)
            return spaces.Box(self.low - margin, self.high + margin, dtype=np.float64)
        return spaces.MultiDiscrete(
            (self.high - self.low + 1).astype(int), start=self.low.astype(int)
        )

    def choices(self, info: Mapping[str, Any]) -> Sequence[Action]:
        """Return the actions that are available in the state that `info` describes."""
        if not self.is_text:
            return self.listed
        commands = info.get(COMMANDS)
        require(
            isinstance(commands, list | tuple | set | np.ndarray) and len(commands),
            f"the actions are text, so info[{COMMANDS!r}] must list the choices, after each reset "
            "and each step that does not end the episode",
        )
        return sorted({str(command) for command in commands})  # type: ignore[union-attr]

    def sample(self, random: Random, info: Mapping[str, Any]) -> Action:
        """Sample an action uniformly."""
        if self.is_enumerable:
            return random.choice(self.choices(info))
        margin = np.where(self._is_real, 0, _NEARLY_HALF)
        bounds = zip(self.low - margin, self.high + margin, strict=True)
        return self.nearest(np.array([random.uniform(*pair) for pair in bounds]))

    def nearest(self, parts: Floats) -> Action:
        """Return the valid action that is closest to a flat vector of components."""
        clipped = np.minimum(np.maximum(parts, self._declared_low), self._declared_high)
        if isinstance(self._space, spaces.Discrete):
            return round(float(clipped[0]))
        if not self.is_continuous:
            return tuple(clipped.round().astype(int).tolist())
        if self.is_nested:
            return tuple(np.where(self._is_real, clipped, clipped.round()).tolist())
        return tuple(clipped.astype(self._space.dtype).tolist())

    def read(self, value: Any) -> Action:
        """Parse an action that came from a policy or a file.

        Raises:
            ValueError: If the action is not in the space. A continuous action that is only out of
                bounds raises no error, and is clipped.
        """
        if self.is_text and isinstance(value, str):
            return str(value)
        try:
            parts = _flatten(self._space, value)
        except (TypeError, ValueError, OverflowError, LookupError):
            parts = np.array([np.nan])
        if not self.is_text and parts.shape == self.low.shape and np.isfinite(parts).all():
            action = self.nearest(parts)
            if self.is_continuous or np.array_equal(np.ravel(action), parts):
                return action
        raise ValueError(f"{str(value)[:60]} is not an action of {self._space}")

    def for_env(self, action: Action) -> Any:
        """Convert an action to the type and shape that the environment's `step` takes."""
        if isinstance(action, tuple):
            if self.is_nested:
                return _unflatten(self._space, iter(action))
            return np.array(action, dtype=self._space.dtype).reshape(self._space.shape or ())
        has_native_type = self.is_text or self._space.dtype == np.int64
        return action if has_native_type else np.dtype(self._space.dtype).type(action)

    def to_json(self, actions: Sequence[Action]) -> list[Any]:
        """Convert actions to JSON values. An action of a nested space keeps its nesting."""
        if self.is_nested:
            return [as_json(self.for_env(action)) for action in actions]
        return [list(action) if isinstance(action, tuple) else action for action in actions]


def as_json(action: Any) -> Any:
    """Convert an environment's action to JSON values, with lists for arrays and tuples."""
    if isinstance(action, Mapping):
        return {key: as_json(part) for key, part in action.items()}
    return list(map(as_json, action)) if isinstance(action, tuple) else np.asarray(action).tolist()


def _subspaces(space: Space[Any]) -> Mapping[Any, Space[Any]]:
    """Return the subspaces of a `Dict` or a `Tuple` by key or index, or `{}` for another space."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return space.spaces if isinstance(space, spaces.Dict) else {}


def _leaves(space: Space[Any]) -> list[Space[Any]]:
    return [leaf for part in _subspaces(space).values() for leaf in _leaves(part)] or [space]


def _flatten(space: Space[Any], value: Any) -> Floats:
    if parts := _subspaces(space):
        return np.concatenate([_flatten(part, value[key]) for key, part in parts.items()])
    return np.asarray(value, dtype=np.float64).ravel()


def _unflatten(space: Space[Any], numbers: Iterator[float]) -> Any:
    if parts := _subspaces(space):
        inner = {key: _unflatten(part, numbers) for key, part in parts.items()}
        return inner if isinstance(space, spaces.Dict) else tuple(inner.values())
    shape = space.shape or ()
    array = np.array(list(islice(numbers, math.prod(shape))), space.dtype).reshape(shape)
    return array[()] if isinstance(space, spaces.Discrete) else array


def _is_real(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f"


def _bounds(space: Space[Any]) -> tuple[Any, Any]:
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
