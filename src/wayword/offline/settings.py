"""The settings of training and evaluation. One definition gives the flags and the saved config."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from wayword.errors import require, require_choice
from wayword.offline.presets import AGENTS, RECIPES, Recipe, Size, preset
from wayword.offline.spec import AgentSpec, Conditioning
from wayword.offline.tokens import Method, ReturnStart
from wayword.plugins import is_plugin
from wayword.scoring.subsets import Subset
from wayword.worlds.buildings.rollout import Revisits
from wayword.worlds.buildings.views import Views

Precision = Literal["float32", "mixed"]

ARCHITECTURE = (
    "agent",
    "size",
    "conditioning",
    "cues",
    "width",
    "heads",
    "language_layers",
    "cross_layers",
    "max_words",
    "tokenizer",
)
"""The settings that `init` takes from the other run, and that cannot differ from its."""

PLACES = ("data", "logs", "views", "init")
"""The settings that say where an input is. Its fingerprint says what it is."""

_TYPICAL_RETURN = 10.0

_RANGES = {
    "seed": (0, 2**32 - 1),
    "draw": (0, 2**32 - 1),
    "holdout": (0, math.inf),
    "updates": (1, math.inf),
    "select_every": (1, math.inf),
    "batch_size": (1, math.inf),
    "feature_width": (1, math.inf),
    "width": (4, 8192),
    "heads": (1, 128),
    "language_layers": (1, 64),
    "cross_layers": (1, 64),
    "max_words": (2, 4096),
    "dropout": (0, 0.95),
}


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """Train an agent to minimise `-log p(logged action | instruction, history, token)`.

    This is algorithm 1 of Bundele et al. A setting left as `None` takes its value from `size`.
    """

    data: Path
    """The data folder. With a log file, only its views are read."""
    logs: str
    """expert, noisy15, noisy30, mixture or random; or a log file."""
    method: Method
    """The reward token to condition on; bc has none."""
    agent: str | None = None
    """lstm, vlnbert, mtvm or module:object. Default: lstm, and vlnbert at the paper's size."""
    views: str | None = None
    """captions, none, or a TSV or HDF5 file of image features. Default: what the folder has."""
    size: Size | None = None
    """The preset for every setting not given. Default: cpu."""
    updates: int | None = None
    """Optimiser steps."""
    seed: int = 0
    """Of the weights and the batches. It never changes the log."""
    init: Path | None = None
    """Start from this run's weights and vocabulary."""

    dataset: str | None = None
    """r2r, r4r or rxr, where the folder holds several."""
    language: str | None = None
    """Keep the instructions in these languages, such as en or en-IN,hi."""
    feature_width: int | None = None
    """Read only this many leading columns of the features, to leave out class logits."""
    fraction: float = 1.0
    """Train on this share of the log."""
    draw: int = 0
    """Which random share --fraction takes."""
    holdout: int = 0
    """Keep this many training buildings out of the log, as the split `holdout`."""
    select_on: str | None = None
    """Keep the checkpoint with the best beacon SR on this split, not the last. Scores say so."""
    select_every: int | None = None
    """Updates between those evaluations. Default: a tenth of the run."""

    conditioning: Conditioning | None = None
    """Add the token to the state, or concatenate it. Default: add."""
    cues: bool | None = None
    """Give the agent odometry, and the overlap of the instruction with the captions."""
    mirror: bool | None = None
    """Reflect half of the episodes, swapping left and right. Never with image features."""
    tokenizer: str | None = None
    """`words` learns a table from the log; otherwise a BERT model's name or folder."""
    pretrained: bool = False
    """Start the language encoder from the weights of the --tokenizer model."""
    batch_size: int | None = None
    """Episodes in an update."""
    learning_rate: float | None = None
    """The peak rate."""
    precision: Precision | None = None
    """mixed computes in bfloat16 on a CUDA device that supports it."""
    dropout: float | None = None
    """The rate on the instruction and the views."""
    width: int | None = None
    """Of the hidden vectors."""
    heads: int | None = None
    """Of each attention."""
    language_layers: int | None = None
    """In a transformer's language encoder."""
    cross_layers: int | None = None
    """In its cross-modal encoder."""
    max_words: int | None = None
    """Longer instructions are cut, and counted in a warning."""

    def __post_init__(self) -> None:
        for name in "data", "init":
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)))
        for name in "logs", "views", "tokenizer":
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        require_choice("method", self.method, get_args(Method))
        for name, kind in ("size", Size), ("conditioning", Conditioning), ("precision", Precision):
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), get_args(kind))
        if self.agent is not None and not is_plugin(self.agent):
            require_choice("agent", self.agent, [*AGENTS, "or your own module:object"])
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            require(
                value is None or least <= value <= most, f"{name} must be {limits}, not {value}"
            )
        require(0 < self.fraction <= 1, f"fraction must be above 0 and at most 1: {self.fraction}")
        require(
            self.learning_rate is None or 0 < self.learning_rate < math.inf,
            f"learning_rate must be above 0, not {self.learning_rate}",
        )
        require(self.select_on or not self.select_every, "--select-every needs --select-on")
        if self.width and self.heads:
            require(
                self.width % 4 == 0 and self.width % self.heads == 0,
                f"width {self.width} must divide by 4 and by the {self.heads} heads",
            )

    def completed(self) -> RunSettings:
        """The same with the preset's value in place of each `None`."""
        defaults = preset(self.size or "cpu", self.agent)
        return RunSettings(
            **vars(self) | {k: v for k, v in defaults.items() if getattr(self, k) is None}
        )

    def to_json(self) -> dict[str, Any]:
        """What a run stores."""
        return {k: str(v) if isinstance(v, Path) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> TrainSettings:
        """Undo `to_json`."""
        unknown = set(saved) - {field.name for field in fields(cls)}
        require(not unknown, f"unknown settings: {', '.join(sorted(unknown))}")
        return cls(**saved)


@dataclass(frozen=True, kw_only=True)
class RunSettings(TrainSettings):
    """Settings whose preset has been applied."""

    agent: str
    size: Size
    updates: int
    tokenizer: str
    batch_size: int
    learning_rate: float
    mirror: bool
    width: int

    @property
    def recipe(self) -> Recipe:
        """The parts of the size that are not settings."""
        return RECIPES[self.size]

    def agent_spec(self, words: int, views: Views) -> AgentSpec:
        """What to build the agent from."""
        shared = {field.name for field in fields(AgentSpec)} & {*ARCHITECTURE, "dropout"}
        return AgentSpec(
            words=words,
            views=views.kind,
            feature_width=views.width,
            feedforward=self.recipe.feedforward * self.width,
            cross_dropout=self.recipe.cross_dropout,
            token_scale=_TYPICAL_RETURN if self.method == "return" else 1.0,
            **{name: getattr(self, name) for name in shared},
        )


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """Which episodes a run is set, and how it decodes. `None` means as in training."""

    split: str
    """Such as val_unseen or test; `holdout` is the buildings that --holdout kept back."""
    data: Path | None = None
    """The data folder. Default: the run's own."""
    revisits: Revisits = "allow"
    """forbid rules out visited candidates, unless there is no other."""
    views: str | None = None
    """Another feature file, or where the run's own now is."""
    dataset: str | None = None
    """r2r, r4r or rxr, where the folder holds several."""
    language: str | None = None
    """Keep the instructions in these languages, such as en or en-IN,hi."""
    subset: Subset = "all"
    """Episodes by how often their path moves away from the goal."""
    shuffle_instructions: bool = False
    """Deal the instructions out at random, to see how much the agent reads them."""
    return_start: ReturnStart = "longest"
    """The path of the training log whose length the method `return` starts from."""
    max_moves: int | None = None
    """The move limit. Default: 15 on R2R, and 30 on R4R and RxR."""
    device: str | None = None
    """Default: CUDA when there is one."""
