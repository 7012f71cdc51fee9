"""A pretrained model and its text, as a model of clips that are one frame long."""

import time
from collections.abc import Sequence

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.rewards.clips import Array
from wayword.rewards.pretrained.protocol import Backbone, Wanted
from wayword.rewards.pretrained.store import Frame, FrameStore, Vectors

_AT_ONCE = 32


class Scorer:
    """A `ClipModel`. What it keeps of a frame is its scores.

    Attributes:
        encoded: The frames that the model has had to look at.
        seconds: The time that those took.
    """

    frames, every, actions, calibration = 1, 1, 0, ()

    def __init__(self, backbone: Backbone, wanted: Wanted) -> None:
        self._backbone, self.wanted = backbone, wanted
        self._store = FrameStore(backbone.key(wanted))
        self.encoded, self.seconds, self._has_seen_something = 0, 0.0, False

    def see(self, frames: Sequence[Array]) -> Sequence[Array]:
        """See `ClipModel`."""
        for frame in frames:
            require(
                frame.ndim == 3 and frame.shape[2] == 3 and frame.dtype == np.uint8 and frame.size,
                "the model needs an array [height, width, 3] of uint8 from `render`, which gave "
                + (f"{list(frame.shape)} of {frame.dtype}" if frame.dtype != object else "none"),
            )
            self._has_seen_something = self._has_seen_something or (frame != frame[0, 0]).any()
        require(
            self._has_seen_something or not frames,
            "the environment's frame is blank, so the model has nothing to score; check what its "
            "`render` draws, or skip a blank opening with a wrapper",
        )
        rows: list[Floats] = []
        for first in range(0, len(frames), _AT_ONCE):
            seen = self._store.rows(frames[first : first + _AT_ONCE], self._look)
            rows.extend(self._backbone.score(seen, self.wanted))
        return rows

    def score(self, seen: Array, actions: Ints, sentences: Sequence[str]) -> Floats:
        """See `ClipModel`."""
        return seen[:, 0]

    def _look(self, frames: list[Frame]) -> Vectors:
        began = time.monotonic()
        seen = self._backbone.look(frames, self.wanted)
        self.encoded += len(frames)
        self.seconds += time.monotonic() - began
        require(
            np.isfinite(seen).all(), "the model's output is not finite; its weights are damaged"
        )
        return seen

    def __reduce__(self) -> str:
        raise TypeError("a pretrained model stays in its process; call add_reward in each")
