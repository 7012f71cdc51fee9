"""The run folder: who may write to it, and its small JSON files."""

import json
import platform
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError, listing, require
from wayword.common.objects import is_given
from wayword.common.runs.migrations import (
    CONFIG_FORMAT,
    DESCRIPTION_FORMAT,
    former_values,
    migrate_config,
    migrate_description,
)
from wayword.common.runs.progress import note
from wayword.common.runs.settings import Settings, Unused, refuse_unused
from wayword.common.storage.atomic import (
    PARTIAL,
    exclusive,
    require_own_folder,
    write_json,
    write_text,
)
from wayword.common.storage.fingerprints import SOURCE, fingerprint, source_input
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record, read_record, read_records
from wayword.common.version import __version__

RUN_FORMAT = 1
"""That of a run's summary and of its winning episode."""


class RunFolder:
    """One training run on disk.

    `config.json` is written first. `summary.json` is written last, and marks the run as finished.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.config_file = self.path / "config.json"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.description_file = self.path / "agent.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.summary_file = self.path / "summary.json"

    @property
    def has_begun(self) -> bool:
        """Whether a run has saved any of its work here."""
        saved = self.checkpoint_file, self.metrics_file, self.summary_file
        return self.config_file.exists() and any(file.exists() for file in saved)

    @property
    def is_finished(self) -> bool:
        """Whether training ran to its end."""
        return self.summary_file.is_file()

    @property
    def is_whole(self) -> bool:
        """Whether it is finished, and still has its weights."""
        return self.is_finished and self.checkpoint_file.is_file()

    def is_short(self, length: str, wanted: int) -> bool:
        """Whether it holds a run whose setting `length` is under what is now wanted."""
        stored = self.config().record("settings").fields if self.has_begun else {}
        return bool(stored.get(length, wanted) < wanted)

    def require_finished(self) -> None:
        """Refuse a run that was stopped."""
        require(self.is_finished, f"{self.path}: not finished; repeat its command to resume it")

    def config(self) -> Record:
        """The job, the settings, the data's fingerprints and the versions."""
        require(self.config_file.is_file(), f"{self.path}: not a run folder (no config.json)")
        config = read_record(self.config_file)
        check_version(self.config_file, "run", config.fields.get("format"), CONFIG_FORMAT)
        parts = {"job": config.text("job")} | {
            k: config.record(k).fields for k in ("settings", "data")
        }
        migrated = migrate_config(config.fields | parts, self.metrics_file, self.checkpoint_file)
        return replace(config, fields=migrated)

    def with_implied(self, job: str, given: Settings) -> Settings:
        """The settings, where any that a run here is older than and that is left open is the run's.

        The command that began a run therefore still resumes it after a setting has been added.
        """
        if not self.has_begun or (config := self.config()).text("job") != job:
            return given
        settings: Any = given
        implied = {
            field.name: config.record("settings").fields[field.name]
            for field in fields(settings)
            if field.name in config.fields["implied"]
            and getattr(settings, field.name) == field.default
        }
        resumed: Settings = replace(settings, **implied)
        return resumed

    def began_from(self, parent: Path | None) -> bool:
        """Whether the run has a checkpoint, and took its first weights from the run in `parent`.

        It then needs nothing more of that run, which may since have been trained on or removed.
        """
        if not (parent and self.has_begun and self.checkpoint_file.is_file()):
            return False
        stored = self.config().record("settings").fields.get("init")
        if not stored:
            return False
        has_moved = not Path(stored).exists() and Path(stored).name == parent.resolve().name
        return has_moved or Path(stored) == parent.resolve()

    def parent_digest(self, parent: Path) -> str:
        """That of the weights which the run `began_from`, with a note if `parent` has others."""
        digest, theirs = self.config().record("data").text("init"), RunFolder(parent)
        if theirs.is_finished and theirs.summary()["weights_sha256"] != digest:
            note(
                f"{self.path}: it began from earlier weights of {parent}; "
                "choose another --out to start from the present ones"
            )
        return digest

    def edits(self, modules: Mapping[str, str]) -> str:
        """Which of the user's modules differ from those that the run was trained with, in words.

        Args:
            modules: The SHA-256 of each module's source, by name.
        """
        config = self.config()
        if (stored := config.fields["modules"]) is not None:
            edited = sorted(name for name, own in modules.items() if stored.get(name, own) != own)
            return f"its module has been edited since: {listing(edited)}" if edited else ""
        # It has one digest of all its modules, or none.
        mark = source_input(modules).get(SOURCE)
        if mark is None or config.record("data").fields.get(SOURCE, mark) == mark:
            return ""
        return f"its module has been edited since: {' or '.join(sorted(modules))}"

    def settings(self, job: str, kind: Callable[..., Settings]) -> Settings:
        """Those of a run, which must be of this job."""
        config = self.config()
        require(config.text("job") == job, f"{self.path}: a {config.text('job')} run, not {job}")
        try:
            return kind(**config.record("settings").fields)
        except (InputError, TypeError) as error:
            raise config.error(f"the settings cannot be used ({error})") from None

    def refuse_unused(self, job: str, given: Any, complete: Any, unused: Unused) -> None:
        """Refuse a given setting that can have no effect, unless it only repeats a stored config.

        That is the config in this folder, or one from elsewhere whose presets are all filled in.
        """
        stored = self.config().record("settings").fields if self.config_file.is_file() else {}
        presets = {f.name: getattr(complete, f.name) for f in fields(given) if f.default is None}
        older = presets.keys() - former_values(job).keys()
        is_whole = all((getattr(given, key) is None) == (presets[key] is None) for key in older)
        refuse_unused(given, unused, stored | presets if is_whole else stored)

    def inputs(self) -> list[str]:
        """The folder itself, and each setting that may name a file or a folder which it reads."""
        settings = self.config().record("settings").fields.values()
        return [
            str(self.path),
            *(v for v in settings if isinstance(v, str) and Path(v).is_absolute()),
        ]

    def summary(self) -> dict[str, Any]:
        """What a finished run reported."""
        return read_record(self.summary_file).fields

    def finished_before(self) -> dict[str, Any]:
        """The summary, with a word that there was nothing to do."""
        note(f"{self.path}: already finished")
        return self.summary()

    @contextmanager
    def claim(
        self,
        job: str,
        settings: Mapping[str, Any],
        data: Mapping[str, str],
        free: Collection[str],
        length: str | None = None,
        modules: Mapping[str, str] = {},
        if_longer: str | None = None,
    ) -> Iterator[None]:
        """Hold the folder for a new run, or to resume the same one. Any other use is refused.

        A run that has saved nothing gives way to any other. A finished one whose checkpoint is
        gone becomes unfinished.

        Args:
            job: What kind of run this is.
            settings: JSON values. A resumed run must have the same.
            data: Fingerprints of the inputs. A resumed run must have the same.
            free: The settings that may differ, as they only say where an input is or are unused.
            length: A setting that may have been raised, to train the run for longer.
            modules: The SHA-256 of each of the user's modules that the run uses, by name.
            if_longer: If the run cannot be trained for longer after all, why, and what to do.
        """
        data = {**data, **source_input(modules)}
        require_own_folder(self.path, "a run folder", self.config_file.name)
        with exclusive(self.path, "another process is training this run"):
            earlier = self.config() if self.config_file.exists() else None
            for leftover in self.path.glob(f".*{PARTIAL}"):
                leftover.unlink()
            if earlier and self.has_begun:
                is_longer = bool(length and self.is_short(length, settings[length]))
                taken = _accepted(earlier, settings)
                if length and is_longer:
                    taken[length] = settings[length]
                self._require_same(
                    earlier, {"job": job, **settings}, data, [*free, *taken], modules
                )
                if is_longer:
                    require(not if_longer, f"{self.path}: {if_longer}")
                    # The summary goes first, or a kill would leave it under the new config.
                    self.summary_file.unlink(missing_ok=True)
                if objects := [key for key, value in taken.items() if is_given(str(value))]:
                    note(
                        f"{self.path}: an earlier version stored it, so its {listing(objects)} "
                        "could be compared by name only; later changes will be noticed"
                    )
                self._amend(taken, source_input(modules))
                if self.is_finished and not self.is_whole:
                    note(f"{self.path}: its checkpoint is gone, so it is trained again")
                    self.summary_file.unlink()
            else:
                config = {"format": CONFIG_FORMAT, "job": job, "settings": settings, "data": data}
                config |= {"modules": dict(modules), "versions": _versions()}
                write_json(self.config_file, config, indent=2)
            yield

    def description(self) -> dict[str, Any]:
        """What the agent is built from. A changed value would go unnoticed, so it is verified."""
        record = read_record(self.description_file)
        description = {key: value for key, value in record.fields.items() if key != "sha256"}
        if fingerprint(description) != record.text("sha256"):
            raise record.error("damaged or edited since training wrote it")
        check_version(self.description_file, "agent", description["format"], DESCRIPTION_FORMAT)
        return migrate_description(description)

    def write_description(self, description: Mapping[str, Any]) -> None:
        """Store JSON values for `description` to return."""
        versioned = {"format": DESCRIPTION_FORMAT, **description}
        write_json(self.description_file, versioned | {"sha256": fingerprint(versioned)})

    def metrics(self) -> list[dict[str, float]]:
        """The series so far."""
        return [record.fields for record in read_records(self.metrics_file)]

    def write_metrics(self, rows: Sequence[Mapping[str, float]]) -> None:
        """Replace the series of metrics."""
        write_text(self.metrics_file, "".join(json.dumps(row) + "\n" for row in rows))

    def finish(self, summary: Mapping[str, Any]) -> None:
        """Mark the run as finished."""
        write_json(self.summary_file, {"format": RUN_FORMAT, **summary}, indent=2)

    def _amend(self, settings: Mapping[str, Any], marks: Mapping[str, str]) -> None:
        """Store some settings, and any fingerprint that the run lacks, to notice later edits."""
        file = read_record(self.config_file).fields
        amended = file | {
            "settings": file["settings"] | settings,
            "data": {**marks, **file["data"]},
        }
        if amended != file:
            write_json(self.config_file, amended, indent=2)

    def _require_same(
        self,
        config: Record,
        settings: Mapping[str, Any],
        data: Mapping[str, str],
        free: Collection[str],
        modules: Mapping[str, str],
    ) -> None:
        stored = {"job": config.text("job"), **config.record("settings").fields}
        changes = [
            f"{key} is {stored.get(key)!r} there and {value!r} here"
            for key, value in settings.items()
            if key not in free and stored.get(key) != value
        ]
        # A stored run may lack the fingerprint of its modules, or that of a user's own task.
        marks = {key: data[key] for key in data.keys() & {SOURCE, "task"}}
        marks |= config.record("data").fields
        changes += [
            (self.edits(modules) or "it uses other modules")
            if key == SOURCE
            else f"its {key} input differs"
            for key in data
            if marks.get(key) != data[key]
        ]
        require(
            not changes,
            f"{self.path}: holds a run with a different config ({'; '.join(changes)}); "
            "choose another --out, or repeat the first command to resume",
        )


def _accepted(config: Record, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's settings that a stored run could not record, and takes from it."""
    return {
        key: settings[key]
        for key, pattern in config.record("accepts").fields.items()
        if re.fullmatch(pattern, str(settings.get(key)))
    }


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "torch")}
    return {"wayword": __version__, "python": platform.python_version(), **libraries}
