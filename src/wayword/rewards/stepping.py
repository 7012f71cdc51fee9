"""The interface through which training and evaluation step any kind of batch of environments.

    infos = batch.begin(all_rows, seeds)
    while ...:
        transitions, next_obs = batch.step(policy(batch.observations))
        if batch.starting.any():
            infos = batch.begin(batch.starting, seeds)

In a batch that wayword makes, `begin` resets the given environments with the given seeds. A user's
vector environment keeps its autoreset mode: after an autoreset, `begin` just returns the `info`.
"""

from typing import Any, Protocol

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from numpy.typing import NDArray

from wayword.common.arrays import Arrays, Bools, Ints
from wayword.common.errors import require
from wayword.envs.batches import autoreset_mode, is_vec_env
from wayword.envs.foreign import ENDLESS_STEPS
from wayword.envs.normalisers import restore_statistics, statistics_of, wrappers_of
from wayword.envs.stacks import is_a, layers
from wayword.envs.transitions import Infos, Rows, Transitions, copy_data, split_rows
from wayword.rewards.stacks import hook_beneath, sub_envs
from wayword.rewards.task import Task, reporting_env_errors
from wayword.rewards.trackers import VecEnvTracker, VectorEnvTracker

_LARGEST_SEED = 2**30
"""A bound on seeds, so that a seed plus an environment's index fits a simulator's 31 bits."""


class Batch(Protocol):
    """`B` environments that step together.

    Attributes:
        envs: The underlying vector environment.
        is_seeded: Whether an episode can be replayed from its seed and its actions.
        observations: The batch of observations on which the policy acts next.
        starting: `[B]`: the environments that need `begin` after the latest step.
        resetting: `[B]`: the environments in which the latest step was only an autoreset.
    """

    envs: Any
    is_seeded: bool
    observations: Any
    starting: Bools
    resetting: Bools

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        """Start new episodes in the masked rows, and return their `info`.

        Pass an all-true mask to the first call, and `self.starting` to later calls.
        """

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        """Step every environment.

        Return the unnormalised transitions, which the reward reads, and the next observations as
        the policy sees them. The next observation of an ended episode is its final observation.
        """

    def saved(self) -> Arrays:
        """Return the statistics of the normalisers on the batch and on its first environment."""
        return statistics_of(self._stacks()[0])

    def restore(self, saved: Arrays) -> None:
        """Load the statistics that `saved` returned. The next `begin` resets every environment."""
        for stack in self._stacks():
            restore_statistics(stack, saved)

    def _stacks(self) -> list[list[Any]]:
        """List the wrappers around each in-process sub-environment, the batch's wrappers first."""
        outer = layers(self.envs)
        return [outer + wrappers_of(env) for env in sub_envs(outer[-1])] or [outer]

    def close(self) -> None:
        """Close the environments, unless the user supplied them."""
        return


def open_batch(task: Task, num_envs: int, needs_frames: bool) -> Batch:
    """Open `num_envs` copies of a task's environment, or the user's own vector environment."""
    envs = task.environment.make_for_training(num_envs, needs_frames)
    batch_class = _UserSuppliedBatch if task.environment.spaces.batch_size else _SeededBatch
    return batch_class(task, envs, needs_frames)


class _SeededBatch(Batch):
    """A batch that wayword makes, in which every episode is reset with its own seed."""

    is_seeded = True

    def __init__(self, task: Task, envs: Any, needs_frames: bool) -> None:
        self._task, self.envs, self._needs_frames = task, envs, needs_frames
        self.starting = self.resetting = np.zeros(envs.num_envs, dtype=bool)
        self._rows: Rows = None

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        with reporting_env_errors(self._task, "reset"):
            observations, info = self.envs.reset(seed=seeds.tolist(), options={"reset_mask": rows})
        self._set_observations(observations)
        return Infos(info, len(rows))

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        with reporting_env_errors(self._task, "step"):
            observations, rewards, terminated, truncated, info = self.envs.step(actions)
            frames = self.envs.render() if self._needs_frames else None
        obs, self.starting = self._rows, terminated | truncated
        self._set_observations(observations)
        outcome = rewards, terminated, truncated, Infos(info, len(rewards)), frames
        return Transitions(obs, copy_data(actions), self._rows, *outcome), observations

    def close(self) -> None:
        self.envs.close()

    def _set_observations(self, observations: Any) -> None:
        self.observations = observations
        self._rows = split_rows(self.envs.observation_space, observations)


class _UserSuppliedBatch(Batch):
    """A Gymnasium `VectorEnv` in any autoreset mode, or a Stable-Baselines3 `VecEnv`.

    The policy receives the outermost wrapper's observations. Rewards and success tests receive the
    raw observations, and the learner receives the rewards from beneath any normaliser.
    """

    is_seeded = False

    def __init__(self, task: Task, envs: Any, needs_frames: bool) -> None:
        self._task, self.envs, self._name = task, envs, task.settings.task
        self._space, self._num_envs = task.environment.spaces.observation, envs.num_envs
        self._batched_space = batch_space(self._space, self._num_envs)
        self._tracker: VecEnvTracker | VectorEnvTracker
        if is_vec_env(envs):
            self._mode = AutoresetMode.SAME_STEP
            self._tracker = VecEnvTracker(envs, needs_frames, needs_observations=True)
            self._hook = None
        else:
            self._mode = autoreset_mode(envs, self._name)
            self._tracker = VectorEnvTracker(envs, needs_frames, needs_observations=True)
            self._hook = hook_beneath(envs, "NormalizeReward")
        self._normalisers = [layer for layer in layers(envs) if is_a(layer, "VecNormalize")]
        self.starting = self.resetting = np.zeros(self._num_envs, dtype=bool)
        self._episode_lengths = np.zeros(self._num_envs, dtype=np.int64)
        self._infos: Infos | None = None

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        self._episode_lengths[rows] = 0
        with reporting_env_errors(self._task, "reset"):
            if self._infos is None:
                self._infos = self._reset(rows, int(seeds[0]) % _LARGEST_SEED)
            elif self._mode is AutoresetMode.DISABLED:
                self._infos = self._reset(rows, None)
        return self._infos

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        self._episode_lengths += 1
        require(
            self._episode_lengths.max() <= ENDLESS_STEPS,
            f"{self._name}: an episode has not ended after {ENDLESS_STEPS:,} steps, so it seems "
            "endless; --max-steps does not apply to a batch, so give its environments a time limit",
        )
        with reporting_env_errors(self._task, "step"):
            step = self.envs.step(copy_data(actions))
            self.observations = copy_data(step[0])
            if isinstance(self._tracker, VecEnvTracker):
                transitions, final_obs = self._vec_env_step(self._tracker, step)
            else:
                transitions, final_obs = self._vector_step(self._tracker, step)
            if not any(final is not None for final in final_obs):
                return transitions, self.observations
            pairs = zip(self._rows(self.observations), final_obs, strict=True)
            rows = [current if final is None else final for current, final in pairs]
            empty: Any = create_empty_array(self._space, self._num_envs)
            return transitions, concatenate(self._space, rows, empty)

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        self._infos = None

    def _reset(self, rows: Bools, seed: int | None) -> Infos:
        if isinstance(self._tracker, VecEnvTracker):
            self.envs.seed(seed)
            self.observations = copy_data(self.envs.reset())
            self._tracker.reset()
            return self._tracker.reset_infos
        options = None if rows.all() else {"reset_mask": rows.copy()}
        observations, info = self.envs.reset(seed=seed, options=options)
        if options:
            obs, next_obs = self._rows(self.observations), self._rows(observations)
            require(
                all(data_equivalence(obs[row], next_obs[row]) for row in np.flatnonzero(~rows)),
                f"{self._name}: its autoreset mode is DISABLED, but it ignores "
                "options['reset_mask'], so one environment cannot be reset without the others",
            )
        self.observations = copy_data(observations)
        self._tracker.reset(rows)
        return Infos(info, self._num_envs)

    def _vec_env_step(self, tracker: VecEnvTracker, step: Any) -> tuple[Transitions, Rows]:
        """Return a `VecEnv`'s transitions, and the last observation of each ended episode."""
        _, rewards, ended, infos = step
        self.starting, self._infos = np.array(ended, dtype=bool), tracker.reset_infos
        final_obs = [
            info.get("terminal_observation") if is_over else None
            for info, is_over in zip(infos, self.starting, strict=True)
        ]
        self._require_final_obs(final_obs, self.starting, "terminal_observation")
        rewards = self._normalisers[-1].get_original_reward() if self._normalisers else rewards
        return tracker.step(rewards, self.starting, infos), final_obs

    def _vector_step(self, tracker: VectorEnvTracker, step: Any) -> tuple[Transitions, Rows]:
        """Return a `VectorEnv`'s transitions, and the last observation of each ended episode."""
        observations, rewards, terminated, truncated, info = step
        ended = np.logical_or(terminated, truncated)
        reported = info.get("final_obs", [None] * self._num_envs)
        final_obs = [obs if is_over else None for obs, is_over in zip(reported, ended, strict=True)]
        if self._mode is AutoresetMode.SAME_STEP:
            self._require_final_obs(final_obs, ended, "final_obs")
        else:
            require(
                "final_obs" not in info and "final_observation" not in info,
                f"{self._name}: its autoreset mode is said to be {self._mode.name}, but its info "
                "has final observations; set its metadata['autoreset_mode'] to SAME_STEP",
            )
        rewards = self._hook.reward if self._hook else rewards
        flags = np.array([terminated, truncated], dtype=bool)
        transitions, self.starting = tracker.step((observations, np.array(rewards), *flags, info))
        self._infos = Infos(info, self._num_envs)
        if self._mode is AutoresetMode.DISABLED:
            self.starting = ended
        elif transitions.resetting is not None:
            self.resetting = transitions.resetting
            transitions.reward[self.resetting] = 0.0
            require(
                not (ended & self.resetting).any(),
                f"{self._name}: its autoreset mode is said to be NEXT_STEP, but the step after an "
                "episode's end was no reset; set its metadata['autoreset_mode'] to its real mode",
            )
        return transitions, final_obs

    def _rows(self, observations: Any) -> Rows:
        return split_rows(self._batched_space, observations)

    def _require_final_obs(self, final_obs: Rows, ended: Bools, key: str) -> None:
        require(
            all(final_obs[row] is not None for row in np.flatnonzero(ended)),
            f"{self._name}: it resets an environment within the step that ends its episode, so "
            f"info[{key!r}] must hold that episode's last observation",
        )
