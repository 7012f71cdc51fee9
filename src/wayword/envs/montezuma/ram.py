"""The bytes of Montezuma's RAM that decide what happens next, packed into one integer.

That integer is a *state*. Python hashes, compares and masks an `int` faster than any other type.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# Addresses in RAM.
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

NOT_JUMPING = 255
"""A value of `JUMP`."""

SKULL_OFFSET = 32
"""Add this to `SKULL_X` to get the skull's position in the player's coordinates."""

PLAYER = (2, 3, 30, 31, 42, 43, 49, 52, 53, 54, 55, 56, 65, 66, 67, 69, 86, 87, 88, 100, 101, 103)
"""The addresses of the bytes that describe the player and the items.

The bytes at 30, 31 and 54 matter only in a rare collision.
"""

SPRITES = (22, 23, 26, 27, 28, 29)
"""Pointers to the sprites of items and doors. They affect play, since sprites collide."""

SKULL = (24, 25, 47, 51, 61, 62)
LASER_TIMER = 83

LASER_CYCLE, LASERS_ON = 128, 36
"""The lasers are on while `CLOCK % LASER_CYCLE >= LASERS_ON`."""

ADDRESSES = tuple(sorted({CLOCK, LASER_TIMER, *PLAYER, *SPRITES, *SKULL}))
"""The address of each byte of a state, from its lowest byte to its highest."""

COLUMN = {address: column for column, address in enumerate(ADDRESSES)}
BITS = 8 * len(ADDRESSES)
STATE = (1 << BITS) - 1

_INDEX = np.array(ADDRESSES)


def shift(address: int) -> int:
    """The position, in bits, of the byte with this address within a state."""
    return 8 * COLUMN[address]


def mask(addresses: Iterable[int], bits: int = 0xFF) -> int:
    """Return a mask of a state that selects `bits` in the byte at each of `addresses`."""
    return sum(bits << shift(address) for address in addresses)


DYING_BITS, ROOM_BITS = mask([DEATH_TIMER]), mask([ROOM])


def has_just_died(before: int, after: int) -> bool:
    """Return whether the player's death begins between two consecutive states."""
    return bool(after & DYING_BITS and not before & DYING_BITS)


def read(state: int, address: int) -> int:
    """Read the byte with this address from a state."""
    return state >> shift(address) & 0xFF


def pack(ram: Bytes) -> int:
    """Pack the relevant bytes of the 128 bytes of RAM into a state."""
    return int.from_bytes(ram[_INDEX].tobytes(), "little")


def unpack(states: Sequence[int], width: int = len(ADDRESSES)) -> Bytes:
    """Return the bytes of each state as `[len(states), width]`, in the order of `ADDRESSES`."""
    joined = b"".join([state.to_bytes(width, "little") for state in states])
    return np.frombuffer(joined, dtype=np.uint8).reshape(len(states), width)
