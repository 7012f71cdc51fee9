"""Convolve each distinct window of a batch of images once.

A *window* is the patch of a layer's input that a kernel covers at one position. A game's frames
differ in only a few sprites, so most windows also occur in another image of the batch.

1. Once per rollout, `Windows.of` gives an id to each distinct cell of 4 x 4 pixels, and then to
   each distinct window of ids, layer by layer. Equal cells at different positions get different
   ids, since each pixel position has its own normalisation statistics.
2. For a minibatch, `index_select` keeps the ids that those images use.
3. A convolution is then a gather and one matrix product over its distinct windows, and autograd
   adds up the gradients of the repeats.

The result is that of the dense convolutions, up to the order in which floats are summed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.arrays import Bools, Ints

CELL = 4
"""The side of a cell in pixels, which is the stride of the first convolution."""

_LAYERS = (2, 1), (4, 2), (3, 1)
"""The kernel and the stride of each convolution. The first layer's are in cells, not pixels."""

_ROW_MULTIPLE = 128
"""Matrices are padded to a multiple of this many rows, since oneDNN recompiles for each shape."""


@dataclass(frozen=True)
class Windows:
    """`N` images as their distinct cells, and the distinct windows of each convolution.

    Attributes:
        cells: `[cells, channels, 4, 4]`: the pixels of each distinct cell.
        positions: `[cells]`: where each cell lies in the grid of cells, counted row by row.
        tables: For each convolution, `[windows, kernel²]`: the ids in the layer below that make up
            each of its distinct windows.
        ids: `[N, height * width]`: the id of the last convolution's window at each output position.
    """

    cells: NDArray[Any]
    positions: Ints
    tables: tuple[Ints, ...]
    ids: Ints

    @classmethod
    def of(cls, images: NDArray[Any]) -> Windows:
        """Index `images[N, channels, height, width]`."""
        count, channels, height, width = images.shape
        height, width = height // CELL, width // CELL
        # The first convolution never reaches the pixels that are cropped here.
        images = np.ascontiguousarray(images[..., : CELL * height, : CELL * width])
        packed_pixels = images.view(np.uint32).reshape(count, channels, height, CELL, width, -1)
        is_changed = (packed_pixels != packed_pixels[0]).any(axis=1).any(axis=2).any(axis=3)
        cells, positions, ids = _distinct(packed_pixels.transpose(0, 2, 4, 1, 3, 5), is_changed)
        tables = []
        for kernel, stride in _LAYERS:
            is_changed = _any_in_window(is_changed, kernel, stride)
            windows = sliding_window_view(ids, (kernel, kernel), axis=(1, 2))[:, ::stride, ::stride]
            table, _, ids = _distinct(windows, is_changed)
            tables.append(table)
        pixels = cells.view(images.dtype).reshape(-1, channels, CELL, CELL)
        return cls(pixels, positions, tuple(tables), ids.reshape(count, -1))

    def index_select(self, dim: Literal[0], rows: Tensor) -> Windows:
        """Select images as `Tensor.index_select` does, and keep only their windows and cells."""
        used, ids = _renumbered(self.ids[rows.numpy()], len(self.tables[-1]))
        tables: list[Ints] = []
        sizes = len(self.cells), *map(len, self.tables[:-1])
        for table, size in zip(self.tables[::-1], sizes[::-1], strict=True):
            used, kept = _renumbered(table[used], size)
            tables.insert(0, kept)
        return Windows(self.cells[used], self.positions[used], tuple(tables), ids)

    def at_cells(self, image: Tensor) -> Tensor:
        """`[cells, channels, 4, 4]`: the patch of `image[channels, height, width]` at each cell."""
        grid = image.unfold(1, CELL, CELL).unfold(2, CELL, CELL).permute(1, 2, 0, 3, 4)
        return grid.flatten(0, 1).index_select(0, torch.from_numpy(self.positions))

    def convolve(self, cells: Tensor, layers: Sequence[nn.Conv2d]) -> Tensor:
        """Apply `layers` with ReLUs to `cells`, which has the shape of `self.cells`.

        The result is `[N, height * width * channels]`.
        """
        # Each kernel is laid out as its window is: by row, by column, and then by feature.
        first = layers[0].weight.unfold(2, CELL, CELL).unfold(3, CELL, CELL)
        kernels = [first.permute(0, 2, 3, 1, 4, 5)]
        kernels += [layer.weight.permute(0, 2, 3, 1) for layer in layers[1:]]
        features = cells.flatten(1)
        for table, kernel, layer in zip(self.tables, kernels, layers, strict=True):
            padded = np.pad(table, ((0, -len(table) % _ROW_MULTIPLE), (0, 0)))
            features = F.linear(_gather(features, padded), kernel.flatten(1), layer.bias).relu_()
        return _gather(features, self.ids)


def _distinct(items: NDArray[Any], is_changed: Bools) -> tuple[NDArray[Any], Ints, NDArray[Any]]:
    """Give an id to each distinct item at each position of `items[N, height, width, ...]`.

    `is_changed[N, height, width]` marks the items that differ from the first image's item at the
    same position. Only the marked items are hashed, and the rest reuse the first image's ids.

    Returns:
        The distinct items as flat rows, the position of each, and the ids `[N, height, width]`.
    """
    count, height, width = is_changed.shape
    area = height * width
    _, ys, xs = changed = np.nonzero(is_changed)
    rows = np.concatenate([items[0].reshape(area, *items.shape[3:]), items[changed]])
    rows = rows.reshape(len(rows), -1)
    positions = np.concatenate([np.arange(area), ys * width + xs])

    # Rows are grouped by a hash. If hashes collide, a row that differs gets a separate id.
    factors = np.random.default_rng(0).integers(2**62, size=rows.shape[1])
    hashes = np.einsum("ij,j->i", rows, factors) + positions
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    representative = first[group]
    is_same = (rows == rows[representative]).all(axis=1) & (positions == positions[representative])
    kept, numbers = _renumbered(np.where(is_same, representative, np.arange(len(rows))), len(rows))

    ids = np.tile(numbers[:area].reshape(height, width), (count, 1, 1))
    ids[changed] = numbers[area:]
    return rows[kept], positions[kept], ids


def _any_in_window(flags: Bools, kernel: int, stride: int) -> Bools:
    """Max pooling of `flags[N, height, width]`."""
    for axis in 1, 2:
        shifts = np.moveaxis(sliding_window_view(flags, kernel, axis=axis), -1, 0)
        flags = np.logical_or.reduce(np.ascontiguousarray(shifts))
    return flags[:, ::stride, ::stride]


def _renumbered(ids: Ints, size: int) -> tuple[Ints, Ints]:
    """Return the distinct values of `ids`, all below `size`, and each id's index among them."""
    is_used = np.zeros(size, dtype=bool)
    is_used[ids] = True
    return np.flatnonzero(is_used), (is_used.cumsum(dtype=np.int32) - 1)[ids]


def _gather(features: Tensor, table: Ints) -> Tensor:
    """`[rows, k * width]`: look up `features[n, width]` at each id of `table[rows, k]`."""
    gathered: Tensor = _Gather.apply(features, torch.from_numpy(table).flatten())  # type: ignore[no-untyped-call]
    return gathered.view(len(table), -1)


class _Gather(torch.autograd.Function):
    """`index_select`, with gradients summed in float32. bfloat16 would round small terms away."""

    @staticmethod
    def forward(context: Any, features: Tensor, ids: Tensor) -> Tensor:
        context.ids, context.shape = ids, features.shape
        return features.index_select(0, ids)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        sums = torch.zeros(context.shape).index_add_(0, context.ids.long(), gradient.float())
        return sums.to(gradient.dtype), None
