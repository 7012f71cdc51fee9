"""Any Gymnasium environment as a task: by its id, as `module:object`, or as the object itself."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from wayword.common.errors import InputError, raised, require
from wayword.common.plugins import find_plugin, is_plugin, load_plugin, plugin_sources
from wayword.common.runs.arguments import require_takes
from wayword.common.sources import is_users
from wayword.envs import foreign
from wayword.envs.babyai.environment import import_minigrid
from wayword.envs.batches import batch_spaces, is_batch
from wayword.envs.infos import keep_infos_whole
from wayword.envs.protocol import Batch, Env, Environment, EnvOptions, Spaces


class IsBatch(InputError):
    """A single environment was asked of a task that is a user's batch."""


class GymEnvironment(Environment):
    """A family whose tasks are single Gymnasium environments, which `create` makes.

    It adds the time limit, the batches and the seeding that training and the audit rely on.
    """

    takes: tuple[str, ...] = ("max_steps",)
    is_foreign = True

    @abstractmethod
    def create(self, render_mode: str | None) -> Env:
        """The bare environment of the task `self.options.name`."""

    def adapted(self, env: Env) -> Env:
        """What `create` made, keeping the rules of `foreign.Tidy`."""
        if self.options.sums_reward and env.has_wrapper_attr("reward_space"):
            env = foreign.SumReward(env)
        return foreign.Tidy(env)

    @cached_property
    def spaces(self) -> Spaces:
        """See `Environment`."""
        with foreign.seeded_globals(0), closing(self.make()) as env:
            return Spaces(env.observation_space, env.action_space)

    def make(self, *, frames: bool = False, sticky: bool = True) -> Env:
        """See `Environment`."""
        options, mode = self.options, "rgb_array" if frames else None
        env, steps = self.create(mode), options.max_steps
        if frames and env.render_mode != mode:
            env.close()
            raise InputError(f"{options.name}: cannot give frames (render_mode='rgb_array')")
        env = self.adapted(env)
        if steps:
            return foreign.with_limit(env, steps)
        return foreign.refusing_endless(env, options.name) if options.refuses_endless else env

    def make_batch(
        self,
        size: int,
        *,
        frames: bool = False,
        sticky: bool = True,
        mode: AutoresetMode | str = AutoresetMode.DISABLED,
    ) -> Batch:
        """See `Environment`."""
        copies = [partial(self.make, frames=frames, sticky=sticky)] * size
        batch: Batch = SyncVectorEnv(copies, autoreset_mode=mode)
        keep_infos_whole(batch)
        return batch

    def make_for_training(self, size: int, frames: bool) -> Batch:
        """See `Environment`. Its `info` is a list of each copy's own."""
        copies = [partial(make_seeded, self, frames=frames)] * size
        return foreign.InfosApart(copies, autoreset_mode=AutoresetMode.DISABLED)


def make_seeded(environment: Environment, *, frames: bool = False, sticky: bool = True) -> Env:
    """`make`, where each reset has a seed that must decide the episode. See `foreign.Seeded`."""
    env = environment.make(frames=frames, sticky=sticky)
    return foreign.Seeded(env) if environment.is_foreign else env


class Registered(GymEnvironment):
    """An id in Gymnasium's registry. In `gym:module:ID`, the module registers it."""

    usage = "gym:ID"
    takes = ("max_steps", "env_args")

    @classmethod
    def claims(cls, name: str) -> bool:
        """See `Environment`."""
        return name.startswith("gym:")

    def create(self, render_mode: str | None) -> Env:
        """See `GymEnvironment`."""
        name = self.options.name
        keywords = dict(self.options.env_args or {})
        keywords |= {"render_mode": render_mode} if render_mode else {}
        # These packages register their environments only when they are imported.
        if (given := name.removeprefix("gym:")).startswith(("MiniGrid-", "BabyAI-")):
            import_minigrid()
        elif given not in gym.registry:
            import_module("ale_py")
        limit = keywords.pop("max_episode_steps", None)
        try:
            limit = self.options.max_steps or limit
            return gym.make(given, limit, disable_env_checker=True, **keywords)
        except Exception as error:
            raise InputError(f"{name}: cannot be made ({type(error).__name__}: {error})") from error

    def sources(self) -> dict[str, str]:
        """See `Environment`. The class may be defined in another module than registers it."""
        module, _, name = self.options.name.removeprefix("gym:").rpartition(":")
        digests = plugin_sources(module and f"{module}:__name__")
        entry = gym.registry[name].entry_point if name in gym.registry else ""
        home = (
            entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
        )
        return digests | plugin_sources(f"{home}:__name__" if home and is_users(home) else None)


class Plugin(GymEnvironment):
    """A user's class or function that makes an environment or a batch, or the thing itself.

    Args:
        options: Their `name` is a `module:object`, unless `given` takes its place.
        given: The object itself. An environment or a batch is left open.
    """

    usage = "module:object"
    takes = ("max_steps", "env_args")

    def __init__(self, options: EnvOptions, given: Env | Callable[..., Any] | None = None) -> None:
        super().__init__(options)
        if given is None and not is_batch(given := find_plugin(options.name)):
            given = load_plugin(options.name)
        self._given: Any = given
        # A simulator may be slow to start, or start only once. Copies of this object share it.
        self._batches: list[Any] = []

    @classmethod
    def claims(cls, name: str) -> bool:
        """See `Environment`."""
        return is_plugin(name)

    @cached_property
    def spaces(self) -> Spaces:
        """See `Environment`."""
        if not self._batches:
            with foreign.seeded_globals(0):
                made = self._made(None)
            if not is_batch(made):
                with closing(self._single(made)) as env:
                    return Spaces(env.observation_space, env.action_space)
            self._batches.append(made)
        name = self.options.name
        require(
            not self.options.max_steps,
            f"{name}: --max-steps cannot end the episodes of a batch; give its environments a time "
            "limit where they are made",
        )
        return batch_spaces(self._batches[0], name)

    def check(self) -> None:
        """See `Environment`."""
        if not self.spaces.batch_size:
            super().check()

    def close(self) -> None:
        """See `Environment`."""
        while self._batches:
            if (batch := self._batches.pop()) is not self._given:
                batch.close()

    def make_for_training(self, size: int, frames: bool) -> Batch:
        """See `Environment`."""
        if not self.spaces.batch_size:
            return super().make_for_training(size, frames)
        if not self._batches:
            self._batches.append(self._made(None))
        batch: Batch = self._batches[0]
        return batch

    def copied(self) -> "Plugin | None":
        """If it was given one environment, the same task on copies of that."""
        is_made = isinstance(self._given, gym.Env)
        return Plugin(self.options, partial(foreign.copy_of, self._given)) if is_made else None

    def create(self, render_mode: str | None) -> Env:
        """See `GymEnvironment`."""
        return self._single(self._batches[0] if self._batches else self._made(render_mode))

    def sources(self) -> dict[str, str]:
        """See `Environment`."""
        return plugin_sources(self.options.name)

    def _made(self, render_mode: str | None) -> Any:
        """What the user gave, or what that makes. A function gets a render mode if it takes one."""
        given, name = self._given, self.options.name
        keywords = dict(self.options.env_args or {})
        if isinstance(given, gym.Env) or is_batch(given):
            require(
                not keywords, "env_args are for a class or a function; this one is made already"
            )
            return given if is_batch(given) else foreign.Borrowed(given)
        require_takes(name, given, keywords)
        try:
            takes_mode = render_mode and any(
                parameter.name == "render_mode" or parameter.kind is parameter.VAR_KEYWORD
                for parameter in inspect.signature(given).parameters.values()
            )
            return given(**keywords | ({"render_mode": render_mode} if takes_mode else {}))
        except Exception as error:
            raise raised(f"{name}: calling it", error) from error

    def _single(self, made: Any) -> Env:
        name = self.options.name
        if is_batch(made):
            self._batches[:] = [made]
            raise IsBatch(f"{name}: is a batch, and this needs a single environment")
        require(
            isinstance(made, gym.Env),
            f"{name}: made a {type(made).__name__}, not a Gymnasium environment",
        )
        env: Env = made
        return env
