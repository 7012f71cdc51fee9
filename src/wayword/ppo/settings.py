"""The settings of a shaping run. One definition gives the flags, TOML keys and saved config."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from wayword.common.errors import require
from wayword.common.objects import name_objects
from wayword.common.runs.arguments import Arguments
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.settings import (
    SEEDS,
    Pluggable,
    Unused,
    check_ranges,
    check_settings,
)
from wayword.common.storage.fingerprints import file_digest
from wayword.envs.registry import family_of, has_recorded_targets
from wayword.rewards.build import is_matcher, is_pretrained, model_input, settled, takes_demos
from wayword.rewards.settings import RANGES, TaskSettings
from wayword.rewards.unused import DEMOS_PURPOSE, unused_by_reward

JOB = "shaping"

_RANGES = {
    "steps": (1, 10**10),
    "seed": SEEDS,
    "envs": (1, 4096),
    "rollout": (1, 65536),
    "epochs": (1, 1000),
    "minibatches": (1, 65536),
    "learning_rate": (1e-12, math.inf),
    "clip": (1e-6, 1),
    "entropy": (0, math.inf),
    "gae_lambda": (0, 1),
    "intrinsic": (0, math.inf),
    "half_life": (0, math.inf),
    "win_cap": (1, math.inf),
}

_MOST_AT_ONCE = 2**20

_FAST = {
    "explore": "rnd",
    "steps": 200_000,
    "envs": 32,
    "rollout": 64,
    "epochs": 4,
    "minibatches": 4,
    "learning_rate": 1e-3,
    "clip": 0.2,
    "entropy": 0.01,
    "intrinsic": 1 / 3,
    "half_life": 100,
    "normalise": False,
}
_PRESETS: dict[str, dict[str, Any]] = {
    # Nothing scores in A1 before the win, and three gates must be passed on curiosity alone.
    "a1": _FAST | {"intrinsic": 3.0},
    "a2": _FAST,
    "b3": _FAST,
    "pixels": _FAST | {"envs": 16, "epochs": 3, "learning_rate": 3e-4, "normalise": True},
    "babyai": _FAST | {"explore": "none", "steps": 300_000},
    "other": _FAST
    | {"explore": "none", "envs": 16, "epochs": 10, "entropy": 0.001, "normalise": True},
    "paper": _FAST
    | {"steps": 4_000_000, "envs": 8, "rollout": 128, "epochs": 3}
    | {"learning_rate": 1e-4, "clip": 0.1, "entropy": 0.001, "half_life": 0},
}


@dataclass(frozen=True, kw_only=True)
class ShapeSettings(TaskSettings):
    """Train with PPO on a task's own reward plus a shaping reward.

    This is the setting of Huang et al. 2023 (https://arxiv.org/abs/2305.16621). PPO
    (https://arxiv.org/abs/1707.06347) maximises `min(ratio * A, clip(ratio) * A)`. The advantage
    `A` is that of the rewards, plus `intrinsic` times that of RND
    (https://arxiv.org/abs/1810.12894). A setting left as `None` takes its value from `preset`.
    """

    explore: Literal["rnd", "none"] | None = None
    """Whether to add the intrinsic reward of random network distillation (RND). The default is rnd
    in the rooms and with the paper's preset, and otherwise none."""
    see_progress: bool = False
    """Show the agent which step of the instruction is current by rule 1, whichever reward it is
    trained on."""
    steps: int | None = None
    """The number of agent steps to train for, which is rounded up to a multiple of the
    environments. Raise it in the same command to train a finished run for longer."""
    seed: int = 0
    """The random seed of the weights, the sampled actions and the episodes."""
    preset: Literal["fast", "paper"] = "fast"
    """The defaults of the learner's settings are either tuned for two cores (fast) or the paper's.
    The paper's also take its recorded targets, and pay a matcher as its code does."""
    envs: int | None = None
    """The number of environments that step together."""
    rollout: int | None = None
    """The number of steps that each environment takes between two updates."""
    epochs: int | None = None
    """The number of passes that PPO makes over each rollout."""
    minibatches: int | None = None
    """The number of minibatches into which each pass splits the rollout."""
    learning_rate: float | None = None
    """The learning rate of the Adam optimiser."""
    clip: float | None = None
    """The clip range of PPO, which is how far an action's probability ratio may move from 1."""
    entropy: float | None = None
    """The weight of the entropy bonus in PPO's loss."""
    gae_lambda: float = 0.95
    """The lambda of generalised advantage estimation, which trades bias against variance."""
    intrinsic: float | None = None
    """The weight of RND's advantage, where that of the rewards has the weight 1."""
    half_life: int | None = None
    """The number of wins in which that weight halves, so that an agent which has found the way
    keeps to it. At 0 it never shrinks, as in the paper."""
    normalise: bool | None = None
    """Scale observations and rewards by their running statistics. The fast preset does so for
    pixels and for Gymnasium tasks."""
    hidden: tuple[int, ...] = ()
    """The widths of the hidden layers of the network's trunk. The default is 128 64, and 512 for
    images."""
    demos: Path | None = None
    """Episodes that do the task, from which a pretrained model takes a conformal threshold: JSON
    objects with a seed and actions."""
    init: Path | None = None
    """Start from the network of the shaping run in this folder."""
    win_cap: int = 1500
    """The number of wins at which the area under the curve of wins (AUC) counts as full."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, _RANGES)
        require(
            len(self.hidden) <= 16 and all(0 < width <= 8192 for width in self.hidden),
            f"hidden must be up to 16 widths, each from 1 to 8192; not {list(self.hidden)}",
        )

    def completed(self, begun: RunFolder | None = None) -> RunSettings:
        """The same with a value in place of each `None` that applies.

        Args:
            begun: A run that began from `init`, and so has the shape that its network had then.
        """
        defaults = _preset(vars(self)) | self._rewarding()
        missing = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        missing |= self._inherited(begun) if self.init else {}
        return RunSettings(**vars(settled(self.reward, replace(self, **missing))))

    def _rewarding(self) -> dict[str, Any]:
        """The preset's defaults for the reward. The paper has nothing on other tasks and models."""
        if self.preset != "paper":
            return {"targets": "written"}
        is_learned = is_matcher(self.reward) and not is_pretrained(self.reward) and not self.repair
        targets = "recorded" if has_recorded_targets(self.task) else "written"
        return {"targets": targets} | ({"pay": "released"} if is_learned else {})

    def _inherited(self, begun: RunFolder | None) -> dict[str, Any]:
        """The settings that shape the network which `init` names."""
        folder = begun or RunFolder(self.init or "")
        parent = folder.settings(JOB, RunSettings)
        if not begun:
            folder.require_finished()
        theirs = {name: getattr(parent, name) for name in ("hidden", "normalise")}
        for name, value in theirs.items():
            require(
                getattr(self, name) in (None, (), value),
                f"{folder.path}: its {name} is {'the default' if value == () else value}, so a run "
                f"with {getattr(self, name)} cannot start from its weights",
            )
        return theirs

    @staticmethod
    def unused(values: Mapping[str, Any]) -> Unused:
        """The settings that have no effect on a run with these values.

        Args:
            values: The settings of a run, by name.
        """
        unused = unused_by_reward(values["reward"], values)
        if (values.get("explore") or _preset(values)["explore"]) == "none":
            purpose = "it weighs RND's bonus, which needs --explore rnd"
            unused |= dict.fromkeys(("intrinsic", "half_life"), purpose)
        if not takes_demos(values["reward"], values.get("repair", ())):
            unused["demos"] = DEMOS_PURPOSE
        return unused


def _preset(values: Mapping[str, Any]) -> dict[str, Any]:
    task = values["task"]
    kind = "pixels" if values.get("obs") == "pixels" else family_of(task).preset(task)
    return _PRESETS["paper" if values.get("preset") == "paper" else kind]


@dataclass(frozen=True, kw_only=True)
class RunSettings(ShapeSettings):
    """Settings whose preset has been applied."""

    steps: int
    envs: int
    rollout: int
    epochs: int
    minibatches: int
    learning_rate: float
    clip: float
    entropy: float
    intrinsic: float
    half_life: int = 0
    normalise: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        at_once = self.envs * self.rollout
        require(
            self.minibatches <= at_once <= _MOST_AT_ONCE,
            f"envs times rollout is {at_once}; it must be from minibatches to {_MOST_AT_ONCE:,}",
        )

    def model_inputs(self) -> dict[str, str]:
        """By which a run notices that its pretrained model, or that model's demos, have changed."""
        return model_input(self.reward) | ({"demos": file_digest(self.demos)} if self.demos else {})

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to a multiple of `envs`."""
        return -(-self.steps // self.envs) * self.envs


@dataclass(frozen=True, kw_only=True)
class PlaySettings:
    """Which fresh episodes a trained agent is scored on."""

    task: Pluggable | None = None
    """Another task to play, which must have the same spaces. The default is the run's own."""
    env_args: Arguments = None
    """Keyword arguments for the environment. On the run's own task, they are laid over those that
    it was trained with."""
    success: Pluggable | None = None
    """What counts as a win, in place of the run's own test."""
    max_steps: int | None = None
    """The time limit of an episode of a Gymnasium task, in place of the run's own."""
    episodes: int = 100
    """The number of episodes that the agent plays. The random control plays the same ones."""
    greedy: bool = False
    """Take the likeliest actions, in place of sampling them as in training."""
    seed: int = 0
    """The random seed of the first episode. The others count up from it."""

    def __post_init__(self) -> None:
        name_objects(self, "task", "success")
        check_settings(
            self, {"episodes": (1, 10**6), "seed": SEEDS, "max_steps": RANGES["max_steps"]}
        )
