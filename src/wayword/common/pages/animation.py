"""Save frames as a GIF."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wayword.common.errors import require
from wayword.common.storage.atomic import atomic_write
from wayword.common.storage.outputs import STAMP

MAX_FRAMES = 300
"""The most frames in a GIF. A longer episode is subsampled evenly."""

_FRAME_MILLISECONDS = 70
_LAST_FRAME_MILLISECONDS = 1000
_MAX_SIDE_PIXELS = 400
_COLOURS = 64


def save_gif(frames: Sequence[Any], out: Path) -> None:
    """Save RGB frames `[height, width, 3]` as a looping GIF that pauses on the last frame."""
    require(all(np.ndim(frame) == 3 for frame in frames), "render() did not give RGB arrays")
    indices = np.linspace(0, len(frames) - 1, min(len(frames), MAX_FRAMES)).round().astype(int)
    images = [Image.fromarray(np.asarray(frames[i], dtype=np.uint8)) for i in indices]
    for image in images:
        image.thumbnail((_MAX_SIDE_PIXELS, _MAX_SIDE_PIXELS))
    first, *rest = (image.quantize(_COLOURS, Image.Quantize.FASTOCTREE) for image in images)
    durations = [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
    with atomic_write(out) as scratch:
        first.save(
            scratch,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=durations,
            loop=0,
            comment=STAMP,
        )
