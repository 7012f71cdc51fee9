"""SHA-256 fingerprints of values and files, by which runs and caches recognise their inputs."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.errors import InputError

SOURCE = "source"
"""The key under which a run stores the fingerprint of the user's source code."""


def fingerprint(*parts: Any) -> str:
    """Return the SHA-256 of some arrays and JSON values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()


def source_input(digests: Mapping[str, str]) -> dict[str, str]:
    """Combine modules' digests into `{SOURCE: fingerprint}`, or return `{}` if there are none."""
    return {SOURCE: fingerprint(dict(digests))} if digests else {}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> list[int]:
    """Return a file's size, modification time and status-change time, to detect writes.

    `cp -p`, rsync and tar restore the modification time, but cannot restore the status-change time.
    """
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def file_digest(path: Path) -> str:
    """Return an input file's SHA-256, cached in memory until `file_stamp` changes."""
    try:
        return _file_digest(path.resolve(), *file_stamp(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None


def files_fingerprint(files: Iterable[Path]) -> str:
    """Return one fingerprint of some files' contents, in the order given."""
    return fingerprint(*map(file_digest, files))


@lru_cache(maxsize=4096)
def _file_digest(path: Path, *stamp: int) -> str:
    return sha256_of(path)
