"""The settings of training. Each field is also a command-line flag and a saved config key.

A log is a set of recorded episodes. A reward token is a number, given to the agent at each step,
that says how good its next action should be.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from wayword.common.errors import require, require_choice
from wayword.common.objects import replace_objects_with_names
from wayword.common.plugins import is_plugin
from wayword.common.runs.arguments import Arguments
from wayword.common.runs.settings import (
    SEEDS,
    Pluggable,
    Unused,
    check_settings,
    from_keywords,
    refuse_unused,
    to_json,
)
from wayword.navigation.agents.registry import AGENTS, unused_by
from wayword.navigation.agents.spec import AgentSpec, Conditioning
from wayword.navigation.buildings.views import Views
from wayword.navigation.evaluation.settings import IMPATIENCE_RANGE
from wayword.navigation.training.presets import (
    PRESETS,
    RECIPES,
    STITCH_DEFAULTS,
    Optimiser,
    Preset,
    Recipe,
    Routes,
    Size,
    defaults_for,
)
from wayword.navigation.training.tokens.registry import TOKENS, require_method

JOB = "navigation"

Precision = Literal["float32", "mixed"]

ARCHITECTURE = (
    "agent",
    "size",
    "conditioning",
    "cues",
    "lengths",
    "width",
    "heads",
    "language_layers",
    "cross_layers",
    "max_words",
    "tokenizer",
    "memory",
    "word_vectors",
    "members",
)
"""The settings that a run inherits from the run that `init` names, and cannot change."""

PATH_SETTINGS = ("data", "logs", "views", "init")
"""The settings that are paths of inputs. A resumed run may give new paths to the same content."""

_RANGES = {
    "seed": SEEDS,
    "draw": SEEDS,
    "holdout": (0, math.inf),
    "updates": (1, math.inf),
    "select_every": (1, math.inf),
    "batch_size": (1, math.inf),
    "feature_width": (1, math.inf),
    "width": (4, 8192),
    "heads": (1, 128),
    "members": (1, 32),
    "language_layers": (1, 64),
    "cross_layers": (1, 64),
    "max_words": (2, 4096),
    "dropout": (0, 0.95),
    "own_rollouts": (0, 1),
    "soft_targets": (0, 100),
    "progress": (0, 100),
    "impatience": IMPATIENCE_RANGE,
}

_CHOICES = {
    "size": Size,
    "preset": Preset,
    "routes": Routes,
    "conditioning": Conditioning,
    "precision": Precision,
    "optimiser": Optimiser,
}


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """Train an agent to minimise `-log p(logged action | instruction, history, token)`.

    This is algorithm 1 of Bundele et al. 2024 (https://arxiv.org/abs/2403.18454). The method
    `stitch` instead learns the actions of a teacher, which plans on a map rebuilt from the log. A
    setting left as `None` takes its value from `size`.
    """

    data: Path
    """The data folder to train on. If --logs is a file, the folder supplies the captions or image
    features, and the splits for validation."""
    logs: Pluggable
    """The log to learn from. Give a log file, or a kind of log to make now: expert, noisy15 (or any
    other percentage), mixture, random or your own module:object."""
    method: Pluggable
    """The method is bc (behaviour cloning), a reward token (sparse, dense or return), stitch
    (DAgger on a map that it rebuilds from the log), iql, or your own module:object."""
    agent: Pluggable | None = None
    """The agent is lstm, scout, vlnbert, mtvm or your own module:object. The default is vlnbert
    with --size paper. Otherwise it is scout for stitch, and lstm for other methods."""
    views: str | None = None
    """What the agent sees: captions, none, or a TSV or HDF5 file of image features. The default is
    what the data folder has."""
    size: Size | None = None
    """The size sets the defaults of the other settings. The size cpu (the default) suits a laptop,
    and the size paper is the published model and training budget."""
    preset: Preset | None = None
    """For stitch, --preset best gives the best scores that we have measured. It adds pretrained
    word vectors, which are downloaded once."""
    updates: int | None = None
    """The number of optimiser steps to train for."""
    seed: int = 0
    """The random seed of the weights and the batches. It never changes the log."""
    init: Path | None = None
    """Start from the weights and the vocabulary of the run in this folder."""
    method_args: Arguments = None
    """Keyword arguments for iql, or for your own token or method."""
    log_args: Arguments = None
    """Keyword arguments for your own kind of log."""

    dataset: str | None = None
    """The dataset to read where the folder holds several: r2r, r4r, rxr or reverie."""
    language: str | None = None
    """Keep only the instructions in these languages, such as en or en-IN,hi."""
    feature_width: int | None = None
    """Read this many leading columns of the image features. The default is every column, except any
    1,000 class logits at the end."""
    fraction: float = 1.0
    """Train on only this share of the log's episodes."""
    draw: int = 0
    """The random seed that chooses which episodes --fraction keeps."""
    holdout: int = 0
    """Keep this many training buildings out of the log, as the split `holdout`."""
    select_on: str | None = None
    """Keep the checkpoint with the best success rate on this split, instead of the last one.
    Success is measured under the beacon protocol, which ends an episode near its goal."""
    select_every: int | None = None
    """The number of updates between the evaluations of --select-on. The default is a tenth of the
    run."""

    own_rollouts: float | None = None
    """For stitch, the share of episodes that the agent walks itself (student forcing). The default
    is 0.5."""
    soft_targets: float | None = None
    """For stitch, the temperature of the teacher's softmax, in metres: a move that adds this much
    to the route gets 1/e of the best move's probability. The default is 0.3."""
    progress: float | None = None
    """For stitch, the weight of the loss on the agent's estimate of the metres left. The default is
    0.5."""
    routes: Routes | None = None
    """For stitch, which route to teach. 'shortest' teaches the shortest path. 'logged' teaches
    the recorded route if it ended at its goal, and otherwise the shortest path. The default,
    'auto', means 'logged' if most routes have a detour."""
    speaker: bool | None = None
    """For stitch, also train on new routes, with instructions from a speaker model that is trained
    on the log. It is on by default with --agent scout."""
    impatience: float | None = None
    """For stitch, how much STOP's logit rises with each move past the median route's length. The
    default is 0.3 with a speaker, and otherwise 0."""
    memory: bool | None = None
    """With --agent scout, let the agent head for any place that it has seen but not visited, and
    not only for a neighbour. It is on by default."""
    word_vectors: str | None = None
    """With --agent scout, use the word vectors of this BERT model (a name or a folder), so that
    similar words match. The value 'none' means no pretrained vectors."""

    conditioning: Conditioning | None = None
    """How the reward token enters the agent's state: add (the default) adds its embedding, concat
    concatenates the embedding, and scalar adds the token itself to every element."""
    cues: bool | None = None
    """Give the agent two hand-made features: odometry, and the overlap of the instruction with the
    captions."""
    lengths: bool | None = None
    """Let the agent (lstm, vlnbert or mtvm) see how long each edge is. It is on by default for
    stitch. It is also on for lstm, except with --method dense, where the agent could match the
    token to an edge's length and ignore the instruction."""
    mirror: bool | None = None
    """Augment the data by reflecting half of the episodes whose instruction says left or right, and
    swapping those words. This is never done with image features."""
    tokenizer: str | None = None
    """With --tokenizer words, a vocabulary is learned from the log. Otherwise, give the name or
    folder of a BERT model, whose tokenizer is used."""
    pretrained: bool = False
    """Start the language encoder from the weights of the --tokenizer model."""
    batch_size: int | None = None
    """The number of episodes in each update."""
    learning_rate: float | None = None
    """The peak learning rate of the optimiser."""
    optimiser: Optimiser | None = None
    """The optimiser to train with. The default is adamw, and muon for stitch at the size cpu."""
    precision: Precision | None = None
    """With mixed, the agent computes in bfloat16 on a CUDA device that supports it."""
    dropout: float | None = None
    """The dropout rate on the instruction and the views."""
    members: int | None = None
    """The number of agents in an ensemble, which acts by their mean log-probability. The default is
    1."""
    width: int | None = None
    """The width of the agent's hidden vectors."""
    heads: int | None = None
    """The number of heads in each attention layer."""
    language_layers: int | None = None
    """The number of layers in a transformer agent's language encoder."""
    cross_layers: int | None = None
    """The number of layers in a transformer agent's cross-modal encoder, or of scout's recurrent
    layers."""
    max_words: int | None = None
    """The maximum length of an instruction, in words. Longer instructions are cut, and counted in a
    warning."""

    def __post_init__(self) -> None:
        replace_objects_with_names(self, "logs", "method", "agent")
        require_method(self.method)
        for name, kind in _CHOICES.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), get_args(kind))
        check_settings(self, _RANGES)
        if self.preset:
            self._expand_preset(self.preset)
        if self.word_vectors == "none":
            object.__setattr__(self, "word_vectors", None)
        if self.agent is not None and not is_plugin(self.agent):
            require_choice("agent", self.agent, [*AGENTS, "or your own module:object"])
        require(0 < self.fraction <= 1, f"fraction must be above 0 and at most 1: {self.fraction}")
        require(
            self.learning_rate is None or 0 < self.learning_rate < math.inf,
            f"learning_rate must be above 0, not {self.learning_rate}",
        )
        if self.method != "stitch":
            refuse_unused(self, _only_for_stitch(self.method))
        if self.width and self.heads:
            require(
                self.width % 4 == 0 and self.width % self.heads == 0,
                f"width {self.width} must divide by 4 and by the {self.heads} heads",
            )

    def _expand_preset(self, preset: Preset) -> None:
        """Replace the preset by the settings that it stands for. A run stores only those."""
        require(
            (self.method, self.agent or "scout", self.size or "cpu") == ("stitch", "scout", "cpu"),
            f"--preset {preset} is for --method stitch, with its own agent and size",
        )
        for name, value in PRESETS[preset].items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        object.__setattr__(self, "preset", None)

    def completed(self) -> RunSettings:
        """Return these settings with a default in place of each `None`."""
        size = self.size or "cpu"
        defaults = defaults_for(size, self.agent, self.method, self.speaker, self.tokenizer)
        require(
            not self.speaker or (self.tokenizer or defaults["tokenizer"]) == "words",
            "the speaker generates whole words, so it needs --tokenizer words",
        )
        filled = {k: v for k, v in defaults.items() if getattr(self, k) is None}
        if self.members == 1:  # An ensemble of one is stored as no ensemble.
            filled["members"] = None
        return RunSettings(**vars(self) | filled)

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Unused:
        """Return the settings that have no effect on a run, each with the reason.

        Args:
            values: The settings of a run, by name.
        """
        method, views = values["method"], values.get("views")
        default_agent = defaults_for(values.get("size") or "cpu", None, method)["agent"]
        unused = unused_by(values.get("agent") or default_agent)
        if values.get("fraction", cls.fraction) == 1:
            unused["draw"] = "it needs a --fraction under 1"
        if method in TOKENS:
            unused["method_args"] = f"{method} has none"
        if not is_plugin(str(values.get("logs"))):
            unused["log_args"] = "they are for your own kind of log"
        if not values.get("select_on"):
            unused["select_every"] = "it needs --select-on"
        if values.get("logs") == "random":
            unused["routes"] = "a random walk never stops at its goal"
        if views not in (None, "captions", "none"):
            unused["mirror"] = "image features cannot be reflected"
        return unused | ({} if method == "stitch" else _only_for_stitch(method))

    def to_json(self) -> dict[str, Any]:
        """Return the settings as the JSON values that a run stores."""
        return to_json(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> TrainSettings:
        """Rebuild settings from the JSON values that a run stores.

        Args:
            saved: What `to_json` returned.
        """
        return from_keywords(cls, saved)


def _only_for_stitch(method: str) -> Unused:
    purpose = f"it is a setting of the method stitch, not of {method}"
    return dict.fromkeys((*STITCH_DEFAULTS, "speaker", "impatience"), purpose)


@dataclass(frozen=True, kw_only=True)
class RunSettings(TrainSettings):
    """Settings whose defaults have been filled in."""

    agent: str
    size: Size
    updates: int
    tokenizer: str
    batch_size: int
    learning_rate: float
    mirror: bool
    width: int
    max_words: int

    @property
    def recipe(self) -> Recipe:
        """The hyperparameters that the size fixes."""
        return RECIPES[self.size]

    def agent_spec(
        self, words: int, views: Views, vector_width: int, token_scale: float, retraces: bool
    ) -> AgentSpec:
        """Return the `AgentSpec` for these settings. That class describes the arguments."""
        shared_names = {field.name for field in fields(AgentSpec)} & {*ARCHITECTURE, "dropout"}
        shared = {name: getattr(self, name) for name in shared_names}
        return AgentSpec(
            words=words,
            vector_width=vector_width,
            retraces=retraces,
            views=views.kind,
            feature_width=views.width,
            feedforward=self.recipe.feedforward * self.width,
            cross_dropout=self.recipe.cross_dropout,
            token_scale=token_scale,
            **{name: value for name, value in shared.items() if value is not None},
        )
