"""Add a reward to someone else's environment, single or batched.

Each wrapper adds `info["shaping"]` and `info["unshaped_reward"]`, to tell the two rewards apart.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import require
from wayword.envs.transitions import Infos, Transitions, kept, plain_step
from wayword.rewards.followers import (
    UNSHAPED,
    VectorFollower,
    as_columns,
    require_frames,
    reset_mask,
)
from wayword.rewards.goals import TRANSITION, has_goals, relabelled
from wayword.rewards.reward import Reward
from wayword.rewards.stacks import copies_have, layers, tap_beneath
from wayword.rewards.terms import TERMS

Info = dict[str, Any]


def require_raw_rewards(env: Any) -> None:
    """Refuse a batch whose rewards are normalised before any shaping could be added to them."""
    require(
        not copies_have(layers(env)[-1], "NormalizeReward"),
        "each environment of this batch has a NormalizeReward of its own, so the shaping would be "
        "added to a reward of another scale; call add_reward on each environment, in the function "
        "that makes it, or normalise the whole batch",
    )


class Rewarded(gym.Wrapper[Any, Any, Any, Any]):
    """One Gymnasium environment."""

    def __init__(self, env: gym.Env[Any, Any], reward: Reward) -> None:
        super().__init__(env)
        require_frames(reward.matcher.needs_frames, env.render_mode)
        self._reward, self._tap = reward, tap_beneath(env, "NormalizeObservation")
        self._has_goals = env.has_wrapper_attr("compute_reward") and has_goals(
            env.observation_space
        )
        self._seen: Any = None
        # Arrays for a batch of one would cost a tenth of a small environment's step.
        self._direct, self._may_have_terms = reward.plain, True
        if self._has_goals:
            self.compute_reward = self._compute_reward

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start the reward afresh too."""
        seen, info = self.env.reset(seed=seed, options=options)
        self._seen = self._tap.observation if self._tap else kept(seen)
        self._reward.begin(np.ones(1, dtype=bool), Infos([info], 1))
        return seen, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Add the step's shaping reward."""
        step, reward, before = plain_step(self.env.step(kept(action))), self._reward, self._seen
        seen, own, terminated, truncated, info = step
        after = self._seen = self._tap.observation if self._tap else kept(seen)
        if self._direct:
            shaping = self._direct.score_one(before, action, after, info)
        else:
            frame = self.env.render() if reward.matcher.needs_frames else None
            done = Transitions.single(before, action, (after, *step[1:]), frame)
            shaping = float(reward(done).sum())
        info = {UNSHAPED: own, **info, "shaping": shaping}
        if self._may_have_terms:
            if terms := reward.latest_terms(0):
                info[TERMS] = terms
            self._may_have_terms = bool(terms)
        if self._has_goals:
            info[TRANSITION] = before, kept(action), self._seen
        if terminated or truncated:
            # A batch around this resets it before it reads them.
            seen, info = kept(seen), kept(info)
        return seen, shaping if reward.replaces else shaping + own, terminated, truncated, info

    def _compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        own = self.env.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info)
        return relabelled(self._reward, own, achieved_goal, desired_goal, info)


class RewardedVector(VectorWrapper):
    """A Gymnasium vector environment, in any autoreset mode. No reward crosses a reset."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reward: Reward) -> None:
        super().__init__(env)
        require_raw_rewards(env)
        self._reward = reward
        self._follower = VectorFollower(env, reward.matcher.needs_frames, reward.reads_observations)
        self.metadata = {**env.metadata, "autoreset_mode": self._follower.mode}

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start the reward afresh too, in the rows of `options["reset_mask"]` if it is given."""
        rows = reset_mask(options, self.num_envs)
        seen, info = self.env.reset(seed=seed, options=options)
        self._follower.reset(rows)
        self._reward.begin(rows, Infos(info, self.num_envs))
        return seen, info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, Info]:
        """Add the step's shaping reward."""
        seen, own, terminated, truncated, info = step = self.env.step(kept(actions))
        done, beginning = self._follower.step(step)
        is_paid = everyone = np.ones(self.num_envs, dtype=bool)
        if done.resetting is not None:
            is_paid = ~done.resetting
        shaping = np.zeros(self.num_envs)
        if is_paid.any():
            shaping = np.where(is_paid, self._reward(done).sum(axis=(1, 2)), 0.0)
        if beginning.any():
            self._reward.begin(beginning, Infos(info, self.num_envs))
        info = {**info, "shaping": shaping, "_shaping": everyone}
        info[UNSHAPED], info[f"_{UNSHAPED}"] = self._follower.env_rewards(done.info), everyone
        if self._reward.terms:
            rows = [self._reward.latest_terms(row) for row in range(self.num_envs)]
            info |= as_columns(TERMS, rows, is_paid)
        total = shaping if self._reward.replaces else shaping + own
        return seen, total, terminated, truncated, info
