"""The runs of a study, each with what is already known of it."""

import re
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from wayword.errors import InputError
from wayword.runs.settings import plain
from wayword.storage.cache import fingerprint
from wayword.studies.file import Evaluation, Study
from wayword.studies.summaries import Summary, Values, read_summaries


@dataclass(frozen=True)
class Run:
    """One point of a grid.

    Attributes:
        labels: Of its row in the table.
        given: Its settings, as JSON values, with paths made absolute.
        summary: What has been measured of it, perhaps nothing yet.
        evaluations: Those that apply to it.
    """

    labels: dict[str, str]
    given: Values
    summary: Summary
    evaluations: list[Evaluation]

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
    if data and "data" not in study.kind.paths:
        raise InputError(f"{study.path}: a study of {study.kind.name} takes no --data")
    known, runs = read_summaries(out), []
    for labels, values in study.runs:
        given = plain(_located(study, values) | ({"data": data.resolve()} if data else {}))
        try:
            _require_all(study.kind.settings, {"data": None} | given)
            settings, inputs, words = study.kind.identify(given)
            for evaluation in study.evaluations:
                _require_all(study.kind.evaluation, evaluation.settings)
                study.kind.evaluation(**evaluation.settings)
        except InputError as error:
            raise InputError(f"{study.path}: {error}") from None
        matches = [s for s in known if s.is_of(study.kind.name, settings, inputs, given)]
        if len({fingerprint(summary.inputs) for summary in matches}) > 1 and "data" not in inputs:
            raise InputError(f"{out}: has these runs on several datasets; choose one with --data")
        if not matches:
            name = "-".join(str(word) for word in [*words, f"seed{settings['seed']}"] if word)
            name = re.sub("[^a-z0-9]+", "-", name.lower())[:80]
            name += f"-{fingerprint(settings, inputs)[:6]}"
            matches = [Summary(out / f"{name}.json", study.kind.name, settings, inputs)]
            known += matches
        evaluations = [
            evaluation
            for evaluation in study.evaluations
            if all((settings | given)[key] in plain(only) for key, only in evaluation.only.items())
        ]
        runs.append(Run(labels, given, matches[0], evaluations))
    return runs


def _located(study: Study, values: Values) -> Values:
    """The settings with each path that exists beside the study file made absolute."""
    located = dict(values)
    for key in set(study.kind.paths) & set(values):
        beside = study.path.parent / values[key]
        if isinstance(values[key], Path) or beside.is_file():
            located[key] = beside.resolve()
    return located


def _require_all(kind: Any, given: Values) -> None:
    for field in fields(kind):
        if field.default is MISSING and field.name not in given:
            raise InputError(f"no {field.name!r} is set")
