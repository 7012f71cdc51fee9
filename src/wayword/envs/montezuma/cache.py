"""Cache the transitions of a room, so that the emulator seldom has to run.

Sticky actions are applied outside the emulator, so the next state depends only on the state and the
action. Each room has a hazard, the skull or the lasers, which multiplies the number of states.
While the hazard cannot reach the player, the two are cached separately, so that an emulated step of
the player serves for every phase of the hazard.
"""

from collections.abc import Sequence

from wayword.common.errors import warn
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.cache_file import CacheFile
from wayword.envs.montezuma.emulator import Emulator, Outcome
from wayword.envs.montezuma.ram import DYING_BITS, ROOM_BITS
from wayword.envs.montezuma.rooms import Room
from wayword.envs.protocol import CACHE_MEGABYTES

CHECKED_SHARE = 0.005
"""The share of steps that are checked, by playing them again on the emulator."""

_BYTES_PER_ENTRY = 200

# From its lowest bits up, a key holds a part of a state, a tag that says which part, and the cause
# of that part's next state, such as the action.
_WHOLE, _PLAYER, _HAZARD = (tag << ram.BITS for tag in (0, 1, 2))
_CAUSE = ram.BITS + 2

_MODE, _FROZEN = ram.mask([ram.MODE]), ram.mask([ram.MODE], ram.FROZEN)
_SKULL_ALIVE = ram.mask([ram.OBJECTS], ram.SKULL_ALIVE)
_X, _Y, _SKULL_X = map(ram.shift, (ram.X, ram.Y, ram.SKULL_X))

_REACH, _BELOW, _ABOVE = 15, 22, 24
"""How near the skull, in pixels, the player must be for the two to meet within a step."""

_NEAR_GATES = frozenset([*range(56), *range(97, 256)])
"""Even while the lasers are off, a jump there can reset their timer."""


class TransitionCache:
    """The transitions of one room, shared between runs through a file.

    Attributes:
        is_dropped: Whether a check has failed, after which nothing is cached.
        steps: The number of steps that have been looked up.
        misses: The number of lookups that the emulator had to play.
        checked: The number of steps that were compared with the emulator.
    """

    def __init__(self, emulator: Emulator, megabytes: float = CACHE_MEGABYTES) -> None:
        self._emulator, self.room = emulator, emulator.room
        self._capacity = int(megabytes * 1e6 / _BYTES_PER_ENTRY)
        self._file = CacheFile(self.room)
        self._table = self._file.read(self._capacity)
        self._saved = len(self._table)
        self.is_dropped, self.steps, self.misses, self.checked = False, 0, 0, 0

    def __len__(self) -> int:
        return len(self._table)

    def step(self, state: int, action: int) -> Outcome:
        """Return the outcome of an action in a state, and emulate it only if it is not cached."""
        self.steps += 1
        room, table = self.room, self._table
        if _may_collide(room, state):
            key = state | _WHOLE | action << _CAUSE
            if (outcome := table.get(key)) is None:
                outcome = self._emulate(state, action)
                self._remember(key, outcome)
            return outcome
        key = state & room.player | _PLAYER | action << _CAUSE
        player = table.get(key)
        if (
            player is not None
            and (hazard := table.get(_hazard_key(room, state, player))) is not None
        ):
            return player | hazard
        outcome = self._emulate(state, action)
        player = outcome & (room.player | ~ram.STATE)
        self._remember(key, player)
        self._remember(_hazard_key(room, state, player), outcome & room.hazard)
        return outcome

    def count_step(self, is_miss: bool) -> None:
        """Count a step that the frame cache served, so that such steps are checked as often."""
        self.steps += 1
        self.misses += is_miss

    def spot_check(self, actions: Sequence[int], outcomes: Sequence[Outcome]) -> None:
        """If a check is due, play a whole game again from the start, and compare every step.

        A single step would not do: it is set up from a state, and so cannot show that states
        leave out a byte that matters.
        """
        if self.is_dropped or self.checked > CHECKED_SHARE * self.steps:
            return
        self.checked += len(actions)
        self._emulator.ale.restoreState(self._emulator.start)
        for step, (action, outcome) in enumerate(zip(actions, outcomes, strict=True)):
            if self._emulator.step(action) != outcome:
                self._drop(step)
                return

    def save(self) -> None:
        """Add the new transitions to the file."""
        if len(self._table) > self._saved:
            self._file.merge(self._table, self._capacity)
            self._saved = len(self._table)

    def _emulate(self, state: int, action: int) -> Outcome:
        self.misses += 1
        return self._emulator.step_from(state, action)

    def _remember(self, key: int, value: int) -> None:
        if len(self._table) < self._capacity:
            self._table[key] = value

    def _drop(self, step: int) -> None:
        self._table.clear()
        self._file.delete()
        self.is_dropped, self._capacity = True, 0
        warn(
            f"THE TRANSITION CACHE OF ROOM {self.room.name.upper()} DISAGREES WITH THE EMULATOR, "
            f"at step {step + 1} of a checked game. It is deleted, and the emulator plays from "
            "here on. Earlier steps may have been wrong: `shape train` starts over by itself, and "
            "any other work should be repeated. Please report this"
        )


def _may_collide(room: Room, state: int) -> bool:
    """Whether the hazard could touch the player in this step."""
    if state & DYING_BITS:
        return False
    if room.skull_y is None:
        return state >> _X & 0xFF in _NEAR_GATES
    if not state & _SKULL_ALIVE:
        return False
    across = (state >> _X & 0xFF) - (state >> _SKULL_X & 0xFF) - ram.SKULL_OFFSET
    return -_REACH <= across <= _REACH and -_BELOW <= (state >> _Y & 0xFF) - room.skull_y <= _ABOVE


def _hazard_key(room: Room, state: int, player: Outcome) -> int:
    """The hazard's state, with the parts of the player's outcome that affect the hazard."""
    if state & DYING_BITS:
        cause = 1  # The skull stands still while the player dies.
    elif state & _MODE == _FROZEN:
        # The skull rolls on after an item is taken, and starts over after a death.
        cause = player & ram.STATE
    else:
        frozen = player & (_MODE | DYING_BITS) if player & _MODE == _FROZEN else 0
        cause = frozen | player & ROOM_BITS
    return state & (room.hazard | _SKULL_ALIVE) | _HAZARD | cause << _CAUSE
