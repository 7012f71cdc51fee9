"""The built-in agents by name. Reading this does not import torch."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_READS_WITH_LSTM = {"language_layers": "reads the instruction with an LSTM"}
_NO_ESTIMATE = {"progress": "does not estimate the metres left"}

# The published agents see a candidate's view and its two angles.
_AS_PUBLISHED: dict[str, Any] = {"lengths": False}

# Autocast runs cuDNN's LSTM in float16, whose gradients would need scaling.
_FULL_PRECISION = {"precision": "float32"}


@dataclass(frozen=True)
class Entry:
    """Where an agent is, and how its settings differ from those of a user's `module:object`.

    Attributes:
        place: The `module:object` of a class that meets `Agent`.
        cpu: Its own defaults at that size.
        paper: Likewise.
        ignores: The settings that have no effect on it, each with what to say of it.
        takes: Settings that only agents which list them read.
    """

    place: str
    cpu: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)
    ignores: Mapping[str, str] = field(default_factory=dict)
    takes: tuple[str, ...] = ()


AGENTS: dict[str, Entry] = {
    "lstm": Entry(
        "wayword.navigation.agents.lstm:LstmAgent",
        cpu={"updates": 3000, "heads": 4, "dropout": 0.2, "learning_rate": 3e-3},
        paper=_FULL_PRECISION,
        ignores=_READS_WITH_LSTM | {"cross_layers": "has no such layers"} | _NO_ESTIMATE,
        takes=("lengths",),
    ),
    "scout": Entry(
        "wayword.navigation.agents.scout:Scout",
        cpu={"updates": 3500, "heads": 4, "dropout": 0.2, "learning_rate": 4e-3, "memory": True},
        paper=_FULL_PRECISION | {"memory": True},
        ignores=_READS_WITH_LSTM,
        takes=("memory", "word_vectors"),
    ),
    "vlnbert": Entry(
        "wayword.navigation.agents.vlnbert:VlnBert",
        cpu=_AS_PUBLISHED,
        paper=_AS_PUBLISHED,
        ignores=_NO_ESTIMATE,
        takes=("lengths",),
    ),
    "mtvm": Entry(
        "wayword.navigation.agents.mtvm:Mtvm",
        cpu=_AS_PUBLISHED | {"cross_layers": 1},
        paper=_AS_PUBLISHED,
        ignores=_NO_ESTIMATE,
        takes=("lengths",),
    ),
}


def entry_of(agent: str) -> Entry:
    """That of a built-in agent, or the plain one of a user's."""
    return AGENTS.get(agent, Entry(agent))


def unused_by(agent: str) -> dict[str, str]:
    """The settings that have no effect on an agent, each with the reason."""
    own = entry_of(agent)
    takers = defaultdict(list)
    for name, entry in AGENTS.items():
        for setting in entry.takes:
            takers[setting].append(name)
    others = {
        setting: f"it is a setting of the agent {' or '.join(names)}, not of {agent}"
        for setting, names in takers.items()
        if setting not in own.takes
    }
    return others | {setting: f"{agent} {why}" for setting, why in own.ignores.items()}
