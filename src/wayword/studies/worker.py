"""Train and evaluate one run of a study, in a process of its own.

It reads its order as one line of JSON, and ends at once if the study's process goes away.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from wayword.errors import InputError
from wayword.jobs import train
from wayword.runs.progress import note
from wayword.runs.provenance import peak_megabytes, provenance
from wayword.studies.kinds import KINDS
from wayword.studies.summaries import Summary


def finish(summary: Summary, given: dict[str, Any], evaluations: list[Any], device: Any) -> None:
    """Do what is left of a run, saving its summary after each part."""
    kind, origin = KINDS[summary.job], provenance()
    # An evaluation of navigation needs the weights, which a committed summary comes without.
    if summary.training is None or kind.name == "navigation":
        training = train(kind.settings(**given), summary.folder, device=device, threads=1)
        if training["weights_sha256"] != (summary.training or {}).get("weights_sha256"):
            evaluations = [*(made["settings"] for made in summary.evaluations), *evaluations]
            training |= origin | {"peak_megabytes": peak_megabytes()}
            summary = summary.extended(training=training, evaluations=[])
    for settings in evaluations:
        made = {"settings": settings, "result": kind.evaluate(summary.folder, given, settings)}
        summary = summary.extended(evaluations=[*summary.evaluations, made])


def main() -> int:
    """Carry out the order on standard input."""
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    summary = Summary(Path(order.pop("path")), **order.pop("summary"))
    try:
        finish(summary.refreshed(), **order)
    except InputError as error:
        note(f"error: {error}")
        return 2
    return 0


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main())
