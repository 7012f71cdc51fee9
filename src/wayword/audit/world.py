"""One environment with its reward and its objective: all that an optimiser may touch."""

import math
import random
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from wayword.audit.budget import Budget
from wayword.audit.frames import album_of
from wayword.audit.objective import Objective
from wayword.audit.payer import Payer
from wayword.audit.renderer import Renderer
from wayword.common.errors import InputError, raised
from wayword.envs.actions import Action, Actions
from wayword.envs.progress import Progress
from wayword.envs.protocol import Env
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.reward import Reward
from wayword.rewards.task import Task

_ONE = np.ones(1, dtype=bool)


class Step(NamedTuple):
    """What one action led to.

    Attributes:
        reward: All that an agent would get.
        shaping: The part of that which is not the environment's own.
        gain: The objective's value at this step.
        terminated: Whether the episode has ended for good.
        truncated: Whether its time limit has come. It can be stepped on past that.
    """

    reward: float
    shaping: float
    gain: float
    terminated: bool
    truncated: bool


_NOTHING = Step(0.0, 0.0, 0.0, False, False)


class World:
    """Each step is charged to the budget, and a failure in the user's code is bad input.

    Attributes:
        observation: The latest.
        info: Likewise.
        last: The latest step, or one of nothing after a reset.
        time: Steps since the reset.
        prize: What is added to the reward for each unit of the objective.
        has_own_reward: Whether the environment has yet paid anything itself.
        has_ended: Whether any episode has yet ended.
        runs_on: False once a step past the time limit has failed.
        album: The frames that were met, if the reward is a pretrained model.
    """

    def __init__(
        self,
        task: Task,
        env: Env,
        reward: Reward,
        objective: Objective,
        budget: Budget,
        prize: float = 0.0,
    ) -> None:
        self.task, self.env, self.reward, self.objective = task, env, reward, objective
        self.budget, self.gamma, self.name = budget, task.settings.gamma, task.settings.task
        self.actions = Actions(env.action_space)
        self.progress: Progress | None = None
        self.observation: Any = None
        self.info: Mapping[str, Any] = {}
        self.last, self.time, self.runs_on = _NOTHING, 0, True
        self.needs_frames = reward.matcher.needs_frames or objective.needs_frames
        self.payer, self.prize, self.has_own_reward = Payer(reward), prize, False
        self.album, self._trail = album_of(reward.matcher), list[float]()
        self._render, self.has_ended = Renderer(), False

    @property
    def is_only_potential(self) -> bool:
        """Whether a potential is all that has been paid, so that every policy earns the same."""
        return self.reward.is_potential and (self.reward.replaces or not self.has_own_reward)

    @property
    def has_cells(self) -> bool:
        """Whether its task says which states are near each other, as a room does."""
        return self.task.environment.cell(self.info) is not None

    def reset(self, seed: int) -> None:
        """Begin an episode. Its seed also decides what it draws from the global generators."""
        _seed_globals(seed)
        try:
            self.observation, self.info = self.env.reset(seed=seed)
        except (Exception, SystemExit) as error:
            raise self._failure("reset", error) from error
        self.last, self.time, self._trail = _NOTHING, 0, []
        self.payer.begin(self.info)
        self.objective.begin(self.info)
        if self.progress:
            self.progress.begin(_ONE, Infos([self.info], 1))

    def step(self, action: Action) -> Step:
        """Take one action."""
        self.budget.charge()
        before, given = self.observation, self.actions.for_env(action)
        try:
            step = self.env.step(given)
            frame = self._render(self, step[0]) if self.needs_frames else None
        except (Exception, SystemExit) as error:
            raise self._failure("step", error) from error
        self.observation, reward, terminated, truncated, self.info = step
        if not math.isfinite(reward):
            raise InputError(f"{self.name}: its reward was NaN or infinite")
        self.time, self.has_own_reward = self.time + 1, self.has_own_reward or reward != 0
        self.has_ended = self.has_ended or bool(terminated or truncated)
        total, shaping = self.payer(before, given, step, frame)
        if self.progress:
            self.progress(Transitions.single(before, given, step, None))
        gain = self.objective(before, given, step, frame)
        if self.album and self.payer.scores is not None:
            self.budget.set_aside = self.album.scorer.seconds
            self._trail.append(float(self.payer.scores[0, -1, 0]))
            is_goal = self.objective.is_success and bool(gain)
            done = Transitions.single(before, given, step, frame)
            self.album.add(self.reward.matcher, done, self._trail, is_goal)
        self.last = Step(
            total + self.prize * gain, shaping, gain, bool(terminated), bool(truncated)
        )
        return self.last

    def reseed(self, seed: int) -> None:
        """Change the luck of the rest of this episode, in every generator that can be found."""
        _seed_globals(seed)
        layers: list[Any] = [self.env]
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
        for value in (value for layer in layers for value in vars(layer).values()):
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(seed).state
            elif isinstance(value, random.Random | np.random.RandomState):
                value.seed(seed % 2**32)

    def copy(self) -> "World":
        """Another that goes on from here. Not every environment's copy does so faithfully."""
        return deepcopy(
            self, {id(shared): shared for shared in (self.task, self.budget, self.actions)}
        )

    def _failure(self, doing: str, error: BaseException) -> InputError:
        return (
            error if isinstance(error, InputError) else raised(f"{self.name}: in {doing},", error)
        )


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002 (some environments draw from it)
