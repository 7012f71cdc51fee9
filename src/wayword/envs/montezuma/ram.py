"""The bytes of the game's RAM that decide what happens next, packed into one integer.

A state is an `int` so that it hashes, compares and splits with a mask at Python's best speed.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

CLOCK = 0
MODE = 2
ROOM = 3
SCORE = 19, 20, 21  # Two decimal digits in each byte.
X = 42
Y = 43
SKULL_X = 47
SKULL_DIRECTION = 51
FACING = 52
DEATH_TIMER = 55
SPARE_LIVES = 58
INVENTORY = 65
OBJECTS = 66
JUMP = 86
FALL = 88
TUNE = 100
ITEM_COUNT = 101

UPRIGHT, FROZEN, FALLING = 4, 6, 7
"""Values of `MODE`. The game freezes for a death, and for one step when an item is taken."""

DEATH_TUNE, GAME_OVER_TUNE = 2, 5

KEY = 2
"""A bit of `INVENTORY`."""

SKULL_ALIVE = 2
"""A bit of `OBJECTS`. A skull that kills the player is gone for the rest of the game."""

SKULL_OFFSET = 32
"""Add this to `SKULL_X` for the player's coordinates."""

PLAYER = (2, 3, 30, 31, 42, 43, 49, 52, 53, 54, 55, 56, 65, 66, 67, 69, 86, 87, 88, 100, 101, 103)
"""The player, and what is left in the room. Bytes 30, 31 and 54 decide only a rare graze."""

SPRITES = (22, 23, 26, 27, 28, 29)
"""Pointers to the pictures of items and doors. Collisions are between pictures."""

SKULL = (24, 25, 47, 51, 61, 62)
LASER_TIMER = 83

LASER_CYCLE, LASERS_ON = 128, 36
"""The lasers are lit from this tick of `CLOCK` to the end of each cycle."""

ADDRESSES = tuple(sorted({CLOCK, LASER_TIMER, *PLAYER, *SPRITES, *SKULL}))
"""The bytes of a state, lowest first."""

COLUMN = {address: column for column, address in enumerate(ADDRESSES)}
BITS = 8 * len(ADDRESSES)
STATE = (1 << BITS) - 1

_INDEX = np.array(ADDRESSES)


def shift(address: int) -> int:
    """Where a byte lies in a state."""
    return 8 * COLUMN[address]


def mask(addresses: Iterable[int], bits: int = 0xFF) -> int:
    """The mask that keeps these bits of each of these bytes."""
    return sum(bits << shift(address) for address in addresses)


DYING_BITS, ROOM_BITS = mask([DEATH_TIMER]), mask([ROOM])


def read(state: int, address: int) -> int:
    """One byte of a state."""
    return state >> shift(address) & 0xFF


def pack(ram: Bytes) -> int:
    """The state in 128 bytes of RAM."""
    return int.from_bytes(ram[_INDEX].tobytes(), "little")


def unpack(states: Sequence[int], width: int = len(ADDRESSES)) -> Bytes:
    """`[states, width]`: the bytes of each, in the order of `ADDRESSES`."""
    joined = b"".join([state.to_bytes(width, "little") for state in states])
    return np.frombuffer(joined, dtype=np.uint8).reshape(len(states), width)
