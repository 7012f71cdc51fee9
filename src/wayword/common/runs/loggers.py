"""Send a run's metrics to TensorBoard and to a user's callback."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wayword.common.errors import require
from wayword.common.plugins import import_extra

Callback = Callable[[dict[str, float]], object]


class Loggers:
    """Pass each row of metrics to TensorBoard (if `folder` is given) and to a user's `callback`."""

    def __init__(self, folder: Path | None, callback: Callback | None) -> None:
        require(
            callback is None or callable(callback),
            f"callback must be a function of one dictionary of metrics, not {callback!r}",
        )
        self._folder, self._callback = folder, callback
        self._tensorboard = (
            import_extra("torch.utils.tensorboard", "tensorboard") if folder else None
        )
        self._writer: Any = None

    def add(self, row: Mapping[str, float | None], step: int) -> None:
        """Log a row of metrics at this step or update, leaving out values of `None`."""
        metrics = {name: value for name, value in row.items() if value is not None}
        if self._tensorboard is not None:
            # `purge_step` hides what a killed run wrote after its last checkpoint.
            self._writer = self._writer or self._tensorboard.SummaryWriter(
                str(self._folder), purge_step=step
            )
            for name, value in metrics.items():
                self._writer.add_scalar(name, value, step)
        if self._callback is not None:
            self._callback(metrics)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
