"""Call a user's function, plain or `async`, with a timeout."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any

_EVENT_LOOP_LOCK = threading.Lock()


def call_with_timeout(call: Callable[[], Any], seconds: float) -> Future[Any] | None:
    """Return a finished future with a call's result or exception, or `None` on a timeout.

    The call runs in a daemon thread, because a hung call in a thread pool would keep Python from
    exiting. If the call returns an awaitable, that is awaited, and is cancelled on a timeout.
    """
    deadline, outcome = time.monotonic() + seconds, Future[Any]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], seconds).done:
        return None
    if outcome.exception() is None and inspect.isawaitable(outcome.result()):
        return _await_within(outcome.result(), deadline - time.monotonic())
    return outcome


def _await_within(awaitable: Awaitable[Any], seconds: float) -> Future[Any] | None:
    outcome = Future[Any]()

    async def run() -> None:
        try:
            outcome.set_result(await awaitable)
        except BaseException as error:  # An uncaught `SystemExit` would stop the event loop.
            outcome.set_exception(error)

    with _EVENT_LOOP_LOCK:
        task = asyncio.run_coroutine_threadsafe(run(), _event_loop())
    if wait([outcome], seconds).done:
        return outcome
    task.cancel()
    return None


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop that all calls share. An async HTTP client is tied to one loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
