"""Read a table from CSV, JSON Lines or Parquet, in the dialects that common programs write.

CSV is parsed by the standard library: pyarrow's reader refuses short rows, and cannot say which
line a row came from.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayword.common.errors import InputError, join_first, require
from wayword.common.storage.records import Record, records_in
from wayword.common.storage.tables import Table
from wayword.common.storage.text import TextFile

MAX_ROWS = 10_000_000

_HEADER_SEARCH_LINES = 50
"""The number of lines at the top of a file that are searched for its headings."""

_MIN_SHARED_LENGTH = 25
"""Equal cells of at least this many characters share one string in memory.

This matters for a table of poses, which repeats the instruction on every row.
"""

_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)


def normalise_header(heading: str) -> str:
    """Normalise a heading's case, spaces and punctuation: `Goal X` and `goal_x` give `goalx`."""
    return re.sub(r"[\s_\-.#]+", "", heading.lower())


def read_table(
    path: Path,
    names: Mapping[str, str],
    required: Sequence[str],
    encoding: str | None = None,
    ignore: Collection[str] = (),
) -> Table:
    """Read a table, detecting its format from its content and not from its name.

    Args:
        path: The file: CSV with any usual delimiter, JSON Lines, a JSON list, or Parquet.
        names: The standard column name for each accepted heading.
        required: The standard names of the columns that the file must have.
        encoding: The encoding of a text file. The default is to detect it.
        ignore: Headings that are skipped, and not listed in the table's `ignored`.
    """
    standard_names = {normalise_header(heading): name for heading, name in names.items()}
    reader = _Reader(
        path, standard_names | dict.fromkeys(["", *map(normalise_header, ignore)], ""), required
    )
    require(path.is_file(), f"{path}: no such file")
    with path.open("rb") as stream:
        magic = stream.read(4)
    # These are the signatures of zip (and so .xlsx) files, and of .xls files.
    require(
        magic not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
        f"{path}: a spreadsheet or a zip archive; save the table as CSV",
    )
    if magic == b"PAR1":
        return reader.parquet()
    file = TextFile.at(path, encoding, "give --encoding, or save it as UTF-8")
    start = file.start()
    require(start, f"{path}: the file is empty")
    require(not start.startswith("<"), f"{path}: this is an HTML page, not a table")
    return reader.json(file) if re.match(r"\[?\s*\{", start) else reader.csv(file)


@dataclass(frozen=True)
class _Reader:
    """A reader of one file. `names` maps each normalised heading to its standard column name."""

    path: Path
    names: Mapping[str, str]
    required: Sequence[str]

    def parquet(self) -> Table:
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                count, headings = file.metadata.num_rows, file.schema_arrow.names
                require(count <= MAX_ROWS, f"{self.path}: more than the limit of {MAX_ROWS:,} rows")
                used = self._recognised(headings)
                rows = (
                    row
                    for batch in file.iter_batches(batch_size=2**13, columns=used)
                    for row in zip(*(self._texts(h, batch[h]) for h in used), strict=True)
                )
                return self._table(headings, enumerate(rows, start=1), "row")
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{self.path}: cut short or damaged Parquet ({error})") from None

    def json(self, file: TextFile) -> Table:
        # An optional key may be on only some rows, so a first pass collects the keys.
        keys: dict[str, Any] = {}
        for number, record in enumerate(records_in(file, MAX_ROWS), start=1):
            keys |= record.fields
            if number == _HEADER_SEARCH_LINES and not any(map(self._standard_name, keys)):
                break
        headings = list(keys)
        used = self._recognised(headings)
        rows = ([_cell(record, key) for key in used] for record in records_in(file))
        return self._table(headings, enumerate(rows, start=1), "row")

    def csv(self, file: TextFile) -> Table:
        opening = list(islice(file.non_blank_lines(), _HEADER_SEARCH_LINES))
        # The header is the line that, split at some delimiter, has the most required headings.
        required_counts = {
            (lines_before, number, delimiter): self._count_required(_split(line, delimiter))
            for lines_before, (number, line) in enumerate(opening)
            for delimiter in _DELIMITERS
        }
        lines_before, number, delimiter = max(required_counts, key=required_counts.__getitem__)
        file.require_rows(MAX_ROWS, headings=lines_before + 1)
        rows = self._rows(islice(file.lines(), number - 1, None), number, delimiter)
        _, headings = next(rows)
        used, width = list(self._column_positions(headings).values()), len(headings)

        def cells() -> Iterator[tuple[int, list[str]]]:
            for line, row in rows:
                if len(row) > width and "".join(row[width:]).strip():
                    raise InputError(
                        f"{self.path}, line {line}: {len(row)} cells under {width} headings; "
                        "text or decimal commas may need quotes"
                    )
                if row and row != headings:
                    row += [""] * (used[-1] + 1 - len(row))
                    yield line, [row[position] for position in used]

        return self._table(headings, cells(), "line", commas_are_decimal=delimiter == ";")

    def _rows(
        self, lines: Iterator[str], first: int, delimiter: str
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line number and the cells of each row of a CSV file."""
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        line, cause = first, "swallows the rows in between"
        try:
            for row in reader:
                next_line = first + reader.line_num
                if next_line > line + 1 and any(_looks_like_rows(cell, delimiter) for cell in row):
                    break
                yield line, row
                line = next_line
            else:
                return
        except csv.Error as error:
            cause = f"is malformed ({error})"
            require(
                "field limit" not in cause or first + reader.line_num > line + 1,
                f"{self.path}, line {line}: a cell is longer than the limit of "
                f"{csv.field_size_limit():,} characters",
            )
        raise InputError(
            f'{self.path}, line {line}: a quote (") opens a cell that runs to line '
            f"{first + reader.line_num - 1} and {cause}; is a quote left open? Put text that has "
            'quotes inside quotes, and double each inner quote, as ""'
        )

    def _texts(self, heading: str, column: Any) -> list[str]:
        """Return the cells of a Parquet column as strings."""
        try:
            if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
                column = column.cast(pa.int64())
            texts: list[str] = column.cast(pa.large_string()).fill_null("").to_pylist()
        except pa.ArrowException:
            raise InputError(
                f"{self.path}: the column {heading!r} holds {column.type}; each of its cells "
                "should be one text or one number, unless you --ignore it"
            ) from None
        return texts

    def _table(
        self,
        headings: list[str],
        rows: Iterable[tuple[int, Sequence[str]]],
        unit: str,
        commas_are_decimal: bool = False,
    ) -> Table:
        """Build a `Table` from numbered `rows`, which hold only the cells of recognised columns."""
        columns: dict[str, list[str]] = {name: [] for name in self._column_positions(headings)}
        row_numbers: list[int] = []
        shared: dict[str, str] = {}
        for number, row in rows:
            if any(cells := [cell.strip() for cell in row]):
                row_numbers.append(number)
                for column, cell in zip(columns.values(), cells, strict=True):
                    is_long = len(cell) >= _MIN_SHARED_LENGTH
                    column.append(shared.setdefault(cell, cell) if is_long else cell)
        require(row_numbers, f"{self.path}: has headings and no rows")
        arrays = {name: np.array(column, dtype=object) for name, column in columns.items()}
        ignored = [heading for heading in headings if normalise_header(heading) not in self.names]
        return Table(self.path, arrays, ignored, unit, np.array(row_numbers), commas_are_decimal)

    def _standard_name(self, heading: str) -> str | None:
        return self.names.get(normalise_header(heading))

    def _count_required(self, headings: list[str]) -> int:
        return len(set(map(self._standard_name, headings)).intersection(self.required))

    def _recognised(self, headings: list[str]) -> list[str]:
        return [headings[position] for position in self._column_positions(headings).values()]

    def _column_positions(self, headings: list[str]) -> dict[str, int]:
        """Return the position of each recognised column, by its standard name."""
        index: dict[str, int] = {}
        for position, heading in enumerate(headings):
            if name := self._standard_name(heading):
                require(
                    name not in index,
                    f"{self.path}: the columns {headings[index.get(name, position)]!r} and "
                    f"{heading!r} both mean {name}; keep one",
                )
                index[name] = position
        missing = [name for name in self.required if name not in index]
        found = join_first((heading[:40] for heading in headings), 12) or "none"
        require(
            not missing, f"{self.path}: no column {join_first(missing)}; its headings are: {found}"
        )
        return index


def _split(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return []


def _looks_like_rows(cell: str, delimiter: str) -> bool:
    """Return whether a multi-line cell seems to be several rows, joined by an unclosed quote."""
    if "\n" not in cell or cell.count(delimiter) < 3:
        return False
    pieces = cell.replace("\n", delimiter).split(delimiter)
    return sum(bool(_NUMBER.fullmatch(piece)) for piece in pieces) >= 2


def _cell(record: Record, key: str) -> str:
    value = record.fields.get(key)
    if isinstance(value, list | dict):
        kind = "a list" if isinstance(value, list) else "an object"
        raise record.error(f"{key!r} is {kind}; give one text or one number, or --ignore it")
    if isinstance(value, str):
        return record.text(key)
    return "" if value is None else str(value).removesuffix(".0")
