"""A disk cache of a model's output for each frame, shared by all runs."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from wayword.common.storage.cache import cache_name, cache_root

Frame = NDArray[np.uint8]
Vectors = NDArray[np.float32]

_MAX_PAGES = 2**17
"""The limit on one model's file, in pages of 4 kB. A full file accepts no more frames."""

_COLUMNS = "frame BLOB PRIMARY KEY, row BLOB, checksum BLOB"
_ERRORS_WITHOUT_DAMAGE = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL)


class FrameCache:
    """A cache of one vector for each frame. `key` identifies the model and how it is used.

    SQLite can read a truncated or overwritten file without an error, so each row has a checksum. A
    damaged file is deleted and refilled. If the cache fails, the vectors are simply computed again.
    """

    def __init__(self, key: str) -> None:
        self._path = cache_root() / "frames" / f"{cache_name(key)}.sqlite"

    def rows(self, frames: Sequence[Frame], compute: Callable[[list[Frame]], Vectors]) -> Vectors:
        """Return each frame's vector, and call `compute` on the frames that are not cached."""
        digests = [
            sha256(repr(frame.shape).encode() + frame.tobytes()).digest() for frame in frames
        ]
        vectors = self._read(digests)
        pairs = zip(digests, frames, strict=True)
        if uncached := {digest: frame for digest, frame in pairs if digest not in vectors}:
            computed = compute(list(uncached.values())).astype(np.float32)
            entries = []
            for digest, vector in zip(uncached, computed, strict=True):
                vectors[digest] = vector.tobytes()
                entries.append((digest, vectors[digest], _checksum(digest, vectors[digest])))
            self._execute("INSERT OR IGNORE INTO said VALUES (?, ?, ?)", entries)
        return np.array([np.frombuffer(vectors[digest], np.float32) for digest in digests])

    def _read(self, digests: list[bytes]) -> dict[bytes, bytes]:
        query = "SELECT frame, row, checksum FROM said WHERE frame = ?"
        entries = self._execute(query, [(digest,) for digest in digests])
        is_bytes = all(isinstance(value, bytes) for entry in entries for value in entry)
        if is_bytes and all(
            checksum == _checksum(digest, row) for digest, row, checksum in entries
        ):
            return {digest: row for digest, row, _ in entries}
        self._delete()
        return {}

    def _execute(
        self, statement: str, arguments: Sequence[tuple[bytes, ...]]
    ) -> list[tuple[bytes, ...]]:
        """Run an SQL statement once for each tuple of arguments, and return the selected rows."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Open a new connection each time, since one cannot be shared with a forked worker.
            with closing(sqlite3.connect(self._path)) as connection, connection:
                connection.execute(f"PRAGMA max_page_count = {_MAX_PAGES}")
                connection.execute(f"CREATE TABLE IF NOT EXISTS said ({_COLUMNS})")
                return [
                    entry for each in arguments for entry in connection.execute(statement, each)
                ]
        except (sqlite3.Error, OSError, UnicodeError) as error:
            if getattr(error, "sqlite_errorcode", None) not in _ERRORS_WITHOUT_DAMAGE:
                self._delete()
            return []

    def _delete(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _checksum(digest: bytes, row: bytes) -> bytes:
    return sha256(digest + row).digest()
