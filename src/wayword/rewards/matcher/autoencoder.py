"""The frame encoder: a small vision transformer, and its pretraining as a masked autoencoder."""

import numpy as np
import torch
from torch import Tensor, nn

from wayword.common.arrays import Arrays
from wayword.rewards.matcher.fitting import fit
from wayword.rewards.matcher.pictures import SIZE

_PATCH_SIDE, _WIDTH, _CODES_PER_PATCH = 16, 48, 8
_PATCHES, _PATCH_VALUES = (SIZE // _PATCH_SIDE) ** 2, 3 * _PATCH_SIDE**2
_MASK_RATIO = 0.4
"""The share of patches that are hidden during pretraining."""

_MOTION_WEIGHT = 10
"""The extra weight of a pixel that has changed, since sprites cover little of the screen."""

_BATCH_SIZE, _LEARNING_RATE = 32, 4e-3

CODE_WIDTH = _PATCHES * _CODES_PER_PATCH


class FrameEncoder(nn.Module):
    """Encode a downsampled frame as `_CODES_PER_PATCH` numbers for each of its 25 patches."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(_PATCH_VALUES, _WIDTH)
        self.places = nn.Parameter(0.3 * torch.randn(_PATCHES, _WIDTH))
        self.layer = _layer()
        self.code = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _CODES_PER_PATCH))

    def forward(self, pictures: Tensor, is_visible: Tensor | None = None) -> Tensor:
        """Encode uint8 images `[N, 3, SIZE, SIZE]` as `[N, CODE_WIDTH]`.

        `is_visible[N, patches]` is false for each patch to hide. By default none is hidden.
        """
        tokens = self.embed(_patches(pictures).to(self.places.dtype) / 128)
        tokens = (tokens if is_visible is None else tokens * is_visible[..., None]) + self.places
        code: Tensor = self.code(self.layer(tokens)).flatten(1)
        return code


def pretrained_encoder(pictures: Tensor, updates: int, seed: int, device: torch.device) -> Arrays:
    """Pretrain a `FrameEncoder` to reconstruct partly masked images, and return its weights.

    As in Seo et al. 2022, the loss covers the visible patches too. A sprite in a hidden patch
    cannot be predicted, so a loss on hidden patches alone would let the encoder ignore sprites.
    Visible pixels that differ from the previous image get more weight.
    """
    encoder = FrameEncoder()
    expand, layer, to_pixels = (
        nn.Linear(_CODES_PER_PATCH, _WIDTH),
        _layer(),
        nn.Linear(_WIDTH, _PATCH_VALUES),
    )
    model = nn.ModuleDict({"encoder": encoder, "rest": nn.Sequential(expand, layer, to_pixels)})
    model.to(device)

    def loss(rng: np.random.Generator) -> Tensor:
        rows = torch.from_numpy(rng.integers(1, len(pictures), _BATCH_SIZE))
        batch = pictures[rows].to(device)
        is_visible = torch.rand(_BATCH_SIZE, _PATCHES, device=device) >= _MASK_RATIO
        code = encoder(batch, is_visible).view(_BATCH_SIZE, _PATCHES, -1)
        target = _patches(batch)
        errors = (to_pixels(layer(expand(code) + encoder.places)) - target / 128) ** 2
        has_moved = (target != _patches(pictures[rows - 1].to(device))) & is_visible[..., None]
        weighted: Tensor = errors * (1 + _MOTION_WEIGHT * has_moved)
        return weighted.mean()

    weights = fit("masked autoencoder", model, loss, _LEARNING_RATE, updates, seed)
    return {name: weights[f"encoder.{name}"] for name in encoder.state_dict()}


def _layer() -> nn.Module:
    return nn.TransformerEncoderLayer(
        _WIDTH, 2, 2 * _WIDTH, dropout=0.0, batch_first=True, norm_first=True
    )


def _patches(pictures: Tensor) -> Tensor:
    per_side = SIZE // _PATCH_SIDE
    rows = pictures.permute(0, 2, 3, 1).reshape(
        -1, per_side, _PATCH_SIDE, per_side, 3 * _PATCH_SIDE
    )
    return rows.transpose(2, 3).reshape(-1, _PATCHES, _PATCH_VALUES)
