"""MLPs, and the encoders that read text and BabyAI's cells."""

from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from wayword.envs.babyai.environment import CELL_KINDS, COLOURS, OBJECTS, STATES, WORDS
from wayword.text.hashing import BUCKETS
from wayword.text.vocabulary import PAD

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)

RELU_GAIN = 2**0.5

_HIDDEN, _FEATURES_PER_CELL = 64, 8


def initialised(layer: Layer, gain: float = RELU_GAIN) -> Layer:
    """Give a layer orthogonal weights and a bias of 0, as is usual for PPO, and return it."""
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Build linear layers between these widths, each followed by the activation."""
    layers = nn.Sequential()
    for before, after in pairwise(widths):
        layers += nn.Sequential(initialised(nn.Linear(before, after)), activation())
    return layers


class HashEmbedding(nn.Module):
    """A hash embedding (https://arxiv.org/abs/1709.03933) of the ids from `hashed_words`."""

    num_embeddings = BUCKETS**2

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(2 * BUCKETS, width)

    def forward(self, ids: Tensor) -> Tensor:
        """`[..., width]`: the sum of the vectors of the two hashes that make up each id."""
        vectors: Tensor = self.table(ids // BUCKETS) + self.table(BUCKETS + ids % BUCKETS)
        return vectors / 2**0.5


class TextReader(nn.Module):
    """A GRU reads each text of an observation, and attention pools its hidden states."""

    def __init__(self, texts: int) -> None:
        super().__init__()
        self.words = HashEmbedding(_HIDDEN // 2)
        self.gru = nn.GRU(_HIDDEN // 2, _HIDDEN, batch_first=True)
        self.attend = nn.Linear(_HIDDEN, 2)
        self.summary = initialised(nn.Linear(2 * _HIDDEN, _HIDDEN // 2))
        self.width = texts * _HIDDEN // 2

    def forward(self, texts: Tensor) -> Tensor:
        """Encode word ids `[B, texts, words]` as features `[B, width]`."""
        encoding, text_index = _read(self, texts.flatten(0, 1))
        features: Tensor = self.summary(encoding)[text_index]
        return features.view(len(texts), -1)


class MissionReader(nn.Module):
    """Encode a BabyAI view, conditioned on the mission by FiLM.

    A GRU reads the mission, and its output scales and shifts each cell's features. A cell's *kind*
    is its combination of object, colour and state. A batch has few distinct missions and kinds, so
    each pair of a mission and a kind is computed only once.

    Args:
        cells: The number of cells in the agent's view.
        is_hashed: Whether words are given as hashes, instead of ids in BabyAI's vocabulary.
    """

    def __init__(self, cells: int, is_hashed: bool = False) -> None:
        super().__init__()
        width = _HIDDEN // 2
        self.words = HashEmbedding(width) if is_hashed else nn.Embedding(len(WORDS), width)
        self.gru = nn.GRU(width, _HIDDEN, batch_first=True)
        self.attend = nn.Linear(_HIDDEN, 2)
        self.film = nn.Linear(2 * _HIDDEN, 2 * _HIDDEN)
        # A kind's embedding is the sum of the embeddings of its object, colour and state.
        self.traits = nn.Embedding(OBJECTS + COLOURS + STATES, _HIDDEN)
        self.cell = initialised(nn.Linear(_HIDDEN, _FEATURES_PER_CELL))
        self.summary = initialised(nn.Linear(2 * _HIDDEN, _HIDDEN // 2))
        self.width = cells * _FEATURES_PER_CELL + _HIDDEN // 2

    def forward(self, cells: Tensor, mission: Tensor) -> Tensor:
        """Encode cell kinds `[B, cells]` and word ids `[B, words]` as features `[B, width]`."""
        encoding, text_index = _read(self, mission)
        is_present = torch.bincount(cells.flatten(), minlength=CELL_KINDS) > 0
        kinds, kind_index = is_present.nonzero()[:, 0], is_present.cumsum(0) - 1
        object_type = kinds // (COLOURS * STATES)
        colour, state = kinds // STATES % COLOURS, kinds % STATES
        traits = torch.stack([object_type, OBJECTS + colour, OBJECTS + COLOURS + state], dim=1)
        scale, shift = self.film(encoding)[:, None].chunk(2, dim=2)
        embeddings = self.traits(traits).sum(dim=1) / 2
        # `[missions, kinds, features]`: the features of each pair of a mission and a kind.
        table = self.cell((embeddings * (1 + 4 * scale) + shift).relu())
        pair_index = text_index[:, None] * len(kinds) + kind_index[cells.long()]
        cell_features = table.flatten(0, 1).index_select(0, pair_index.flatten())
        view_features = cell_features.view(len(cells), -1) / 2
        return torch.cat([view_features, self.summary(encoding)[text_index]], dim=1)


def _read(reader: TextReader | MissionReader, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Encode each distinct row of word ids. Return the encodings, and each row's index in them."""
    longest = max(int((ids != PAD).any(dim=0).sum()), 1)
    texts, text_index = _distinct_rows(ids[:, :longest].long(), reader.words.num_embeddings)
    hidden_states, _ = reader.gru(reader.words(texts))
    # An empty text attends only to its first position, so that padding cannot change its encoding.
    is_padding = (texts == PAD) & (torch.arange(longest, device=ids.device) > 0)
    scores = reader.attend(hidden_states).masked_fill(is_padding[..., None], -1e9)
    return (scores.softmax(dim=1).transpose(1, 2) @ hidden_states).flatten(1), text_index


def _distinct_rows(rows: Tensor, base: int) -> tuple[Tensor, Tensor]:
    """Return the distinct rows, and each row's index among them. Every entry is below `base`.

    This replaces `torch.unique(dim=0)`, which on a CPU is slower than the whole network.
    """
    # Each pass packs a few columns into one int64, as digits in `base`.
    columns_per_pass = 8 if base <= len(WORDS) else 2
    text_index = rows.new_zeros(len(rows))
    for chunk in torch.split(rows, columns_per_pass, dim=1):
        place_values = base ** torch.arange(chunk.shape[1], device=rows.device)
        keys = text_index * base**columns_per_pass + (chunk * place_values).sum(dim=1)
        _, text_index = torch.unique(keys, return_inverse=True)
    distinct = rows.new_zeros(int(text_index.max()) + 1, rows.shape[1])
    return distinct.index_put_((text_index,), rows), text_index
