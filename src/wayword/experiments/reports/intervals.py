"""A study's table for publication: means and differences from the baseline, with intervals."""

from collections.abc import Sequence

from wayword.common.pages.tables import Table
from wayword.experiments.comparison import format_p_value
from wayword.experiments.layout import Column, Comparison, Layout
from wayword.experiments.numbers import Estimate, estimates
from wayword.experiments.plan import Run
from wayword.experiments.rows import rows_of
from wayword.experiments.table import columns_of, first_cells, first_headings


def interval_table(layout: Layout, runs: Sequence[Run]) -> Table | None:
    """Return a table of intervals over the finished seeds, or `None` if there are no numbers."""
    estimate_of = {(tuple(e.labels.values()), e.value): e for e in estimates(layout, runs)}
    compared, columns = layout.comparison, columns_of(layout, runs)
    if compared and not any(compared.value in column.values for column in columns):
        columns.append(Column(compared.value, (compared.value,), compared.digits, compared.scale))
    estimated_paths = {path for _, path in estimate_of}
    # A column with `above` counts the runs over a threshold, and gets no interval.
    columns = [c for c in columns if c.above is None and estimated_paths.issuperset(c.values)]
    if not columns:
        return None
    baseline_test = compared if compared and compared.baseline else None
    lines = []
    for row in rows_of(runs):
        labels, cells = tuple(row.labels.values()), []
        for column in columns:
            found = [estimate_of.get((labels, path)) for path in column.values]
            cells.append(" / ".join(_format(column, e.mean, e.low, e.high) for e in found if e))
        if baseline_test:
            cells += _baseline_cells(baseline_test, estimate_of.get((labels, baseline_test.value)))
        *label_cells, _seed_count = first_cells(layout, row)
        lines.append([*label_cells, str(len(row.finished)), *cells])
    headings = [*first_headings(layout, runs), *(column.heading for column in columns)]
    if baseline_test:
        path = baseline_test.value
        short_path = path.partition(".")[2].removeprefix("protocols.")
        name = next((c.heading for c in columns if tuple(c.values) == (path,)), short_path)
        headings += [f"{name} against {baseline_test.baseline}", "p, corrected"]
    return Table(headings, lines)


def _baseline_cells(comparison: Comparison, estimate: Estimate | None) -> list[str]:
    if estimate is None or estimate.difference is None:
        return ["", ""]
    ends = estimate.difference_low, estimate.difference_high
    return [_format(comparison, estimate.difference, *ends, sign="+"), format_p_value(estimate.p)]


def _format(
    style: Column | Comparison, middle: float, low: float | None, high: float | None, sign: str = ""
) -> str:
    def number(value: float) -> str:
        return f"{value * style.scale:{sign}z.{style.digits}f}".replace("-", "\N{MINUS SIGN}")

    if low is None or high is None:
        return number(middle)
    return f"{number(middle)} [{number(low)}, {number(high)}]"
