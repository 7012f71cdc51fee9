"""A small file for each finished run of a study, fit to be committed."""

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
"""The part of `--out` with a folder for each study, where no name can clash with a user's own."""

Values = dict[str, Any]

SUMMARY = FileKind("a run's summary", (".json",), rb'"study_summary": ')


@dataclass(frozen=True)
class Summary:
    """What a run was, and what was measured of it.

    Attributes:
        out: The folder that its study shares with others.
        path: Its file, in the folder of the study that first made the run.
        job: Navigation, shaping or matcher.
        settings: In full.
        inputs: A fingerprint of each.
        training: The run's own summary, with its commit, processor, peak memory and curves.
        evaluations: Each one's `result`, its `settings` as given, the `defaults` of the rest, and
            a fingerprint of its `input`.
        is_behind: Whether its file lacks some of those fingerprints.
        implied: Those of the settings that its file is older than.
    """

    out: Path
    path: Path
    job: str
    settings: Values
    inputs: dict[str, str]
    training: Values | None = None
    evaluations: list[Values] = field(default_factory=list)
    is_behind: bool = False
    implied: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        """Where the run itself goes."""
        return self.out / "runs" / self.path.stem

    def result(self, settings: Values) -> Values | None:
        """That of the evaluation with these settings, if it has been made."""
        return next((e["result"] for e in self.evaluations if e["settings"] == settings), None)

    def current(
        self,
        defaults: Values,
        measured_on: Callable[[Values], str],
        is_outdated: Callable[[Values], bool],
    ) -> Summary:
        """The same without the evaluations whose defaults, input or rules have changed since."""

        def holds(made: Values) -> bool:
            if is_outdated(made["result"]):
                return False
            try:
                marks = {made.get("input"), measured_on(made["settings"])} - {None, ""}
            except InputError:  # Its input is gone. A study that still names it has said so.
                return True
            return len(marks) < 2 and all(
                key in made["settings"] or made["defaults"].get(key) == value
                for key, value in defaults.items()
            )

        return replace(self, evaluations=list(filter(holds, self.evaluations)))

    def refreshed(self) -> Summary:
        """The same as it is now stored, with any fingerprint that its file is older than.

        Another study may have finished the run meanwhile, and put the file in its own folder.
        """
        files = [self.path, *self.out.glob(f"{STUDIES}/*/{escape(self.path.name)}")]
        stored = next(iter(_read_all(self.out, files)), None)
        return replace(stored, inputs=stored.inputs | self.inputs) if stored else self

    def extended(self, **changes: Any) -> Summary:
        """Save it with more in it."""
        summary = replace(self, **changes)
        local = "out", "path", "is_behind", "implied"
        saved = {key: value for key, value in vars(summary).items() if key not in local}
        saved["settings"] = {k: v for k, v in self.settings.items() if k not in self.implied}
        write_json(self.path, {"study_summary": SUMMARY_FORMAT, **saved})
        return summary


def read_summaries(out: Path) -> list[Summary]:
    """Those in each study's folder, and in `out` itself. Other JSON files are left alone."""
    files = [*out.glob("*.json"), *out.glob(f"{STUDIES}/*/*seed*.json")]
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
