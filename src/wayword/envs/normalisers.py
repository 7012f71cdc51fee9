"""Handle the normalising wrappers of Gymnasium and Stable-Baselines3 in a task's environment.

A user's reward function or predicate must receive the raw observations, and a trained policy must
receive observations that are normalised with the statistics from training.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from wayword.common.arrays import Arrays
from wayword.envs.protocol import Env
from wayword.envs.stacks import layers
from wayword.envs.transitions import copy_data

UNNORMALISED = "unnormalised_observations"
"""The key of `info` that holds a step's raw observation and raw next observation."""

_STATISTICS = "obs_rms", "ret_rms", "return_rms"
"""The attributes in which normalisers keep their running means and variances."""

_FIELDS = "mean", "var", "count"

_SWITCHES = "_update_running_mean", "training"
"""The flags that make a normaliser update its statistics, in Gymnasium and in `VecNormalize`."""


class RecordObservations(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Add a step's raw observations to `info[UNNORMALISED]`. It goes directly inside a normaliser.

    It is a wrapper rather than a hook on `step` (`rewards.stacks.StepHook`), because the audit
    deep-copies environments, and a copied MuJoCo or Box2D environment is rebuilt without its hooks.
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._observation = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = copy_data(observation)
        return observation, info

    def step(self, action: Any) -> Any:
        observation, *outcome, info = self.env.step(action)
        obs, self._observation = self._observation, copy_data(observation)
        return observation, *outcome, {**info, UNNORMALISED: (obs, self._observation)}


def wrappers_of(env: Any) -> list[Any]:
    """Return the wrappers of an environment from the outside in, without the base environment."""
    return layers(env)[:-1]


def unnormalised(obs: Any, action: Any, next_obs: Any, info: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return the arguments, with the raw `obs` and `next_obs` substituted if `info` has them."""
    if type(info) is dict and UNNORMALISED in info:
        obs, next_obs = info[UNNORMALISED]
    return obs, action, next_obs, info


def statistics_of(wrappers: Iterable[Any]) -> Arrays:
    """Return the running statistics of every normaliser in a list of wrappers."""
    return {
        f"{name}/{field}": np.array(getattr(moments, field))
        for name, moments in _running_moments(wrappers).items()
        for field in _FIELDS
    }


def restore_statistics(wrappers: Iterable[Any], saved: Arrays) -> None:
    """Load the result of `statistics_of` into the normalisers that have an entry in `saved`."""
    for name, moments in _running_moments(wrappers).items():
        if f"{name}/mean" in saved:
            for field in _FIELDS:
                setattr(moments, field, saved[f"{name}/{field}"].copy()[()])  # 0-d to scalar.


@contextmanager
def frozen_statistics(wrappers: Iterable[Any]) -> Iterator[None]:
    """Stop every normaliser in a list of wrappers from updating its statistics within the block."""
    normalisers = [vars(layer) for layer in wrappers if _running_moments([layer])]
    switches = [
        (attributes, key, attributes[key])
        for attributes in normalisers
        for key in _SWITCHES
        if key in attributes
    ]
    for attributes, key, _ in switches:
        attributes[key] = False
    try:
        yield
    finally:
        for attributes, key, value in switches:
            attributes[key] = value


def _running_moments(wrappers: Iterable[Any]) -> dict[str, Any]:
    statistics = [
        (name, vars(layer)[name])
        for layer in wrappers
        for name in _STATISTICS
        if name in vars(layer)
    ]
    return {
        f"normaliser/{number}/{name}/{key}": part
        for number, (name, moments) in enumerate(statistics)
        for key, part in (moments if isinstance(moments, dict) else {"": moments}).items()
    }
