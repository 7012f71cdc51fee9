"""A study's results as plain numbers: a record for each run, and estimates for each row.

A study is a grid of training runs. A row of its table holds the runs that differ only in seed. A
result is addressed by a dotted *path*, such as `summary.auc`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wayword.common.statistics import difference_interval, difference_limits, interval
from wayword.common.storage.records import is_number
from wayword.experiments.comparison import baselines, corrected_p_values, limits_of, seed_values
from wayword.experiments.layout import Comparison, Layout
from wayword.experiments.plan import Run
from wayword.experiments.rows import Row, rows_of
from wayword.experiments.summaries import Values
from wayword.experiments.table import columns_of

_NOT_RESULTS = ("format", "curves")


@dataclass(frozen=True)
class Estimate:
    """The statistics of one value in one row of a study's table. No display `scale` is applied.

    Attributes:
        labels: The row's value of each setting that the grid varies.
        value: The path of the value, such as `summary.auc`.
        count: The number of finished seeds.
        mean: The mean over the finished seeds.
        low: The lower end of the 95% Student's t interval for the mean. It is `None` if all seeds
            give the same value.
        high: The upper end of the 95% Student's t interval for the mean.
        difference: The mean minus the baseline row's mean, if the study names a baseline.
        difference_low: The lower end of Welch's 95% interval for the difference, which needs two
            seeds in each row.
        difference_high: The upper end of Welch's 95% interval for the difference.
        p: The p-value of Welch's test of the difference, with Holm's correction over the rows.
    """

    labels: dict[str, str]
    value: str
    count: int
    mean: float
    low: float | None
    high: float | None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p: float | None = None


def run_records(layout: Layout, runs: Sequence[Run]) -> list[Values]:
    """Return a record of each finished run: its name, labels, seed, and each number by path."""
    records = []
    for row in rows_of(runs):
        for run in (run for repeat in row.repeats for run in repeat if run.is_finished):
            summary = run.summary
            record: Values = {"study": layout.name, "run": summary.path.stem}
            record |= {k: v for k, v in row.labels.items() if k not in record}
            record |= {layout.repeats: run.replicate, "seed": summary.settings.get("seed")}
            training = {k: v for k, v in (summary.training or {}).items() if k not in _NOT_RESULTS}
            record |= _flat_numbers("summary", training)
            for evaluation in run.evaluations:
                record |= _flat_numbers(evaluation.name, run.result(evaluation))
            records.append(record)
    return records


def estimates(layout: Layout, runs: Sequence[Run]) -> list[Estimate]:
    """Return each row's estimates of the compared value and of each number in the main table."""
    rows, baseline = rows_of(runs), layout.comparison.baseline if layout.comparison else None
    paths = [layout.comparison.value] if layout.comparison else []
    paths += [path for c in columns_of(layout, runs) if c.above is None for path in c.values]
    return [found for path in dict.fromkeys(paths) for found in _estimates(rows, path, baseline)]


def _estimates(rows: list[Row], path: str, baseline: str | None) -> Iterator[Estimate]:
    samples = [seed_values(row, Comparison(path)) for row in rows]
    baseline_of = baselines(rows, baseline)
    p_values = corrected_p_values(samples, baseline_of)
    limits = limits_of(Comparison(path), samples)
    for i, (row, values) in enumerate(zip(rows, samples, strict=True)):
        if not len(values):
            continue
        difference_fields: tuple[float | None, ...] = ()
        if i in baseline_of and len(baseline_values := samples[baseline_of[i]]):
            welch = difference_interval(values, baseline_values, difference_limits(limits))
            ends = welch or (None, None)
            difference_fields = float(values.mean() - baseline_values.mean()), *ends, p_values[i]
        low, high = interval(values, limits) or (None, None)
        yield Estimate(
            row.labels, path, len(values), float(values.mean()), low, high, *difference_fields
        )


def _flat_numbers(path: str, value: Any) -> Values:
    """Flatten nested results to their numbers, keyed by dotted path. Booleans become 0 or 1."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {
            k: v for key, item in items for k, v in _flat_numbers(f"{path}.{key}", item).items()
        }
    if isinstance(value, bool):
        return {path: int(value)}
    return {path: value} if is_number(value) else {}
