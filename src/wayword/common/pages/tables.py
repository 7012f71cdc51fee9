"""A table of text as Markdown, CSV or LaTeX. No cell can become markup, a formula or a command."""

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
    # After a row's end, these would be read as its options.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class Table:
    """Headings, and rows of as many cells."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def lines(self) -> Iterator[list[str]]:
        """The headings and then each row, with every cell on one line."""
        for row in self.headings, *self.rows:
            yield [printable(" ".join(cell.split())) for cell in row]

    def markdown(self) -> str:
        """GitHub's kind."""
        first, *rest = (
            [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row] for row in self.lines()
        )
        return "\n".join(f"| {' | '.join(row)} |" for row in (first, ["---"] * len(first), *rest))

    def csv(self) -> str:
        """With an apostrophe before any text that a spreadsheet would run."""
        text = io.StringIO()
        csv.writer(text).writerows([*map(inert, row)] for row in self.lines())
        return text.getvalue()

    def latex(self, booktabs: bool = False) -> str:
        """A `tabular` that needs no package, or one with the rules of `booktabs`."""
        first, *rest = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self.lines()
        )
        begin = rf"\begin{{tabular}}{{{'l' * len(self.headings)}}}"
        top, middle, bottom = (
            (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
        )
        return "\n".join([begin, top, first, middle, *rest, bottom, r"\end{tabular}", ""])


def numeric_csv(first: Sequence[str], records: Sequence[Mapping[str, object]]) -> str:
    """Numbers in full, and nothing where a record has none. The columns `first` lead."""
    keys = list(dict.fromkeys([*first, *(key for record in records for key in record)]))
    text = io.StringIO()
    rows: list[Sequence[object]] = [
        keys,
        *([record.get(key) for key in keys] for record in records),
    ]
    csv.writer(text, lineterminator="\n").writerows(
        [inert(printable(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def inert(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
