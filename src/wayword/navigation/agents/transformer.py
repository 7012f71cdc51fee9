"""BERT's layers, with attention split so that keys and values can be computed once and reused."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents.spec import AgentSpec

_EPSILON = 1e-12  # As in BERT's layer norms, so that its pretrained weights fit.


class Context(NamedTuple):
    """Keys and values `[B, heads, N, width / heads]` to attend to, and `mask[B, 1, 1, N]`."""

    keys: Tensor
    values: Tensor
    mask: Tensor


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """Reshape `[B, N, width]` as `[B, heads, N, width / heads]`."""
    return tokens.reshape(*tokens.shape[:2], heads, -1).transpose(1, 2)


class Attention(nn.Module):
    """Multi-head attention, a residual connection and a layer norm."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.heads, width = spec.heads, spec.width
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.dropout = nn.Dropout(spec.dropout)
        self.norm = nn.LayerNorm(width, _EPSILON)

    def context(self, tokens: Tensor, mask: Tensor) -> Context:
        """Prepare `tokens[B, N, width]` to be attended to, where `mask[B, N]` is true."""
        return Context(
            split_heads(self.key(tokens), self.heads),
            split_heads(self.value(tokens), self.heads),
            mask[:, None, None],
        )

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        """Update `tokens[B, M, width]` by attending to a context."""
        queries = split_heads(self.query(tokens), self.heads)
        attended = F.scaled_dot_product_attention(queries, *context).transpose(1, 2).flatten(2)
        updated: Tensor = self.norm(tokens + self.dropout(self.out(attended)))
        return updated

    def scores(self, tokens: Tensor, context: Context) -> Tensor:
        """Return the attention scores `[B, M, N]` before the softmax, averaged over the heads."""
        queries = split_heads(self.query(tokens), self.heads)
        return (queries @ context.keys.transpose(2, 3)).mean(dim=1) / math.sqrt(queries.shape[-1])


class FeedForward(nn.Module):
    """Two linear layers around a GELU, a residual connection and a layer norm."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.up = nn.Linear(spec.width, spec.feedforward)
        self.down = nn.Linear(spec.feedforward, spec.width)
        self.dropout = nn.Dropout(spec.dropout)
        self.norm = nn.LayerNorm(spec.width, _EPSILON)

    def forward(self, tokens: Tensor) -> Tensor:
        """Update each of `tokens[..., width]` independently."""
        updated: Tensor = self.norm(tokens + self.dropout(self.down(F.gelu(self.up(tokens)))))
        return updated


class Layer(nn.Module):
    """A transformer layer: self-attention, and then the feed-forward part."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.attention, self.feedforward = Attention(spec), FeedForward(spec)

    def forward(self, tokens: Tensor, mask: Tensor, last: int = 0) -> Tensor:
        """Update `tokens[B, N, width]`. If `last` is set, return only that many final tokens."""
        context = self.attention.context(tokens, mask)
        updated: Tensor = self.feedforward(self.attention(tokens[:, -last:], context))
        return updated


class LanguageEncoder(nn.Module):
    """BERT's embeddings and layers."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.words = nn.Embedding(spec.words, spec.width)
        nn.init.normal_(self.words.weight, std=0.5)
        # Start from sinusoids, since a small dataset is not enough to learn position embeddings.
        rates = 100.0 ** -torch.linspace(0, 1, spec.width // 2)
        angles = torch.arange(spec.max_words)[:, None] * rates
        self.positions = nn.Parameter(0.5 * torch.cat([angles.sin(), angles.cos()], dim=1))
        self.norm = nn.LayerNorm(spec.width, _EPSILON)
        self.dropout = nn.Dropout(spec.dropout)
        self.layers = nn.ModuleList(Layer(spec) for _ in range(spec.language_layers))

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        """Encode word ids `[B, L]` as `[B, L, width]`, attending where `mask[B, L]` is true."""
        text: Tensor = self.dropout(self.norm(self.words(words) + self.positions[: words.shape[1]]))
        for layer in self.layers:
            text = layer(text, mask)
        return text
