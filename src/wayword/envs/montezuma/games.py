"""Two ways to play a Montezuma room, with the same outcomes: on the emulator, or from a cache."""

from __future__ import annotations

from copy import copy
from typing import Any, Self

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.cache import TransitionCache
from wayword.envs.montezuma.emulator import FRAMES_PER_STEP, Emulator, Outcome
from wayword.envs.montezuma.frames import Counters, FrameCache, small_frame
from wayword.envs.montezuma.ram import Bytes
from wayword.envs.montezuma.rooms import Room


class Console:
    """One emulator and its caches, which any number of games share.

    Args:
        room: Where each game starts.
        megabytes: The limit on each cache's memory. With 0 there is no cache.
        needs_frames: Whether a game keeps the small grey frame of its latest step.
        needs_pictures: Whether a game keeps its whole screen in colour, which is never cached.

    Attributes:
        running: The game whose state the emulator holds now, if there is one.
    """

    def __init__(
        self, room: Room, megabytes: float, needs_frames: bool = False, needs_pictures: bool = False
    ) -> None:
        self.room, self.emulator = room, Emulator(room)
        self.needs_frames, self.needs_pictures = needs_frames, needs_pictures
        self.first_frame = small_frame(self.emulator.grey)
        is_cached = megabytes > 0 and not needs_pictures
        self.cache = TransitionCache(self.emulator, megabytes) if is_cached else None
        self.frames = FrameCache(self.emulator, megabytes)
        self.running: EmulatedGame | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Console:
        return self

    def new_game(self) -> EmulatedGame | CachedGame:
        if self.cache is None or self.cache.is_dropped:
            return EmulatedGame(self)
        return CachedGame(self, self.cache)

    def suspend(self) -> None:
        """Save the running game in its snapshot, so that the emulator is free for other work."""
        if self.running is not None:
            self.running.snapshot, self.running = self.emulator.ale.cloneState(), None


class EmulatedGame:
    """A game in which every frame is emulated, and no byte of RAM is ever written.

    Attributes:
        frame: The latest 84 x 84 grey frame that the agent saw, if the console needs frames.
        picture: The same screen at full size and in colour, if the console needs pictures.
    """

    def __init__(self, console: Console) -> None:
        self._console, self.snapshot = console, console.emulator.start
        self.frame = console.first_frame
        self.picture: Bytes = console.emulator.picture

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        self._console.suspend()
        return copy(self)

    def step(self, state: int, action: int, is_visible: bool = True) -> Outcome:
        """Play one step. The emulator holds the state, so `state` is not read."""
        console, ale = self._console, self._console.emulator.ale
        if console.running is not self:
            console.suspend()
            ale.restoreState(self.snapshot)
            console.running = self
        outcome = console.emulator.step(action)
        if is_visible and console.needs_frames:
            self.frame = small_frame(ale.getScreenGrayscale())
        if is_visible and console.needs_pictures:
            self.picture = ale.getScreenRGB()
        return outcome

    def end(self) -> None:
        """Do nothing, since only a cached game has to be verified at its end."""


class CachedGame:
    """A game whose steps are looked up in the transition cache.

    It records its steps, so that they can be compared with the emulator when the game ends.
    Its `frame` is the same as an `EmulatedGame`'s.
    """

    def __init__(self, console: Console, cache: TransitionCache) -> None:
        self._console, self._cache = console, cache
        self._actions: list[int] = []
        self._outcomes: list[Outcome] = []
        self.frame, self._counters = console.first_frame, console.frames.start_counters

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = copy(self)
        duplicate._actions, duplicate._outcomes = self._actions[:], self._outcomes[:]
        return duplicate

    def step(self, state: int, action: int, is_visible: bool = True) -> Outcome:
        """Play one step from `state`. No frame is drawn for a step that the agent will not see."""
        if self._cache.is_dropped:
            # Newer games now run on the emulator, and this step would overwrite their state.
            self._console.suspend()
        if self._console.needs_frames:
            outcome = self._step_with_frames(state, action, is_visible)
        else:
            outcome = self._cache.step(state, action)
        self._actions.append(action)
        self._outcomes.append(outcome)
        return outcome

    def end(self) -> None:
        """Offer this game to the cache, which verifies a small sample of games on the emulator."""
        self._cache.spot_check(self._actions, self._outcomes)

    def _step_with_frames(self, state: int, action: int, is_visible: bool) -> Outcome:
        frames, counters = self._console.frames, self._counters
        if is_visible:
            cached = frames.get(state, action, counters)
            outcome, self.frame = cached or frames.draw(state, action, counters)
            self._cache.count_step(is_miss=cached is None)
        else:
            outcome = self._cache.step(state, action)
        self._counters = Counters(
            clock=(counters.clock + FRAMES_PER_STEP) % 256,
            spare_lives=counters.spare_lives - ram.has_just_died(state, outcome),
            score=counters.score + (outcome >> ram.BITS),
        )
        return outcome
