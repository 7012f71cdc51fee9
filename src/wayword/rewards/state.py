"""Save and load a reward's learned state, so that a resumed run matches an uninterrupted one."""

import io
import json
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from wayword.common.arrays import Arrays
from wayword.common.errors import require


@runtime_checkable
class Stateful(Protocol):
    """A reward with a state that outlives an episode, such as counts of visits or a running mean.

    State that `reset()` clears need not be saved, since a resumed run replays its unfinished
    episodes.
    """

    def save_state(self) -> Mapping[str, Any]:
        """Return the learned state by name, as numeric NumPy arrays or as JSON values."""

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Replace the learned state by a result of `save_state`."""


def pack_state(state: Mapping[str, Any], owner: str) -> Arrays:
    """Serialise each value of a user's state to an array of bytes, for a checkpoint."""
    require(isinstance(state, Mapping), f"{owner}: save_state must return a dictionary")
    arrays = {}
    for key, value in state.items():
        stream = io.BytesIO()
        try:
            if isinstance(value, np.ndarray | np.generic):
                np.save(stream, value, allow_pickle=False)
                round_trips = True
            else:
                stream.write(text := json.dumps(value).encode())
                round_trips = json.loads(text) == value
        except (TypeError, ValueError):
            round_trips = False
        require(
            round_trips and isinstance(key, str),
            f"{owner}: save_state()[{key!r}] would change when it is reloaded; give NumPy arrays "
            "of numbers or JSON values, with lists instead of tuples and strings as keys",
        )
        arrays[key] = np.frombuffer(stream.getvalue(), np.uint8)
    return arrays


def unpack_state(arrays: Arrays, prefix: str) -> dict[str, Any]:
    """Deserialise the result of `pack_state`, from the arrays whose names start with `prefix`."""
    state = {}
    for key, array in arrays.items():
        if key.startswith(prefix):
            content = array.tobytes()
            is_array = content.startswith(np.lib.format.MAGIC_PREFIX)
            value = np.load(io.BytesIO(content))[()] if is_array else json.loads(content)
            state[key.removeprefix(prefix)] = value
    return state
