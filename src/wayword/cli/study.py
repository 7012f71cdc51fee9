"""The command `wayword study run`."""

from pathlib import Path

from tyro.conf import Positional

from wayword.cli.output import Switch, print_text, stdout_to_stderr
from wayword.experiments.study_files import Scale


def run(
    study: Positional[str],
    out: Path,
    data: Path | None = None,
    workers: int | None = None,
    device: str | None = None,
    tensorboard: Switch = False,
    dry_run: Switch = False,
    scale: Scale = "cpu",
    ray: str | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
    wait: float | None = None,
    force: Switch = False,
) -> int:
    """Train a grid of runs and print their table. Repeating the command resumes the study.

    Args:
        study: Run this TOML file, or the built-in study of this name.
        out: Write the summaries and the runs in this folder. Studies that share the folder share
            their runs.
        data: Read a navigation study's data, or a matcher study's pairs, from this folder.
        workers: Train this many runs at a time, each on one thread. The default is one for each
            core, up to 8, or as many as fit on a cluster.
        device: Compute on this torch device. The default is CUDA if it is available, and otherwise
            the CPU.
        tensorboard: Also write each run's metrics to its `tensorboard` folder.
        dry_run: Train nothing, and only show the plan and the table of the runs finished so far.
        scale: With --scale cpu the study is small enough for a laptop. With --scale paper it is as
            large as the published experiment.
        ray: Run on the Ray cluster at this address. With --ray auto, Ray finds the cluster. --out
            must then be on shared storage.
        cpus: Ask the Ray cluster for this many CPUs for each run. The default is the study file's,
            or 1.
        gpus: Ask the Ray cluster for this many GPUs for each run. Fractions are allowed. The
            default is the study file's, or 0.
        wait: Wait this many seconds for the Ray cluster to add a node with enough CPUs and GPUs for
            a run. The default is 600.
        force: Overwrite an existing output file even if no study wrote it.
    """
    from wayword.experiments.execute import run_study

    with stdout_to_stderr():
        outcome = run_study(
            study,
            out,
            data=data,
            workers=workers,
            device=device,
            tensorboard=tensorboard,
            dry_run=dry_run,
            scale=scale,
            ray=ray,
            cpus=cpus,
            gpus=gpus,
            wait=wait,
            force=force,
        )
    print_text(f"{outcome.table}\n\n{outcome.statistics}".rstrip())
    return 1 if outcome.failures else 0
