"""Follow a wrapped batch, and give each step as its environments made it.

Observations and actions are those of the innermost batch. Rewards, endings and `info` are those of
the layer that is followed, since a wrapper may add to them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import require
from wayword.envs.batches import stated_mode
from wayword.envs.infos import keep_infos_whole
from wayword.envs.transitions import Infos, Rows, Transitions, kept, split_rows
from wayword.rewards.endings import Endings
from wayword.rewards.stacks import Tap, layers, tapped, taps_in_copies

UNSHAPED = "unshaped_reward"
"""The key of `info` in which `add_reward` gives the environment's own reward."""

_TERMINAL = "terminal_observation"

Info = dict[str, Any]


class _VectorTap(Tap):
    """Record a Gymnasium batch's actions and `info` too, before a wrapper writes over them."""

    action: Any
    info: Info
    final: Rows

    def _step(self, step: Callable[..., Any], action: Any) -> Any:
        self.action = kept(action)
        result = super()._step(step, action)
        self.info = dict(result[4])
        self.final = kept(list(self.info.get("final_obs", ())))
        return result


class _VecEnvTap:
    """Record what a Stable-Baselines3 batch is given and gives, as `Tap` does for Gymnasium."""

    def __init__(self, batch: Any) -> None:
        self.observation: Any = None
        self.calls = 0
        batch.reset = partial(self._reset, batch.reset)
        batch.step_async = partial(self._step_async, batch.step_async)
        batch.step_wait = partial(self._step_wait, batch.step_wait)

    def _reset(self, reset: Callable[[], Any]) -> Any:
        self.observation = kept(observation := reset())
        self.calls += 1
        return observation

    def _step_async(self, step_async: Callable[[Any], None], actions: Any) -> None:
        self.action = kept(actions)
        step_async(actions)

    def _step_wait(self, step_wait: Callable[[], Any]) -> Any:
        observation, reward, ended, infos = result = step_wait()
        self.observation, self.reward = kept(observation), kept(reward)
        self.calls += 1
        if any(ended.tolist()):
            self.final = [kept(info.get(_TERMINAL)) for info in infos]
        return result


class Follower:
    """What the two kinds of batch share.

    Args:
        env: The layer to follow.
        needs_frames: Whether each step is to have what `render` shows.
        is_read: Whether a user's function is to be shown the observations.

    Attributes:
        batch: The innermost layer.
    """

    _tap: Any
    _observation_space: Any
    _action_space: Any
    _render: Callable[[], Any]

    def __init__(self, env: Any, needs_frames: bool, is_read: bool) -> None:
        self.batch, self._size, self._needs_frames = layers(env)[-1], env.num_envs, needs_frames
        require_frames(needs_frames, self.batch.render_mode)
        self._copies = taps_in_copies(self.batch, "NormalizeObservation") if is_read else []
        self._observations: Rows = None
        self._frames: Rows = None

    def env_rewards(self, infos: Infos, rewards: Any = None) -> Floats:
        """The latest step's rewards without any shaping. The default is the innermost batch's."""
        own = np.array(self._tap.reward if rewards is None else rewards, dtype=np.float64).ravel()
        if UNSHAPED in infos.keys():  # noqa: SIM118 (it is no mapping)
            own[:] = [info.get(UNSHAPED, own[row]) for row, info in enumerate(infos.rows())]
        return own

    def _look(self) -> None:
        self._observations = [tap.observation for tap in self._copies] or split_rows(
            self._observation_space, self._tap.observation
        )
        self._frames = kept(self._render()) if self._needs_frames else None

    def _transitions(
        self, rewards: Any, terminated: Bools, truncated: Bools, infos: Infos, ends: Endings | None
    ) -> Transitions:
        """`ends` is given if some episode has ended, and was reset within this step."""
        before = self._observations
        self._look()
        after, frames = self._observations, self._frames
        if ends:
            ended = terminated | truncated
            last = [tap.next_observation for tap in self._copies] or self._tap.final
            after, frames = (
                ends.observations(before, last, after, ended),
                ends.frames(frames, ended),
            )
        actions = split_rows(self._action_space, self._tap.action)
        rewards = np.asarray(rewards, dtype=np.float64).reshape(self._size)
        return Transitions(before, actions, after, rewards, terminated, truncated, infos, frames)


class VectorFollower(Follower):
    """Follow a Gymnasium vector environment, in any autoreset `mode`."""

    def __init__(self, env: Any, needs_frames: bool, is_read: bool) -> None:
        super().__init__(env, needs_frames, is_read)
        batch = self.batch
        require(
            getattr(batch, "batch_size", self._size) == self._size
            and not getattr(batch, "is_async", False),
            "each environment is followed by its row, so leave out batch_size",
        )
        self.mode = AutoresetMode(stated_mode(env) or AutoresetMode.NEXT_STEP)
        if isinstance(batch, SyncVectorEnv | AsyncVectorEnv):
            keep_infos_whole(batch)
        self._tap, self._render = tapped(batch, _VectorTap), batch.render
        self._observation_space, self._action_space = batch.observation_space, batch.action_space
        is_same_step = self.mode is AutoresetMode.SAME_STEP
        self._endings = Endings(batch, needs_frames, is_read) if is_same_step else None
        self._resetting: Bools = np.zeros(self._size, dtype=bool)

    def reset(self, rows: Bools) -> None:
        """Take note that these rows have been reset."""
        self._resetting = self._resetting & ~rows
        self._look()

    def step(self, step: Sequence[Any]) -> tuple[Transitions, Bools]:
        """From what `step` returned: its transitions, and the rows in which an episode begins."""
        terminated, truncated = (np.asarray(flags, dtype=bool) for flags in step[2:4])
        ended, infos = terminated | truncated, Infos(step[4], self._size)
        endings = self._endings if ended.any() else None
        if endings:
            inner = Infos(self._tap.info, self._size).rows()
            infos = Infos(list(map(_last_info, infos.rows(), inner)), self._size)
        done = self._transitions(step[1], terminated, truncated, infos, endings)
        done.resetting = self._resetting
        if self.mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        return done, ended if endings else done.resetting


class VecEnvFollower(Follower):
    """Follow a Stable-Baselines3 `VecEnv`, which resets within the step."""

    def __init__(self, env: Any, needs_frames: bool, is_read: bool) -> None:
        super().__init__(env, needs_frames, is_read)
        batch = self.batch
        self._tap, self._render = tapped(batch, _VecEnvTap), batch.get_images
        self._observation_space = batch_space(batch.observation_space, self._size)
        self._action_space = batch_space(batch.action_space, self._size)
        self._endings, self._calls = Endings(batch, needs_frames, is_read), 0

    @property
    def has_lost_track(self) -> bool:
        """Whether someone else has stepped or reset the batch, besides its latest step."""
        return bool(self._tap.calls > self._calls + 1)

    @property
    def reset_infos(self) -> Infos:
        """The `info` of each environment's latest reset."""
        return Infos(self.batch.reset_infos, self._size)

    def reset(self) -> None:
        """Take note that the batch has been reset."""
        self._calls = self._tap.calls
        self._look()

    def join(self, observation: Any) -> bool:
        """Take up a batch that was reset before it was followed.

        Args:
            observation: What the innermost layer last gave, or `None` if that is not known.

        Returns:
            Whether the observations that the next step starts from are known.
        """
        if self._tap.observation is None:
            self._tap.observation = kept(observation)
        self._observations = [None] * self._size
        if self._tap.observation is not None:
            self.reset()
        return all(seen is not None for seen in self._observations)

    def step(self, rewards: Any, ended: Bools, infos: Sequence[Info]) -> Transitions:
        """The transitions of a step, from what it returned."""
        self._calls = self._tap.calls
        if not any(ended.tolist()):
            return self._transitions(rewards, ended, ended, Infos(infos, self._size), None)
        is_cut = ended & [bool(info.get("TimeLimit.truncated")) for info in infos]
        rows = list(infos)
        done = self._transitions(
            rewards, ended ^ is_cut, is_cut, Infos(rows, self._size), self._endings
        )
        for row in np.flatnonzero(ended):
            rows[row] = {**rows[row], _TERMINAL: done.next_observation[row]}
        return done


def require_frames(needs_frames: bool, render_mode: str | None) -> None:
    """Refuse an environment that cannot show the frames that a function needs."""
    require(
        not needs_frames or render_mode == "rgb_array",
        "the reward or the objective needs frames, so make the environment with "
        "render_mode='rgb_array'",
    )


def reset_mask(options: Info | None, size: int) -> Bools:
    """The rows that a vector environment's `reset` will reset. It takes them out of `options`."""
    return np.asarray((options or {}).get("reset_mask", np.ones(size, dtype=bool)))


def as_columns(key: str, rows: Sequence[Mapping[str, float]], mask: Bools) -> Info:
    """Named numbers for the rows in `mask`, as a Gymnasium batch's `info` holds a dictionary."""
    names = max(rows, key=len)
    columns = {name: np.where(mask, [row.get(name, 0.0) for row in rows], 0.0) for name in names}
    return {key: columns | {f"_{name}": mask for name in names}, f"_{key}": mask}


def _last_info(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> Mapping[str, Any]:
    """A row's `info` before its reset, with what the batch's wrappers have added.

    ALE's batch gives no `final_info`, so its last step has only the `info` of the reset.
    """
    added = {key: value for key, value in outer.items() if key not in inner}
    last = {**outer.get("final_info", outer), **added}
    return {key: value for key, value in last.items() if key != "final_obs"}
