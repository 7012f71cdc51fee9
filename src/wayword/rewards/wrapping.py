"""Tasks and rewards for other people's trainers."""

import sys
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv

from wayword.common.errors import listing, require
from wayword.common.objects import name_of
from wayword.common.runs.settings import (
    changed_settings,
    known_keywords,
    plain,
    refuse_unused,
)
from wayword.envs.demos import Demos, demo_records
from wayword.envs.instructed.spec import TaskSpec
from wayword.envs.protocol import CACHE_MEGABYTES, Coarse, Env, Seeing, Targets
from wayword.rewards.build import RULES, Source, examples_of, make_reward, takes_demos
from wayword.rewards.functions import own_copy
from wayword.rewards.repairs.registry import RepairName
from wayword.rewards.reward import Reward
from wayword.rewards.settings import Pay, RewardSettings, TaskSettings
from wayword.rewards.stacks import insert_beneath, require_environment
from wayword.rewards.task import UNNAMED, Task, load_task, task_of
from wayword.rewards.unused import DEMOS_PURPOSE, unused_by_reward
from wayword.rewards.vec_env import RewardedVecEnv
from wayword.rewards.wrappers import Rewarded, RewardedVector

AnyTask = str | PathLike[str] | TaskSpec | Callable[..., Any]

_KEPT_OUTSIDE = "VecNormalize", "NormalizeReward", "Autoreset", "DictInfoToList", "NumpyToTorch"
"""The wrappers that a reward goes beneath.

A normaliser must scale both rewards alike, and an off-policy learner stores the reward that reached
`VecNormalize`. The others hide a reset, or change the form of a step.
"""


@known_keywords
def make_env(
    task: AnyTask,
    num_envs: int | None = None,
    *,
    render: bool = False,
    sticky: bool = True,
    cache_megabytes: float = CACHE_MEGABYTES,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    obs: Seeing = "state",
    coarse: Coarse | None = None,
    shuffle_instructions: bool = False,
    max_steps: int | None = None,
    env_args: Mapping[str, Any] | None = None,
) -> Any:
    """Make a task's environment, for any trainer. `add_reward` adds a shaping reward to it.

    Args:
        task: As `--task` takes it, such as `montezuma/a1` or `babyai/BabyAI-GoToLocal-v0`, or a
            `TaskSpec`.
        num_envs: Make a vector environment of this many. Rooms then share an emulator and a cache.
        render: Make it with `render_mode="rgb_array"`.
        sticky: Whether a room repeats the last action a quarter of the time.
        cache_megabytes: The limit of a room's transition cache, which `close` saves; 0 is no cache.
        autoreset_mode: When a vector environment resets an episode that has ended.
        obs: Whether the agent sees a room as features of its state, or as pixels.
        coarse: Give a room's instruction in less detail, by skipping every other step or by
            dropping the actions.
        shuffle_instructions: Show a BabyAI agent the mission of another episode, to see how much it
            reads.
        max_steps: A time limit for a Gymnasium task, in place of its own.
        env_args: Keyword arguments for a Gymnasium task's constructor.

    Returns:
        A Gymnasium environment, or with `num_envs` a vector environment.
    """
    require(num_envs is None or num_envs > 0, f"num_envs must be at least 1, not {num_envs}")
    settings = {
        "obs": obs,
        "coarse": coarse,
        "shuffle_instructions": shuffle_instructions,
        "max_steps": max_steps,
        "env_args": env_args,
    }
    loaded = _task(task, settings, cache_megabytes).with_options(refuses_endless=False).environment
    if num_envs is None:
        return loaded.make(frames=render, sticky=sticky)
    return loaded.make_batch(num_envs, frames=render, sticky=sticky, mode=autoreset_mode)


@known_keywords
def add_reward(
    env: Any,
    reward: Source,
    *,
    task: AnyTask | None = None,
    pay: Pay | None = None,
    match: Literal["full", "partial"] | None = None,
    order: Literal["strict", "any"] | None = None,
    repair: RepairName | Sequence[RepairName] = (),
    threshold: float = RewardSettings.threshold,
    coverage: float = RewardSettings.coverage,
    instruction: str | None = None,
    negatives: Sequence[str] = (),
    baseline: str | None = None,
    projection: float = RewardSettings.projection,
    demos: Demos | None = None,
    alpha: float = RewardSettings.alpha,
    shaping_weight: float = RewardSettings.shaping_weight,
    reward_args: Mapping[str, Any] | None = None,
    replace: bool = False,
    terms: Sequence[str] = (),
    weights: Mapping[str, float] | None = None,
    gamma: float = RewardSettings.gamma,
    obs: Seeing = "state",
    coarse: Coarse | None = None,
    targets: Targets | None = None,
    shuffle_instructions: bool = False,
    max_steps: int | None = None,
    env_args: Mapping[str, Any] | None = None,
) -> Any:
    """Wrap an environment so that each step also gets a shaping reward.

    Args:
        env: A Gymnasium environment or vector environment, or a Stable-Baselines3 `VecEnv`.
        reward: A function `(observation, action, next_observation, info)`, a `FrameMatcher`, a
            matcher's run, `hf:MODEL` or a reward's name.
        task: For a rule or a matcher, the task that `make_env` made the environment from.
        pay: How a rule or a matcher rewards each step of the instruction: once (the default),
            repeat (the last step can be earned again), potential (potential-based shaping) or
            released (as the shaping paper's code does).
        match: Whether a step of the instruction needs both its action and its place (full), or
            earns half for each (partial). The default is the rule's.
        order: Whether only the current step of the instruction can be rewarded (strict), or any
            step. The default is the rule's.
        repair: The repairs to apply: `conformal`, `threshold`, `order`, `bimi`, `once` or
            `potential`. They apply in that order, however they are given.
        threshold: The score under which the repairs threshold and bimi give nothing, and at which a
            matcher's sentence counts as done.
        coverage: The share of true pairs of a clip and a sentence that a conformal threshold lets
            through.
        instruction: The paragraph that a matcher follows. The default is the task's own sentences.
        negatives: For a pretrained model, sentences that say what must not count.
        baseline: For a pretrained dual encoder, a sentence for the scene without the goal.
        projection: How much of what does not tell that from the goal is projected out, 0 to 1.
        demos: Episodes that do the task, from which a pretrained model takes a conformal threshold:
            objects with a `seed` and `actions`, or a JSON file of them. They are played in `task`,
            or else in `env`, which must then be a single environment.
        alpha: The factor by which potential-based shaping scales its potential.
        shaping_weight: The factor by which the shaping reward is multiplied, after any repairs.
        reward_args: Keyword arguments for a reward that is your own class or function.
        replace: Leave out the environment's own reward, so that the shaping reward is the only one.
        terms: Keys of `info` that add up to the environment's own reward.
        weights: By name, for those terms and for those of a `reward` that returns a dict.
        gamma: The discount of potential-based shaping, which must be the trainer's.
        obs: With `task`, as `make_env` was given it.
        coarse: With `task`, follow a room's instruction in less detail.
        targets: With `task`, whether a room's rules match its written or its recorded targets.
        shuffle_instructions: With `task`, as `make_env` was given it.
        max_steps: With `task`, as `make_env` was given it.
        env_args: With `task`, as `make_env` was given them.

    Returns:
        The same kind of environment. Its `info["shaping"]` holds each step's shaping reward,
        `info["unshaped_reward"]` the environment's own, and `info["reward_terms"]` what any named
        terms paid. Where it normalises its rewards, it is changed in place and returned.
    """
    given = {
        "pay": pay,
        "match": match,
        "order": order,
        "repair": repair,
        "threshold": threshold,
        "coverage": coverage,
        "instruction": instruction,
        "negatives": negatives,
        "baseline": baseline,
        "projection": projection,
        "alpha": alpha,
        "shaping_weight": shaping_weight,
        "reward_args": reward_args,
        "env_args": env_args,
        "replace": replace,
        "terms": terms,
        "weights": weights,
        "gamma": gamma,
        "obs": obs,
        "coarse": coarse,
        "targets": targets,
        "shuffle_instructions": shuffle_instructions,
        "max_steps": max_steps,
    }
    settings, named = changed_settings(TaskSettings, given), name_of(task)
    if demos is not None:
        is_file = isinstance(demos, str | PathLike)
        settings["demos"] = demos if is_file else [record.fields for record in demo_records(demos)]
    require_environment(env)

    def rewarded(inner: Any) -> Any:
        if isinstance(inner, gym.Env):
            return RewardWrapper(inner, reward, named, settings)
        wrapper = RewardedVector if isinstance(inner, VectorEnv) else RewardedVecEnv
        return wrapper(inner, _reward(reward, named, settings, inner.num_envs))

    return insert_beneath(env, _KEPT_OUTSIDE, rewarded)


class RewardWrapper(Rewarded, RecordConstructorArgs):
    """`add_reward` for one environment, in the form that `gym.make(env.spec)` can make again."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        reward: Source,
        task: str | PathLike[str] | None,
        settings: dict[str, Any],
        is_remade: bool = False,
    ) -> None:
        recorded = plain({"reward": _name_of(reward), "task": task, "settings": settings})
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, is_remade=True, **recorded)
        reward = own_copy(reward, True) if is_remade else reward
        Rewarded.__init__(self, env, _reward(reward, task, settings, 1, env))


def _name_of(reward: Any) -> Any:
    """`module:object` where that leads back to it, since a spec that is saved must be JSON."""
    module, name = getattr(reward, "__module__", ""), getattr(reward, "__name__", "")
    return f"{module}:{name}" if getattr(sys.modules.get(module), name, None) is reward else reward


def _reward(
    source: Source,
    task: str | PathLike[str] | None,
    settings: dict[str, Any],
    size: int,
    single: Env | None = None,
) -> Reward:
    demos, settings = settings.get("demos"), {k: v for k, v in settings.items() if k != "demos"}
    loaded = None if task is None else _task(task, settings, 0)
    require(
        loaded or source not in (*RULES, "vector"),
        f"{source} needs the instruction: give task=, as make_env was given it",
    )
    of_task = sorted(settings.keys() - vars(RewardSettings()).keys())
    require(loaded or not of_task, f"{listing(of_task)} would have no effect without task=")
    chosen = loaded.settings if loaded else RewardSettings(**settings)
    refuse_unused(chosen, unused_by_reward(source, vars(chosen) | {"demos": demos}))
    if demos is None:
        return make_reward(source, chosen, loaded, size)
    require(takes_demos(source, chosen.repair), f"demos would have no effect: {DEMOS_PURPOSE}")
    require(loaded or single is not None, "a batch cannot play demos; give task= to play them in")
    stage = loaded or task_of(single, TaskSettings(task=UNNAMED, reward="none"))
    return make_reward(source, chosen, loaded, size, examples_of(demos, stage))


def _task(name: AnyTask, settings: dict[str, Any], megabytes: float) -> Task:
    named = TaskSettings(**{**settings, "task": name, "reward": "none"})
    return load_task(named, megabytes)
