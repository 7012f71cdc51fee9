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


def name_of(obj: Any) -> Any:
    """Return the `Named` string for an object. Paths and JSON values are returned unchanged."""
    if obj is None or isinstance(obj, str | PathLike | int | float | list | dict):
        return obj
    module, qualname = getattr(obj, "__module__", None), getattr(obj, "__qualname__", None)
    imported: Any = sys.modules.get(module or "") if module != "__main__" else None
    for part in str(qualname).split("."):
        imported = getattr(imported, part, None)
    if imported is not obj:
        return name_by_hash(obj, obj)
    name = Named(f"{module}:{qualname}")
    name.thing = obj
    return name


def name_by_hash(obj: Any, identity: Any) -> Named:
    """Name the unimportable object `obj` by the hash of `identity`, and remember the object."""
    readable_name = re.sub(r"\W", "", getattr(obj, "__name__", type(obj).__name__))
    name = Named(f"{PYTHON}:{readable_name}_{_HashingPickler().hexdigest(identity)[:16]}")
    name.thing = _UNIMPORTABLE[name] = obj
    return name


def replace_objects_with_names(settings: Any, *fields: str) -> None:
    """Replace the objects in these fields of a frozen dataclass with their names."""
    for field in fields:
        object.__setattr__(settings, field, name_of(getattr(settings, field)))


def is_unimportable(name: str) -> bool:
    return name.startswith(f"{PYTHON}:")


def unimportable_object(name: str) -> Any:
    """Return the unimportable object that `name_by_hash` gave this name earlier in this process."""
    require(
        name in _UNIMPORTABLE,
        f"{name.partition(':')[2].rpartition('_')[0]} was given to `train` as a Python object that "
        "cannot be imported, so another program cannot find it; give the object again, or define "
        "it at the top of a module and train with that",
    )
    return _UNIMPORTABLE[name]


class _HashingPickler(pickle.Pickler):
    """A pickler that hashes the content of the user's code, identically in every process.

    The contents of sets are hashed down to `set_depth` levels of nesting.
    """

    def __init__(self, set_depth: int = 2) -> None:
        self._hash, self._set_depth = hashlib.sha256(), set_depth
        self._queue, self._positions = list[Any](), dict[int, int]()
        super().__init__(SimpleNamespace(write=self._hash.update), protocol=4)

    def hexdigest(self, obj: Any) -> str:
        """Return the SHA-256 of an object.

        `persistent_id` queues each object that it meets, and this loop pickles the queue. A long
        chain of objects therefore cannot overflow the stack.
        """
        self.dump(obj)
        for queued in self._queue:
            self.dump(list(_behaviour_of(queued)))
        return self._hash.hexdigest()

    def persistent_id(self, obj: Any) -> Any:
        if obj is None or type(obj) in (bool, int, float, bytes, list, dict):
            return None
        # Python may or may not share equal strings and tuples, so they are hashed by value.
        if type(obj) in (str, tuple):
            return list(obj) if type(obj) is tuple else ascii(obj)
        if isinstance(obj, set | frozenset):  # A set's order differs between processes.
            items = obj if self._set_depth else ()
            return sorted(_HashingPickler(self._set_depth - 1).hexdigest(item) for item in items)
        if id(obj) not in self._positions:
            self._positions[id(obj)] = len(self._queue)
            self._queue.append(obj)
        return self._positions[id(obj)]


def _behaviour_of(obj: Any) -> Iterator[Any]:
    """Yield the values that determine an object's behaviour.

    A library's class or function is represented by its name, and not by its code.
    """
    if isinstance(obj, type | FunctionType):
        yield obj.__qualname__
        cells = obj.__closure__ if isinstance(obj, FunctionType) else None
        for cell in cells or ():
            with suppress(ValueError):  # The closure's cell is still empty.
                yield cell.cell_contents
        if _is_user_defined(obj):
            yield from _definition(obj)
    elif isinstance(obj, ModuleType):
        yield obj.__name__, sources_of(obj.__name__) if is_user_module(obj.__name__) else None
    elif isinstance(obj, CodeType):  # File and line are left out: they vary in a notebook.
        yield obj.co_code, obj.co_names, obj.co_consts
    elif isinstance(obj, MethodType | staticmethod | classmethod | property):
        yield [getattr(obj, name, None) for name in ("__func__", "__self__", "fget")]
    elif hasattr(type(obj), "detach") and hasattr(type(obj), "numpy"):
        # A torch tensor, recognised without importing torch.
        yield obj.detach().cpu().double().numpy()
    elif not isinstance(obj, np.random.Generator | np.random.RandomState | random.Random):
        reduced: Any = type(obj).__name__
        with suppress(Exception):  # A lock or an open file cannot be pickled.
            reduced = obj.__reduce_ex__(4)
        if isinstance(reduced, str) or _is_user_defined(type(obj)):
            reduced = *reduced, type(obj), getattr(obj, "__dict__", None)
        yield [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_user_defined(obj: type | FunctionType) -> bool:
    return obj.__module__ in (None, "__main__") or is_user_module(obj.__module__)


def _definition(obj: type | FunctionType) -> Iterator[Any]:
    """Yield a function's code, defaults and globals, or a class's bases and members."""
    if isinstance(obj, FunctionType):
        yield obj.__code__, obj.__defaults__, obj.__kwdefaults__, vars(obj)
        yield from map(obj.__globals__.get, _names_used(obj.__code__))
    else:
        yield obj.__bases__
        # Python adds and removes its own dunder attributes at run time, so a dunder attribute is
        # hashed only if it is a method.
        for name, member in vars(obj).items():
            if not name.startswith("__") or isinstance(member, FunctionType):
                yield name, member


def _names_used(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that a code object and its nested functions use."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_used(inner)
