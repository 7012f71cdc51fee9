"""The interface through which `train`, `load`, studies and reports use a kind of training.

A *job* is one kind of training: navigation, shaping or matcher. A *study* is a grid of runs of one
job. A result is addressed by a dotted *path*, such as `summary.auc`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Protocol

from wayword.common.errors import InputError
from wayword.common.pages.page import Block
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.settings import Unused, to_json
from wayword.experiments.catalogue import Identity
from wayword.experiments.layout import Column, Evaluation
from wayword.experiments.summaries import Values

LOSS_COLUMNS: list[Values] = [{"heading": "Loss", "values": ["summary.loss"], "digits": 3}]
"""The default columns of a study's table: the final training loss."""


@dataclass(frozen=True)
class ReportOptions:
    """The `--split` and `--data` of a report. `None` means the run's own value, or the default."""

    split: str | None = None
    data: Path | None = None


@dataclass(frozen=True)
class NoEvaluation:
    """The empty settings class, for a job whose evaluation takes no settings."""


class Job(Protocol):
    """A kind of training run. A job must define `name`, `settings` and `train`.

    Methods that take `given` receive a run's settings as the study gives them, as JSON values.

    Attributes:
        name: The job's name in a study file and in a run's config.
        settings: The dataclass of a run's settings, which must have a `seed`.
        evaluation_settings: The dataclass of an evaluation's settings.
        default_evaluations: The evaluations of a study file that lists none.
        path_settings: The settings that may name a file or a folder.
        folder_settings: The `path_settings` that name a folder.
        built_in_names: For each path setting, the values that are never treated as paths.
        data_setting: The setting that `--data` sets, or "" if the job takes no `--data`.
        prerequisite: A pair `(setting, other job)`. With `("reward", "matcher")`, a study that sets
            `reward = "matcher"` first trains a matcher from its `[matcher]` table.
        controls: The names of the untrained baseline policies that an evaluation also scores.
        evaluation_files: The settings of an evaluation that may name a file.
    """

    name: ClassVar[str]
    settings: ClassVar[type]
    evaluation_settings: ClassVar[type] = NoEvaluation
    default_evaluations: ClassVar[list[Values]] = []
    path_settings: ClassVar[tuple[str, ...]] = ()
    folder_settings: ClassVar[tuple[str, ...]] = ()
    built_in_names: ClassVar[Mapping[str, Collection[str]]] = {}
    data_setting: ClassVar[str] = ""
    prerequisite: ClassVar[tuple[str, str] | None] = None
    controls: ClassVar[tuple[str, ...]] = ()
    evaluation_files: ClassVar[tuple[str, ...]] = ()

    def train(self, settings: Any, out: str | PathLike[str], **options: Any) -> Values:
        """Train or resume a run, and return its summary, which must have a `weights_sha256`.

        `options` holds the keyword arguments of `wayword.train`.
        """

    def load(self, run: str | PathLike[str], device: str | None, **options: Any) -> Any:
        """Load a run's trained agent."""
        raise InputError(f"{run}: a {self.name} run has no agent")

    def section(self, folder: RunFolder, options: ReportOptions) -> list[Block]:
        """Return the blocks that a report shows for a finished run, above its summary."""
        return []

    def file_section(self, file: Path, options: ReportOptions) -> list[Block]:
        """Return the blocks that a report shows for a file of predictions from any program."""
        raise InputError(f"{file}: {self.name} has no files of predictions")

    def curve_keys(self, metrics: Values) -> tuple[str, str]:
        """Return the x and y keys of the learning curve, given a summary or a row of metrics."""
        return "update", "loss"

    def default_columns(self, last_evaluation: Evaluation | None) -> list[Values]:
        """Return the columns of a study's table, if the study file lists none."""
        return LOSS_COLUMNS

    def control_path(self, path: str, control: str) -> str | None:
        """Return the path of the same score for the policy `control`, or `None` if it has none."""
        return None

    def uses_weights(self, evaluation: Values) -> bool:
        """Return whether an evaluation needs the run's trained weights."""
        return True

    def leading_columns(self, training: Values) -> list[Column]:
        """Return any columns to put before the default ones, given a run's training summary."""
        return []

    def is_unreached(self, path: str, training: Values) -> bool:
        """Return whether `None` at `path` means that an event, such as a win, never happened."""
        return False

    def unused(self, given: Values) -> Unused:
        """Return the settings that have no effect on a run, each with the reason."""
        return {}

    def identify(self, given: Values) -> Identity:
        """Validate a run's settings, and return the settings and input hashes that identify it.

        The settings that have no effect have already been removed from `given`.
        """
        return Identity(to_json(self.settings(**given)), {}, [self.name])

    def evaluation_fingerprint(self, given: Values, evaluation: Values) -> str:
        """Return a hash of the extra inputs of an evaluation, or an empty string if it has none."""
        return ""

    def evaluate(self, run: Path, given: Values, evaluation: Values) -> Values:
        """Evaluate the finished run in the folder `run`, and return the result as JSON values."""
        return {}
