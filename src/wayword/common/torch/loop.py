"""The loop of every trainer: resume, update, show progress, and save when due or when stopped."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Protocol

from torch import nn
from torch.optim import Optimizer

from wayword.common.errors import require
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.interrupts import held_signals
from wayword.common.runs.loggers import Callback, Loggers
from wayword.common.runs.progress import note, progress
from wayword.common.torch import checkpoint as store
from wayword.common.torch.checkpoint import Checkpoint

CHECKPOINT_SECONDS = 10.0


class Trainer(Protocol):
    """A run, as the loop sees it. Its next update depends only on what a checkpoint holds.

    Attributes:
        unit: What `done` counts, such as `update`.
    """

    unit: str

    @property
    def done(self) -> int:
        """The work so far."""

    def advance(self) -> tuple[str, Mapping[str, float] | None]:
        """Take one update, and return a few words on it, and a row of metrics if one is due."""

    def parts(self) -> Mapping[str, nn.Module | Optimizer]:
        """The models and the optimisers, each by the name of its group in a checkpoint."""

    def save_rest(self) -> Checkpoint:
        """Whatever else it needs to go on."""

    def load_rest(self, saved: Checkpoint) -> None:
        """Undo `save_rest`. The parts have been restored."""

    def metrics(self) -> Sequence[Mapping[str, float]]:
        """The series so far."""


class Loop:
    """Made when a run is asked for, so that its time includes the preparation.

    Args:
        folder: Where the run is saved.
        checkpoint_seconds: Between checkpoints, or `None` for the trainer's default.
        tensorboard: Whether to write the metrics to the run's `tensorboard` folder too.
        callback: A user's logger, which gets each row of metrics.

    Attributes:
        seconds: Those that the run had taken in all, at its latest checkpoint.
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
        self._folder, self._every = folder, checkpoint_seconds
        self._loggers = Loggers(folder.path / "tensorboard" if tensorboard else None, callback)
        self._began, self.seconds = time.monotonic(), 0.0

    def resume(self, trainer: Trainer) -> None:
        """Bring a new trainer to where the folder's checkpoint is, if there is one."""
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
        """Update until the work is done.

        Args:
            trainer: What is updated.
            title: Of the progress bar.
            total: The value of `trainer.done` at which to end.
            default_seconds: Between checkpoints.
        """
        every = default_seconds if self._every is None else self._every
        # Saving after the first update finds a full disk before any time is lost.
        earlier, due_at = self.seconds, 0.0
        with progress(title, total, trainer.done) as report, closing(self._loggers):
            while trainer.done < total:
                with held_signals() as interrupted:
                    status, row = trainer.advance()
                    if time.monotonic() >= due_at or interrupted or trainer.done == total:
                        self.seconds = earlier + time.monotonic() - self._began
                        self._save(trainer)
                        due_at = time.monotonic() + every
                    if row:
                        self._loggers.add(row, trainer.done)
                report(trainer.done, status)

    def _save(self, trainer: Trainer) -> None:
        rest = trainer.save_rest()
        groups = store.tensors_of(trainer.parts())
        whole = Checkpoint(groups | rest.groups, rest.state | {"seconds": self.seconds})
        # Metrics go first: the checkpoint holds them too, so a kill between the two loses nothing.
        self._folder.write_metrics(trainer.metrics())
        store.save_checkpoint(self._folder.checkpoint_file, whole)
