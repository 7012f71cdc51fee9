"""The source of a user's module: its own file, and those of the user's modules that it imports."""

import ast
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path


def sources_of(module: str) -> dict[str, str]:
    """The SHA-256 of each of those files, by module name. Nothing is imported.

    Of an installed package, only the named module and what that imports from the package count.
    """
    found: dict[str, str] = {}
    waiting = [module]
    for name in waiting:
        path, is_own = source_file(name), name.partition(".")[0] == module.partition(".")[0]
        if name in found or path is None or not (is_own or is_users(name)):
            continue
        found[name], above = source_digest(path), name.rpartition(".")[0]
        if name == module or is_users(name):
            with suppress(SyntaxError):  # A module that is never reached may be broken.
                waiting += _imports(path, name if path.stem == "__init__" else above)
            while above:  # Importing a module runs each package above it.
                waiting += filter(is_users, [above])
                above = above.rpartition(".")[0]
    return found


def source_digest(path: Path) -> str:
    """The SHA-256 of a module's text, whatever its line endings."""
    return hashlib.sha256(decode_source(path.read_bytes()).encode()).hexdigest()


def is_users(module: str) -> bool:
    """Whether a module has source that is not ours, Python's or an installed package's."""
    path = source_file(module)
    return path is not None and not (
        module.partition(".")[0] == "wayword"
        or {"site-packages", "dist-packages"}.intersection(path.parts)
        or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def source_file(module: str) -> Path | None:
    """Where a module's source is, without importing it."""
    file, places = getattr(sys.modules.get(module), "__file__", None), None
    for part in () if file else module.split("."):
        if (spec := PathFinder.find_spec(part, places)) is None:
            return None
        file, places = spec.origin, list(spec.submodule_search_locations or ())
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def _imports(path: Path, package: str) -> Iterator[str]:
    """The modules that a file imports anywhere, or names as in `"module:object"`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        with suppress(ImportError):
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    yield (base := resolve_name("." * level + (module or ""), package))
                    yield from (f"{base}.{alias.name}" for alias in names)
                case ast.Call(
                    ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                    [ast.Constant(str(name)), *_],
                ):
                    yield resolve_name(name, package)
                case ast.Constant(str(name)) if re.fullmatch(r"\w+(\.\w+)*:[\w./-]+", name):
                    yield name.partition(":")[0]
