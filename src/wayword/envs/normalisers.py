"""Gymnasium's and Stable-Baselines3's normalisers, where a task's environment has one.

A user's function must be shown what the environment gave, and a trained policy must be given
observations that are normalised as they were in training.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import NormalizeObservation

from wayword.common.arrays import Arrays
from wayword.envs.protocol import Env
from wayword.envs.transitions import kept

UNNORMALISED = "unnormalised_observations"
"""The key of `info` that holds a step's two observations as they were beneath the normaliser."""

_STATISTICS = "obs_rms", "ret_rms", "return_rms"
"""The attributes in which normalisers keep their running means and variances."""

_FIELDS = "mean", "var", "count"

_SWITCHES = "_update_running_mean", "training"
"""The attributes that tell Gymnasium's normalisers and `VecNormalize` whether to learn."""


class RecordObservations(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """It adds `info[UNNORMALISED]` to each step."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._observation = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Keep the first observation."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = kept(observation)
        return observation, info

    def step(self, action: Any) -> Any:
        """Step the environment, and report its observations before and after."""
        observation, *outcome, info = self.env.step(action)
        before, self._observation = self._observation, kept(observation)
        return observation, *outcome, {**info, UNNORMALISED: (before, self._observation)}


def wrappers_of(env: Any) -> list[Any]:
    """The wrappers of one environment, from the outside in."""
    return [env, *wrappers_of(env.env)] if isinstance(env, gym.Wrapper) else []


def observation_normaliser(env: Env) -> Any:
    """An environment's innermost `NormalizeObservation`, or `None`."""
    found = [layer for layer in wrappers_of(env) if isinstance(layer, NormalizeObservation)]
    return found[-1] if found else None


def unnormalised(before: Any, action: Any, after: Any, info: Mapping[str, Any]) -> tuple[Any, ...]:
    """The four arguments of a user's function, with the environment's own observations."""
    if type(info) is dict and UNNORMALISED in info:
        before, after = info[UNNORMALISED]
    return before, action, after, info


def statistics_of(layers: Iterable[Any]) -> Arrays:
    """What the normalisers among some wrappers have learned."""
    return {
        f"{name}/{field}": np.array(getattr(moments, field))
        for name, moments in _running_moments(layers).items()
        for field in _FIELDS
    }


def restore_statistics(layers: Iterable[Any], saved: Arrays) -> None:
    """Undo `statistics_of`, for each normaliser that it found."""
    for name, moments in _running_moments(layers).items():
        for field in _FIELDS if f"{name}/mean" in saved else ():
            setattr(moments, field, saved[f"{name}/{field}"].copy()[()])


@contextmanager
def frozen_statistics(layers: Iterable[Any]) -> Iterator[None]:
    """Within the block, the normalisers among some wrappers learn nothing."""
    normalisers = [vars(layer) for layer in layers if _running_moments([layer])]
    switches = [(each, key, each[key]) for each in normalisers for key in _SWITCHES if key in each]
    for attributes, key, _ in switches:
        attributes[key] = False
    try:
        yield
    finally:
        for attributes, key, value in switches:
            attributes[key] = value


def _running_moments(layers: Iterable[Any]) -> dict[str, Any]:
    held = [
        (name, vars(layer)[name]) for layer in layers for name in _STATISTICS if name in vars(layer)
    ]
    return {
        f"normaliser/{number}/{name}/{key}": part
        for number, (name, moments) in enumerate(held)
        for key, part in (moments if isinstance(moments, dict) else {"": moments}).items()
    }
