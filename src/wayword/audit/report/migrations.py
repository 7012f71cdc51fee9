"""Convert an `audit.json` of an older format in memory. The file is not rewritten."""

from collections.abc import Mapping
from typing import Any

_CLAIMS = {"solved": "in every state", "searched": "as far as a search can tell"}
"""Formats 1 and 2 had no `claim` key. For a pass, the claim is looked up here by `strength`."""


def migrate_report(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the contents of an `audit.json` of any format in the newest format."""
    report = dict(saved)
    if report["format"] == 1:
        kept, skipped = report.pop("probes"), report.pop("not_applied")
        report["notes"] = [
            *report["notes"],
            *(f"The probe {name} kept {share:.0%} of the reward." for name, share in kept.items()),
            *(f"The probe {name} was not applied: {why}." for name, why in skipped.items()),
        ]
        report["method"] = (
            "It compared single episodes, in {cells:,} cells with {successes:,} successes from "
            "{solved} of {starts} starts, going back by {0}."
        ).format(report.pop("going_back"), **report["coverage"])
    if report["format"] <= 2:
        if report["verdict"] == "pass":
            report["claim"] = _CLAIMS[report.get("strength", "searched")]
        repairs = report.get("repairs", ())
        report["repairs"] = [repair | {"claim": _CLAIMS[repair["strength"]]} for repair in repairs]
    return report
