"""Cache the transitions of a room, so that the emulator seldom has to run.

Sticky actions are applied outside the emulator, so the next state depends only on the state and the
action. A state is the relevant bytes of the game's RAM, packed into an integer (see `ram`).

Each room has a moving *hazard* (the skull or the lasers), which multiplies the number of states.
While the hazard cannot reach the player, the player's bytes and the hazard's bytes are cached
separately. One emulated step of the player can then be reused wherever the hazard is.
"""

from collections.abc import Sequence

from wayword.common.errors import warn
from wayword.envs.montezuma import ram
from wayword.envs.montezuma.cache_file import CacheFile
from wayword.envs.montezuma.emulator import Emulator, Outcome
from wayword.envs.montezuma.ram import DYING_BITS, ROOM_BITS
from wayword.envs.montezuma.rooms import Room
from wayword.envs.protocol import CACHE_MEGABYTES

CHECKED_FRACTION = 0.005
"""The fraction of steps that are replayed on the emulator to verify the cache."""

_BYTES_PER_ENTRY = 200

# A cache key has three fields, from the lowest bits up:
# 1. the bytes of the whole state, of the player only, or of the hazard only;
# 2. a tag that says which of those three it is;
# 3. the cause: whatever else determines the next value of those bytes, such as the action.
_WHOLE_STATE_TAG, _PLAYER_TAG, _HAZARD_TAG = (tag << ram.BITS for tag in (0, 1, 2))
_CAUSE_SHIFT = ram.BITS + 2

_MODE, _FROZEN = ram.mask([ram.MODE]), ram.mask([ram.MODE], ram.FROZEN)
_SKULL_ALIVE = ram.mask([ram.OBJECTS], ram.SKULL_ALIVE)
_X_SHIFT, _Y_SHIFT, _SKULL_X_SHIFT = map(ram.shift, (ram.X, ram.Y, ram.SKULL_X))

_REACH, _BELOW, _ABOVE = 15, 22, 24
"""The skull can hit a player who is within this many pixels beside, below or above it."""

_NEAR_GATES = frozenset([*range(56), *range(97, 256)])
"""The x positions near the laser gates. A jump there can reset the lasers' timer, even while the
lasers are off."""


class TransitionCache:
    """The transitions of one room, shared between runs through a file.

    Attributes:
        is_dropped: Whether the cache has disagreed with the emulator. Nothing is cached after that.
        steps: The number of steps that have been looked up.
        misses: The number of lookups that the emulator had to play.
        checked: The number of steps that were compared with the emulator.
    """

    def __init__(self, emulator: Emulator, megabytes: float = CACHE_MEGABYTES) -> None:
        self._emulator, self.room = emulator, emulator.room
        self._capacity = int(megabytes * 1e6 / _BYTES_PER_ENTRY)
        self._file = CacheFile(self.room)
        self._table = self._file.read(self._capacity)
        self._saved_entries = len(self._table)
        self.is_dropped = False
        self.steps = self.misses = self.checked = 0

    def __len__(self) -> int:
        return len(self._table)

    def step(self, state: int, action: int) -> Outcome:
        """Return the outcome of an action in a state, and emulate it only if it is not cached."""
        self.steps += 1
        room, table = self.room, self._table
        if _may_collide(room, state):
            key = state | _WHOLE_STATE_TAG | action << _CAUSE_SHIFT
            if (outcome := table.get(key)) is None:
                outcome = self._emulate(state, action)
                self._remember(key, outcome)
            return outcome
        key = state & room.player | _PLAYER_TAG | action << _CAUSE_SHIFT
        player = table.get(key)
        hazard = None if player is None else table.get(_hazard_key(room, state, player))
        if player is not None and hazard is not None:
            return player | hazard
        outcome = self._emulate(state, action)
        player = outcome & (room.player | ~ram.STATE)  # The bits above the state hold the score.
        self._remember(key, player)
        self._remember(_hazard_key(room, state, player), outcome & room.hazard)
        return outcome

    def count_step(self, is_miss: bool) -> None:
        """Count a step that was looked up in `FrameCache`, so that `spot_check` covers it too."""
        self.steps += 1
        self.misses += is_miss

    def spot_check(self, actions: Sequence[int], outcomes: Sequence[Outcome]) -> None:
        """Replay an episode on the emulator, and discard the cache if any outcome differs.

        The episode is skipped if more than `CHECKED_FRACTION` of all steps have been checked
        already. Otherwise it is replayed from its start, because replaying one step from a packed
        state could not reveal that the packing omits a byte that affects play.
        """
        if self.is_dropped or self.checked > CHECKED_FRACTION * self.steps:
            return
        self.checked += len(actions)
        self._emulator.ale.restoreState(self._emulator.start)
        for step, (action, outcome) in enumerate(zip(actions, outcomes, strict=True)):
            if self._emulator.step(action) != outcome:
                self._drop(step)
                return

    def save(self) -> None:
        """Add the new transitions to the file."""
        if len(self._table) > self._saved_entries:
            self._file.merge(self._table, self._capacity)
            self._saved_entries = len(self._table)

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
    x = state >> _X_SHIFT & 0xFF
    if room.skull_y is None:
        return x in _NEAR_GATES
    if not state & _SKULL_ALIVE:
        return False
    x_gap = x - (state >> _SKULL_X_SHIFT & 0xFF) - ram.SKULL_OFFSET
    y_gap = (state >> _Y_SHIFT & 0xFF) - room.skull_y
    return -_REACH <= x_gap <= _REACH and -_BELOW <= y_gap <= _ABOVE


def _hazard_key(room: Room, state: int, player: Outcome) -> int:
    """Return the hazard's cache key, which includes the player's bytes that affect the hazard."""
    if state & DYING_BITS:
        cause = 1  # The skull stands still while the player dies.
    elif state & _MODE == _FROZEN:
        # The game freezes both for an item and for a death. The skull then rolls on or starts over,
        # so the key needs the player's whole state to tell the two apart.
        cause = player & ram.STATE
    else:
        cause = player & ROOM_BITS
        if player & _MODE == _FROZEN:
            cause |= player & (_MODE | DYING_BITS)
    return state & (room.hazard | _SKULL_ALIVE) | _HAZARD_TAG | cause << _CAUSE_SHIFT
