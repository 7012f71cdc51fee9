"""What training, rewards and the audit may ask of a task, whichever family it belongs to."""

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
Batch = VectorEnv[Any, Any, Any]
Seeing = Literal["state", "pixels"]
Coarse = Literal["skip-steps", "drop-actions"]
Targets = Literal["written", "recorded"]

CACHE_MEGABYTES = 512


@dataclass(frozen=True)
class EnvOptions:
    """A task's name, and what else was asked of its environment.

    Attributes:
        name: As `--task` takes it.
        obs: What the agent sees.
        coarse: How to give the instruction in less detail.
        targets: What a room's rules match against.
        shuffle_instructions: Whether to show the instruction of another episode.
        max_steps: A time limit in place of the environment's own.
        env_args: Keyword arguments for the environment's constructor.
        cache_megabytes: The limit of a transition cache, where there is one; 0 switches it off.
        refuses_endless: Whether an episode that seems endless raises an `InputError`.
        sums_reward: Whether a reward that is a vector, as MO-Gymnasium's is, is added up.
    """

    name: str
    obs: Seeing = "state"
    coarse: Coarse | None = None
    targets: Targets = "written"
    shuffle_instructions: bool = False
    max_steps: int | None = None
    env_args: Mapping[str, Any] | None = None
    cache_megabytes: float = CACHE_MEGABYTES
    refuses_endless: bool = True
    sums_reward: bool = False


@dataclass(frozen=True)
class Wording:
    """An instruction that is the same in every episode.

    Attributes:
        sentences: One for each of its steps.
        formula: A temporal formula, if the steps are its events and have no order.
        events: What that formula calls each step.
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
    """One task of a family, such as the rooms or the BabyAI levels.

    A family is a class that is made from `EnvOptions`. All but `claims` and the three `make`
    methods have defaults, and `GymEnvironment` supplies those three from a single function.

    Attributes:
        usage: How the family's tasks are named, for a message.
        takes: Those of `obs`, `coarse`, `shuffle_instructions`, `max_steps` and `env_args` that
            apply.
        is_foreign: Whether it runs other people's code. That may draw from global generators,
            raise errors that are the user's to mend, and leave its success key out of `info`.
        has_sticky_actions: Whether all its chance is in repeating the last action, which
            `sticky=False` switches off. `info["action"]` is then the action that was executed.
        action_names: Of its discrete actions, if a matcher may read them.
        place_keys: The keys of `info` that hold the agent's x and y, each from 0 to 255.
        input_kinds: The keys of its observation that a network reads as `cells` or a `mission`.
        novel_features: How many leading numbers of an observation RND looks at, if not all.
        options: What it was made from.
        wording: Its instruction, if that is fixed.
        checks_every: Agent steps between the checks of its matcher.
        objective: The number in `info` that is really wanted, or `None` if that is success.
        objective_at: Whether that number is summed over the episode, or taken at its end.
        terms: The keys of `info` that add up to its reward, if it has such.
    """

    usage: ClassVar[str]
    takes: tuple[str, ...] = ()
    is_foreign: bool = False
    has_sticky_actions: bool = False
    action_names: tuple[str, ...] = ()
    place_keys: tuple[str, ...] = ()
    input_kinds: tuple[str, ...] = ()
    novel_features: int | None = None
    options: EnvOptions
    wording: Wording = Wording()
    checks_every: int = 1
    objective: str | None = None
    objective_at: Literal["sum", "last"] = "sum"
    terms: tuple[str, ...] = ()

    def __init__(self, options: EnvOptions) -> None:
        self.options = options

    @classmethod
    def claims(cls, name: str) -> bool:
        """Whether a task's name is one of this family's."""

    @classmethod
    def preset(cls, name: str) -> str:
        """Which of the learner's presets suits a task."""
        return "other"

    @property
    def fingerprint(self) -> str:
        """The same for the same task, wherever its file is."""
        return fingerprint(self.options.name)

    def sources(self) -> dict[str, str]:
        """A SHA-256 of each file of a user's code that it runs."""
        return {}

    @cached_property
    def spaces(self) -> Spaces:
        """Its spaces, which may take making an environment to find."""
        with closing(self.make()) as env:
            return Spaces(env.observation_space, env.action_space)

    def check(self) -> None:
        """Raise an `InputError` now, if it cannot be made."""
        self.make().close()

    def close(self) -> None:
        """Close a batch that a user's function has made for it."""
        return

    def make(self, *, frames: bool = False, sticky: bool = True) -> Env:
        """One environment. With `frames` it must render. See `has_sticky_actions` for `sticky`."""

    def make_batch(
        self,
        size: int,
        *,
        frames: bool = False,
        sticky: bool = True,
        mode: AutoresetMode | str = AutoresetMode.DISABLED,
    ) -> Batch:
        """`size` environments in this process, as a user's trainer takes them."""

    def make_for_training(self, size: int, frames: bool) -> Batch:
        """A batch that never resets itself, in which a reset's seed decides the episode.

        If `spaces` has a `batch_size`, it is the user's own batch instead, of any kind.
        """

    def matcher(self, size: int) -> Matcher | None:
        """What the rules score `size` environments with, if the task has an instruction."""
        return None

    def camera(self) -> Callable[[str], NDArray[Any]] | None:
        """What draws a frame from `info["scene"]`, if that is cheaper than rendering each step."""
        return None

    def cell(self, info: Mapping[str, Any]) -> Hashable | None:
        """A coarse name for a state, over which a search spreads, or `None` to leave it open."""
        return None

    def health(self, info: Mapping[str, Any]) -> int:
        """Of two states in one cell, the healthier is the better to go on from."""
        return 0

    def draw_visits(self, visits: Ints, out: Path) -> None:
        """Draw the steps spent at each place, `visits[x, y]`, if it has `place_keys`."""
        return


def is_under(prefix: str, name: str) -> bool:
    """Whether a name has a family's prefix, and is not a file in a folder of that name."""
    return name.startswith(prefix) and not Path(name).is_file()
