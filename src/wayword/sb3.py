"""`WatchCallback`, which warns of reward hacking while a Stable-Baselines3 model trains.

This is the only module of wayword that needs Stable-Baselines3 to be installed.
"""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecCheckNan,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
    VecVideoRecorder,
)
from stable_baselines3.common.vec_env.util import dict_to_obs

from wayword.audit.objective import Test
from wayword.audit.watch.batches import VecEnvRecorder
from wayword.audit.watch.layer import WatchLayer
from wayword.audit.watch.monitor import PATIENCE, EpisodeMonitor, WatchSettings
from wayword.envs.stacks import layers
from wayword.rewards.success import When
from wayword.rewards.vec_env import VecEnvProxy


class WatchCallback(WatchLayer, BaseCallback):
    """Warn when the return goes on rising while the objective falls or stays flat.

    The objective is the true measure of the task: success, unless `objective` is given. The
    callback logs `watch/return`, `watch/objective` and, for each reward term, `watch/terms/NAME` to
    the model's logger. It uses the model's discount.

    Args:
        success: A key of `info`, or a function `(observation, action, next_observation, info)`.
        success_at: Whether success at any step of an episode counts, or only at its last step.
        objective: A number to watch in place of success, given as a key of `info` or a function.
        objective_at: Whether that number is summed over the episode, or taken at its end.
        terms: The keys of `info` to log as reward terms. The default is the terms that `add_reward`
            reports.
        patience: If the objective has never changed, no warning is given before this many steps.
        out: A folder in which to save every episode's return, and example episodes after a warning.
        stop: Whether to stop training when the warning is given.

    Attributes:
        warning: The text of the warning, or `None` if there has been no warning.
        episodes: The episodes that illustrate the warning, which `audit_reward` accepts as `demos`.
    """

    def __init__(
        self,
        success: Test = None,
        *,
        success_at: When = "any",
        objective: Test = None,
        objective_at: Literal["sum", "last"] = "sum",
        terms: Sequence[str] = (),
        patience: int = PATIENCE,
        out: str | PathLike[str] | None = None,
        stop: bool = False,
    ) -> None:
        BaseCallback.__init__(self)
        self._watch_settings = WatchSettings(
            success, success_at, objective, objective_at, terms, patience, out
        )
        # This monitor is a placeholder until training starts and the environments are known.
        WatchLayer.__init__(self, EpisodeMonitor(self._watch_settings, 0, 1.0), stop, None)
        self._model: Any = None
        self._env: Any = None

    def _on_training_start(self) -> None:
        model: Any = self.model
        env = self.training_env
        is_new_run = self._model is not model or self._env is not model.env
        try:
            if self._model is not model or self._env.num_envs != env.num_envs:
                self._monitor = EpisodeMonitor(self._watch_settings, env.num_envs, model.gamma)
            self._model, self._env = model, env
            if self._monitor.is_disabled:
                return
            if is_new_run:
                self._recorder = VecEnvRecorder(env, self._monitor)
            if is_new_run or self.locals["reset_num_timesteps"]:
                first_obs = _unwrapped_observation(env, model._last_obs)
                has_first_obs = self._recorder.tracker.join(first_obs)
                self._monitor.abandon()
                if has_first_obs or not self._monitor.has_function:
                    self._recorder.begin(np.asarray(model._last_episode_starts))
        except Exception as error:
            self._monitor.disable(error)

    def _on_step(self) -> bool:
        had_warned = bool(self.warning)
        step = self.locals
        if not self._monitor.is_disabled:
            try:
                for metrics in self._recorder.step(step["rewards"], step["dones"], step["infos"]):
                    for name, value in metrics.items():
                        self.logger.record_mean(f"watch/{name}", value)
            except Exception as error:
                self._monitor.disable(error)
        return not (self._stop and self.warning and not had_warned)


def _unwrapped_observation(env: Any, observation: Any) -> Any:
    """Recover the innermost `VecEnv`'s observation, or return `None` if a wrapper hides it.

    `learn` resets the environments before it calls any callback. The first observation can
    therefore be found only by undoing each wrapper's change to the model's `observation`.
    """
    *wrappers, batch = layers(env)
    if isinstance(batch, DummyVecEnv):
        return dict_to_obs(batch.observation_space, batch.buf_obs)
    for wrapper in wrappers:
        if isinstance(wrapper, VecEnvProxy | VecMonitor | VecCheckNan | VecVideoRecorder):
            continue
        if isinstance(wrapper, VecNormalize):
            observation = wrapper.get_original_obs()
        elif observation is not None and isinstance(wrapper, VecTransposeImage):
            observation = _channels_last(wrapper, observation)
        elif observation is not None and isinstance(wrapper, VecFrameStack):
            observation = _newest_frame(wrapper.stacked_obs, observation)
        else:
            observation = None
    return observation


def _channels_last(wrapper: VecTransposeImage, observation: Any) -> Any:
    if wrapper.skip:
        return observation
    if isinstance(observation, dict):
        images = {key: np.moveaxis(observation[key], 1, -1) for key in wrapper.image_space_keys}
        return observation | images
    return np.moveaxis(observation, 1, -1)


def _newest_frame(stack: Any, observation: Any) -> Any:
    if isinstance(observation, dict):
        stacks = stack.sub_stacked_observations
        return {key: _newest_frame(stacks[key], part) for key, part in observation.items()}
    return np.split(observation, stack.n_stack, axis=stack.stack_dimension)[-1]
