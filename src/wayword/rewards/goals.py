"""Recompute a goal environment's rewards after hindsight replay (HER) has relabelled the goals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from wayword.common.errors import InputError, require
from wayword.rewards.reward import Reward

TRANSITION_KEY = "shaping_transition"
"""The key of `info` that holds the observation, the action and the next observation."""


def has_goals(observations: Space[Any]) -> bool:
    """Return whether an observation space is that of a goal environment."""
    keys = set(observations.keys()) if isinstance(observations, spaces.Dict) else set()
    return {"achieved_goal", "desired_goal"} <= keys


def relabelled_reward(
    reward: Reward, env_reward: Any, achieved_goal: Any, desired_goal: Any, info: Any
) -> Any:
    """Add the shaping reward for the relabelled goals to the result of `compute_reward`."""
    if not reward.channels:
        return env_reward
    if (function := reward.plain) is None or function.has_state:
        raise InputError(
            "hindsight replay (compute_reward) recomputes the reward of a single transition, but "
            "this reward depends on the whole episode; use a plain function with no repair, or a "
            "replay buffer that does not relabel goals"
        )
    rows: list[tuple[Any, Any, Any]]
    if info is None or isinstance(info, Mapping):
        rows = [(achieved_goal, desired_goal, info)]
    else:
        rows = list(zip(achieved_goal, desired_goal, info, strict=True))
    shaping = []
    for achieved, desired, step_info in rows:
        require(
            step_info and TRANSITION_KEY in step_info,
            "compute_reward needs each step's own `info` to add the shaping reward; give "
            "HerReplayBuffer replay_buffer_kwargs={'copy_info_dict': True}",
        )
        obs, action, next_obs = step_info[TRANSITION_KEY]
        goal = {"desired_goal": desired}
        next_obs = {**next_obs, **goal, "achieved_goal": achieved}
        shaping.append(function.score_one({**obs, **goal}, action, next_obs, step_info))
    return np.reshape(shaping, np.shape(env_reward)) + (0.0 if reward.replaces else env_reward)
