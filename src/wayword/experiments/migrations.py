"""Convert a study's files from an older wayword to the current format, in memory only.

A *summary* holds the results of one run. The *manifest* lists the study's runs.
"""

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
"""The evaluation defaults that apply to an old summary, which does not store the defaults it used.

Every evaluation setting that is not listed here defaulted to `None`.
"""


def migrate_summary(summary: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Convert a run's summary from the format `version` to the newest.

    The result's `implied` key lists the settings that the stored summary lacked.
    """
    job, training = summary["job"], dict(summary["training"])
    if curve := training.pop("curve", None):
        has_wins = training.get("wins", 0) is not None
        main_metric = "win_rate" if has_wins else "environment_reward"
        training["curves"] = {main_metric if job == "shaping" else "loss": curve}
    implied = implied_settings(job, summary["settings"])
    evaluations = [
        evaluation | {"defaults": _FORMER_EVALUATION_DEFAULTS | evaluation.get("defaults", {})}
        for evaluation in summary["evaluations"]
    ]
    changes = {"settings": summary["settings"] | implied, "implied": tuple(implied)}
    if version == 1:
        changes["inputs"] = migrate_inputs(summary["settings"], summary["inputs"])
    return {**summary, **changes, "training": training, "evaluations": evaluations}


def migrate_manifest(
    manifest: Mapping[str, Any], is_first_release: bool, implied: Iterable[Iterable[str]]
) -> dict[str, Any]:
    """Convert a study's manifest to the newest format.

    The result's `kept` key holds the settings that were added to wayword after the study began.
    Each setting maps to the value that the study's runs used.

    Args:
        is_first_release: Whether wayword's first release wrote the manifest.
        implied: For each run that has begun, the names of the settings added to wayword since then.
    """
    job, kept = manifest["job"], manifest.get("kept", {})
    if is_first_release:
        kept = former_values(job) | ({"pay": "once"} if job == "shaping" else {})
    elif missing_by_run := [set(names) for names in implied]:
        newer = former_values(job, "0.2.0") if manifest["format"] == 1 else {}
        kept = kept | {
            key: value for key, value in newer.items() if all(key in s for s in missing_by_run)
        }
    return {**manifest, "format": MANIFEST_FORMAT, "kept": kept}
