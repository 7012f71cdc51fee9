"""A name for a user's Python object, so that it can stand wherever `module:object` does.

A run's config is JSON, and must tell whether a later call gives the same thing. An object that can
be imported gets its own `module:object`. Any other, such as a lambda, an instance or a class from a
script or a notebook, gets a name that ends in the SHA-256 of its pickle. That pickle is
never stored or loaded.
"""

import hashlib
import pickle
import random
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from os import PathLike
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from wayword.common.errors import require
from wayword.common.sources import is_users, sources_of

PYTHON = "__python__"
"""Stands for the module of an object that cannot be imported."""

_GIVEN: dict[str, Any] = {}
"""By name, so that this process can open the runs that it trained."""


class Named(str):
    """A name that carries its object."""

    thing: Any


def name_of(thing: Any) -> Any:
    """Text, a path and `None` are left as they are."""
    if thing is None or isinstance(thing, str | PathLike | int | float | list | dict):
        return thing
    module, path = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    found: Any = sys.modules.get(module or "") if module != "__main__" else None
    for part in str(path).split("."):
        found = getattr(found, part, None)
    if found is not thing:
        return name_by(thing, thing)
    name = Named(f"{module}:{path}")
    name.thing = thing
    return name


def name_by(thing: Any, identity: Any) -> Named:
    """A name for an object that cannot be imported, which changes when `identity` does."""
    word = re.sub(r"\W", "", getattr(thing, "__name__", type(thing).__name__))
    name = Named(f"{PYTHON}:{word}_{_Digest().of(identity)[:16]}")
    name.thing = _GIVEN[name] = thing
    return name


def name_objects(settings: Any, *fields: str) -> None:
    """Give a frozen dataclass the names of the objects in some of its fields."""
    for field in fields:
        object.__setattr__(settings, field, name_of(getattr(settings, field)))


def is_given(name: str) -> bool:
    """Whether a name is that of an object which cannot be imported."""
    return name.startswith(f"{PYTHON}:")


def given_object(name: str) -> Any:
    """The object of such a name, if this process has been given it."""
    require(
        name in _GIVEN,
        f"{name.partition(':')[2].rpartition('_')[0]} was given to `train` as a Python object that "
        "cannot be imported, so another program cannot find it; give the object again, or define "
        "it at the top of a module and train with that",
    )
    return _GIVEN[name]


class _Digest(pickle.Pickler):
    """It pickles the user's code by value, and leaves out what differs between two processes."""

    def __init__(self, nested_sets: int = 2) -> None:
        self._hash, self._nested_sets = hashlib.sha256(), nested_sets
        self._objects, self._numbers = list[Any](), dict[int, int]()
        super().__init__(SimpleNamespace(write=self._hash.update), protocol=4)

    def of(self, thing: Any) -> str:
        """Objects are numbered and pickled in turn, so a long chain of them needs no deep stack."""
        self.dump(thing)
        for each in self._objects:
            self.dump(list(_parts(each)))
        return self._hash.hexdigest()

    def persistent_id(self, thing: Any) -> Any:
        if thing is None or type(thing) in (bool, int, float, bytes, list, dict):
            return None
        if type(thing) in (str, tuple):  # Whether two equal ones are one object is an accident.
            return list(thing) if type(thing) is tuple else ascii(thing)
        if isinstance(thing, set | frozenset):  # Their order is one too.
            items = thing if self._nested_sets else ()
            return sorted(_Digest(self._nested_sets - 1).of(item) for item in items)
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self._objects)
            self._objects.append(thing)
        return self._numbers[id(thing)]


def _parts(thing: Any) -> Iterator[Any]:
    """What an object's behaviour depends on. A library's code is known by its name alone."""
    if isinstance(thing, type | FunctionType):
        yield thing.__qualname__
        cells = thing.__closure__ if isinstance(thing, FunctionType) else None
        for cell in cells or ():
            with suppress(ValueError):  # It is not assigned yet.
                yield cell.cell_contents
        if _is_own(thing):
            yield from _definition(thing)
    elif isinstance(thing, ModuleType):
        yield thing.__name__, sources_of(thing.__name__) if is_users(thing.__name__) else None
    elif isinstance(thing, CodeType):  # Not its place, which moves with each cell of a notebook.
        yield thing.co_code, thing.co_names, thing.co_consts
    elif isinstance(thing, MethodType | staticmethod | classmethod | property):
        yield [getattr(thing, name, None) for name in ("__func__", "__self__", "fget")]
    elif hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):
        yield thing.detach().cpu().double().numpy()
    elif not isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
        reduced: Any = type(thing).__name__
        with suppress(Exception):  # A lock or an open file cannot be pickled.
            reduced = thing.__reduce_ex__(4)
        if isinstance(reduced, str) or _is_own(type(thing)):
            reduced = *reduced, type(thing), getattr(thing, "__dict__", None)
        yield [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_own(thing: type | FunctionType) -> bool:
    return thing.__module__ in (None, "__main__") or is_users(thing.__module__)


def _definition(thing: type | FunctionType) -> Iterator[Any]:
    if isinstance(thing, FunctionType):
        yield thing.__code__, thing.__defaults__, thing.__kwdefaults__, vars(thing)
        yield from map(thing.__globals__.get, _names(thing.__code__))
    else:
        yield thing.__bases__
        # Python keeps bookkeeping under such names, and some of it comes and goes.
        for name, member in vars(thing).items():
            if not name.startswith("__") or isinstance(member, FunctionType):
                yield name, member


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
