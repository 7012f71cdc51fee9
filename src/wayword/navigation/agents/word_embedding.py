"""The word embedding of `scout`, which instructions and captions share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents.features import saturate
from wayword.navigation.agents.observation_encoder import CAPTION_DROPOUT
from wayword.navigation.agents.spec import AgentSpec
from wayword.text.vocabulary import PAD

_WORD_DROPOUT = 0.1
"""The share of an instruction's words that are hidden in training, against overfitting."""

_NO_MATCH_COSINE, _FULL_MATCH_COSINE = 0.25, 0.85
"""Two words' match score rises linearly from 0 to 1 between these two cosine similarities."""


class WordEmbedding(nn.Module):
    """Embed words and measure their similarity. Only the words in the batch are processed.

    With `spec.vector_width`, the buffer `vectors` holds a fixed pretrained unit vector for each
    word. A word's embedding then includes a projection of that vector, and "sofa" partly matches
    "couch".
    """

    vectors: Tensor

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.table = nn.Embedding(spec.words, spec.width)
        nn.init.normal_(self.table.weight, std=0.1 if spec.vector_width else 0.5)
        self.caption = nn.Linear(spec.width, spec.width, bias=False)
        self.project = None
        if spec.vector_width:
            self.register_buffer("vectors", torch.zeros(spec.words, spec.vector_width))
            self.project = nn.Linear(spec.vector_width, spec.width, bias=False)
            nn.init.normal_(self.project.weight, std=0.4)

    def forward(self, words: Tensor) -> Tensor:
        """Embed an instruction's word ids `[B, L]` as `[B, L, width]`."""
        distinct_ids, inverse_index = self._distinct(words)
        embedded = F.embedding(inverse_index, self._embed(distinct_ids))
        if not self.training:
            return embedded
        return embedded * (torch.rand(words.shape, device=words.device) >= _WORD_DROPOUT)[..., None]

    def encode_captions(self, captions: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """Return each caption's vector `[B, T, 8, width]`, and its overlap `[B, T, 8, L]`.

        A panorama has 8 captions. The overlap is how strongly a caption mentions each of the
        instruction's `L` words. A similar word counts as a partial match.
        """
        shape, is_word = captions.shape[:3], captions != PAD
        sizes = is_word.sum(dim=3).flatten()
        starts = sizes.cumsum(dim=0) - sizes
        caption_ids, caption_index = self._distinct(captions.masked_select(is_word))
        word_ids, word_index = self._distinct(words)
        similarity = self._similarity(caption_ids, word_ids)
        counts = F.embedding_bag(caption_index, similarity, starts, mode="sum")
        counts = counts.view(*shape, -1).gather(3, word_index[:, None, None].expand(*shape, -1))
        if self.training:
            is_kept = torch.rand(caption_index.shape, device=words.device) >= CAPTION_DROPOUT
            caption_index = caption_index.masked_select(is_kept)
            starts = F.pad(is_kept.cumsum(dim=0), (1, 0))[starts]
        table = self.caption(self._embed(caption_ids))
        sectors = F.embedding_bag(caption_index, table, starts, mode="mean")
        return sectors.view(*shape, -1), saturate(counts)

    def _distinct(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Compute `torch.unique(ids, return_inverse=True)` faster, and always include `PAD`."""
        is_used = torch.bincount(ids.flatten(), minlength=self.table.num_embeddings) > 0
        is_used[PAD] = True
        return is_used.nonzero()[:, 0], (is_used.cumsum(dim=0) - 1)[ids]

    def _embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.table(ids)
        if self.project is not None:
            embedded = embedded + self.project(self.vectors.index_select(0, ids))
        return embedded

    def _similarity(self, first: Tensor, second: Tensor) -> Tensor:
        if self.project is None:
            return (first[:, None] == second).float()
        cosine = self.vectors.index_select(0, first) @ self.vectors.index_select(0, second).T
        return ((cosine - _NO_MATCH_COSINE) / (_FULL_MATCH_COSINE - _NO_MATCH_COSINE)).clamp(0, 1)
