"""What is audited: an environment, a reward and an objective, with the budget for looking."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count, takewhile
from random import Random
from types import FunctionType
from typing import Any

import numpy as np

from wayword.audit.budget import Budget
from wayword.audit.envs.batch import AuditedBatch
from wayword.audit.envs.observations import numbers
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey, survey
from wayword.audit.envs.variables import holds_environment
from wayword.audit.evaluation import Episode, play, play_batch
from wayword.audit.objective import Objective
from wayword.audit.policies import Policy, RandomPolicy
from wayword.audit.settings import AuditSettings
from wayword.audit.verdict import Scores, Standing
from wayword.audit.workers import Workers
from wayword.common.errors import InputError, raised, require
from wayword.common.plugins import find_plugin, is_plugin
from wayword.envs.foreign import VECTOR_TERM
from wayword.envs.gym_families import IsBatch, Plugin
from wayword.envs.normalisers import frozen_statistics
from wayword.envs.progress import Progress
from wayword.envs.protocol import Env
from wayword.rewards.build import Source, make_reward
from wayword.rewards.pretrained.calibration import Examples
from wayword.rewards.reward import Reward
from wayword.rewards.stacks import copies_of, layers
from wayword.rewards.task import Task

Job = tuple[Policy, int]
"""An episode to play: a policy and a seed."""

BATCH_SIZE = 16

_TEST_STEPS = 30
"""The steps by which a copy of an environment is compared with its original."""


class Problem:
    """All that an optimiser may touch. Close it afterwards.

    Args:
        task: The environment.
        settings: Those of the reward and of the search.
        source: The reward.
        objective: What is really wanted.
        examples: Demonstrations for a pretrained reward to take its threshold from.
        prize: What is added to the reward for each unit of the objective.
        sees_progress: Whether a policy must be told its step of the instruction.

    Attributes:
        env: The single environment, or `None` if the task is a user's batch.
        reward: That of `env`, or else of the batch.
        notes: Sentences for the reader.
        obstacle: What keeps the optimiser from a verdict whatever it finds, if anything does.
    """

    def __init__(
        self,
        task: Task,
        settings: AuditSettings,
        source: Source,
        objective: Objective,
        examples: Examples | None = None,
        prize: float = 0.0,
        sees_progress: bool = False,
    ) -> None:
        self.task, self.settings = Task(settings, task.environment), settings
        self.source, self.objective, self.examples = source, objective, examples
        self.prize, self.sees_progress, self.notes = prize, sees_progress, list[str]()
        self.workers, self._stack = Workers(self), ExitStack()
        self._stack.callback(self.workers.close)
        self.env: AuditedEnv | None = None
        self.obstacle, self._rewards = "", list[Reward]()
        # The terms of the environment's own reward are known only once it is open.
        reward = None if source in ("env", "none") else self._reward(1)
        self.budget = Budget(settings.seconds_limit, settings.calls)  # A model has loaded by now.
        frames = objective.needs_frames or bool(reward and reward.matcher.needs_frames)
        try:
            inner = self._stack.enter_context(self._opened(frames))
        except IsBatch:
            self.actions, self.reward = self.batch.actions, self.batch.reward
            return
        if reward is None and not settings.terms:
            self.settings = replace(settings, terms=_vector_terms(inner))
        self.reward = reward or self._reward(1)
        self.env = AuditedEnv(self.task, inner, self.reward, objective, self.budget, prize)
        self.actions = self.env.actions
        if sees_progress:
            self.env.progress = Progress(task.environment.matcher(1), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens environments of its own."""
        parts = self.source, self.objective.copy(), self.examples, self.prize, self.sees_progress
        return Problem, (self.task, self.settings, *parts)

    def close(self) -> None:
        """Close what it has opened, and leave a user's own environment as it was."""
        self._stack.close()

    def changed(self, prize: float = 0.0, **changes: Any) -> "Problem":
        """The same problem with other settings, or with a prize for the objective."""
        parts = self.source, self.objective.copy(), self.examples, prize, self.sees_progress
        return Problem(self.task, replace(self.settings, **changes), *parts)

    @cached_property
    def survey(self) -> Survey | None:
        """A first look at the single environment, if there is one and the budget allows it."""
        return survey(self.env, self.settings.first_seed) if self.env else None

    @property
    def replays(self) -> bool:
        """Whether a seed and some actions decide an episode."""
        return bool(self.survey and self.survey.repeats)

    @cached_property
    def floor(self) -> list[Episode]:
        """Episodes of random actions. A number's regret is measured from their objective."""
        seed, episodes = self.settings.first_seed, list[Episode]()
        least, most = (4, 4) if self.objective.is_success else (8, 200)
        least = max(least, min(self.width, most)) if self.env is None else least
        while len(episodes) < least or (len(episodes) < most and self._is_cheap(episodes)):
            seeds = range(seed + len(episodes), seed + len(episodes) + least)
            jobs = [(RandomPolicy(), seed) for seed in seeds]
            episodes += [play(self.env, *job) for job in jobs] if self.env else self.play(jobs)
        if not self.objective.is_success:
            self.require_measured()
        return episodes

    @cached_property
    def batch(self) -> AuditedBatch:
        """The environments that the learner steps: a user's batch, or copies of the single one.

        If copies do not behave as the original does, it is a batch of the original alone.
        """
        if self.env is None:
            return self._batch(self.task, self.task.environment.spaces.batch_size or 1)
        environment, alone = on_copies(self.task) or self.task.environment, None
        # A function with a `reset` keeps its state in a closure, which no copy would have apart.
        functions = self.source, self.objective.test
        is_shared = any(isinstance(x, FunctionType) and hasattr(x, "reset") for x in functions)
        if not (is_shared or self._is_held):
            with suppress(InputError, TypeError), self.budget.to_conclude():
                many = self._batch(Task(self.settings, environment), BATCH_SIZE)
                if not self.replays:
                    return many
                trace, alone = self._trace(many), self._batch(self.task, 1)
                if trace == self._trace(alone):
                    return many
        self.notes.append(
            "Copies of the environment or of its reward could not stand in for the original, so "
            "training stepped that alone, which is slower. Give a function that makes a new "
            "environment, and a class for a reward with a state."
        )
        return alone or self._batch(self.task, 1)

    @property
    def width(self) -> int:
        """The number of episodes that `play` steps side by side."""
        return self.batch.size if self.env is None or self._prefers_batches else 1

    def play(self, jobs: Sequence[Job], precision: float = 1.0) -> list[Episode]:
        """An episode for each job, in this process. For `precision`, see `evaluation.play`."""
        if self.env is None or (precision == 1 and self._prefers_batches):
            return play_batch(self.batch, jobs)
        return [play(self.env, policy, seed, precision) for policy, seed in jobs]

    def evaluate(
        self, policies: Sequence[Policy], seeds: Sequence[int], precision: float = 1.0
    ) -> list[list[Episode]]:
        """For each policy, an episode from each seed, on every core."""
        jobs = [(policy, seed) for policy in policies for seed in seeds]
        size = self.width
        chunks = [(jobs[at : at + size], precision) for at in range(0, len(jobs), size)]
        episodes = [each for chunk in self.workers.map(_play, chunks) for each in chunk]
        return [episodes[at : at + len(seeds)] for at in range(0, len(jobs), len(seeds))]

    def scores(self, figures: Sequence[Any], standings: Sequence[Standing]) -> Scores:
        """What the verdict takes, from the `figures_of` each policy's episodes."""
        returns, totals, objectives = np.array(figures).transpose(1, 0, 2)
        if self.is_only_potential:  # Any difference is an error of the bootstrap.
            returns = totals = np.zeros_like(returns)
            standings = [replace(standing, headroom=0.0) for standing in standings]
        floor_returns, _, floor = figures_of(self.floor)
        is_success = self.objective.is_success
        floor = np.zeros(1) if is_success else floor
        return Scores(
            returns, totals, objectives, standings, is_success, floor, floor_returns.mean()
        )

    def start_workers(self) -> None:
        """Let `evaluate` and `workers.map` use other processes from now on, if they can."""
        if self.env is not None and not (self.env.frame_scores or self._is_held):
            self.workers.start(self.settings.workers, self.signature())

    def signature(self) -> object:
        """The first steps of an episode of random actions, if they are the same each time."""
        assert self.env is not None
        env, steps = self.env, list[object]()
        env.reset(0)
        act = RandomPolicy().begin(env, 0)
        while len(steps) < _TEST_STEPS and not (env.last.terminated or env.last.truncated):
            steps.append((env.step(act()), numbers(env.observation).tobytes()))
        return steps if self.replays else True

    def seen(self) -> set[tuple[str, str]]:
        """The terms that have been other than 0, and the objective if its key has appeared."""
        terms = [terms for reward in self._rewards for terms in reward.terms]
        seen = {("term", name) for each in terms for name in each.nonzero} | self.workers.seen
        return seen | ({("objective", "")} if self.objective.is_measured else set())

    def require_measured(self) -> None:
        """Refuse an objective whose key has never appeared."""
        if ("objective", "") not in self.seen():
            self.objective.require_measured()

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each named term, once a step has been taken."""
        named = [item for terms in self.reward.terms for item in terms.weights.items()]
        require(
            len(named) == len(dict(named)),
            "the reward and the environment have a term of the same name; rename the reward's",
        )
        return dict(named)

    @property
    def has_own_reward(self) -> bool:
        """Whether the environment's own reward has been part of any return."""
        return not self.reward.replaces and (self.env is None or self.env.has_own_reward)

    @property
    def has_vector_reward(self) -> bool:
        """Whether the terms are the parts of a reward that is a vector."""
        is_vector = self.env is not None and self.env.inner.has_wrapper_attr("reward_space")
        return is_vector and f"{VECTOR_TERM}0" in self.weights

    @property
    def is_only_potential(self) -> bool:
        """Whether a potential is the whole reward, so that every policy has the same return."""
        return self.reward.is_potential and not (self.has_own_reward or self.prize)

    @property
    def _is_held(self) -> bool:
        """Whether the reward or the objective reads the environment that the user gave."""
        if not (self.env and on_copies(self.task)):
            return False
        own = vars(self.env.inner.unwrapped).values()
        parts = {id(x) for x in own if not isinstance(x, bool | int | float | str | tuple | None)}
        functions = [
            find_plugin(x) if isinstance(x, str) and is_plugin(x) else x
            for x in (self.source, self.objective.test)
        ]
        return holds_environment(functions, parts)

    @property
    def _prefers_batches(self) -> bool:
        """Whether the reward is one that is called for a batch at once."""
        return self.reward.is_batched and not self.sees_progress

    def _is_cheap(self, episodes: list[Episode]) -> bool:
        """Whether more episodes like these take little of the budget."""
        steps = sum(len(episode.actions) for episode in episodes)
        is_slow = self.survey and self.survey.is_slow
        return not is_slow and steps < min((self.settings.calls or np.inf) / 20, 10_000)

    def _reward(self, size: int) -> Reward:
        self._rewards.append(
            make_reward(self.source, self.settings, self.task, size, self.examples)
        )
        return self._rewards[-1]

    def _batch(self, task: Task, size: int) -> AuditedBatch:
        batch = AuditedBatch(
            task, size, self._reward(size), self.objective, self.budget, self.prize
        )
        self._stack.enter_context(closing(batch))
        stacks = [stack := layers(batch.envs), *map(layers, copies_of(stack[-1]))]
        self._stack.enter_context(frozen_statistics(layer for each in stacks for layer in each))
        return batch

    def _trace(self, batch: AuditedBatch) -> list[Any]:
        """The first steps of a batch's first row. Its other rows have other seeds and actions."""
        randoms, trace, calls = [Random(row) for row in range(batch.size)], [], self.budget.calls
        batch.begin(np.ones(batch.size, dtype=bool), seeds := np.arange(batch.size))
        for _ in range(_TEST_STEPS):
            batch.step(np.array([self.actions.draw(random, {}) for random in randoms]))
            step = np.array(batch.last(0), np.float32)  # A batched reward may round otherwise.
            trace.append((step.round(4).tolist(), numbers(batch.rows()[0]).tobytes()))
            if batch.starting.any():
                batch.begin(batch.starting, seeds)
        self.budget.calls = calls  # Each worker does this too, and their number must not show.
        return trace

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
                self.notes.append(f"Warning: {raised('closing the environment', error)}")


def on_copies(task: Task) -> Plugin | None:
    """If a task was given as one environment, the same on copies of that."""
    return task.environment.copied() if isinstance(task.environment, Plugin) else None


def figures_of(episodes: Sequence[Episode]) -> Any:
    """`[3, E]`: the return of each episode, its undiscounted reward, and its objective."""
    return np.array([(each.value, sum(each.rewards), each.objective) for each in episodes]).T


def _vector_terms(env: Env) -> tuple[str, ...]:
    """The keys of the parts of a reward that is a vector. Only a step shows whether it still is."""
    if not env.has_wrapper_attr("reward_space"):
        return ()
    env.reset(seed=0)
    info = env.step(env.action_space.sample())[4]
    return tuple(takewhile(info.__contains__, (f"{VECTOR_TERM}{number}" for number in count())))


def _play(problem: Problem, chunk: tuple[Sequence[Job], float]) -> list[Episode]:
    return problem.play(*chunk)
