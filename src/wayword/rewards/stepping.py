"""The one way in which training and evaluation step a batch of environments, of whatever kind.

    infos = batch.begin(everyone, seeds)
    while ...:
        transitions, next_obs = batch.step(policy(batch.observations))
        if batch.starting.any():
            infos = batch.begin(batch.starting, seeds)

Our own batches reset an environment when `begin` asks, with the seed that it gives. A user's batch
keeps its own way of resetting, and `begin` reports what it did.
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
from wayword.envs.transitions import Infos, Rows, Transitions, kept, split_rows
from wayword.rewards.followers import VecEnvFollower, VectorFollower
from wayword.rewards.stacks import copies_of, is_a, layers, tap_beneath
from wayword.rewards.task import Task, blamed

_LARGEST_SEED = 2**30
"""A batch adds each row's number to its seed, and some simulators take only 31 bits."""


class Batch(Protocol):
    """`B` environments that step together.

    Attributes:
        envs: The batch beneath.
        is_seeded: Whether a seed and some actions decide an episode, so that it can be replayed.
        observations: What the policy is to act on, as one batch.
        starting: `[B]`: the rows that need `begin` after the last step.
        resetting: `[B]`: the rows in which the last step was only a reset.
    """

    envs: Any
    is_seeded: bool
    observations: Any
    starting: Bools
    resetting: Bools

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        """Start new episodes in the rows that are `starting`, or in all, and return their info."""

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        """What a reward is to be shown, and the policy's next observations before any reset."""

    def saved(self) -> Arrays:
        """What its normalisers have learned. Of those in each environment, the first one's."""
        return statistics_of(self._stacks()[0])

    def restore(self, saved: Arrays) -> None:
        """Undo `saved`. The next `begin` resets every environment."""
        for stack in self._stacks():
            restore_statistics(stack, saved)

    def _stacks(self) -> list[list[Any]]:
        """For each environment in this process, the batch's wrappers and then its own."""
        outer = layers(self.envs)
        return [outer + wrappers_of(env) for env in copies_of(outer[-1])] or [outer]

    def close(self) -> None:
        """Close the environments, unless they are the task's to close."""
        return


def open_batch(task: Task, size: int, needs_frames: bool) -> Batch:
    """`size` copies of a task's environment, or the batch that the task is."""
    envs = task.environment.make_for_training(size, needs_frames)
    kind = _UsersBatch if task.environment.spaces.batch_size else _SeededBatch
    return kind(task, envs, needs_frames)


class _SeededBatch(Batch):
    is_seeded = True

    def __init__(self, task: Task, envs: Any, needs_frames: bool) -> None:
        self._task, self.envs, self._needs_frames = task, envs, needs_frames
        self.starting = self.resetting = np.zeros(envs.num_envs, dtype=bool)
        self._rows: Rows = None

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        with blamed(self._task, "reset"):
            observations, info = self.envs.reset(seed=seeds.tolist(), options={"reset_mask": rows})
        self._see(observations)
        return Infos(info, len(rows))

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        with blamed(self._task, "step"):
            observations, rewards, terminated, truncated, info = self.envs.step(actions)
            frames = self.envs.render() if self._needs_frames else None
        before, self.starting = self._rows, terminated | truncated
        self._see(observations)
        outcome = rewards, terminated, truncated, Infos(info, len(rewards)), frames
        return Transitions(before, kept(actions), self._rows, *outcome), observations

    def close(self) -> None:
        self.envs.close()

    def _see(self, observations: Any) -> None:
        self.observations = observations
        self._rows = split_rows(self.envs.observation_space, observations)


class _UsersBatch(Batch):
    """A Gymnasium `VectorEnv` in any autoreset mode, or a Stable-Baselines3 `VecEnv`.

    The policy sees what the outermost wrapper gives. Rewards and tests of success see what the
    environments gave, and the learner gets their reward from beneath any normaliser.
    """

    is_seeded = False

    def __init__(self, task: Task, envs: Any, needs_frames: bool) -> None:
        self._task, self.envs, self._name = task, envs, task.settings.task
        self._space, self._size = task.environment.spaces.observation, envs.num_envs
        self._batched_space = batch_space(self._space, self._size)
        self._follower: VecEnvFollower | VectorFollower
        if is_vec_env(envs):
            self._mode = AutoresetMode.SAME_STEP
            self._follower, self._tap = VecEnvFollower(envs, needs_frames, is_read=True), None
        else:
            self._mode = autoreset_mode(envs, self._name)
            self._follower = VectorFollower(envs, needs_frames, is_read=True)
            self._tap = tap_beneath(envs, "NormalizeReward")
        self._normalisers = [layer for layer in layers(envs) if is_a(layer, "VecNormalize")]
        self.starting = self.resetting = np.zeros(self._size, dtype=bool)
        self._ages = np.zeros(self._size, dtype=np.int64)
        self._infos: Infos | None = None

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        self._ages[rows] = 0
        with blamed(self._task, "reset"):
            if self._infos is None:
                self._infos = self._reset(rows, int(seeds[0]) % _LARGEST_SEED)
            elif self._mode is AutoresetMode.DISABLED:
                self._infos = self._reset(rows, None)
        return self._infos

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        self._ages += 1
        require(
            self._ages.max() <= ENDLESS_STEPS,
            f"{self._name}: an episode has not ended after {ENDLESS_STEPS:,} steps, so it seems "
            "endless; --max-steps cannot end those of a batch, so give its environments a limit",
        )
        with blamed(self._task, "step"):
            step = self.envs.step(kept(actions))
            self.observations = kept(step[0])
            if isinstance(self._follower, VecEnvFollower):
                done, finals = self._vec_env_step(self._follower, step)
            else:
                done, finals = self._vector_step(self._follower, step)
            if not any(final is not None for final in finals):
                return done, self.observations
            rows = self._rows(self.observations)
            rows = [row if last is None else last for row, last in zip(rows, finals, strict=True)]
            empty: Any = create_empty_array(self._space, self._size)
            return done, concatenate(self._space, rows, empty)

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        self._infos = None

    def _reset(self, rows: Bools, seed: int | None) -> Infos:
        if isinstance(self._follower, VecEnvFollower):
            self.envs.seed(seed)
            self.observations = kept(self.envs.reset())
            self._follower.reset()
            return self._follower.reset_infos
        options = None if rows.all() else {"reset_mask": rows.copy()}
        observations, info = self.envs.reset(seed=seed, options=options)
        if options:
            before, after = self._rows(self.observations), self._rows(observations)
            require(
                all(data_equivalence(before[row], after[row]) for row in np.flatnonzero(~rows)),
                f"{self._name}: its autoreset mode is DISABLED, but it ignores "
                "options['reset_mask'], so one environment cannot be reset without the others",
            )
        self.observations = kept(observations)
        self._follower.reset(rows)
        return Infos(info, self._size)

    def _vec_env_step(self, follower: VecEnvFollower, step: Any) -> tuple[Transitions, Rows]:
        """The transitions, and the last observation of each row that was reset within the step."""
        _, rewards, ended, infos = step
        self.starting, self._infos = np.array(ended, dtype=bool), follower.reset_infos
        finals = [
            info.get("terminal_observation") if is_over else None
            for info, is_over in zip(infos, self.starting, strict=True)
        ]
        self._require_finals(finals, self.starting, "terminal_observation")
        rewards = self._normalisers[-1].get_original_reward() if self._normalisers else rewards
        return follower.step(rewards, self.starting, infos), finals

    def _vector_step(self, follower: VectorFollower, step: Any) -> tuple[Transitions, Rows]:
        """The transitions, and the last observation of each row that was reset within the step."""
        observations, rewards, terminated, truncated, info = step
        ended = np.logical_or(terminated, truncated)
        finals = info.get("final_obs", [None] * self._size)
        finals = [last if is_over else None for last, is_over in zip(finals, ended, strict=True)]
        if self._mode is AutoresetMode.SAME_STEP:
            self._require_finals(finals, ended, "final_obs")
        else:
            require(
                "final_obs" not in info and "final_observation" not in info,
                f"{self._name}: its autoreset mode is said to be {self._mode.name}, but its info "
                "has final observations; set its metadata['autoreset_mode'] to SAME_STEP",
            )
        rewards = self._tap.reward if self._tap else rewards
        flags = np.array([terminated, truncated], dtype=bool)
        done, self.starting = follower.step((observations, np.array(rewards), *flags, info))
        self._infos = Infos(info, self._size)
        if self._mode is AutoresetMode.DISABLED:
            self.starting = ended
        elif done.resetting is not None:
            self.resetting = done.resetting
            done.reward[self.resetting] = 0.0
            require(
                not (ended & self.resetting).any(),
                f"{self._name}: its autoreset mode is said to be NEXT_STEP, but the step after an "
                "episode's end was no reset; set its metadata['autoreset_mode'] to what it does",
            )
        return done, finals

    def _rows(self, observations: Any) -> Rows:
        return split_rows(self._batched_space, observations)

    def _require_finals(self, finals: Rows, ended: Bools, key: str) -> None:
        require(
            all(finals[row] is not None for row in np.flatnonzero(ended)),
            f"{self._name}: it resets an environment within the step that ends its episode, so "
            f"info[{key!r}] must hold that episode's last observation",
        )
