"""Two ways to play a room that give the same outcomes: on the emulator, and through the cache."""

from __future__ import annotations

from copy import copy
from typing import Any

from wayword.envs.montezuma.cache import TransitionCache
from wayword.envs.montezuma.emulator import Emulator, Outcome
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import Room


class Arcade:
    """One emulator, and perhaps a cache, on which any number of games take turns.

    Args:
        room: Where each game starts.
        megabytes: The cache's limit on memory. With 0 there is no cache.
    """

    def __init__(self, room: Room, megabytes: float) -> None:
        self.room, self.emulator = room, Emulator(room)
        self.cache = TransitionCache(self.emulator, megabytes) if megabytes > 0 else None
        self.playing: PlainGame | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Arcade:
        return self

    def new_game(self) -> PlainGame | CachedGame:
        """A game at the room's start."""
        if self.cache is None or self.cache.is_dropped:
            return PlainGame(self)
        return CachedGame(self, self.cache)

    def vacate(self) -> None:
        """Put away the game that is on the emulator."""
        if self.playing is not None:
            self.playing.snapshot, self.playing = self.emulator.ale.cloneState(), None


class PlainGame:
    """Every frame is emulated, and no byte is ever written.

    Attributes:
        picture: The screen in colour, as `keep_screen` last saw it.
        grey: The same in grey.
    """

    def __init__(self, arcade: Arcade) -> None:
        emulator = arcade.emulator
        self._arcade, self.snapshot = arcade, emulator.start
        self.picture: Bytes = emulator.picture
        self.grey: Bytes = emulator.grey

    def __deepcopy__(self, memo: dict[int, Any]) -> PlainGame:
        self._arcade.vacate()
        return copy(self)

    def step(self, state: int, action: int) -> Outcome:
        """Play on. The emulator knows the state."""
        arcade = self._arcade
        if arcade.playing is not self:
            arcade.vacate()
            arcade.emulator.ale.restoreState(self.snapshot)
            arcade.playing = self
        return arcade.emulator.step(action)

    def keep_screen(self, in_colour: bool, in_grey: bool) -> None:
        """Copy the screen of the step just played, before another game takes the emulator."""
        if in_colour:
            self.picture = self._arcade.emulator.ale.getScreenRGB()
        if in_grey:
            self.grey = self._arcade.emulator.ale.getScreenGrayscale()

    def end(self) -> None:
        """Nothing is left to do."""


class CachedGame:
    """Steps are looked up, and kept so that the cache can check them when the game ends."""

    def __init__(self, arcade: Arcade, cache: TransitionCache) -> None:
        self._arcade, self._cache = arcade, cache
        self._actions: list[int] = []
        self._outcomes: list[Outcome] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> CachedGame:
        twin = copy(self)
        twin._actions, twin._outcomes = self._actions[:], self._outcomes[:]
        return twin

    def step(self, state: int, action: int) -> Outcome:
        """Play on from `state`."""
        if self._cache.is_dropped:
            self._arcade.vacate()  # Newer games are on the emulator, which a miss overwrites.
        outcome = self._cache.step(state, action)
        self._actions.append(action)
        self._outcomes.append(outcome)
        return outcome

    def end(self) -> None:
        """Offer the game for a check."""
        self._cache.spot_check(self._actions, self._outcomes)
