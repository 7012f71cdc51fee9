"""`wayword study ...`"""

from pathlib import Path

from tyro.conf import Positional

from wayword.cli.output import Switch, only_results, say


def run(
    study: Positional[str],
    out: Path,
    data: Path | None = None,
    workers: int | None = None,
    device: str | None = None,
    dry_run: Switch = False,
) -> int:
    """Run a grid of runs and print its table. The same command resumes a study that was stopped.

    Args:
        study: A TOML file, or the name of a study that comes with wayword.
        out: The folder for the summaries and the runs. Studies that share it share their runs.
        data: The data folder of a navigation study.
        workers: Runs at a time, each on one thread. Default: one for each core, up to 8.
        device: Default: CUDA when there is one.
        dry_run: Only show the plan, and the table as it stands.
    """
    from wayword.studies.execute import run_study

    with only_results():
        outcome = run_study(study, out, data=data, workers=workers, device=device, dry_run=dry_run)
    say(outcome.table)
    return 1 if outcome.failures else 0
