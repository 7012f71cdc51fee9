"""`make_env` and `add_reward`: wayword's tasks and rewards, for use with any trainer."""

import sys
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv

from wayword.common.errors import join_first, require
from wayword.common.objects import name_of
from wayword.common.runs.settings import changed_settings, refuse_unused, to_json_value
from wayword.envs.demos import Demos, demo_records
from wayword.envs.instructed.spec import TaskSpec
from wayword.envs.protocol import CACHE_MEGABYTES, Env
from wayword.rewards.build import RULES, Source, calibration_demos, make_reward, takes_demos
from wayword.rewards.functions import instance_for_env
from wayword.rewards.keywords import settings_keywords
from wayword.rewards.reward import Reward
from wayword.rewards.settings import RewardSettings, TaskSettings
from wayword.rewards.stacks import insert_beneath, require_environment
from wayword.rewards.task import UNNAMED, Task, load_task, task_from_env
from wayword.rewards.unused import DEMOS_PURPOSE, unused_by_reward
from wayword.rewards.vec_env import RewardedVecEnv
from wayword.rewards.wrappers import Rewarded, RewardedVector

AnyTask = str | PathLike[str] | TaskSpec | Callable[..., Any]

_KEPT_OUTSIDE = "VecNormalize", "NormalizeReward", "Autoreset", "DictInfoToList", "NumpyToTorch"
"""The shaping reward is inserted beneath these wrappers.

A normaliser must scale the shaping reward and the environment's reward alike. Also, an off-policy
learner stores the input of `VecNormalize`, which must therefore include the shaping. The other
wrappers hide resets, or change the types that `step` returns.
"""


@settings_keywords(
    TaskSettings, only=("obs", "coarse", "shuffle_instructions", "max_steps", "env_args")
)
def make_env(
    task: AnyTask,
    num_envs: int | None = None,
    *,
    render: bool = False,
    sticky: bool = True,
    cache_megabytes: float = CACHE_MEGABYTES,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **keywords: Any,
) -> Any:
    """Make a task's environment, for any trainer. `add_reward` adds a shaping reward to it.

    Args:
        task: A `TaskSpec`, or a name as `--task` takes it, such as `montezuma/a1` or
            `babyai/BabyAI-GoToLocal-v0`.
        num_envs: Make a vector environment of this size. Montezuma rooms then share an emulator and
            a cache.
        render: Make the environment with `render_mode="rgb_array"`.
        sticky: Whether a Montezuma room has sticky actions, with probability 0.25.
        cache_megabytes: The size limit of a Montezuma room's cache of transitions, which `close`
            saves to disk. A limit of 0 switches the cache off.
        autoreset_mode: Gymnasium's autoreset mode, for a vector environment.

    Returns:
        A Gymnasium environment, or with `num_envs` a vector environment.
    """
    require(num_envs is None or num_envs > 0, f"num_envs must be at least 1, not {num_envs}")
    loaded_task = _load_task(task, keywords, cache_megabytes)
    factory = loaded_task.with_options(raise_if_endless=False).environment
    if num_envs is None:
        return factory.make(frames=render, sticky=sticky)
    return factory.make_batch(num_envs, frames=render, sticky=sticky, mode=autoreset_mode)


@settings_keywords(TaskSettings, without=("success", "success_at"))
def add_reward(
    env: Any,
    reward: Source,
    *,
    task: AnyTask | None = None,
    demos: Demos | None = None,
    **keywords: Any,
) -> Any:
    """Wrap an environment so that each step also gets a shaping reward.

    Args:
        env: A Gymnasium environment or vector environment, or a Stable-Baselines3 `VecEnv`.
        reward: A function `(observation, action, next_observation, info)`, a `FrameMatcher`, the
            run folder of a trained matcher, `hf:MODEL` or a built-in reward's name.
        task: For a rule or a matcher, the task that `make_env` made the environment from. The
            keywords `obs`, `coarse`, `shuffle_instructions`, `max_steps`, `env_args` and `targets`
            need `task`, and should repeat what `make_env` was given.
        demos: Successful episodes, to calibrate a pretrained model's conformal threshold. Give
            objects with a `seed` and `actions`, or a JSON file of them. They are replayed in
            `task`. Without `task` they are replayed in `env`, which must then be a single
            environment.

    Returns:
        The same kind of environment as `env`. Each step's `info["shaping"]` holds the shaping
        reward, `info["unshaped_reward"]` the environment's reward, and `info["reward_terms"]` any
        weighted named terms. If `env` has a wrapper that must stay outside the shaping, such as a
        reward normaliser, then `env` is changed in place and returned.
    """
    settings, task_name = changed_settings(TaskSettings, keywords), name_of(task)
    if demos is not None:
        is_file = isinstance(demos, str | PathLike)
        settings["demos"] = demos if is_file else [record.fields for record in demo_records(demos)]
    require_environment(env)

    def wrap(inner: Any) -> Any:
        if isinstance(inner, gym.Env):
            return RewardWrapper(inner, reward, task_name, settings)
        wrapper = RewardedVector if isinstance(inner, VectorEnv) else RewardedVecEnv
        return wrapper(inner, _build_reward(reward, task_name, settings, inner.num_envs))

    return insert_beneath(env, _KEPT_OUTSIDE, wrap)


class RewardWrapper(Rewarded, RecordConstructorArgs):
    """The wrapper that `add_reward` puts on one environment.

    The saved spec always has `is_remade=True`, so a wrapper that `gym.make(env.spec)` rebuilds gets
    its own copy of a stateful reward.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        reward: Source,
        task: str | PathLike[str] | None,
        settings: dict[str, Any],
        is_remade: bool = False,
    ) -> None:
        arguments = {"reward": _import_path(reward), "task": task, "settings": settings}
        recorded = to_json_value(arguments)
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, is_remade=True, **recorded)
        reward = instance_for_env(reward, is_shared=True) if is_remade else reward
        Rewarded.__init__(self, env, _build_reward(reward, task, settings, 1, env))


def _import_path(reward: Any) -> Any:
    """Return the reward's `module:object` if it is importable, since a saved spec must be JSON."""
    module, name = getattr(reward, "__module__", ""), getattr(reward, "__name__", "")
    return f"{module}:{name}" if getattr(sys.modules.get(module), name, None) is reward else reward


def _build_reward(
    source: Source,
    task: str | PathLike[str] | None,
    settings: dict[str, Any],
    num_envs: int,
    single_env: Env | None = None,
) -> Reward:
    demos, settings = settings.get("demos"), {k: v for k, v in settings.items() if k != "demos"}
    loaded_task = None if task is None else _load_task(task, settings, cache_megabytes=0)
    require(
        loaded_task or source not in (*RULES, "vector"),
        f"{source} needs the instruction: give task=, with the task that you gave make_env",
    )
    task_keys = sorted(settings.keys() - vars(RewardSettings()).keys())
    require(
        loaded_task or not task_keys, f"{join_first(task_keys)} would have no effect without task="
    )
    reward_settings = loaded_task.settings if loaded_task else RewardSettings(**settings)
    unused = unused_by_reward(source, vars(reward_settings) | {"demos": demos})
    refuse_unused(reward_settings, unused)
    if demos is None:
        return make_reward(source, reward_settings, loaded_task, num_envs)
    require(
        takes_demos(source, reward_settings.repair), f"demos would have no effect: {DEMOS_PURPOSE}"
    )
    require(
        loaded_task or single_env is not None,
        "a batch cannot play demos; give task= to play them in",
    )
    demo_task = loaded_task or task_from_env(single_env, TaskSettings(task=UNNAMED, reward="none"))
    calibration = calibration_demos(demos, demo_task)
    return make_reward(source, reward_settings, loaded_task, num_envs, calibration)


def _load_task(name: AnyTask, settings: Mapping[str, Any], cache_megabytes: float) -> Task:
    task_settings = TaskSettings(**{**settings, "task": name, "reward": "none"})
    return load_task(task_settings, cache_megabytes)
