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
    """Write a self-contained HTML report on a run, an audit or a study, and save its tables.

    Args:
        folder: Report on this folder. It holds a run, an audit, a study, or several runs and
            audits. With --data, you may instead give any agent's leaderboard file.
        split: Evaluate a navigation run or a matcher on this split. The default is val_unseen, or
            test for a matcher.
        data: If the run's data (or a matcher's pairs) has moved since training, read it from this
            folder.
        metrics: For a study, also plot these logged metrics, such as entropy.
        out: Write the page in this folder. The default is the input folder. For an exported agent,
            which is read-only, it is NAME-report in the working directory.
        force: Replace a report.html, or tables beside it, that wayword did not write.
    """
    from wayword.experiments.reports.report import write_report

    with stdout_to_stderr():
        page = write_report(folder, split=split, data=data, metrics=metrics, out=out, force=force)
    print_text(str(page))
