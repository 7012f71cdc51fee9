"""Wrappers that make third-party environments safe to train on and to audit."""

# ruff: noqa: NPY002 (some environments draw from NumPy's global generator)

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
from wayword.envs.normalisers import RecordObservations, wrappers_of
from wayword.envs.protocol import Env
from wayword.envs.stacks import innermost
from wayword.envs.transitions import copy_data, scalar_step

Info = dict[str, Any]

ENDLESS_STEPS = 1_000_000
"""An episode this long is assumed never to end, unless the environment declares a longer limit."""

VECTOR_TERM = "reward_"
"""The prefix of the keys that `SumReward` adds to `info`."""

_LIMIT_ATTRIBUTES = "max_steps", "max_episode_steps", "_max_episode_steps", "horizon", "time_limit"
"""The attributes in which environments commonly declare their time limit."""


class Tidy(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Copy actions, observations and `info`, and convert the reward to a float.

    The copies protect the caller from an environment that changes arrays in place. If the
    environment has a `NormalizeObservation`, the raw observations are recorded in `info` until this
    wrapper is closed.
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        # Before Gymnasium 1.4, a vector environment writes its autoreset mode into `metadata`, so
        # this wrapper needs a copy.
        self.metadata = dict(env.metadata)
        self._takes_arrays = isinstance(getattr(env, "action_space", None), gym.spaces.Box)
        self._normaliser = innermost(env, "NormalizeObservation")
        if self._normaliser:
            self._normaliser.env = RecordObservations(self._normaliser.env)

    def close(self) -> None:
        """Remove the `RecordObservations` wrapper, if one was added, and close the environment."""
        if self._normaliser:
            self._normaliser.env, self._normaliser = self._normaliser.env.env, None
        super().close()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        # A vector environment leaves `options` empty when it removes its `reset_mask` key.
        obs, info = self.env.reset(seed=seed, options=options or None)
        return copy_data(obs), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        # A vector environment turns a `Box` action of shape `()` into a scalar, so convert it back.
        is_scalar = self._takes_arrays and isinstance(action, np.generic)
        step = self.env.step(np.array(action) if is_scalar else copy_data(action))
        obs, reward, terminated, truncated, info = scalar_step(step)
        return copy_data(obs), reward, terminated, truncated, copy_data(info)


class SumReward(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Sum a vector reward, and put its components in `info` as `reward_0`, `reward_1`, ..."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        observation, reward, *flags, info = step = self.env.step(action)
        parts = np.asarray(reward).ravel().tolist()
        if len(parts) == 1:
            return step
        terms = {f"{VECTOR_TERM}{number}": part for number, part in enumerate(parts)}
        return observation, sum(parts), *flags, {**info, **terms}


class SeedGlobalRngs(gym.Wrapper[Any, Any, Any, Any]):
    """Seed NumPy's and Python's global generators separately for each episode, from its seed.

    An episode then runs the same way whether or not other environments run beside it. Create and
    use this wrapper inside `seeded_globals`.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._bit_generator, self._python_seed = np.random.MT19937(0), 0
        for space in env.observation_space, env.action_space:
            space.seed(random.getrandbits(31))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Any:
        assert seed is not None
        self._python_seed = seed << 32  # Each call adds 1, so the low bits count the calls.
        self._call_with_episode_rngs(np.random.seed, seed % 2**32)
        return self._call_with_episode_rngs(partial(self.env.reset, seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._call_with_episode_rngs(self.env.step, action)

    def _call_with_episode_rngs(self, function: Callable[..., Any], *arguments: Any) -> Any:
        callers_generator = get_bit_generator()
        set_bit_generator(self._bit_generator)
        # Python's global generator cannot be swapped as NumPy's can. It is reseeded for each call,
        # which is faster than saving and restoring its state.
        self._python_seed += 1
        random.seed(self._python_seed)
        try:
            return function(*arguments)
        finally:
            set_bit_generator(callers_generator)


class RefuseEndless(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Raise an `InputError` when an episode lasts longer than `steps`, instead of truncating it."""

    def __init__(self, env: Env, name: str, steps: int) -> None:
        RecordConstructorArgs.__init__(self, name=name, steps=steps)
        super().__init__(env)
        self._name, self._max_steps, self._elapsed_steps = name, steps, 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._elapsed_steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if self._elapsed_steps >= self._max_steps:
            raise InputError(
                f"{self._name}: an episode has not ended after {self._max_steps:,} steps, so it "
                "seems endless; give a time limit with --max-steps"
            )
        self._elapsed_steps += 1
        return self.env.step(action)


class ListInfoVectorEnv(SyncVectorEnv):
    """A vector environment whose `info` is a list of dictionaries. `SAME_STEP` is unsupported."""

    def _add_info(self, vector_infos: Any, env_info: Any, env_num: int) -> Any:
        rows = vector_infos or [{} for _ in range(self.num_envs)]
        rows[env_num] = dict(env_info)
        return rows


class KeepOpen(gym.Wrapper[Any, Any, Any, Any]):
    """Keep a user's environment open. `close` only restores its original time limits."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        _ = env.spec  # Wrappers cache their spec, so compute it before the limit is changed.
        self._limits = [(wrapper, wrapper._max_episode_steps) for wrapper in _time_limits(env)]

    def close(self) -> None:
        for wrapper, steps in self._limits:
            wrapper._max_episode_steps = steps


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed NumPy's and Python's global generators, and restore their state after the block."""
    bit_generator = get_bit_generator()
    numpy_state = np.random.get_state(legacy=False)
    python_state = random.getstate()
    set_bit_generator(np.random.MT19937(seed))
    random.seed(seed)
    try:
        yield
    finally:
        set_bit_generator(bit_generator)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def with_time_limit(env: Env, steps: int) -> Env:
    """Wrap an environment in a time limit that overrides any `TimeLimit` that it already has."""
    for wrapper in _time_limits(env):
        wrapper._max_episode_steps = max(wrapper._max_episode_steps, steps)
    return TimeLimit(env, steps)


def time_limit(env: Env) -> int | None:
    """Return the shortest limit of an environment's `TimeLimit` wrappers, or `None`."""
    return min((wrapper._max_episode_steps for wrapper in _time_limits(env)), default=None)


@contextmanager
def extended_time_limit(env: Env, steps: int) -> Iterator[None]:
    """Extend every `TimeLimit` of an environment by `steps`, within the block."""
    for wrapper in (wrappers := _time_limits(env)):
        wrapper._max_episode_steps += steps
    try:
        yield
    finally:
        for wrapper in wrappers:
            wrapper._max_episode_steps -= steps


def copy_env(env: Env) -> Env:
    """Deep-copy an environment.

    `deepcopy` rebuilds a MuJoCo or Box2D environment from its constructor's arguments, which loses
    later changes. So scalar attributes are then copied from the original.
    """
    copy = deepcopy(env)
    for name, value in vars(env.unwrapped).items():
        if isinstance(value, bool | int | float | str):
            vars(copy.unwrapped)[name] = value
    return copy


def with_endless_guard(env: Env, name: str) -> Env:
    """Wrap an environment in `RefuseEndless`, unless it has a `TimeLimit`.

    The wrapper allows `ENDLESS_STEPS` steps, or the environment's declared limit if that is longer.
    """
    if _time_limits(env):
        return env
    declared = [env.get_wrapper_attr(key) for key in _LIMIT_ATTRIBUTES if env.has_wrapper_attr(key)]
    declared.append(env.spec and env.spec.max_episode_steps)
    if ale := getattr(env.unwrapped, "ale", None):
        declared.append(ale.getInt("max_num_frames_per_episode"))
    limits = [int(steps) for steps in declared if isinstance(steps, Integral)]
    return RefuseEndless(env, name, max([ENDLESS_STEPS, *limits]))


def _time_limits(env: Env) -> list[Any]:
    return [layer for layer in wrappers_of(env) if isinstance(layer, TimeLimit)]
