"""Convert a table's cells to text, ids, numbers and times, and refuse any that are ambiguous."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import numpy as np

from wayword.common.arrays import Floats, Ints, Strings
from wayword.common.errors import InputError

_MAX_MAGNITUDE = 1e30
"""The largest number accepted. It is far above any position, and any time in nanoseconds."""

_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a"})
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|.*[/:]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class Table:
    """A table read from a file of any format, with every cell as a string.

    Attributes:
        columns: The cells of each recognised column, by its standard name.
        ignored: The headings of the columns that were not recognised.
        unit: What `row_numbers` counts, for messages: `line` or `row`.
        row_numbers: The position of each row in the file, as a line number or a row number.
        commas_are_decimal: Whether `1,234` must mean 1.234, as in a file delimited by semicolons.
    """

    path: Path
    columns: dict[str, Strings]
    ignored: list[str]
    unit: str
    row_numbers: Ints
    commas_are_decimal: bool = False

    def error(self, row: int, cause: str) -> InputError:
        """Return an `InputError` that says where a row is in the file."""
        return InputError(f"{self.path}, {self.unit} {self.row_numbers[row]}: {cause}")

    def texts(self, name: str) -> Strings:
        """Return a column with whitespace normalised. Missing cells or columns are empty."""
        cells = self.columns.get(name, np.full(len(self.row_numbers), "", dtype=object))
        normalised = {
            cell: unicodedata.normalize("NFC", " ".join(cell.split()))
            for cell in set(cells)
            if cell.lower() not in _MISSING
        }
        return np.array([normalised.get(cell, "") for cell in cells], dtype=object)

    def labels(self, name: str) -> Strings:
        """Return a column of ids as `texts` does, with `7.0` written as `7`."""
        cells = self.texts(name)
        normalised = {cell: re.sub(r"^(-?\d+)\.0+$", r"\1", cell) for cell in set(cells)}
        return np.array([normalised[cell] for cell in cells], dtype=object)

    def numbers(self, name: str) -> Floats:
        """Return a column as finite numbers, with NaN where a cell is empty."""
        cells = self.columns[name]
        if self.commas_are_decimal:
            self._check_decimal_points(name)
        try:
            numbers = cells.astype(np.float64)
        except ValueError:
            self._check_commas(name)
            numbers = np.array([self._number(name, row) for row in range(len(cells))])
        if too_large := np.flatnonzero(np.abs(numbers) > _MAX_MAGNITUDE).tolist():
            row = too_large[0]
            raise self.error(row, f"{name} is {cells[row][:40]}, which is too large")
        return numbers

    def times(self, name: str) -> Floats:
        """Return a column of numbers or ISO 8601 times in seconds, with NaN for an empty cell."""
        cells = self.columns[name]
        filled = [row for row, cell in enumerate(cells) if cell.lower() not in _MISSING]
        if not filled or not _DATE_OR_TIME.match(cells[filled[-1]]):
            return self.numbers(name)
        seconds = np.full(len(cells), np.nan)
        for row, cell in zip(filled, cells[filled], strict=True):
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

    def _check_decimal_points(self, name: str) -> None:
        """Refuse a column whose `.` may be a thousands separator, as in `1.800` next to `2,5`."""
        cells = self.columns[name]
        dotted = [row for row, cell in enumerate(cells) if "." in cell]
        could_be_thousands = (_THOUSANDS.fullmatch(cells[row].replace(".", ",")) for row in dotted)
        if not dotted or not all(could_be_thousands):
            return
        has_integers = any(cell.lstrip("-").isdigit() for cell in cells)
        all_cells = chain.from_iterable(self.columns.values())
        if has_integers or any(map(_DECIMAL_COMMA.fullmatch, all_cells)):
            raise self.error(
                dotted[0],
                f"{name} is {cells[dotted[0]]!r}, and its point could mark decimals or thousands; "
                "save it with decimal commas and no thousands marks",
            )

    def _check_commas(self, name: str) -> None:
        """Refuse a column whose `,` may be a thousands separator, or which has both `,` and `.`."""
        cells = self.columns[name]
        with_comma = [row for row, cell in enumerate(cells) if "," in cell]
        if not with_comma:
            return
        if any("." in cell for cell in cells):
            cause = "the column has both commas and points"
        elif not self.commas_are_decimal and all(map(_THOUSANDS.fullmatch, cells[with_comma])):
            cause = "its comma could mark decimals or thousands"
        else:
            return
        raise self.error(
            with_comma[0],
            f"{name} is {cells[with_comma[0]][:40]!r}, and {cause}; save it with decimal points "
            "and no thousands marks",
        )
