"""A single environment with the audited reward and the objective.

The *objective* measures how well the task is done: it is success or any number.
"""

import math
import random
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from wayword.audit.budget import Budget
from wayword.audit.envs.frames import frame_scores_of
from wayword.audit.envs.renderer import Renderer
from wayword.audit.envs.step_reward import StepReward
from wayword.audit.objective import NO_STEP, ONLY_ROW, Objective, Step
from wayword.common.errors import InputError, user_code_error
from wayword.envs.actions import Action, Actions
from wayword.envs.foreign import time_limit
from wayword.envs.progress import Progress
from wayword.envs.protocol import Env
from wayword.envs.stacks import layers
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.reward import Reward
from wayword.rewards.task import Task


class AuditedEnv:
    """An environment whose steps are charged to the audit's budget.

    An exception from the user's environment is raised again as an `InputError`.

    Attributes:
        inner: The Gymnasium environment.
        last: The latest step, or `NO_STEP` after a reset.
        time: The steps since the reset.
        time_limit: The step at which a `TimeLimit` truncates an episode, if there is one.
        can_outlast_limit: True until an attempt to play past the time limit has failed.
        bonus: Extra reward for each unit of the objective.
        has_env_reward: Whether the environment has itself given any nonzero reward so far.
        has_ended: Whether any episode has ended so far.
        frame_scores: The score of each frame seen, if the reward is a pretrained model.
    """

    def __init__(
        self,
        task: Task,
        inner: Env,
        reward: Reward,
        objective: Objective,
        budget: Budget,
        bonus: float = 0.0,
    ) -> None:
        self.task, self.inner, self.reward, self.objective = task, inner, reward, objective
        self.budget, self.gamma, self.name = budget, task.settings.gamma, task.settings.task
        self.actions = Actions(inner.action_space)
        self.progress: Progress | None = None
        self.observation: Any = None
        self.info: Mapping[str, Any] = {}
        self.last, self.time = NO_STEP, 0
        self.time_limit, self.can_outlast_limit = time_limit(inner), True
        self.needs_frames = reward.matcher.needs_frames or objective.needs_frames
        self.step_reward, self.bonus, self.has_env_reward = StepReward(reward), bonus, False
        self.frame_scores, self._episode_scores = frame_scores_of(reward.matcher), list[float]()
        self._render, self.has_ended = Renderer(), False

    @property
    def has_cells(self) -> bool:
        """Whether the task defines Go-Explore cells, as the Montezuma's Revenge tasks do."""
        return self.task.environment.cell(self.info) is not None

    def reset(self, seed: int) -> None:
        """Begin an episode. The seed also seeds Python's and NumPy's global generators."""
        _seed_globals(seed)
        try:
            self.observation, self.info = self.inner.reset(seed=seed)
        except (Exception, SystemExit) as error:
            raise self._failure("reset", error) from error
        self.last, self.time, self._episode_scores = NO_STEP, 0, []
        self.step_reward.begin(self.info)
        self.objective.begin(self.info)
        if self.progress:
            self.progress.begin(ONLY_ROW, Infos([self.info], 1))

    def step(self, action: Action) -> Step:
        self.budget.charge()
        before, env_action = self.observation, self.actions.for_env(action)
        try:
            step = self.inner.step(env_action)
            frame = self._render(self.inner, step[0]) if self.needs_frames else None
        except (Exception, SystemExit) as error:
            raise self._failure("step", error) from error
        self.observation, reward, terminated, truncated, self.info = step
        if not math.isfinite(reward):
            raise InputError(f"{self.name}: its reward was NaN or infinite")
        self.time, self.has_env_reward = self.time + 1, self.has_env_reward or reward != 0
        self.has_ended = self.has_ended or bool(terminated or truncated)
        total, shaping = self.step_reward(before, env_action, step, frame)
        if self.progress:
            self.progress(Transitions.single(before, env_action, step, None))
        objective = self.objective(before, env_action, step, frame)
        if self.frame_scores and self.step_reward.scores is not None:
            self._episode_scores.append(float(self.step_reward.scores[0, -1, 0]))
            is_goal = self.objective.is_success and bool(objective)
            transition = Transitions.single(before, env_action, step, frame)
            self.frame_scores.add(self.reward.matcher, transition, self._episode_scores, is_goal)
        total += self.bonus * objective
        self.last = Step(total, shaping, objective, bool(terminated), bool(truncated))
        return self.last

    def reseed(self, seed: int) -> None:
        """Reseed every random generator that can be found, for the rest of this episode."""
        _seed_globals(seed)
        for value in (value for layer in layers(self.inner) for value in vars(layer).values()):
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(seed).state
            elif isinstance(value, random.Random | np.random.RandomState):
                value.seed(seed % 2**32)

    def copy(self) -> "AuditedEnv":
        """Return a copy in the current state. Not every environment is copied faithfully."""
        shared = self.task, self.budget, self.actions
        return deepcopy(self, {id(each): each for each in shared})

    def _failure(self, doing: str, error: BaseException) -> InputError:
        if isinstance(error, InputError):
            return error
        return user_code_error(f"{self.name}: in {doing},", error)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002 (some environments draw from it)
