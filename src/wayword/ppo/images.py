"""The convolutional encoder of image observations.

It has two equivalent paths. The *dense* path is an ordinary `Conv2d`. The *window* path convolves
each distinct window (the patch under a kernel) only once, which is faster when images are alike.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wayword.ppo.encoders import initialised
from wayword.ppo.moments import Moments, standardise_
from wayword.ppo.windows import Windows

Images = Tensor | Windows
"""A batch of images with values from 0 to 255: `[B, channels, height, width]`, or its windows."""

_LAYERS = (32, 8, 4), (64, 4, 2), (64, 3, 1)
"""The channels, the kernel and the stride of each convolution."""

_SAMPLE_SIZE = 64
"""The number of images that are sampled to estimate how many of a batch's windows are repeats."""

_MAX_RELATIVE_COST = 0.5
"""The window path is used if it needs less than this fraction of the dense path's arithmetic.

The fraction is a half because gathering the windows costs about as much as convolving them.
"""


class Convolutions(nn.Module):
    """The three convolutions of Mnih et al. 2015 (https://doi.org/10.1038/nature14236)."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.layers, self._areas = nn.Sequential(), []
        for out_channels, kernel, stride in _LAYERS:
            layer = initialised(nn.Conv2d(channels, out_channels, kernel, stride))
            self.layers += nn.Sequential(layer, nn.ReLU(inplace=True))
            channels = out_channels
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            self._areas.append(height * width)
        self.width = channels * height * width
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Images, moments: Moments | None = None) -> Tensor:
        """`[B, width]`: the images' features. With `moments`, each pixel is first standardised."""
        if isinstance(images, Windows):
            cells = torch.from_numpy(images.cells) / 255
            if moments:
                standardise_(cells, images.at_cells(moments.mean), images.at_cells(moments.divisor))
            return images.convolve(cells, self._convolutions)
        pixels = images.to(torch.float32, copy=True).div_(255)
        if moments:
            standardise_(pixels, moments.mean, moments.divisor)
        pixels = pixels.to(self._convolutions[0].weight.dtype)
        # Stacking the channels is a quicker way to channels-last than `contiguous`.
        features: Tensor = self.layers(torch.stack(pixels.unbind(1), dim=3).permute(0, 3, 1, 2))
        return features.permute(0, 2, 3, 1).flatten(1)

    def prepare(self, images: NDArray[Any]) -> Images:
        """Turn a rollout's images into a tensor or into `Windows`, whichever convolves faster.

        The speed is estimated from the images instead of being timed, so that a run is
        reproducible.
        """
        device = self._convolutions[0].weight.device
        if device.type == "cpu" and self.distinct_share(images) < _MAX_RELATIVE_COST:
            return Windows.of(images)
        return torch.from_numpy(images).to(device)

    def distinct_share(self, images: NDArray[Any]) -> float:
        """Estimate the cost of convolving only distinct windows, relative to the dense cost."""
        rows = np.random.default_rng(0).permutation(len(images))[:_SAMPLE_SIZE]
        counts = [len(table) for table in Windows.of(images[rows]).tables]
        costs = [layer.weight.numel() for layer in self._convolutions]
        return float(np.dot(counts, costs) / (len(rows) * np.dot(self._areas, costs)))

    @property
    def _convolutions(self) -> list[nn.Conv2d]:
        return [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
