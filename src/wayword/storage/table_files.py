"""Read a table from CSV, JSON Lines or Parquet, as programs and spreadsheets really save it."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayword.errors import InputError, listing, require, warn
from wayword.storage.records import read_records
from wayword.storage.tables import Table
from wayword.storage.text import NotUnicode, open_text, raw_lines

MAX_ROWS = 10_000_000

_HEADER_WITHIN = 50
_DELIMITERS = ",;\t|"


def read_table(path: Path, names: Mapping[str, str], required: Sequence[str]) -> Table:
    """Read a file by what it holds.

    Args:
        path: CSV with any usual delimiter, JSON Lines, a JSON list, or Parquet.
        names: The standard name for each accepted heading, in lower case with underscores.
        required: The standard names that must be there.
    """
    reader = _Reader(path, names, required)
    require(path.is_file(), f"{path}: no such file")
    with path.open("rb") as file:
        magic = file.read(4)
    require(
        magic not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
        f"{path}: a spreadsheet or a zip archive; save the table as CSV",
    )
    if magic == b"PAR1":
        return reader.parquet()
    try:
        return reader.text(None)
    except NotUnicode:
        table = reader.text("cp1252")
        warn(f"{path}: not UTF-8, so it was read as Windows-1252")
        return table


@dataclass(frozen=True)
class _Reader:
    path: Path
    names: Mapping[str, str]
    required: Sequence[str]

    def text(self, encoding: str | None) -> Table:
        with open_text(self.path, encoding) as stream:
            start = stream.read(4096).lstrip()
        require(start, f"{self.path}: the file is empty")
        require(not start.startswith("<"), f"{self.path}: this is an HTML page, not a table")
        return self._json() if re.match(r"\[?\s*\{", start) else self._csv(encoding)

    def parquet(self) -> Table:
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                self._check_size(file.metadata.num_rows)
                headings = file.schema_arrow.names
                rows = (
                    map(_as_text, row)
                    for batch in file.iter_batches()
                    for row in zip(*map(_values, batch.columns), strict=True)
                )
                return self._table(headings, enumerate(map(list, rows), start=1), "row")
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{self.path}: cut short or damaged Parquet ({error})") from None

    def _json(self) -> Table:
        # Optional keys may be on only some rows, so one pass finds them all.
        keys = list({key: None for record in read_records(self.path) for key in record.fields})
        rows = ([_as_text(r.fields.get(key)) for key in keys] for r in read_records(self.path))
        return self._table(keys, enumerate(rows, start=1), "row")

    def _csv(self, encoding: str | None) -> Table:
        lines = raw_lines(self.path, encoding)
        opening = list(islice(lines, _HEADER_WITHIN))
        try:
            skipped, delimiter, headings = self._find_header(opening)
            reader = csv.reader(
                chain(opening[skipped + 1 :], lines),
                delimiter=delimiter,
                skipinitialspace=True,
                strict=True,
            )
            rows = ((skipped + 1 + reader.line_num, row) for row in reader if row != headings)
            return self._table(headings, rows, "line", commas_are_decimal=delimiter == ";")
        except csv.Error as error:
            raise InputError(
                f"{self.path}: malformed CSV ({error}); is a quote left open?"
            ) from None

    def _find_header(self, lines: list[str]) -> tuple[int, str, list[str]]:
        """The line and the delimiter that give the most required headings. Titles come before."""
        options = [
            (
                number,
                delimiter,
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []),
            )
            for number, line in enumerate(lines)
            for delimiter in _DELIMITERS
        ]
        return max(options, key=lambda o: len(set(self.required) & set(map(self._standard, o[2]))))

    def _standard(self, heading: str) -> str | None:
        return self.names.get(re.sub(r"[\s\-.]+", "_", heading.lstrip("#").strip().lower()))

    def _table(
        self,
        headings: list[str],
        rows: Iterable[tuple[int, list[str]]],
        unit: str,
        commas_are_decimal: bool = False,
    ) -> Table:
        index = self._index(headings)
        columns: list[list[str]] = [[] for _ in index]
        places: list[int] = []
        # An instruction repeated on every pose is then held once.
        shared: dict[str, str] = {}
        for place, row in rows:
            if len(row) != len(headings):
                row = self._fitted(row, len(headings), f"{unit} {place}")
            cells = [row[at].strip() for at in index.values()]
            if any(cells):
                places.append(place)
                self._check_size(len(places))
                for column, cell in zip(columns, cells, strict=True):
                    column.append(shared.setdefault(cell, cell) if len(cell) > 24 else cell)
        require(places, f"{self.path}: has headings and no rows")
        arrays = {name: np.array(c, dtype=object) for name, c in zip(index, columns, strict=True)}
        ignored = [h for h in headings if h.strip() and self._standard(h) is None]
        return Table(self.path, arrays, ignored, unit, np.array(places), commas_are_decimal)

    def _index(self, headings: list[str]) -> dict[str, int]:
        index: dict[str, int] = {}
        for at, heading in enumerate(headings):
            if name := self._standard(heading):
                require(
                    name not in index,
                    f"{self.path}: the columns {headings[index.get(name, at)]!r} and {heading!r} "
                    f"both mean {name}; keep one",
                )
                index[name] = at
        missing = [name for name in self.required if name not in index]
        found = listing((heading[:40] for heading in headings), 12)
        require(
            not missing, f"{self.path}: no column {listing(missing)}; its headings are: {found}"
        )
        return index

    def _fitted(self, row: list[str], width: int, where: str) -> list[str]:
        require(
            not any(cell.strip() for cell in row[width:]),
            f"{self.path}, {where}: {len(row)} cells under {width} headings; "
            "text or decimal commas may need quotes",
        )
        return row + [""] * (width - len(row))

    def _check_size(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise InputError(f"{self.path}: more than the limit of {MAX_ROWS:,} rows")


def _values(column: Any) -> list[Any]:
    is_time = pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type)
    return list((column.cast(pa.int64()) if is_time else column).to_pylist())


def _as_text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).encode(errors="replace").decode()
