"""Adapt a pretrained model and its prompts to `ClipModel`, with clips of one frame."""

import time
from collections.abc import Sequence

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.rewards.clips import Array
from wayword.rewards.pretrained.cache import Frame, FrameCache, Vectors
from wayword.rewards.pretrained.protocol import Backbone, Prompts

_BATCH_SIZE = 32


class Scorer:
    """A `ClipModel` that does all its work in `encode_frames`, which returns each frame's scores.

    Attributes:
        prompts: The sentences that each frame is scored against.
        encoded: The number of frames that missed the cache and went through the model.
        seconds: The time that the model spent on those frames.
    """

    frames, every, actions, calibration = 1, 1, 0, ()

    def __init__(self, backbone: Backbone, prompts: Prompts) -> None:
        self._backbone, self.prompts = backbone, prompts
        self._cache = FrameCache(backbone.key(prompts))
        self.encoded, self.seconds, self._has_nonblank_frame = 0, 0.0, False

    def encode_frames(self, frames: Sequence[Array]) -> Sequence[Array]:
        for frame in frames:
            require(
                frame.ndim == 3 and frame.shape[2] == 3 and frame.dtype == np.uint8 and frame.size,
                "the model needs an array [height, width, 3] of uint8 from `render`, which gave "
                + (f"{list(frame.shape)} of {frame.dtype}" if frame.dtype != object else "none"),
            )
            self._has_nonblank_frame = self._has_nonblank_frame or (frame != frame[0, 0]).any()
        require(
            self._has_nonblank_frame or not frames,
            "the environment's frame is blank, so the model has nothing to score; check what its "
            "`render` draws, or skip a blank opening with a wrapper",
        )
        rows: list[Floats] = []
        for first in range(0, len(frames), _BATCH_SIZE):
            encodings = self._cache.rows(frames[first : first + _BATCH_SIZE], self._run_model)
            rows.extend(self._backbone.score(encodings, self.prompts))
        return rows

    def score(self, seen: Array, actions: Ints, sentences: Sequence[str]) -> Floats:
        return seen[:, 0]

    def _run_model(self, frames: list[Frame]) -> Vectors:
        began = time.monotonic()
        encodings = self._backbone.encode(frames, self.prompts)
        self.encoded += len(frames)
        self.seconds += time.monotonic() - began
        require(
            np.isfinite(encodings).all(),
            "the model's output is not finite; its weights are damaged",
        )
        return encodings

    def __reduce__(self) -> str:
        raise TypeError("a pretrained model cannot be pickled; call add_reward in each process")
