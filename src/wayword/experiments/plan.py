"""The runs of a study, each with what is already known of it."""

from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wayword.common.errors import InputError, require
from wayword.common.runs.settings import SEEDS, Unused, check_ranges, defaults_of, plain
from wayword.common.storage.fingerprints import fingerprint
from wayword.experiments.catalogue import Catalogue, Identity
from wayword.experiments.file import Study
from wayword.experiments.jobs.protocol import Job
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.layout import Evaluation
from wayword.experiments.summaries import Summary, Values


@dataclass(frozen=True)
class Run:
    """One point of a grid.

    Attributes:
        labels: Of its row in the table.
        given: Its settings, as JSON values, with paths made absolute.
        summary: What has been measured of it, perhaps nothing yet.
        evaluations: Those that apply to it.
        repeat: Which of its row's seeds it is.
        needs: The run that the study trains before it, such as the matcher that is its reward.
        kept: The values that it takes from the study's earlier runs, in place of newer defaults.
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
        wanted = [plain(evaluation.settings) for evaluation in self.evaluations]
        return [settings for settings in wanted if self.summary.result(settings) is None]

    @property
    def is_finished(self) -> bool:
        """Whether it has been trained and evaluated."""
        return self.summary.training is not None and not self.missing


def plan(study: Study, out: Path, data: Path | None = None) -> list[Run]:
    """Check every run, and look each up among the summaries in `out`. Nothing is written."""
    kind, runs = study.kind, []
    require(kind.data or not data, f"{study.path}: a study of {kind.name} takes no --data")
    try:
        for evaluation in study.evaluations:
            _require_all(kind.evaluation, evaluation.settings)
            kind.evaluation(**evaluation.settings)
        catalogue = Catalogue(out, study.layout.name, kind.name)
        setting, other = kind.needs or ("", kind.name)
        planner, earlier = _Planner(kind, catalogue), _Planner(job_of(other), catalogue)
        for labels, repeat, values in study.runs:
            placed = _located(study, kind, values) | ({kind.data: data.resolve()} if data else {})
            needs = (
                _needed(study, setting, other, earlier) if values.get(setting) == other else None
            )
            given, summary = planner.look_up(plain(placed), needs)
            evaluations = [
                evaluation
                for evaluation in study.evaluations
                if all(
                    (summary.settings | given).get(key) in plain(only)
                    for key, only in evaluation.only.items()
                )
            ]
            given |= {setting: str(needs.summary.folder)} if needs else {}
            kept = {key: given[key] for key in given.keys() & catalogue.kept.keys() - placed.keys()}
            runs.append(Run(labels, given, summary, evaluations, repeat, needs, kept))
        for evaluation in study.evaluations:
            kind.measured_on(runs[0].given, plain(evaluation.settings))
        planner.require_all_used()
        earlier.require_all_used()
    except InputError as error:
        raise InputError(f"{study.path}: {error}") from None
    return runs


class _Planner:
    """Look up the runs of one job. Runs that differ only in their seed are checked once."""

    def __init__(self, kind: Job, catalogue: Catalogue) -> None:
        self._kind, self._catalogue = kind, catalogue
        self._defaults = defaults_of(kind.settings), defaults_of(kind.evaluation)
        self._known: dict[str, tuple[Unused, Identity]] = {}
        self._dropped: Unused = {}
        self._used: set[str] = set()

    def look_up(self, given: Values, needs: Run | None = None) -> tuple[Values, Summary]:
        """A run's settings without those that it does not use, and its summary."""
        kind, (defaults, evaluation_defaults) = self._kind, self._defaults
        _require_all(kind.settings, {kind.data: None} | given)
        mark = fingerprint(given | {"seed": None})
        unused = self._known[mark][0] if mark in self._known else kind.unused(given)
        used = {key: value for key, value in given.items() if key not in unused}
        kept = {
            key: value
            for key, value in self._catalogue.kept.items()
            if key not in given and value != defaults.get(key, value)
        }
        self._used |= used.keys()
        used |= {key: value for key, value in kept.items() if key not in unused}
        if mark not in self._known:
            self._known[mark] = unused, kind.identify(used)
        check_ranges(SimpleNamespace(**used), {"seed": SEEDS})
        self._dropped |= {
            k: why for k, why in unused.items() if given.get(k) not in (None, defaults[k])
        }

        alike = self._known[mark][1]
        inputs = alike.inputs | ({needs.summary.job: needs.summary.path.stem} if needs else {})
        settings = alike.settings | {"seed": given.get("seed", defaults["seed"])}
        run = replace(alike, settings=settings, inputs=inputs)
        idle = {key: given.get(key, kept.get(key)) for key in unused}
        summary = self._catalogue.find(kind.name, run, idle)
        measured_on = partial(kind.measured_on, used)
        return used, summary.current(evaluation_defaults, measured_on, kind.is_outdated)

    def require_all_used(self) -> None:
        """Refuse a setting that no run has used."""
        for key in sorted(self._dropped.keys() - self._used):
            raise InputError(f"{key!r} would have no effect on any run: {self._dropped[key]}")


def _needed(study: Study, setting: str, name: str, planner: _Planner) -> Run:
    job, values = job_of(name), study.needed.get(name, {})
    require(
        job.data in values, f"the {setting} {name} needs a [{name}] table, with its {job.data!r}"
    )
    return Run({}, *planner.look_up(plain(_located(study, job, values))), [])


def _located(study: Study, kind: Job, values: Values) -> Values:
    """The settings with each path that exists beside the study file made absolute."""
    located = dict(values)
    for key in set(kind.paths) & set(values):
        beside = study.path.parent / values[key]
        # A name such as `none` stays one, even if a file or a folder has it too.
        if values[key] in kind.names.get(key, ()):
            continue
        is_folder = key in kind.folders
        is_there = (beside.is_dir() or key == kind.data) if is_folder else beside.is_file()
        if isinstance(values[key], Path) or is_there:
            located[key] = beside.resolve()
    return located


def _require_all(kind: Any, given: Values) -> None:
    for setting in fields(kind):
        if setting.default is MISSING and setting.name not in given:
            raise InputError(f"no {setting.name!r} is set")
