"""What a model has said of each frame, on disk, so that no run encodes a frame again."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from wayword.common.storage.cache import cache_name, cache_root

Frame = NDArray[np.uint8]
Vectors = NDArray[np.float32]

_MOST_PAGES = 2**17
"""Of 4 kB, in the file of one model. A full one takes no more frames."""

_COLUMNS = "frame BLOB PRIMARY KEY, row BLOB, checksum BLOB"
_NOT_DAMAGE = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL)


class FrameStore:
    """A row of numbers for each frame, from the model and the use that `key` stands for.

    SQLite reads a file that was cut or overwritten without an error, so each row has a checksum. A
    damaged file is deleted and filled again. Any failure of the store costs only time.
    """

    def __init__(self, key: str) -> None:
        self._path = cache_root() / "frames" / f"{cache_name(key)}.sqlite"

    def rows(self, frames: Sequence[Frame], compute: Callable[[list[Frame]], Vectors]) -> Vectors:
        """Return each frame's row. `compute` gets the frames that the store lacks."""
        marks = [sha256(repr(frame.shape).encode() + frame.tobytes()).digest() for frame in frames]
        known = self._read(marks)
        if new := {m: frame for m, frame in zip(marks, frames, strict=True) if m not in known}:
            computed = compute(list(new.values())).astype(np.float32)
            known |= {mark: row.tobytes() for mark, row in zip(new, computed, strict=True)}
            entries = [(mark, known[mark], _checksum(mark, known[mark])) for mark in new]
            self._execute("INSERT OR IGNORE INTO said VALUES (?, ?, ?)", entries)
        return np.array([np.frombuffer(known[mark], np.float32) for mark in marks])

    def _read(self, marks: list[bytes]) -> dict[bytes, bytes]:
        query = "SELECT frame, row, checksum FROM said WHERE frame = ?"
        entries = self._execute(query, [(mark,) for mark in marks])
        is_bytes = all(isinstance(value, bytes) for entry in entries for value in entry)
        if is_bytes and all(checksum == _checksum(mark, row) for mark, row, checksum in entries):
            return {mark: row for mark, row, _ in entries}
        self._delete()
        return {}

    def _execute(
        self, statement: str, arguments: Sequence[tuple[bytes, ...]]
    ) -> list[tuple[bytes, ...]]:
        """Run a statement with each of the arguments, and return all that it selects."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Opened anew for each use, since a trainer's workers may be forked.
            with closing(sqlite3.connect(self._path)) as store, store:
                store.execute(f"PRAGMA max_page_count = {_MOST_PAGES}")
                store.execute(f"CREATE TABLE IF NOT EXISTS said ({_COLUMNS})")
                return [entry for each in arguments for entry in store.execute(statement, each)]
        except (sqlite3.Error, OSError, UnicodeError) as error:
            if getattr(error, "sqlite_errorcode", None) not in _NOT_DAMAGE:
                self._delete()
            return []

    def _delete(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _checksum(mark: bytes, row: bytes) -> bytes:
    return sha256(mark + row).digest()
