"""A task: an environment joined to the settings of its reward and of its test of success."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from wayword.common.errors import InputError, raised, require
from wayword.common.plugins import plugin_sources
from wayword.envs.batches import is_batch
from wayword.envs.gym_families import Plugin
from wayword.envs.instructed.family import Instructed
from wayword.envs.instructed.spec import TaskSpec
from wayword.envs.protocol import CACHE_MEGABYTES, Environment, EnvOptions
from wayword.envs.registry import load_environment
from wayword.rewards.settings import TaskSettings

UNNAMED = "the environment"
"""The name of a task that was given as an object."""


@dataclass(frozen=True)
class Task:
    """What `load_task` makes of the settings.

    Attributes:
        settings: As given.
        environment: What their `task` names.
    """

    settings: TaskSettings
    environment: Environment

    def with_options(self, **changes: Any) -> "Task":
        """The same with other `EnvOptions`, of those that take effect when it is next made."""
        environment = copy(self.environment)
        environment.options = replace(environment.options, **changes)
        return Task(self.settings, environment)

    def sources(self) -> dict[str, str]:
        """The user's code that it runs, by which a run notices that it was edited."""
        own = plugin_sources(self.settings.reward, self.settings.success)
        return own | self.environment.sources()


def load_task(settings: TaskSettings, cache_megabytes: float = CACHE_MEGABYTES) -> Task:
    """Find the task that the settings name, and refuse options that are not for it."""
    return Task(settings, load_environment(_options(settings, cache_megabytes)))


def task_of(env: Any, settings: TaskSettings) -> Task:
    """The task of a user's environment, which is left open, of what makes one, or of a spec."""
    if isinstance(env, TaskSpec):
        return Task(settings, Instructed(_options(settings, 0), env))
    require(
        isinstance(env, gym.Env) or is_batch(env) or callable(env),
        f"expected an environment, or a function that makes one; not {env!r}",
    )
    return Task(settings, Plugin(_options(settings, 0), env))


@contextmanager
def blamed(task: Task, doing: str) -> Iterator[None]:
    """Report a failure inside a user's environment as bad input."""
    try:
        yield
    except Exception as error:
        if not task.environment.is_foreign or isinstance(error, InputError):
            raise
        raise raised(f"{task.settings.task}: in {doing},", error) from error


def _options(settings: TaskSettings, cache_megabytes: float) -> EnvOptions:
    return EnvOptions(
        name=settings.task,
        obs=settings.obs,
        coarse=settings.coarse,
        targets=settings.targets or "written",
        shuffle_instructions=settings.shuffle_instructions,
        max_steps=settings.max_steps,
        env_args=settings.env_args,
        cache_megabytes=cache_megabytes,
    )
