"""What a state may hold beyond its observation: the variables of the reward and the environment.

Their meaning is never looked at. An optimiser keeps those that tell apart states which look alike.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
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

from wayword.rewards.clips import Critic
from wayword.rewards.terms import Terms

Getter = Callable[[Any], Any]

_LARGEST = 256
"""Items in a variable. A larger one is taken for a table that does not change."""

_DEEPEST = 8
_MOST_VARIABLES = 200

_SIMPLE = bool, int, float, str, bytes, type(None), np.generic, Enum
_CONTAINERS = list, tuple, deque, set, frozenset, dict
_FOREIGN = gym.Env, gym.Space, EnvSpec, ModuleType, type, Terms, Critic
_UNORDERED: dict[type, Any] = {set: frozenset, frozenset: frozenset, dict: frozenset}


@dataclass(frozen=True)
class Variable:
    """One of them.

    Attributes:
        name: For the report.
        is_rewards: Whether it belongs to the reward or the objective, and not the environment.
        way: From an environment to its value.
    """

    name: str
    is_rewards: bool
    way: tuple[Getter, ...]

    def read(self, env: Any) -> Hashable:
        """Its value in the environment that it was found in, or in a copy of that."""
        value: Any = env
        try:
            for get in self.way:
                value = get(value)
        except (AttributeError, LookupError, TypeError, ValueError):
            return None
        return frozen(value)


def variables(env: Any) -> list[Variable]:
    """Those that can be found in an `AuditedEnv` that has been stepped."""
    seen: set[int] = set()
    found = [
        Variable(name, True, way)
        for root in ("reward", "objective.function")
        for name, way in _walk(attrgetter(root)(env), (attrgetter(root),), "", 0, seen)
    ]
    layer, root = env.inner, "inner"
    while True:
        own = _walk(layer, (attrgetter(root),), "", _DEEPEST - 2, seen)
        found += [Variable(name, False, way) for name, way in own]
        if not isinstance(layer, gym.Wrapper):
            return found[:_MOST_VARIABLES]
        layer, root = layer.env, f"{root}.env"


def innermost_variables(env: gym.Env[Any, Any]) -> list[Variable]:
    """Those of the environment itself, but for its seed. Its wrappers' are mostly clocks."""
    way = (attrgetter("unwrapped"),)
    own = _walk(env.unwrapped, way, "", _DEEPEST - 2, set())
    return [Variable(name, False, way) for name, way in own if name != "_np_random_seed"]


def holds_environment(value: Any, parts: Collection[int], depth: int = 0) -> bool:
    """Whether a user's function or object can reach an environment, or one of its `parts` by id."""
    if isinstance(value, gym.Env) or id(value) in parts:
        return True
    if depth == _DEEPEST // 2 or isinstance(value, (*_SIMPLE, np.ndarray, ModuleType, type)):
        return False
    inner = list(value.values())[:_LARGEST] if isinstance(value, dict) else []
    for _, get in _members(value):
        with suppress(AttributeError, ValueError):  # A slot or a cell that has not been filled.
            inner.append(get(value))
    if isinstance(value, FunctionType):  # It may call another that does.
        inner += [value.__globals__.get(name) for name in value.__code__.co_names]
    return any(holds_environment(each, parts, depth + 1) for each in inner)


def frozen(value: Any, depth: int = 0) -> Hashable:
    """The same for equal values."""
    if isinstance(value, _SIMPLE):
        return value
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= _LARGEST else None
    if not isinstance(value, _CONTAINERS) or len(value) > _LARGEST or depth > 1:
        return None
    items = value.items() if isinstance(value, dict) else value
    try:
        whole: Hashable = _UNORDERED.get(type(value), tuple)(items)
        hash(whole)
    except TypeError:
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return frozenset((key, frozen(item, depth + 1)) for key, item in pairs)
    return whole


def _walk(
    value: Any, way: tuple[Getter, ...], name: str, depth: int, seen: set[int]
) -> Iterator[tuple[str, tuple[Getter, ...]]]:
    if _is_data(value):
        yield name, way
    elif id(value) not in seen and depth < _DEEPEST and not (name and isinstance(value, _FOREIGN)):
        seen.add(id(value))
        for key, get in _members(value):
            try:
                inner = get(value)
            except (AttributeError, ValueError):  # A slot or a cell that has not been filled.
                continue
            yield from _walk(inner, (*way, get), key or name, depth + 1, seen)


def _is_data(value: Any, depth: int = 0) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype != object and value.size <= _LARGEST
    if not isinstance(value, _CONTAINERS):
        return isinstance(value, _SIMPLE)
    items = value.values() if isinstance(value, Mapping) else value
    return depth < 2 and len(value) <= _LARGEST and all(_is_data(x, depth + 1) for x in items)


def _members(value: Any) -> Iterator[tuple[str, Getter]]:
    if isinstance(value, list | tuple) and len(value) <= 8:
        yield from (("", itemgetter(at)) for at in range(len(value)))
    elif isinstance(value, MethodType):
        yield "", attrgetter("__self__")
    elif isinstance(value, partial):
        yield from (("", attrgetter(key)) for key in ("func", "args", "keywords"))
    elif isinstance(value, FunctionType):
        for at, key in enumerate(value.__code__.co_freevars):
            yield key, partial(_cell, at)
        for key in value.__code__.co_names:
            if not callable(value.__globals__.get(key, len)):
                yield key, partial(_global, key)
        yield "defaults", attrgetter("__defaults__")
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    yield from ((key, attrgetter(key)) for key in names if key != "metadata")


def _cell(at: int, function: Any) -> Any:
    return function.__closure__[at].cell_contents


def _global(key: str, function: Any) -> Any:
    return function.__globals__[key]
