"""Bring the files of a stored run up to date as they are read. The files stay as they are."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from wayword.common.errors import InputError
from wayword.common.storage.fingerprints import SOURCE
from wayword.common.storage.records import read_records

CONFIG_FORMAT = 2
DESCRIPTION_FORMAT = 2

_FORMER_VALUES: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "0.2.0": {
        "navigation": {"lengths": True},
        "shaping": {"critic": "shared", "anneal_steps": 0},
    },
    "0.1.0": {
        "navigation": {
            **dict.fromkeys(("preset", "impatience", "members", "method_args", "log_args")),
            "speaker": False,
            "routes": "shortest",
        },
        "shaping": {
            **dict.fromkeys(("instruction", "baseline", "weights", "demos")),
            **dict.fromkeys(("env_args", "reward_args")),
            "coverage": 0.9,
            "negatives": [],
            "projection": 0.5,
            "shaping_weight": 1.0,
            "terms": [],
            "targets": "written",
            "half_life": 0,
            "hidden": [],
        },
    },
}
"""For each release, newest first: the settings added after it, and the values that its runs had.

A new setting needs one line here, and no new format. A stored run then keeps that value.
"""

_CHANGED_DEFAULTS = {"pay": "half_life", "intrinsic": "critic"}
"""Each setting whose default has changed, with a setting that was added in the same release.

A run that lacks the added setting predates the change, and keeps the value that it has stored.
"""

_FORMER_CUT = 10_000
"""Format 1 cut off an episode at this step if its environment stated no time limit."""

_FORMER_OBJECT_NAME = re.compile(r"(__python__:\w*_)[0-9a-f]{12}")
"""Format 1 named an object that cannot be imported by a digest which is no longer computed."""


def migrate_inputs(settings: Mapping[str, Any], inputs: Mapping[str, str]) -> dict[str, str]:
    """Return the fingerprints of a run of format 1, without that of a user's own task.

    That fingerprint may cover object names that can no longer be computed. The task is still
    identified by its name and by the digest of its source.
    """
    task = str(settings.get("task"))
    is_users = task.startswith("__python__:") or (
        SOURCE in inputs and re.fullmatch(r"(?!gym:)[\w.]+:[\w.]+", task)
    )
    return {key: mark for key, mark in inputs.items() if not (is_users and key == "task")}


def former_values(job: str, release: str = "0.1.0") -> dict[str, Any]:
    """The settings of a job that a release lacked, with the values that its runs had for them."""
    values: dict[str, Any] = {}
    for version, jobs in _FORMER_VALUES.items():
        values |= jobs.get(job, {})
        if version == release:
            break
    return values


def implied_settings(job: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a run's command could not state, with the values that the run had."""
    implied = {key: value for key, value in former_values(job).items() if key not in stored}
    if job == "navigation":
        if "optimiser" not in stored:
            implied["optimiser"] = "adamw"
        if stored.get("method") != "stitch":
            implied |= dict.fromkeys(implied.keys() & {"speaker", "routes"})
        elif "routes" in implied:
            implied["speaker"] = bool(stored.get("speaker"))
    return implied


def migrate_config(config: Mapping[str, Any], metrics: Path, checkpoint: Path) -> dict[str, Any]:
    """Convert a run's `config.json` of any format to the newest format.

    The result's `implied` lists the settings that were added, or got a new default, after the run
    began. A command that leaves one of them unset takes the run's value. `accepts` has a regular
    expression for each setting whose value the run could not record. The next command may give any
    value that matches.

    Args:
        config: The config as it is stored.
        metrics: The run's file of metrics, which may be absent.
        checkpoint: The run's checkpoint, which may be absent.
    """
    job, stored = config["job"], config["settings"]
    added, accepts = implied_settings(job, stored), {}
    added |= {key: stored.get(key) for key, newer in _CHANGED_DEFAULTS.items() if newer in added}
    if config["format"] == 1 and job == "shaping" and stored.get("max_steps") is None:
        if _FORMER_CUT in _episode_lengths(metrics, checkpoint):
            added["max_steps"] = _FORMER_CUT
        else:
            accepts["max_steps"] = str(_FORMER_CUT)
    for key, value in stored.items():
        if named := _FORMER_OBJECT_NAME.fullmatch(str(value)):
            accepts[key] = rf"{named[1]}[0-9a-f]+"
    return {
        "modules": None,
        **config,
        "data": migrate_inputs(stored, config["data"]) if config["format"] == 1 else config["data"],
        "format": CONFIG_FORMAT,
        "settings": stored | added,
        "implied": sorted(added),
        "accepts": accepts,
    }


def migrate_description(description: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a run's `agent.json` of any format to the newest format."""
    migrated = {**description, "format": DESCRIPTION_FORMAT}
    if layout := migrated.pop("layout", None):
        actions = {key: layout[key] for key in ("low", "high")} | {"shape": layout["action_shape"]}
        if layout["choices"]:
            actions |= {"low": [layout["first_choice"]], "counts": [layout["choices"]]}
        actions["dtype"] = layout.get("dtype") or ("int64" if layout["choices"] else "float32")
        kept = {key: layout[key] for key in ("parts", "progress", "novel")}
        migrated["preprocessor"] = kept | {"actions": actions}
    if words := description.get("vocabulary"):
        migrated = {"usual_moves": 0, "stops": True, "unseen_words": None} | migrated
        migrated["vocabulary"] = {"by_character": False} | words
        if description["format"] == 1 and description.get("starts_are_walks", True):
            # These starting returns are the lengths of logged walks. Loading replaces them with the
            # lengths of reference paths if it finds the data.
            migrated["walk_lengths"] = description["return_starts"]
    return migrated


def _episode_lengths(metrics: Path, checkpoint: Path) -> list[float]:
    """The mean length at each row of a shaping run's metrics, and those of its last episodes."""
    lengths: list[Any] = []
    # Whatever needs one of these files reports its damage.
    with suppress(InputError):
        lengths += [row.fields.get("episode_length") for row in read_records(metrics)]
    with suppress(OSError, SafetensorError), safe_open(checkpoint, "np") as file:
        lengths += file.get_tensor("records/recent")[:, 1].tolist()
    return lengths
