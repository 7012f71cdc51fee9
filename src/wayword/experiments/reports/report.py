"""Detect whether a folder holds a run, an audit or a study, and write its report."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from wayword.audit.report.folder import REPORT_FILE
from wayword.common.errors import join_first, require
from wayword.common.pages.page import Section, check_page, write_page
from wayword.common.runs.folder import RunFolder
from wayword.experiments.curves import stored_curves
from wayword.experiments.jobs.protocol import ReportOptions
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.manifest import read_manifests
from wayword.experiments.reports.audits import audit_section
from wayword.experiments.reports.number_files import check_number_files, write_number_files
from wayword.experiments.reports.runs import is_evaluated, run_section
from wayword.experiments.reports.studies import study_section

_MAX_FOLDERS = 100


def write_report(
    folder: str | PathLike[str],
    *,
    split: str | None = None,
    data: str | PathLike[str] | None = None,
    metrics: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    force: bool = False,
) -> Path:
    """Write `report.html`, with its tables as CSV, Markdown and LaTeX, and return its path.

    For a study it also writes `runs.csv`, `curves.csv` and `estimates.csv`, and each plot as PDF
    and SVG.

    Args:
        folder: The folder to report on: a run, an audit, the output of a study, or a folder of runs
            and audits. It may also be any navigation agent's leaderboard file, or a folder of such
            files.
        split: The split that a navigation run or a matcher is evaluated on. The default is
            val_unseen, or test for a matcher.
        data: The run's data folder, or a matcher's pairs, if they have moved since training.
        metrics: Further logged metrics to plot for a study, such as `entropy`.
        out: The folder to write in. The default is `folder`, or its parent if it is a file. For an
            exported agent it is `NAME-report`, in the working directory.
        force: Replace a `report.html`, or tables beside it, that wayword did not write.
    """
    folder, options = Path(folder), ReportOptions(split, Path(data) if data else None)
    if folder.is_file() or (data and _holds_only_json(folder)):
        out = Path(out or folder.parent)
        check_page(out, force)
        section = Section("Predictions", job_of("navigation").file_section(folder, options))
        return write_page(out, folder.name, [section])
    require(folder.is_dir(), f"{folder}: no such folder; a report is of a run, an audit or a study")
    if out is None and RunFolder(folder).is_exported:
        out = f"{folder.resolve().name}-report"
    out = Path(out or folder)
    check_page(out, force)
    metrics = [metrics] if isinstance(metrics, str) else metrics
    studies = [] if _is_run_or_audit(folder) else read_manifests(folder)
    require(studies or not metrics, "--metrics is for a study; a run's page has its own curves")
    if _is_run_or_audit(folder):
        sections = _sections([folder], options)
    elif studies:
        require(
            options == ReportOptions(),
            "a study's file sets its evaluations; drop --split and --data",
        )
        check_number_files(out, force)
        summaries = (run.summary for _, runs in studies for run in runs if metrics)
        logged = sorted({metric for summary in summaries for metric in stored_curves(summary)})
        for metric in metrics:
            require(
                metric in logged, f"no run logged {metric!r}; they have: {join_first(logged, 40)}"
            )
        sections = [study_section(*study, metrics) for study in studies]
        write_number_files(out, studies)
    else:
        subfolders = sorted(filter(_is_run_or_audit, folder.iterdir()))
        require(subfolders, f"{folder}: holds no run, audit or study")
        require(
            len(subfolders) <= _MAX_FOLDERS,
            f"{folder}: holds {len(subfolders)} runs; the limit is {_MAX_FOLDERS}",
        )
        sections = _sections(subfolders, options)
    return write_page(out, folder.resolve().name, sections)


def _is_run_or_audit(folder: Path) -> bool:
    return RunFolder(folder).config_file.is_file() or (folder / REPORT_FILE).is_file()


def _holds_only_json(folder: Path) -> bool:
    """Return whether a folder has JSON files, and no run, audit or study."""
    if not any(folder.glob("*.json")) or any(map(_is_run_or_audit, [folder, *folder.iterdir()])):
        return False
    return not read_manifests(folder)


def _sections(folders: list[Path], options: ReportOptions) -> list[Section]:
    runs = {path: run for path in folders if (run := RunFolder(path)).config_file.is_file()}
    require(
        options == ReportOptions() or any(map(is_evaluated, runs.values())),
        "--split and --data apply only to a navigation run or a matcher; leave them out",
    )
    return [
        run_section(runs[path], options) if path in runs else audit_section(path)
        for path in folders
    ]
