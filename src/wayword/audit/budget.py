"""A budget in seconds, calls of the reward or both, of which each part gets a share."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Spent(Exception):
    """The share that is being used has run out."""


class Budget:
    """Outside any `share` nothing is refused, but everything is counted.

    Attributes:
        calls: Made so far.
    """

    def __init__(self, seconds: float | None, calls: int | None) -> None:
        self._seconds, self._calls = seconds or math.inf, calls or math.inf
        self._began, self.calls = time.monotonic(), 0
        self._limits: list[float] = []

    @property
    def seconds(self) -> float:
        """Taken so far."""
        return time.monotonic() - self._began

    @property
    def used(self) -> float:
        """The part of the whole budget that is gone."""
        return max(self.seconds / self._seconds, self.calls / self._calls)

    def charge(self) -> None:
        """Count one call, or raise `Spent`."""
        if self._limits and self.used >= self._limits[-1]:
            raise Spent
        self.calls += 1

    @contextmanager
    def overdrawn(self) -> Iterator[None]:
        """Refuse nothing in a block, which only plays one episode to its end."""
        limits, self._limits = self._limits, []
        try:
            yield
        finally:
            self._limits = limits

    @contextmanager
    def share(self, part: float, of_all: bool = False) -> Iterator[None]:
        """Give a block this part of what the enclosing share has left, and end it there.

        With `of_all` it is a part of the outermost share, for work that may decide the verdict.
        """
        used, end = self.used, self._limits[0 if of_all else -1] if self._limits else 1.0
        self._limits.append(min(used + part * (end - used), end))
        try:
            yield
        except Spent:
            pass
        finally:
            self._limits.pop()
