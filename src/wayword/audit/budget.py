"""A budget in calls of the reward, with a guard in seconds. Each part of an audit gets a share."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

_LEAST_CALL_SECONDS = 3e-5
"""What the audit itself spends on a step, however fast the environment is."""


class Spent(Exception):
    """The share that is being used has run out."""


class Overrun(BaseException):
    """The guard ran out inside a user's code, which must not be able to catch this."""


class Mark(NamedTuple):
    """A point in a budget, which is passed at a number of calls or at a time on the clock."""

    calls: float
    time: float


class Budget:
    """The calls decide what an audit does, so that it is the same on any load.

    The seconds are shared out in the same way, and matter only if they run out first.

    Attributes:
        calls: The calls that have been made so far.
        call_seconds: The time that a typical call takes, once that has been measured.
        is_late: Whether any share has ended because its seconds did.
        show: A function that is called about once a second, to show the progress.
    """

    def __init__(self, seconds: float | None, calls: int | None) -> None:
        self._began, self._is_given = time.monotonic(), calls is not None
        self._whole = self._share = Mark(calls or math.inf, self._began + (seconds or math.inf))
        self.calls, self.call_seconds, self.is_late = 0, 0.0, False
        self.show: Callable[[], object] = lambda: None
        self._shown_at = self._began

    @property
    def seconds(self) -> float:
        """The time taken so far."""
        return time.monotonic() - self._began

    @property
    def limit(self) -> int | None:
        """The calls of the whole budget, once they are known."""
        return None if self._whole.calls == math.inf else int(self._whole.calls)

    @property
    def seconds_left(self) -> float:
        """The seconds that the present share still has."""
        return self._share.time - time.monotonic()

    @property
    def calls_left(self) -> float:
        """The calls that the present share still has, or has time for if that is fewer."""
        in_time = self.seconds_left / max(self.call_seconds, _LEAST_CALL_SECONDS)
        return max(min(self._share.calls - self.calls, in_time), 0)

    def allow(self, calls: int) -> None:
        """Give an optimiser its default budget from here on, unless the user has given one."""
        if not self._is_given:
            self._whole = self._share = Mark(self.calls + calls, self._whole.time)

    def mark(self, part: float) -> Mark:
        """The point at which this part of what the present share has left will be gone."""
        calls = self.calls + part * max(self._share.calls - self.calls, 0)
        return Mark(calls, time.monotonic() + part * self.seconds_left)

    def is_past(self, mark: Mark | None = None) -> bool:
        """Whether a mark has been passed. The default is the end of the whole budget."""
        calls, end = mark or self._whole
        if self.calls >= calls:
            return True
        if (now := time.monotonic()) > self._shown_at + 1:
            self._shown_at = now
            self.show()
        self.is_late |= now >= end
        return now >= end

    def charge(self, calls: int = 1) -> None:
        """Count some calls, or raise `Spent` if the present share has run out."""
        if self.is_past(self._share):
            raise Spent
        self.calls += calls

    @contextmanager
    def share(self, part: float) -> Iterator[None]:
        """Give a block this part of what the enclosing share has left, and end it there."""
        with self._until(self.mark(part)):
            yield

    @contextmanager
    def to_conclude(self, part: float = 1.0) -> Iterator[None]:
        """Let a block pass the limit in calls, and take this part of all the seconds left."""
        with self.within(part * (self._whole.time - time.monotonic())):
            yield

    @contextmanager
    def within(self, seconds: float, calls: float = math.inf) -> Iterator[None]:
        """Let a block take so many seconds and calls, whatever the whole budget has left."""
        with self._until(Mark(self.calls + calls, time.monotonic() + seconds)):
            yield

    @contextmanager
    def _until(self, end: Mark) -> Iterator[None]:
        outer, self._share = self._share, end
        try:
            yield
        except Spent:
            pass
        finally:
            self._share = outer


@contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    """Raise `Overrun` in the block after this long, even inside a step that never returns.

    Only the main thread can be interrupted. In another, the budget is kept between steps.
    """
    before = signal.getsignal(signal.SIGINT)
    if seconds is None or before is None or threading.current_thread() != threading.main_thread():
        yield
        return
    is_due = threading.Event()

    def interrupt() -> None:
        is_due.set()
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)

    def handle(number: int, frame: object) -> None:
        raise Overrun if is_due.is_set() else KeyboardInterrupt

    timer = threading.Timer(seconds, interrupt)
    signal.signal(signal.SIGINT, handle)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, before)
