"""What a study measures of each run, and how its tables show the measurements.

A study is a grid of training runs. A result is addressed by a dotted *path*, such as `summary.auc`.
A row's *labels* are its values of the settings that the grid varies.
"""

from dataclasses import dataclass
from typing import Any

from wayword.experiments.summaries import Values


@dataclass(frozen=True)
class Evaluation:
    """One evaluation that a study applies to its finished runs.

    Attributes:
        name: The name with which a column's path refers to the result.
        only: A filter on the runs. Each of these settings must have one of the listed values.
    """

    name: str
    settings: Values
    only: dict[str, list[Any]]


@dataclass(frozen=True)
class Column:
    """One column of a study's table.

    Attributes:
        values: The paths of the values to show. A cell joins several values with " / ".
        digits: The number of digits after the decimal point.
        scale: A factor by which each number is multiplied.
        each: Whether to list the value of each seed, in place of the mean.
        spread: Whether to add the standard deviation over the seeds.
        above: An optional threshold. Before averaging, each run's number is replaced by 1 if it is
            above the threshold, and otherwise by 0.
    """

    heading: str
    values: tuple[str, ...]
    digits: int = 1
    scale: float = 1.0
    each: bool = False
    spread: bool = False
    above: float | None = None


@dataclass(frozen=True)
class Comparison:
    """The value on which a study's rows are compared.

    Attributes:
        value: The path of the value.
        baseline: The label of the baseline, such as `bc`. Each row is tested against the row that
            has this label and otherwise the same labels.
        digits: The number of digits after the decimal point.
        scale: A factor by which each number is multiplied.
    """

    value: str
    baseline: str | None = None
    digits: int = 1
    scale: float = 1.0


@dataclass(frozen=True)
class Layout:
    """The layout of a study's tables.

    Attributes:
        name: The stem of the study's file, with `-paper` added under `--scale paper`.
        description: The paragraph that opens the study's report.
        comparison: What the table of statistics compares, if the file asks for that table.
        repeats: The setting, usually `seed`, over whose values each row is averaged.
        along: The grid setting on the x axis of the report's plot of `comparison.value`.
        has_own_columns: Whether the file sets the columns, in place of the job's defaults.
    """

    name: str
    description: str
    columns: list[Column]
    comparison: Comparison | None = None
    repeats: str = "seed"
    along: str | None = None
    has_own_columns: bool = False
