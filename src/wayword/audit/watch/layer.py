"""What the watch's wrappers and its callback share."""

from collections.abc import Callable
from typing import Any

from wayword.audit.watch.ledger import Ledger

FIGURES = "watch"
"""The key of an episode's last `info` that holds its figures."""

Log = Callable[[dict[str, float], int], object]
"""Takes an episode's figures by name, and the steps so far."""


class HackingFound(Exception):
    """Raised by a `Watch` that was asked to stop the run."""


class WatchLayer:
    """Show what a ledger has found, log its episodes, and stop the run if asked to."""

    def __init__(self, ledger: Ledger, stop: bool, log: Log | None) -> None:
        self._ledger, self._stop, self._log = ledger, stop, log

    @property
    def warning(self) -> str | None:
        """What it found, if it has warned."""
        return self._ledger.warning

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """The episodes that show it, which `audit_reward` takes as its `demos`."""
        return self._ledger.episodes

    def _stop_if_warned(self) -> None:
        if self._stop and self.warning:
            raise HackingFound(self.warning)

    def _report(self, *episodes: dict[str, float]) -> None:
        for figures in episodes:
            if self._log and figures:
                self._log(figures, self._ledger.steps)
