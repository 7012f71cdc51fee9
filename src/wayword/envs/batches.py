"""Tell a user's batch of environments from a single one, and find its spaces and its mode."""

from typing import Any

from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv

from wayword.common.errors import InputError, require
from wayword.envs.protocol import Spaces


def is_vec_env(thing: Any) -> bool:
    """Whether it is a Stable-Baselines3 `VecEnv`. Importing that class would load torch."""
    return any(kind.__name__ in ("VecEnv", "VecEnvProxy") for kind in type(thing).__mro__)


def is_batch(thing: Any) -> bool:
    """Whether it is a `VecEnv` or a Gymnasium `VectorEnv`, as EnvPool's batches are."""
    return isinstance(thing, VectorEnv) or is_vec_env(thing)


def batch_spaces(batch: Any, name: str) -> Spaces:
    """Those of one of its environments."""
    prefix = "" if is_vec_env(batch) else "single_"
    found = []
    for attribute in f"{prefix}observation_space", f"{prefix}action_space":
        found.append(space := getattr(batch, attribute, None))
        require(
            isinstance(space, Space),
            f"{name}: the batch's {attribute} must be a Gymnasium space, not {space!r}",
        )
    return Spaces(found[0], found[1], int(batch.num_envs))  # type: ignore[arg-type]


def stated_mode(batch: VectorEnv[Any, Any, Any]) -> Any:
    """What a Gymnasium batch gives as its autoreset mode, or `None`."""
    # Batches may share one `metadata`, which then has the mode of the last to be made.
    return getattr(batch.unwrapped, "autoreset_mode", None) or batch.metadata.get("autoreset_mode")


def autoreset_mode(batch: VectorEnv[Any, Any, Any], name: str) -> AutoresetMode:
    """When a Gymnasium batch resets an environment whose episode has ended."""
    mode = stated_mode(batch)
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise InputError(
            f"{name}: the batch's autoreset mode cannot be told (it is {mode!r}); set its "
            "metadata['autoreset_mode'] to NEXT_STEP, SAME_STEP or DISABLED of "
            "gymnasium.vector.AutoresetMode"
        ) from None
