"""Run a study (a grid of training runs) on this machine, with a worker process for each run.

A request is the JSON that tells a worker which run to train.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from wayword.common.storage.atomic import writing
from wayword.experiments.summaries import Values

_POLL_SECONDS = 0.1

Process = subprocess.Popen[bytes]


def run_locally(requests: Sequence[Values], workers: int) -> Generator[tuple[int, int]]:
    """Run the requests, and yield the index and the exit code of each as it ends.

    Closing the generator stops the workers.
    """
    waiting, running = list(enumerate(requests)), dict[Process, int]()
    with ExitStack() as stack:
        while waiting or running:
            while waiting and len(running) < workers:
                index, request = waiting.pop(0)
                running[process := start_worker(request)] = index
                stack.callback(stop_worker, process)
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.poll() is not None]:
                stop_worker(process)
                yield running.pop(process), process.returncode


def start_worker(request: Values) -> Process:
    """Start a process that runs `worker.main` on a request, with its output in the run's log."""
    with writing(path := Path(request["log"])):
        path.parent.mkdir(parents=True, exist_ok=True)
        log = path.open("ab")
    with log:
        # A new session shields the worker from Ctrl-C, so that only `stop_worker` stops it.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wayword.experiments.worker"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            bufsize=0,
            cwd=request["folder"] if Path(request["folder"]).is_dir() else None,
            env=os.environ
            | {"OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"}
            | request.get("variables", {}),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    assert process.stdin is not None
    with suppress(OSError):  # If the worker has died already, its log says why.
        process.stdin.write(json.dumps(request).encode() + b"\n")
    return process


def stop_worker(process: Process) -> None:
    """Ask a worker to save its checkpoint and exit, and wait until it has."""
    assert process.stdin is not None
    if process.poll() is None:
        with suppress(OSError):
            process.stdin.write(b"\n")
    process.wait()
    process.stdin.close()
