"""Any Gymnasium environment as a task: by its id, as `module:object`, or as the object itself."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from wayword.common.errors import InputError, raised, require
from wayword.common.plugins import is_plugin, load_plugin, plugin_sources
from wayword.common.runs.arguments import require_takes
from wayword.common.sources import is_users
from wayword.envs import foreign
from wayword.envs.babyai.environment import import_minigrid
from wayword.envs.infos import keep_infos_whole
from wayword.envs.protocol import Batch, Env, Environment, EnvOptions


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
        return foreign.Tidy(env)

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
    """A user's class or function that makes an environment, or the environment itself.

    Args:
        options: Their `name` is a `module:object`, unless `given` takes its place.
        given: The object itself. An environment is left open.
    """

    usage = "module:object"
    takes = ("max_steps", "env_args")

    def __init__(self, options: EnvOptions, given: Env | Callable[..., Any] | None = None) -> None:
        super().__init__(options)
        self._given = load_plugin(options.name) if given is None else given

    @classmethod
    def claims(cls, name: str) -> bool:
        """See `Environment`."""
        return is_plugin(name)

    def create(self, render_mode: str | None) -> Env:
        """See `GymEnvironment`. A user's function gets the render mode if it takes one."""
        given, name = self._given, self.options.name
        keywords = dict(self.options.env_args or {})
        if isinstance(given, gym.Env):
            require(
                not keywords, "env_args are for a class or a function; this one is made already"
            )
            return foreign.Borrowed(given)
        require_takes(name, given, keywords)
        try:
            takes_mode = render_mode and any(
                parameter.name == "render_mode" or parameter.kind is parameter.VAR_KEYWORD
                for parameter in inspect.signature(given).parameters.values()
            )
            env: Env = given(**keywords | ({"render_mode": render_mode} if takes_mode else {}))
        except Exception as error:
            raise raised(f"{name}: calling it", error) from error
        require(
            isinstance(env, gym.Env),
            f"{name}: made a {type(env).__name__}, not a Gymnasium environment",
        )
        return env

    def sources(self) -> dict[str, str]:
        """See `Environment`."""
        return plugin_sources(self.options.name)
