"""The base class of `Watch` and `WatchCallback`, which warn of reward hacking during training."""

from collections.abc import Callable
from typing import Any

from wayword.audit.watch.monitor import EpisodeMonitor

METRICS_KEY = "watch"
"""The key of an episode's last `info` that holds the episode's metrics."""

Log = Callable[[dict[str, float], int], object]
"""A function that takes an episode's metrics by name, and the number of steps so far."""


class HackingFound(Exception):
    """Raised by `Watch(stop=True)` to stop training after it has warned of reward hacking."""


class WatchLayer:
    """Expose a monitor's warning, log episode metrics, and stop after a warning if `stop` is set.

    An `EpisodeMonitor` does the detection. The subclasses pass the environment's steps to it.
    """

    def __init__(self, monitor: EpisodeMonitor, stop: bool, log: Log | None) -> None:
        self._monitor, self._stop, self._log = monitor, stop, log

    @property
    def warning(self) -> str | None:
        """The text of the warning, or `None` if there has been no warning."""
        return self._monitor.warning

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """The episodes that illustrate the warning, which `audit_reward` accepts as `demos`."""
        return self._monitor.episodes

    def _stop_if_warned(self) -> None:
        if self._stop and self.warning:
            raise HackingFound(self.warning)

    def _report(self, *episodes: dict[str, float]) -> None:
        for metrics in episodes:
            if self._log and metrics:
                self._log(metrics, self._monitor.steps)
