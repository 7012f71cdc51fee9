"""The family of tasks that add a user's instruction to another task's environment.

That other task is the *inner task*. A *predicate* is a user's condition on a transition: either a
function or a key of `info`.
"""

from collections.abc import Callable, Hashable, Mapping
from contextlib import closing
from copy import copy, deepcopy
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from wayword.common.arrays import Ints
from wayword.common.errors import InputError, join_first, require, user_code_error
from wayword.common.plugins import add_to_path, find_plugin, is_plugin, plugin_sources
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.storage.toml import read_toml
from wayword.envs.foreign import seeded_globals
from wayword.envs.gym_families import GymEnvironment
from wayword.envs.instructed.predicates import ENDINGS, PredicateMatcher, WithSuccess
from wayword.envs.instructed.spec import TaskSpec, coarsen, read_spec
from wayword.envs.matchers import Matcher
from wayword.envs.protocol import Env, Environment, EnvOptions, InstructionText, VectorEnvs
from wayword.envs.registry import family_of, load_environment
from wayword.envs.transitions import Transitions

_MIN_PROBE_STEPS = 100
"""The minimum number of random steps on which predicates are tested before training."""

_MAX_PROBE_STEPS = 20_000
"""The maximum number of random steps taken while looking for a rarely present key of `info`."""

_ACTION_SEED = 2**32
"""The random actions' seed. Reusing a reset seed would correlate them with the environment."""


class Instructed(GymEnvironment):
    """A task from a `TaskSpec`, or from a task file that names an `env`.

    Everything except the instruction and the success test is delegated to the inner task. Unless
    `spec` is passed, it is loaded from the file or the `module:object` in `options.name`.
    """

    usage = ""  # The Montezuma family's usage already mentions task files.

    def __init__(self, options: EnvOptions, spec: TaskSpec | None = None) -> None:
        super().__init__(options)
        spec = spec or _load_spec(options.name)
        self._spec = spec = coarsen(spec, options.coarse) if options.coarse else spec
        self._loaded_inner = inner = load_environment(self._inner_options())
        self._is_checked = False
        self.supported_options = (*inner.supported_options, "coarse")
        self.is_foreign, self.has_sticky_actions = inner.is_foreign, inner.has_sticky_actions
        self.action_names, self.place_keys = inner.action_names, inner.place_keys
        self.terms = inner.terms
        self.input_kinds, self.novel_features = inner.input_kinds, inner.novel_features
        texts = tuple(sentence.text for sentence in spec.sentences)
        self.wording = InstructionText(texts, spec.formula, spec.events)
        if not spec.success:
            self.objective, self.objective_at = inner.objective, inner.objective_at

    @classmethod
    def claims(cls, name: str) -> bool:
        if is_plugin(name):
            return isinstance(find_plugin(name), TaskSpec)
        return Path(name).is_file() and "env" in read_toml(Path(name))

    @classmethod
    def preset(cls, name: str) -> str:
        """Return the preset of the inner task."""
        env = _env_of(_load_spec(name))
        return family_of(env).preset(env)

    @property
    def fingerprint(self) -> str:
        spec = self._spec
        steps = [astuple(step) for step in spec.sentences]
        parts = steps, spec.events, spec.formula, spec.success, spec.env_args
        return fingerprint(self._loaded_inner.fingerprint, *parts)

    def sources(self) -> dict[str, str]:
        return self._loaded_inner.sources() | plugin_sources(self.options.name, *self._predicates)

    def close(self) -> None:
        self._loaded_inner.close()

    def check(self) -> None:
        """Test the predicates on random steps, and check that their `info` keys appear."""
        if self._is_checked:
            return
        matcher = PredicateMatcher(self._spec.sentences, self.has_sticky_actions)
        needed_keys = {name for name in self._predicates if not is_plugin(name)}
        needed_keys -= {self._spec.success} & set(ENDINGS)
        with seeded_globals(0), closing(self.make()) as env:
            self._check_actions(env)
            try:
                keys = _probe_info_keys(env, matcher, needed_keys)
            except InputError as error:
                raise InputError(f"{self.options.name}: {error}") from error
            except Exception as error:
                raise user_code_error(f"{self.options.name}: its environment", error) from error
        require(
            needed_keys <= keys,
            f"{self.options.name}: the key {join_first(map(repr, sorted(needed_keys - keys)))} "
            f"never appeared in info in {_MAX_PROBE_STEPS:,} random steps; its keys were: "
            f"{join_first(sorted(map(str, keys)), 30) or 'none'}. If the key comes only with a "
            "rare event, give a function that reads it",
        )
        self._is_checked = True

    def matcher(self, size: int) -> Matcher:
        self.check()
        return PredicateMatcher(self._spec.sentences, self.has_sticky_actions)

    def create(self, render_mode: str | None) -> Env:
        return self.make(frames=bool(render_mode))

    def make(self, *, frames: bool = False, sticky: bool = True) -> Env:
        env, test = self._inner.make(frames=frames, sticky=sticky), self._spec.success
        return WithSuccess(env, test) if isinstance(test, str) else env

    def make_batch(
        self,
        size: int,
        *,
        frames: bool = False,
        sticky: bool = True,
        mode: AutoresetMode | str = AutoresetMode.DISABLED,
    ) -> VectorEnvs:
        """Make a batch. If the task has a success test, wrap each environment in `WithSuccess`."""
        make = super().make_batch if self._spec.success else self._inner.make_batch
        return make(size, frames=frames, sticky=sticky, mode=mode)

    def make_for_training(self, size: int, frames: bool) -> VectorEnvs:
        if self._spec.success:
            return super().make_for_training(size, frames)
        return self._inner.make_for_training(size, frames)

    def camera(self) -> Callable[[str], NDArray[Any]] | None:
        return self._loaded_inner.camera()

    def cell(self, info: Mapping[str, Any]) -> Hashable | None:
        return self._loaded_inner.cell(info)

    def health(self, info: Mapping[str, Any]) -> int:
        return self._loaded_inner.health(info)

    def draw_visits(self, visits: Ints, out: Path) -> None:
        self._loaded_inner.draw_visits(visits, out)

    @property
    def _predicates(self) -> list[str]:
        named = self._spec.success, *(step.when for step in self._spec.sentences)
        return [name for name in named if isinstance(name, str)]

    @property
    def _inner(self) -> Environment:
        """The inner task, with this task's current options."""
        inner = copy(self._loaded_inner)
        inner.options = self._inner_options()
        return inner

    def _inner_options(self) -> EnvOptions:
        arguments = {**(self._spec.env_args or {}), **(self.options.env_args or {})}
        return replace(self.options, name=_env_of(self._spec), coarse=None, env_args=arguments)

    def _check_actions(self, env: Env) -> None:
        space = env.action_space
        for step in self._spec.sentences:
            for action in step.actions:
                require(
                    isinstance(space, Discrete) and space.start <= action < space.start + space.n,
                    f"{self.options.name}: {step.text!r} has the action {action}, which is not "
                    f"among the discrete actions of {space}",
                )


def _load_spec(name: str) -> TaskSpec:
    if is_plugin(name):
        spec: TaskSpec = find_plugin(name)
        return spec
    add_to_path(Path(name).parent)
    return read_spec(Path(name))


def _env_of(spec: TaskSpec) -> str:
    assert isinstance(spec.env, str)
    require(
        family_of(spec.env) is not Instructed,
        f"{spec.env}: has an instruction of its own, so it cannot be another task's 'env'",
    )
    return spec.env


def _probe_info_keys(env: Env, matcher: Matcher, needed_keys: set[str]) -> set[str]:
    """Run the matcher on random steps, and return the keys that appeared in `info`."""
    actions = deepcopy(env.action_space)
    actions.seed(_ACTION_SEED)
    keys, obs, is_over = set[str](), None, True
    for count in range(_MAX_PROBE_STEPS):
        if count >= _MIN_PROBE_STEPS and needed_keys <= keys:
            break
        if is_over:
            obs, _ = env.reset(seed=count)
        action = actions.sample()
        step = env.step(action)
        matcher(Transitions.single(obs, action, step, None))
        obs, _, terminated, truncated, info = step
        is_over = bool(terminated or truncated)
        keys |= info.keys()
    return keys
