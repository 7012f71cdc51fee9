"""The settings of a shaping run.

A shaping run trains PPO on a task's reward plus a shaping reward. Each dataclass field defines a
command-line flag, a TOML key and an entry of the saved config. A *room* is a task in Montezuma's
Revenge, and *the paper* is Huang et al. (2023).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from wayword.common.errors import require
from wayword.common.objects import replace_objects_with_names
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
from wayword.envs.protocol import Environment, Spaces, Targets
from wayword.envs.registry import family_of, has_recorded_targets
from wayword.ppo.preprocessor import is_continuous_control
from wayword.rewards.build import (
    is_matcher,
    is_pretrained,
    model_input,
    resolve_settings,
    takes_demos,
)
from wayword.rewards.settings import RANGES, TaskSettings
from wayword.rewards.stacks import name_of_task
from wayword.rewards.task import load_task
from wayword.rewards.unused import DEMOS_PURPOSE, unused_by_reward

JOB = "shaping"
"""The kind of run, as a run folder records it."""

_RANGES = {
    "steps": (1, 10**10),
    "seed": SEEDS,
    "envs": (1, 4096),
    "rollout": (1, 65536),
    "epochs": (1, 1000),
    "minibatches": (1, 65536),
    "learning_rate": (1e-12, math.inf),
    "clip": (1e-6, 1),
    "anneal_steps": (0, math.inf),
    "entropy": (0, math.inf),
    "gae_lambda": (0, 1),
    "intrinsic": (0, math.inf),
    "half_life": (0, math.inf),
    "win_cap": (1, math.inf),
}

_MAX_ROLLOUT_STEPS = 2**20

_FINAL_RATE_FRACTION = 0.1
"""The learning rate anneals to this fraction, not to 0, so that an extended run still learns."""

_FAST = {
    "explore": "rnd",
    "steps": 200_000,
    "envs": 32,
    "rollout": 64,
    "epochs": 4,
    "minibatches": 4,
    "learning_rate": 1e-3,
    "anneal_steps": 0,
    "critic": "shared",
    "clip": 0.2,
    "entropy": 0.01,
    "gae_lambda": 0.95,
    "intrinsic": 1 / 3,
    "half_life": 100,
    "normalise": False,
}
_OTHER = _FAST | {"explore": "none", "envs": 16, "epochs": 10, "entropy": 0.001, "normalise": True}
_PRESETS: dict[str, dict[str, Any]] = {
    # Room A1 has no reward before the win, so RND alone must lead the agent past three laser gates.
    "a1": _FAST | {"intrinsic": 3.0},
    "a2": _FAST,
    "b3": _FAST,
    "babyai": _FAST | {"explore": "none", "steps": 300_000},
    "other": _OTHER,
    "paper": _FAST
    | {"steps": 4_000_000, "envs": 8, "rollout": 128, "epochs": 3}
    | {"learning_rate": 1e-4, "clip": 0.1, "entropy": 0.001, "half_life": 0},
}

_PIXELS = {"steps": 300_000, "envs": 16, "epochs": 3, "learning_rate": 3e-4, "normalise": True}
"""Overrides of a room's preset for pixel observations."""

_CONTINUOUS = {
    "minibatches": 8,
    "learning_rate": 4e-4,
    "anneal_steps": 500_000,
    "entropy": 0.0,
    "gae_lambda": 0.97,
    "critic": "separate",
}
"""Overrides of the preset `other` for continuous control: `Box` actions, and no image observed."""

_SHORTEST_ROLLOUT = 16
"""The minimum default rollout length. A user's vector environment gets shorter rollouts the more
environments it has, but GAE works poorly on fewer steps than this."""


@dataclass(frozen=True, kw_only=True)
class ShapeSettings(TaskSettings):
    """Train with PPO on a task's own reward plus a shaping reward.

    This is the setting of Huang et al. 2023 (https://arxiv.org/abs/2305.16621). PPO
    (https://arxiv.org/abs/1707.06347) maximises `min(ratio * A, clip(ratio) * A)`. `A` is the
    rewards' advantage, plus `intrinsic` times the advantage of RND
    (https://arxiv.org/abs/1810.12894). A setting left as `None` takes its value from `preset`.
    """

    explore: Literal["rnd", "none"] | None = None
    """Whether to add the intrinsic reward of random network distillation (RND). The default is rnd
    in Montezuma's rooms and with --preset paper, and otherwise none."""
    see_progress: bool = False
    """Show the agent how many steps of the instruction it has fully completed in order. The count
    does not depend on which reward the agent is trained on."""
    steps: int | None = None
    """The number of agent steps to train for, which is rounded up to a multiple of --envs. To train
    a finished run for longer, repeat its command with a larger value."""
    seed: int = 0
    """The random seed of the weights, the sampled actions and the episodes."""
    preset: Literal["fast", "paper"] = "fast"
    """Which defaults PPO uses: fast is tuned for two CPU cores, and paper follows Huang et al.
    --preset paper also implies --targets recorded if the task supports it, and --pay released if
    the reward is a trained matcher."""
    envs: int | None = None
    """The number of environments that step together. If the task is your own vector environment,
    its size is used."""
    rollout: int | None = None
    """The number of steps that each environment takes between two updates."""
    epochs: int | None = None
    """The number of passes that PPO makes over each rollout."""
    minibatches: int | None = None
    """The number of minibatches into which each pass splits the rollout."""
    learning_rate: float | None = None
    """The learning rate of the Adam optimiser."""
    anneal_steps: int | None = None
    """The number of steps over which the learning rate falls linearly to a tenth of its initial
    value, where it then stays. A value of 0 turns annealing off. By default it is on only for
    continuous control."""
    clip: float | None = None
    """The clip range of PPO, which is how far an action's probability ratio may move from 1."""
    entropy: float | None = None
    """The weight of the entropy bonus in PPO's loss."""
    gae_lambda: float | None = None
    """The lambda of generalised advantage estimation, which trades bias against variance."""
    intrinsic: float | None = None
    """The weight of RND's advantage. The rewards' advantage has a weight of 1."""
    half_life: int | None = None
    """The number of wins after which the weight of RND's advantage has halved, so that an agent
    which wins stops exploring. A value of 0 keeps the weight constant, as in Huang et al."""
    normalise: bool | None = None
    """Scale observations and rewards by their running statistics. The fast preset does so for
    pixels and for Gymnasium tasks."""
    hidden: tuple[int, ...] = ()
    """The widths of the hidden layers of each MLP. The default is two layers of 128 and 64 units.
    With a separate critic it is two layers of 128, and for images it is one layer of 512."""
    critic: Literal["shared", "separate"] | None = None
    """Whether the policy and the critic share one MLP of ReLUs, or each has its own of tanh units.
    The default is separate for continuous control. On such a task, --critic shared also switches
    the other PPO defaults to the values for discrete actions."""
    demos: Path | None = None
    """A file of successful episodes, as JSON objects with a seed and actions. They calibrate the
    conformal threshold on a pretrained model's scores."""
    init: Path | None = None
    """Start from the network of the shaping run in this folder."""
    win_cap: int = 1500
    """The cap on the cumulative number of wins, when the area under their curve (AUC) is computed.
    An AUC of 1 means that the cap was reached at once."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, _RANGES)
        require(
            len(self.hidden) <= 16 and all(0 < width <= 8192 for width in self.hidden),
            f"hidden must be up to 16 widths, each from 1 to 8192; not {list(self.hidden)}",
        )

    def completed(
        self, resumed: RunFolder | None = None, environment: Environment | None = None
    ) -> RunSettings:
        """Return these settings with the default in place of each `None`.

        Args:
            resumed: This run's folder, if it has already copied its initial weights from `init`.
                The network's shape is then read from this folder, since `init` may have changed.
            environment: The task's environment, if it is loaded. Defaults depend on its spaces.
        """
        if environment is None:
            with closing(environment_of(self)) as loaded:
                return self.completed(resumed, loaded)
        settings = replace(self, **self._inherited(resumed)) if self.init else self
        defaults = settings._learner_defaults(environment.spaces) | self._reward_defaults()
        missing = {key: value for key, value in defaults.items() if getattr(settings, key) is None}
        return RunSettings(**vars(resolve_settings(self.reward, replace(settings, **missing))))

    def _learner_defaults(self, spaces: Spaces) -> dict[str, Any]:
        defaults = _preset(vars(self))
        if defaults is _OTHER and self.critic != "shared" and is_continuous_control(spaces):
            defaults = defaults | _CONTINUOUS
        if size := spaces.batch_size:  # The task is a vector environment that the user made.
            require(
                self.envs in (None, size),
                f"{self.task}: is a batch of {size} environments, so --envs cannot be {self.envs}",
            )
            rollout = max(defaults["envs"] * defaults["rollout"] // size, _SHORTEST_ROLLOUT)
            defaults = defaults | {"envs": size, "rollout": rollout}
        return defaults

    def _reward_defaults(self) -> dict[str, Any]:
        """Return the preset's defaults for the reward settings `targets` and `pay`."""
        defaults: dict[str, Any] = {"targets": _default_targets(self)}
        follows_paper = self.preset == "paper" and not self.repair
        if follows_paper and not is_pretrained(self.reward) and is_matcher(self.reward):
            defaults["pay"] = "released"  # As in the paper's released code.
        return defaults

    def _inherited(self, resumed: RunFolder | None) -> dict[str, Any]:
        """The settings that fix the shape of the network, taken from the run that `init` names."""
        folder = resumed or RunFolder(self.init or "")
        parent = folder.settings(JOB, RunSettings)
        if not resumed:
            folder.require_finished()
        inherited = {name: getattr(parent, name) for name in ("hidden", "normalise", "critic")}
        for name, value in inherited.items():
            require(
                getattr(self, name) in (None, (), value),
                f"{folder.path}: its {name} is {'the default' if value == () else value}, so a run "
                f"with {getattr(self, name)} cannot start from its weights",
            )
        return inherited

    @staticmethod
    def unused(values: Mapping[str, Any]) -> Unused:
        """Return the settings that have no effect on a run with these values.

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


def environment_of(settings: ShapeSettings, cache_megabytes: float = 0) -> Environment:
    """Load the task's environment, from settings whose defaults may not be filled in yet."""
    targets = settings.targets or _default_targets(settings)
    return load_task(replace(settings, targets=targets), cache_megabytes).environment


def _default_targets(settings: ShapeSettings) -> Targets:
    is_recorded = settings.preset == "paper" and has_recorded_targets(settings.task)
    return "recorded" if is_recorded else "written"


def _preset(values: Mapping[str, Any]) -> dict[str, Any]:
    if values.get("preset") == "paper":
        return _PRESETS["paper"]
    preset = _PRESETS[family_of(values["task"]).preset(values["task"])]
    return preset | _PIXELS if values.get("obs") == "pixels" else preset


@dataclass(frozen=True, kw_only=True)
class RunSettings(ShapeSettings):
    """Settings whose preset has been applied."""

    steps: int
    envs: int
    rollout: int
    epochs: int
    minibatches: int
    learning_rate: float
    anneal_steps: int
    critic: Literal["shared", "separate"]
    clip: float
    entropy: float
    gae_lambda: float
    intrinsic: float
    half_life: int
    normalise: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        rollout_steps = self.envs * self.rollout
        require(
            self.minibatches <= rollout_steps <= _MAX_ROLLOUT_STEPS,
            f"envs times rollout is {rollout_steps}; it must be from minibatches to "
            f"{_MAX_ROLLOUT_STEPS:,}",
        )

    def model_inputs(self) -> dict[str, str]:
        """Fingerprints of the pretrained model and the demos, by which a run notices a change."""
        return model_input(self.reward) | ({"demos": file_digest(self.demos)} if self.demos else {})

    def rate_at(self, step: int, anneal_steps: int | None = None) -> float:
        """The learning rate at a step. `anneal_steps` replaces the setting of that name."""
        horizon = self.anneal_steps if anneal_steps is None else anneal_steps
        annealed_fraction = min(step / horizon, 1) if horizon else 0
        return self.learning_rate * (1 - (1 - _FINAL_RATE_FRACTION) * annealed_fraction)

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to a multiple of `envs`."""
        return math.ceil(self.steps / self.envs) * self.envs


@dataclass(frozen=True, kw_only=True)
class PlaySettings:
    """The settings for evaluating a trained agent on episodes that training did not use."""

    task: Pluggable | None = None
    """Another task to play, which must have the same spaces. The default is the run's own."""
    env_args: Arguments = None
    """Keyword arguments for the environment. On the run's own task, they are merged into the
    arguments that it was trained with."""
    success: Pluggable | None = None
    """What counts as a win, in place of the run's own test."""
    max_steps: int | None = None
    """The time limit of an episode of a Gymnasium task, in place of the run's own."""
    episodes: int = 100
    """The number of episodes that the agent plays. A random policy plays the same ones."""
    greedy: bool = False
    """Take the likeliest actions, in place of sampling them as in training."""
    seed: int = 0
    """The random seed of the first episode. The others count up from it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", name_of_task(self.task))
        replace_objects_with_names(self, "success")
        ranges = {"episodes": (1, 10**6), "seed": SEEDS, "max_steps": RANGES["max_steps"]}
        check_settings(self, ranges)
