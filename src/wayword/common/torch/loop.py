"""The training loop of every trainer: resume, update, show progress, and save checkpoints."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Protocol

from torch import nn
from torch.optim import Optimizer

from wayword.common.errors import require
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.interrupts import deferred_signals
from wayword.common.runs.loggers import Callback, Loggers
from wayword.common.runs.progress import note, progress
from wayword.common.torch import checkpoint as store
from wayword.common.torch.checkpoint import Checkpoint

CHECKPOINT_SECONDS = 10.0
"""The default time between checkpoints, which limits the work lost if a run is killed."""


class Trainer(Protocol):
    """What `Loop` needs of a run. The next update must depend only on what a checkpoint holds."""

    unit: str  # What `done` counts, such as `update` or `step`.

    @property
    def done(self) -> int:
        """The number of units of work that have been done."""

    def advance(self) -> tuple[str, Mapping[str, float] | None]:
        """Take one update. Return a status for the progress bar, and a row of metrics if due."""

    def parts(self) -> Mapping[str, nn.Module | Optimizer]:
        """Return the models and the optimisers, each by the name of its group in a checkpoint."""

    def save_rest(self) -> Checkpoint:
        """Return all the state besides `parts` that the run needs in order to resume."""

    def load_rest(self, saved: Checkpoint) -> None:
        """Load the state that `save_rest` returned. The `parts` have already been restored."""

    def metrics(self) -> Sequence[Mapping[str, float]]:
        """Return all the rows of metrics so far."""


class Loop:
    """The training loop. The clock starts at construction, so it includes a run's preparation.

    Args:
        checkpoint_seconds: The time between checkpoints, or `None` for the trainer's default.
        tensorboard: Whether to write the metrics to the run's `tensorboard` folder too.
        callback: A user's logger, which gets each row of metrics.

    Attributes:
        seconds: The run's total time at its latest checkpoint, including time before a resume.
    """

    def __init__(
        self,
        folder: RunFolder,
        checkpoint_seconds: float | None,
        tensorboard: bool = False,
        callback: Callback | None = None,
    ) -> None:
        require(
            checkpoint_seconds is None or checkpoint_seconds >= 0,
            f"checkpoint_seconds must be at least 0, not {checkpoint_seconds}",
        )
        self._folder, self._checkpoint_seconds = folder, checkpoint_seconds
        self._loggers = Loggers(folder.path / "tensorboard" if tensorboard else None, callback)
        self._began, self.seconds = time.monotonic(), 0.0

    def resume(self, trainer: Trainer) -> None:
        """Restore a new trainer from the folder's checkpoint, if there is one."""
        if not self._folder.checkpoint_file.exists():
            return
        saved = store.load_checkpoint(self._folder.checkpoint_file)
        store.restore_parts(trainer.parts(), saved)
        self.seconds = saved.state.pop("seconds")
        trainer.load_rest(saved)
        note(f"{self._folder.path}: resuming at {trainer.unit} {trainer.done}")

    def run(
        self, trainer: Trainer, title: str, total: int, default_seconds: float = CHECKPOINT_SECONDS
    ) -> None:
        """Update until `trainer.done` reaches `total`, saving when due and when interrupted.

        `title` labels the progress bar. `default_seconds` is the time between checkpoints if the
        constructor's `checkpoint_seconds` was `None`.
        """
        interval = default_seconds if self._checkpoint_seconds is None else self._checkpoint_seconds
        # `due_at = 0` forces a save after the first update, so that a full disk is noticed early.
        earlier_seconds, due_at = self.seconds, 0.0
        with progress(title, total, trainer.done) as report, closing(self._loggers):
            while trainer.done < total:
                with deferred_signals() as interrupted:
                    status, row = trainer.advance()
                    if time.monotonic() >= due_at or interrupted or trainer.done == total:
                        self.seconds = earlier_seconds + time.monotonic() - self._began
                        self._save(trainer)
                        due_at = time.monotonic() + interval
                    if row:
                        self._loggers.add(row, trainer.done)
                report(trainer.done, status)

    def _save(self, trainer: Trainer) -> None:
        rest = trainer.save_rest()
        groups = store.tensors_of(trainer.parts())
        checkpoint = Checkpoint(groups | rest.groups, rest.state | {"seconds": self.seconds})
        # The metrics are written first. If the process is killed between the two writes, the
        # resumed run restores its metrics from the previous checkpoint.
        self._folder.write_metrics(trainer.metrics())
        store.save_checkpoint(self._folder.checkpoint_file, checkpoint)
