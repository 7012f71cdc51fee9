"""Random network distillation (Burda et al. 2018, https://arxiv.org/abs/1810.12894).

A predictor `g` is trained to copy a fixed random network `f`. The predictor's error, which is large
where the agent has seldom been, is the intrinsic reward. In the order of the paper's algorithm 1:

1. Normalise each step's next observation (section 2.4)::

       x = clip((s_t+1 - mean) / std, -5, 5)

2. Reward the error, divided by the std of its running discounted sum (sections 2.2 and 2.4)::

       i_t = ‖g(x) - f(x)‖² / std of the intrinsic return

3. Give the intrinsic reward its own value head, with a non-episodic return, and add the two
   advantages (section 2.3). `PPO` does that, with the discount `GAMMA`::

       A = A_extrinsic + intrinsic * 2^(-wins / half_life) * A_intrinsic

   The decay with the number of wins (successful episodes) is our addition. Step 2 keeps the
   intrinsic reward at the same scale however familiar the environment becomes. Without the decay,
   an agent that has learned to win would go back to exploring.

4. Train `g` on the same error, in each of PPO's minibatches.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.arrays import Arrays, Floats, Ints
from wayword.envs.babyai.environment import CELL_KINDS
from wayword.ppo.encoders import initialised, mlp
from wayword.ppo.images import Convolutions, Images
from wayword.ppo.moments import Moments, ReturnScale
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.rollout import Rollout

GAMMA = 0.99
MAX_REWARD = 5.0
"""The scaled intrinsic reward is clipped here, so that one new state cannot swamp an update."""

_FEATURES = 64
_CHUNK_SIZE = 512
_WORD_BINS = 256

_IMAGE_FRACTION = 0.25
"""The fraction of a minibatch's images that train the predictor, as in the paper's appendix A.3."""


def weight(intrinsic: float, wins: int, half_life: int) -> float:
    """The weight of the intrinsic advantage in step 3. A `half_life` of 0 turns the decay off."""
    return intrinsic * math.exp2(-wins / half_life) if half_life else intrinsic


class Novelty(NamedTuple):
    """The intrinsic reward `[T, B]`, and the predictor's input and target at each transition."""

    reward: Floats
    inputs: Images
    targets: Tensor


class RND(nn.Module):
    """A fixed random network, and a predictor of it whose error is the intrinsic reward.

    Args:
        preprocessor: The description of the observations. If they have an image, RND reads the
            newest frame. If they have a BabyAI view, it reads the cells. Otherwise it reads the
            feature vector, and a bag of words of any text.
        forgetting: The minimum weight of a new rollout in the running std of step 2. A positive
            value forgets old rollouts, so the reward keeps its scale as the errors shrink.

    Attributes:
        uses_bfloat16: Whether the convolutions compute in bfloat16.
    """

    def __init__(self, preprocessor: Preprocessor, envs: int, forgetting: float) -> None:
        super().__init__()
        self._preprocessor, self.uses_bfloat16 = preprocessor, False
        shape: tuple[int, ...] = (preprocessor.novel + (_WORD_BINS if preprocessor.texts else 0),)
        if preprocessor.image:
            shape = (1, *preprocessor.image[1:])
        elif preprocessor.cells:
            shape = (CELL_KINDS,)
        self.moments, self.scale = Moments(*shape), ReturnScale(envs, GAMMA, forgetting)
        self.target, self.predictor = _network(shape), _network(shape)
        self.target.requires_grad_(False)

    @torch.no_grad()
    def forward(self, rollout: Rollout) -> Novelty:
        """Steps 1 and 2: compute the intrinsic reward of each step of a rollout."""
        rnd_inputs = rollout.flat(self._inputs_of(rollout.next_obs))
        device = self.moments.mean.device
        values = torch.from_numpy(rnd_inputs).to(device)
        if isinstance(convolutions := self.target[0], Convolutions):
            self.moments.update_pixels(values)
            inputs = convolutions.prepare(rnd_inputs)
        else:
            self.moments.update(values)
            inputs = values
        chunks = torch.split(torch.arange(len(rnd_inputs), device=device), _CHUNK_SIZE)
        parts = [inputs.index_select(0, rows) for rows in chunks]
        targets, predictions = (
            torch.cat([self._embed(network, part) for part in parts])
            for network in (self.target, self.predictor)
        )
        errors = np.zeros(rollout.resetting.shape)
        errors[~rollout.resetting] = (predictions - targets).square().mean(dim=1).cpu().numpy()
        return Novelty(np.minimum(errors / self.scale(errors), MAX_REWARD), inputs, targets)

    def loss(self, novelty: Novelty, rows: Ints) -> Tensor:
        """Step 4: the predictor's mean squared error on a minibatch of the transitions."""
        if self._preprocessor.image:
            rows = rows[: max(int(_IMAGE_FRACTION * len(rows)), 1)]
        index = torch.from_numpy(rows).to(novelty.targets.device)
        predictions = self._embed(self.predictor, novelty.inputs.index_select(0, index))
        return F.mse_loss(predictions, novelty.targets.index_select(0, index))

    def _embed(self, network: nn.Sequential, inputs: Images) -> Tensor:
        encoder, output_layer = network
        if isinstance(encoder, Convolutions):
            with torch.autocast("cpu", torch.bfloat16, enabled=self.uses_bfloat16):
                features = encoder(inputs, self.moments).float()
        else:
            features = encoder(self.moments(inputs))
        embedding: Tensor = output_layer(features)
        return embedding

    def _inputs_of(self, obs: Arrays) -> NDArray[Any]:
        """`[T, B, ...]`: the part of each observation that RND reads."""
        if "image" in obs:
            frame = obs["image"][:, :, -self._preprocessor.colours :]
            return frame if frame.shape[2] == 1 else frame.mean(2, np.float32, keepdims=True)
        if "cells" in obs:
            return _counts(obs["cells"], CELL_KINDS)
        vector = obs["vector"][..., : self._preprocessor.novel]
        if "text" not in obs:
            return vector
        words = obs["text"].reshape(*vector.shape[:2], -1) % _WORD_BINS
        return np.dstack([vector, _counts(words, _WORD_BINS).clip(max=1)])


def _counts(ids: NDArray[Any], bins: int) -> NDArray[np.float32]:
    """`[T, B, bins]`: how often each id occurs in each row of `ids[T, B, n]`."""
    steps, envs, _ = ids.shape
    offsets = bins * np.arange(steps * envs).reshape(steps, envs, 1)
    counts = np.bincount((ids + offsets).ravel(), minlength=steps * envs * bins)
    return counts.reshape(steps, envs, bins).astype(np.float32)


def _network(shape: tuple[int, ...]) -> nn.Sequential:
    if len(shape) == 1:
        return nn.Sequential(mlp(shape[0], 128), initialised(nn.Linear(128, _FEATURES)))
    encoder = Convolutions(*shape)
    return nn.Sequential(encoder, initialised(nn.Linear(encoder.width, 2 * _FEATURES)))
