"""A summary: the results of one run of a study, in a JSON file small enough to keep in git.

A study is a grid of training runs. A fingerprint is a hash of one of a run's inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from glob import escape
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError
from wayword.common.storage.atomic import write_json
from wayword.common.storage.formats import check_version
from wayword.common.storage.outputs import FileKind
from wayword.common.storage.records import read_record
from wayword.common.storage.text import read_text
from wayword.experiments.migrations import SUMMARY_FORMAT, migrate_summary

STUDIES = "studies"
"""The subfolder of `--out` that holds one folder for each study."""

Values = dict[str, Any]

SUMMARY = FileKind("a run's summary", (".json",), rb'"study_summary": ')


@dataclass(frozen=True)
class Summary:
    """A run's settings and input fingerprints, and the results of its training and evaluations.

    Attributes:
        out: The output folder, which several studies may share.
        path: The summary's file, in the folder of the first study that made the run.
        job: The run's kind of training, such as `shaping`.
        training: The contents of `summary.json` in the run's folder, plus the run's commit,
            processor, peak memory and curves. It is `None` until the run has been trained.
        evaluations: For each evaluation: its `result`, its `settings` as given, the `defaults` of
            its other settings, and the fingerprint of its `input`.
        has_unsaved_inputs: Whether `inputs` has fingerprints that the file lacks.
        implied: The settings that were added to wayword after the file was written.
    """

    out: Path
    path: Path
    job: str
    settings: Values
    inputs: dict[str, str]
    training: Values | None = None
    evaluations: list[Values] = field(default_factory=list)
    has_unsaved_inputs: bool = False
    implied: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        """The run's folder, which holds its checkpoint and its metrics."""
        return self.out / "runs" / self.path.stem

    def result(self, settings: Values) -> Values | None:
        """Return the result of the evaluation with these settings, or `None` if there is none."""
        return next((e["result"] for e in self.evaluations if e["settings"] == settings), None)

    def without_stale_evaluations(
        self, defaults: Values, evaluation_fingerprint: Callable[[Values], str]
    ) -> Summary:
        """Return a copy without the evaluations whose default settings or input have changed."""

        def is_valid(evaluation: Values) -> bool:
            stored_input = evaluation.get("input")
            try:
                current_input = evaluation_fingerprint(evaluation["settings"])
            except InputError:
                # The input is gone, so keep the result. If the study still needs the input,
                # `plan.plan` raises the error.
                return True
            if stored_input and current_input and stored_input != current_input:
                return False
            return all(
                key in evaluation["settings"] or evaluation["defaults"].get(key) == value
                for key, value in defaults.items()
            )

        return replace(self, evaluations=list(filter(is_valid, self.evaluations)))

    def reloaded(self) -> Summary:
        """Read the summary again from disk, and add the input fingerprints that its file lacks.

        Another study may have finished the run meanwhile, and saved the summary in its own folder.
        """
        files = [self.path, *self.out.glob(f"{STUDIES}/*/{escape(self.path.name)}")]
        stored = next(iter(_read_all(self.out, files)), None)
        return replace(stored, inputs=stored.inputs | self.inputs) if stored else self

    def save(self, **changes: Any) -> Summary:
        """Save the summary with these fields changed, and return the changed summary."""
        summary = replace(self, **changes)
        unsaved = "out", "path", "has_unsaved_inputs", "implied"
        saved = {key: value for key, value in vars(summary).items() if key not in unsaved}
        saved["settings"] = {k: v for k, v in self.settings.items() if k not in self.implied}
        write_json(self.path, {"study_summary": SUMMARY_FORMAT, **saved})
        return summary


def read_summaries(out: Path) -> list[Summary]:
    """Read the summaries in each study's folder and in `out` itself. Other JSON is ignored."""
    files = [*out.glob("*.json"), *out.glob(f"{STUDIES}/*/*.json")]
    return _read_all(out, sorted(files, key=lambda path: (path.name, path)))


def _read_all(out: Path, files: list[Path]) -> list[Summary]:
    return [summary for path in files if (summary := _read(out, path))]


def _read(out: Path, path: Path) -> Summary | None:
    if not path.is_file() or "study_summary" not in read_text(path):
        return None
    record = read_record(path)
    if "study_summary" not in record:
        return None
    check_version(path, "summary", record.value("study_summary"), SUMMARY_FORMAT)
    evaluations = [
        {key: entry.record(key).fields for key in ("settings", "result")}
        | ({"defaults": entry.record("defaults").fields} if "defaults" in entry else {})
        | ({"input": entry.text("input")} if "input" in entry else {})
        for entry in (record.records("evaluations") if record.value("evaluations") else [])
    ]
    parts = {key: record.record(key).fields for key in ("settings", "inputs", "training")}
    stored = {"job": record.text("job"), "evaluations": evaluations, **parts}
    return Summary(out, path, **migrate_summary(stored, record.value("study_summary")))
