"""A run's learning curves: one for each metric that it logged."""

import numpy as np

from wayword.common.runs.folder import RunFolder
from wayword.common.storage.records import is_number
from wayword.experiments.jobs.protocol import Job
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.summaries import Summary, Values

STORED_POINTS = 40
"""The number of points of each curve that a study's summary keeps."""

Curves = dict[str, list[list[float]]]
"""The x values and the y values of each metric, by the metric's name."""


def curves_of(
    job: Job, training: Values, folder: RunFolder, max_points: int | None = None
) -> Curves:
    """Return the curve of each metric that the run in `folder` logged.

    `training` is the run's training summary. A curve has a point for each logged row that has its
    metric. With `max_points`, the rows are subsampled evenly and the values are rounded, so that
    the curves are small enough to store.
    """
    rows = folder.metrics()
    x_key, _ = job.curve_keys(training)
    if max_points and len(rows) > max_points:
        rows = [rows[i] for i in np.linspace(0, len(rows) - 1, max_points).round().astype(int)]
    curves: Curves = {}
    for row in rows:
        for name, value in row.items():
            if name != x_key and is_number(value):
                xs, ys = curves.setdefault(name, [[], []])
                xs.append(row[x_key])
                ys.append(float(f"{value:.6g}") if max_points else value)
    return curves


def stored_curves(summary: Summary) -> Curves:
    """Return a run's curves: in full from its folder if possible, or else from its summary."""
    job, training, folder = job_of(summary.job), summary.training or {}, RunFolder(summary.folder)
    has_metrics = folder.is_finished and folder.metrics_file.is_file()
    if has_metrics and folder.summary()["weights_sha256"] == training.get("weights_sha256"):
        return curves_of(job, training, folder)
    return dict(training.get("curves", {}))
