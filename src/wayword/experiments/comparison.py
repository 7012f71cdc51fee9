"""A study's table of statistics: intervals over seeds, and tests against a baseline."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.pages.tables import Table
from wayword.common.statistics import (
    ENOUGH_SEEDS,
    UNLIMITED,
    Ends,
    episode_interval,
    gap_limits,
    holm,
    interquartile_mean,
    interval,
    welch,
)
from wayword.common.storage.bits import unpacked_bits
from wayword.common.storage.records import is_number
from wayword.experiments.layout import Comparison, Layout
from wayword.experiments.plan import Run
from wayword.experiments.rows import ABSENT, Row, rows_of, value_of
from wayword.experiments.table import MISSING, first_cells, first_headings

_SUCCESS_RATE = re.compile(r"(.+)\.protocols\.(.+)\.sr")

_MOST = {
    **dict.fromkeys(("sr", "osr", "spl", "spl_reference", "ndtw", "sdtw", "cls"), 100.0),
    **dict.fromkeys(("balanced_accuracy", "precision", "recall"), 100.0),
    **dict.fromkeys(("win_rate", "final_win_rate", "auc"), 1.0),
}
"""The scores that lie between 0 and some number."""


def statistics_table(layout: Layout, comparison: Comparison, runs: Sequence[Run]) -> Table:
    """Each row's mean with its interval, and Welch's test against its baseline, Holm-corrected."""
    rows = rows_of(runs)
    samples = [sample(row, comparison) for row in rows]
    against = baselines(rows, comparison.baseline)
    tests = holm([welch(samples[i], samples[j]) for i, j in against.items()])
    corrected = dict(zip(against, tests, strict=True))
    limits = limits_of(comparison, samples)
    is_paired = bool(against and _SUCCESS_RATE.fullmatch(comparison.value))

    def shown(*values: float, sign: str = "") -> str:
        return " to ".join(f"{value:{sign}z,.{comparison.digits}f}" for value in values)

    lines = []
    for i, (row, own) in enumerate(zip(rows, samples, strict=True)):
        cells = [MISSING, "", ""]
        if len(own):
            ends = interval(own, limits) or ()
            cells = [shown(own.mean()), shown(*ends), shown(interquartile_mean(own))]
        versus = ["", "", ""]
        if i in against and len(own) and len(other := samples[against[i]]):
            gains = _paired(row, rows[against[i]], comparison)
            versus = [shown(own.mean() - other.mean(), sign="+"), shown_p(corrected[i])]
            if gains is None:
                versus.append("not recorded")
            else:
                paired = episode_interval(gains, gap_limits(limits))
                versus.append(shown(*paired, sign="+") if paired else "too few differ")
        cells += versus[: 2 * bool(against) + is_paired]
        lines.append([*first_cells(layout, row), *cells, _note(layout, row, len(own))])
    headings = ["Mean", "95% interval", "Interquartile mean"]
    headings += [f"Against {comparison.baseline}", "p, corrected"] * bool(against)
    headings += ["95% interval over instructions"] * is_paired
    return Table([*first_headings(layout, runs), *headings, "Note"], lines)


def sample(row: Row, comparison: Comparison) -> Floats:
    """The compared number of each finished seed, or none unless they all have one."""
    values = row.values(comparison.value)
    return np.array([comparison.scale * v for v in values] if all(map(is_number, values)) else [])


def limits_of(comparison: Comparison, samples: Iterable[Floats]) -> Ends:
    """The least and the most that the compared number can be. No interval goes beyond them.

    They are known by its name, unless the samples show that a job means something else by that.
    """
    if (most := _MOST.get(comparison.value.rpartition(".")[2])) is None:
        return UNLIMITED
    low, high = sorted((0.0, most * comparison.scale))
    return (low, high) if all(low <= v <= high for own in samples for v in own) else UNLIMITED


def baselines(rows: list[Row], baseline: str | None) -> dict[int, int]:
    """For each row that has one, the other that differs only in having the baseline's label."""
    row_at = {tuple(point.values()): i for i, row in enumerate(rows) for point in row.points}
    against: dict[int, int] = {}
    for labels, own in row_at.items() if baseline else ():
        swapped = ((*labels[:at], str(baseline), *labels[at + 1 :]) for at in range(len(labels)))
        if others := {row_at.get(other, own) for other in swapped} - {own}:
            against.setdefault(own, min(others))
    return against


def _paired(row: Row, baseline: Row, comparison: Comparison) -> Floats | None:
    """For a success rate, the gain on each instruction, averaged over the seeds."""
    own, other = (_success_rates(each, comparison.value) for each in (row, baseline))
    if own is None or other is None or own.shape != other.shape:
        return None
    return 100 * comparison.scale * (own - other)


def _success_rates(row: Row, path: str) -> Floats | None:
    if (match := _SUCCESS_RATE.fullmatch(path)) is None:
        return None
    name, protocol = match.groups()
    paths = f"{name}.successes.{protocol}", f"{name}.protocols.{protocol}.episodes"
    stored = [[value_of(run, p, quietly=True) for p in paths] for r in row.finished for run in r]
    if any(ABSENT in pair for pair in stored) or len({count for _, count in stored}) > 1:
        return None
    rates: Floats = np.mean([unpacked_bits(*pair) for pair in stored], axis=0)
    return rates


def shown_p(value: float | None) -> str:
    """A p-value, for a table."""
    if value is None:
        return "no test"
    return f"{value:.3f}" if value >= 0.001 else "under 0.001"


def _note(layout: Layout, row: Row, count: int) -> str:
    if not count:
        return "a seed has no number" if row.finished else ""
    notes = [f"{row.shortfall} finished"] if row.shortfall else []
    if count < ENOUGH_SEEDS:
        notes.append(f"too few {layout.repeats}s")
    return "; ".join(notes)
