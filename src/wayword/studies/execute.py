"""Run a study on local processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from wayword.errors import require
from wayword.runs.progress import note
from wayword.storage.atomic import writing
from wayword.studies.file import read_study
from wayword.studies.plan import Run, plan
from wayword.studies.table import markdown_table

_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class Outcome:
    """A study's Markdown table, and the cause of each run's failure by its name."""

    table: str
    failures: dict[str, str]


def run_study(
    study: str | PathLike[str],
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    workers: int | None = None,
    device: str | None = None,
    dry_run: bool = False,
) -> Outcome:
    """Train and evaluate each run of a study that `out` has no summary of, and tabulate them all.

    The same call resumes a study that was stopped. A run that fails does not stop the others.

    Args:
        study: A TOML file, or the name of a study that comes with wayword.
        out: The folder for the summaries, with the runs themselves under `runs`.
        data: The data folder of a navigation study, in place of the file's.
        workers: Runs at a time, each on one thread. The default is one for each core, up to 8.
        device: The default is CUDA when there is one.
        dry_run: Only show the plan, and the table as it stands.
    """
    require(workers is None or workers > 0, f"workers must be at least 1, not {workers}")
    require(not Path(out).is_file(), f"{out}: is a file; a study needs a folder")
    read, out, data = read_study(Path(study)), Path(out).resolve(), Path(data) if data else None
    runs = plan(read, out, data)
    # Rows that differ only in a setting that has no effect on them share one run.
    waiting = {run.summary.path: run for run in runs if not run.is_finished}
    total = len({run.summary.path for run in runs})
    note(f"{read.path.stem}: {total} runs, of which {total - len(waiting)} are finished")
    for run in waiting.values():
        note(f"  to {'resume' if run.summary.folder.exists() else 'run'}: {run.summary.path.stem}")
    failures: dict[str, str] = {}
    if waiting and not dry_run:
        require(
            "data" not in read.kind.paths or all("data" in run.given for run in waiting.values()),
            f"{read.path}: sets no 'data' for its runs; give --data",
        )
        failures = _execute(list(waiting.values()), workers or min(os.cpu_count() or 1, 8), device)
        runs = plan(read, out, data)
    return Outcome(markdown_table(read, runs), failures)


def _execute(waiting: list[Run], workers: int, device: str | None) -> dict[str, str]:
    running: dict[subprocess.Popen[bytes], Run] = {}
    failures, total = {}, len(waiting)
    with ExitStack() as stack:
        while waiting or running:
            while waiting and len(running) < workers:
                run = waiting.pop(0)
                process = _start(run, device)
                running[process] = run
                stack.callback(_stop, process)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            for process in [process for process in running if process.poll() is not None]:
                run, name = running[process], running.pop(process).summary.path.stem
                _stop(process)
                if process.returncode:
                    failures[name] = _cause(run, process.returncode)
                done = total - len(waiting) - len(running)
                note(f"[{done}/{total}] {name}: {failures.get(name, 'finished')}")
    return failures


def _start(run: Run, device: str | None) -> subprocess.Popen[bytes]:
    summary = run.summary
    identity = {"job": summary.job, "settings": summary.settings, "inputs": summary.inputs}
    work = {"given": run.given, "evaluations": run.missing, "device": device}
    order = {"path": str(summary.path), "summary": identity, **work}
    with writing(_log(run)):
        _log(run).parent.mkdir(parents=True, exist_ok=True)
        log = _log(run).open("ab")
    with log:
        # In a session of its own, so that Ctrl-C reaches it once, as this process's `terminate`.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wayword.studies.worker"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            bufsize=0,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"},
            start_new_session=True,
        )
    assert process.stdin is not None
    with suppress(OSError):  # If it has died already, its log says why.
        process.stdin.write(json.dumps(order).encode() + b"\n")
    return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Let a run save its checkpoint and end."""
    process.terminate()
    process.wait()
    assert process.stdin is not None
    process.stdin.close()


def _cause(run: Run, code: int) -> str:
    lines = _log(run).read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
    said = lines[-1] if lines and code > 0 else f"ended with the code {code}"
    return f"FAILED ({said.removeprefix('error: ')}); see {_log(run)}"


def _log(run: Run) -> Path:
    return run.summary.folder.with_suffix(".log")
