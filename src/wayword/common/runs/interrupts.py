"""Let a run finish its update and save before Ctrl-C, or a scheduler's SIGTERM, takes effect."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Delay SIGINT and SIGTERM until the block ends, and yield the list of delayed signals.

    A second signal is not delayed, so a user can still interrupt a slow update.
    """
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {s: signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM) if is_main}
    # Leave alone a signal that is ignored, as in a background job, or handled outside Python.
    handlers = {
        s: handler for s, handler in handlers.items() if handler not in (signal.SIG_IGN, None)
    }

    def restore() -> None:
        for signum, handler in handlers.items():
            signal.signal(signum, handler)

    def defer(signum: int, frame: object) -> None:
        received.append(signum)
        restore()

    for signum in handlers:
        signal.signal(signum, defer)
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
