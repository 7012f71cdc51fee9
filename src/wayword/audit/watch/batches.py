"""The wrappers that `Watch` puts on a Gymnasium `VectorEnv` or a Stable-Baselines3 `VecEnv`.

They pass each step to an `EpisodeMonitor`, which warns of reward hacking.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from wayword.audit.watch.layer import METRICS_KEY, Log, WatchLayer
from wayword.audit.watch.monitor import EpisodeMonitor
from wayword.common.arrays import Bools
from wayword.envs.stacks import is_a, layers
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.stacks import hook_beneath, hooks_in_sub_envs
from wayword.rewards.trackers import (
    Info,
    TransitionTracker,
    VecEnvTracker,
    VectorEnvTracker,
    as_columns,
    reset_mask,
)
from wayword.rewards.vec_env import VecEnvProxy

Metrics = list[dict[str, float]]
"""The metrics of each environment's episode if it has just ended, and otherwise `{}`."""


class _BatchRecorder:
    """Record a batch's steps in a monitor, with the rewards from before any normalisation."""

    def __init__(self, env: Any, tracker: TransitionTracker, monitor: EpisodeMonitor) -> None:
        self._tracker, self._monitor = tracker, monitor
        self._sub_env_hooks = hooks_in_sub_envs(tracker.batch, "NormalizeReward")
        self._vector_hook = hook_beneath(env, "NormalizeReward")
        self._normalisers = [layer for layer in layers(env) if is_a(layer, "VecNormalize")]

    def record(self, transitions: Transitions) -> Metrics:
        """Record one step of every environment, except those that were only being reset."""
        sub_env_rewards = [hook.reward for hook in self._sub_env_hooks] or None
        env_rewards = self._tracker.env_rewards(transitions.info, sub_env_rewards).tolist()
        infos = transitions.info.rows()
        unnormalised = sub_env_rewards or self._unnormalised(transitions)
        rewards = np.asarray(unnormalised, np.float64).ravel().tolist()
        metrics: Metrics = [{} for _ in env_rewards]
        flags = zip(transitions.terminated.tolist(), transitions.truncated.tolist(), strict=True)
        for row, ends in enumerate(flags):
            if transitions.resetting is None or not transitions.resetting[row]:
                step = transitions.next_observation[row], env_rewards[row], *ends, infos[row]
                frame = transitions.frames and transitions.frames[row]
                obs, action = transitions.observation[row], transitions.action[row]
                metrics[row] = self._monitor.step(row, obs, action, step, rewards[row], frame)
        return metrics

    def _unnormalised(self, transitions: Transitions) -> Any:
        for normaliser in reversed(self._normalisers):
            if normaliser.norm_reward:
                return normaliser.get_original_reward()
        return self._vector_hook.reward if self._vector_hook else transitions.reward


class VecEnvRecorder(_BatchRecorder):
    """Record a `VecEnv`'s steps in a monitor. Both `Watch` and `WatchCallback` use it."""

    def __init__(self, env: Any, monitor: EpisodeMonitor) -> None:
        self.tracker = VecEnvTracker(env, monitor.needs_frames, monitor.has_function)
        super().__init__(env, self.tracker, monitor)

    def begin(self, rows: Bools) -> None:
        """Start an episode in each of the masked rows."""
        for row in np.flatnonzero(rows).tolist():
            self._monitor.begin(row, self.tracker.reset_infos.rows()[row])

    def step(self, rewards: Any, ended: Bools, infos: Sequence[Info]) -> Metrics:
        """Record the result of the `VecEnv`'s `step`."""
        # An evaluation callback may have stepped the training environments.
        if self.tracker.was_stepped_elsewhere:
            self.tracker.reset()
            self._monitor.abandon()
            return [{} for _ in infos]
        metrics = self.record(self.tracker.step(rewards, ended, infos))
        if any(ended.tolist()):
            self.begin(ended)
        return metrics


class WatchedVecEnv(WatchLayer, VecEnvProxy):
    """The wrapper that `Watch` returns for a Stable-Baselines3 `VecEnv`."""

    def __init__(self, venv: Any, monitor: EpisodeMonitor, stop: bool, log: Log | None) -> None:
        VecEnvProxy.__init__(self, venv)
        WatchLayer.__init__(self, monitor, stop, log)
        self._recorder = VecEnvRecorder(venv, monitor)

    def reset(self) -> Any:
        """Begin an episode in every environment."""
        self._stop_if_warned()
        obs = self.inner.reset()
        if not self._monitor.is_disabled:
            with self._monitor.catching_errors():
                self._recorder.tracker.reset()
                self._recorder.begin(np.ones(self.num_envs, dtype=bool))
        return obs

    def step_async(self, actions: Any) -> None:
        """Start a step, or raise `HackingFound` if `stop` is set and a warning was given."""
        self._stop_if_warned()
        self.inner.step_async(actions)

    def step_wait(self) -> Any:
        """Record a step, and return it with the metrics of any finished episode in `info`."""
        _, rewards, ended, infos = step = self.inner.step_wait()
        if not self._monitor.is_disabled:
            with self._monitor.catching_errors():
                metrics = self._recorder.step(rewards, ended, infos)
                _add_to_rows(infos, metrics)
                self._report(*metrics)
        return step


class WatchedVector(WatchLayer, VectorWrapper):
    """The wrapper that `Watch` returns for a Gymnasium vector environment."""

    def __init__(self, env: Any, monitor: EpisodeMonitor, stop: bool, log: Log | None) -> None:
        VectorWrapper.__init__(self, env)
        WatchLayer.__init__(self, monitor, stop, log)
        self._tracker = VectorEnvTracker(env, monitor.needs_frames, monitor.has_function)
        self._recorder = _BatchRecorder(env, self._tracker, monitor)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the environments, or only the rows of `options["reset_mask"]`."""
        self._stop_if_warned()
        rows = reset_mask(options, self.num_envs)
        obs, info = self.env.reset(seed=seed, options=options)
        if not self._monitor.is_disabled:
            with self._monitor.catching_errors():
                self._tracker.reset(rows)
                self._begin(rows, info, seed)
        return obs, info

    def step(self, actions: Any) -> Any:
        """Record a step, and return it with the metrics of any finished episode in `info`."""
        self._stop_if_warned()
        *outcome, info = step = self.env.step(actions)
        if not self._monitor.is_disabled:
            with self._monitor.catching_errors():
                transitions, beginning = self._tracker.step(step)
                metrics = self._recorder.record(transitions)
                if beginning.any():
                    self._begin(beginning, info, None)
                if any(metrics):
                    self._report(*metrics)
                    return *outcome, _with_metrics(info, metrics)
        return step

    def _begin(self, rows: Bools, info: Info, seed: Any) -> None:
        # Only Gymnasium's own batches are known to reset row `i` with `seed + i`.
        if seed is None or not isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            seed = [None] * self.num_envs
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
        infos = Infos(info, self.num_envs).rows()
        for row in np.flatnonzero(rows).tolist():
            self._monitor.begin(row, infos[row], seeds[row])


def _add_to_rows(infos: Sequence[Info], metrics: Metrics) -> None:
    for info, episode in zip(infos, metrics, strict=True):
        if episode:
            info[METRICS_KEY] = episode


def _with_metrics(info: Any, metrics: Metrics) -> Any:
    """Add episode metrics to `info`: a dict of arrays, or a list if `DictInfoToList` is used."""
    if not isinstance(info, dict):
        _add_to_rows(info, metrics)
        return info
    columns = as_columns(METRICS_KEY, metrics, np.array([bool(episode) for episode in metrics]))
    final = {"final_info": info["final_info"] | columns} if "final_info" in info else {}
    return info | columns | final
