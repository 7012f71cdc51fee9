"""The section of a report that shows one navigation, shaping or matcher run."""

import re
from typing import Any

from wayword.common.errors import InputError
from wayword.common.pages.bands import band_figure
from wayword.common.pages.figures import png_bytes
from wayword.common.pages.page import Block, Picture, Section, Text, TitledTable, saved_picture
from wayword.common.pages.tables import Table
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.experiments.jobs.protocol import Job, ReportOptions
from wayword.experiments.jobs.registry import job_of

_PARENT_FOLDERS = re.compile(r"(?<!\S)(?:[A-Za-z]:)?[\\/](?:[^\\/:]+[\\/])+")
"""Matches the directories in an absolute path. Reports omit them, so that they can be shared."""


def is_evaluated(folder: RunFolder) -> bool:
    """Return whether a report evaluates this run, and so takes `--split` and `--data`."""
    return bool(job_of(folder.config().text("job")).data_setting)


def run_section(folder: RunFolder, options: ReportOptions) -> Section:
    """Return a run's section: its evaluation if it has one, its summary, curves and settings."""
    config = folder.config()
    job, blocks = job_of(config.text("job")), list[Block]()
    if not folder.is_finished:
        blocks.append(Text("Not finished. Repeat its training command to resume it.", "warning"))
    else:
        try:
            blocks += job.section(folder, options)
        except InputError as error:
            if options != ReportOptions():
                raise
            note(f"{folder.path}: not evaluated: {error}")
            cause = _PARENT_FOLDERS.sub("", str(error))
            blocks.append(Text(f"The run could not be evaluated: {cause}", "warning"))
        blocks.append(_key_value_table("Summary", folder.summary()))
    curves_file = folder.path / "curves.png"
    if folder.metrics_file.exists() and not curves_file.exists():
        blocks.append(_curve(job, folder))
    blocks += saved_picture(curves_file, "The run's logged metrics.", is_narrow=False)
    settings = {k: v for k, v in config.record("settings").fields.items() if v not in (None, [])}
    blocks.append(_key_value_table("Settings", settings))
    return Section(f"{job.name.capitalize()}: {folder.path.resolve().name}", blocks)


def _curve(job: Job, folder: RunFolder) -> Block:
    if not folder.metrics_file.stat().st_size:
        return Text("The run has no learning curve yet.")
    rows = folder.metrics()
    x_key, y_key = job.curve_keys(rows[0])
    xs, ys = ([row[key] for row in rows if y_key in row] for key in (x_key, y_key))
    if not xs:
        return Text("The run has no learning curve yet.")
    unnamed_panel = {"": [(xs, ys)]}
    figure = band_figure({"": unnamed_panel}, x_key, y_key)
    return Picture(png_bytes(figure), "The run's learning curve.")


def _key_value_table(title: str, values: dict[str, Any]) -> TitledTable:
    rows = [[key, _format(value)] for key, value in values.items() if key != "format"]
    return TitledTable(title, Table(["Name", "Value"], rows))


def _format(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_format(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_format, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    return "none" if value is None else _PARENT_FOLDERS.sub("", str(value))
