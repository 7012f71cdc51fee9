"""Render any step of a Montezuma room in colour.

A game that is played from the transition cache has no screen, but some reward models need one.
"""

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.emulator import Emulator
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import Room

Scene = int
"""A step to draw: the packed state before the step in the low bits, and the action above them."""

SCENE_BYTES = len(ram.ADDRESSES) + 1


def scene_of(state: int, action: int) -> Scene:
    return state | action << ram.BITS


class Camera:
    """An emulator that is used only to draw scenes.

    A packed state omits whatever cannot affect play. So the score and the lives are always drawn
    with their initial values. The stripes of the conveyor belts and the lasers may also be at
    another point of their animation than in a continuously emulated game.
    """

    def __init__(self, room: Room) -> None:
        self._emulator = Emulator(room)

    def __call__(self, scene: Scene) -> Bytes:
        """Draw the screen after a scene's step, `[210, 160, 3]`."""
        self._emulator.step_from(scene & ram.STATE, scene >> ram.BITS)
        screen: Bytes = self._emulator.ale.getScreenRGB()
        return screen
