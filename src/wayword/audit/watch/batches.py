"""The watch on a Gymnasium vector environment, or on a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from wayword.audit.watch.layer import FIGURES, Log, WatchLayer
from wayword.audit.watch.ledger import Ledger
from wayword.common.arrays import Bools
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.followers import (
    Follower,
    Info,
    VecEnvFollower,
    VectorFollower,
    as_columns,
    reset_mask,
)
from wayword.rewards.stacks import is_a, layers, tap_beneath, taps_in_copies
from wayword.rewards.vec_env import VecEnvProxy

Figures = list[dict[str, float]]
"""For each environment, the figures of its episode if that has just ended, and otherwise none."""


class _BatchLedger:
    """Enter a batch's steps in a ledger, with the rewards as they were before any normalising."""

    def __init__(self, env: Any, follower: Follower, ledger: Ledger) -> None:
        self._follower, self._ledger = follower, ledger
        self._in_copies = taps_in_copies(follower.batch, "NormalizeReward")
        self._in_vector = tap_beneath(env, "NormalizeReward")
        self._normalisers = [layer for layer in layers(env) if is_a(layer, "VecNormalize")]

    def enter(self, done: Transitions) -> Figures:
        """Take one step of every environment that was not only being reset."""
        in_copies = [tap.reward for tap in self._in_copies] or None
        own, infos = self._follower.env_rewards(done.info, in_copies).tolist(), done.info.rows()
        rewards = np.asarray(in_copies or self._unnormalised(done), np.float64).ravel().tolist()
        figures: Figures = [{} for _ in own]
        for row, ends in enumerate(
            zip(done.terminated.tolist(), done.truncated.tolist(), strict=True)
        ):
            if done.resetting is None or not done.resetting[row]:
                step = done.next_observation[row], own[row], *ends, infos[row]
                frame = done.frames and done.frames[row]
                figures[row] = self._ledger.step(
                    row, done.observation[row], done.action[row], step, rewards[row], frame
                )
        return figures

    def _unnormalised(self, done: Transitions) -> Any:
        for normaliser in reversed(self._normalisers):
            if normaliser.norm_reward:
                return normaliser.get_original_reward()
        return self._in_vector.reward if self._in_vector else done.reward


class VecEnvLedger(_BatchLedger):
    """Enter a `VecEnv`'s steps in a ledger, for the wrapper and the callback alike."""

    def __init__(self, env: Any, ledger: Ledger) -> None:
        self.follower = VecEnvFollower(env, ledger.needs_frames, ledger.has_function)
        super().__init__(env, self.follower, ledger)

    def begin(self, rows: Bools) -> None:
        """Start an episode in these rows."""
        for row in np.flatnonzero(rows).tolist():
            self._ledger.begin(row, self.follower.reset_infos.rows()[row])

    def step(self, rewards: Any, ended: Bools, infos: Sequence[Info]) -> Figures:
        """Take what `step` returned."""
        if self.follower.has_lost_track:  # An evaluation may borrow the training's environments.
            self.follower.reset()
            self._ledger.abandon()
            return [{} for _ in infos]
        figures = self.enter(self.follower.step(rewards, ended, infos))
        if any(ended.tolist()):
            self.begin(ended)
        return figures


class WatchedVecEnv(WatchLayer, VecEnvProxy):
    """What `Watch` makes of a Stable-Baselines3 `VecEnv`."""

    def __init__(self, venv: Any, ledger: Ledger, stop: bool, log: Log | None) -> None:
        VecEnvProxy.__init__(self, venv)
        WatchLayer.__init__(self, ledger, stop, log)
        self._batch = VecEnvLedger(venv, ledger)

    def reset(self) -> Any:
        """Begin an episode in every environment."""
        self._stop_if_warned()
        seen = self.inner.reset()
        if not self._ledger.is_off:
            with self._ledger.harmless():
                self._batch.follower.reset()
                self._batch.begin(np.ones(self.num_envs, dtype=bool))
        return seen

    def step_async(self, actions: Any) -> None:
        """Start a step, unless the run is to stop."""
        self._stop_if_warned()
        self.inner.step_async(actions)

    def step_wait(self) -> Any:
        """Take note of a step, and leave it as it is."""
        _, rewards, ended, infos = step = self.inner.step_wait()
        if not self._ledger.is_off:
            with self._ledger.harmless():
                figures = self._batch.step(rewards, ended, infos)
                _add_to_rows(infos, figures)
                self._report(*figures)
        return step


class WatchedVector(WatchLayer, VectorWrapper):
    """What `Watch` makes of a Gymnasium vector environment, in any autoreset mode."""

    def __init__(self, env: Any, ledger: Ledger, stop: bool, log: Log | None) -> None:
        VectorWrapper.__init__(self, env)
        WatchLayer.__init__(self, ledger, stop, log)
        self._follower = VectorFollower(env, ledger.needs_frames, ledger.has_function)
        self._batch = _BatchLedger(env, self._follower, ledger)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Begin an episode in each environment, or in those of `options["reset_mask"]`."""
        self._stop_if_warned()
        rows = reset_mask(options, self.num_envs)
        seen, info = self.env.reset(seed=seed, options=options)
        if not self._ledger.is_off:
            with self._ledger.harmless():
                self._follower.reset(rows)
                self._begin(rows, info, seed)
        return seen, info

    def step(self, actions: Any) -> Any:
        """Take note of a step, and leave it as it is."""
        self._stop_if_warned()
        step = self.env.step(actions)
        if not self._ledger.is_off:
            with self._ledger.harmless():
                done, beginning = self._follower.step(step)
                figures = self._batch.enter(done)
                if beginning.any():
                    self._begin(beginning, step[4], None)
                if any(figures):
                    self._report(*figures)
                    return *step[:4], _with_figures(step[4], figures)
        return step

    def _begin(self, rows: Bools, info: Info, seed: Any) -> None:
        # Only Gymnasium's own batches are known to give each row the seed that replays it alone.
        if seed is None or not isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            seed = [None] * self.num_envs
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
        infos = Infos(info, self.num_envs).rows()
        for row in np.flatnonzero(rows).tolist():
            self._ledger.begin(row, infos[row], seeds[row])


def _add_to_rows(infos: Sequence[Info], figures: Figures) -> None:
    for info, episode in zip(infos, figures, strict=True):
        if episode:
            info[FIGURES] = episode


def _with_figures(info: Any, figures: Figures) -> Any:
    """A batch's `info` is a dictionary of columns, or a list under `DictInfoToList`."""
    if not isinstance(info, dict):
        _add_to_rows(info, figures)
        return info
    columns = as_columns(FIGURES, figures, np.array([bool(episode) for episode in figures]))
    final = {"final_info": info["final_info"] | columns} if "final_info" in info else {}
    return info | columns | final
