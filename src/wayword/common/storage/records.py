"""Read JSON and JSON Lines, with errors that name the file, the row and the key."""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError, join_first
from wayword.common.storage.text import MAX_LINES, TextFile, read_text

MAX_CONTAINERS = 10_000_000
"""The maximum number of lists and objects in one JSON value.

This limits memory: a parsed list or object can take 25 times as many bytes as its text.
"""

_MAX_MAGNITUDE = 1e15
"""The largest number accepted. It is far above any real coordinate, and can be squared safely."""


@dataclass(frozen=True)
class Record:
    """A JSON object with typed getters. `where` names its file and row in error messages."""

    where: str
    fields: dict[str, Any]

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def error(self, cause: str) -> InputError:
        """Return an `InputError` that says where this record is."""
        return InputError(f"{self.where}: {cause}")

    def value(self, key: str) -> Any:
        """Return a field of any type."""
        if key not in self.fields:
            raise self.error(f"no {key!r} key (it has: {join_first(self.fields, 8) or 'none'})")
        return self.fields[key]

    def text(self, key: str) -> str:
        """Return a field that must be a string."""
        value = self.value(key)
        if not _is_text(value):
            raise self._type_error(key, "a string")
        return str(value)

    def label(self, key: str) -> str:
        """Return an id as a string, whether it was saved as a string or as a whole number."""
        value = self.value(key)
        if type(value) is float and is_number(value) and value.is_integer():
            return str(int(value))
        if type(value) is not int and not _is_text(value):
            raise self._type_error(key, "a string or an integer")
        return str(value)

    def number(self, key: str) -> float:
        """Return a field that must be a finite number."""
        if not is_number(self.value(key)):
            raise self._type_error(key, "a finite number")
        return float(self.fields[key])

    def items(self, key: str) -> list[Any]:
        """Return a field that must be a non-empty list."""
        value = self.value(key)
        if not isinstance(value, list) or not value:
            raise self._type_error(key, "a list that is not empty")
        return value

    def texts(self, key: str) -> list[str]:
        """Return a field that must be a non-empty list of strings."""
        if not all(map(_is_text, self.items(key))):
            raise self._type_error(key, "a list of strings")
        return self.items(key)

    def record(self, key: str) -> Record:
        """Return a field that must be an object."""
        return _record(f"{self.where}, key {key!r}", self.value(key))

    def records(self, key: str) -> list[Record]:
        """Return a field that must be a non-empty list of objects."""
        items = enumerate(self.items(key), start=1)
        return [_record(f"{self.where}, entry {number} of {key!r}", item) for number, item in items]

    def allow_only(self, keys: Collection[str]) -> None:
        """Raise an `InputError` for any key that is not in `keys`, and suggest the closest one."""
        for key in self.fields:
            if key not in keys:
                hint = f"it may have: {join_first(keys, 40)}"
                if closest := get_close_matches(key, keys, n=1):
                    hint = f"did you mean {closest[0]!r}?"
                raise self.error(f"unknown key {reprlib.repr(key)}; {hint}")

    def _type_error(self, key: str, expected: str) -> InputError:
        return self.error(f"{key!r} should be {expected}, not {reprlib.repr(self.fields[key])}")


def is_number(value: object) -> bool:
    """Return whether a JSON value is a finite number of usable size, and not a boolean."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return abs(value) < _MAX_MAGNITUDE and math.isfinite(value)


def read_record(path: Path) -> Record:
    return _record(str(path), _parse(read_text(path), str(path)))


def read_records(path: Path) -> Iterator[Record]:
    """Read the objects of a JSON Lines file, or of a file that holds a JSON list of objects."""
    return records_in(TextFile.at(path))


def records_in(file: TextFile, max_lines: int = MAX_LINES) -> Iterator[Record]:
    """Yield the objects of a `TextFile`, as `read_records` does for a path."""
    first_line = file.start().partition("\n")[0].strip()
    if first_line.startswith("{") and first_line != "{":
        file.require_rows(max_lines)
        for number, line in file.non_blank_lines():
            where = f"{file.path}, line {number}"
            yield _record(where, _parse(line, where))
        return
    rows = _parse(file.read(), str(file.path))
    if not isinstance(rows, list):
        raise InputError(f"{file.path}: expected a list of objects, found {reprlib.repr(rows)}")
    for number, row in enumerate(rows, start=1):
        yield _record(f"{file.path}, entry {number}", row)


def read_one_or_more(path: Path) -> Iterator[Record]:
    """Read a file as `read_records` does, but also accept one object spread over several lines."""
    with suppress(InputError):
        return iter([read_record(path)])
    return read_records(path)


def _is_text(value: object) -> bool:
    # JSON can escape a lone surrogate, which cannot be written back as UTF-8.
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _record(where: str, value: object) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"{where}: expected an object, found {reprlib.repr(value)}")
    return Record(where, value)


def _parse(text: str, where: str) -> Any:
    if len(text) > MAX_CONTAINERS and text.count("{") + text.count("[") > MAX_CONTAINERS + 1:
        raise InputError(f"{where}: more than the limit of {MAX_CONTAINERS:,} lists and objects")
    try:
        return json.loads(text)
    except MemoryError:
        raise InputError(f"{where}: too large for this machine's memory") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{where}: {_diagnose(text, error)}") from None
    except RecursionError:
        raise InputError(f"{where}: nested too deeply to be read") from None
    except ValueError:
        raise InputError(f"{where}: holds a number with too many digits") from None


def _diagnose(text: str, error: json.JSONDecodeError) -> str:
    """Return the likely cause of a JSON syntax error, with its remedy."""
    start = text[:4096].lstrip()
    if not start:
        return "the file is empty"
    if start.startswith("<"):
        return "this is an HTML page, not JSON; the download link was probably dead"
    if start.startswith("version https://git-lfs"):
        return "this is a Git LFS pointer, not the file; run `git lfs pull`"
    unread = text[error.pos :].strip()
    # A value that was cut, such as `fals`, leaves a few characters and no closing bracket.
    ends_mid_value = len(unread) < 8 and not any(c in unread for c in "]}")
    if error.msg.startswith("Unterminated") or (ends_mid_value and error.msg != "Extra data"):
        return "the JSON is cut short; download or write it again"
    line = f"line {error.lineno}, " if "\n" in text else ""
    return f"malformed JSON at {line}column {error.colno}, before {unread[:20]!r} ({error.msg})"
