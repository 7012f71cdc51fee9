"""The command `wayword report`."""

from pathlib import Path

from tyro.conf import Positional

from wayword.cli.output import Switch, print_text, stdout_to_stderr


def report(
    folder: Positional[Path],
    split: str | None = None,
    data: Path | None = None,
    metrics: tuple[str, ...] = (),
    out: Path | None = None,
    force: Switch = False,
) -> None:
    """Write one self-contained page for a run, an audit or a study, and its tables as files.

    Args:
        folder: Report on this run, audit, study's --out, or folder of runs and audits. With --data,
            it may also be any agent's leaderboard file.
        split: Evaluate a navigation run or a matcher on this split. The default is val_unseen, or
            test for a matcher.
        data: Read the run's data folder, or a matcher's pairs, from here if they have moved.
        metrics: For a study, also plot these logged metrics, such as entropy.
        out: Write the page in this folder. The default is the folder that is reported on, or
            NAME-report for a read-only run.
        force: Replace a report.html, or tables beside it, that wayword did not write.
    """
    from wayword.experiments.reports.report import write_report

    with stdout_to_stderr():
        page = write_report(folder, split=split, data=data, metrics=metrics, out=out, force=force)
    print_text(str(page))
