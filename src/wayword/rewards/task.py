"""A task: an environment together with the settings of its reward and its success test."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from wayword.common.errors import InputError, require, user_code_error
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
    """A task's settings, and the factory of environments that `settings.task` names."""

    settings: TaskSettings
    environment: Environment

    def with_options(self, **changes: Any) -> "Task":
        """Return a copy with changed `EnvOptions`, which apply to environments made afterwards."""
        environment = copy(self.environment)
        environment.options = replace(environment.options, **changes)
        return Task(self.settings, environment)

    def sources(self) -> dict[str, str]:
        """Hash the user code that the task runs, so that a resumed run can detect an edit."""
        digests = plugin_sources(self.settings.reward, self.settings.success)
        return digests | self.environment.sources()


def load_task(settings: TaskSettings, cache_megabytes: float = CACHE_MEGABYTES) -> Task:
    """Load the task that the settings name, and refuse any option that it does not support."""
    return Task(settings, load_environment(_options(settings, cache_megabytes)))


def task_from_env(env: Any, settings: TaskSettings) -> Task:
    """Make a task from a `TaskSpec`, an environment, or a function that makes environments.

    An environment that is passed in is never closed by wayword.
    """
    if isinstance(env, TaskSpec):
        return Task(settings, Instructed(_options(settings, cache_megabytes=0), env))
    require(
        isinstance(env, gym.Env) or is_batch(env) or callable(env),
        f"expected an environment, or a function that makes one; not {env!r}",
    )
    return Task(settings, Plugin(_options(settings, cache_megabytes=0), env))


@contextmanager
def reporting_env_errors(task: Task, operation: str) -> Iterator[None]:
    """Re-raise a third-party environment's exception as an `InputError` that names `operation`."""
    try:
        yield
    except Exception as error:
        if not task.environment.is_foreign or isinstance(error, InputError):
            raise
        raise user_code_error(f"{task.settings.task}: in {operation},", error) from error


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
