"""Find and hash the source files of a user's module, so that a run can detect edits to them."""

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
    """Return the SHA-256 of a module and of the user's modules that it imports, by module name.

    Nothing is imported. For an installed package, the result covers only the named module and the
    modules that it imports directly from the same package.
    """
    digests: dict[str, str] = {}
    queue = [module]
    for name in queue:
        path = source_file(name)
        is_same_package = name.partition(".")[0] == module.partition(".")[0]
        if name in digests or path is None or not (is_same_package or is_user_module(name)):
            continue
        digests[name] = source_digest(path)
        if name == module or is_user_module(name):
            parent = name.rpartition(".")[0]
            with suppress(SyntaxError):  # A module that is never imported may be broken.
                queue += _imports(path, name if path.stem == "__init__" else parent)
            while parent:  # Importing a module also runs each of its parent packages.
                if is_user_module(parent):
                    queue.append(parent)
                parent = parent.rpartition(".")[0]
    return digests


def source_digest(path: Path) -> str:
    """Return the SHA-256 of a source file's text, with line endings normalised."""
    return hashlib.sha256(decode_source(path.read_bytes()).encode()).hexdigest()


def is_user_module(module: str) -> bool:
    """Return whether a module is outside wayword, the standard library and site-packages."""
    path = source_file(module)
    return path is not None and not (
        module.partition(".")[0] == "wayword"
        or {"site-packages", "dist-packages"}.intersection(path.parts)
        or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def source_file(module: str) -> Path | None:
    """Return the path of a module's `.py` file without importing it, or `None` if it has none."""
    file, search_path = getattr(sys.modules.get(module), "__file__", None), None
    if not file:
        for part in module.split("."):
            if (spec := PathFinder.find_spec(part, search_path)) is None:
                return None
            file, search_path = spec.origin, list(spec.submodule_search_locations or ())
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def _imports(path: Path, package: str) -> Iterator[str]:
    """Yield the modules that a file imports anywhere, or names in a `"module:object"` string."""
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
