"""Crop and downsample frames for the frame encoder and the detector."""

from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wayword.common.errors import require
from wayword.rewards.matcher.pairs import Picture

SCREEN = 210, 160
TOP, SIDE = 44, 160
"""The square crop's top row and side length, in pixels. It leaves out the score and the lives."""

SHRINK = 2
SIZE = SIDE // SHRINK


def downsample(frames: Iterable[Picture]) -> Tensor:
    """Return uint8 images `[N, 3, SIZE, SIZE]`. Each frame is first resized to the Atari screen."""
    crop = 0, TOP, SIDE, TOP + SIDE
    images = [np.asarray(resize_to_screen(frame).reduce(SHRINK, crop)) for frame in frames]
    return torch.from_numpy(np.array(images)).permute(0, 3, 1, 2)


def resize_to_screen(frame: Picture) -> Image.Image:
    """Resize an RGB frame to the Atari screen's size."""
    require(
        frame.ndim == 3 and frame.shape[2] == 3 and frame.dtype == np.uint8,
        f"a frame must be RGB bytes [height, width, 3], not {frame.dtype} {frame.shape}",
    )
    return Image.fromarray(frame).resize(SCREEN[::-1], Image.Resampling.BOX)
