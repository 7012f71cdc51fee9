"""The registry of built-in agents. Importing it does not import torch."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_READS_WITH_LSTM = {"language_layers": "reads the instruction with an LSTM"}
_NO_DISTANCE_ESTIMATE = {"progress": "does not estimate the metres left"}

# The published agents see a candidate's view and its two angles, but not its distance.
_AS_PUBLISHED: dict[str, Any] = {"lengths": False}

# Autocast would run cuDNN's LSTM in float16, which needs gradient scaling.
_FULL_PRECISION = {"precision": "float32"}


@dataclass(frozen=True)
class Entry:
    """An agent's class, its defaults, and which settings apply to it.

    Attributes:
        import_path: The `module:object` of a class that meets `Agent`.
        cpu: The agent's default settings under `--size cpu`.
        paper: The agent's default settings under `--size paper`.
        ignores: The settings that have no effect on the agent, each with the reason.
        supported_options: The agent-specific settings that this agent accepts.
    """

    import_path: str
    cpu: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)
    ignores: Mapping[str, str] = field(default_factory=dict)
    supported_options: tuple[str, ...] = ()


AGENTS: dict[str, Entry] = {
    "lstm": Entry(
        "wayword.navigation.agents.lstm:LstmAgent",
        cpu={"updates": 3000, "heads": 4, "dropout": 0.2, "learning_rate": 3e-3},
        paper=_FULL_PRECISION,
        ignores=_READS_WITH_LSTM | {"cross_layers": "has no such layers"} | _NO_DISTANCE_ESTIMATE,
        supported_options=("lengths",),
    ),
    "scout": Entry(
        "wayword.navigation.agents.scout:Scout",
        cpu={"updates": 3500, "heads": 4, "dropout": 0.2, "learning_rate": 4e-3, "memory": True},
        paper=_FULL_PRECISION | {"memory": True},
        ignores=_READS_WITH_LSTM,
        supported_options=("memory", "word_vectors"),
    ),
    "vlnbert": Entry(
        "wayword.navigation.agents.vlnbert:VlnBert",
        cpu=_AS_PUBLISHED,
        paper=_AS_PUBLISHED,
        ignores=_NO_DISTANCE_ESTIMATE,
        supported_options=("lengths",),
    ),
    "mtvm": Entry(
        "wayword.navigation.agents.mtvm:Mtvm",
        cpu=_AS_PUBLISHED | {"cross_layers": 1},
        paper=_AS_PUBLISHED,
        ignores=_NO_DISTANCE_ESTIMATE,
        supported_options=("lengths",),
    ),
}


def entry_of(agent: str) -> Entry:
    """Return a built-in agent's entry, or a default entry for a user's `module:object`."""
    return AGENTS.get(agent, Entry(agent))


def unused_by(agent: str) -> dict[str, str]:
    """Return the settings that have no effect on an agent, each with the reason."""
    agent_entry = entry_of(agent)
    agents_by_setting = defaultdict(list)
    for name, entry in AGENTS.items():
        for setting in entry.supported_options:
            agents_by_setting[setting].append(name)
    ignored = {setting: f"{agent} {why}" for setting, why in agent_entry.ignores.items()}
    for_other_agents = {
        setting: f"it is a setting of the agent {' or '.join(names)}, not of {agent}"
        for setting, names in agents_by_setting.items()
        if setting not in agent_entry.supported_options
    }
    return for_other_agents | ignored
