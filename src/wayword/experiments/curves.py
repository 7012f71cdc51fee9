"""A run's learning curves: one for each metric that it logged."""

import numpy as np

from wayword.common.runs.folder import RunFolder
from wayword.common.storage.records import is_number
from wayword.experiments.jobs.protocol import Job
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.summaries import Summary, Values

POINTS = 40
"""Of each curve that a summary keeps."""

Curves = dict[str, list[list[float]]]
"""By metric: its x values, and its y values."""


def curves_of(job: Job, training: Values, folder: RunFolder, most: int | None = None) -> Curves:
    """Each over the rows that have it. With `most`, over that many evenly spaced rows."""
    rows, (across, _) = folder.metrics(), job.curve(training)
    if most and len(rows) > most:
        rows = [rows[index] for index in np.linspace(0, len(rows) - 1, most).round().astype(int)]
    curves: Curves = {}
    for row in rows:
        for name in (name for name in row if name != across and is_number(row[name])):
            xs, ys = curves.setdefault(name, [[], []])
            xs.append(row[across])
            ys.append(float(f"{row[name]:.6g}") if most else row[name])
    return curves


def stored_curves(summary: Summary) -> Curves:
    """In full while the run's folder is there, and otherwise as its summary keeps them."""
    job, training, folder = job_of(summary.job), summary.training or {}, RunFolder(summary.folder)
    is_there = folder.is_finished and folder.metrics_file.is_file()
    if is_there and folder.summary()["weights_sha256"] == training.get("weights_sha256"):
        return curves_of(job, training, folder)
    return dict(training.get("curves", {}))
