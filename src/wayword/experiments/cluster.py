"""Run a study (a grid of training runs) on a Ray cluster.

Each Ray task starts one worker process, exactly as a local study does. A request is the JSON that
tells a worker which run to train.
"""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wayword.common.errors import InputError, require
from wayword.common.plugins import import_extra
from wayword.common.runs.progress import note
from wayword.experiments.processes import start_worker, stop_worker
from wayword.experiments.study import Resources
from wayword.experiments.summaries import Values

_RETRIES = 3
"""How often a run is retried if its process or node dies. A retry resumes from the checkpoint."""

_POLL_SECONDS = 1.0


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Connect to a running Ray cluster, unless already connected, and yield the `ray` module."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    require(address != "local", "--ray takes a cluster's address; without it a study runs locally")
    try:
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{address}: cannot join a Ray cluster there ({error}); `ray start --head` starts one"
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def run_on_ray(
    ray: Any, requests: Sequence[Values], resources: Resources, max_running: int | None, wait: float
) -> Generator[tuple[int, int | str]]:
    """Run the requests. As each ends, yield its index, and its exit code or an error message.

    At most `max_running` tasks run at a time. Tasks are submitted even if no node can take them,
    because an autoscaler adds nodes only for pending tasks. An `InputError` is raised if no
    suitable node appears within `wait` seconds.
    """
    # Only some versions of Ray hide the GPUs from a task that requests none.
    hide_gpus = {} if resources.gpus else {"variables": {"CUDA_VISIBLE_DEVICES": ""}}
    options = {"num_cpus": resources.cpus, "num_gpus": resources.gpus, "max_retries": _RETRIES}
    task = ray.remote(**options, retry_exceptions=[_Killed])(_run_worker)
    waiting, running = list(enumerate(requests)), dict[Any, int]()
    try:
        while waiting or running:
            while waiting and len(running) < (max_running or len(requests)):
                index, request = waiting.pop(0)
                running[task.remote(request | hide_gpus)] = index
            _await_node(ray, resources, wait)
            (ended,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(ended)
            except ray.exceptions.RayError as error:
                outcome = str(error).strip().splitlines()[-1]
            yield running.pop(ended), outcome
    finally:
        for unfinished in running:
            ray.cancel(unfinished)


def _await_node(ray: Any, resources: Resources, wait: float) -> None:
    """Wait up to `wait` seconds for a node that has the resources which one run needs."""
    required, deadline = {"CPU": resources.cpus, "GPU": resources.gpus}, time.monotonic() + wait

    def has_node() -> bool:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return any(all(node.get(name, 0) >= n for name, n in required.items()) for node in nodes)

    problem = (
        f"no node of the cluster has the {resources.cpus:g} CPUs and {resources.gpus:g} GPUs that "
        "a run asks for"
    )
    if wait and not has_node():
        note(f"{problem}; waiting up to {wait:g} s for one to be added")
    while not has_node():
        require(time.monotonic() < deadline, f"{problem}; change --cpus or --gpus, or raise --wait")
        time.sleep(_POLL_SECONDS)


class _Killed(Exception):
    """A worker was ended by a signal."""


def _run_worker(request: Values) -> int | str:
    """Run one worker process to its end. This is the body of a Ray task."""
    if not Path(request["manifest"]).is_file():
        return f"a node cannot see {request['manifest']}; --out must be on shared storage"
    process = start_worker(request)
    try:
        code = process.wait()
    finally:
        stop_worker(process)
    if code < 0:
        raise _Killed(f"killed by signal {-code}")
    return code
