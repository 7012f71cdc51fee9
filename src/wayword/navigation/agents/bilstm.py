"""The instruction encoder of the agents `lstm` and `scout`."""

from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from wayword.navigation.agents.spec import AgentSpec
from wayword.text.vocabulary import PAD

Embedder = TypeVar("Embedder", bound=nn.Module)

_SKIP_WEIGHT = 0.3
"""The weight of the skip connection from each word's embedding to the LSTM's output."""


class BiLstm(nn.Module, Generic[Embedder]):
    """A bidirectional LSTM over the instruction, whose output does not depend on padding."""

    def __init__(self, spec: AgentSpec, words: Embedder) -> None:
        super().__init__()
        self.words = words
        self.onward, self.backward = (
            nn.LSTM(spec.width, spec.width // 2, batch_first=True) for _ in range(2)
        )
        self.norm, self.dropout = nn.LayerNorm(spec.width), nn.Dropout(spec.dropout)

    def forward(self, words: Tensor) -> Tensor:
        """Encode word ids `[B, L]` as vectors `[B, L, width]`."""
        embedded = self.dropout(self.words(words))
        # Reversing each row within its own length is faster on a CPU than a packed sequence.
        last_position = (words != PAD).sum(dim=1, keepdim=True) - 1
        flat_index = torch.arange(words.numel(), device=words.device).view_as(words)
        row_start, position = flat_index[:, :1], flat_index[0]
        reversed_order = (row_start + (last_position - position) % words.shape[1]).flatten()
        forward_states, _ = self.onward(embedded)
        backward_states, _ = self.backward(_reordered(embedded, reversed_order))
        text = torch.cat([forward_states, _reordered(backward_states, reversed_order)], dim=2)
        encoded: Tensor = self.norm(text + _SKIP_WEIGHT * embedded)
        return encoded


def _reordered(vectors: Tensor, order: Tensor) -> Tensor:
    return vectors.flatten(0, 1).index_select(0, order).view(vectors.shape)
