"""Run what a study still lacks, here or on a cluster, and tabulate it."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path

from wayword.common.errors import InputError, listing, require
from wayword.common.plugins import import_extra
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.common.runs.provenance import CHANGED, provenance
from wayword.common.storage.outputs import check_output
from wayword.experiments.cluster import connected, run_on_ray
from wayword.experiments.comparison import statistics_table
from wayword.experiments.file import Resources, Study, read_study
from wayword.experiments.manifest import MANIFEST, manifest_file, write_manifest
from wayword.experiments.numbers import Estimate, estimates, run_records
from wayword.experiments.plan import Run, plan
from wayword.experiments.processes import run_locally
from wayword.experiments.sources import Scale
from wayword.experiments.summaries import SUMMARY, Values
from wayword.experiments.table import main_table

_WAIT = 600.0

Runner = Callable[[Sequence[Values]], Generator[tuple[int, int | str]]]


@dataclass(frozen=True)
class Outcome:
    """What `run_study` returns.

    Attributes:
        table: The study's main table, as Markdown.
        failures: The cause of each run's failure, by the run's name.
        statistics: The table of statistics, if the study file asks for one.
        runs: A dictionary for each finished run, as a row of `runs.csv`: its labels, its `seed`,
            and each number by its path, such as `summary.auc`. `pandas.DataFrame` takes the list.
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
    """Train and evaluate each run of a study that `out` has no summary of, and tabulate them all.

    The same call resumes a study that was stopped. A run that fails does not stop the others.

    Args:
        study: A TOML file, or the name of a study that comes with wayword.
        out: Where the summaries go, under `studies`, and the runs themselves, under `runs`.
        data: A navigation study's data folder, or a matcher study's pairs, in place of the file's.
        workers: The number of runs at a time, each on one thread. The default is one for each core,
            up to 8, or as many as fit on a cluster.
        device: The torch device to compute on. The default is CUDA when there is one, and otherwise
            the CPU.
        tensorboard: Also write each run's metrics to its `tensorboard` folder.
        dry_run: Only show the plan, and the table as it stands.
        scale: `paper` lays the file's `[paper]` table over the rest.
        ray: The address of a Ray cluster to run on, or `auto`.
        cpus: The number of CPUs that each run asks of the Ray cluster. The default is the study
            file's, or 1.
        gpus: The number of GPUs that each run asks of the Ray cluster, which may be a fraction. The
            default is the study file's, or 0.
        wait: The number of seconds to wait for the Ray cluster to add a node that a run fits on.
            The default is 600.
        force: Replace files in `out` that have the names of the study's, and are not a study's.

    Returns:
        The results as numbers, the tables as Markdown, and the cause of each failure.
    """
    require(workers is None or workers > 0, f"workers must be at least 1, not {workers}")
    require(not Path(out).is_file(), f"{out}: is a file; a study needs a folder")
    require(
        ray or cpus is gpus is wait is None, "--cpus, --gpus and --wait need a cluster; give --ray"
    )
    require(wait is None or wait >= 0, f"wait must be at least 0, not {wait}")
    if tensorboard:
        import_extra("tensorboard", "tensorboard")
    read, out = read_study(Path(study), scale), Path(out).resolve()
    asked = {key: value for key, value in {"cpus": cpus, "gpus": gpus}.items() if value is not None}
    resources = _checked(replace(read.resources, **asked))
    planned = partial(plan, read, out, Path(data) if data else None)
    stages = _stages(runs := planned())
    _show(read, runs, stages, resources if ray else None)
    failures: dict[str, str] = {}
    if not dry_run:
        needed = read.kind.data
        require(
            not needed or all(needed in run.given for run in stages[-1]),
            f"{read.path}: sets no {needed!r} for its runs; give --data",
        )
        check_output(manifest_file(out, read.layout), MANIFEST, [read.path], force)
        for run in (run for stage in stages for run in stage):
            check_output(run.summary.path, SUMMARY, force=force)
        if stages[-1] and (provenance()["commit"] or "").endswith(CHANGED):
            note(
                "warning: wayword's source has uncommitted changes, so no commit will repeat these "
                "runs; commit them first"
            )
        with ExitStack() as stack:
            runner: Runner = partial(run_locally, workers=workers or min(os.cpu_count() or 1, 8))
            if ray and stages[-1]:
                cluster = stack.enter_context(connected(ray))
                runner = partial(
                    run_on_ray,
                    cluster,
                    resources=resources,
                    most=workers,
                    wait=_WAIT if wait is None else wait,
                )
            # A finished study can be tabulated from a folder that is read-only.
            with nullcontext() if stages[-1] else suppress(InputError):
                manifest = write_manifest(out, read.layout, runs)
                _bring_up_to_date(runs)
            options = {"device": device, "tensorboard": tensorboard}
            for stage in filter(None, stages):
                shared = {"options": options, "manifest": str(manifest), "folder": str(Path.cwd())}
                failures |= _execute(
                    stage, runner, shared | {"modules": str(read.path.resolve().parent)}
                )
        runs = planned()
    layout, statistics = read.layout, ""
    if layout.comparison:
        statistics = statistics_table(layout, layout.comparison, runs).markdown()
    numbers = run_records(layout, runs), estimates(layout, runs)
    return Outcome(main_table(layout, runs).markdown(), failures, statistics, *numbers)


def _checked(resources: Resources) -> Resources:
    for name, count in vars(resources).items():
        require(
            0 <= count <= 1 or (1 < count <= 4096 and count == int(count)),
            f"{name} must be a whole number, or a fraction under 1; not {count}",
        )
    require(resources.cpus > 0, "cpus must be above 0")
    return resources


def _stages(runs: list[Run]) -> list[list[Run]]:
    """The matchers that must be trained first, and then the runs that are not finished."""
    # Rows that differ only in a setting that has no effect on them share one run.
    waiting = list({run.summary.path: run for run in runs if not run.is_finished}.values())
    needed = {run.needs.summary.path: run.needs for run in waiting if run.needs}
    return [[r for r in needed.values() if not RunFolder(r.summary.folder).is_whole], waiting]


def _bring_up_to_date(runs: list[Run]) -> None:
    """Give a summary the fingerprints that it is older than, so that later edits are noticed."""
    for summary in (run.summary for run in runs if run.is_finished and run.summary.is_behind):
        summary.refreshed().extended()


def _show(study: Study, runs: list[Run], stages: list[list[Run]], asks: Resources | None) -> None:
    total = len({run.summary.path for run in runs})
    note(f"{study.layout.name}: {total} runs, of which {total - len(stages[-1])} are finished")
    if kept := sorted({f"{key} = {value}" for run in runs for key, value in run.kept.items()}):
        note(
            f"  it began here with an earlier version, and keeps {listing(kept, len(kept))}; "
            "set those in its file, or choose another --out, to change them"
        )
    for run in (run for stage in stages for run in stage):
        note(f"  to {'resume' if run.summary.folder.exists() else 'run'}: {run.summary.path.stem}")
    if asks:
        note(f"each run asks the cluster for {asks.cpus:g} CPUs and {asks.gpus:g} GPUs")


def _execute(runs: list[Run], runner: Runner, shared: Values) -> dict[str, str]:
    failures = {}
    with closing(runner([_order(run) | shared for run in runs])) as ends:
        for done, (index, outcome) in enumerate(ends, start=1):
            name = runs[index].summary.path.stem
            if outcome:
                failures[name] = _cause(_log(runs[index]), outcome)
            note(f"[{done}/{len(runs)}] {name}: {failures.get(name, 'finished')}")
    return failures


def _order(run: Run) -> Values:
    summary = run.summary
    identity = {"job": summary.job, "settings": summary.settings, "inputs": summary.inputs}
    work: Values = {"given": run.given, "evaluations": run.missing, "log": str(_log(run))}
    work["for_weights"] = run.is_finished
    return {"out": str(summary.out), "path": str(summary.path), "summary": identity, **work}


def _cause(log: Path, outcome: int | str) -> str:
    if isinstance(outcome, str):
        return f"FAILED ({outcome})"
    lines = log.read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
    said = lines[-1] if lines and outcome > 0 else f"ended with the code {outcome}"
    return f"FAILED ({said.removeprefix('error: ')}); see {log}"


def _log(run: Run) -> Path:
    return run.summary.folder.with_suffix(".log")
