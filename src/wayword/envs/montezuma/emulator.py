"""The real game, set at the start of one room."""

from collections.abc import Mapping
from importlib.metadata import version

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import ACTIONS, DOWN, LEFT, NOOP, UP, Room

FRAMES_PER_STEP = 4

Outcome = int
"""The next state, with the step's score in the bits above it."""

_LONGEST_WALK = 200


def emulator_version() -> str:
    """What a stored transition depends on, besides the room."""
    return version("ale-py")


class Emulator:
    """One copy of the game, with sticky actions off.

    Attributes:
        ale: The emulator itself.
        start: Its snapshot at the room's start.
        start_memory: Its 128 bytes of RAM at the room's start.
        start_state: The state at the room's start.
        picture: The screen there, in colour. A restore does not redraw the screen.
        grey: The same in grey.
    """

    def __init__(self, room: Room) -> None:
        from ale_py import Action, ALEInterface, LoggerMode, roms  # Other commands need not wait.

        self._codes = [getattr(Action, name.upper()) for name in ACTIONS]
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.room, self.ale = room, ALEInterface()
        self.ale.setInt("random_seed", 0)
        self.ale.setInt("frame_skip", FRAMES_PER_STEP)
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(str(roms.get_rom_path("montezuma_revenge")))
        self._enter_room()
        self._kept = room.player | room.hazard
        self.start = self.ale.cloneState()
        self.start_memory: Bytes = self.ale.getRAM()
        self._start_bytes = ram.pack(self.start_memory)
        self.start_state = self._start_bytes & self._kept
        self.picture: Bytes = self.ale.getScreenRGB()
        self.grey: Bytes = self.ale.getScreenGrayscale()

    def step(self, action: int) -> Outcome:
        """Play on from wherever the game now is."""
        score, memory = int(self.ale.act(self._codes[action])), self.ale.getRAM()
        # The one way in which the count of lives shows in a state.
        if memory[ram.TUNE] == ram.GAME_OVER_TUNE:
            memory[ram.TUNE] = ram.DEATH_TUNE
        # In the next room, the hazard's bytes depend on the very frame at which the player left.
        kept = self._kept if memory[ram.ROOM] == self.room.number else self.room.player
        return ram.pack(memory) & kept | score << ram.BITS

    def step_from(self, state: int, action: int, others: Mapping[int, int] = {}) -> Outcome:
        """Play one step from a state.

        Args:
            state: The bytes that decide play.
            action: The action to hold for the step.
            others: Values for further bytes of RAM, by address. The rest are as at the start.
        """
        self.ale.restoreState(self.start)
        whole = state | self._start_bytes & ~self._kept
        for address, value in zip(
            ram.ADDRESSES, whole.to_bytes(len(ram.ADDRESSES), "little"), strict=True
        ):
            self.ale.setRAM(address, value)
        self._write(others)
        return self.step(action)

    def _enter_room(self) -> None:
        """Walk in, so that the game itself lays out the room. A few writes make the walk short."""
        self.ale.reset_game()
        if self.room.name == "a2":
            return
        self._write({ram.X: 2})
        self._hold(LEFT, ram.ROOM, 0)
        if self.room.name == "b3":
            self._write({ram.X: 77})
            self._hold(DOWN, ram.ROOM, 10)
            # Without the count of items, the torch silently cannot be taken.
            self._write({ram.ROOM: 11, ram.INVENTORY: ram.KEY, ram.ITEM_COUNT: 1})
            self._write({ram.SPARE_LIVES: 5})  # A spider takes one on the way down.
            self._hold(UP, ram.Y, 157)
        self.ale.act(self._codes[NOOP])

    def _write(self, values: Mapping[int, int]) -> None:
        for address, value in values.items():
            self.ale.setRAM(address, value)

    def _hold(self, action: int, address: int, until: int) -> None:
        for _ in range(_LONGEST_WALK):
            self.ale.act(self._codes[action])
            if self.ale.getRAM()[address] == until:
                return
        raise RuntimeError(f"ale-py {emulator_version()} does not reach room {self.room.name}")
