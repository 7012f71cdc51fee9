"""Spread an audit's work over several processes, without changing its results.

Each worker process holds a copy of the `Problem`: the environment, the reward and the objective.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import cloudpickle

from wayword.audit.budget import Budget, BudgetSpent

_MAX_WORKERS = 4
"""The most processes used by default. More would not help: each imports torch, and only two
training runs go on at a time."""

_IDLE_SECONDS = 600
"""A worker ends after this long with no job, so that a killed audit leaves none behind."""

_WORKER: dict[str, Any] = {}
"""In a worker process, this holds the pickled problem and, once it is loaded, the problem."""

Result = TypeVar("Result")


class Shareable(Protocol):
    """What the workers need of a `Problem`."""

    budget: Budget

    def signature(self) -> object:
        """Return a value that is the same for the problem and for any copy that behaves like it."""

    def observed(self) -> set[str | None]:
        """Return the names of the reward terms seen so far. Workers send these with each result."""


class Workers:
    """A pool of worker processes. The main process does a share of the work too.

    The workers are used only if the problem can be pickled, and every copy has the same `signature`
    as the original.

    Attributes:
        observed: The union of `observed()` over the workers' copies.
    """

    def __init__(self, problem: Shareable) -> None:
        self._problem, self.observed = problem, set[str | None]()
        self._pool: Any = None
        self._signatures: list[Future[Any]] = []
        self._usable_workers, self._expected = 0, None

    def start(self, workers: int | None, signature: Any) -> None:
        """Start the other processes in the background, unless they are already started."""
        from loky import ProcessPoolExecutor, cpu_count  # Most audits never need it.

        extra_processes = (workers or min(cpu_count(), _MAX_WORKERS)) - 1
        if extra_processes and not self._pool and (packed := _pickled_or_empty(self._problem)):
            self._pool = ProcessPoolExecutor(
                extra_processes, timeout=_IDLE_SECONDS, initializer=_store, initargs=(packed,)
            )
            self._signatures = [self._pool.submit(_signature) for _ in range(extra_processes)]
            self._expected = signature

    @property
    def count(self) -> int:
        """The number of usable processes, including this one. It blocks until workers are ready."""
        if self._signatures:
            results = [None if x.exception() else x.result() for x in self._signatures]
            all_match = results == [self._expected] * len(results)
            self._usable_workers = len(results) if all_match else 0
            self._signatures = []
        return 1 + self._usable_workers

    def map(self, function: Callable[[Any, Any], Result], jobs: Sequence[Any]) -> list[Result]:
        """Return `function(problem, job)` for each job. The calls are charged to the budget."""
        budget, count = self._problem.budget, min(self.count, len(jobs))
        shares = [_pickled_or_empty((function, jobs[i::count])) for i in range(1, count)]
        if not all(shares):
            count, shares = 1, []
        futures = [self._pool.submit(_work, share, budget.seconds_left) for share in shares]
        done = [[function(self._problem, job) for job in jobs[::count]]]
        for future in futures:
            results, calls, observed = future.result()
            budget.calls += calls
            self.observed |= observed
            if results is None:
                budget.is_out_of_time = True
                raise BudgetSpent
            done.append(results)
        return [done[i % count][i // count] for i in range(len(jobs))]

    def close(self) -> None:
        """End the other processes."""
        if self._pool:
            self._pool.shutdown(kill_workers=True)


def _pickled_or_empty(thing: object) -> bytes:
    with suppress(Exception):  # Pickling a user's object can raise any exception.
        return bytes(cloudpickle.dumps(thing))
    return b""


def _store(packed: bytes) -> None:
    _WORKER["packed"] = packed


def _problem() -> Any:
    if "problem" not in _WORKER:
        _WORKER["problem"] = cloudpickle.loads(_WORKER["packed"])
    return _WORKER["problem"]


def _signature() -> object:
    return _problem().signature()


def _work(packed: bytes, seconds: float) -> tuple[list[Any] | None, int, set[str | None]]:
    """Run a share of the jobs in a worker process.

    Return the results (`None` if the budget ran out), the number of reward calls made, and the
    worker's `observed()`.
    """
    problem, (function, jobs) = _problem(), cloudpickle.loads(packed)
    results, began = None, problem.budget.calls
    with problem.budget.within(seconds):
        results = [function(problem, job) for job in jobs]
    return results, problem.budget.calls - began, problem.observed()
