"""A study's table for publication: means and differences from the baseline, with intervals."""

from collections.abc import Sequence

from wayword.common.pages.tables import Table
from wayword.experiments.comparison import format_p_value
from wayword.experiments.layout import Column, Comparison, Layout
from wayword.experiments.numbers import estimates
from wayword.experiments.plan import Run
from wayword.experiments.rows import rows_of
from wayword.experiments.table import columns_of, first_cells, first_headings


def interval_table(layout: Layout, runs: Sequence[Run]) -> Table | None:
    """Return intervals for the main table's numbers and the compared value, if there are any.

    The count of seeds in this table includes only the finished ones.
    """
    estimate_of = {(tuple(e.labels.values()), e.value): e for e in estimates(layout, runs)}
    compared, columns = layout.comparison, columns_of(layout, runs)
    if compared and not any(compared.value in column.values for column in columns):
        columns.append(Column(compared.value, (compared.value,), compared.digits, compared.scale))
    estimated_paths = {path for _, path in estimate_of}
    columns = [c for c in columns if c.above is None and estimated_paths.issuperset(c.values)]
    if not columns:
        return None
    baseline_test = compared if compared and compared.baseline else None
    lines = []
    for row in rows_of(runs):
        labels, cells = tuple(row.labels.values()), []
        for column in columns:
            row_estimates = filter(
                None, (estimate_of.get((labels, path)) for path in column.values)
            )
            cells.append(" / ".join(_format(column, e.mean, e.low, e.high) for e in row_estimates))
        if (
            baseline_test
            and (e := estimate_of.get((labels, baseline_test.value)))
            and e.difference is not None
        ):
            ends = e.difference_low, e.difference_high
            cells += [_format(baseline_test, e.difference, *ends, sign="+"), format_p_value(e.p)]
        elif baseline_test:
            cells += ["", ""]
        lines.append([*first_cells(layout, row)[:-1], str(len(row.finished)), *cells])
    headings = [*first_headings(layout, runs), *(column.heading for column in columns)]
    if baseline_test:
        matching = [
            column.heading for column in columns if tuple(column.values) == (baseline_test.value,)
        ]
        name = (
            matching[0]
            if matching
            else baseline_test.value.partition(".")[2].removeprefix("protocols.")
        )
        headings += [f"{name} against {baseline_test.baseline}", "p, corrected"]
    return Table(headings, lines)


def _format(
    style: Column | Comparison, middle: float, low: float | None, high: float | None, sign: str = ""
) -> str:
    def number(value: float) -> str:
        return f"{value * style.scale:{sign}z.{style.digits}f}".replace("-", "\N{MINUS SIGN}")

    if low is None or high is None:
        return number(middle)
    return f"{number(middle)} [{number(low)}, {number(high)}]"
