"""A vector environment for the audit's training, with the audited reward and the objective.

The *objective* measures how well the task is done: it is success or any number.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from numpy.typing import NDArray

from wayword.audit.budget import Budget
from wayword.audit.envs.observations import numbers
from wayword.audit.envs.survey import seconds_of
from wayword.audit.objective import Objective, Step
from wayword.common.arrays import Bools, Ints
from wayword.common.errors import require
from wayword.envs.actions import Actions
from wayword.envs.stacks import layers
from wayword.envs.transitions import Infos, Rows, Transitions, split_rows
from wayword.rewards.reward import Reward
from wayword.rewards.stacks import sub_envs
from wayword.rewards.stepping import Batch, open_batch
from wayword.rewards.task import Task

_TIMED_STEPS = 9


class AuditedBatch(Batch):
    """A `Batch` that takes flattened actions, and returns the audited reward as its reward.

    Args:
        task: Its environment is copied `size` times, unless it is already a vector environment.
        reward: The reward, made for `size` environments.
        bonus: Extra reward for each unit of the objective.

    Attributes:
        step_objectives: `[size]`: the objective's value at the latest step.
    """

    def __init__(
        self,
        task: Task,
        size: int,
        reward: Reward,
        objective: Objective,
        budget: Budget,
        bonus: float,
    ) -> None:
        self.size, self.reward, self.budget, self._bonus = size, reward, budget, bonus
        self.gamma, self._name = task.settings.gamma, task.settings.task
        spaces = task.environment.spaces
        self.objectives = [objective.copy(is_shared=size > 1) for _ in range(size)]
        self._batch = open_batch(task, size, reward.matcher.needs_frames or objective.needs_frames)
        self.envs, self.is_seeded = self._batch.envs, self._batch.is_seeded
        self.actions, self._action_space = Actions(spaces.action), spaces.action
        self._observation_space = batch_space(spaces.observation, size)
        self.step_objectives, self._shaping = np.zeros((2, size))

    def reset(self, seeds: Ints) -> Infos:
        """Start a new episode in every environment, and return their `info`."""
        self.restart()
        return self.begin(np.ones(self.size, dtype=bool), seeds)

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        """Start new episodes in the masked rows, and return their `info`.

        Any state that the reward carries from one episode to the next is reset too.
        """
        infos = self._batch.begin(rows, seeds)
        self.observations = self._batch.observations
        self.reward.begin(rows, infos)
        self.reward.reset_transforms()
        row_infos = infos.rows()
        for row in np.flatnonzero(rows).tolist():
            self.objectives[row].begin(row_infos[row])
        return infos

    def step(self, actions: NDArray[Any], calls: int | None = None) -> tuple[Transitions, Any]:
        """Step every environment, and charge the budget `calls` (by default, one for each)."""
        self.budget.charge(self.size if calls is None else calls)
        inner, space = self._batch, self._action_space
        if self.actions.is_nested:
            nested = [self.actions.for_env(self.actions.nearest(row)) for row in actions]
            empty: Any = create_empty_array(space, self.size)
            transitions, next_obs = inner.step(concatenate(space, nested, empty))  # type: ignore[arg-type]
            transitions.action = nested
        else:
            shaped = actions.astype(space.dtype).reshape(-1, *space.shape or ())
            transitions, next_obs = inner.step(shaped)
        is_finite = np.isfinite(transitions.reward).all()
        require(is_finite, f"{self._name}: its reward was NaN or infinite")
        self.observations, self.starting = inner.observations, inner.starting
        self.resetting = inner.resetting
        transitions.info = Infos(transitions.info.rows(), self.size)
        self._shaping = self.reward(transitions).sum(axis=(1, 2))
        outcomes = transitions.reward, transitions.terminated, transitions.truncated
        columns = [array.tolist() for array in outcomes]
        steps = zip(transitions.next_observation, *columns, transitions.info.rows(), strict=True)
        for row, (step, is_reset) in enumerate(zip(steps, self.resetting.tolist(), strict=True)):
            before, action = transitions.observation[row], transitions.action[row]
            frame = transitions.frames and transitions.frames[row]
            value = 0.0 if is_reset else self.objectives[row](before, action, step, frame)
            self.step_objectives[row] = value
        total = self._shaping if self.reward.replaces else transitions.reward + self._shaping
        reward = np.where(self.resetting, 0, total + self._bonus * self.step_objectives)
        self._transitions = replace(transitions, reward=reward)
        return self._transitions, next_obs

    def rows(self) -> Rows:
        """Return the latest observation of each environment."""
        return split_rows(self._observation_space, self.observations)

    def last(self, row: int) -> Step:
        """Return the latest step of one environment."""
        step = self._transitions
        values = step.reward[row], self._shaping[row], self.step_objectives[row]
        reward, shaping, objective = map(float, values)
        terminated, truncated = bool(step.terminated[row]), bool(step.truncated[row])
        return Step(reward, shaping, objective, terminated, truncated)

    def call_seconds(self) -> float:
        """Return the median seconds per environment step. The median ignores any JIT warm-up."""
        return float(np.median([*self._random_steps(_TIMED_STEPS, self.size)])) / self.size

    def trace(self, steps: int) -> list[Any]:
        """Return the first steps of environment 0 under random actions, to compare two batches.

        The steps are not charged to the budget. Every worker process takes them, so charging them
        would make the report depend on the number of workers.
        """
        trace = []
        for _ in self._random_steps(steps, calls=0):
            step = np.array(self.last(0), np.float32)  # A batched reward may round differently.
            trace.append((step.round(4).tolist(), numbers(self.rows()[0]).tobytes()))
        return trace

    def layers(self) -> list[Any]:
        """Return every wrapper and environment of the batch that is in this process."""
        outer = layers(self.envs)
        return outer + [layer for env in sub_envs(outer[-1]) for layer in layers(env)]

    def restart(self) -> None:
        """Make the next `begin` reset every environment, even in a user's vector environment."""
        self._batch.restore({})

    def close(self) -> None:
        self._batch.close()

    def _random_steps(self, steps: int, calls: int) -> Iterator[float]:
        """Reset, take seeded random actions, and yield the seconds that each step took."""
        self.reset(seeds := np.arange(self.size))
        randoms = [Random(row) for row in range(self.size)]
        for _ in range(steps):
            actions = np.array([self.actions.sample(random, {}) for random in randoms])
            yield seconds_of(partial(self.step, actions, calls))
            if self.starting.any():
                self.begin(self.starting, seeds)
