"""A study's table of statistics: intervals over seeds, and tests against a baseline.

A study is a grid of training runs. Each row of its table holds the runs that differ only in seed. A
row's labels are its values of the settings that the grid varies.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.pages.tables import Table
from wayword.common.statistics import (
    MIN_SEEDS,
    UNLIMITED,
    Interval,
    difference_limits,
    episode_interval,
    holm_correction,
    interquartile_mean,
    interval,
    welch_p_value,
)
from wayword.common.storage.bits import unpacked_bits
from wayword.common.storage.records import is_number
from wayword.experiments.layout import Comparison, Layout
from wayword.experiments.plan import Run
from wayword.experiments.rows import ABSENT, Row, rows_of, value_of
from wayword.experiments.table import MISSING, first_cells, first_headings

_SUCCESS_RATE = re.compile(r"(.+)\.protocols\.(.+)\.sr")

_MAXIMUM = {
    **dict.fromkeys(("sr", "osr", "spl", "spl_reference", "ndtw", "sdtw", "cls"), 100.0),
    **dict.fromkeys(("balanced_accuracy", "precision", "recall"), 100.0),
    **dict.fromkeys(("win_rate", "final_win_rate", "auc"), 1.0),
}
"""The maximum of each bounded metric, by its name. The minimum of each is 0."""


def statistics_table(layout: Layout, comparison: Comparison, runs: Sequence[Run]) -> Table:
    """Return a table of each row's mean and interval, and its test against its baseline."""
    rows = rows_of(runs)
    samples = [seed_values(row, comparison) for row in rows]
    baseline_of = baselines(rows, comparison.baseline)
    p_values = corrected_p_values(samples, baseline_of)
    limits = limits_of(comparison, samples)
    baseline_headings = [f"Against {comparison.baseline}", "p, corrected"] if baseline_of else []
    if baseline_of and _SUCCESS_RATE.fullmatch(comparison.value):
        baseline_headings.append("95% interval over instructions")

    def formatted(*values: float, sign: str = "") -> str:
        return " to ".join(f"{value:{sign}z,.{comparison.digits}f}" for value in values)

    def mean_cells(values: Floats) -> list[str]:
        if not len(values):
            return [MISSING, "", ""]
        ends = interval(values, limits) or ()
        return [formatted(values.mean()), formatted(*ends), formatted(interquartile_mean(values))]

    def baseline_cells(i: int) -> list[str]:
        base = baseline_of.get(i)
        if base is None or not len(samples[i]) or not len(samples[base]):
            return ["", "", ""]
        differences = _paired_differences(rows[i], rows[base], comparison)
        if differences is None:
            paired = "not recorded"
        elif ends := episode_interval(differences, difference_limits(limits)):
            paired = formatted(*ends, sign="+")
        else:
            paired = "too few differ"
        difference = samples[i].mean() - samples[base].mean()
        return [formatted(difference, sign="+"), format_p_value(p_values[i]), paired]

    lines = [
        [
            *first_cells(layout, row),
            *mean_cells(samples[i]),
            *baseline_cells(i)[: len(baseline_headings)],
            _note(layout, row, len(samples[i])),
        ]
        for i, row in enumerate(rows)
    ]
    headings = ["Mean", "95% interval", "Interquartile mean", *baseline_headings, "Note"]
    return Table([*first_headings(layout, runs), *headings], lines)


def corrected_p_values(
    samples: Sequence[Floats], baseline_of: Mapping[int, int]
) -> dict[int, float | None]:
    """Return Welch's p-value for each row against its baseline, with Holm's correction."""
    p_values = [welch_p_value(samples[i], samples[base]) for i, base in baseline_of.items()]
    return dict(zip(baseline_of, holm_correction(p_values), strict=True))


def seed_values(row: Row, comparison: Comparison) -> Floats:
    """Return the compared value of each finished seed, or an empty array if any seed lacks it."""
    values = row.values(comparison.value)
    return np.array([comparison.scale * v for v in values] if all(map(is_number, values)) else [])


def limits_of(comparison: Comparison, samples: Iterable[Floats]) -> Interval:
    """Return the range that the compared value can take, to which its intervals are clipped.

    The range is looked up by the metric's name. If any value lies outside that range, the metric
    must be a different one of the same name, and `UNLIMITED` is returned.
    """
    if (maximum := _MAXIMUM.get(comparison.value.rpartition(".")[2])) is None:
        return UNLIMITED
    low, high = sorted((0.0, maximum * comparison.scale))
    return (low, high) if all(low <= v <= high for values in samples for v in values) else UNLIMITED


def baselines(rows: list[Row], baseline: str | None) -> dict[int, int]:
    """Map each row's index to the index of its baseline row.

    The baseline row has the same labels, except that one of them is replaced by `baseline`.
    """
    if not baseline:
        return {}
    row_at = {tuple(point.values()): i for i, row in enumerate(rows) for point in row.points}
    baseline_of: dict[int, int] = {}
    for labels, index in row_at.items():
        swapped = ((*labels[:at], baseline, *labels[at + 1 :]) for at in range(len(labels)))
        if others := {row_at.get(other, index) for other in swapped} - {index}:
            baseline_of.setdefault(index, min(others))
    return baseline_of


def _paired_differences(row: Row, baseline: Row, comparison: Comparison) -> Floats | None:
    """Return the difference in success rate on each instruction, averaged over the seeds."""
    rates, baseline_rates = (_success_rates(each, comparison.value) for each in (row, baseline))
    if rates is None or baseline_rates is None or rates.shape != baseline_rates.shape:
        return None
    return 100 * comparison.scale * (rates - baseline_rates)


def _success_rates(row: Row, path: str) -> Floats | None:
    """Return a row's success rate on each instruction, or `None` if that was not recorded."""
    if (match := _SUCCESS_RATE.fullmatch(path)) is None:
        return None
    name, protocol = match.groups()
    keys = f"{name}.successes.{protocol}", f"{name}.protocols.{protocol}.episodes"
    runs = [run for seed_runs in row.finished for run in seed_runs]
    stored = [[value_of(run, key, quietly=True) for key in keys] for run in runs]
    if any(ABSENT in pair for pair in stored) or len({count for _, count in stored}) > 1:
        return None
    rates: Floats = np.mean([unpacked_bits(bits, count) for bits, count in stored], axis=0)
    return rates


def format_p_value(value: float | None) -> str:
    if value is None:
        return "no test"
    return f"{value:.3f}" if value >= 0.001 else "under 0.001"


def _note(layout: Layout, row: Row, count: int) -> str:
    if not count:
        return "a seed has no number" if row.finished else ""
    notes = [f"{row.missing_note} finished"] if row.missing_note else []
    if count < MIN_SEEDS:
        notes.append(f"too few {layout.repeats}s")
    return "; ".join(notes)
