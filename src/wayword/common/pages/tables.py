"""Format a table as Markdown, CSV or LaTeX, escaping markup and spreadsheet formulas."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from wayword.common.errors import printable

_NUMBER = re.compile(r"[-+]?\d[\d,.]*")
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"\N{MINUS SIGN}": "$-$"}
    # At the start of a row, LaTeX would read these as options of the preceding line break.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class Table:
    """A table of strings. Each row has one cell for each heading."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def lines(self) -> Iterator[list[str]]:
        """Yield the headings and then each row, with line breaks in cells replaced by spaces."""
        for row in self.headings, *self.rows:
            yield [printable(" ".join(cell.split())) for cell in row]

    def markdown(self) -> str:
        """Return the table as GitHub-flavoured Markdown."""
        header, *body = (
            [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row] for row in self.lines()
        )
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))

    def csv(self) -> str:
        """Return the table as CSV, with an apostrophe before any cell that looks like a formula."""
        text = io.StringIO()
        csv.writer(text).writerows([*map(escape_formula, row)] for row in self.lines())
        return text.getvalue()

    def latex(self, booktabs: bool = False) -> str:
        """Return a LaTeX `tabular`, which needs no package unless `booktabs` is set."""
        header, *body = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self.lines()
        )
        begin = rf"\begin{{tabular}}{{{'l' * len(self.headings)}}}"
        top, middle, bottom = (
            (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
        )
        return "\n".join([begin, top, header, middle, *body, bottom, r"\end{tabular}", ""])


def numeric_csv(leading_keys: Sequence[str], records: Sequence[Mapping[str, object]]) -> str:
    """Return records as CSV at full precision. A key that a record lacks gives an empty cell."""
    keys = list(dict.fromkeys([*leading_keys, *(key for record in records for key in record)]))
    rows: list[Sequence[object]] = [[record.get(key) for key in keys] for record in records]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [escape_formula(printable(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in (keys, *rows)
    )
    return text.getvalue()


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
