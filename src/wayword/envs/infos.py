"""Keep the types of `info` values when a Gymnasium vector environment merges them into arrays.

Gymnasium takes each array's dtype from the first environment's value, so a later 0.5 can become 0.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from wayword.envs.transitions import Infos

Info = dict[Any, Any]


def preserve_info_types(envs: VectorEnv[Any, Any, Any]) -> None:
    """Patch a vector environment to promote an `info` array's dtype when a value needs it."""
    envs._add_info = partial(_add_info, envs.num_envs)  # type: ignore[method-assign]


def _add_info(size: int, merged: Info, info: Mapping[Any, Any], row: int) -> Info:
    for key, value in info.items():
        column, mask = merged.get(key), merged.get(f"_{key}")
        if isinstance(value, dict) and key != "final_obs" and not isinstance(column, np.ndarray):
            column = _add_info(size, column or {}, value, row)
        else:
            column = _widened(size, column, None if key == "final_obs" else value)
            column[row] = value
        mask = np.zeros(size, dtype=bool) if mask is None else mask
        mask[row] = True
        merged[key], merged[f"_{key}"] = column, mask
    return merged


def _widened(size: int, column: Any, value: Any) -> NDArray[Any]:
    """Return `column` with a dtype and shape that can also hold `value` without loss."""
    array = np.asarray(value) if isinstance(value, int | float | np.number | np.ndarray) else None
    if column is None:
        return np.full(size, None) if array is None else np.zeros((size, *array.shape), array.dtype)
    if isinstance(column, dict):
        column = Infos(column, size).rows()
    elif array is None and column.dtype == object and column.ndim == 1:
        return np.asarray(column)
    elif (
        array is not None
        and array.shape == column.shape[1:]
        and {array.dtype.kind, column.dtype.kind} <= set("biuf")  # Booleans, integers and floats.
    ):
        return np.asarray(column, np.promote_types(column.dtype, array.dtype))
    return np.fromiter(column, dtype=object, count=size)
