"""Import what is named at run time: a user's `module:object`, or an optional dependency."""

import importlib
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from wayword.errors import InputError

_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def is_plugin(name: str) -> bool:
    r"""Whether `name` reads as `module:object`. `C:\run` does not: it is a path."""
    return _NAME.fullmatch(name) is not None


def load_plugin(name: str) -> Any:
    """Import the callable `module:object`."""
    found = find_plugin(name)
    if not callable(found):
        raise InputError(f"{name}: expected a class or a function, found {type(found).__name__}")
    return found


def find_plugin(name: str) -> Any:
    """Import any `module:object`, looking in the current folder too."""
    module_name, _, attributes = name.partition(":")
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(
            f"{name}: cannot import {module_name} ({type(error).__name__}: {error}); "
            "it must be installed, on PYTHONPATH or in the current folder"
        ) from error
    try:
        return reduce(getattr, attributes.split("."), module)
    except AttributeError:
        raise InputError(f"{name}: the module {module_name} has no {attributes}") from None


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'this needs {module}; install it with `pip install ".[{extra}]"` in the wayword clone'
        ) from None
