"""What a state may hold beyond its observation: the variables of the reward and the environment.

An optimiser never interprets a variable. It keeps those that tell apart states which look alike.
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

_LARGEST = 256
"""The most items in a variable. A larger container is assumed to be a constant table."""

_DEEPEST = 8
"""The most attributes that are followed from a reward. From an environment, two are followed."""

_MOST_VARIABLES = 200

_SIMPLE = bool, int, float, str, bytes, type(None), np.generic, Enum
_CONTAINERS = list, tuple, deque, set, frozenset, dict
_FOREIGN = gym.Env, gym.Space, EnvSpec, ModuleType, type, Terms, CachedClipModel
_UNORDERED: dict[type, Any] = {set: frozenset, frozenset: frozenset, dict: frozenset}


@dataclass(frozen=True)
class Variable:
    """A value that the reward, the objective or the environment keeps between steps.

    Attributes:
        name: The name that the report shows.
        belongs_to_reward: Whether the variable belongs to the reward or the objective.
        getters: The functions that lead in turn from an environment to the value.
    """

    name: str
    belongs_to_reward: bool
    getters: tuple[Getter, ...]

    def read(self, env: Any) -> Hashable:
        """Return the value in the environment that it was found in, or in a copy of that."""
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
        own = _walk(layer, (root,), "", _DEEPEST - 2, seen)
        found += [Variable(name, False, getters) for name, getters in own]
    return found[:_MOST_VARIABLES]


def innermost_variables(env: gym.Env[Any, Any]) -> list[Variable]:
    """Return the unwrapped environment's variables but its seed. Wrappers mostly hold clocks."""
    getters = (attrgetter("unwrapped"),)
    own = _walk(env.unwrapped, getters, "", _DEEPEST - 2, set())
    return [Variable(name, False, getters) for name, getters in own if name != "_np_random_seed"]


def reads_environment(sources: Iterable[Any], env: gym.Env[Any, Any]) -> bool:
    """Return whether any function, object or `module:object` holds an env or a part of this one."""
    own = vars(env.unwrapped).values()
    parts = {id(x) for x in own if not isinstance(x, bool | int | float | str | tuple | None)}
    found = [find_plugin(x) if isinstance(x, str) and is_plugin(x) else x for x in sources]
    return _reaches(found, parts)


def _reaches(value: Any, parts: Collection[int], depth: int = 0) -> bool:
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
    return any(_reaches(each, parts, depth + 1) for each in inner)


def frozen(value: Any, depth: int = 0) -> Hashable:
    """Return a hashable form that is equal for equal values, or `None` for a large value."""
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
    value: Any, getters: tuple[Getter, ...], name: str, depth: int, seen: set[int]
) -> Iterator[tuple[str, tuple[Getter, ...]]]:
    """Yield the name and the getters of each piece of plain data that a value holds."""
    if _is_data(value):
        yield name, getters
    elif id(value) not in seen and depth < _DEEPEST and not (name and isinstance(value, _FOREIGN)):
        seen.add(id(value))
        for key, get in _members(value):
            try:
                inner = get(value)
            except (AttributeError, ValueError):  # A slot or a cell that has not been filled.
                continue
            yield from _walk(inner, (*getters, get), key or name, depth + 1, seen)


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
