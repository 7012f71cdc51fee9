"""Bring the files of a stored run up to date as they are read. The files stay as they are."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from wayword.common.errors import InputError
from wayword.common.storage.records import read_records

CONFIG_FORMAT = 2
DESCRIPTION_FORMAT = 2

FORMER_VALUES: Mapping[str, Mapping[str, Any]] = {
    "shaping": {
        "coverage": 0.9,
        "instruction": None,
        "negatives": [],
        "baseline": None,
        "projection": 0.5,
        "shaping_weight": 1.0,
        "reward_args": None,
        "terms": [],
        "weights": None,
        "env_args": None,
        "targets": "written",
        "half_life": 0,
        "hidden": [],
        "demos": None,
    },
}
"""For each job, the value that a run had for a setting before that setting existed.

A new setting needs one line here, and no new format.
"""

_FORMER_CUT = 10_000
"""Format 1 cut off an episode at this step if its environment stated no time limit."""


def migrate_config(config: Mapping[str, Any], metrics: Path, checkpoint: Path) -> dict[str, Any]:
    """A run's `config.json` of any format, as one of the newest.

    Its `implied` lists the settings that the run's command could not state, so a command that
    leaves them open takes them from the run. Its `accepts` has a pattern for each setting whose
    value the run could not record, and which it takes from the next command.

    Args:
        config: As it is stored.
        metrics: The run's file of metrics, which may be absent.
        checkpoint: The run's checkpoint, which may be absent.
    """
    job, stored = config["job"], config["settings"]
    added = {key: value for key, value in FORMER_VALUES.get(job, {}).items() if key not in stored}
    accepts = {}
    if config["format"] == 1 and job == "shaping":
        if "half_life" in added:
            added["pay"] = stored.get("pay")  # The paper's preset has had another default since.
        if stored.get("max_steps") is None:
            if _FORMER_CUT in _episode_lengths(metrics, checkpoint):
                added["max_steps"] = _FORMER_CUT
            else:
                accepts["max_steps"] = str(_FORMER_CUT)
    return {
        "modules": None,
        **config,
        "format": CONFIG_FORMAT,
        "settings": stored | added,
        "implied": sorted(added),
        "accepts": accepts,
    }


def migrate_description(description: Mapping[str, Any]) -> dict[str, Any]:
    """A run's `agent.json` of any format, as one of the newest."""
    migrated = {**description, "format": DESCRIPTION_FORMAT}
    if layout := description.get("layout"):
        dtype = layout.get("dtype") or ("int64" if layout["choices"] else "float32")
        migrated["layout"] = layout | {"dtype": dtype}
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
