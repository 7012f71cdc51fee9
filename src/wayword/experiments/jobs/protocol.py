"""What `train`, `load`, studies and reports may ask of a kind of job."""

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

LOSS: list[Values] = [{"heading": "Loss", "values": ["summary.loss"], "digits": 3}]


@dataclass(frozen=True)
class Choices:
    """What a user may say of a run's evaluation. `None` is the run's own, or the default."""

    split: str | None = None
    data: Path | None = None


@dataclass(frozen=True)
class NoEvaluation:
    """The settings of an evaluation that has none."""


class Job(Protocol):
    """One kind of run. All but `name`, `settings` and `train` have defaults.

    Attributes:
        name: As a study file and a run's config have it.
        settings: The dataclass of a run's settings, which has a `seed`.
        evaluation: That of an evaluation's.
        evaluations: Those of a study file that gives none.
        paths: The settings that may name a file or a folder.
        folders: Those of them that name a folder.
        names: For some of them, values that stay names even if a file has them too.
        data: The one that `--data` sets, or nothing.
        needs: A setting, and the job whose name it may have as its value. A study then first
            trains that job, from its file's table of that name.
        controls: The untrained controls whose scores an evaluation gives too.
        evaluation_files: The settings of an evaluation that may name a file.
    """

    name: ClassVar[str]
    settings: ClassVar[type]
    evaluation: ClassVar[type] = NoEvaluation
    evaluations: ClassVar[list[Values]] = []
    paths: ClassVar[tuple[str, ...]] = ()
    folders: ClassVar[tuple[str, ...]] = ()
    names: ClassVar[Mapping[str, Collection[str]]] = {}
    data: ClassVar[str] = ""
    needs: ClassVar[tuple[str, str] | None] = None
    controls: ClassVar[tuple[str, ...]] = ()
    evaluation_files: ClassVar[tuple[str, ...]] = ()

    def train(self, settings: Any, out: str | PathLike[str], **options: Any) -> Values:
        """Train or resume a run, and return its summary, which has a `weights_sha256`.

        The options are those of `wayword.train`.
        """

    def load(self, run: str | PathLike[str], device: str | None, **options: Any) -> Any:
        """Open a run's agent."""
        raise InputError(f"{run}: a {self.name} run has no agent")

    def section(self, folder: RunFolder, choices: Choices) -> list[Block]:
        """What a finished run's section of the page shows, above its summary and its settings."""
        return []

    def file_section(self, file: Path, choices: Choices) -> list[Block]:
        """What the page shows of a file of predictions, which any program may have written."""
        raise InputError(f"{file}: {self.name} has no files of predictions")

    def curve(self, measures: Values) -> tuple[str, str]:
        """The two keys of its metrics that are plotted, given its summary or a row of them."""
        return "update", "loss"

    def columns(self, last: Evaluation | None) -> list[Values]:
        """Those of a study file that gives none, given its last evaluation."""
        return LOSS

    def control_path(self, path: str, control: str) -> str | None:
        """Where one of `controls` has its own value of what a column's path leads to."""
        return None

    def uses_weights(self, evaluation: Values) -> bool:
        """Whether an evaluation needs the trained run."""
        return True

    def leading_columns(self, training: Values) -> list[Column]:
        """Any that a run's summary shows to be needed before those."""
        return []

    def is_unreached(self, path: str, training: Values) -> bool:
        """Whether `None` at a path means that the run never got there, and not that it cannot."""
        return False

    def unused(self, given: Values) -> Unused:
        """The settings that have no effect on a run."""
        return {}

    def identify(self, given: Values) -> Identity:
        """Check a run that is given only settings which it uses."""
        return Identity(to_json(self.settings(**given)), {}, [self.name])

    def measured_on(self, given: Values, evaluation: Values) -> str:
        """A fingerprint of what an evaluation reads beyond the run's inputs, where it has one."""
        return ""

    def is_outdated(self, result: Values) -> bool:
        """Whether a stored evaluation was made by a rule that has since changed."""
        return False

    def evaluate(self, run: Path, given: Values, evaluation: Values) -> Values:
        """Measure a finished run."""
        return {}
