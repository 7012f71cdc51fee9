"""A study as plain numbers: a record for each run, and estimates for each row of its table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wayword.common.runs.settings import plain
from wayword.common.statistics import difference_interval, gap_limits, holm, interval, welch
from wayword.common.storage.records import is_number
from wayword.experiments.comparison import baselines, limits_of, sample
from wayword.experiments.layout import Comparison, Layout
from wayword.experiments.plan import Run
from wayword.experiments.rows import Row, rows_of
from wayword.experiments.summaries import Values
from wayword.experiments.table import columns_of

_NOT_RESULTS = ("format", "curves")


@dataclass(frozen=True)
class Estimate:
    """One value of one row of a study's table, over the row's finished seeds, in its own units.

    Attributes:
        labels: Those of the row, by the keys of the grid.
        value: Its path, such as `summary.auc`.
        count: The number of seeds.
        mean: Over them.
        low: Of Student's 95% interval for the mean, or `None` unless the seeds differ.
        high: Likewise.
        difference: The mean less that of the baseline's row, if the study names a baseline.
        difference_low: Of Welch's 95% interval for that, which needs two seeds of each.
        difference_high: Likewise.
        p: From Welch's test of the difference, with Holm's correction over this value's rows.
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
    """For each finished run: its name, labels and seed, and every number by its path."""
    records = []
    for row in rows_of(runs):
        for run in (run for repeat in row.repeats for run in repeat if run.is_finished):
            summary = run.summary
            record: Values = {"study": layout.name, "run": summary.path.stem}
            record |= {k: v for k, v in row.labels.items() if k not in record}
            record |= {layout.repeats: run.repeat, "seed": summary.settings.get("seed")}
            training = {k: v for k, v in (summary.training or {}).items() if k not in _NOT_RESULTS}
            record |= _numbers("summary", training)
            for evaluation in run.evaluations:
                record |= _numbers(evaluation.name, summary.result(plain(evaluation.settings)))
            records.append(record)
    return records


def estimates(layout: Layout, runs: Sequence[Run]) -> list[Estimate]:
    """Of the compared value, and of each number in the main table."""
    rows, baseline = rows_of(runs), layout.comparison.baseline if layout.comparison else None
    paths = [layout.comparison.value] if layout.comparison else []
    paths += [path for c in columns_of(layout, runs) if c.above is None for path in c.values]
    return [found for path in dict.fromkeys(paths) for found in _estimates(rows, path, baseline)]


def _estimates(rows: list[Row], path: str, baseline: str | None) -> Iterator[Estimate]:
    samples, against = [sample(row, Comparison(path)) for row in rows], baselines(rows, baseline)
    tests = holm([welch(samples[i], samples[j]) for i, j in against.items()])
    corrected = dict(zip(against, tests, strict=True))
    limits = limits_of(Comparison(path), samples)
    for i, (row, own) in enumerate(zip(rows, samples, strict=True)):
        if not len(own):
            continue
        versus: tuple[float | None, ...] = ()
        if i in against and len(other := samples[against[i]]):
            ends = difference_interval(own, other, gap_limits(limits)) or (None, None)
            versus = float(own.mean() - other.mean()), *ends, corrected[i]
        low, high = interval(own, limits) or (None, None)
        yield Estimate(row.labels, path, len(own), float(own.mean()), low, high, *versus)


def _numbers(path: str, value: Any) -> Values:
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in _numbers(f"{path}.{key}", item).items()}
    if isinstance(value, bool):
        return {path: int(value)}
    return {path: value} if is_number(value) else {}
