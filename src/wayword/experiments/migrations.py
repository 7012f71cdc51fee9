"""Bring a study's summaries and manifest up to date as they are read. No file is changed."""

from collections.abc import Iterable, Mapping
from typing import Any

from wayword.common.runs.migrations import former_values, implied_settings, migrate_inputs

SUMMARY_FORMAT = 2
MANIFEST_FORMAT = 2

_FORMER_EVALUATION_DEFAULTS = {
    "revisits": "allow",
    "subset": "all",
    "shuffle_instructions": False,
    "return_start": "longest",
    "split": "test",
    "seed": 0,
    "optimiser": "auto",
}
"""The defaults of evaluations that recorded none. Every setting not listed here was `None`."""


def migrate_summary(summary: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Convert a run's summary to the newest format. `implied` lists the settings that it lacked.

    Args:
        summary: The `job`, `settings`, `inputs`, `training` and `evaluations`, as they are stored.
        version: The summary's format.
    """
    job, training = summary["job"], dict(summary["training"])
    if curve := training.pop("curve", None):
        has_wins = training.get("wins", 0) is not None
        main = "win_rate" if has_wins else "environment_reward"
        training["curves"] = {main if job == "shaping" else "loss": curve}
    implied = implied_settings(job, summary["settings"])
    evaluations = [
        made | {"defaults": _FORMER_EVALUATION_DEFAULTS | made.get("defaults", {})}
        for made in summary["evaluations"]
    ]
    changes = {"settings": summary["settings"] | implied, "implied": tuple(implied)}
    if version == 1:
        changes["inputs"] = migrate_inputs(summary["settings"], summary["inputs"])
    return {**summary, **changes, "training": training, "evaluations": evaluations}


def migrate_manifest(
    manifest: Mapping[str, Any], is_loose: bool, implied: Iterable[Iterable[str]]
) -> dict[str, Any]:
    """Convert a study's manifest to the newest format.

    The result's `kept` has the settings that are newer than the study, with its runs' values.

    Args:
        manifest: The manifest as it is stored.
        is_loose: Whether it is `studies/STUDY.json`, where the first release put it.
        implied: For each of its runs that has begun, the settings that the run is older than.
    """
    job, kept = manifest["job"], manifest.get("kept", {})
    if is_loose:
        kept = former_values(job) | ({"pay": "once"} if job == "shaping" else {})
    elif lacked := [set(names) for names in implied]:
        newer = former_values(job, "0.2.0") if manifest["format"] == 1 else {}
        kept = kept | {key: value for key, value in newer.items() if all(key in s for s in lacked)}
    return {**manifest, "format": MANIFEST_FORMAT, "kept": kept}
