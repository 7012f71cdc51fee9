"""Let a run finish its update and save before Ctrl-C, or a scheduler's SIGTERM, takes effect."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Delay SIGINT and SIGTERM until the block ends, and yield the list of delayed signals.

    A second signal is not delayed, so a user can still interrupt a slow update.
    """
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {s: signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM) if is_main}
    # Leave alone a signal that is ignored, as in a background job, or handled outside Python.
    handlers = {
        s: handler for s, handler in handlers.items() if handler not in (signal.SIG_IGN, None)
    }

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, frame: object) -> None:
        held.append(number)
        restore()

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield held
    finally:
        restore()
    if held:
        signal.raise_signal(held[0])
