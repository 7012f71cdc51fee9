"""Convert the files of a run from an older wayword to the current format, in memory only.

A run's *job* is its kind of training: navigation, shaping or matcher.
"""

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
"""`_FORMER_VALUES[release][job]` holds the settings that were added after that release.

Each setting maps to the value that reproduces that release's behaviour. A run that lacks the
setting is given this value. Releases are listed newest first. Adding a setting needs one line here,
and no new format version.
"""

_CHANGED_DEFAULTS = {"pay": "half_life", "intrinsic": "critic"}
"""Maps each setting whose default changed to a marker: a setting that the same release added.

A run whose config lacks the marker began before the default changed, so it keeps its stored value.
"""

_FORMER_STEP_LIMIT = 10_000
"""Runs in config format 1 truncated episodes at this step if the environment had no time limit."""

_FORMER_OBJECT_NAME = re.compile(r"(__python__:\w*_)[0-9a-f]{12}")
"""Format 1's name for an unimportable object. It ends in a hash that is no longer computed."""


def migrate_inputs(settings: Mapping[str, Any], inputs: Mapping[str, str]) -> dict[str, str]:
    """Return a format-1 run's input hashes, dropping the task's hash if the task is user-defined.

    That hash may depend on object names that can no longer be computed. The task is still
    identified by its name and by the hash of its source.
    """
    task = str(settings.get("task"))
    is_user_task = task.startswith("__python__:") or (
        SOURCE in inputs and re.fullmatch(r"(?!gym:)[\w.]+:[\w.]+", task)
    )
    return {key: digest for key, digest in inputs.items() if not (is_user_task and key == "task")}


def former_values(job: str, release: str = "0.1.0") -> dict[str, Any]:
    """Return the settings added since `release`, with values that reproduce its behaviour."""
    values: dict[str, Any] = {}
    for version, jobs in _FORMER_VALUES.items():
        values |= jobs.get(job, {})
        if version == release:
            break
    return values


def implied_settings(job: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are newer than a stored run, with the values that it ran with."""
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

    The result has two extra keys. `implied` lists the settings that were added, or got a new
    default, after the run began. A command that leaves one of them unset takes the run's value.

    An older run could not record the values of some settings. `accepts` maps each such setting to a
    regular expression, and a command that resumes the run may give any value that matches it.

    The run's `metrics` and `checkpoint` files need not exist.
    """
    job, stored = config["job"], config["settings"]
    added, accepts = implied_settings(job, stored), {}
    added |= {key: stored.get(key) for key, marker in _CHANGED_DEFAULTS.items() if marker in added}
    if config["format"] == 1 and job == "shaping" and stored.get("max_steps") is None:
        if _FORMER_STEP_LIMIT in _episode_lengths(metrics, checkpoint):
            added["max_steps"] = _FORMER_STEP_LIMIT
        else:
            accepts["max_steps"] = str(_FORMER_STEP_LIMIT)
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
    if vocabulary := description.get("vocabulary"):
        migrated = {"usual_moves": 0, "stops": True, "unseen_words": None} | migrated
        migrated["vocabulary"] = {"by_character": False} | vocabulary
        if description["format"] == 1 and description.get("starts_are_walks", True):
            # Format 1 took the initial returns-to-go from the lengths of logged trajectories. If
            # the data is available, loading replaces them with the lengths of reference paths.
            migrated["walk_lengths"] = description["return_starts"]
    return migrated


def _episode_lengths(metrics: Path, checkpoint: Path) -> list[float]:
    """Return a shaping run's logged mean episode lengths, and the lengths of its last episodes."""
    lengths: list[Any] = []
    # A damaged file is ignored here. The code that needs the file reports the error.
    with suppress(InputError):
        lengths += [row.fields.get("episode_length") for row in read_records(metrics)]
    with suppress(OSError, SafetensorError), safe_open(checkpoint, "np") as file:
        length_column = 1
        lengths += file.get_tensor("records/recent")[:, length_column].tolist()
    return lengths
