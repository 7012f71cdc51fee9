"""Write a report's `runs.csv`, `curves.csv` and `estimates.csv`, for a user's own analysis."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from wayword.common.pages.tables import numeric_csv
from wayword.common.storage.atomic import write_text
from wayword.common.storage.outputs import FileKind, check_output
from wayword.experiments.curves import stored_curves
from wayword.experiments.manifest import RecordedStudy
from wayword.experiments.numbers import estimates, run_records
from wayword.experiments.summaries import Values

_LEADING_COLUMNS = {
    "runs.csv": ("study", "run"),
    "curves.csv": ("study", "run", "metric", "step", "value"),
    "estimates.csv": ("study", "value", "count", "mean", "low", "high"),
}
"""The first columns of each file. They also identify an existing file as written by wayword."""


def check_number_files(folder: Path, force: bool) -> None:
    """Raise an `InputError` if one of the three files exists and wayword did not write it."""
    for name, columns in _LEADING_COLUMNS.items():
        header = rb"\A" + ",".join(columns).encode() + rb"\b"
        check_output(folder / name, FileKind(f"a report's {name}", (".csv",), header), force=force)


def write_number_files(folder: Path, studies: Sequence[RecordedStudy]) -> None:
    """Write the three files, with a row for each run, curve point and estimate respectively."""
    tables: dict[str, list[Values]] = {name: [] for name in _LEADING_COLUMNS}
    for layout, runs in studies:
        summaries = {run.summary.path.stem: run.summary for run in runs}
        for record in run_records(layout, runs):
            tables["runs.csv"].append(record)
            keys = "study", "run", *runs[0].labels, layout.repeats, "seed"
            run_columns = {key: record[key] for key in keys}
            tables["curves.csv"] += [
                run_columns | {"metric": metric, "step": x, "value": y}
                for metric, (xs, ys) in stored_curves(summaries[record["run"]]).items()
                for x, y in zip(xs, ys, strict=True)
            ]
        for numbers in map(asdict, estimates(layout, runs)):
            labels = {k: v for k, v in numbers.pop("labels").items() if k not in numbers}
            tables["estimates.csv"].append({**numbers, **labels, "study": layout.name})
    for name, records in tables.items():
        write_text(folder / name, numeric_csv(_LEADING_COLUMNS[name], records))
