"""Other people's environments, made to keep the rules that training and the audit rely on."""

# ruff: noqa: NPY002 (the global generator is what some of them draw from)

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from wayword.common.errors import InputError
from wayword.envs.normalisers import RecordObservations, observation_normaliser, wrappers_of
from wayword.envs.protocol import Env
from wayword.envs.transitions import kept, plain_step

Info = dict[str, Any]

ENDLESS_STEPS = 1_000_000
"""An episode seems endless after this many steps, unless its environment states a longer limit."""

VECTOR_TERM = "reward_"
"""What the keys of `SumReward` begin with."""

_LIMITS = "max_steps", "max_episode_steps", "_max_episode_steps", "horizon", "time_limit"


class Tidy(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """It shares no action or observation with its caller, and its reward is a plain number.

    Until it is closed, it has the observations beneath any normaliser recorded in `info`.
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        # Before Gymnasium 1.4, a batch writes its autoreset mode here.
        self.metadata = dict(env.metadata)
        self._takes_arrays = isinstance(getattr(env, "action_space", None), gym.spaces.Box)
        self._normaliser = observation_normaliser(env)
        if self._normaliser:
            self._normaliser.env = RecordObservations(self._normaliser.env)

    def close(self) -> None:
        """Leave a user's own environment with the wrappers that it had."""
        if self._normaliser:
            self._normaliser.env, self._normaliser = self._normaliser.env.env, None
        super().close()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """A batch that has taken its `reset_mask` out of the options leaves `{}`."""
        seen, info = self.env.reset(seed=seed, options=options or None)
        return kept(seen), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """A batch hands out the rows of a `Box` of shape `()` as scalars, which are not in it."""
        is_scalar = self._takes_arrays and isinstance(action, np.generic)
        step = self.env.step(np.array(action) if is_scalar else kept(action))
        seen, reward, terminated, truncated, info = plain_step(step)
        return kept(seen), reward, terminated, truncated, kept(info)


class SumReward(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """It adds up a vector reward, and puts its parts in `info` as `reward_0`, `reward_1`, ..."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        """A reward that a wrapper has made one number already is left as it is."""
        observation, reward, *flags, info = step = self.env.step(action)
        if len(parts := np.asarray(reward).ravel().tolist()) == 1:
            return step
        terms = {f"{VECTOR_TERM}{number}": part for number, part in enumerate(parts)}
        return observation, sum(parts), *flags, {**info, **terms}


class Seeded(gym.Wrapper[Any, Any, Any, Any]):
    """An episode's seed also decides what it draws from NumPy's and Python's global generators.

    So it is the same beside other episodes as alone. Make it and use it inside `seeded_globals`.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._bits, self._count = np.random.MT19937(0), 0
        for space in env.observation_space, env.action_space:
            space.seed(random.getrandbits(31))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start the generators afresh too."""
        assert seed is not None
        self._count = seed << 32
        self._drawing(np.random.seed, seed % 2**32)
        first: tuple[Any, Info] = self._drawing(partial(self.env.reset, seed=seed, options=options))
        return first

    def step(self, action: Any) -> Any:
        """Step with this episode's generators."""
        return self._drawing(self.env.step, action)

    def _drawing(self, function: Callable[..., Any], *arguments: Any) -> Any:
        outer = get_bit_generator()
        set_bit_generator(self._bits)
        # Python's cannot be swapped, and seeding it is quicker than saving it.
        self._count += 1
        random.seed(self._count)
        try:
            return function(*arguments)
        finally:
            set_bit_generator(outer)


class RefuseEndless(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """It raises an `InputError` when an episode is stepped past `steps`. It never ends one."""

    def __init__(self, env: Env, name: str, steps: int) -> None:
        RecordConstructorArgs.__init__(self, name=name, steps=steps)
        super().__init__(env)
        self._name, self._most_steps, self._elapsed_steps = name, steps, 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Begin to count again."""
        self._elapsed_steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        """Step the environment, unless its episode seems endless."""
        if self._elapsed_steps >= self._most_steps:
            raise InputError(
                f"{self._name}: an episode has not ended after {self._most_steps:,} steps, so it "
                "seems endless; give a time limit with --max-steps"
            )
        self._elapsed_steps += 1
        return self.env.step(action)


class InfosApart(SyncVectorEnv):
    """A batch whose `info` is a list of each copy's own. It must not reset within the step."""

    def _add_info(self, vector_infos: Any, env_info: Any, env_num: int) -> Any:
        rows = vector_infos or [{} for _ in range(self.num_envs)]
        rows[env_num] = dict(env_info)
        return rows


class Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    """A user's own environment, which they get back open and with the time limit that it had."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        _ = env.spec  # A wrapper keeps the first that it works out, which must have its own limit.
        self._limits = [(clock, clock._max_episode_steps) for clock in _clocks(env)]

    def close(self) -> None:
        """Its owner will."""
        for clock, steps in self._limits:
            clock._max_episode_steps = steps


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed NumPy's and Python's global generators, and afterwards give the caller back its own."""
    bits, state, python = (
        get_bit_generator(),
        np.random.get_state(False),
        random.getstate(),
    )
    set_bit_generator(np.random.MT19937(seed))
    random.seed(seed)
    try:
        yield
    finally:
        set_bit_generator(bits)
        np.random.set_state(state)
        random.setstate(python)


def with_limit(env: Env, steps: int) -> Env:
    """With this time limit, in place of any that a `TimeLimit` has set."""
    for clock in _clocks(env):
        clock._max_episode_steps = max(clock._max_episode_steps, steps)
    return TimeLimit(env, steps)


def time_limit(env: Env) -> int | None:
    """The step at which a `TimeLimit` cuts its episodes off, if it has such a wrapper."""
    return min((clock._max_episode_steps for clock in _clocks(env)), default=None)


@contextmanager
def lifted_limit(env: Env, steps: int) -> Iterator[None]:
    """Within the block, every `TimeLimit` lets an episode last this many steps longer."""
    for clock in (clocks := _clocks(env)):
        clock._max_episode_steps += steps
    try:
        yield
    finally:
        for clock in clocks:
            clock._max_episode_steps -= steps


def copy_of(env: Env) -> Env:
    """A deep copy. MuJoCo's and Box2D's are built anew, and would lose settings changed since."""
    copy = deepcopy(env)
    for name, value in vars(env.unwrapped).items():
        if isinstance(value, bool | int | float | str):
            vars(copy.unwrapped)[name] = value
    return copy


def refusing_endless(env: Env, name: str) -> Env:
    """With `RefuseEndless`, which leaves room for any time limit that the environment states."""
    if _clocks(env):
        return env
    stated = [env.get_wrapper_attr(name) for name in _LIMITS if env.has_wrapper_attr(name)]
    stated.append(env.spec and env.spec.max_episode_steps)
    if ale := getattr(env.unwrapped, "ale", None):
        stated.append(ale.getInt("max_num_frames_per_episode"))
    limits = [int(steps) for steps in stated if isinstance(steps, Integral)]
    return RefuseEndless(env, name, max([ENDLESS_STEPS, *limits]))


def _clocks(env: Env) -> list[Any]:
    return [layer for layer in wrappers_of(env) if isinstance(layer, TimeLimit)]
