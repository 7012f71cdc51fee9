"""Reconstruct the raw transitions of a vector environment that has wrappers around it.

A *tracker* is attached to one wrapper. Rewards, termination flags and `info` come from that
wrapper, since wrappers may add to them. Observations and actions come from the *batch*, which is
the unwrapped vector environment.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import require
from wayword.envs.batches import declared_autoreset_mode
from wayword.envs.infos import preserve_info_types
from wayword.envs.stacks import layers
from wayword.envs.transitions import Infos, Rows, Transitions, copy_data, split_rows
from wayword.rewards.stacks import StepHook, get_hook, hooks_in_sub_envs
from wayword.rewards.terminal_steps import TerminalSteps

UNSHAPED_KEY = "unshaped_reward"
"""The key of `info` under which `add_reward` reports the environment's own reward."""

_TERMINAL = "terminal_observation"

Info = dict[str, Any]


class _VectorEnvHook(StepHook):
    """A `StepHook` that also records a Gymnasium batch's actions, `info` and final observations."""

    action: Any
    info: Info
    final: Rows

    def _step(self, step: Callable[..., Any], action: Any) -> Any:
        self.action = copy_data(action)
        result = super()._step(step, action)
        self.info = dict(result[4])
        self.final = copy_data(list(self.info.get("final_obs", ())))
        return result


class _VecEnvHook:
    """Record a Stable-Baselines3 batch's actions and results, as `StepHook` does for Gymnasium."""

    def __init__(self, batch: Any) -> None:
        self.observation: Any = None
        self.calls = 0
        batch.reset = partial(self._reset, batch.reset)
        batch.step_async = partial(self._step_async, batch.step_async)
        batch.step_wait = partial(self._step_wait, batch.step_wait)

    def _reset(self, reset: Callable[[], Any]) -> Any:
        self.observation = copy_data(observation := reset())
        self.calls += 1
        return observation

    def _step_async(self, step_async: Callable[[Any], None], actions: Any) -> None:
        self.action = copy_data(actions)
        step_async(actions)

    def _step_wait(self, step_wait: Callable[[], Any]) -> Any:
        observation, reward, ended, infos = result = step_wait()
        self.observation, self.reward = copy_data(observation), copy_data(reward)
        self.calls += 1
        if any(ended.tolist()):
            self.final = [copy_data(info.get(_TERMINAL)) for info in infos]
        return result


class TransitionTracker:
    """The base class of the trackers for Gymnasium and Stable-Baselines3 batches.

    Args:
        env: The layer of the wrapper stack to track.
        needs_frames: Whether the transitions must include rendered frames.
        needs_observations: Whether a user's function will read the observations.
    """

    _hook: Any
    _observation_space: Any
    _action_space: Any
    _render: Callable[[], Any]

    def __init__(self, env: Any, needs_frames: bool, needs_observations: bool) -> None:
        self.batch, self._num_envs, self._needs_frames = layers(env)[-1], env.num_envs, needs_frames
        require_frames(needs_frames, self.batch.render_mode)
        self._sub_env_hooks = (
            hooks_in_sub_envs(self.batch, "NormalizeObservation") if needs_observations else []
        )
        self._observations: Rows = None
        self._frames: Rows = None

    def env_rewards(self, infos: Infos, rewards: Any = None) -> Floats:
        """Return the latest step's rewards without shaping.

        The first available source is used: `info[UNSHAPED_KEY]`, the argument `rewards`, or the
        unwrapped batch.
        """
        rewards = self._hook.reward if rewards is None else rewards
        env_rewards = np.array(rewards, dtype=np.float64).ravel()
        if UNSHAPED_KEY in infos.keys():  # noqa: SIM118 (`Infos` is not a mapping)
            env_rewards[:] = [
                info.get(UNSHAPED_KEY, env_rewards[row]) for row, info in enumerate(infos.rows())
            ]
        return env_rewards

    def _read_observations(self) -> None:
        if self._sub_env_hooks:
            self._observations = [hook.observation for hook in self._sub_env_hooks]
        else:
            self._observations = split_rows(self._observation_space, self._hook.observation)
        self._frames = copy_data(self._render()) if self._needs_frames else None

    def _transitions(
        self,
        rewards: Any,
        terminated: Bools,
        truncated: Bools,
        infos: Infos,
        terminal_steps: TerminalSteps | None,
    ) -> Transitions:
        """Build the latest transitions. Pass `terminal_steps` if the step included a reset."""
        obs = self._observations
        self._read_observations()
        next_obs, frames = self._observations, self._frames
        if terminal_steps:
            ended = terminated | truncated
            last = [hook.next_observation for hook in self._sub_env_hooks] or self._hook.final
            next_obs = terminal_steps.observations(obs, last, next_obs, ended)
            frames = terminal_steps.frames(frames, ended)
        actions = split_rows(self._action_space, self._hook.action)
        rewards = np.asarray(rewards, dtype=np.float64).reshape(self._num_envs)
        return Transitions(obs, actions, next_obs, rewards, terminated, truncated, infos, frames)


class VectorEnvTracker(TransitionTracker):
    """Track a Gymnasium vector environment in any autoreset mode."""

    def __init__(self, env: Any, needs_frames: bool, needs_observations: bool) -> None:
        super().__init__(env, needs_frames, needs_observations)
        batch = self.batch
        require(
            getattr(batch, "batch_size", self._num_envs) == self._num_envs
            and not getattr(batch, "is_async", False),
            "every step must return all the environments in order, so leave out batch_size",
        )
        self.mode = AutoresetMode(declared_autoreset_mode(env) or AutoresetMode.NEXT_STEP)
        if isinstance(batch, SyncVectorEnv | AsyncVectorEnv):
            preserve_info_types(batch)
        self._hook, self._render = get_hook(batch, _VectorEnvHook), batch.render
        self._observation_space, self._action_space = batch.observation_space, batch.action_space
        is_same_step = self.mode is AutoresetMode.SAME_STEP
        self._terminal_steps = (
            TerminalSteps(batch, needs_frames, needs_observations) if is_same_step else None
        )
        self._resetting: Bools = np.zeros(self._num_envs, dtype=bool)

    def reset(self, rows: Bools) -> None:
        """Record that the masked rows have been reset."""
        self._resetting = self._resetting & ~rows
        self._read_observations()

    def step(self, step: Sequence[Any]) -> tuple[Transitions, Bools]:
        """Return a step's transitions, and a mask of the rows whose episodes now begin."""
        terminated, truncated = (np.asarray(flags, dtype=bool) for flags in step[2:4])
        ended, infos = terminated | truncated, Infos(step[4], self._num_envs)
        terminal_steps = self._terminal_steps if ended.any() else None
        if terminal_steps:
            inner = Infos(self._hook.info, self._num_envs).rows()
            infos = Infos(list(map(_last_info, infos.rows(), inner)), self._num_envs)
        transitions = self._transitions(step[1], terminated, truncated, infos, terminal_steps)
        transitions.resetting = self._resetting
        if self.mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        return transitions, (ended if terminal_steps else transitions.resetting)


class VecEnvTracker(TransitionTracker):
    """Track a Stable-Baselines3 `VecEnv`, which resets within the step."""

    def __init__(self, env: Any, needs_frames: bool, needs_observations: bool) -> None:
        super().__init__(env, needs_frames, needs_observations)
        batch = self.batch
        self._hook, self._render = get_hook(batch, _VecEnvHook), batch.get_images
        self._observation_space = batch_space(batch.observation_space, self._num_envs)
        self._action_space = batch_space(batch.action_space, self._num_envs)
        self._terminal_steps = TerminalSteps(batch, needs_frames, needs_observations)
        self._calls = 0

    @property
    def was_stepped_elsewhere(self) -> bool:
        """Whether other code has stepped or reset the batch since this tracker's previous step."""
        return bool(self._hook.calls > self._calls + 1)

    @property
    def reset_infos(self) -> Infos:
        """The `info` of each environment's latest reset."""
        return Infos(self.batch.reset_infos, self._num_envs)

    def reset(self) -> None:
        """Record that the whole batch has been reset."""
        self._calls = self._hook.calls
        self._read_observations()

    def join(self, observation: Any) -> bool:
        """Start tracking a batch that was reset before the tracker was created.

        `observation` is the unwrapped batch's latest observation, or `None` if that is unknown.
        Return whether the tracker now knows every environment's current observation.
        """
        if self._hook.observation is None:
            self._hook.observation = copy_data(observation)
        self._observations = [None] * self._num_envs
        if self._hook.observation is not None:
            self.reset()
        return all(obs is not None for obs in self._observations)

    def step(self, rewards: Any, ended: Bools, infos: Sequence[Info]) -> Transitions:
        """Convert the result of `step` to transitions."""
        self._calls = self._hook.calls
        if not any(ended.tolist()):
            return self._transitions(rewards, ended, ended, Infos(infos, self._num_envs), None)
        truncated = ended & [bool(info.get("TimeLimit.truncated")) for info in infos]
        rows = list(infos)
        terminated, step_infos = ended & ~truncated, Infos(rows, self._num_envs)
        transitions = self._transitions(
            rewards, terminated, truncated, step_infos, self._terminal_steps
        )
        for row in np.flatnonzero(ended):
            rows[row] = {**rows[row], _TERMINAL: transitions.next_observation[row]}
        return transitions


def require_frames(needs_frames: bool, render_mode: str | None) -> None:
    """Refuse an environment that cannot render, if frames are needed."""
    require(
        not needs_frames or render_mode == "rgb_array",
        "the reward or the objective needs frames, so make the environment with "
        "render_mode='rgb_array'",
    )


def reset_mask(options: Info | None, num_envs: int) -> Bools:
    """Return the rows that a batch's `reset` will reset. Call it before `reset` pops the mask."""
    return np.asarray((options or {}).get("reset_mask", np.ones(num_envs, dtype=bool)))


def as_columns(key: str, rows: Sequence[Mapping[str, float]], mask: Bools) -> Info:
    """Convert one dictionary per environment to a Gymnasium batch's `info[key]` and its mask."""
    names = max(rows, key=len)
    columns = {name: np.where(mask, [row.get(name, 0.0) for row in rows], 0.0) for name in names}
    return {key: columns | {f"_{name}": mask for name in names}, f"_{key}": mask}


def _last_info(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return an environment's `info` from before its autoreset, with the keys that wrappers added.

    `outer` is the tracked wrapper's `info`, and `inner` is the unwrapped batch's. ALE's vector
    environment has no `final_info`, so its `info` from after the reset is returned instead.
    """
    added = {key: value for key, value in outer.items() if key not in inner}
    last = {**outer.get("final_info", outer), **added}
    return {key: value for key, value in last.items() if key != "final_obs"}
