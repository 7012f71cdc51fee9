"""Compute the bounding box of each object in a Montezuma room from the game's state."""

from typing import NamedTuple

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.rooms import Room

THINGS = ("player", "skull", "key", "torch", "gem", "door", "laser", "ladder", "rope", "belt")
PLAYER, SKULL, KEY, TORCH, GEM, DOOR, LASER, LADDER, ROPE, BELT = range(len(THINGS))


class Box(NamedTuple):
    """A thing's bounding box, in pixels. A laser gate that is off has a box, but is not drawn."""

    thing: int
    left: int
    top: int
    right: int
    bottom: int
    is_drawn: bool = True

    def gap(self, other: "Box") -> int:
        """The distance in pixels between two boxes, along the axis where it is larger."""
        across = max(self.left - other.right, other.left - self.right)
        return max(across, self.top - other.bottom, other.top - self.bottom, 0)


# Each box is paired with a mask of the bit of `ram.OBJECTS` that is set while the object is
# present. A mask of 0 means that the object is always present.
_FIXTURES = {
    "a1": [
        (1, Box(GEM, 24, 56, 31, 68)),
        (0, Box(LADDER, 72, 95, 88, 196)),
        *((0, Box(LASER, x, 54, x + 4, 92)) for x in (16, 36, 44, 112, 120, 140)),
    ],
    "a2": [
        (1, Box(KEY, 13, 99, 20, 114)),
        (8, Box(DOOR, 20, 54, 24, 92)),
        (4, Box(DOOR, 136, 54, 140, 92)),
        (0, Box(LADDER, 72, 96, 88, 135)),
        (0, Box(LADDER, 16, 139, 32, 180)),
        (0, Box(LADDER, 128, 139, 144, 180)),
        (0, Box(ROPE, 111, 96, 114, 135)),
        (0, Box(BELT, 60, 136, 100, 141)),
    ],
    "b3": [
        (1, Box(TORCH, 77, 54, 83, 67)),
        (8, Box(DOOR, 56, 135, 60, 171)),
        (4, Box(DOOR, 100, 135, 104, 171)),
        (0, Box(LADDER, 72, 173, 88, 197)),
        (0, Box(ROPE, 40, 97, 43, 122)),
        (0, Box(ROPE, 125, 96, 128, 147)),
        (0, Box(BELT, 60, 93, 100, 98)),
    ],
}


def boxes(room: Room, state: int) -> list[Box]:
    """List the boxes of everything in the room, with the player's first."""
    x, y, objects = (ram.read(state, address) for address in (ram.X, ram.Y, ram.OBJECTS))
    # The game's y increases upwards, and the screen's rows increase downwards.
    moving_boxes = [Box(PLAYER, x - 1, 308 - y, x + 7, 328 - y)]
    if room.skull_y is not None and objects & ram.SKULL_ALIVE:
        left, top = ram.read(state, ram.SKULL_X) + ram.SKULL_OFFSET, 314 - room.skull_y
        moving_boxes.append(Box(SKULL, left, top, left + 8, top + 13))
    is_lit = ram.read(state, ram.CLOCK) % ram.LASER_CYCLE >= ram.LASERS_ON
    return moving_boxes + [
        box._replace(is_drawn=is_lit or box.thing != LASER)
        for bit, box in _FIXTURES[room.name]
        if not bit or objects & bit
    ]
