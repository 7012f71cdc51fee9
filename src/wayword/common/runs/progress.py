"""Show progress on standard error: as a bar on a terminal, and otherwise as plain lines."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from wayword.common.errors import printable

Report = Callable[[int, str], None]
"""A function that takes the amount of work done and a short status, such as the loss."""

_SECONDS_BETWEEN_LINES = 10.0


def note(message: str) -> None:
    """Print a message on standard error, with control characters escaped."""
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Report]:
    """Show progress from `done` towards `total`, and yield the function that updates it."""
    if not sys.stderr.isatty():
        yield _line_reporter(title, total, done)
        return

    from rich import progress as bar  # Slow to import, and scoring never needs it.
    from rich.console import Console

    columns = (
        bar.TextColumn("{task.description}", markup=False),
        bar.BarColumn(),
        bar.MofNCompleteColumn(),
        bar.TimeRemainingColumn(elapsed_when_finished=True),
        bar.TextColumn("{task.fields[status]}", markup=False),
    )
    with bar.Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as display:
        task = display.add_task(printable(title), total=total, completed=done, status="")
        yield lambda completed, status: display.update(task, completed=completed, status=status)


def _line_reporter(title: str, total: int, done: int) -> Report:
    began = last_line = time.monotonic()

    def report(completed: int, status: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        if completed > done and (completed == total or now - last_line >= _SECONDS_BETWEEN_LINES):
            left = timedelta(
                seconds=round((now - began) * (total - completed) / (completed - done))
            )
            note(f"{title}: {completed}/{total}, {status}, {left} left")
            last_line = now

    return report
