"""Tasks made from any Gymnasium environment: by its id, as `module:object`, or as an object.

A *family* is the class that loads all tasks of one kind. A *batch* is a vector environment.
"""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from wayword.common.errors import InputError, require, user_code_error
from wayword.common.plugins import find_plugin, is_plugin, load_plugin, plugin_sources
from wayword.common.runs.arguments import require_accepts
from wayword.common.sources import is_user_module
from wayword.envs import foreign
from wayword.envs.babyai.environment import import_minigrid
from wayword.envs.batches import batch_spaces, is_batch
from wayword.envs.infos import preserve_info_types
from wayword.envs.protocol import Env, Environment, EnvOptions, Spaces, VectorEnvs


class IsBatchError(InputError):
    """The error for a task that is a vector environment where a single environment is needed."""


class GymEnvironment(Environment):
    """A base class for a family of tasks that are single Gymnasium environments.

    A subclass implements `create`. This class adds the time limit, batching and seeding that
    training and the audit rely on.
    """

    supported_options: tuple[str, ...] = ("max_steps",)
    is_foreign = True

    @abstractmethod
    def create(self, render_mode: str | None) -> Env:
        """Make the environment of the task `self.options.name`, without wayword's wrappers."""

    def adapted(self, env: Env) -> Env:
        """Wrap the result of `create` so that its actions, observations and `info` are copied.

        If `options.sums_reward` is set, a vector reward is also summed to one number.
        """
        if self.options.sums_reward and env.has_wrapper_attr("reward_space"):
            env = foreign.SumReward(env)
        return foreign.Tidy(env)

    @cached_property
    def spaces(self) -> Spaces:
        with foreign.seeded_globals(0), closing(self.make()) as env:
            return Spaces(env.observation_space, env.action_space)

    def make(self, *, frames: bool = False, sticky: bool = True) -> Env:
        options = self.options
        env = self.create("rgb_array" if frames else None)
        if frames and env.render_mode != "rgb_array":
            env.close()
            raise InputError(f"{options.name}: cannot give frames (render_mode='rgb_array')")
        env = self.adapted(env)
        if options.max_steps:
            return foreign.with_time_limit(env, options.max_steps)
        return foreign.with_endless_guard(env, options.name) if options.raise_if_endless else env

    def make_batch(
        self,
        size: int,
        *,
        frames: bool = False,
        sticky: bool = True,
        mode: AutoresetMode | str = AutoresetMode.DISABLED,
    ) -> VectorEnvs:
        env_fns = [partial(self.make, frames=frames, sticky=sticky)] * size
        batch: VectorEnvs = SyncVectorEnv(env_fns, autoreset_mode=mode)
        preserve_info_types(batch)
        return batch

    def make_for_training(self, size: int, frames: bool) -> VectorEnvs:
        """Make a batch that never autoresets, and whose `info` is a list of dictionaries."""
        env_fns = [partial(make_seeded, self, frames=frames)] * size
        return foreign.ListInfoVectorEnv(env_fns, autoreset_mode=AutoresetMode.DISABLED)


def make_seeded(environment: Environment, *, frames: bool = False, sticky: bool = True) -> Env:
    """Make an environment whose episodes depend only on their reset seeds and their actions."""
    env = environment.make(frames=frames, sticky=sticky)
    return foreign.SeedGlobalRngs(env) if environment.is_foreign else env


class Registered(GymEnvironment):
    """The family `gym:ID`, from Gymnasium's registry. `gym:module:ID` imports the module first."""

    usage = "gym:ID"
    supported_options = ("max_steps", "env_args")

    @classmethod
    def claims(cls, name: str) -> bool:
        return name.startswith("gym:")

    def create(self, render_mode: str | None) -> Env:
        name = self.options.name
        keywords = dict(self.options.env_args or {})
        keywords |= {"render_mode": render_mode} if render_mode else {}
        # These packages register their environments only when they are imported.
        if (env_id := name.removeprefix("gym:")).startswith(("MiniGrid-", "BabyAI-")):
            import_minigrid()
        elif env_id not in gym.registry:
            import_module("ale_py")
        limit = keywords.pop("max_episode_steps", None)
        try:
            limit = self.options.max_steps or limit
            return gym.make(env_id, limit, disable_env_checker=True, **keywords)
        except Exception as error:
            raise InputError(f"{name}: cannot be made ({type(error).__name__}: {error})") from error

    def sources(self) -> dict[str, str]:
        """Hash the user's modules that register the environment and that define its class."""
        module, _, name = self.options.name.removeprefix("gym:").rpartition(":")
        digests = plugin_sources(module and f"{module}:__name__")
        entry = gym.registry[name].entry_point if name in gym.registry else ""
        if isinstance(entry, str):
            defining_module = entry.partition(":")[0]
        else:
            defining_module = getattr(entry, "__module__", "")
        if defining_module and is_user_module(defining_module):
            return digests | plugin_sources(f"{defining_module}:__name__")
        return digests


class Plugin(GymEnvironment):
    """The family `module:object`: a user's environment or batch, or a callable that makes one.

    If `given` is passed, it is used instead of importing `options.name`. wayword never closes an
    environment or a batch that is passed as `given`.
    """

    usage = "module:object"
    supported_options = ("max_steps", "env_args")

    def __init__(self, options: EnvOptions, given: Env | Callable[..., Any] | None = None) -> None:
        super().__init__(options)
        if given is None and not is_batch(given := find_plugin(options.name)):
            given = load_plugin(options.name)
        self._env_or_factory: Any = given
        # The user's batch is kept, since a simulator may be slow to start or may start only once.
        # It is the only item of a list, so that shallow copies of this task share it.
        self._batches: list[Any] = []

    @classmethod
    def claims(cls, name: str) -> bool:
        return is_plugin(name)

    @cached_property
    def spaces(self) -> Spaces:
        if not self._batches:
            with foreign.seeded_globals(0):
                instance = self._instantiate(None)
            if not is_batch(instance):
                with closing(self._require_single(instance)) as env:
                    return Spaces(env.observation_space, env.action_space)
            self._batches.append(instance)
        name = self.options.name
        require(
            not self.options.max_steps,
            f"{name}: --max-steps cannot end the episodes of a batch; give its environments a time "
            "limit where they are made",
        )
        return batch_spaces(self._batches[0], name)

    def check(self) -> None:
        if not self.spaces.batch_size:
            super().check()

    def close(self) -> None:
        while self._batches:
            if (batch := self._batches.pop()) is not self._env_or_factory:
                batch.close()

    def make_for_training(self, size: int, frames: bool) -> VectorEnvs:
        if not self.spaces.batch_size:
            return super().make_for_training(size, frames)
        if not self._batches:
            self._batches.append(self._instantiate(None))
        batch: VectorEnvs = self._batches[0]
        return batch

    def copied(self) -> "Plugin | None":
        """Return a task that runs deep copies of the user's `gym.Env` instance.

        The result is `None` if the user gave a factory or a batch instead of an instance.
        """
        if not isinstance(self._env_or_factory, gym.Env):
            return None
        return Plugin(self.options, partial(foreign.copy_env, self._env_or_factory))

    def create(self, render_mode: str | None) -> Env:
        instance = self._batches[0] if self._batches else self._instantiate(render_mode)
        return self._require_single(instance)

    def sources(self) -> dict[str, str]:
        return plugin_sources(self.options.name)

    def _instantiate(self, render_mode: str | None) -> Any:
        """Return the user's environment, calling their factory if they gave one.

        The factory receives `render_mode` only if it accepts that argument.
        """
        given, name = self._env_or_factory, self.options.name
        keywords = dict(self.options.env_args or {})
        if isinstance(given, gym.Env) or is_batch(given):
            require(
                not keywords, "env_args are for a class or a function; this one is made already"
            )
            return given if is_batch(given) else foreign.KeepOpen(given)
        require_accepts(name, given, keywords)
        try:
            takes_mode = render_mode and any(
                parameter.name == "render_mode" or parameter.kind is parameter.VAR_KEYWORD
                for parameter in inspect.signature(given).parameters.values()
            )
            return given(**keywords | ({"render_mode": render_mode} if takes_mode else {}))
        except Exception as error:
            raise user_code_error(f"{name}: calling it", error) from error

    def _require_single(self, instance: Any) -> Env:
        name = self.options.name
        if is_batch(instance):
            self._batches[:] = [instance]
            raise IsBatchError(f"{name}: is a batch, and this needs a single environment")
        require(
            isinstance(instance, gym.Env),
            f"{name}: made a {type(instance).__name__}, not a Gymnasium environment",
        )
        env: Env = instance
        return env
