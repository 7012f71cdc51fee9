"""Write files atomically, so that a kill or a full disk leaves the old file intact."""

import glob
import gzip
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

from filelock import BaseFileLock, FileLock, Timeout

from wayword.common.errors import InputError, join_first, require

PARTIAL = ".partial"
"""The suffix of a file or a folder that is still being written."""

_RETRIES, _SECONDS_BETWEEN_RETRIES = 20, 0.1
"""The final rename is retried, because Windows refuses to replace a file while a viewer or a virus
scanner has it open."""

_LOCK = ".lock"
_LOCK_SECONDS = 0.2
"""How long to wait for a scratch file's lock. Another writer may hold it briefly to clean up."""


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, and move it to `path` once it is flushed to disk."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of a file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a device or a pipe; give the name of a file")
    with writing(path), _scratch(path) as scratch:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        _replace(scratch, path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder to fill, and then move its contents to `path`.

    If `path` already has one of the files with different content, an `InputError` is raised.
    Repeating a command is therefore harmless, and no data is lost.
    """
    require(not path.is_file(), f"{path}: is a file, and not a folder; choose another --out")
    # An existing folder may be a mount point or have a read-only parent, so work inside it.
    scratch_sibling = path / "new" if path.is_dir() else path.resolve()
    with writing(path), _scratch(scratch_sibling) as scratch:
        scratch.mkdir()
        yield scratch
        if path.exists():
            _merge(scratch, path)
        else:
            scratch.replace(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}); what was there is unchanged"
        ) from error


@contextmanager
def locked_folder(folder: Path, if_busy: str) -> Iterator[None]:
    """Create and lock a folder.

    If another process holds the lock, raise an `InputError` with the message `if_busy`.
    """
    lock = FileLock(folder / _LOCK, timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{folder}: {if_busy}") from None
    try:
        yield
    finally:
        lock.release()


def require_own_folder(folder: Path, kind: str, mark: str, own: tuple[str, ...] = ()) -> None:
    """Raise an `InputError` if `folder` holds files that wayword did not write.

    Args:
        folder: The folder to check. It need not exist.
        kind: What the folder should be, for the message, such as "a run folder".
        mark: The name of a file whose presence shows that wayword wrote the folder.
        own: Prefixes of file names that are allowed even without `mark`.
    """
    require(not folder.is_file(), f"{folder}: is a file, and not {kind}")
    if folder.is_dir() and not (folder / mark).exists():
        others = [file.name for file in folder.iterdir() if not file.name.startswith((".", *own))]
        require(
            not others,
            f"{folder}: not {kind}, and not empty ({join_first(others)}); choose another --out",
        )


@contextmanager
def writing_text(path: Path) -> Iterator[IO[Any]]:
    """Yield a stream for UTF-8 text, which is gzipped if the name ends in `.gz`."""
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        is_gzipped = path.suffix.lower() == ".gz"
        # The gzip header gets no name or time, so that the same text gives the same bytes.
        stream: Any = gzip.GzipFile("", "wb", fileobj=file, mtime=0) if is_gzipped else file
        with TextIOWrapper(stream, "utf-8", newline="\n") as text:
            yield text


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, with the same bytes on every platform."""
    with writing_text(path) as stream:
        stream.write(text)


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """Yield an unused path beside `path`, after removing scratch files left by killed writers.

    Each writer holds a lock on its scratch path, so the files of a live writer are not removed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in list(path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.*")):
        if leftover.suffix in (PARTIAL, _LOCK):
            with suppress(OSError, NotImplementedError):
                lock = FileLock(leftover.with_suffix(_LOCK))
                lock.acquire(timeout=0)
                _discard(leftover.with_suffix(PARTIAL), lock)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    lock = FileLock(scratch.with_suffix(_LOCK))
    # Writing goes ahead on a file system that does not support locks.
    with suppress(OSError, NotImplementedError):
        lock.acquire(timeout=_LOCK_SECONDS)
    try:
        yield scratch
    finally:
        _discard(scratch, lock)


def _discard(scratch: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    lock.release()
    for file in scratch, Path(lock.lock_file):
        with suppress(OSError):
            file.unlink()


def _replace(source: Path, target: Path) -> None:
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(_SECONDS_BETWEEN_RETRIES)
    source.replace(target)


def _merge(source: Path, target: Path) -> None:
    """Move every file of `source` into `target`, unless one would replace different content."""
    moves = {f: target / f.relative_to(source) for f in sorted(source.rglob("*")) if f.is_file()}
    for new_file, destination in moves.items():
        if destination.exists() and destination.read_bytes() != new_file.read_bytes():
            raise InputError(
                f"{destination}: already exists with other content; choose another --out"
            )
    for new_file, destination in moves.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        new_file.replace(destination)
