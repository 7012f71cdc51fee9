"""Find the stored summary of a study's run, or name the run if it is new.

A study is a grid of training runs of one job (kind of training). A summary is the JSON file of one
run's results. Runs are matched by their settings and by the fingerprints (hashes) of their inputs.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from wayword.common.errors import InputError
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.migrations import former_values
from wayword.common.storage.fingerprints import SOURCE, fingerprint
from wayword.experiments.manifest_files import former_defaults_of
from wayword.experiments.summaries import STUDIES, Summary, Values, read_summaries

_ADDED_INPUTS = (("graphs", "text_models"), (SOURCE, "views", "tokenizer"))
"""The input fingerprints that each release added, newest first. Earlier summaries lack them."""

_FROM_DATA = ("data", "graphs", "views", "width")
"""The input fingerprints that cannot be computed when a study is given no data folder."""


@dataclass(frozen=True)
class Identity:
    """What identifies a run. Two runs are the same if their settings and their inputs are equal.

    Attributes:
        settings: Every setting of the run, except the paths of its inputs.
        inputs: The fingerprint of each input.
        name_parts: The readable words with which the run's name begins.
    """

    settings: Values
    inputs: dict[str, str]
    name_parts: list[object]


class Catalogue:
    """An index of the summaries under `out`, which all studies with that `--out` share.

    Attributes:
        former_defaults: The settings that were added to wayword after the study began in `out`,
            with the values that its earlier runs used. New runs keep these values, so that a table
            never averages runs with old and new defaults.
    """

    def __init__(self, out: Path, study: str, job: str) -> None:
        self._out = out
        self._study_folder = out / STUDIES / study
        self._stored = read_summaries(out)
        self.former_defaults = former_defaults_of(out, study, job, self._stored)
        self._names = {summary.path.stem for summary in self._stored}
        self._indexes: dict[tuple[str, ...], dict[str, list[Summary]]] = {}

    def find(self, job: str, run: Identity, unused: Values) -> Summary:
        """Return the stored summary of a run, or a new empty summary if it has none.

        `unused` holds the settings that have no effect on the run. The comparison ignores them.
        """
        used = {key: value for key, value in run.settings.items() if key not in unused}
        candidates = self._index(job, tuple(used))[fingerprint(list(used.values()))]
        matches = [summary for summary in candidates if _has_inputs(summary, run.inputs)]
        if len({s.inputs.get("data") for s in matches}) > 1:
            raise InputError(
                f"{self._out} has these runs on several datasets; choose one with --data"
            )
        if not matches:
            path = self._study_folder / f"{self._new_name(job, run, unused)}.json"
            candidates.append(Summary(self._out, path, job, run.settings, run.inputs))
            return candidates[-1]
        best_match = max(matches, key=lambda summary: len(summary.inputs))
        inputs = best_match.inputs | run.inputs
        return replace(best_match, inputs=inputs, has_unsaved_inputs=inputs != best_match.inputs)

    def _index(self, job: str, keys: tuple[str, ...]) -> dict[str, list[Summary]]:
        """Return the job's summaries, grouped by the fingerprint of their values for `keys`."""
        if (job, *keys) not in self._indexes:
            index = self._indexes[job, *keys] = defaultdict(list)
            for summary in self._stored:
                if summary.job == job:
                    index[fingerprint([summary.settings.get(key) for key in keys])].append(summary)
        return self._indexes[job, *keys]

    def _new_name(self, job: str, run: Identity, unused: Values) -> str:
        """Name a run with no summary. A run that an older wayword began keeps its old name."""
        unused_values = {
            k: v for k, v in unused.items() if v is not None and run.settings[k] is not None
        }
        old_inputs, source = run.inputs, run.inputs.get(SOURCE)
        for added in _ADDED_INPUTS:
            old_inputs = {key: digest for key, digest in old_inputs.items() if key not in added}
            for old_settings in run.settings, run.settings | unused_values:
                old_name = _name(job, run.name_parts, old_settings, old_inputs)
                old_folder = RunFolder(self._out / "runs" / old_name)
                if not old_folder.config_file.is_file() or old_name in self._names:
                    continue
                if old_folder.config().record("data").fields.get(SOURCE, source) == source:
                    return old_name
        return _name(job, run.name_parts, run.settings, run.inputs)


def _has_inputs(summary: Summary, inputs: dict[str, str]) -> bool:
    """Return whether the summary has these input fingerprints.

    A fingerprint is ignored if an older summary did not record it, or if it needs a folder of
    data or a model that is not there.
    """
    ignored = {"task"}.union(*_ADDED_INPUTS) - set(summary.inputs)
    ignored |= {"text_models"} - set(inputs)
    if "data" not in inputs:
        ignored |= set(_FROM_DATA) - set(inputs)
    return all(summary.inputs.get(k) == inputs.get(k) for k in {*inputs, *summary.inputs} - ignored)


def _name(job: str, name_parts: list[object], settings: Values, inputs: dict[str, str]) -> str:
    """Return a run's name: some readable words, its seed, and a short fingerprint.

    A setting from a later release is left out of the fingerprint if its value reproduces the older
    behaviour. Adding a setting to wayword therefore does not rename existing runs.
    """
    former = former_values(job)
    name = "-".join(str(word) for word in [*name_parts, f"seed{settings['seed']}"] if word)
    hashed_settings = {
        k: v for k, v in settings.items() if k not in former or v not in (None, former[k])
    }
    slug = re.sub("[^a-z0-9]+", "-", name.lower())[:80]
    return f"{slug}-{fingerprint(hashed_settings, inputs)[:6]}"
