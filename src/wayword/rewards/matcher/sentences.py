"""Encode sentences with a frozen encoder, through a disk cache."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wayword.common.arrays import Ints
from wayword.common.errors import InputError, require
from wayword.common.storage.cache import cached_arrays
from wayword.common.storage.fingerprints import fingerprint
from wayword.rewards.matcher.encoder import MAX_TOKENS, Encoder
from wayword.text.legibility import foreign_script

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class SentenceVectors:
    """The encoder's last hidden vector for each token of some sentences."""

    def __init__(self, encoder: Encoder, sentences: Sequence[str]) -> None:
        # Case and a final full stop depend on the writer, and say nothing about the clip.
        normalised = [sentence.lower().strip(" .") for sentence in sentences]
        distinct = sorted(set(normalised), key=lambda sentence: (len(sentence), sentence))
        key = fingerprint(encoder.weights, encoder.tokenizer, MAX_TOKENS, distinct)
        arrays = cached_arrays("sentences", key, lambda: encoder.encode(distinct))
        index_of = {sentence: index for index, sentence in enumerate(distinct)}
        indices = np.array([index_of[sentence] for sentence in normalised], dtype=np.int64)
        lengths = arrays["lengths"]
        self._vectors = torch.from_numpy(arrays["vectors"].copy())
        self._starts, self.lengths = (lengths.cumsum() - lengths)[indices], lengths[indices]
        self.width = self._vectors.shape[1]
        self._name, self._sentences = encoder.name, sentences
        self._unknown, self.is_cut = arrays["unknown"][indices], arrays["is_cut"][indices]

    def __getitem__(self, rows: Ints) -> tuple[Tensor, Tensor]:
        """Return vectors `[N, L, width]`, and a mask `[N, L]` that is false for padding."""
        positions = np.arange(self.lengths[rows].max())
        mask = positions < self.lengths[rows, None]
        index = torch.from_numpy((self._starts[rows, None] + positions) * mask)
        return self._vectors[index].float(), torch.from_numpy(mask)

    def require_legible(self) -> None:
        """Refuse sentences in a writing system that the encoder's tokenizer does not cover."""
        fault = foreign_script(self._sentences, self._unknown)
        require(
            not fault,
            f"{self._name}: {fault}; train with a multilingual --encoder, such as {_MULTILINGUAL}",
        )

    def require_untruncated(self) -> None:
        """Refuse a sentence that the encoder would truncate."""
        if self.is_cut.any():
            sentence = self._sentences[int(self.is_cut.argmax())]
            raise InputError(
                f"the sentence {sentence[:40]!r}... is over the {MAX_TOKENS} tokens that a matcher "
                "reads; shorten it, or split it with a full stop"
            )
