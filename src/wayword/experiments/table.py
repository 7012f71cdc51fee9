"""A study's main table, which has a row for each combination of settings, averaged over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from wayword.common.pages.tables import Table
from wayword.common.storage.records import is_number
from wayword.experiments.jobs.protocol import Job
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.layout import Column, Layout
from wayword.experiments.plan import Run
from wayword.experiments.rows import ABSENT, Row, rows_of, value_of

MISSING = "missing"


def main_table(layout: Layout, runs: Sequence[Run]) -> Table:
    """Return the main table. A cell is the mean over a row's seeds, and notes any missing seed."""
    columns = columns_of(layout, runs)
    rows = [
        [*first_cells(layout, row), *(_cell(layout, column, row) for column in columns)]
        for row in rows_of(runs)
    ]
    headings = first_headings(layout, runs)
    for name, cells in _controls(columns, runs).items():
        rows.append([name, *[""] * (len(headings) - 1), *cells])
    return Table([*headings, *(column.heading for column in columns)], rows)


def columns_of(layout: Layout, runs: Sequence[Run]) -> list[Column]:
    """Return the columns that the study file sets, or else the defaults for its kind of run."""
    if layout.has_own_columns:
        return list(layout.columns)
    trained = [(run.summary.job, run.summary.training) for run in runs if run.summary.training]
    leading = (
        column for job, training in trained for column in job_of(job).leading_columns(training)
    )
    return [*dict.fromkeys(leading), *layout.columns]


def first_headings(layout: Layout, runs: Sequence[Run]) -> list[str]:
    """Return the headings of the first columns: one for each grid axis, then the seed count."""
    names = [*(runs[0].labels or ["study"]), f"{layout.repeats}s"]
    return [name[:1].upper() + name[1:].replace("_", " ") for name in names]


def first_cells(layout: Layout, row: Row) -> list[str]:
    """Return a row's cells under `first_headings`."""
    return [*(row.labels.values() or [layout.name]), str(len(row.repeats))]


def _cell(layout: Layout, column: Column, row: Row) -> str:
    values_by_path = [row.values(path, column.above) for path in column.values]
    if any(value is ABSENT for values in values_by_path for value in values):
        return ""
    if not row.finished:
        sources = {"summary", *(e.name for run in row.repeats[0] for e in run.evaluations)}
        applies = all(path.partition(".")[0] in sources for path in column.values)
        return MISSING if applies else ""
    if column.each or not all(is_number(value) for values in values_by_path for value in values):
        shown = [_format_joined(column, values) for values in zip(*values_by_path, strict=True)]
        text = "; ".join(shown if column.each or len(set(shown)) > 1 else shown[:1])
    else:
        text = " / ".join(_format_mean(column, values) for values in values_by_path)
    return f"{text} ({row.missing_note} {layout.repeats}s)" if row.missing_note else text


def _controls(columns: Sequence[Column], runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return a row of cells for each untrained baseline policy, such as a random walk.

    Every run's evaluation scores these policies. A cell is filled only if all the runs agree on it.
    """
    rows, finished = {}, [run for run in runs if run.is_finished]
    job = job_of(runs[0].summary.job)
    for name in job.controls:
        cells = [_control_cell(job, name, column, finished) for column in columns]
        if any(cells):
            rows[f"{name} (control)"] = cells
    return rows


def _control_cell(job: Job, control: str, column: Column, runs: Sequence[Run]) -> str:
    paths = list(filter(None, (job.control_path(path, control) for path in column.values)))
    if len(paths) < len(column.values) or column.above is not None:
        return ""
    values_by_run = ([value_of(run, path) for path in paths] for run in runs)
    distinct = {_format_joined(column, values) for values in values_by_run if ABSENT not in values}
    return distinct.pop() if len(distinct) == 1 else ""


def _format_mean(column: Column, values: Sequence[float]) -> str:
    spread = [stdev(values)] if column.spread and len(values) > 1 else []
    return " ± ".join(_format(column, value) for value in (fmean(values), *spread))


def _format_joined(column: Column, values: Sequence[Any]) -> str:
    return " / ".join(_format(column, value) for value in values)


def _format(column: Column, value: Any) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value * column.scale:,.{column.digits}f}" if is_number(value) else str(value)
