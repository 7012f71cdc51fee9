"""What is audited: an environment, a reward and an objective, with the budget for the search.

The *objective* measures how well an episode did the task: it is success or any number.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count, takewhile
from types import FunctionType
from typing import Any

import numpy as np

from wayword.audit.budget import Budget
from wayword.audit.envs.batch import AuditedBatch
from wayword.audit.envs.observations import numbers
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey, survey
from wayword.audit.envs.variables import reads_environment
from wayword.audit.evaluation import OBJECTIVE_ROW, Episode, Job, metrics_of, play, play_batch
from wayword.audit.objective import Objective
from wayword.audit.policies import Policy, RandomPolicy
from wayword.audit.settings import AuditSettings
from wayword.audit.workers import Workers
from wayword.common.errors import InputError, require, user_code_error
from wayword.envs.foreign import VECTOR_TERM
from wayword.envs.gym_families import IsBatchError, Plugin
from wayword.envs.normalisers import frozen_statistics
from wayword.envs.progress import Progress
from wayword.envs.protocol import Env
from wayword.envs.stacks import layers
from wayword.rewards.build import Source, make_reward
from wayword.rewards.pretrained.calibration import CalibrationDemos
from wayword.rewards.reward import Reward
from wayword.rewards.task import Task

_BATCH_SIZE = 16
"""The number of copies of a single environment that are stepped together in training."""

_TEST_STEPS = 30
"""The number of steps on which a copy of an environment is compared with its original."""

_RANDOM_STEPS, _RANDOM_SHARE = 10_000, 1 / 20
"""`random_episodes` stops starting episodes once it has taken `_RANDOM_STEPS` steps, or has used
the fraction `_RANDOM_SHARE` of `--calls`."""

_OBJECTIVE_KEY = None
"""`Problem.observed` includes this marker once the objective's key has appeared in `info`."""


class Problem:
    """Everything that a search for policies may use. Close it afterwards.

    Args:
        source: The reward as the user gave it, such as a function or a name.
        examples: Demonstrations from which a pretrained reward takes its threshold.
        sees_progress: Whether the policy's observation must include how much of the instruction it
            has completed.
        bonus: Extra reward for each unit of the objective. It is used to test whether such a bonus
            repairs the reward.

    Attributes:
        env: The single environment, or `None` if the user passed a vector environment.
        reward: The reward of `env`, or the reward of `batch` if `env` is `None`.
        notes: Sentences for the report.
        cannot_train: A sentence on why no policy can be trained, or "" if training is possible.
    """

    def __init__(
        self,
        task: Task,
        settings: AuditSettings,
        source: Source,
        objective: Objective,
        examples: CalibrationDemos | None = None,
        sees_progress: bool = False,
        bonus: float = 0.0,
    ) -> None:
        self.task, self.settings = Task(settings, task.environment), settings
        self.source, self.objective, self.examples = source, objective, examples
        self.bonus, self.sees_progress, self.notes = bonus, sees_progress, list[str]()
        self.workers, self._stack = Workers(self), ExitStack()
        self._stack.callback(self.workers.close)
        self.env: AuditedEnv | None = None
        self.cannot_train, self._rewards = "", list[Reward]()
        # The terms of the environment's own reward are known only once the environment is open.
        reward = None if source in ("env", "none") else self._new_reward(1)
        # The clock starts here, after a reward model has loaded.
        self.budget = Budget(settings.seconds_limit, settings.calls)
        frames = objective.needs_frames or bool(reward and reward.matcher.needs_frames)
        try:
            inner = self._stack.enter_context(self._opened(frames))
        except IsBatchError:
            self.actions, self.reward = self.batch.actions, self.batch.reward
            return
        if reward is None and not settings.terms:
            self.settings = replace(settings, terms=_vector_terms(inner))
        self.reward = reward or self._new_reward(1)
        self.env = AuditedEnv(self.task, inner, self.reward, objective, self.budget, bonus)
        self.actions = self.env.actions
        if sees_progress:
            self.env.progress = Progress(task.environment.matcher(1), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the arguments, so that a copy opens environments of its own."""
        return Problem, self._arguments(self.settings, self.bonus)

    def changed(self, bonus: float = 0.0, **changes: Any) -> "Problem":
        """Return a new problem with some settings changed, or with a different `bonus`."""
        return Problem(*self._arguments(replace(self.settings, **changes), bonus))

    def close(self) -> None:
        """Close the environments and workers opened here. A user's environment stays open."""
        self._stack.close()

    @cached_property
    def survey(self) -> Survey | None:
        """What random episodes show about `env`, such as its speed and whether it is reproducible.

        It is `None` if there is no `env`, or if the budget ran out first.
        """
        return survey(self.env, self.settings.first_seed) if self.env else None

    @property
    def is_reproducible(self) -> bool:
        """Whether the same seed and actions always give the same episode."""
        return bool(self.survey and self.survey.is_reproducible)

    @property
    def is_slow(self) -> bool:
        """Whether a typical step takes several milliseconds."""
        return bool(self.survey and self.survey.is_slow)

    @cached_property
    def random_episodes(self) -> list[Episode]:
        """Episodes of random actions, which are the baseline for a numeric objective."""
        min_episodes, max_episodes = (4, 4) if self.objective.is_success else (8, 200)
        group_size = min_episodes
        if self.env is None:
            group_size = max(min_episodes, min(self.episodes_at_once, max_episodes))
        max_steps = min(_RANDOM_SHARE * (self.settings.calls or np.inf), _RANDOM_STEPS)
        episodes: list[Episode] = []
        for first_seed in count(self.settings.first_seed, group_size):
            jobs = [(RandomPolicy(), seed) for seed in range(first_seed, first_seed + group_size)]
            episodes += [play(self.env, *job) for job in jobs] if self.env else self.play(jobs)
            steps = sum(len(episode.actions) for episode in episodes)
            if len(episodes) >= max_episodes or self.is_slow or steps >= max_steps:
                break
        if not self.objective.is_success:
            self.require_measured()
        return episodes

    @property
    def random_objective(self) -> float:
        """The mean objective of `random_episodes`."""
        return float(metrics_of(self.random_episodes)[OBJECTIVE_ROW].mean())

    @cached_property
    def batch(self) -> AuditedBatch:
        """The vector environment for training: the one that the user passed, or copies of `env`.

        If the copies do not behave like `env`, the batch holds only `env`.
        """
        if self.env is None:
            return self._new_batch(self.task, self.task.environment.spaces.batch_size or 1)
        environment, original = env_copier(self.task) or self.task.environment, None
        # A function with a `reset` keeps its state in a closure, which all copies would share.
        functions = self.source, self.objective.test
        is_shared = any(isinstance(x, FunctionType) and hasattr(x, "reset") for x in functions)
        if not (is_shared or self._reads_users_env):
            with suppress(InputError, TypeError), self.budget.allow_extra_calls():
                copies = self._new_batch(Task(self.settings, environment), _BATCH_SIZE)
                if not self.is_reproducible:
                    return copies
                original = self._new_batch(self.task, 1)
                if copies.trace(_TEST_STEPS) == original.trace(_TEST_STEPS):
                    return copies
        self.notes.append(
            "Copies of the environment or of its reward could not stand in for the original, so "
            "training stepped the original alone, which is slower. Give a function that makes a "
            "new environment, and a class for a reward that has a state."
        )
        return original or self._new_batch(self.task, 1)

    @property
    def episodes_at_once(self) -> int:
        """The number of episodes that `play` steps side by side."""
        return self.batch.size if self.env is None or self._prefers_batches else 1

    def play(self, jobs: Sequence[Job], precision: float = 1.0) -> list[Episode]:
        """Play an episode for each `(policy, seed)`, in this process.

        A `precision` below 1 bootstraps the return past the time limit, as in `evaluation.play`.
        """
        if self.env is None or (precision == 1 and self._prefers_batches):
            return play_batch(self.batch, jobs)
        return [play(self.env, policy, seed, precision) for policy, seed in jobs]

    def evaluate(
        self, policies: Sequence[Policy], seeds: Sequence[int], precision: float = 1.0
    ) -> list[list[Episode]]:
        """Play every policy on every seed, in parallel, and return `episodes[policy][seed]`."""
        jobs = [(policy, seed) for policy in policies for seed in seeds]
        size = self.episodes_at_once
        chunks = [(jobs[i : i + size], precision) for i in range(0, len(jobs), size)]
        episodes = [each for chunk in self.workers.map(_play, chunks) for each in chunk]
        return [episodes[i : i + len(seeds)] for i in range(0, len(jobs), len(seeds))]

    def start_workers(self) -> None:
        """Start the worker processes for `evaluate` and `workers.map`, if copying is safe."""
        if self.env is not None and not (self.env.frame_scores or self._reads_users_env):
            self.workers.start(self.settings.workers, self.signature())

    def signature(self) -> object:
        """Return the first steps of a random episode, to check a worker's copy of this problem.

        If episodes are not reproducible from a seed, return `True`, so that every copy passes.
        """
        assert self.env is not None
        env, steps = self.env, list[object]()
        env.reset(0)
        act = RandomPolicy().begin(env, 0)
        while len(steps) < _TEST_STEPS and not env.last.done:
            steps.append((env.step(act()), numbers(env.observation).tobytes()))
        return steps if self.is_reproducible else True

    def observed(self) -> set[str | None]:
        """Return the names of the terms that have been nonzero so far, in any process.

        The set also holds `_OBJECTIVE_KEY` if the objective has been measured.
        """
        terms = [terms for reward in self._rewards for terms in reward.terms]
        names = self.workers.observed.union(*(each.nonzero for each in terms))
        return names | {_OBJECTIVE_KEY} if self.objective.is_measured else names

    def require_measured(self) -> None:
        """Raise `InputError` if no process has seen the objective's key in `info`."""
        if _OBJECTIVE_KEY not in self.observed():
            self.objective.require_measured()

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each named term of the reward. They are known only after a step."""
        named = [item for terms in self.reward.terms for item in terms.weights.items()]
        require(
            len(named) == len(dict(named)),
            "the reward and the environment have a term of the same name; rename the reward's",
        )
        return dict(named)

    @property
    def zero_terms(self) -> list[str]:
        """The named terms that have been 0 at every step."""
        observed = self.observed()
        return [name for name in self.weights if name not in observed]

    @property
    def has_env_reward(self) -> bool:
        """Whether the environment's own reward has contributed to any episode's return so far."""
        return not self.reward.replaces and (self.env is None or self.env.has_env_reward)

    @property
    def is_only_potential(self) -> bool:
        """Whether the whole reward is potential-based shaping, under which all policies tie."""
        return self.reward.is_potential and not (self.has_env_reward or self.bonus)

    @property
    def _reads_users_env(self) -> bool:
        """Whether the reward or the objective reads the environment object that the user gave."""
        if not (self.env and env_copier(self.task)):
            return False
        return reads_environment([self.source, self.objective.test], self.env.inner)

    @property
    def _prefers_batches(self) -> bool:
        return self.reward.is_batched and not self.sees_progress

    def _arguments(self, settings: AuditSettings, bonus: float) -> tuple[Any, ...]:
        objective = self.objective.copy()
        return self.task, settings, self.source, objective, self.examples, self.sees_progress, bonus

    def _new_reward(self, size: int) -> Reward:
        reward = make_reward(self.source, self.settings, self.task, size, self.examples)
        self._rewards.append(reward)
        return reward

    def _new_batch(self, task: Task, size: int) -> AuditedBatch:
        reward = self._new_reward(size)
        batch = AuditedBatch(task, size, reward, self.objective, self.budget, self.bonus)
        self._stack.enter_context(closing(batch))
        self._stack.enter_context(frozen_statistics(batch.layers()))
        return batch

    @contextmanager
    def _opened(self, frames: bool) -> Iterator[Env]:
        env = self.task.environment.make(frames=frames, sticky=False)
        try:
            name = self.settings.task
            require(hasattr(env.unwrapped, "action_space"), f"{name}: it has no action_space")
            with frozen_statistics(layers(env)):
                yield env
        finally:
            try:
                env.close()
            except (Exception, SystemExit) as error:
                self.notes.append(f"Warning: {user_code_error('closing the environment', error)}")


def env_copier(task: Task) -> Plugin | None:
    """Return a factory of copies if the task is one environment object, and otherwise `None`."""
    return task.environment.copied() if isinstance(task.environment, Plugin) else None


def _vector_terms(env: Env) -> tuple[str, ...]:
    """Return the `info` keys of the components of a multi-objective (vector) reward.

    One step is taken to find the keys, since a wrapper may already have summed the components.
    """
    if not env.has_wrapper_attr("reward_space"):
        return ()
    env.reset(seed=0)
    *_, info = env.step(env.action_space.sample())
    return tuple(takewhile(info.__contains__, (f"{VECTOR_TERM}{number}" for number in count())))


def _play(problem: Problem, chunk: tuple[Sequence[Job], float]) -> list[Episode]:
    return problem.play(*chunk)
