"""Train and evaluate a study's unfinished runs, locally or on Ray, and tabulate the results.

A study is a grid of training runs, described by a TOML file. Each run is trained by a worker
process, which is sent a JSON request and saves the results as the run's summary.
"""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path

from wayword.common.errors import InputError, join_first, require
from wayword.common.plugins import import_extra
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.common.runs.provenance import CHANGED, provenance
from wayword.common.storage.outputs import check_output
from wayword.experiments.cluster import connected, run_on_ray
from wayword.experiments.comparison import statistics_table
from wayword.experiments.layout import Layout
from wayword.experiments.manifest import MANIFEST, manifest_file, write_manifest
from wayword.experiments.numbers import Estimate, estimates, run_records
from wayword.experiments.plan import Run, plan
from wayword.experiments.processes import run_locally
from wayword.experiments.study import Resources, Study, read_study
from wayword.experiments.study_files import Scale
from wayword.experiments.summaries import SUMMARY, Values
from wayword.experiments.table import main_table

_DEFAULT_WAIT_SECONDS = 600.0
_MAX_DEFAULT_WORKERS = 8
_MAX_RESOURCE = 4096
"""The maximum number of CPUs or GPUs for one run. No node has more, so more must be a typo."""

Runner = Callable[[Sequence[Values]], Generator[tuple[int, int | str]]]
"""A function that runs a worker for each request, and yields `(index, exit code or error)`."""


@dataclass(frozen=True)
class Outcome:
    """The results of a study, as `run_study` returns them.

    Attributes:
        table: The study's main table, as Markdown.
        failures: The cause of each run's failure, by the run's name.
        statistics: The table of statistics as Markdown, if the study file asks for one.
        runs: A dictionary for each finished run, like a row of `runs.csv`. It holds the run's
            values on the grid, its `seed`, and each result under a dotted key such as
            `summary.auc`. `pandas.DataFrame` accepts the list.
        estimates: The mean and the intervals of each number in the tables.
    """

    table: str
    failures: dict[str, str]
    statistics: str = ""
    runs: list[Values] = field(default_factory=list)
    estimates: list[Estimate] = field(default_factory=list)


def run_study(
    study: str | PathLike[str],
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    workers: int | None = None,
    device: str | None = None,
    tensorboard: bool = False,
    dry_run: bool = False,
    scale: Scale = "cpu",
    ray: str | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
    wait: float | None = None,
    force: bool = False,
) -> Outcome:
    """Train and evaluate each run of a study that has no summary in `out`, and tabulate them.

    The same call resumes a study that was stopped. A run that fails does not stop the others.

    Args:
        study: A TOML file, or the name of a study that comes with wayword.
        out: The output folder. Summaries go under `studies`, and the runs under `runs`.
        data: A navigation study's data folder, or a matcher study's pairs. It overrides the value
            in the study file.
        workers: The number of runs at a time, each on one thread. The default is one for each core,
            up to 8, or as many as fit on a cluster.
        device: The torch device to compute on. The default is CUDA when there is one, and otherwise
            the CPU.
        tensorboard: Also write each run's metrics to its `tensorboard` folder.
        dry_run: Train nothing, and only show the plan and the table of the runs finished so far.
        scale: With `paper`, the file's `[paper]` table overrides the rest of the file.
        ray: The address of a Ray cluster to run on, or `auto`.
        cpus: The number of CPUs that each run asks of the Ray cluster. The default is the study
            file's, or 1.
        gpus: The number of GPUs that each run asks of the Ray cluster, which may be a fraction. The
            default is the study file's, or 0.
        wait: The number of seconds to wait for the Ray cluster to add a node with enough CPUs and
            GPUs for a run. The default is 600.
        force: Overwrite an existing output file even if no study wrote it.

    Returns:
        The results as numbers, the tables as Markdown, and the cause of each failure.
    """
    require(workers is None or workers > 0, f"workers must be at least 1, not {workers}")
    require(not Path(out).is_file(), f"{out}: is a file; a study needs a folder")
    require(
        ray or all(option is None for option in (cpus, gpus, wait)),
        "--cpus, --gpus and --wait need a cluster; give --ray",
    )
    require(wait is None or wait >= 0, f"wait must be at least 0, not {wait}")
    if tensorboard:
        import_extra("tensorboard", "tensorboard")
    spec, out = read_study(Path(study), scale), Path(out).resolve()
    resources = Resources(
        spec.resources.cpus if cpus is None else cpus, spec.resources.gpus if gpus is None else gpus
    )
    _check_resources(resources)
    runs = plan(spec, out, Path(data) if data else None)
    prerequisites, unfinished = _remaining_runs(runs)
    _show_plan(spec, runs, prerequisites, unfinished)
    if ray:
        note(f"each run asks the cluster for {resources.cpus:g} CPUs and {resources.gpus:g} GPUs")
    if dry_run:
        return _outcome(spec.layout, runs, {})

    data_setting = spec.job.data_setting
    require(
        not data_setting or all(data_setting in run.given for run in unfinished),
        f"{spec.path}: sets no {data_setting!r} for its runs; give --data",
    )
    check_output(manifest_file(out, spec.layout), MANIFEST, [spec.path], force)
    for run in *prerequisites, *unfinished:
        check_output(run.summary.path, SUMMARY, force=force)
    if not unfinished:
        with suppress(InputError):  # A finished study can be tabulated from a read-only folder.
            _record_plan(out, spec.layout, runs)
        return _outcome(spec.layout, runs, {})

    if (provenance()["commit"] or "").endswith(CHANGED):
        note(
            "warning: wayword's source has uncommitted changes, so no commit will reproduce these "
            "runs; commit the changes first"
        )
    failures: dict[str, str] = {}
    with _runner(ray, workers, resources, wait) as runner:
        common_request = {
            "options": {"device": device, "tensorboard": tensorboard},
            "manifest": str(_record_plan(out, spec.layout, runs)),
            "folder": str(Path.cwd()),
            "modules": str(spec.path.resolve().parent),
        }
        for stage in filter(None, (prerequisites, unfinished)):
            failures |= _execute(stage, runner, common_request)
    # Only the summaries have changed, so reload them. Calling `plan` would rebuild every
    # environment.
    updated = {r.summary.path for r in unfinished if r.summary.path.stem not in failures}
    runs = [
        replace(r, summary=r.summary.reloaded()) if r.summary.path in updated else r for r in runs
    ]
    return _outcome(spec.layout, runs, failures)


def _outcome(layout: Layout, runs: list[Run], failures: dict[str, str]) -> Outcome:
    comparison = layout.comparison
    return Outcome(
        table=main_table(layout, runs).markdown(),
        failures=failures,
        statistics=statistics_table(layout, comparison, runs).markdown() if comparison else "",
        runs=run_records(layout, runs),
        estimates=estimates(layout, runs),
    )


@contextmanager
def _runner(
    address: str | None, workers: int | None, resources: Resources, wait: float | None
) -> Iterator[Runner]:
    """Yield a runner for the Ray cluster at `address`, or for this machine if there is none."""
    if not address:
        default_workers = min(os.cpu_count() or 1, _MAX_DEFAULT_WORKERS)
        yield partial(run_locally, workers=workers or default_workers)
        return
    wait = _DEFAULT_WAIT_SECONDS if wait is None else wait
    with connected(address) as ray:
        yield partial(run_on_ray, ray, resources=resources, max_running=workers, wait=wait)


def _check_resources(resources: Resources) -> None:
    for name, count in vars(resources).items():
        require(
            0 <= count <= 1 or (1 < count <= _MAX_RESOURCE and count == int(count)),
            f"{name} must be a whole number, or a fraction under 1; not {count}",
        )
    require(resources.cpus > 0, "cpus must be above 0")


def _remaining_runs(runs: list[Run]) -> tuple[list[Run], list[Run]]:
    """Return the untrained prerequisites (such as a reward model), and the unfinished runs."""
    # Rows that differ only in a setting that has no effect on them share one run.
    unfinished = list({run.summary.path: run for run in runs if not run.is_finished}.values())
    prerequisites = filter(None, (run.prerequisite for run in unfinished))
    needed = {run.summary.path: run for run in prerequisites}
    untrained = [
        run for run in needed.values() if not RunFolder(run.summary.folder).is_finished_with_weights
    ]
    return untrained, unfinished


def _record_plan(out: Path, layout: Layout, runs: list[Run]) -> Path:
    """Write the study's manifest (its list of runs), and return the manifest's path.

    Summaries from older versions are also saved again, with the input hashes that they lacked.
    """
    manifest = write_manifest(out, layout, runs)
    for run in runs:
        if run.is_finished and run.summary.has_unsaved_inputs:
            run.summary.reloaded().save()
    return manifest


def _show_plan(
    study: Study, runs: list[Run], prerequisites: list[Run], unfinished: list[Run]
) -> None:
    total = len({run.summary.path for run in runs})
    note(f"{study.layout.name}: {total} runs, of which {total - len(unfinished)} are finished")
    if kept := sorted(
        {f"{key} = {value}" for run in runs for key, value in run.former_defaults.items()}
    ):
        note(
            "  the study began in this folder with an earlier version of wayword, and keeps "
            f"{join_first(kept, len(kept))}; to change them, set them in the study file or choose "
            "another --out"
        )
    for run in *prerequisites, *unfinished:
        note(f"  to {'resume' if run.summary.folder.exists() else 'run'}: {run.summary.path.stem}")


def _execute(runs: list[Run], runner: Runner, common_request: Values) -> dict[str, str]:
    """Run a worker for each run, and return the cause of each failure by the run's name."""
    failures = {}
    with closing(runner([_request(run) | common_request for run in runs])) as outcomes:
        for done, (index, outcome) in enumerate(outcomes, start=1):
            name = runs[index].summary.path.stem
            if outcome:
                failures[name] = _failure_message(_log_file(runs[index]), outcome)
            note(f"[{done}/{len(runs)}] {name}: {failures.get(name, 'finished')}")
    return failures


def _request(run: Run) -> Values:
    """Return the JSON request from which `worker.main` trains and evaluates a run."""
    summary = run.summary
    return {
        "out": str(summary.out),
        "path": str(summary.path),
        "summary": {"job": summary.job, "settings": summary.settings, "inputs": summary.inputs},
        "train_settings": run.given,
        "evaluations": run.missing_evaluations,
        "log": str(_log_file(run)),
        "for_weights": run.is_finished,  # Only a prerequisite is run again once it has finished.
    }


def _failure_message(log: Path, outcome: int | str) -> str:
    """Describe a worker's failure, by the last line of its log if it exited with an error."""
    if isinstance(outcome, str):
        return f"FAILED ({outcome})"
    lines = log.read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
    cause = lines[-1] if lines and outcome > 0 else f"ended with the code {outcome}"
    return f"FAILED ({cause.removeprefix('error: ')}); see {log}"


def _log_file(run: Run) -> Path:
    return run.summary.folder.with_suffix(".log")
