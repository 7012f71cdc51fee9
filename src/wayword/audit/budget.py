"""An audit's budget: a number of reward calls, with a time limit as a safeguard.

Each part of an audit runs in a `with` block that may use only a *share* of the budget.
"""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

_MIN_CALL_SECONDS = 3e-5  # The audit's own overhead for one step, however fast the environment is.

_OVERDRAFT = 5
"""To finish its evaluation, an audit may make up to this many times the calls that the user set."""


class BudgetSpent(Exception):
    """Raised when the current `with` block has used up its share of the budget."""


class TimeOverrun(BaseException):
    """The time limit has passed. This is a `BaseException`, so that user code does not catch it."""


class Mark(NamedTuple):
    """A deadline, which passes when the call count reaches `calls` or the clock reaches `time`."""

    calls: float
    time: float


class Budget:
    """Counts the calls of the reward, and gives each part of an audit its share of them.

    Only the calls decide what an audit does, so its report does not depend on the machine's load.
    The seconds are shared out in the same way, and matter only if they run out first. A `with`
    block ends silently when its share runs out.

    Attributes:
        call_seconds: The time that a typical call takes, once that has been measured.
        is_out_of_time: Whether any share has ended because its seconds ran out.
        show_progress: A function that is called about once a second.
    """

    def __init__(self, seconds: float | None, calls: int | None) -> None:
        self._began, self._is_given = time.monotonic(), calls is not None
        self._whole = self._share = Mark(calls or math.inf, self._began + (seconds or math.inf))
        self._ceiling = _OVERDRAFT * (calls or math.inf)
        self.calls, self.call_seconds, self.is_out_of_time = 0, 0.0, False
        self.show_progress: Callable[[], object] = lambda: None
        self._shown_at = self._began

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def limit(self) -> int | None:
        """The total number of calls allowed, or `None` until the user or an optimiser sets it."""
        return None if self._whole.calls == math.inf else int(self._whole.calls)

    @property
    def seconds_left(self) -> float:
        return self._share.time - time.monotonic()

    @property
    def calls_left(self) -> float:
        """The calls left in the current share, capped by how many fit into its remaining time."""
        in_time = self.seconds_left / max(self.call_seconds, _MIN_CALL_SECONDS)
        return max(min(self._share.calls - self.calls, in_time), 0)

    def allow(self, calls: int) -> None:
        """Set the budget to `calls` more calls from now, unless the user has set a budget."""
        if not self._is_given:
            self._whole = self._share = Mark(self.calls + calls, self._whole.time)

    def mark(self, fraction: float) -> Mark:
        """Return the point at which `fraction` of what is left of the current share is used up."""
        calls = self.calls + fraction * max(self._share.calls - self.calls, 0)
        return Mark(calls, time.monotonic() + fraction * self.seconds_left)

    def is_exhausted(self, mark: Mark | None = None) -> bool:
        """Return whether a mark has been passed. The default is the end of the whole budget."""
        calls, end = mark or self._whole
        if self.calls >= calls:
            return True
        if (now := time.monotonic()) > self._shown_at + 1:
            self._shown_at = now
            self.show_progress()
        self.is_out_of_time |= now >= end
        return now >= end

    def charge(self, calls: int = 1) -> None:
        """Count some calls, or raise `BudgetSpent` if the current share has run out."""
        if self.is_exhausted(self._share):
            raise BudgetSpent
        self.calls += calls

    def raise_if_spent(self) -> None:
        """Raise `BudgetSpent` if the current share has run out, during work that makes no calls."""
        self.charge(0)

    def share(self, fraction: float) -> AbstractContextManager[None]:
        """Limit a `with` block to a fraction of what is left of the enclosing share."""
        return self._until(self.mark(fraction))

    def allow_extra_calls(self, time_share: float = 1.0) -> AbstractContextManager[None]:
        """Give a `with` block a share of the audit's remaining time, and any calls it needs.

        This is for work that the verdict cannot do without. The total number of calls still cannot
        exceed `_OVERDRAFT` times the user's limit.
        """
        return self.within(time_share * (self._whole.time - time.monotonic()))

    def within(self, seconds: float, calls: float = math.inf) -> AbstractContextManager[None]:
        """Limit a `with` block to these seconds and calls, regardless of the enclosing share.

        The total number of calls still cannot exceed `_OVERDRAFT` times the user's limit.
        """
        return self._until(Mark(min(self.calls + calls, self._ceiling), time.monotonic() + seconds))

    @contextmanager
    def _until(self, end: Mark) -> Iterator[None]:
        outer, self._share = self._share, end
        try:
            with suppress(BudgetSpent):
                yield
        finally:
            self._share = outer


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raise `TimeOverrun` in the block after some seconds, even inside a step that never returns.

    Only the main thread can be interrupted. Other threads check the budget between steps.
    """
    old_handler = signal.getsignal(signal.SIGINT)
    if old_handler is None or threading.current_thread() != threading.main_thread():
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
        raise TimeOverrun if is_due.is_set() else KeyboardInterrupt

    timer = threading.Timer(seconds, interrupt)
    signal.signal(signal.SIGINT, handle)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, old_handler)
