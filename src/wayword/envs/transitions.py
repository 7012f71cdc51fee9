"""One step of a batch of environments, in the form that every reward receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import InputError, join_first

Rows = Any
"""One item for each environment: a list, or an array whose first axis is the batch."""


class Infos:
    """The `info` of `size` environments, which can be read by key or by environment.

    `infos` is either one dictionary for each environment, or Gymnasium's dictionary of arrays.
    """

    def __init__(self, infos: Sequence[Mapping[str, Any]] | Mapping[str, Any], size: int) -> None:
        self._infos, self._size = infos, size

    def keys(self) -> set[str]:
        """Return the keys that are in at least one environment's `info`."""
        if isinstance(self._infos, Mapping):
            return set(self._infos) - _mask_keys(self._infos)
        return set().union(*self._infos)

    def column(self, key: str) -> NDArray[Any]:
        """Return a key's values as one array, with zeros for environments that lack the key."""
        if isinstance(self._infos, Mapping):
            if key in self._infos:
                return np.asarray(self._infos[key])
        elif present := [info[key] for info in self._infos if key in info]:
            if len(present) == self._size:
                return np.array(present)
            return np.array([info.get(key, np.zeros_like(present[0])) for info in self._infos])
        keys = join_first(sorted(map(str, self.keys())), 20)
        raise InputError(f"the environment's info has no {key!r}; it has: {keys}")

    def values(self, key: str) -> Rows:
        """Return a key's value in each environment, without converting them to a common type.

        At least one environment must have the key.
        """
        if isinstance(self._infos, Mapping) and not isinstance(self._infos[key], dict):
            return self._infos[key]
        return [info.get(key) for info in self.rows()]

    def rows(self) -> Sequence[Mapping[str, Any]]:
        """Return one `info` dictionary for each environment."""
        return _rows(self._infos, self._size) if isinstance(self._infos, Mapping) else self._infos


@dataclass(slots=True)
class Transitions:
    """One step of `B` environments. At an episode's end it holds the final observation and `info`.

    Attributes:
        observation: The observations before the step.
        action: The actions that the environments received.
        next_observation: The observations after the step.
        reward: `[B]`: the environments' rewards, without shaping.
        terminated: `[B]`: whether each episode reached a terminal state.
        truncated: `[B]`: whether each episode was truncated.
        info: The `info` that the step returned.
        frames: The frames rendered after the step, if the reward needs them.
        resetting: `[B]`: whether this step only reset the environment, as in Gymnasium's next-step
            autoreset mode. It may be `None` if no environment was reset.
    """

    observation: Rows
    action: Rows
    next_observation: Rows
    reward: Floats
    terminated: Bools
    truncated: Bools
    info: Infos
    frames: Rows = None
    resetting: Bools | None = None

    @classmethod
    def single(
        cls, observation: Any, action: Any, step: Sequence[Any], frame: Any
    ) -> "Transitions":
        """Make a batch of one from the result of a Gymnasium environment's `step`."""
        next_obs, reward, terminated, truncated, info = scalar_step(step)
        return cls(
            [observation],
            [action],
            [next_obs],
            np.array([reward]),
            np.array([terminated], dtype=bool),
            np.array([truncated], dtype=bool),
            Infos([info], 1),
            None if frame is None else [frame],
        )


def scalar_step(step: Sequence[Any]) -> tuple[Any, float, bool, bool, Any]:
    """Convert the reward and the two flags of a step's result to Python scalars."""
    obs, reward, terminated, truncated, info = step
    if not isinstance(info, dict | Mapping):
        raise TypeError(f"its info is {type(info).__name__}, and not a dictionary")
    if not isinstance(reward, float | int):
        if (array := np.asarray(reward)).size != 1:
            raise TypeError(f"its reward has the shape {array.shape}, and is not one number")
        reward = array.item()
    return obs, float(reward), bool(terminated), bool(truncated), info


def copy_data(data: Any) -> Any:
    """Copy an observation, an action or an `info`, which an environment may later overwrite."""
    if isinstance(data, np.ndarray):
        return data.copy()
    if isinstance(data, dict):
        return {key: copy_data(part) for key, part in data.items()}
    if type(data) in (tuple, list):
        return type(data)(map(copy_data, data))
    return data


def split_rows(batched_space: Space[Any], batch: Any) -> Rows:
    """Split a vector environment's observations or actions into one item for each environment."""
    if isinstance(batch, dict) and all(isinstance(part, np.ndarray) for part in batch.values()):
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    return batch if isinstance(batch, np.ndarray) else list(iterate(batched_space, batch))


def _mask_keys(infos: Mapping[str, Any]) -> set[str]:
    return {f"_{key}" for key in infos}


def _rows(infos: Mapping[str, Any], size: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(size)]
    masks = _mask_keys(infos)
    for key, values in infos.items():
        if key not in masks:
            column = _rows(values, size) if isinstance(values, dict) else values
            mask = infos[f"_{key}"].tolist() if f"_{key}" in infos else [True] * size
            for row, value, is_present in zip(rows, column, mask, strict=False):
                if is_present:
                    row[key] = value
    return rows
