"""The three rooms of Montezuma's Revenge that Huang et al. (2023) use, and their eight actions."""

from dataclasses import dataclass

import numpy as np

from wayword.common.arrays import Ints
from wayword.envs.montezuma import ram

ACTIONS = ("noop", "fire", "up", "right", "left", "down", "rightfire", "leftfire")
"""The eight actions of the paper. `fire` jumps."""

NOOP, FIRE, UP, RIGHT, LEFT, DOWN, RIGHTFIRE, LEFTFIRE = range(len(ACTIONS))

ALE_ACTIONS = (0, 1, 2, 3, 4, 5, 11, 12)
"""The number of each of `ACTIONS` among the emulator's 18 actions."""

_WALK_PHASE = ram.mask([ram.CLOCK], 0x07)
"""The bits of the clock that animate the player and the skull."""

_TORCH_PHASE = ram.mask([ram.CLOCK], 0x08)
"""The bit of the clock that animates the torch."""


@dataclass(frozen=True)
class Room:
    """One room of the first level.

    Attributes:
        name: The paper's name for the room, in lower case.
        number: The game's number for the room.
        winning_score: A step that scores at least this many points wins the episode.
        player: The mask of a state's bytes that belong to the player and the room.
        hazard: The mask of the bytes that belong to the skull or the lasers.
        skull_y: The height at which the skull rolls, if the room has a skull.
        regions: Boxes `(x from, x to, y from, y to)` that cover the player's reachable positions.
    """

    name: str
    number: int
    winning_score: int
    player: int
    hazard: int
    skull_y: int | None
    regions: tuple[tuple[int, int, int, int], ...]

    def can_reach(self, x: float, y: float) -> bool:
        """Whether the player can reach a position."""
        return any(x0 <= x <= x1 and y0 <= y <= y1 for x0, x1, y0, y1 in self.regions)


ROOMS = {
    "a1": Room(
        name="a1",
        number=0,
        winning_score=1000,
        player=ram.mask(ram.PLAYER) | _WALK_PHASE,
        hazard=ram.mask([ram.LASER_TIMER]) | ram.mask([ram.CLOCK], 0x7F),
        skull_y=None,
        regions=((9, 153, 230, 255), (72, 82, 134, 235)),
    ),
    "a2": Room(
        name="a2",
        number=1,
        winning_score=300,
        player=ram.mask([*ram.PLAYER, *ram.SPRITES]) | _WALK_PHASE,
        hazard=ram.mask(ram.SKULL) | _WALK_PHASE,
        skull_y=148,
        regions=((5, 150, 143, 255),),
    ),
    "b3": Room(
        name="b3",
        number=5,
        winning_score=1000,
        player=ram.mask([*ram.PLAYER, *ram.SPRITES]) | _WALK_PHASE | _TORCH_PHASE,
        hazard=ram.mask(ram.SKULL) | _WALK_PHASE,
        skull_y=198,
        regions=((1, 153, 152, 255), (72, 82, 134, 157)),
    ),
}


def on_screen(x: Ints, y: Ints) -> tuple[Ints, Ints]:
    """Convert the player's position to the row and column of its centre on the screen."""
    return np.clip(318 - y, 0, 209), np.clip(x + 4, 0, 159)
