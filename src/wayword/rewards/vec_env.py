"""Add a shaping reward to each step of a Stable-Baselines3 `VecEnv`."""

from typing import Any

import numpy as np

from wayword.envs.transitions import Transitions, copy_data
from wayword.rewards.goals import TRANSITION_KEY, has_goals, relabelled_reward
from wayword.rewards.reward import Reward
from wayword.rewards.terms import TERMS_KEY
from wayword.rewards.trackers import UNSHAPED_KEY, VecEnvTracker
from wayword.rewards.wrappers import require_raw_rewards


class VecEnvProxy:
    """A wrapper that poses as the `VecEnv` inside it, even to `isinstance`.

    `EvalCallback` compares the wrappers of the training and the evaluation environments, and fails
    if either has an extra `VecEnvWrapper`. Public attributes, such as `training`, are read from and
    written to the wrapped `VecEnv`, `inner`.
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
        """Return an attribute on behalf of an outer `VecEnvWrapper` that lacks it."""
        return getattr(self, name)

    def step(self, actions: Any) -> Any:
        """Call this wrapper's `step_async` and `step_wait`, which `inner.step` would bypass."""
        self.step_async(actions)
        return self.step_wait()


class RewardedVecEnv(VecEnvProxy):
    """A `VecEnv` whose steps also get a shaping reward."""

    def __init__(self, venv: Any, reward: Reward) -> None:
        super().__init__(venv)
        require_raw_rewards(venv)
        self._reward = reward
        self._tracker = VecEnvTracker(venv, reward.matcher.needs_frames, reward.reads_observations)
        self._has_goals = has_goals(self._tracker.batch.observation_space)
        # A simple scalar function is called directly, since building arrays would cost more.
        self._plain, self._may_have_terms = reward.plain, True

    def reset(self) -> Any:
        obs = self.inner.reset()
        self._tracker.reset()
        self._reward.begin(np.ones(self.num_envs, dtype=bool), self._tracker.reset_infos)
        return obs

    def step_async(self, actions: Any) -> None:
        """Pass on a copy of the actions, since an environment may overwrite them."""
        self.inner.step_async(copy_data(actions))

    def step_wait(self) -> Any:
        """Add the shaping reward. `infos` is changed in place, as a `VecEnv` never reuses it."""
        obs, env_reward, ended, infos = self.inner.step_wait()
        transitions, reward = self._tracker.step(env_reward, ended, infos), self._reward
        if self._plain:
            columns = transitions.observation, transitions.action, transitions.next_observation
            shaping = self._plain.score_rows(*columns, transitions.info.rows())
        else:
            shaping = reward(transitions).sum(axis=(1, 2)).tolist()
        if any(ended.tolist()):
            reward.begin(ended, self._tracker.reset_infos)
        self._add_to_infos(infos, shaping, transitions)
        total = np.array(shaping) if reward.replaces else transitions.reward + shaping
        dtype = np.float64 if env_reward.itemsize > 4 else np.float32
        return obs, total.astype(dtype), ended, infos

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        """Call a method of the environments, and add the shaping reward to `compute_reward`."""
        results = self.inner.env_method(method_name, *args, indices=indices, **kwargs)
        if method_name == "compute_reward" and self._has_goals:
            return [relabelled_reward(self._reward, result, *args, **kwargs) for result in results]
        return results

    def _add_to_infos(self, infos: Any, shaping: list[float], transitions: Transitions) -> None:
        unshaped = self._tracker.env_rewards(transitions.info).tolist()
        for info, shaping_reward, env_reward in zip(infos, shaping, unshaped, strict=True):
            info["shaping"], info[UNSHAPED_KEY] = shaping_reward, env_reward
        self._may_have_terms = self._may_have_terms and bool(self._reward.terms)
        if self._may_have_terms:
            for row, info in enumerate(infos):
                info[TERMS_KEY] = self._reward.latest_terms(row)
        if self._has_goals:
            columns = transitions.observation, transitions.action, transitions.next_observation
            for info, *transition in zip(infos, *columns, strict=True):
                info[TRANSITION_KEY] = copy_data(transition)
