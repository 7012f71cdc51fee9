"""Montezuma's Revenge on the Atari emulator, started in a chosen room.

A *state* is the bytes of RAM that affect play, packed into one integer (see `ram`).
"""

from collections.abc import Mapping
from importlib.metadata import version

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import ACTIONS, DOWN, LEFT, NOOP, UP, Room

FRAMES_PER_STEP = 4

Outcome = int
"""The result of a step: the next state, with the step's score in the higher bits."""

_LONGEST_WALK = 200
"""The step limit of the scripted walk into a room. It is reached only if the emulator changes."""


def emulator_version() -> str:
    """The version of ale-py, on which a cached transition depends."""
    return version("ale-py")


class Emulator:
    """One copy of the game, with sticky actions off.

    Attributes:
        ale: The interface of the Arcade Learning Environment.
        start: A snapshot of the emulator at the room's start.
        start_memory: The 128 bytes of RAM at the room's start.
        start_state: The state at the room's start.
        picture: The first screen in colour. It is kept, since restoring a snapshot draws nothing.
        grey: The first screen in grey.
    """

    def __init__(self, room: Room) -> None:
        # Importing ale-py is slow, and most commands do not need it.
        from ale_py import Action, ALEInterface, LoggerMode, roms

        self._codes = [getattr(Action, name.upper()) for name in ACTIONS]
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.room, self.ale = room, ALEInterface()
        self.ale.setInt("random_seed", 0)
        self.ale.setInt("frame_skip", FRAMES_PER_STEP)
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(str(roms.get_rom_path("montezuma_revenge")))
        self._enter_room()
        self._state_mask = room.player | room.hazard
        self.start = self.ale.cloneState()
        self.start_memory: Bytes = self.ale.getRAM()
        self._start_bytes = ram.pack(self.start_memory)
        self.start_state = self._start_bytes & self._state_mask
        self.picture: Bytes = self.ale.getScreenRGB()
        self.grey: Bytes = self.ale.getScreenGrayscale()

    def step(self, action: int) -> Outcome:
        """Play one step from the emulator's present state."""
        score, memory = int(self.ale.act(self._codes[action])), self.ale.getRAM()
        # Losing the last life plays a different tune. Record the usual tune instead, so that a
        # state never depends on the number of lives.
        if memory[ram.TUNE] == ram.GAME_OVER_TUNE:
            memory[ram.TUNE] = ram.DEATH_TUNE
        # Once the player has left the room, drop the bytes of the skull or the lasers, since they
        # depend on the exact frame of leaving.
        mask = self._state_mask if memory[ram.ROOM] == self.room.number else self.room.player
        return ram.pack(memory) & mask | score << ram.BITS

    def step_from(self, state: int, action: int, extra_ram: Mapping[int, int] = {}) -> Outcome:
        """Play one step from a packed state.

        `extra_ram` sets more bytes, by address. All other bytes are as at the room's start.
        """
        self.ale.restoreState(self.start)
        packed = state | self._start_bytes & ~self._state_mask
        values = packed.to_bytes(len(ram.ADDRESSES), "little")
        for address, value in zip(ram.ADDRESSES, values, strict=True):
            self.ale.setRAM(address, value)
        self._write(extra_ram)
        return self.step(action)

    def _enter_room(self) -> None:
        """Walk into the room, so that the game sets it up. Writing to RAM shortens the walk."""
        self.ale.reset_game()
        if self.room.name == "a2":  # The game starts in this room.
            return
        self._write({ram.X: 2})
        self._hold_action_until(LEFT, ram.ROOM, 0)
        if self.room.name == "b3":
            self._write({ram.X: 77})
            self._hold_action_until(DOWN, ram.ROOM, 10)
            # The torch cannot be picked up unless `ITEM_COUNT` is set too.
            self._write({ram.ROOM: 11, ram.INVENTORY: ram.KEY, ram.ITEM_COUNT: 1})
            self._write({ram.SPARE_LIVES: 5})  # A spider takes a life on the way down.
            self._hold_action_until(UP, ram.Y, 157)
        self.ale.act(self._codes[NOOP])

    def _write(self, values: Mapping[int, int]) -> None:
        for address, value in values.items():
            self.ale.setRAM(address, value)

    def _hold_action_until(self, action: int, address: int, value: int) -> None:
        for _ in range(_LONGEST_WALK):
            self.ale.act(self._codes[action])
            if self.ale.getRAM()[address] == value:
                return
        raise RuntimeError(f"ale-py {emulator_version()} does not reach room {self.room.name}")
