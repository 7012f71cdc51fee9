"""Gymnasium wrappers that add a shaping reward to an environment or a vector environment.

Each wrapper adds `info["shaping"]` and `info["unshaped_reward"]`, to tell the two rewards apart.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import require
from wayword.envs.stacks import layers
from wayword.envs.transitions import Infos, Transitions, copy_data, scalar_step
from wayword.rewards.goals import TRANSITION_KEY, has_goals, relabelled_reward
from wayword.rewards.reward import Reward
from wayword.rewards.stacks import hook_beneath, sub_envs_have
from wayword.rewards.terms import TERMS_KEY
from wayword.rewards.trackers import (
    UNSHAPED_KEY,
    Info,
    VectorEnvTracker,
    as_columns,
    require_frames,
    reset_mask,
)


def require_raw_rewards(env: Any) -> None:
    """Refuse a batch whose rewards are normalised before any shaping could be added to them."""
    require(
        not sub_envs_have(layers(env)[-1], "NormalizeReward"),
        "each environment of this batch has a NormalizeReward of its own, so the shaping would be "
        "added to a reward of another scale; call add_reward on each environment, in the function "
        "that makes it, or normalise the whole batch",
    )


class Rewarded(gym.Wrapper[Any, Any, Any, Any]):
    """A Gymnasium environment whose steps also get a shaping reward."""

    def __init__(self, env: gym.Env[Any, Any], reward: Reward) -> None:
        super().__init__(env)
        require_frames(reward.matcher.needs_frames, env.render_mode)
        self._reward, self._hook = reward, hook_beneath(env, "NormalizeObservation")
        can_relabel = env.has_wrapper_attr("compute_reward")
        self._has_goals = can_relabel and has_goals(env.observation_space)
        self._last_obs: Any = None
        # A simple scalar function is called directly: arrays would slow a fast environment by 10%.
        self._plain, self._may_have_terms = reward.plain, True
        if self._has_goals:
            self.compute_reward = self._compute_reward

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._last_obs = self._hook.observation if self._hook else copy_data(observation)
        self._reward.begin(np.ones(1, dtype=bool), Infos([info], 1))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        step = scalar_step(self.env.step(copy_data(action)))
        reward = self._reward
        last_obs = self._last_obs
        observation, env_reward, terminated, truncated, info = step
        next_obs = self._last_obs = self._hook.observation if self._hook else copy_data(observation)
        if self._plain:
            shaping = self._plain.score_one(last_obs, action, next_obs, info)
        else:
            frame = self.env.render() if reward.matcher.needs_frames else None
            transitions = Transitions.single(last_obs, action, (next_obs, *step[1:]), frame)
            shaping = float(reward(transitions).sum())
        info = {UNSHAPED_KEY: env_reward, **info, "shaping": shaping}
        if self._may_have_terms:
            if terms := reward.latest_terms(0):
                info[TERMS_KEY] = terms
            self._may_have_terms = bool(terms)
        if self._has_goals:
            info[TRANSITION_KEY] = last_obs, copy_data(action), self._last_obs
        if terminated or truncated:
            # A vector environment reads these only after a reset, which may overwrite them.
            observation, info = copy_data(observation), copy_data(info)
        total = shaping if reward.replaces else shaping + env_reward
        return observation, total, terminated, truncated, info

    def _compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        env_reward = self.env.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info)
        return relabelled_reward(self._reward, env_reward, achieved_goal, desired_goal, info)


class RewardedVector(VectorWrapper):
    """A Gymnasium vector environment, in any autoreset mode, whose steps get a shaping reward."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reward: Reward) -> None:
        super().__init__(env)
        require_raw_rewards(env)
        self._reward = reward
        self._tracker = VectorEnvTracker(
            env, reward.matcher.needs_frames, reward.reads_observations
        )
        self.metadata = {**env.metadata, "autoreset_mode": self._tracker.mode}

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the environments and the reward, or only the rows of `options["reset_mask"]`."""
        rows = reset_mask(options, self.num_envs)
        observation, info = self.env.reset(seed=seed, options=options)
        self._tracker.reset(rows)
        self._reward.begin(rows, Infos(info, self.num_envs))
        return observation, info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, Info]:
        step = self.env.step(copy_data(actions))
        observation, env_reward, terminated, truncated, info = step
        transitions, beginning = self._tracker.step(step)
        is_rewarded = all_rows = np.ones(self.num_envs, dtype=bool)
        if transitions.resetting is not None:
            is_rewarded = ~transitions.resetting
        shaping = np.zeros(self.num_envs)
        if is_rewarded.any():
            shaping = np.where(is_rewarded, self._reward(transitions).sum(axis=(1, 2)), 0.0)
        if beginning.any():
            self._reward.begin(beginning, Infos(info, self.num_envs))
        info = {**info, "shaping": shaping, "_shaping": all_rows}
        info[UNSHAPED_KEY] = self._tracker.env_rewards(transitions.info)
        info[f"_{UNSHAPED_KEY}"] = all_rows
        if self._reward.terms:
            rows = [self._reward.latest_terms(row) for row in range(self.num_envs)]
            info |= as_columns(TERMS_KEY, rows, is_rewarded)
        total = shaping if self._reward.replaces else shaping + env_reward
        return observation, total, terminated, truncated, info
