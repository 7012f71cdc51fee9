"""Add a reward to a Stable-Baselines3 `VecEnv`, before its advantages are computed."""

from typing import Any

import numpy as np

from wayword.envs.transitions import Transitions, kept
from wayword.rewards.followers import UNSHAPED, VecEnvFollower
from wayword.rewards.goals import TRANSITION, has_goals, relabelled
from wayword.rewards.reward import Reward
from wayword.rewards.terms import TERMS
from wayword.rewards.wrappers import require_raw_rewards


class VecEnvProxy:
    """A wrapper that passes for the `VecEnv` inside it, to `isinstance` too.

    `EvalCallback` walks down the training and the evaluation stacks side by side, and fails if one
    has a `VecEnvWrapper` more. Public attributes, such as `training`, are those of `inner`.
    """

    inner: Any

    def __init__(self, venv: Any) -> None:
        vars(self)["inner"] = venv

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.inner.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            setattr(self.inner, name, value)

    def getattr_recursive(self, name: str) -> Any:
        """Answer a wrapper outside this one that lacks an attribute."""
        return getattr(self, name)

    def step(self, actions: Any) -> Any:
        """Step through this layer, and not past it."""
        self.step_async(actions)
        return self.step_wait()


class RewardedVecEnv(VecEnvProxy):
    """A `VecEnv` whose steps also get a shaping reward."""

    def __init__(self, venv: Any, reward: Reward) -> None:
        super().__init__(venv)
        require_raw_rewards(venv)
        self._reward = reward
        self._follower = VecEnvFollower(
            venv, reward.matcher.needs_frames, reward.reads_observations
        )
        self._has_goals = has_goals(self._follower.batch.observation_space)
        # Arrays for a few numbers would cost more than a plain function does.
        self._direct, self._may_have_terms = reward.plain, True

    def reset(self) -> Any:
        """Start the reward afresh too."""
        seen = self.inner.reset()
        self._follower.reset()
        self._reward.begin(np.ones(self.num_envs, dtype=bool), self._follower.reset_infos)
        return seen

    def step_async(self, actions: Any) -> None:
        """Hand on a copy, since an environment may write over its actions."""
        self.inner.step_async(kept(actions))

    def step_wait(self) -> Any:
        """Add the step's shaping reward. A `VecEnv` makes each step's `info` anew."""
        seen, own, ended, infos = self.inner.step_wait()
        done, reward = self._follower.step(own, ended, infos), self._reward
        if self._direct:
            transitions = done.observation, done.action, done.next_observation, done.info.rows()
            shaping = self._direct.score_rows(*transitions)
        else:
            shaping = reward(done).sum(axis=(1, 2)).tolist()
        if any(ended.tolist()):
            reward.begin(ended, self._follower.reset_infos)
        self._describe(infos, shaping, done)
        total = np.array(shaping) if reward.replaces else done.reward + shaping
        return seen, total.astype(np.float64 if own.itemsize > 4 else np.float32), ended, infos

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        """A goal environment's `compute_reward` includes the shaping."""
        results = self.inner.env_method(method_name, *args, indices=indices, **kwargs)
        if method_name == "compute_reward" and self._has_goals:
            return [relabelled(self._reward, own, *args, **kwargs) for own in results]
        return results

    def _describe(self, infos: Any, shaping: list[float], done: Transitions) -> None:
        unshaped = self._follower.env_rewards(done.info).tolist()
        for info, one, own in zip(infos, shaping, unshaped, strict=True):
            info["shaping"], info[UNSHAPED] = one, own
        self._may_have_terms = self._may_have_terms and bool(self._reward.terms)
        if self._may_have_terms:
            for row, info in enumerate(infos):
                info[TERMS] = self._reward.latest_terms(row)
        if self._has_goals:
            transitions = done.observation, done.action, done.next_observation
            for info, *transition in zip(infos, *transitions, strict=True):
                info[TRANSITION] = kept(transition)
