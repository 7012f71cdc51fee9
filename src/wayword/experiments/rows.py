"""Group a study's runs into the rows of its tables, and look up values in their summaries.

A study is a grid of training runs, and a summary holds one run's results. A *label* is a run's
value on one axis of the grid. A *repeat* is usually one seed. A *path* is the dotted key of a
result, such as `summary.auc`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from wayword.common.errors import join_first, warn
from wayword.common.storage.records import is_number
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.plan import Run

ABSENT = object()
"""The placeholder for a result that a run lacks, as when an evaluation does not apply to it."""


@dataclass(frozen=True)
class Row:
    """One row of a study's table: the runs that share their labels.

    Attributes:
        points: The grid points that the row covers, each as a mapping from column heading to label.
            Points are merged into one row if they differ only in a setting without effect.
        repeats: The runs of each seed. A seed has several runs if the study also averages over an
            axis of the grid, such as the task.
    """

    points: list[dict[str, str]]
    repeats: list[list[Run]]

    @property
    def labels(self) -> dict[str, str]:
        """The row's label under each heading. The labels of merged points are joined by "or"."""
        return {
            heading: " or ".join(dict.fromkeys(point[heading] for point in self.points))
            for heading in self.points[0]
        }

    @property
    def finished(self) -> list[list[Run]]:
        """The repeats whose runs have all finished. Only these are ever averaged."""
        return [runs for runs in self.repeats if all(run.is_finished for run in runs)]

    @property
    def missing_note(self) -> str:
        """A note such as "only 2 of 5" if some repeats are unfinished, and otherwise ""."""
        finished = len(self.finished)
        return "" if finished == len(self.repeats) else f"only {finished} of {len(self.repeats)}"

    def values(self, path: str, above: float | None = None) -> list[Any]:
        """Return the value at `path` for each finished repeat, averaged over that repeat's runs.

        With `above`, each number is first replaced by 1 if it exceeds that threshold, or else by 0.
        """
        values = []
        for runs in self.finished:
            run_values = [value_of(run, path) for run in runs]
            if above is not None:
                run_values = [float(v > above) if is_number(v) else v for v in run_values]
            values.append(_pooled(run_values))
        return values


def _pooled(values: list[Any]) -> Any:
    """Average the values of one seed's runs. Non-numeric values that disagree give "mixed"."""
    if ABSENT in values:
        return ABSENT
    if len(values) > 1 and all(map(is_number, values)):
        return fmean(values)
    return values[0] if len(set(map(str, values))) == 1 else "mixed"


def rows_of(runs: Sequence[Run]) -> list[Row]:
    """Group runs into rows, in the grid's order. Duplicate rows and repeats are merged."""
    groups: dict[tuple[tuple[str, str], ...], dict[str, list[Run]]] = {}
    for run in runs:
        groups.setdefault(tuple(run.labels.items()), {}).setdefault(run.replicate, []).append(run)
    rows: dict[object, Row] = {}
    for labels, repeats in groups.items():
        distinct = {tuple(map(_identity, runs)): runs for runs in repeats.values()}
        row = rows.setdefault(tuple(distinct), Row([], list(distinct.values())))
        row.points.append(dict(labels))
    return list(rows.values())


def _identity(run: Run) -> tuple[str, ...]:
    return run.summary.path.stem, *(evaluation.name for evaluation in run.evaluations)


def value_of(run: Run, path: str, quietly: bool = False) -> Any:
    """Return the value at a path such as `summary.auc` in a finished run, or else `ABSENT`.

    A missing key gives a warning, unless `quietly` is set.
    """
    source, *keys = path.split(".")
    results = {evaluation.name: run.result(evaluation) for evaluation in run.evaluations}
    value: Any = {"summary": run.summary.training, **results}.get(source, ABSENT)
    if value is ABSENT:
        return ABSENT
    for key in keys:
        inner = {str(i): item for i, item in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(inner, Mapping) or key not in inner:
            options = join_first(inner, 20) if isinstance(inner, Mapping) else "none"
            if not quietly:
                warn(f"the column value {path!r} has no key {key!r}; the keys there are: {options}")
            return ABSENT
        value = inner[key]
    if value is None and job_of(run.summary.job).is_unreached(path, run.summary.training or {}):
        return "never"
    return value
