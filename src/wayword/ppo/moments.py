"""Running statistics, kept as buffers so that they are saved with the weights."""

import numpy as np
import torch
from torch import Tensor, nn

from wayword.common.arrays import Bools, Floats

CLIP = 5.0
"""A standardised value is clipped at this many standard deviations, as in RND's paper."""

_PIXELS_AT_ONCE = 2**17
"""Pixels are processed in chunks of this many floats, which fit in a core's cache."""


class Moments(nn.Module):
    """The running mean and variance of values with the given `shape`.

    `forgetting` is the minimum weight of a new batch. If it is 0, all values have equal weight.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, *shape: int, forgetting: float = 0.0) -> None:
        super().__init__()
        self._forgetting = forgetting
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @property
    def std(self) -> Tensor:
        """The standard deviation, with a tiny epsilon that keeps it above 0."""
        return (self.variance + 1e-12).sqrt()

    @property
    def divisor(self) -> Tensor:
        """The standard deviation plus 1e-4, so that dividing by it does not amplify tiny noise."""
        return self.std + 1e-4

    def update(self, values: Tensor) -> None:
        """Update the statistics with `values[n, *shape]`."""
        mean = values.mean(dim=0)
        self._merge(len(values), mean, (values - mean).square().mean(dim=0))

    def update_pixels(self, images: Tensor) -> None:
        """Update the statistics with `images[n, *shape] / 255`, converting a chunk at a time."""
        # Sum the differences from the first image. Most are 0, which keeps float32's error small.
        first = images[0].float()
        sums, squares = torch.zeros_like(first), torch.zeros_like(first)
        for part in torch.split(images, max(_PIXELS_AT_ONCE // first.numel(), 1)):
            differences = part.to(first.dtype, copy=True).sub_(first)
            sums += differences.sum(dim=0)
            squares += differences.square_().sum(dim=0)
        shift = sums / len(images)
        variance = (squares / len(images) - shift.square()).clamp(min=0)
        self._merge(len(images), (first + shift) / 255, variance / 255**2)

    def forward(self, values: Tensor) -> Tensor:
        return standardise_(values.clone(), self.mean, self.divisor)

    def _merge(self, count: int, mean: Tensor, variance: Tensor) -> None:
        self.count += count
        weight = (count / self.count).clamp(min=self._forgetting)
        shift = mean - self.mean
        self.mean += weight * shift
        self.variance += weight * (variance - self.variance + (1 - weight) * shift.square())


def standardise_(values: Tensor, mean: Tensor, divisor: Tensor) -> Tensor:
    """`(values - mean) / divisor`, clipped, in place."""
    return values.sub_(mean).div_(divisor).clamp_(-CLIP, CLIP)


class ReturnScale(nn.Module):
    """The standard deviation of a reward's running discounted sum, which scales that reward.

    RND's authors scale rewards in this way, and so does Stable-Baselines3's `VecNormalize`.
    """

    running: Tensor

    def __init__(self, envs: int, gamma: float, forgetting: float = 0.0) -> None:
        super().__init__()
        self._gamma, self.moments = gamma, Moments(forgetting=forgetting)
        self.register_buffer("running", torch.zeros(envs))

    def sums(self, rewards: Floats, ended: Bools | None = None) -> Floats:
        """Continue each environment's running discounted sum over `rewards[T, envs]`."""
        sums, running = np.empty(rewards.shape), self.running.numpy(force=True)
        for step, reward in enumerate(rewards):
            sums[step] = running = reward + self._gamma * running
            if ended is not None:
                running = running * ~ended[step]
        self.running.copy_(torch.from_numpy(running))
        return sums

    def forward(self, rewards: Floats, ended: Bools | None = None) -> float:
        """Update the statistics with `rewards[T, envs]`, and return the scale to divide by."""
        self.moments.update(torch.from_numpy(self.sums(rewards, ended).ravel()).to(self.running))
        return float(self.moments.std)
