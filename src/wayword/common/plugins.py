"""Import what is named at run time: a user's `module:object`, or an optional dependency."""

import importlib
import importlib.util
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError
from wayword.common.objects import Named, given_object, is_given
from wayword.common.sources import source_digest, source_file, sources_of

HUB = "hf:"
"""What comes before the name of a pretrained model, which is no module."""

_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

_IMPORTED: dict[str, dict[str, str]] = {}
"""For each module that has been named, what it was made of when it was imported."""


def is_plugin(name: str) -> bool:
    r"""Whether `name` reads as `module:object`. `C:\run` does not: it is a path."""
    return _NAME.fullmatch(name) is not None and not name.startswith(HUB)


def load_plugin(name: str) -> Any:
    """Import the callable `module:object`."""
    found = find_plugin(name)
    if not callable(found):
        raise InputError(f"{name}: expected a class or a function, found {type(found).__name__}")
    return found


def find_plugin(name: str) -> Any:
    """Import any `module:object`, looking in the current folder too.

    A module that has been edited since this last imported it is imported afresh.
    """
    if isinstance(name, Named):
        return name.thing
    if is_given(name):
        return given_object(name)
    module_name, _, attributes = name.partition(":")
    look_in(Path.cwd())
    _forget_if_edited(module_name)
    try:
        if module_name not in sys.modules:
            importlib.invalidate_caches()
            _IMPORTED.pop(module_name, None)
        module = importlib.import_module(module_name)
        if module_name not in _IMPORTED:
            _IMPORTED[module_name] = sources_of(module_name)
    except Exception as error:
        raise InputError(
            f"{name}: cannot import {module_name} ({type(error).__name__}: {error}); "
            "it must be installed, on PYTHONPATH or in the current folder"
        ) from error
    try:
        return reduce(getattr, attributes.split("."), module)
    except AttributeError:
        raise InputError(f"{name}: the module {module_name} has no {attributes}") from None


def look_in(folder: Path) -> None:
    """Let a user's modules be found in a folder, after every other place."""
    if (place := str(folder.resolve())) not in sys.path:
        sys.path.append(place)


def plugin_sources(*names: str | None) -> dict[str, str]:
    """A SHA-256 of each source file behind those of the names that are `module:object`."""
    digests: dict[str, str] = {}
    for name in names:
        if name and is_plugin(name) and not is_given(name):
            find_plugin(name)
            module_name = name.partition(":")[0]
            if module_name not in _IMPORTED:
                _IMPORTED[module_name] = sources_of(module_name)
            digests |= _IMPORTED[module_name]
    return digests


def unimported_sources(name: str | None) -> dict[str, str]:
    """`plugin_sources` of one name, whose module is not imported for it and may be gone."""
    if not name or not is_plugin(name) or is_given(name):
        return {}
    look_in(Path.cwd())
    return sources_of(name.partition(":")[0])


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'this needs {module}; install it with `pip install ".[{extra}]"` in the wayword clone'
        ) from None


def _forget_if_edited(module_name: str) -> None:
    sources = _IMPORTED.get(module_name, {})
    files = {name: file for name in sources if (file := source_file(name))}
    edited = [
        name for name in sources if name not in files or source_digest(files[name]) != sources[name]
    ]
    # The program that is running cannot be imported again.
    if "__main__" in sources or not edited:
        return
    for name in files.keys() & edited:
        # Bytecode is matched by whole seconds, so it can outlive a quick edit.
        Path(importlib.util.cache_from_source(str(files[name]))).unlink(missing_ok=True)
    for name in sources:
        sys.modules.pop(name, None)
    for other in [other for other, made_of in _IMPORTED.items() if sources.keys() & made_of]:
        del _IMPORTED[other]
        sys.modules.pop(other, None)
