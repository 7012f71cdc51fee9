"""Find hidden state: the Python variables inside a reward or an environment.

Two states can have the same observation and still differ, for example in a reward's flag that a
bonus has been given. The audit's search adds such variables to its state. It only compares their
values for equality.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from operator import attrgetter, itemgetter
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from wayword.common.plugins import find_plugin, is_plugin
from wayword.envs.stacks import layers
from wayword.rewards.clips import CachedClipModel
from wayword.rewards.terms import Terms

Getter = Callable[[Any], Any]

_MAX_ITEMS = 256
"""The most items in a variable. A larger container is assumed to be a constant table."""

_MAX_DEPTH = 8
"""How deep the search of nested attributes goes in a reward. In an environment the depth is 2."""

_MAX_VARIABLES = 200

_SIMPLE = bool, int, float, str, bytes, type(None), np.generic, Enum
_CONTAINERS = list, tuple, deque, set, frozenset, dict
_SKIPPED_TYPES = gym.Env, gym.Space, EnvSpec, ModuleType, type, Terms, CachedClipModel
_UNORDERED: dict[type, Any] = {set: frozenset, frozenset: frozenset, dict: frozenset}


@dataclass(frozen=True)
class Variable:
    """A value that the reward, the objective or the environment keeps between steps.

    Attributes:
        name: The name that the report shows.
        belongs_to_reward: Whether the variable belongs to the reward or the objective.
        getters: Functions that lead from an environment to the value, when applied in turn.
    """

    name: str
    belongs_to_reward: bool
    getters: tuple[Getter, ...]

    def read(self, env: Any) -> Hashable:
        """Return the variable's current value in `env`, or `None` if it cannot be read."""
        value: Any = env
        try:
            for get in self.getters:
                value = get(value)
        except (AttributeError, LookupError, TypeError, ValueError):
            return None
        return frozen(value)


def variables(env: Any) -> list[Variable]:
    """Return the variables that can be found in an `AuditedEnv` that has been stepped."""
    seen: set[int] = set()
    found = [
        Variable(name, True, getters)
        for root in ("reward", "objective.function")
        for name, getters in _walk(attrgetter(root)(env), (attrgetter(root),), "", 0, seen)
    ]
    for depth, layer in enumerate(layers(env.inner)):
        root = attrgetter("inner" + ".env" * depth)
        layer_variables = _walk(layer, (root,), "", _MAX_DEPTH - 2, seen)
        found += [Variable(name, False, getters) for name, getters in layer_variables]
    return found[:_MAX_VARIABLES]


def innermost_variables(env: gym.Env[Any, Any]) -> list[Variable]:
    """Return the variables of the unwrapped environment, except its seed.

    Wrappers are skipped, because their variables are mostly step counters.
    """
    getters = (attrgetter("unwrapped"),)
    found = _walk(env.unwrapped, getters, "", _MAX_DEPTH - 2, set())
    return [Variable(name, False, getters) for name, getters in found if name != "_np_random_seed"]


def reads_environment(sources: Iterable[Any], env: gym.Env[Any, Any]) -> bool:
    """Return whether any source refers to a Gymnasium environment or to an attribute of `env`.

    A source is a function, an object or a `module:object` string.
    """
    immutable = bool, int, float, str, tuple, type(None)
    parts = {id(x) for x in vars(env.unwrapped).values() if not isinstance(x, immutable)}
    objects = [find_plugin(x) if isinstance(x, str) and is_plugin(x) else x for x in sources]
    return _reaches(objects, parts)


def _reaches(value: Any, parts: Collection[int], depth: int = 0) -> bool:
    if isinstance(value, gym.Env) or id(value) in parts:
        return True
    if depth == _MAX_DEPTH // 2 or isinstance(value, (*_SIMPLE, np.ndarray, ModuleType, type)):
        return False
    inner = list(value.values())[:_MAX_ITEMS] if isinstance(value, dict) else []
    for _, get in _members(value):
        with suppress(AttributeError, ValueError):  # A slot or a cell that has not been filled.
            inner.append(get(value))
    if isinstance(value, FunctionType):  # It may reach the environment through a global.
        inner += [value.__globals__.get(name) for name in value.__code__.co_names]
    return any(_reaches(each, parts, depth + 1) for each in inner)


def frozen(value: Any, depth: int = 0) -> Hashable:
    """Return a hashable form that is equal for equal values, or `None` for a large value."""
    if isinstance(value, _SIMPLE):
        return value
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= _MAX_ITEMS else None
    if not isinstance(value, _CONTAINERS) or len(value) > _MAX_ITEMS or depth > 1:
        return None
    items = value.items() if isinstance(value, dict) else value
    try:
        hashable: Hashable = _UNORDERED.get(type(value), tuple)(items)
        hash(hashable)
    except TypeError:
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return frozenset((key, frozen(item, depth + 1)) for key, item in pairs)
    return hashable


def _walk(
    value: Any, getters: tuple[Getter, ...], name: str, depth: int, seen: set[int]
) -> Iterator[tuple[str, tuple[Getter, ...]]]:
    """Yield the name and the getters of each piece of plain data that a value holds."""
    is_skipped = name and isinstance(value, _SKIPPED_TYPES)
    if _is_data(value):
        yield name, getters
    elif id(value) not in seen and depth < _MAX_DEPTH and not is_skipped:
        seen.add(id(value))
        for key, get in _members(value):
            try:
                inner = get(value)
            except (AttributeError, ValueError):  # A slot or a cell that has not been filled.
                continue
            yield from _walk(inner, (*getters, get), key or name, depth + 1, seen)


def _is_data(value: Any, depth: int = 0) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype != object and value.size <= _MAX_ITEMS
    if not isinstance(value, _CONTAINERS):
        return isinstance(value, _SIMPLE)
    items = value.values() if isinstance(value, Mapping) else value
    return depth < 2 and len(value) <= _MAX_ITEMS and all(_is_data(x, depth + 1) for x in items)


def _members(value: Any) -> Iterator[tuple[str, Getter]]:
    if isinstance(value, list | tuple) and len(value) <= 8:
        yield from (("", itemgetter(i)) for i in range(len(value)))
    elif isinstance(value, MethodType):
        yield "", attrgetter("__self__")
    elif isinstance(value, partial):
        yield from (("", attrgetter(key)) for key in ("func", "args", "keywords"))
    elif isinstance(value, FunctionType):
        for i, key in enumerate(value.__code__.co_freevars):
            yield key, partial(_cell, i)
        for key in value.__code__.co_names:
            if not callable(value.__globals__.get(key, len)):
                yield key, partial(_global, key)
        yield "defaults", attrgetter("__defaults__")
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    yield from ((key, attrgetter(key)) for key in names if key != "metadata")


def _cell(i: int, function: Any) -> Any:
    return function.__closure__[i].cell_contents


def _global(key: str, function: Any) -> Any:
    return function.__globals__[key]
