"""Give a user's Python object a name that can be stored in a run's config.

A setting that takes a `module:object` string can then also take the object itself. When a run
resumes, the stored name shows whether the same object was passed again.

An importable object is named by its `module:object`. A lambda, an instance, or a class defined in a
script or a notebook cannot be imported. Its name ends in the SHA-256 of its pickle. The pickle is
only hashed, and is never stored or loaded.

The pickle of an instance includes its class name and its attribute names. So if a user's object
holds an instance of a wayword class, renaming that class or its attributes changes the object's
name, and stored runs no longer match it.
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
from wayword.common.sources import is_user_module, sources_of

PYTHON = "__python__"
"""The module part of the name of an object that cannot be imported."""

_UNIMPORTABLE: dict[str, Any] = {}
"""The unimportable objects by name, kept so that this process can load the runs it trained."""


class Named(str):
    """A string that names an object, and holds that object as `thing`."""

    thing: Any


def name_of(thing: Any) -> Any:
    """Return the `Named` string for an object. Paths and JSON values are returned unchanged."""
    if thing is None or isinstance(thing, str | PathLike | int | float | list | dict):
        return thing
    module, path = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    imported: Any = sys.modules.get(module or "") if module != "__main__" else None
    for part in str(path).split("."):
        imported = getattr(imported, part, None)
    if imported is not thing:
        return name_by(thing, thing)
    name = Named(f"{module}:{path}")
    name.thing = thing
    return name


def name_by(thing: Any, identity: Any) -> Named:
    """Name the unimportable object `thing` by the hash of `identity`, and remember the object."""
    word = re.sub(r"\W", "", getattr(thing, "__name__", type(thing).__name__))
    name = Named(f"{PYTHON}:{word}_{_HashingPickler().hexdigest(identity)[:16]}")
    name.thing = _UNIMPORTABLE[name] = thing
    return name


def replace_objects_with_names(settings: Any, *fields: str) -> None:
    """Replace the objects in these fields of a frozen dataclass with their names."""
    for field in fields:
        object.__setattr__(settings, field, name_of(getattr(settings, field)))


def is_unimportable(name: str) -> bool:
    """Return whether `name` is the name of an object that cannot be imported."""
    return name.startswith(f"{PYTHON}:")


def unimportable_object(name: str) -> Any:
    """Return the unimportable object that `name_by` gave this name earlier in this process."""
    require(
        name in _UNIMPORTABLE,
        f"{name.partition(':')[2].rpartition('_')[0]} was given to `train` as a Python object that "
        "cannot be imported, so another program cannot find it; give the object again, or define "
        "it at the top of a module and train with that",
    )
    return _UNIMPORTABLE[name]


class _HashingPickler(pickle.Pickler):
    """A pickler that hashes the content of the user's code, identically in every process."""

    def __init__(self, nested_sets: int = 2) -> None:
        self._hash, self._nested_sets = hashlib.sha256(), nested_sets
        self._objects, self._numbers = list[Any](), dict[int, int]()
        super().__init__(SimpleNamespace(write=self._hash.update), protocol=4)

    def hexdigest(self, thing: Any) -> str:
        """Return the SHA-256 of an object.

        `persistent_id` queues each object that it meets, and this loop pickles the queue. A long
        chain of objects therefore cannot overflow the stack.
        """
        self.dump(thing)
        for each in self._objects:
            self.dump(list(_behaviour_of(each)))
        return self._hash.hexdigest()

    def persistent_id(self, thing: Any) -> Any:
        if thing is None or type(thing) in (bool, int, float, bytes, list, dict):
            return None
        # Two equal strings or tuples may or may not be one object, so they are hashed by value.
        if type(thing) in (str, tuple):
            return list(thing) if type(thing) is tuple else ascii(thing)
        if isinstance(thing, set | frozenset):  # A set's order differs between processes.
            items = thing if self._nested_sets else ()
            return sorted(_HashingPickler(self._nested_sets - 1).hexdigest(item) for item in items)
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self._objects)
            self._objects.append(thing)
        return self._numbers[id(thing)]


def _behaviour_of(thing: Any) -> Iterator[Any]:
    """Yield the values that determine an object's behaviour.

    A library's class or function is represented by its name, and not by its code.
    """
    if isinstance(thing, type | FunctionType):
        yield thing.__qualname__
        cells = thing.__closure__ if isinstance(thing, FunctionType) else None
        for cell in cells or ():
            with suppress(ValueError):  # The closure's cell is still empty.
                yield cell.cell_contents
        if _is_user_defined(thing):
            yield from _definition(thing)
    elif isinstance(thing, ModuleType):
        yield thing.__name__, sources_of(thing.__name__) if is_user_module(thing.__name__) else None
    elif isinstance(thing, CodeType):  # File and line are left out: they vary in a notebook.
        yield thing.co_code, thing.co_names, thing.co_consts
    elif isinstance(thing, MethodType | staticmethod | classmethod | property):
        yield [getattr(thing, name, None) for name in ("__func__", "__self__", "fget")]
    elif hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):
        # A torch tensor, recognised without importing torch.
        yield thing.detach().cpu().double().numpy()
    elif not isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
        reduced: Any = type(thing).__name__
        with suppress(Exception):  # A lock or an open file cannot be pickled.
            reduced = thing.__reduce_ex__(4)
        if isinstance(reduced, str) or _is_user_defined(type(thing)):
            reduced = *reduced, type(thing), getattr(thing, "__dict__", None)
        yield [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_user_defined(thing: type | FunctionType) -> bool:
    """Return whether a class or a function was defined by the user, and not by a library."""
    return thing.__module__ in (None, "__main__") or is_user_module(thing.__module__)


def _definition(thing: type | FunctionType) -> Iterator[Any]:
    """Yield a function's code, defaults and globals, or a class's bases and members."""
    if isinstance(thing, FunctionType):
        yield thing.__code__, thing.__defaults__, thing.__kwdefaults__, vars(thing)
        yield from map(thing.__globals__.get, _names_used(thing.__code__))
    else:
        yield thing.__bases__
        # Python adds and removes its own dunder attributes at run time, so a dunder attribute is
        # hashed only if it is a method.
        for name, member in vars(thing).items():
            if not name.startswith("__") or isinstance(member, FunctionType):
                yield name, member


def _names_used(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that a code object and its nested functions use."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_used(inner)
