"""The observations of a room: a vector of features of the state, or a stack of grey frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from wayword.common.arrays import Ints
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.episode import LIVES
from wayword.envs.montezuma.frames import FRAME_SIZE
from wayword.envs.montezuma.ram import COLUMN, Bytes
from wayword.envs.montezuma.rooms import ACTIONS, Room
from wayword.envs.protocol import ObsType

STACKED_FRAMES = 4

Features = NDArray[np.float32]

_BYTE = np.arange(256)


def _fourier_features(periods: Sequence[int]) -> Features:
    """Return a `[256, 2 * len(periods)]` table of sines and cosines, indexed by a byte's value."""
    angle = 2 * np.pi * _BYTE[:, None] / np.array(periods)
    return np.hstack([np.sin(angle), np.cos(angle)]).astype(np.float32)


def _columns(*columns: NDArray[Any]) -> Features:
    return np.column_stack(columns).astype(np.float32)


_POSITION_TABLE = _fourier_features([320, 160, 80, 40, 20])
_SKULL_GAP_TABLE = _fourier_features([256, 64, 32])
_IS_JUMPING = _BYTE != ram.NOT_JUMPING
# For each address in RAM, a table of the features for each of the byte's 256 values.
_TABLES = {
    ram.X: _POSITION_TABLE,
    ram.Y: _POSITION_TABLE,
    ram.INVENTORY: _columns(_BYTE & ram.KEY > 0),
    ram.MODE: _columns(_BYTE == ram.FALLING),
    ram.JUMP: _columns(_IS_JUMPING, np.where(_IS_JUMPING, _BYTE / 20, 0)),
    ram.FALL: _columns(np.minimum(_BYTE / 16, 1)),
    ram.FACING: _columns(*(_BYTE >> bit & 1 for bit in range(2, 8))),
    ram.OBJECTS: _columns(*(_BYTE >> bit & 1 for bit in range(4))),
}
_LASERS_ARE_OFF = _BYTE % ram.LASER_CYCLE < ram.LASERS_ON
_LASERS = np.hstack([_fourier_features([128, 64, 32]), _columns(_LASERS_ARE_OFF)])
_ACTIONS = np.eye(len(ACTIONS), dtype=np.float32)

PLACE_FEATURES = 2 * _POSITION_TABLE.shape[1] + 1
"""The number of leading features that say where the player is, and whether it has the key."""

FEATURES = sum(table.shape[1] for table in (*_TABLES.values(), _LASERS, _ACTIONS)) + 1
"""The length of the feature vector. Its last feature is the number of lives."""


def observation_space(obs: ObsType) -> Box:
    if obs == "pixels":
        return Box(0, 255, (STACKED_FRAMES, FRAME_SIZE, FRAME_SIZE), np.uint8)
    return Box(-1, 1, (FEATURES,), np.float32)


def state_features(room: Room, states: Bytes, lives: Ints, action: Ints) -> Features:
    """Return features of shape `[batch, FEATURES]`, each from -1 to 1.

    They describe the player, the skull or the lasers, the last action and the lives.
    """
    parts: list[NDArray[Any]] = [
        table.take(states[:, COLUMN[byte]], axis=0) for byte, table in _TABLES.items()
    ]
    if room.skull_y is None:
        parts.append(_LASERS.take(states[:, COLUMN[ram.CLOCK]], axis=0))
    else:
        # The subtraction wraps modulo 256, which is harmless: each Fourier period divides 256.
        gap = states[:, COLUMN[ram.SKULL_X]] + ram.SKULL_OFFSET - states[:, COLUMN[ram.X]]
        direction = states[:, COLUMN[ram.SKULL_DIRECTION], None] / 4 - 1
        is_alive = states[:, COLUMN[ram.OBJECTS], None] & ram.SKULL_ALIVE > 0
        parts += [_SKULL_GAP_TABLE.take(gap, axis=0) * is_alive, direction * is_alive]
    parts += [_ACTIONS.take(action, axis=0), lives[:, None] / LIVES]
    return np.concatenate(parts, axis=1, dtype=np.float32)
