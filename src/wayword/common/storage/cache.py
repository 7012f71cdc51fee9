"""The user's cache folder, and a cache of NumPy arrays in it."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np
import platformdirs
from safetensors import SafetensorError
from safetensors.numpy import load, save

from wayword.common.arrays import Arrays
from wayword.common.errors import InputError, warn
from wayword.common.storage.atomic import atomic_write, writing
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.version import __version__

_LIBRARIES = {
    "ale-py": "ale_py",
    "numpy": "numpy",
    "pillow": "PIL",
    "scipy": "scipy",
    "sentencepiece": "sentencepiece",
    "tokenizers": "tokenizers",
    "torch": "torch",
    "torchvision": "torchvision",
    "transformers": "transformers",
}
"""The libraries whose versions are part of every cache key, mapped to their import names.

All caches share this list. Listing too many libraries only causes recomputation after an upgrade.
Omitting one could return stale values.
"""


def cache_root() -> Path:
    """Return the folder of all caches. It may not exist yet, and is always safe to delete."""
    return Path(os.environ.get("WAYWORD_CACHE") or platformdirs.user_cache_dir("wayword"))


def cache_folder(name: str) -> Path:
    """Create and return the folder for one kind of cache."""
    folder = cache_root() / name
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_name(key: str) -> str:
    """Return a file name that depends on `key` and on the versions of wayword and its libraries."""
    versions = [_version(library, module) for library, module in _LIBRARIES.items()]
    return fingerprint(key, __version__, versions)[:32]


def cached_arrays(kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return arrays from the cache, or compute and cache them.

    `key` must cover every input of `compute`; library versions are added here. A damaged entry is
    computed again, and a cache that cannot be written gives only a warning.
    """
    path = cache_root() / kind / f"{cache_name(key)}.safetensors"
    with suppress(OSError, ValueError):
        return read_arrays(path)
    arrays = {name: np.asarray(array, order="C") for name, array in compute().items()}
    try:
        write_arrays(path, arrays)
    except InputError as error:
        warn(f"the cache was not saved: {error}")
    return arrays


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Save contiguous arrays with their checksum."""
    checksum = np.frombuffer(_checksum(arrays), dtype=np.uint8)
    with atomic_write(path) as scratch:
        scratch.write_bytes(save(arrays | {"sha256": checksum}))


def read_arrays(path: Path) -> Arrays:
    """Load arrays saved by `write_arrays`. Raise a `ValueError` if the file is damaged."""
    try:
        arrays = load(path.read_bytes())
        checksum = arrays.pop("sha256").tobytes()
    except (SafetensorError, KeyError) as error:
        raise ValueError(error) from None
    if checksum != _checksum(arrays):
        raise ValueError("its checksum differs")
    return arrays


def _version(library: str, module: str) -> str | None:
    """Return a library's version, or `None` if it is not installed.

    An imported module's own `__version__` is preferred, because the installed package may have been
    upgraded since the import.
    """
    try:
        version = getattr(sys.modules.get(module), "__version__", None) or metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
    return str(version).partition("+")[0]  # The module and its metadata may disagree on "+cpu".


def _checksum(arrays: Arrays) -> bytes:
    return bytes.fromhex(fingerprint(*(part for pair in sorted(arrays.items()) for part in pair)))
