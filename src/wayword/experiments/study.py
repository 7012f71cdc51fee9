"""Parse a study's TOML file, and expand it into the settings of each training run.

The `[grid]` table lists values for some settings, and the study runs every combination. `variants`
is one more axis, whose choices are named groups of settings. A *label* is the name of a choice on
an axis. Runs that differ only on the `repeats` axis, usually the seed, share a table row.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from wayword.common.errors import InputError, join_first, require, require_choice
from wayword.common.plugins import add_to_path
from wayword.common.runs.arguments import holds_arguments
from wayword.common.runs.settings import checked
from wayword.common.storage.records import Record
from wayword.experiments.jobs.protocol import Job
from wayword.experiments.jobs.registry import JOBS, job_of
from wayword.experiments.layout import Column, Comparison, Evaluation, Layout
from wayword.experiments.study_files import Scale, find_study, merged_study
from wayword.experiments.summaries import Values

_MAX_RUNS = 5000

Parsed = TypeVar("Parsed", Column, Comparison)
Axis = list[tuple[str, Values]]
"""One dimension of the grid: the label of each choice, and the settings that the choice sets."""


class Point(NamedTuple):
    """One run of the grid. `labels` give its table row, and `replicate` is usually its seed."""

    labels: dict[str, str]
    replicate: str
    settings: Values


@dataclass(frozen=True)
class Resources:
    """The CPUs and GPUs that each run asks of a Ray cluster."""

    cpus: float = 1.0
    gpus: float = 0.0


@dataclass(frozen=True)
class Study:
    """A validated study file.

    Attributes:
        path: The study's file. Paths in its settings are relative to the file's folder.
        job: The kind of training that the study runs: navigation, shaping or matcher.
        runs: Each point of the grid, with its settings as the file gives them.
        prerequisite_settings: The settings of each run that is trained first, by its job's name.
    """

    path: Path
    job: Job
    runs: list[Point]
    evaluations: list[Evaluation]
    layout: Layout
    prerequisite_settings: dict[str, Values]
    resources: Resources


def read_study(name: str | Path, scale: Scale = "cpu") -> Study:
    """Read a study file, or the study of that name that comes with wayword."""
    require_choice("scale", scale, get_args(Scale))
    file = merged_study(path := find_study(name), scale)
    if file.text("job") not in JOBS:
        raise file.error(f"unknown 'job' {file.text('job')!r}; choose from {join_first(JOBS)}")
    job = job_of(file.text("job"))
    add_to_path(path.parent)
    evaluations = _evaluations(file, job, path.parent)
    sources = ["summary", *(evaluation.name for evaluation in evaluations)]
    columns = job.default_columns(evaluations[-1] if evaluations else None)
    with_defaults = Record(file.where, {"columns": columns} | file.fields)
    repeats = file.text("repeats") if "repeats" in file else "seed"
    runs = _runs(file, job, repeats)
    layout = Layout(
        name=f"{path.stem}-paper" if scale == "paper" else path.stem,
        description=file.text("description") if "description" in file else "",
        columns=[
            _column_or_comparison(Column, entry, sources)
            for entry in with_defaults.records("columns")
        ],
        comparison=_comparison(file, sources, runs),
        repeats=repeats,
        along=file.text("along") if "along" in file else None,
        has_own_columns="columns" in file,
    )
    if layout.along and not (layout.comparison and layout.along in runs[0].labels):
        raise file.error(
            f"'along' needs [statistics], and must be one of {join_first(runs[0].labels)}"
        )
    prerequisite_settings = {
        key: _settings(file.record(key), JOBS[key].settings) for key in JOBS if key in file
    }
    resources = Resources(**_settings(_table(file, "resources"), Resources))
    return Study(path, job, runs, evaluations, layout, prerequisite_settings, resources)


def _runs(file: Record, job: Job, repeats: str) -> list[Point]:
    """Return the points of the grid: the product of its axes, each with the shared settings."""
    shared = _flatten_args(_settings(_table(file, "settings"), job.settings))
    axes = _axes(file, job)
    pooled = file.texts("pool") if file.fields.get("pool") else []
    for key in *pooled, repeats:
        if key not in (*axes, "seed"):
            raise file.error(
                f"'pool' and 'repeats' take keys of the 'grid', and {key!r} is not one"
            )
    _require_no_overlap(file, axes, shared)
    count = prod(map(len, axes.values()))
    require(count <= _MAX_RUNS, f"{file.where}: {count:,} runs; the limit is {_MAX_RUNS:,}")
    runs = []
    for chosen in product(*axes.values()):
        labels = {name: label for name, (label, _) in zip(axes, chosen, strict=True)}
        row = {name: label for name, label in labels.items() if name not in (repeats, *pooled)}
        settings = shared | {key: value for _, values in chosen for key, value in values.items()}
        runs.append(Point(row, labels.get(repeats, ""), _nest_args(settings)))
    return runs


def _require_no_overlap(file: Record, axes: dict[str, Axis], shared: Values) -> None:
    """Refuse a setting that two axes set, or that is both a grid key and a shared setting."""
    seen: set[str] = set()
    for name, axis in axes.items():
        keys = {key for _, values in axis for key in values}
        clashes = keys & seen
        if name in keys and name in shared:
            clashes.add(name)
        if clashes:
            raise file.error(
                f"{min(clashes)!r} is in the 'grid', so it cannot be set elsewhere too"
            )
        seen |= keys


def _axes(file: Record, job: Job) -> dict[str, Axis]:
    """Return the axes of `[grid]` and `variants`, dropping the choices that `without` lists."""
    grid, axes = _table(file, "grid"), dict[str, Axis]()
    for key in grid.fields:
        if holds_arguments(key.partition(".")[0]):
            axes |= _argument_axes(grid, key, job)
        elif isinstance(grid.items(key)[0], dict):
            axes[key] = _named_axis(grid, key, job)
        else:
            choices = _choices(Record(grid.where, {key: grid.items(key)}), job.settings)[key]
            axes[key] = [(_label(value), {key: value}) for value in choices]
    if "variants" in file:
        heading = file.text("label") if "label" in file else "variant"
        if heading in axes:
            raise file.error(f"the 'label' {heading!r} is a key of the 'grid' too")
        axes[heading] = _named_axis(file, "variants", job)
    dropped = file.texts("without") if file.fields.get("without") else []
    if unknown := set(dropped).difference(*map(dict, axes.values())):
        raise file.error(
            f"'without' has {join_first(sorted(unknown))}, which is not the label of any run"
        )
    for name, axis in axes.items():
        axes[name] = [(label, settings) for label, settings in axis if label not in dropped]
    if not all(axes.values()):
        raise file.error("'without' removes every run")
    return axes


def _argument_axes(grid: Record, key: str, job: Job) -> dict[str, Axis]:
    """Return the axes for a setting that holds keyword arguments, such as `env_args`.

    The grid either lists values for single arguments, as in `env_args.size = [5, 7]`, or lists
    complete tables of arguments.
    """
    setting, _, argument = key.partition(".")
    if argument or isinstance(grid.value(key), dict):
        lists = Record(grid.where, {argument: grid.value(key)}) if argument else grid.record(key)
        choices_by_axis = {
            f"{setting}.{name}": [(_label(value), {name: value}) for value in lists.items(name)]
            for name in lists.fields
        }
    else:
        choices_by_axis = {key: [("", value) for value in grid.items(key)]}
    axes: dict[str, Axis] = {}
    for name, choices in choices_by_axis.items():
        validated = [
            (label, _settings(Record(grid.where, {setting: v}), job.settings))
            for label, v in choices
        ]
        axes[name] = [
            (label or _label(v[setting] or {}), _flatten_args(v)) for label, v in validated
        ]
        if len(dict(axes[name])) < len(choices):
            raise grid.error(f"{name!r} lists a value twice")
    return axes


def _flatten_args(settings: Values) -> Values:
    """Flatten keyword arguments to keys such as `env_args.size`, so that each is set separately."""
    tables = {key: settings[key] or {} for key in settings if holds_arguments(key)}
    others = {key: value for key, value in settings.items() if key not in tables}
    return others | {f"{key}.{name}": v for key in tables for name, v in tables[key].items()}


def _nest_args(settings: Values) -> Values:
    """Nest keys such as `env_args.size` back into dictionaries of keyword arguments."""
    nested: Values = {}
    for key, value in settings.items():
        setting, _, argument = key.partition(".")
        nested[setting] = (nested.get(setting, {}) | {argument: value}) if argument else value
    return nested


def _named_axis(record: Record, key: str, job: Job) -> Axis:
    """Return the axis for a list of tables that each have a `name`, such as `variants`."""
    entries = record.records(key)
    axis = [(e.text("name"), _flatten_args(_settings(e, job.settings, ["name"]))) for e in entries]
    if len(dict(axis)) < len(axis):
        raise record.error(f"two {key!r} have the same 'name'")
    return axis


def _evaluations(file: Record, job: Job, study_folder: Path) -> list[Evaluation]:
    evaluations: dict[str, Evaluation] = {}
    with_defaults = Record(file.where, {"evaluations": job.default_evaluations} | file.fields)
    for entry in with_defaults.records("evaluations") if with_defaults.value("evaluations") else []:
        name = entry.text("name")
        if name in (*evaluations, "summary") or "." in name:
            raise entry.error(f"the 'name' {name!r} is taken, or has a full stop in it")
        only = _choices(_table(entry, "only"), job.settings)
        settings = _settings(entry, job.evaluation_settings, ["name", "only"])
        for key in settings.keys() & job.evaluation_files:
            if (study_folder / settings[key]).is_file():
                settings[key] = str((study_folder / settings[key]).resolve())
        evaluations[name] = Evaluation(name, settings, only)
    return list(evaluations.values())


def _comparison(file: Record, sources: list[str], runs: list[Point]) -> Comparison | None:
    if "statistics" not in file:
        return None
    comparison = _column_or_comparison(Comparison, file.record("statistics"), sources)
    labels = dict.fromkeys(label for run in runs for label in run.labels.values())
    if comparison.baseline not in (None, *labels):
        raise file.error(
            f"the 'baseline' {comparison.baseline!r} is not a label; "
            f"choose from {join_first(labels, 20)}"
        )
    return comparison


def _column_or_comparison(kind: type[Parsed], entry: Record, sources: list[str]) -> Parsed:
    """Parse a column or a comparison. Each of its paths must begin with one of `sources`."""
    values = _settings(entry, kind)
    if kind is Column:
        entry.text("heading")
    for path in entry.texts("values") if kind is Column else [entry.text("value")]:
        if path.partition(".")[0] not in sources:
            raise entry.error(f"the path {path!r} must begin with {join_first(sources, 12)}")
    if not 0 <= values.get("digits", 0) <= 12:
        raise entry.error("'digits' must be from 0 to 12")
    return kind(**values)


def _table(record: Record, key: str) -> Record:
    """Return the TOML table `key`, or an empty table if there is none."""
    return record.record(key) if key in record else Record(record.where, {})


def _settings(record: Record, kind: type, ignored: Collection[str] = ()) -> Values:
    """Validate a table against the dataclass `kind`. The `ignored` keys are allowed and dropped."""
    record.allow_only([*kind.__dataclass_fields__, *ignored])  # type: ignore[attr-defined]
    given = {key: value for key, value in record.fields.items() if key not in ignored}
    return {key: _value(record, kind, key, value) for key, value in given.items()}


def _choices(record: Record, kind: type) -> dict[str, list[Any]]:
    """Validate a table in which each setting of the dataclass `kind` has a list of values."""
    record.allow_only(kind.__dataclass_fields__)  # type: ignore[attr-defined]
    choices = {}
    for key in record.fields:
        choices[key] = [_value(record, kind, key, value) for value in record.items(key)]
        if len(set(map(repr, choices[key]))) < len(choices[key]):
            raise record.error(f"{key!r} lists a value twice")
    return choices


def _value(record: Record, kind: type, key: str, value: object) -> Any:
    try:
        return checked(kind, key, value)
    except InputError as error:
        raise record.error(str(error)) from None


def _label(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items()) or "none"
    return (" + ".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)
