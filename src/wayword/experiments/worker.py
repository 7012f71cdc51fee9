"""Train and evaluate one run of a study, in a process of its own.

The worker reads its request from standard input, as one line of JSON. Any further input tells it to
save a checkpoint and exit. (SIGTERM is not used for this, because it cannot be caught on Windows.)
If standard input closes, the study's process has died, and the worker exits at once.
"""

import json
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path

from filelock import FileLock

from wayword.common.errors import InputError, require
from wayword.common.plugins import add_to_path
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.common.runs.provenance import peak_megabytes, provenance
from wayword.common.runs.settings import defaults_of
from wayword.common.storage.fingerprints import SOURCE
from wayword.experiments.curves import STORED_POINTS, curves_of
from wayword.experiments.jobs.registry import job_of
from wayword.experiments.summaries import Summary, Values


def finish(
    summary: Summary,
    train_settings: Values,
    evaluations: list[Values],
    options: Values,
    for_weights: bool = False,
) -> None:
    """Train and evaluate a run, skipping the results that its `summary` already holds.

    The summary is saved after each stage. Set `for_weights` if another run needs this run's
    weights. The run is then trained even if its results are known.
    """
    job, run_provenance = job_of(summary.job), provenance()
    require(
        SOURCE not in summary.inputs
        or summary.inputs[SOURCE] == job.identify(train_settings).inputs[SOURCE],
        "a module that this run uses has been edited since the study began; repeat the command",
    )
    defaults = defaults_of(job.evaluation_settings)
    evaluation_fingerprint = partial(job.evaluation_fingerprint, train_settings)
    summary = summary.without_stale_evaluations(defaults, evaluation_fingerprint)
    # A summary may exist without its run folder, as the summaries in `results/` do. So if the
    # weights are needed, call `job.train`, which trains the run again if its folder is missing.
    if for_weights or summary.training is None or any(map(job.uses_weights, evaluations)):
        training = job.train(job.settings(**train_settings), summary.folder, threads=1, **options)
        if training["weights_sha256"] != (summary.training or {}).get("weights_sha256"):
            # The weights are new, so the stored evaluations must be made again too.
            evaluations = [stored["settings"] for stored in summary.evaluations] + evaluations
            curves = curves_of(job, training, RunFolder(summary.folder), STORED_POINTS)
            training |= run_provenance | {"peak_megabytes": peak_megabytes(), "curves": curves}
            summary = summary.save(training=training, evaluations=[])
    for settings in evaluations:
        if summary.result(settings) is None:
            result = job.evaluate(summary.folder, train_settings, settings)
            evaluation: Values = {"settings": settings, "result": result, "defaults": defaults}
            evaluation["input"] = evaluation_fingerprint(settings)
            summary = summary.save(evaluations=[*summary.evaluations, evaluation])


def main() -> int:
    """Carry out the request on standard input, and return the exit code."""
    # The read is unbuffered, so that it does not swallow a later request to stop.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
        request = json.loads(stream.readline())
    threading.Thread(target=_watch_stdin, daemon=True).start()
    summary = Summary(Path(request["out"]), Path(request["path"]), **request["summary"])
    add_to_path(Path(request["modules"]))
    try:
        # If another study is training this run, wait for it. The reloaded summary is then complete.
        with FileLock(summary.folder.with_suffix(".lock")):
            keys = "train_settings", "evaluations", "options", "for_weights"
            finish(summary.reloaded(), **{key: request[key] for key in keys})
    except InputError as error:
        note(f"error: {error}")
        return 2
    return 0


def _watch_stdin() -> None:
    """Raise SIGTERM when the study asks for a stop, and exit when the study's process is gone."""
    while os.read(sys.stdin.fileno(), 1):
        signal.raise_signal(signal.SIGTERM)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main())
