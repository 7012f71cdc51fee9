"""A batch of environments with the reward and the objective, as the learner steps it."""

from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from numpy.typing import NDArray

from wayword.audit.budget import Budget
from wayword.audit.envs.survey import seconds_of
from wayword.audit.objective import Objective, Step
from wayword.common.arrays import Bools, Ints
from wayword.common.errors import require
from wayword.envs.actions import Actions
from wayword.envs.transitions import Infos, Rows, Transitions, split_rows
from wayword.rewards.reward import Reward
from wayword.rewards.stepping import Batch, open_batch
from wayword.rewards.task import Task

_TIMED_STEPS = 9


class AuditedBatch(Batch):
    """Its steps have the whole reward in place of the environment's own, and take flat actions.

    Args:
        task: Its environment is copied `size` times, unless it is a user's batch of that size.
        size: The number of environments.
        reward: The reward for all of them.
        objective: Each environment gets a copy of this.
        budget: Each step is charged to it.
        prize: What is added to the reward for each unit of the objective.

    Attributes:
        gains: `[B]`: the objective's value at the latest step.
    """

    def __init__(
        self,
        task: Task,
        size: int,
        reward: Reward,
        objective: Objective,
        budget: Budget,
        prize: float,
    ) -> None:
        self.size, self.reward, self.budget, self._prize = size, reward, budget, prize
        self.gamma, self._name, spaces = (
            task.settings.gamma,
            task.settings.task,
            task.environment.spaces,
        )
        self.objectives = [objective.copy(is_shared=size > 1) for _ in range(size)]
        self._batch = open_batch(task, size, reward.matcher.needs_frames or objective.needs_frames)
        self.envs, self.is_seeded = self._batch.envs, self._batch.is_seeded
        self.actions, self._action_space = Actions(spaces.action), spaces.action
        self._observation_space = batch_space(spaces.observation, size)
        self.gains, self._shaping = np.zeros((2, size))

    def begin(self, rows: Bools, seeds: Ints) -> Infos:
        """See `Batch`. A reward that learns between episodes stays as it is in the first."""
        infos = self._batch.begin(rows, seeds)
        self.observations = self._batch.observations
        self.reward.begin(rows, infos)
        self.reward.forget()
        each = infos.rows()
        for row in np.flatnonzero(rows).tolist():
            self.objectives[row].begin(each[row])
        return infos

    def step(self, actions: NDArray[Any]) -> tuple[Transitions, Any]:
        """See `Batch`."""
        self.budget.charge(self.size)
        inner, space = self._batch, self._action_space
        if self.actions.is_nested:
            nested = [self.actions.for_env(self.actions.nearest(row)) for row in actions]
            empty: Any = create_empty_array(space, self.size)
            done, next_obs = inner.step(concatenate(space, nested, empty))  # type: ignore[arg-type]
            done.action = nested
        else:
            done, next_obs = inner.step(actions.astype(space.dtype).reshape(-1, *space.shape or ()))
        require(np.isfinite(done.reward).all(), f"{self._name}: its reward was NaN or infinite")
        self.observations, self.starting = inner.observations, inner.starting
        self.resetting, done.info = inner.resetting, Infos(done.info.rows(), self.size)
        self._shaping = self.reward(done).sum(axis=(1, 2))
        outcomes = done.reward.tolist(), done.terminated.tolist(), done.truncated.tolist()
        steps = zip(done.next_observation, *outcomes, done.info.rows(), strict=True)
        for row, (step, is_reset) in enumerate(zip(steps, self.resetting.tolist(), strict=True)):
            given = done.observation[row], done.action[row], step, done.frames and done.frames[row]
            self.gains[row] = 0.0 if is_reset else self.objectives[row](*given)
        total = self._shaping if self.reward.replaces else done.reward + self._shaping
        self._done = replace(
            done, reward=np.where(self.resetting, 0, total + self._prize * self.gains)
        )
        return self._done, next_obs

    def rows(self) -> Rows:
        """The latest observation of each environment."""
        return split_rows(self._observation_space, self.observations)

    def last(self, row: int) -> Step:
        """The latest step of one environment."""
        done = self._done
        reward, shaping, gain = map(float, (done.reward[row], self._shaping[row], self.gains[row]))
        return Step(reward, shaping, gain, bool(done.terminated[row]), bool(done.truncated[row]))

    def latest_terms(self, row: int) -> list[float]:
        """The unweighted terms of that step."""
        return [terms.latest[row][name] for terms in self.reward.terms for name in terms.weights]

    def call_seconds(self) -> float:
        """The time that a typical step takes for each environment. The first may compile."""
        self.restart()
        self.begin(np.ones(self.size, dtype=bool), seeds := np.arange(self.size))
        random, times = Random(0), []
        for _ in range(_TIMED_STEPS):
            actions = np.array([self.actions.draw(random, {}) for _ in seeds])
            times.append(seconds_of(partial(self.step, actions)))
            if self.starting.any():
                self.begin(self.starting, seeds)
        return float(np.median(times)) / self.size

    def restart(self) -> None:
        """Make the next `begin` reset every environment, even those of a user's batch."""
        self._batch.restore({})

    def close(self) -> None:
        """See `Batch`."""
        self._batch.close()
