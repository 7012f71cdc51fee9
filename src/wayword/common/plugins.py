"""Import a user's `module:object` plug-in, or an optional dependency, at run time."""

import importlib
import importlib.util
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError
from wayword.common.objects import Named, is_unimportable, unimportable_object
from wayword.common.sources import source_digest, source_file, sources_of

HUB_PREFIX = "hf:"
"""The prefix of a Hugging Face model's name, which would otherwise look like `module:object`."""

_PLUGIN_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

_SOURCES_AT_IMPORT: dict[str, dict[str, str]] = {}
"""For each plug-in module, the digests of its source files at the time it was imported."""


def is_plugin(name: str) -> bool:
    r"""Return whether `name` has the form `module:object`. A path such as `C:\run` does not."""
    return _PLUGIN_NAME.fullmatch(name) is not None and not name.startswith(HUB_PREFIX)


def load_plugin(name: str) -> Any:
    """Import `module:object`, which must be callable."""
    found = find_plugin(name)
    if not callable(found):
        raise InputError(f"{name}: expected a class or a function, found {type(found).__name__}")
    return found


def find_plugin(name: str) -> Any:
    """Import `module:object`, searching the current folder too.

    A module that has been edited since this function last imported it is imported again.
    """
    if isinstance(name, Named):
        return name.thing
    if is_unimportable(name):
        return unimportable_object(name)
    module_name, _, attributes = name.partition(":")
    add_to_path(Path.cwd())
    _forget_if_edited(module_name)
    try:
        if module_name not in sys.modules:
            importlib.invalidate_caches()
            _SOURCES_AT_IMPORT.pop(module_name, None)
        module = importlib.import_module(module_name)
        if module_name not in _SOURCES_AT_IMPORT:
            _SOURCES_AT_IMPORT[module_name] = sources_of(module_name)
    except Exception as error:
        raise InputError(
            f"{name}: cannot import {module_name} ({type(error).__name__}: {error}); "
            "it must be installed, on PYTHONPATH or in the current folder"
        ) from error
    try:
        return reduce(getattr, attributes.split("."), module)
    except AttributeError:
        raise InputError(f"{name}: the module {module_name} has no {attributes}") from None


def add_to_path(folder: Path) -> None:
    """Append a folder to `sys.path`, so that the user's modules in it can be imported."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.append(entry)


def plugin_sources(*names: str | None) -> dict[str, str]:
    """Import plug-ins, and return the SHA-256 of their source files, by module name.

    A name that is not an importable `module:object` is skipped.
    """
    digests: dict[str, str] = {}
    for name in names:
        if name and is_plugin(name) and not is_unimportable(name):
            find_plugin(name)
            module_name = name.partition(":")[0]
            if module_name not in _SOURCES_AT_IMPORT:
                _SOURCES_AT_IMPORT[module_name] = sources_of(module_name)
            digests |= _SOURCES_AT_IMPORT[module_name]
    return digests


def unimported_sources(name: str | None) -> dict[str, str]:
    """Return `plugin_sources(name)` without importing the module, which may no longer exist."""
    if not name or not is_plugin(name) or is_unimportable(name):
        return {}
    add_to_path(Path.cwd())
    return sources_of(name.partition(":")[0])


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or raise an `InputError` that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'this needs {module}; install it with `pip install ".[{extra}]"` in the wayword clone'
        ) from None


def _forget_if_edited(module_name: str) -> None:
    """If a plug-in's source has changed, drop it and its dependents from `sys.modules`."""
    sources = _SOURCES_AT_IMPORT.get(module_name, {})
    files = {name: file for name in sources if (file := source_file(name))}
    edited = [
        name for name in sources if name not in files or source_digest(files[name]) != sources[name]
    ]
    # `__main__` is the running script, which cannot be imported again.
    if "__main__" in sources or not edited:
        return
    for name in files.keys() & edited:
        # Python compares modification times in whole seconds, so after a quick edit it could reuse
        # stale bytecode.
        Path(importlib.util.cache_from_source(str(files[name]))).unlink(missing_ok=True)
    for name in sources:
        sys.modules.pop(name, None)
    dependents = [
        plugin for plugin, modules in _SOURCES_AT_IMPORT.items() if sources.keys() & modules
    ]
    for dependent in dependents:
        del _SOURCES_AT_IMPORT[dependent]
        sys.modules.pop(dependent, None)
