"""Cache the frames of a room's pixel observations, so that each is emulated and resized once.

A frame has two bands. The top band shows the score and the spare lives, and depends on nothing
else. The rest shows the room, and depends on the state, the action and the phase of the conveyor
belts. The bands are cached separately, so that losing a life does not make every frame new. A frame
that is put together from them equals the emulator's, pixel for pixel.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.emulator import Emulator, Outcome
from wayword.envs.montezuma.ram import DYING_BITS, Bytes

FRAME_SIZE = 84

_TOP_BAND = 10 * FRAME_SIZE
"""The top band's size in pixels. Its 10 rows are resized from the screen's first 25 rows."""

_BELT_PHASE = 0x0F
"""The bits of the clock that animate a conveyor belt."""

_BYTES_PER_KEY = 300
"""An estimate of the memory that one cached step takes, apart from its pixels."""


class Counters(NamedTuple):
    """Values that appear on the screen but do not affect play, so a packed state omits them."""

    clock: int  # The number of frames, modulo 256.
    spare_lives: int
    score: int

    @classmethod
    def read(cls, memory: Bytes) -> "Counters":
        """Read the counters from the 128 bytes of RAM."""
        score = int(memory[list(ram.SCORE)].tobytes().hex())
        return cls(int(memory[ram.CLOCK]), int(memory[ram.SPARE_LIVES]), score)

    def as_ram(self) -> dict[int, int]:
        """The value of each byte of RAM that holds a counter, by its address."""
        digits = bytes.fromhex(f"{self.score:06d}")
        score = dict(zip(ram.SCORE, digits, strict=True))
        return {ram.CLOCK: self.clock, ram.SPARE_LIVES: self.spare_lives, **score}


class FrameCache:
    """The outcome and the frame of each step that has been drawn, in memory only.

    When the cache exceeds `megabytes` it is emptied, because the frames that an agent sees change
    as it learns.
    """

    def __init__(self, emulator: Emulator, megabytes: float) -> None:
        self._emulator, self._capacity = emulator, megabytes * 1e6
        self.start_counters = Counters.read(emulator.start_memory)
        self._top_bands: dict[tuple[int, int], bytes] = {}
        self._steps: dict[tuple[int, int, int], tuple[Outcome, bytes]] = {}
        # Many steps look alike, so each distinct band is stored once.
        self._room_bands: dict[bytes, bytes] = {}

    def get(self, state: int, action: int, counters: Counters) -> tuple[Outcome, bytes] | None:
        """The outcome of a step and the frame after it, if both of its bands are cached."""
        step = self._steps.get((state, action, counters.clock & _BELT_PHASE))
        top = self._top_bands.get((counters.spare_lives, counters.score))
        if step is None or top is None:
            return None
        outcome, room_band = step
        return outcome, top + room_band

    def draw(self, state: int, action: int, counters: Counters) -> tuple[Outcome, bytes]:
        """Emulate a step, and return its outcome and the frame after it."""
        outcome = self._emulator.step_from(state, action, counters.as_ram())
        # The emulator counts the score that was just written to RAM as reward, so subtract it.
        outcome -= (counters.score - self.start_counters.score) << ram.BITS
        frame = small_frame(self._emulator.ale.getScreenGrayscale())
        # A score or a death changes the top band within the step, so such a step is not cached.
        score = outcome >> ram.BITS
        if not (score or outcome & DYING_BITS):
            used_bytes = _BYTES_PER_KEY * len(self._steps) + len(frame) * len(self._room_bands)
            if used_bytes > self._capacity:
                self._steps.clear()
                self._room_bands.clear()
            top, room = frame[:_TOP_BAND], frame[_TOP_BAND:]
            room = self._room_bands.setdefault(room, room)
            self._top_bands[counters.spare_lives, counters.score] = top
            self._steps[state, action, counters.clock & _BELT_PHASE] = outcome, room
        return outcome, frame


def small_frame(screen: Bytes) -> bytes:
    """Shrink a grey screen `[210, 160]` to 84 x 84 by averaging, and return it row by row."""
    return Image.fromarray(screen).resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BOX).tobytes()


def as_array(frames: list[bytes]) -> Bytes:
    """Join frames into one writable array of shape `[frames, 84, 84]`."""
    return np.frombuffer(bytearray().join(frames), np.uint8).reshape(-1, FRAME_SIZE, FRAME_SIZE)
