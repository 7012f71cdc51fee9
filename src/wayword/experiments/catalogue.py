"""Find a run among the summaries of the studies that share a folder, or name a new one."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from wayword.common.errors import InputError
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.migrations import former_values
from wayword.common.storage.fingerprints import SOURCE, fingerprint
from wayword.experiments.manifest_files import kept_settings
from wayword.experiments.summaries import STUDIES, Summary, Values, read_summaries

_NEWER_INPUTS = (SOURCE, "views", "tokenizer")
"""Fingerprints that some stored summaries are older than."""

_FROM_DATA = ("data", "views", "width")
"""Those that a study cannot take without its data folder."""


@dataclass(frozen=True)
class Identity:
    """What makes a run the one that it is.

    Attributes:
        settings: In full, but for the places of its inputs.
        inputs: A fingerprint of each.
        words: For its name.
    """

    settings: Values
    inputs: dict[str, str]
    words: list[object]


class Catalogue:
    """The summaries under `out`, and the empty ones of the runs that a study has looked for.

    Attributes:
        kept: The settings that are newer than the study here, with the values that its runs had.
            Its runs still count with those, and no row mixes two kinds of run.
    """

    def __init__(self, out: Path, study: str, job: str) -> None:
        self._out, self._own, self._stored = out, out / STUDIES / study, read_summaries(out)
        self.kept = kept_settings(out, study, job, self._stored)
        self._names = {summary.path.stem for summary in self._stored}
        self._indexes: dict[tuple[str, ...], dict[str, list[Summary]]] = {}

    def find(self, job: str, run: Identity, unused: Values) -> Summary:
        """The summary of a run, compared by the settings that each really had.

        Args:
            job: Its kind.
            run: Its identity.
            unused: The settings that have no effect on it, with the values that its study gave.
        """
        used = {key: value for key, value in run.settings.items() if key not in unused}
        alike = self._index(job, tuple(used))[fingerprint(list(used.values()))]
        matches = [summary for summary in alike if _has_inputs(summary, run.inputs)]
        if len({s.inputs.get("data") for s in matches}) > 1:
            raise InputError(
                f"{self._out} has these runs on several datasets; choose one with --data"
            )
        if not matches:
            path = self._own / f"{self._new_name(job, run, unused)}.json"
            alike.append(Summary(self._out, path, job, run.settings, run.inputs))
            return alike[-1]
        found = max(matches, key=lambda summary: len(summary.inputs))
        inputs = found.inputs | run.inputs
        return replace(found, inputs=inputs, is_behind=inputs != found.inputs)

    def _index(self, job: str, keys: tuple[str, ...]) -> dict[str, list[Summary]]:
        if (job, *keys) not in self._indexes:
            index = self._indexes[job, *keys] = defaultdict(list)
            for summary in (summary for summary in self._stored if summary.job == job):
                values = [summary.settings.get(key) for key in keys]
                index[fingerprint(values)].append(summary)
        return self._indexes[job, *keys]

    def _new_name(self, job: str, run: Identity, unused: Values) -> str:
        """A run that an earlier version began keeps the name that it gave, to be resumed."""
        given = {k: v for k, v in unused.items() if v is not None and run.settings[k] is not None}
        older = {key: mark for key, mark in run.inputs.items() if key not in _NEWER_INPUTS}
        earlier = _name(job, run.words, run.settings | given, older)
        begun = RunFolder(self._out / "runs" / earlier)
        if begun.config_file.is_file() and earlier not in self._names:
            source = run.inputs.get(SOURCE)
            if begun.config().record("data").fields.get(SOURCE, source) == source:
                return earlier
        return _name(job, run.words, run.settings, run.inputs)


def _has_inputs(summary: Summary, inputs: dict[str, str]) -> bool:
    """Whether each fingerprint is the same, where both could have it."""
    excused = {*_NEWER_INPUTS, "task"} - set(summary.inputs)
    excused |= set() if "data" in inputs else set(_FROM_DATA) - set(inputs)
    return all(summary.inputs.get(k) == inputs.get(k) for k in {*inputs, *summary.inputs} - excused)


def _name(job: str, words: list[object], settings: Values, inputs: dict[str, str]) -> str:
    """A setting is left out while it has its former value, so that adding one renames no run."""
    former = former_values(job)
    name = "-".join(str(word) for word in [*words, f"seed{settings['seed']}"] if word)
    named = {k: v for k, v in settings.items() if k not in former or v not in (None, former[k])}
    return f"{re.sub('[^a-z0-9]+', '-', name.lower())[:80]}-{fingerprint(named, inputs)[:6]}"
