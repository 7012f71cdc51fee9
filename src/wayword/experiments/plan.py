"""Plan a study (a grid of training runs): validate each run, and look up its stored results.

A run's results are stored in its *summary*. Its *job* is its kind of training, such as shaping.
"""

from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wayword.common.errors import InputError, require
from wayword.common.runs.settings import SEEDS, Unused, check_ranges, defaults_of, to_json_value
from wayword.common.storage.fingerprints import fingerprint
from wayword.experiments.catalogue import Catalogue, Identity
from wayword.experiments.jobs.protocol import Job
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.layout import Evaluation
from wayword.experiments.study import Study
from wayword.experiments.summaries import Summary, Values


@dataclass(frozen=True)
class Run:
    """One run of a study, with whatever has been measured of it so far.

    Attributes:
        labels: The run's value of each setting that distinguishes the rows of the study's table.
        given: The run's settings as JSON values, with paths made absolute.
        summary: The run's stored summary, or an empty one if it has not been trained.
        evaluations: The study's evaluations that apply to this run.
        replicate: What distinguishes the run from the others in its row, usually its seed.
        prerequisite: A run that is trained first, such as that of a learned reward model.
        former_defaults: The settings whose defaults are overridden to match the study's runs from
            an older version of wayword.
    """

    labels: dict[str, str]
    given: Values
    summary: Summary
    evaluations: list[Evaluation]
    replicate: str = ""
    prerequisite: "Run | None" = None
    former_defaults: Values = field(default_factory=dict)

    def result(self, evaluation: Evaluation) -> Values | None:
        return self.summary.result(to_json_value(evaluation.settings))

    @property
    def missing_evaluations(self) -> list[Values]:
        """The settings of each evaluation that has no result yet."""
        return [to_json_value(e.settings) for e in self.evaluations if self.result(e) is None]

    @property
    def is_finished(self) -> bool:
        """Whether the run has been trained and evaluated."""
        return self.summary.training is not None and not self.missing_evaluations


def plan(study: Study, out: Path, data: Path | None = None) -> list[Run]:
    """Validate each run of a study, and find its summary in `out`. Nothing is written."""
    job = study.job
    require(job.data_setting or not data, f"{study.path}: a study of {job.name} takes no --data")
    try:
        return _plan(study, out, data)
    except InputError as error:
        raise InputError(f"{study.path}: {error}") from None


def _plan(study: Study, out: Path, data: Path | None) -> list[Run]:
    job, runs = study.job, []
    for evaluation in study.evaluations:
        _require_mandatory_fields(job.evaluation_settings, evaluation.settings)
        job.evaluation_settings(**evaluation.settings)  # Constructing the settings validates them.
    catalogue = Catalogue(out, study.layout.name, job.name)
    prerequisite_key, prerequisite_job = job.prerequisite or ("", job.name)
    planner = _Planner(job, catalogue)
    prerequisite_planner = _Planner(job_of(prerequisite_job), catalogue)
    for labels, replicate, values in study.runs:
        stated = _with_absolute_paths(study, job, values)
        if data:
            stated[job.data_setting] = data.resolve()
        prerequisite = None
        if values.get(prerequisite_key) == prerequisite_job:
            prerequisite = _prerequisite(study, prerequisite_key, prerequisite_planner)
        given, summary = planner.look_up(to_json_value(stated), prerequisite)
        evaluations = [e for e in study.evaluations if _applies(e, summary.settings | given)]
        if prerequisite:
            given[prerequisite_key] = str(prerequisite.summary.folder)
        former_defaults = {
            key: given[key]
            for key in catalogue.former_defaults
            if key in given and key not in stated
        }
        runs.append(
            Run(labels, given, summary, evaluations, replicate, prerequisite, former_defaults)
        )
    for evaluation in study.evaluations:
        # Called only to raise an `InputError` if the evaluation's input cannot be read.
        job.evaluation_fingerprint(runs[0].given, to_json_value(evaluation.settings))
    planner.require_all_used()
    prerequisite_planner.require_all_used()
    return runs


def _applies(evaluation: Evaluation, settings: Values) -> bool:
    return all(
        settings.get(key) in to_json_value(values) for key, values in evaluation.only.items()
    )


class _Planner:
    """Finds the summaries of one job's runs. Runs that differ only in seed are validated once."""

    def __init__(self, job: Job, catalogue: Catalogue) -> None:
        self.job, self._catalogue = job, catalogue
        self._defaults = defaults_of(job.settings)
        self._evaluation_defaults = defaults_of(job.evaluation_settings)
        self._validated: dict[str, tuple[Unused, Identity]] = {}
        # `_dropped` has the settings that the study changes but some run ignores, with the reason.
        # `_used` has the study's settings that have an effect on at least one run.
        self._dropped: Unused = {}
        self._used: set[str] = set()

    def look_up(self, given: Values, prerequisite: Run | None = None) -> tuple[Values, Summary]:
        """Return the settings that have an effect on a run, and the run's summary."""
        job, defaults = self.job, self._defaults
        _require_mandatory_fields(job.settings, {job.data_setting: None} | given)
        key_without_seed = fingerprint(given | {"seed": None})
        unused, identity = self._validated.get(key_without_seed) or (job.unused(given), None)
        used = {key: value for key, value in given.items() if key not in unused}
        former_defaults = {
            key: value
            for key, value in self._catalogue.former_defaults.items()
            if key not in given and value != defaults.get(key, value)
        }
        self._used |= used.keys()
        used |= {key: value for key, value in former_defaults.items() if key not in unused}
        if identity is None:
            identity = job.identify(used)
            self._validated[key_without_seed] = unused, identity
        check_ranges(SimpleNamespace(**used), {"seed": SEEDS})
        self._dropped |= {
            k: why for k, why in unused.items() if given.get(k) not in (None, defaults[k])
        }

        inputs = dict(identity.inputs)
        if prerequisite:
            inputs[prerequisite.summary.job] = prerequisite.summary.path.stem
        settings = identity.settings | {"seed": given.get("seed", defaults["seed"])}
        run = replace(identity, settings=settings, inputs=inputs)
        unused_values = {key: given.get(key, former_defaults.get(key)) for key in unused}
        summary = self._catalogue.find(job.name, run, unused_values)
        input_fingerprint = partial(job.evaluation_fingerprint, used)
        return used, summary.without_stale_evaluations(self._evaluation_defaults, input_fingerprint)

    def require_all_used(self) -> None:
        """Raise an `InputError` if the study sets something that has no effect on any run."""
        if never_used := self._dropped.keys() - self._used:
            key = min(never_used)
            raise InputError(f"{key!r} would have no effect on any run: {self._dropped[key]}")


def _prerequisite(study: Study, setting: str, planner: _Planner) -> Run:
    """Return the prerequisite run, from its table in the study file, such as `[matcher]`."""
    job, name = planner.job, planner.job.name
    values = study.prerequisite_settings.get(name, {})
    require(
        job.data_setting in values,
        f"the {setting} {name} needs a [{name}] table, with its {job.data_setting!r}",
    )
    given, summary = planner.look_up(to_json_value(_with_absolute_paths(study, job, values)))
    return Run(labels={}, given=given, summary=summary, evaluations=[])


def _with_absolute_paths(study: Study, job: Job, values: Values) -> Values:
    """Return the settings, with each path that exists beside the study file made absolute."""
    located = dict(values)
    for key in set(job.path_settings) & set(values):
        path = study.path.parent / values[key]
        # A built-in name such as `none` wins over a file or a folder of the same name.
        if values[key] in job.built_in_names.get(key, ()):
            continue
        is_folder = key in job.folder_settings
        exists = (path.is_dir() or key == job.data_setting) if is_folder else path.is_file()
        if isinstance(values[key], Path) or exists:
            located[key] = path.resolve()
    return located


def _require_mandatory_fields(dataclass_type: Any, given: Values) -> None:
    for setting in fields(dataclass_type):
        if setting.default is MISSING and setting.name not in given:
            raise InputError(f"no {setting.name!r} is set")
