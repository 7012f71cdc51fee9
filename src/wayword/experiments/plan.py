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
        repeat: What distinguishes the run from the others in its row, usually its seed.
        needs: A prerequisite run that is trained first, such as the matcher that gives the reward.
        kept: The settings whose defaults are overridden to match the study's runs from an older
            version of wayword.
    """

    labels: dict[str, str]
    given: Values
    summary: Summary
    evaluations: list[Evaluation]
    repeat: str = ""
    needs: "Run | None" = None
    kept: Values = field(default_factory=dict)

    @property
    def missing(self) -> list[Values]:
        """The settings of the evaluations that are still to be made."""
        wanted = [to_json_value(evaluation.settings) for evaluation in self.evaluations]
        return [settings for settings in wanted if self.summary.result(settings) is None]

    @property
    def is_finished(self) -> bool:
        """Whether the run has been trained and evaluated."""
        return self.summary.training is not None and not self.missing


def plan(study: Study, out: Path, data: Path | None = None) -> list[Run]:
    """Validate each run of a study, and find its summary in `out`. Nothing is written."""
    require(
        study.job.data or not data, f"{study.path}: a study of {study.job.name} takes no --data"
    )
    try:
        return _plan(study, out, data)
    except InputError as error:
        raise InputError(f"{study.path}: {error}") from None


def _plan(study: Study, out: Path, data: Path | None) -> list[Run]:
    job, runs = study.job, []
    for evaluation in study.evaluations:
        _require_all(job.evaluation, evaluation.settings)
        job.evaluation(**evaluation.settings)  # Constructing the settings validates them.
    catalogue = Catalogue(out, study.layout.name, job.name)
    needs_setting, needed_job = job.needs or ("", job.name)
    planner, needs_planner = _Planner(job, catalogue), _Planner(job_of(needed_job), catalogue)
    for labels, repeat, values in study.runs:
        stated = _with_absolute_paths(study, job, values) | (
            {job.data: data.resolve()} if data else {}
        )
        needs = None
        if values.get(needs_setting) == needed_job:
            needs = _prerequisite(study, needs_setting, needed_job, needs_planner)
        given, summary = planner.look_up(to_json_value(stated), needs)
        evaluations = [e for e in study.evaluations if _applies(e, summary.settings | given)]
        if needs:
            given[needs_setting] = str(needs.summary.folder)
        kept = {key: given[key] for key in catalogue.kept if key in given and key not in stated}
        runs.append(Run(labels, given, summary, evaluations, repeat, needs, kept))
    for evaluation in study.evaluations:
        # Called only to raise an `InputError` if the evaluation's input cannot be read.
        job.evaluation_fingerprint(runs[0].given, to_json_value(evaluation.settings))
    planner.require_all_used()
    needs_planner.require_all_used()
    return runs


def _applies(evaluation: Evaluation, settings: Values) -> bool:
    return all(
        settings.get(key) in to_json_value(values) for key, values in evaluation.only.items()
    )


class _Planner:
    """Finds the summaries of one job's runs. Runs that differ only in seed are validated once."""

    def __init__(self, job: Job, catalogue: Catalogue) -> None:
        self._job, self._catalogue = job, catalogue
        self._defaults = defaults_of(job.settings), defaults_of(job.evaluation)
        self._validated: dict[str, tuple[Unused, Identity]] = {}
        self._dropped: Unused = {}
        self._used: set[str] = set()

    def look_up(self, given: Values, needs: Run | None = None) -> tuple[Values, Summary]:
        """Return the settings that have an effect on a run, and the run's summary."""
        job, (defaults, evaluation_defaults) = self._job, self._defaults
        _require_all(job.settings, {job.data: None} | given)
        key_without_seed = fingerprint(given | {"seed": None})
        unused = (
            self._validated[key_without_seed][0]
            if key_without_seed in self._validated
            else job.unused(given)
        )
        used = {key: value for key, value in given.items() if key not in unused}
        kept = {
            key: value
            for key, value in self._catalogue.kept.items()
            if key not in given and value != defaults.get(key, value)
        }
        self._used |= used.keys()
        used |= {key: value for key, value in kept.items() if key not in unused}
        if key_without_seed not in self._validated:
            self._validated[key_without_seed] = unused, job.identify(used)
        check_ranges(SimpleNamespace(**used), {"seed": SEEDS})
        self._dropped |= {
            k: why for k, why in unused.items() if given.get(k) not in (None, defaults[k])
        }

        identity = self._validated[key_without_seed][1]
        inputs = identity.inputs | ({needs.summary.job: needs.summary.path.stem} if needs else {})
        settings = identity.settings | {"seed": given.get("seed", defaults["seed"])}
        run = replace(identity, settings=settings, inputs=inputs)
        unused_values = {key: given.get(key, kept.get(key)) for key in unused}
        summary = self._catalogue.find(job.name, run, unused_values)
        evaluation_fingerprint = partial(job.evaluation_fingerprint, used)
        return used, summary.without_stale_evaluations(
            evaluation_defaults, evaluation_fingerprint, job.is_outdated
        )

    def require_all_used(self) -> None:
        """Raise an `InputError` if the study sets something that has no effect on any run."""
        if never_used := self._dropped.keys() - self._used:
            key = min(never_used)
            raise InputError(f"{key!r} would have no effect on any run: {self._dropped[key]}")


def _prerequisite(study: Study, setting: str, name: str, planner: _Planner) -> Run:
    """Return the prerequisite run that the study file's `[name]` table describes."""
    job, values = job_of(name), study.needed.get(name, {})
    require(
        job.data in values, f"the {setting} {name} needs a [{name}] table, with its {job.data!r}"
    )
    return Run({}, *planner.look_up(to_json_value(_with_absolute_paths(study, job, values))), [])


def _with_absolute_paths(study: Study, job: Job, values: Values) -> Values:
    """Return the settings, with each path that exists beside the study file made absolute."""
    located = dict(values)
    for key in set(job.paths) & set(values):
        path = study.path.parent / values[key]
        # A built-in name such as `none` wins over a file or a folder of the same name.
        if values[key] in job.names.get(key, ()):
            continue
        is_folder = key in job.folders
        exists = (path.is_dir() or key == job.data) if is_folder else path.is_file()
        if isinstance(values[key], Path) or exists:
            located[key] = path.resolve()
    return located


def _require_all(dataclass_type: Any, given: Values) -> None:
    """Raise an `InputError` if `given` lacks a field of the dataclass that has no default."""
    for setting in fields(dataclass_type):
        if setting.default is MISSING and setting.name not in given:
            raise InputError(f"no {setting.name!r} is set")
