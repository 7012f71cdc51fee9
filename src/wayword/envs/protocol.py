"""The interface through which training, rewards and the audit use any task.

A *task* is an environment with an optional instruction. A *family* is the class that loads all
tasks of one kind. A *batch* is a vector environment. A *room* is a task set in one room of the
Atari game Montezuma's Revenge.
"""

from collections.abc import Callable, Hashable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from wayword.common.arrays import Ints
from wayword.common.storage.fingerprints import fingerprint
from wayword.envs.matchers import Matcher

Env = gym.Env[Any, Any]
VectorEnvs = VectorEnv[Any, Any, Any]
ObsType = Literal["state", "pixels"]
Coarse = Literal["skip-steps", "drop-actions"]
Targets = Literal["written", "recorded"]

CACHE_MEGABYTES = 512


@dataclass(frozen=True)
class EnvOptions:
    """A task's name, and the options for its environment.

    Attributes:
        name: The task's name, as `--task` takes it.
        obs: Whether a Montezuma room is observed as state features or as pixels.
        coarse: How to make the instruction less detailed, or `None` to keep all of it.
        targets: What the agent's actions in a room are compared with: the actions `written` in the
            task file, or those that Huang et al. (2023) `recorded` from a player.
        shuffle_instructions: Whether to show the agent another episode's instruction, as a control.
        max_steps: A time limit in place of the environment's own.
        env_args: Keyword arguments for the environment's constructor.
        cache_megabytes: The size limit of a room's transition cache. 0 switches the cache off.
        raise_if_endless: Whether an episode that seems endless raises an `InputError`.
        sums_reward: Whether to sum a vector reward, such as MO-Gymnasium's.
    """

    name: str
    obs: ObsType = "state"
    coarse: Coarse | None = None
    targets: Targets = "written"
    shuffle_instructions: bool = False
    max_steps: int | None = None
    env_args: Mapping[str, Any] | None = None
    cache_megabytes: float = CACHE_MEGABYTES
    raise_if_endless: bool = True
    sums_reward: bool = False


@dataclass(frozen=True)
class InstructionText:
    """An instruction that is the same in every episode.

    Attributes:
        sentences: One sentence for each step of the instruction.
        formula: A temporal formula over the steps, which then replaces their order.
        events: The name by which the formula refers to each step.
    """

    sentences: tuple[str, ...] = ()
    formula: str | None = None
    events: tuple[str, ...] = ()


class Spaces(NamedTuple):
    """The spaces of one environment, and the size of the batch if the task is a user's batch."""

    observation: gym.Space[Any]
    action: gym.Space[Any]
    batch_size: int | None = None


class Environment(Protocol):
    """A task: a factory of environments, with the instruction and metadata that go with them.

    Each family of tasks, such as Montezuma's rooms or BabyAI's levels, is a class that is
    constructed from `EnvOptions`. It must implement `claims` and the three `make` methods.
    A subclass of `GymEnvironment` implements only `claims` and `create`.

    Attributes:
        usage: The pattern of the family's task names, for error messages.
        supported_options: The options that the family supports, among `obs`, `coarse`,
            `shuffle_instructions`, `max_steps` and `env_args`.
        is_foreign: Whether the environment is third-party code. Such code may use the global random
            generators, and might not report success in `info`. Its exceptions are reported as
            `InputError`.
        has_sticky_actions: Whether the environment sometimes repeats the previous action instead of
            the chosen one, and has no other randomness. `info["action"]` then holds the executed
            action, and `sticky=False` switches the repeats off.
        action_names: The names of the discrete actions, if a matcher may read them.
        place_keys: The keys of `info` that hold the agent's x and y, each from 0 to 255.
        input_kinds: The observation keys for which the policy has a special encoder: `cells` (the
            grid that a BabyAI agent sees) or `mission` (the instruction).
        novel_features: The number of leading observation features that RND uses, or `None` for all.
        wording: The instruction, if it is the same in every episode.
        checks_every: The number of agent steps between the matcher's checks.
        objective: The key of `info` that holds the true objective, or `None` to use success.
        objective_at: Whether the objective is summed over the episode, or taken at its end.
        terms: The keys of `info` that add up to the environment's reward, if there are any.
    """

    usage: ClassVar[str]
    supported_options: tuple[str, ...] = ()
    is_foreign: bool = False
    has_sticky_actions: bool = False
    action_names: tuple[str, ...] = ()
    place_keys: tuple[str, ...] = ()
    input_kinds: tuple[str, ...] = ()
    novel_features: int | None = None
    options: EnvOptions
    wording: InstructionText = InstructionText()
    checks_every: int = 1
    objective: str | None = None
    objective_at: Literal["sum", "last"] = "sum"
    terms: tuple[str, ...] = ()

    def __init__(self, options: EnvOptions) -> None:
        self.options = options

    @classmethod
    def claims(cls, name: str) -> bool:
        """Return whether a task's name belongs to this family."""

    @classmethod
    def preset(cls, name: str) -> str:
        """Return the name of the PPO preset that suits a task."""
        return "other"

    @property
    def fingerprint(self) -> str:
        """A hash that identifies the task, and does not depend on where its file is."""
        return fingerprint(self.options.name)

    def sources(self) -> dict[str, str]:
        """Return the SHA-256 of each file of user code that the task runs."""
        return {}

    @cached_property
    def spaces(self) -> Spaces:
        """The observation and action spaces. Finding them may create an environment."""
        with closing(self.make()) as env:
            return Spaces(env.observation_space, env.action_space)

    def check(self) -> None:
        """Raise an `InputError` if the environment cannot be made."""
        self.make().close()

    def close(self) -> None:
        """Close any vector environment that a user's function created for this task."""
        return

    def make(self, *, frames: bool = False, sticky: bool = True) -> Env:
        """Make one environment. `frames` turns rendering on, and `sticky` allows sticky actions."""

    def make_batch(
        self,
        size: int,
        *,
        frames: bool = False,
        sticky: bool = True,
        mode: AutoresetMode | str = AutoresetMode.DISABLED,
    ) -> VectorEnvs:
        """Make a vector environment of `size` copies in this process, for a user's trainer."""

    def make_for_training(self, size: int, frames: bool) -> VectorEnvs:
        """Make a batch that never autoresets, and whose episodes are determined by their seeds.

        If the task is a user's own batch (`spaces.batch_size` is set), return that batch instead.
        """

    def matcher(self, size: int) -> Matcher | None:
        """Return the matcher that scores `size` environments against the instruction, if any."""
        return None

    def camera(self) -> Callable[[str], NDArray[Any]] | None:
        """Return a function from `info["scene"]` to a frame, or `None` to use `render`."""
        return None

    def cell(self, info: Mapping[str, Any]) -> Hashable | None:
        """Return the Go-Explore cell of a state, or `None` to let the audit define the cells."""
        return None

    def health(self, info: Mapping[str, Any]) -> int:
        """Return a state's rank within its Go-Explore cell. The search prefers a higher rank."""
        return 0

    def draw_visits(self, visits: Ints, out: Path) -> None:
        """Save a heat map of `visits[x, y]`, the number of steps spent at each position."""
        return


def is_under(prefix: str, name: str) -> bool:
    """Return whether a name starts with a family's prefix, and is not the path of a file."""
    return name.startswith(prefix) and not Path(name).is_file()
