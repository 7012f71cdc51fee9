"""Draw any step of a room in colour, for a reward model that reads the screen of a cached game."""

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.emulator import Emulator
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import Room

Scene = int
"""All that is needed to draw a step: the state before it, with its action in the bits above."""

SCENE_BYTES = len(ram.ADDRESSES) + 1


def scene_of(state: int, action: int) -> Scene:
    """Pack a state and an action into a scene."""
    return state | action << ram.BITS


class Camera:
    """An emulator that is used only to draw scenes.

    A state leaves out what cannot affect play. So the score and the lives are drawn as at the
    start, and the belts' and lasers' stripes may be out of step with an unbroken game's.
    """

    def __init__(self, room: Room) -> None:
        self._emulator = Emulator(room)

    def __call__(self, scene: Scene) -> Bytes:
        """Draw the screen after a scene's step, `[210, 160, 3]`."""
        self._emulator.step_from(scene & ram.STATE, scene >> ram.BITS)
        screen: Bytes = self._emulator.ale.getScreenRGB()
        return screen
