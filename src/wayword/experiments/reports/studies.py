"""The section of a report for a study."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from wayword.common.pages.bands import Line, band_figure, interval_figure
from wayword.common.pages.figures import png_bytes, vector_files
from wayword.common.pages.page import Block, Picture, Section, Text, Titled, saved_picture
from wayword.common.statistics import ENOUGH_SEEDS
from wayword.experiments.comparison import limits_of, sample, statistics_table
from wayword.experiments.curves import Curves, stored_curves
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.layout import Column, Comparison, Layout
from wayword.experiments.plan import Run
from wayword.experiments.reports.intervals import interval_table
from wayword.experiments.rows import Row, rows_of
from wayword.experiments.table import columns_of, main_table

_MOST_PANELS, _MOST_LINES, _MOST_HEATMAPS, _MOST_ROWS = 12, 10, 24, 60

Panels = dict[str, dict[str, list[Line]]]


def study_section(layout: Layout, runs: Sequence[Run], metrics: Sequence[str] = ()) -> Section:
    """Its tables, its heatmaps, and curves of these metrics too. What is unfinished is marked."""
    blocks: list[Block] = [Text(layout.description)] if layout.description else []
    rows, finished = rows_of(runs), [run for run in runs if run.is_finished]
    if len(finished) < len(runs):
        warning = (
            f"Unfinished: {len(runs) - len(finished)} of its {len(runs)} runs are missing. Their "
            "cells are marked, and a mean over fewer seeds says so."
        )
        blocks.append(Text(warning, "warning"))
    blocks.append(Titled("Results", main_table(layout, runs)))
    if not finished:
        return Section(layout.name, blocks)
    if table := interval_table(layout, runs):
        blocks.append(Titled("Intervals", table, is_booktabs=True))
        blocks.append(
            Text("Brackets hold 95% intervals: Student's for a mean, and Welch's for a difference.")
        )
    if comparison := layout.comparison or _first_column(columns_of(layout, runs), rows):
        blocks.append(Titled("Statistics", statistics_table(layout, comparison, runs)))
        blocks.append(
            Text(
                f"These are of {comparison.value}. Intervals are Student's. p is from Welch's "
                f"two-sided test, with Holm's correction over this table. Under {ENOUGH_SEEDS} "
                f"{layout.repeats}s are too few to lean on either."
            )
        )
        blocks += _along(layout, comparison, rows) or _by_row(comparison, rows)
    curves, mains = (
        {r.summary.path: stored_curves(r.summary) for r in finished},
        [*map(_keys, finished)],
    )
    for keys in dict.fromkeys([*mains, *((mains[0][0], metric) for metric in metrics)]):
        blocks += _curves(rows, curves, *keys)
    for row in (row for row in rows[:_MOST_HEATMAPS] if row.finished and len(row.finished[0]) == 1):
        caption = f"{', '.join(row.labels.values())}: where its first seed went."
        blocks += saved_picture(row.finished[0][0].summary.folder / "heatmap.png", caption)
    return Section(layout.name, [*blocks, Text(_origin(finished))])


def _first_column(columns: list[Column], rows: list[Row]) -> Comparison | None:
    """A study that names no number is compared on its first, if it has seeds to compare."""
    for column in columns if any(len(row.repeats) > 1 for row in rows) else ():
        comparison = Comparison(column.values[0], None, column.digits, column.scale)
        if column.above is None and any(len(sample(row, comparison)) for row in rows):
            return comparison
    return None


def _plot(figure: Figure, caption: str, name: str) -> Picture:
    return Picture(png_bytes(figure), caption, name=name, files=vector_files(figure))


def _curves(rows: list[Row], curves: dict[Path, Curves], across: str, up: str) -> list[Block]:
    panels: Panels = defaultdict(dict)
    for row in rows:
        # A row that pools rooms has no one curve.
        alone = [curves[runs[0].summary.path] for runs in row.finished if len(runs) == 1]
        lines: list[Line] = [own[up] for own in alone if up in own]
        for point in row.points if lines else ():
            *panel, name = point.values() or [""]
            count = f" (only {len(lines)} of {len(row.repeats)})" * (len(lines) < len(row.repeats))
            panels[", ".join(panel)][name + count] = lines
    if not panels or len(panels) > _MOST_PANELS or max(map(len, panels.values())) > _MOST_LINES:
        return [Text("It has too many curves to draw; curves.csv has them.")] if panels else []
    caption = "Each line is a mean over seeds, and its band is Student's 95% interval."
    return [_plot(band_figure(panels, across, up), caption, up)]


def _keys(run: Run) -> tuple[str, str]:
    return job_of(run.summary.job).curve(run.summary.training or {})


def _by_row(comparison: Comparison, rows: list[Row]) -> list[Block]:
    """The compared number for each row."""
    samples = {", ".join(row.labels.values()): sample(row, comparison) for row in rows}
    samples = {name: seeds for name, seeds in samples.items() if len(seeds)}
    if not 0 < len(samples) <= _MOST_ROWS:
        return []
    caption = "Each row's seeds, and their mean with its 95% interval."
    figure = interval_figure(samples, comparison.value, limits_of(comparison, samples.values()))
    return [_plot(figure, caption, "comparison")]


def _along(layout: Layout, comparison: Comparison, rows: list[Row]) -> list[Block]:
    """The compared number against one label, with a line for each choice of the others."""
    if layout.along is None:
        return []
    ticks = list(dict.fromkeys(p[layout.along] for row in rows for p in row.points))
    values: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for row, point in ((r, point) for r in rows if not r.shortfall for point in r.points):
        name = ", ".join(label for key, label in point.items() if key != layout.along)
        if found := sample(row, comparison).tolist():
            values[name][ticks.index(point[layout.along])] = found
    lines: dict[str, list[Line]] = {
        name: [[list(points), seed] for seed in zip(*points.values(), strict=False)]
        for name, points in values.items()
    }
    if not lines:
        return []
    limits = limits_of(comparison, (sample(row, comparison) for row in rows))
    figure = band_figure({"": lines}, layout.along, comparison.value, ticks, limits)
    return [
        _plot(figure, "Bars are 95% intervals. A point that lacks a run is left out.", "comparison")
    ]


def _origin(runs: list[Run]) -> str:
    commits, processors = (
        ", ".join(
            sorted({str((run.summary.training or {}).get(key) or "unrecorded") for run in runs})
        )
        for key in ("commit", "processor")
    )
    return f"Commits: {commits}. Processors: {processors}."
