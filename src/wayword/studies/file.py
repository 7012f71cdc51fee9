"""Study files: shared settings, a grid, named variants, evaluations and the columns of a table."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from wayword.errors import InputError, listing, require
from wayword.runs.settings import checked
from wayword.storage.formats import check_version
from wayword.storage.records import Record
from wayword.storage.toml import read_toml
from wayword.studies.kinds import KINDS, Kind
from wayword.studies.summaries import Values

STUDY_FORMAT = 1
MAX_RUNS = 5000

NAMED = Path(__file__).parent / "named"


_KEYS = ("format", "job", "settings", "grid", "variants", "evaluations", "columns", "label")


@dataclass(frozen=True)
class Evaluation:
    """Something to measure of a finished run.

    Attributes:
        name: What columns call it.
        settings: Its own.
        only: It is made only for runs whose settings have one of these values for each key.
    """

    name: str
    settings: Values
    only: dict[str, list[Any]]


@dataclass(frozen=True)
class Column:
    """One column of a study's table.

    Attributes:
        heading: Its text.
        values: Paths such as `summary.auc`, which are shown with slashes between them.
        digits: After the decimal point.
        scale: Multiplies each number.
        each: List the value for each seed, in place of their mean.
    """

    heading: str
    values: tuple[str, ...]
    digits: int = 1
    scale: float = 1.0
    each: bool = False


@dataclass(frozen=True)
class Study:
    """A study file, checked.

    Attributes:
        path: The file. Paths in its settings are relative to it.
        kind: Navigation or shaping.
        runs: For each, the labels of its row in the table, and its settings as given.
        evaluations: Of each run.
        columns: Of the table.
    """

    path: Path
    kind: Kind
    runs: list[tuple[dict[str, str], Values]]
    evaluations: list[Evaluation]
    columns: list[Column]


def read_study(name: str | Path) -> Study:
    """Read a study file, or the study of that name that comes with wayword."""
    named = {file.stem: file for file in sorted(NAMED.glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else named.get(str(name))
    if path is None:
        raise InputError(f"{name}: no such file or study; the studies are {listing(named, 40)}")
    file = read_toml(path)
    file.allow_only(_KEYS)
    check_version(path, "study", file.fields.get("format", STUDY_FORMAT), STUDY_FORMAT)
    kind = KINDS.get(file.text("job"))
    if kind is None:
        raise file.error(f"unknown 'job' {file.text('job')!r}; choose from {listing(KINDS)}")
    evaluations = _evaluations(file, kind)
    sources = ["summary", *(evaluation.name for evaluation in evaluations)]
    described = Record(file.where, {"columns": kind.columns(sources[-1])} | file.fields)
    columns = [_column(entry, sources) for entry in described.records("columns")]
    return Study(path, kind, _runs(file, kind), evaluations, columns)


def _runs(file: Record, kind: Kind) -> list[tuple[dict[str, str], Values]]:
    empty = Record(file.where, {})
    shared = _settings(file.record("settings") if "settings" in file else empty, kind.settings)
    grid = _choices(file.record("grid") if "grid" in file else empty, kind.settings)
    variants: list[tuple[dict[str, str], Values]] = [({}, {})]
    if "variants" in file:
        heading = file.text("label") if "label" in file else "variant"
        variants = [
            ({heading: entry.text("name")}, _settings(entry, kind.settings, ["name"]))
            for entry in file.records("variants")
        ]
        if len({labels[heading] for labels, _ in variants}) < len(variants):
            raise file.error("two 'variants' have the same 'name'")
    for key in grid:
        if key in shared or any(key in values for _, values in variants):
            raise file.error(f"{key!r} is in the 'grid', so it cannot be set elsewhere too")
    count = len(variants) * prod(map(len, grid.values()))
    require(count <= MAX_RUNS, f"{file.where}: {count:,} runs; the limit is {MAX_RUNS:,}")
    runs = []
    for *chosen, (labels, values) in product(*grid.values(), variants):
        point = dict(zip(grid, chosen, strict=True))
        row = {key: _label(value) for key, value in point.items() if key != "seed"}
        runs.append((row | labels, shared | point | values))
    return runs


def _evaluations(file: Record, kind: Kind) -> list[Evaluation]:
    found: dict[str, Evaluation] = {}
    described = Record(file.where, {"evaluations": kind.evaluations} | file.fields)
    for entry in described.records("evaluations") if described.value("evaluations") else []:
        name = entry.text("name")
        if name in (*found, "summary") or "." in name:
            raise entry.error(f"the 'name' {name!r} is taken, or has a full stop in it")
        only = _choices(entry.record("only"), kind.settings) if "only" in entry else {}
        found[name] = Evaluation(name, _settings(entry, kind.evaluation, ["name", "only"]), only)
    return list(found.values())


def _column(entry: Record, sources: list[str]) -> Column:
    entry.allow_only(["heading", "values", "digits", "scale", "each"])
    entry.text("heading")
    for path in entry.texts("values"):
        if path.partition(".")[0] not in sources:
            raise entry.error(f"the 'values' path {path!r} must begin with {listing(sources, 12)}")
    column = Column(**_settings(entry, Column))
    if not 0 <= column.digits <= 12:
        raise entry.error("'digits' must be from 0 to 12")
    return column


def _settings(record: Record, kind: type, others: Collection[str] = ()) -> Values:
    record.allow_only([*kind.__dataclass_fields__, *others])  # type: ignore[attr-defined]
    given = {key: value for key, value in record.fields.items() if key not in others}
    return {key: _value(record, kind, key, value) for key, value in given.items()}


def _choices(record: Record, kind: type) -> dict[str, list[Any]]:
    record.allow_only(kind.__dataclass_fields__)  # type: ignore[attr-defined]
    choices = {}
    for key in record.fields:
        choices[key] = [_value(record, kind, key, value) for value in record.items(key)]
        if len(set(choices[key])) < len(choices[key]):
            raise record.error(f"{key!r} lists a value twice")
    return choices


def _value(record: Record, kind: type, key: str, value: object) -> Any:
    try:
        return checked(kind, key, value)
    except InputError as error:
        raise record.error(str(error)) from None


def _label(value: object) -> str:
    return (" + ".join(value) or "none") if isinstance(value, tuple) else str(value)
