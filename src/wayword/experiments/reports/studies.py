"""The section of a report that shows a study, which is a grid of training runs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from wayword.common.pages.bands import Line, band_figure, interval_figure
from wayword.common.pages.figures import png_bytes, vector_files
from wayword.common.pages.page import Block, Picture, Section, Text, TitledTable, saved_picture
from wayword.common.statistics import MIN_SEEDS
from wayword.experiments.comparison import limits_of, seed_values, statistics_table
from wayword.experiments.curves import Curves, stored_curves
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.layout import Column, Comparison, Layout
from wayword.experiments.plan import Run
from wayword.experiments.reports.intervals import interval_table
from wayword.experiments.rows import Row, rows_of
from wayword.experiments.table import columns_of, main_table

_MAX_PANELS, _MAX_LINES, _MAX_HEATMAPS, _MAX_ROWS = 12, 10, 24, 60
"""Limits that keep the plots legible and the page small."""


def study_section(layout: Layout, runs: Sequence[Run], metrics: Sequence[str] = ()) -> Section:
    """Return a study's section: its tables, heatmaps and curves, including those of `metrics`."""
    blocks: list[Block] = [Text(layout.description)] if layout.description else []
    rows, finished = rows_of(runs), [run for run in runs if run.is_finished]
    if len(finished) < len(runs):
        warning = (
            f"Unfinished: {len(runs) - len(finished)} of its {len(runs)} runs are missing. Their "
            "cells are marked, and a mean over fewer seeds says so."
        )
        blocks.append(Text(warning, "warning"))
    blocks.append(TitledTable("Results", main_table(layout, runs)))
    if not finished:
        return Section(layout.name, blocks)
    if table := interval_table(layout, runs):
        blocks.append(TitledTable("Intervals", table, is_booktabs=True))
        blocks.append(
            Text("Brackets hold 95% intervals: Student's for a mean, and Welch's for a difference.")
        )
    if comparison := layout.comparison or _default_comparison(columns_of(layout, runs), rows):
        blocks.append(TitledTable("Statistics", statistics_table(layout, comparison, runs)))
        blocks.append(
            Text(
                f"These statistics are of {comparison.value}. The intervals are Student's t. p is "
                "from Welch's two-sided test, with Holm's correction over this table. Neither is "
                f"reliable with fewer than {MIN_SEEDS} {layout.repeats}s."
            )
        )
        blocks += _plot_along(layout, comparison, rows) or _plot_by_row(comparison, rows)
    curves = {run.summary.path: stored_curves(run.summary) for run in finished}
    main_axes = [_curve_axes(run) for run in finished]
    x_key, _ = main_axes[0]
    for axes in dict.fromkeys([*main_axes, *((x_key, metric) for metric in metrics)]):
        blocks += _plot_curves(rows, curves, *axes)
    for row in rows[:_MAX_HEATMAPS]:
        first_seed_runs = row.finished[0] if row.finished else []
        if len(first_seed_runs) == 1:
            caption = f"{', '.join(row.labels.values())}: the positions visited by the first seed."
            blocks += saved_picture(first_seed_runs[0].summary.folder / "heatmap.png", caption)
    return Section(layout.name, [*blocks, Text(_provenance_sentence(finished))])


def _default_comparison(columns: list[Column], rows: list[Row]) -> Comparison | None:
    """Return a comparison on the first numeric column, if any row has several seeds."""
    if all(len(row.repeats) <= 1 for row in rows):
        return None
    for column in columns:
        comparison = Comparison(column.values[0], None, column.digits, column.scale)
        if column.above is None and any(len(seed_values(row, comparison)) for row in rows):
            return comparison
    return None


def _plot(figure: Figure, caption: str, name: str) -> Picture:
    return Picture(png_bytes(figure), caption, name=name, files=vector_files(figure))


def _plot_curves(
    rows: list[Row], curves: dict[Path, Curves], x_key: str, y_key: str
) -> list[Block]:
    panels: dict[str, dict[str, list[Line]]] = defaultdict(dict)
    for row in rows:
        # A seed that averages several runs, such as one per task, has no single curve.
        seed_curves = [curves[runs[0].summary.path] for runs in row.finished if len(runs) == 1]
        lines: list[Line] = [run_curves[y_key] for run_curves in seed_curves if y_key in run_curves]
        if not lines:
            continue
        for point in row.points:
            *panel, name = point.values() or [""]
            if len(lines) < len(row.repeats):
                name += f" (only {len(lines)} of {len(row.repeats)})"
            panels[", ".join(panel)][name] = lines
    if not panels:
        return []
    if len(panels) > _MAX_PANELS or max(map(len, panels.values())) > _MAX_LINES:
        return [Text("The study has too many curves to draw; curves.csv has them.")]
    caption = "Each line is a mean over seeds, and its band is Student's 95% interval."
    return [_plot(band_figure(panels, x_key, y_key), caption, y_key)]


def _curve_axes(run: Run) -> tuple[str, str]:
    return job_of(run.summary.job).curve_keys(run.summary.training or {})


def _plot_by_row(comparison: Comparison, rows: list[Row]) -> list[Block]:
    samples = {", ".join(row.labels.values()): seed_values(row, comparison) for row in rows}
    samples = {name: seeds for name, seeds in samples.items() if len(seeds)}
    if not 0 < len(samples) <= _MAX_ROWS:
        return []
    caption = "Each row's seeds, and their mean with its 95% interval."
    figure = interval_figure(samples, comparison.value, limits_of(comparison, samples.values()))
    return [_plot(figure, caption, "comparison")]


def _plot_along(layout: Layout, comparison: Comparison, rows: list[Row]) -> list[Block]:
    """Plot the compared value against the setting `layout.along`.

    Each combination of the grid's other settings has its own line.
    """
    if layout.along is None:
        return []
    ticks = list(dict.fromkeys(p[layout.along] for row in rows for p in row.points))
    values: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for row, point in ((r, point) for r in rows if not r.missing_note for point in r.points):
        name = ", ".join(label for key, label in point.items() if key != layout.along)
        if seeds := seed_values(row, comparison).tolist():
            values[name][ticks.index(point[layout.along])] = seeds
    lines: dict[str, list[Line]] = {
        name: [[list(points), seed] for seed in zip(*points.values(), strict=False)]
        for name, points in values.items()
    }
    if not lines:
        return []
    limits = limits_of(comparison, (seed_values(row, comparison) for row in rows))
    figure = band_figure({"": lines}, layout.along, comparison.value, ticks, limits)
    caption = "Bars are 95% intervals. A point that lacks a run is left out."
    return [_plot(figure, caption, "comparison")]


def _provenance_sentence(runs: list[Run]) -> str:
    def distinct(key: str) -> str:
        values = {str((run.summary.training or {}).get(key) or "unrecorded") for run in runs}
        return ", ".join(sorted(values))

    return f"Commits: {distinct('commit')}. Processors: {distinct('processor')}."
