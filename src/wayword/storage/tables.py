"""Read a table from CSV, JSON Lines or Parquet, as programs and spreadsheets really save it."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayword.arrays import Floats, Ints, Strings
from wayword.errors import InputError, listing, require, warn
from wayword.storage.records import read_records
from wayword.storage.text import NotUnicode, open_text, raw_lines

MAX_ROWS = 10_000_000

_HEADER_WITHIN = 50
_DELIMITERS = ",;\t|"
_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a"})
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as text, whatever the format.

    Attributes:
        path: The file.
        columns: By their standard names.
        ignored: The other columns' headings.
        unit: `line` or `row`: what `places` counts.
        places: Where each row is in the file.
        commas_are_decimal: Whether `1,234` can only be a fraction, as after a semicolon.
    """

    path: Path
    columns: dict[str, Strings]
    ignored: list[str]
    unit: str
    places: Ints
    commas_are_decimal: bool = False

    def error(self, row: int, cause: str) -> InputError:
        """An error that names a row."""
        return InputError(f"{self.path}, {self.unit} {self.places[row]}: {cause}")

    def texts(self, name: str) -> Strings:
        """A column with its spaces tidied, and "" for markers such as NA, or if it is absent."""
        cells = self.columns.get(name, np.full(len(self.places), "", dtype=object))
        tidy = {
            cell: "" if cell.lower() in _MISSING else " ".join(cell.split()) for cell in set(cells)
        }
        return np.array([tidy[cell] for cell in cells], dtype=object)

    def labels(self, name: str) -> Strings:
        """`texts` for ids, among which 7 and 7.0 are the same."""
        cells = self.texts(name)
        whole = {cell: re.sub(r"^(-?\d+)\.0+$", r"\1", cell) for cell in set(cells)}
        return np.array([whole[cell] for cell in cells], dtype=object)

    def numbers(self, name: str) -> Floats:
        """A column of finite numbers, with NaN where a cell is empty."""
        cells = self.columns[name]
        if self.commas_are_decimal:
            self._check_points(name)
        try:
            numbers = cells.astype(np.float64)
        except ValueError:
            self._check_commas(name)
            numbers = np.array([self._number(name, row) for row in range(len(cells))])
        for row in np.flatnonzero(np.abs(numbers) > 1e30)[:1]:
            raise self.error(row, f"{name} is {cells[row][:40]}, which is too large")
        return numbers

    def times(self, name: str) -> Floats:
        """A column of numbers or of ISO 8601 times, to sort by."""
        cells = self.columns[name]
        if not re.match(r"\d{4}-\d\d-\d\d|.*[/:]", cells[-1]):
            return self.numbers(name)
        seconds = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                moment = datetime.fromisoformat(cell)
            except ValueError:
                raise self.error(
                    row, f"{name} is {cell[:40]!r}, not a time like 2026-03-01T10:00:00"
                ) from None
            seconds[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return seconds

    def _number(self, name: str, row: int) -> float:
        cell = self.columns[name][row]
        try:
            if cell.lower() in _MISSING:
                return np.nan
            return float(cell.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            raise self.error(
                row, f"{name} is {cell[:40]!r}; expected a number with no unit or thousands mark"
            ) from None

    def _check_points(self, name: str) -> None:
        """Where commas mark decimals, `1.800` beside `900` or `2,5` is likely eighteen hundred."""
        cells = self.columns[name]
        dotted = [row for row, cell in enumerate(cells) if "." in cell]
        if not dotted or not all(
            _THOUSANDS.fullmatch(cells[row].replace(".", ",")) for row in dotted
        ):
            return
        everything = chain.from_iterable(self.columns.values())
        if any(cell.lstrip("-").isdigit() for cell in cells) or any(
            map(_DECIMAL_COMMA.fullmatch, everything)
        ):
            raise self.error(
                dotted[0],
                f"{name} is {cells[dotted[0]]!r}, and its point could mark decimals or thousands; "
                "save it with decimal commas and no thousands marks",
            )

    def _check_commas(self, name: str) -> None:
        cells = self.columns[name]
        with_comma = [row for row, cell in enumerate(cells) if "," in cell]
        if with_comma and any("." in cell for cell in cells):
            cause = "the column has both commas and points"
        elif (
            with_comma
            and not self.commas_are_decimal
            and all(_THOUSANDS.fullmatch(cells[row]) for row in with_comma)
        ):
            cause = "its comma could mark decimals or thousands"
        else:
            return
        raise self.error(
            with_comma[0],
            f"{name} is {cells[with_comma[0]][:40]!r}, and {cause}; save it with decimal points "
            "and no thousands marks",
        )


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
