"""The user's cache folder, and arrays that are kept in it."""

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
from wayword.common.storage.atomic import replacing, writing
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
"""The module of each library that computes something that is cached.

One list serves every cache, since a needless entry costs time and a missing one gives wrong values.
"""


def cache_root() -> Path:
    """The folder of all caches, which may not exist yet. Deleting it costs only time."""
    return Path(os.environ.get("WAYWORD_CACHE") or platformdirs.user_cache_dir("wayword"))


def cache_folder(name: str) -> Path:
    """Make the folder for one kind of cache."""
    folder = cache_root() / name
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_name(key: str) -> str:
    """The name of what these versions of wayword and its libraries make from the inputs `key`."""
    versions = [_version(library, module) for library, module in _LIBRARIES.items()]
    return fingerprint(key, __version__, versions)[:32]


def remembered(kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Arrays from the cache, or else computed and put there. A failure of it costs only time.

    `key` must cover every input of `compute`. The versions of the libraries are added here.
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
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays | {"sha256": checksum}))


def read_arrays(path: Path) -> Arrays:
    """Undo `write_arrays`, or raise a `ValueError` if the file is damaged."""
    try:
        arrays = load(path.read_bytes())
        checksum = arrays.pop("sha256").tobytes()
    except (SafetensorError, KeyError) as error:
        raise ValueError(error) from None
    if checksum != _checksum(arrays):
        raise ValueError("its checksum differs")
    return arrays


def _version(library: str, module: str) -> str | None:
    """A module that has been imported goes on running, though another version is installed."""
    try:
        found = getattr(sys.modules.get(module), "__version__", None) or metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
    return str(found).partition("+")[0]  # Only one of the two may name the build, as in "+cpu".


def _checksum(arrays: Arrays) -> bytes:
    return bytes.fromhex(fingerprint(*(part for pair in sorted(arrays.items()) for part in pair)))
