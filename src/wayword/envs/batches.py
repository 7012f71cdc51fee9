"""Recognise a user's vector environment (a *batch*), and find its spaces and its autoreset mode."""

from typing import Any

from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv

from wayword.common.errors import InputError, require
from wayword.envs.protocol import Spaces
from wayword.envs.stacks import VEC_ENV_CLASSES, is_a


def is_vec_env(env: Any) -> bool:
    """Return whether an object is a Stable-Baselines3 `VecEnv`, without importing torch."""
    return is_a(env, *VEC_ENV_CLASSES)


def is_batch(env: Any) -> bool:
    """Return whether an object is a `VecEnv` or a Gymnasium `VectorEnv`, such as EnvPool's."""
    return isinstance(env, VectorEnv) or is_vec_env(env)


def batch_spaces(batch: Any, name: str) -> Spaces:
    """Return the spaces of a single environment of the batch. `name` is used in errors."""
    prefix = "" if is_vec_env(batch) else "single_"
    found: list[Any] = []
    for attribute in f"{prefix}observation_space", f"{prefix}action_space":
        space = getattr(batch, attribute, None)
        require(
            isinstance(space, Space),
            f"{name}: the batch's {attribute} must be a Gymnasium space, not {space!r}",
        )
        found.append(space)
    observation_space, action_space = found
    return Spaces(observation_space, action_space, int(batch.num_envs))


def declared_autoreset_mode(batch: VectorEnv[Any, Any, Any]) -> Any:
    """Return the autoreset mode that a Gymnasium batch declares, or `None`."""
    # Prefer the attribute: several batches may share one `metadata` dictionary, which then holds
    # only the mode of the batch that was created last.
    return getattr(batch.unwrapped, "autoreset_mode", None) or batch.metadata.get("autoreset_mode")


def autoreset_mode(batch: VectorEnv[Any, Any, Any], name: str) -> AutoresetMode:
    """Return a Gymnasium batch's autoreset mode, or raise an `InputError` if it has none."""
    mode = declared_autoreset_mode(batch)
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise InputError(
            f"{name}: the batch's autoreset mode cannot be told (it is {mode!r}); set its "
            "metadata['autoreset_mode'] to NEXT_STEP, SAME_STEP or DISABLED of "
            "gymnasium.vector.AutoresetMode"
        ) from None
