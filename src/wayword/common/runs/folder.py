"""A training run's folder: its JSON files, and the checks that decide whether a run may resume.

A run's *job* is its kind of training: navigation, shaping or matcher. A *fingerprint* is a hash of
one of its inputs. A run resumes only if its job, settings and fingerprints are unchanged.
"""

import json
import platform
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields, replace
from functools import lru_cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError, join_first, require
from wayword.common.objects import is_unimportable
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
    locked_folder,
    require_own_folder,
    write_json,
    write_text,
)
from wayword.common.storage.fingerprints import SOURCE, file_stamp, fingerprint, source_input
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record, read_record, read_records
from wayword.common.version import __version__

RUN_FORMAT = 1
"""The format version of a run's summary and of the successful episode that it saves."""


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
        """Whether a run has saved a checkpoint, metrics or a summary in this folder."""
        saved = self.checkpoint_file, self.metrics_file, self.summary_file
        return self.config_file.exists() and any(file.exists() for file in saved)

    @property
    def is_finished(self) -> bool:
        return self.summary_file.is_file()

    @property
    def is_finished_with_weights(self) -> bool:
        return self.is_finished and self.checkpoint_file.is_file()

    @property
    def is_exported(self) -> bool:
        """Whether the folder holds a read-only copy of a run, as `agents/export.py` writes."""
        return self.config_file.is_file() and bool(self.config().fields.get("exported"))

    def require_writable(self) -> None:
        """Refuse to train into the folder of an exported run."""
        require(
            not self.is_exported,
            f"{self.path}: holds an exported agent, which is read-only and cannot be resumed; to "
            f"train on from its weights, give --init {self.path} and another --out",
        )

    def is_shorter_than(self, length: str, target: int) -> bool:
        """Return whether the stored run is shorter than `target`.

        `length` is the name of the setting that holds the run's length, such as `steps`.
        """
        stored = self._stored_settings() if self.has_begun else {}
        return bool(stored.get(length, target) < target)

    def require_finished(self) -> None:
        require(self.is_finished, f"{self.path}: not finished; repeat its command to resume it")

    def config(self) -> Record:
        """Return the run's job, settings, input fingerprints and versions, in the newest format."""
        require(self.config_file.is_file(), f"{self.path}: not a run folder (no config.json)")
        config = read_record(self.config_file)
        check_version(self.config_file, "run", config.fields.get("format"), CONFIG_FORMAT)
        # These getters raise an `InputError` if a field is missing or has the wrong type.
        config.text("job")
        config.record("settings")
        config.record("data")
        files = self.metrics_file, self.checkpoint_file
        stamps = tuple(tuple(file_stamp(file)) if file.is_file() else () for file in files)
        migrated = _migrated_config(json.dumps(config.fields), *files, stamps)
        return replace(config, fields=deepcopy(migrated))

    def with_stored_defaults(self, job: str, given: Settings) -> Settings:
        """Return the settings `given`, adjusted so that a run from an older wayword can resume.

        A setting may have been added, or got a new default, since the stored run began. If `given`
        leaves such a setting at its default, the stored run's value is used instead.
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
        """Return whether this run has a checkpoint and took its initial weights from `parent`.

        Such a run can resume even if the parent run has since been trained further or removed.
        """
        if not (parent and self.has_begun and self.checkpoint_file.is_file()):
            return False
        stored = self._stored_settings().get("init")
        if not stored:
            return False
        has_moved = not Path(stored).exists() and Path(stored).name == parent.resolve().name
        return has_moved or Path(stored) == parent.resolve()

    def parent_digest(self, parent: Path) -> str:
        """Return the SHA-256 of this run's initial weights, which came from the run `parent`.

        A note is printed if the parent's weights have changed since.
        """
        digest, parent_run = self.config().record("data").text("init"), RunFolder(parent)
        if parent_run.is_finished and parent_run.summary()["weights_sha256"] != digest:
            note(
                f"{self.path}: it began from earlier weights of {parent}; "
                "choose another --out to start from the present ones"
            )
        return digest

    def edits(self, modules: Mapping[str, str]) -> str:
        """Return a message that names the user's modules edited since training, or "" if none was.

        `modules` maps each module's name to the SHA-256 of its current source.
        """
        config = self.config()
        if (stored := config.fields["modules"]) is not None:
            edited = sorted(
                name for name, current in modules.items() if stored.get(name, current) != current
            )
            return f"its module has been edited since: {join_first(edited)}" if edited else ""
        # An older run has at most one combined digest, so the edited module cannot be named.
        combined = source_input(modules).get(SOURCE)
        if combined is None or config.record("data").fields.get(SOURCE, combined) == combined:
            return ""
        return f"its module has been edited since: {' or '.join(sorted(modules))}"

    def settings(self, job: str, kind: Callable[..., Settings]) -> Settings:
        """Return the stored settings as an instance of `kind`. A run of another job is refused."""
        config = self.config()
        require(config.text("job") == job, f"{self.path}: a {config.text('job')} run, not {job}")
        try:
            return kind(**config.record("settings").fields)
        except (InputError, TypeError) as error:
            raise config.error(f"the settings cannot be used ({error})") from None

    def refuse_unused(self, job: str, given: Any, complete: Any, unused: Unused) -> None:
        """Raise an `InputError` if the user changed a setting that has no effect.

        A value that equals the one in this folder's config is allowed. So are the values that
        training filled in, if `given` was copied from another run's config. Such a copy is
        recognised because the settings that default to `None` are already filled in.

        Args:
            given: The settings as the user gave them.
            complete: The same settings, with their `None` defaults filled in.
            unused: The settings that have no effect, each with the reason.
        """
        stored = self._stored_settings() if self.config_file.is_file() else {}
        filled_in = {f.name: getattr(complete, f.name) for f in fields(given) if f.default is None}
        first_release_keys = filled_in.keys() - former_values(job).keys()
        is_copied_config = all(
            (getattr(given, key) is None) == (filled_in[key] is None) for key in first_release_keys
        )
        refuse_unused(given, unused, (stored | filled_in) if is_copied_config else stored)

    def inputs(self) -> list[str]:
        """Return the run's input paths: its folder, and every setting that is an absolute path."""
        texts = [value for value in self._stored_settings().values() if isinstance(value, str)]
        return [str(self.path), *(text for text in texts if Path(text).is_absolute())]

    def summary(self) -> dict[str, Any]:
        return read_record(self.summary_file).fields

    def report_already_finished(self) -> dict[str, Any]:
        """Tell the user that the run was already finished, and return its summary."""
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
        """Lock the folder, and either start a new run in it or resume the stored run.

        An `InputError` is raised if the stored run has other settings or inputs. A stored run that
        has saved nothing is replaced. A finished run whose checkpoint is gone is marked as
        unfinished.

        Args:
            settings: The settings as JSON values, which must equal those of a stored run.
            data: The fingerprints of the inputs, which must equal those of a stored run.
            free: The settings that may differ from a stored run's, because they are paths or have
                no effect.
            length: The name of the setting, such as `steps`, that may be increased to extend a run.
            modules: The SHA-256 of each of the user's modules that the run uses, by module name.
            if_longer: If given, extending the run is refused with this message.
        """
        data = {**data, **source_input(modules)}
        self.require_writable()
        require_own_folder(self.path, "a run folder", self.config_file.name)
        with locked_folder(self.path, "another process is training this run"):
            stored = self.config() if self.config_file.exists() else None
            for leftover in self.path.glob(f".*{PARTIAL}"):
                leftover.unlink()
            if stored and self.has_begun:
                is_longer = bool(length and self.is_shorter_than(length, settings[length]))
                adopted = _settings_to_adopt(stored, settings)
                if length and is_longer:
                    adopted[length] = settings[length]
                self._require_same(
                    stored, {"job": job, **settings}, data, [*free, *adopted], modules
                )
                if is_longer:
                    require(not if_longer, f"{self.path}: {if_longer}")
                    # Remove the summary before the config changes. Otherwise a kill between the
                    # two would leave the longer run marked as finished.
                    self.summary_file.unlink(missing_ok=True)
                if objects := [key for key in adopted if is_unimportable(str(adopted[key]))]:
                    note(
                        f"{self.path}: an earlier version of wayword stored this run, so its "
                        f"{join_first(objects)} could be compared only by name; later changes will "
                        "be noticed"
                    )
                self._amend(adopted, source_input(modules))
                if self.is_finished and not self.is_finished_with_weights:
                    note(f"{self.path}: its checkpoint is gone, so it is trained again")
                    self.summary_file.unlink()
            else:
                config = {"format": CONFIG_FORMAT, "job": job, "settings": settings, "data": data}
                config |= {"modules": dict(modules), "versions": _versions()}
                write_json(self.config_file, config, indent=2)
            yield

    def description(self) -> dict[str, Any]:
        """Return `agent.json`, which says how to build the agent, after verifying its checksum."""
        record = read_record(self.description_file)
        description = {key: value for key, value in record.fields.items() if key != "sha256"}
        if fingerprint(description) != record.text("sha256"):
            raise record.error("damaged or edited since training wrote it")
        check_version(self.description_file, "agent", description["format"], DESCRIPTION_FORMAT)
        return migrate_description(description)

    def write_description(self, description: Mapping[str, Any]) -> None:
        """Write `agent.json` with a format version and a checksum."""
        versioned = {"format": DESCRIPTION_FORMAT, **description}
        write_json(self.description_file, versioned | {"sha256": fingerprint(versioned)})

    def metrics(self) -> list[dict[str, float]]:
        return [record.fields for record in read_records(self.metrics_file)]

    def write_metrics(self, rows: Sequence[Mapping[str, float]]) -> None:
        """Replace the run's logged metrics with these rows."""
        write_text(self.metrics_file, "".join(json.dumps(row) + "\n" for row in rows))

    def finish(self, summary: Mapping[str, Any]) -> None:
        """Write the summary, which marks the run as finished."""
        write_json(self.summary_file, {"format": RUN_FORMAT, **summary}, indent=2)

    def _stored_settings(self) -> dict[str, Any]:
        return self.config().record("settings").fields

    def _amend(self, settings: Mapping[str, Any], fingerprints: Mapping[str, str]) -> None:
        """Update settings in `config.json`, and add the fingerprints that the file lacks."""
        file = read_record(self.config_file).fields
        amended = file | {
            "settings": file["settings"] | settings,
            "data": {**fingerprints, **file["data"]},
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
        """Raise an `InputError` that lists each difference between this run and the stored one."""
        stored = {"job": config.text("job"), **config.record("settings").fields}
        changes = [
            f"{key} is {stored.get(key)!r} there and {value!r} here"
            for key, value in settings.items()
            if key not in free and stored.get(key) != value
        ]
        # An older run may lack the fingerprint of its modules or of a user's task. A missing
        # fingerprint counts as equal.
        fingerprints = {key: data[key] for key in data.keys() & {SOURCE, "task"}}
        fingerprints |= config.record("data").fields
        changes += [
            (self.edits(modules) or "it uses other modules")
            if key == SOURCE
            else f"its {key} input differs"
            for key in data
            if fingerprints.get(key) != data[key]
        ]
        require(
            not changes,
            f"{self.path}: holds a run with a different config ({'; '.join(changes)}); "
            "choose another --out, or repeat the first command to resume",
        )


@lru_cache(maxsize=256)
def _migrated_config(
    config_json: str, metrics: Path, checkpoint: Path, stamps: Hashable
) -> dict[str, Any]:
    """Cache `migrate_config`, which may read all of a run's metrics and open its checkpoint.

    `stamps` is not read. It changes whenever either file does, which invalidates the cache.
    """
    return migrate_config(json.loads(config_json), metrics, checkpoint)


def _settings_to_adopt(config: Record, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `settings` that the stored run should take over without comparison.

    An older wayword could not record some settings. The config's `accepts` key maps each such
    setting to a regular expression that its new value must match.
    """
    return {
        key: settings[key]
        for key, pattern in config.record("accepts").fields.items()
        if re.fullmatch(pattern, str(settings.get(key)))
    }


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "torch")}
    return {"wayword": __version__, "python": platform.python_version(), **libraries}
