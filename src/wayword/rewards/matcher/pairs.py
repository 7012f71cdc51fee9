"""Clips paired with sentences that describe them, from the atari-lang data set or the emulator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Bools, Ints
from wayword.common.storage.fingerprints import fingerprint

SPLITS = ("train", "validation", "test")
CLIP_FRAMES = 4

_JOYSTICK = ("U", "R", "L", "D", "UR", "UL", "DR", "DL")
BUTTONS = ("", "F", *_JOYSTICK, *(f"{way}F" for way in _JOYSTICK))
"""The buttons that each of the emulator's 18 actions presses.

The letters stand for fire, up, right, left and down.
"""

Picture = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class FrameSet:
    """A set of numbered frames, which are drawn or read only on demand.

    Attributes:
        picture: A function from a frame's number to its image, `[height, width, 3]`.
        of_clip: `[clips, CLIP_FRAMES]`: each clip's frame numbers, evenly spaced over the clip.
    """

    count: int
    picture: Callable[[int], Picture]
    fingerprint: str
    of_clip: Ints


@dataclass(frozen=True, eq=False)
class Facts:
    """The ground truth behind generated sentences. Each array has one row for each pair.

    Attributes:
        verb: An index into `random_rollouts.VERBS`.
        thing: An index into `things.THINGS`.
        is_far: `[pairs, things]`: whether the player stayed far from each object.
    """

    verb: Ints
    thing: Ints
    is_far: Bools


@dataclass(frozen=True, eq=False)
class Pairs:
    """Clips paired with true sentences. A clip may have several sentences.

    Attributes:
        sentences: The sentence of each pair.
        clip: `[pairs]`: the index of each pair's clip.
        split: `[pairs]`: an index into `SPLITS`.
        actions: `[clips, game frames]`: the emulator's action at each frame.
        is_directed: `[clips]`: whether reversing the clip changes what it shows.
        frame_set: The clips' frames, if there are any.
        facts: The ground truth, if the sentences were generated.
    """

    sentences: tuple[str, ...]
    clip: Ints
    split: Ints
    actions: Ints
    is_directed: Bools
    frame_set: FrameSet | None = None
    facts: Facts | None = None

    def rows(self, split: str) -> Ints:
        """Return the indices of a split's pairs."""
        return np.flatnonzero(self.split == SPLITS.index(split))

    @property
    def authors(self) -> str:
        """How the sentences were made, as reports show it: "generated" or "written by people"."""
        return "generated" if self.facts else "written by people"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pairs, without their frames."""
        return fingerprint(self.sentences, self.clip, self.split, self.actions)
