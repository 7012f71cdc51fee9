"""Turn instructions and captions into padded arrays of word ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wayword.common.arrays import Ints, Strings
from wayword.common.errors import warn
from wayword.text.words import caption_content, separate_unspaced_scripts, split_words, stem

PAD = 0
"""The id that pads a row of words."""

MAX_WORDS = 256
"""The default number of words at which an instruction is truncated."""

CAPTION_WORDS = 48
"""The maximum number of content words kept per caption. NavGPT's R2R captions have under 40."""

SPECIAL = ("[PAD]", "[UNK]", "[CLS]")
"""The special tokens at the start of a vocabulary that is learned from a training set."""

MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"

_MIN_COUNT = 2
"""A word must occur this often in the training set to get an id."""

_MAX_UNKNOWN_SHARE = 0.75
"""The share of unknown words above which a set of instructions is reported as unreadable."""

_MIN_SAMPLE_WORDS = 200
"""The minimum number of words needed to estimate the share of unknown words reliably."""


class Vocabulary:
    """A table of word ids, shared by instructions and captions so that their words can match.

    Args:
        words: The words, in the order of their ids.
        by_character: Split scripts that have no spaces, such as Chinese, into characters.
    """

    kind = "words"

    def __init__(self, words: Sequence[str] = SPECIAL, by_character: bool = True) -> None:
        self.words, self.by_character = tuple(words), by_character
        self.ids = {word: number for number, word in enumerate(self.words)}
        self.unknown, self.start = self.ids["[UNK]"], self.ids["[CLS]"]
        self._caption_rows: dict[str, int] = {}
        self._caption_ids = np.full((0, CAPTION_WORDS), PAD)

    @classmethod
    def learn(cls, instructions: Iterable[str], captions: Strings | None = None) -> Vocabulary:
        """Build a vocabulary of the words that a training set uses at least twice."""
        return cls().extended(instructions, captions)

    def __len__(self) -> int:
        return len(self.words)

    def split(self, text: str) -> list[str]:
        """Split a text into lower-case, stemmed words."""
        spaced = separate_unspaced_scripts(text) if self.by_character else text
        return [stem(word) for word in split_words(spaced)]

    def unseen(self, instructions: Iterable[str], captions: Strings | None = None) -> Counter[str]:
        """Count the occurrences of each word that is not in the vocabulary."""
        texts = [*instructions, *map(caption_content, () if captions is None else captions.flat)]
        return Counter(word for text in texts for word in self.split(text) if word not in self.ids)

    def extended(self, instructions: Iterable[str], captions: Strings | None = None) -> Vocabulary:
        """Return a copy of the vocabulary, extended by the new words that occur at least twice."""
        counts = self.unseen(instructions, captions)
        new = sorted(word for word in counts if counts[word] >= _MIN_COUNT)
        return Vocabulary((*self.words, *new), self.by_character)

    def encode(self, instructions: Sequence[str], max_words: int) -> tuple[Ints, int]:
        """Return padded ids `[instructions, longest]`, and the number of truncated rows.

        Each row starts with `[CLS]`.
        """
        rows = [[self.start, *self._lookup(text)] for text in instructions]
        n_truncated = sum(len(row) > max_words for row in rows)
        return _padded([row[:max_words] for row in rows]), n_truncated

    def encode_and_warn(self, instructions: Sequence[str], max_words: int) -> Ints:
        """Return the ids from `encode`, and warn if instructions are truncated or unreadable."""
        words, n_truncated = self.encode(instructions, max_words)
        if n_truncated:
            warn(
                f"{n_truncated} of {len(instructions)} instructions are longer than the "
                f"{max_words} words that the model takes, and were cut; "
                "train with a larger --max-words (max_words in Python) to keep them"
            )
        if problem := self.unreadable_reason(instructions, words):
            warn(f"the agent cannot read these instructions: {problem}")
        return words

    def warn_of_unreadable(self, instructions: Sequence[str], max_words: int) -> None:
        """Warn of instructions that are truncated, empty, or made mostly of unknown words."""
        ids = self.encode_and_warn(instructions, max_words)
        is_word = ~np.isin(ids, [PAD, self.start, self.ids.get(".", PAD), self.ids.get(",", PAD)])
        unknown, count = (ids == self.unknown).sum(axis=1), is_word.sum(axis=1)
        rows = np.flatnonzero((2 * unknown > count) | (count == 0))
        if not len(rows) or self.unreadable_reason(instructions, ids):
            return
        example, is_empty = repr(instructions[rows[0]][:60]), count[rows[0]] == 0
        problem = "is empty" if is_empty else "is mostly words that the agent does not know"
        others = f", and {len(rows) - 1} more are empty or mostly unknown" if len(rows) > 1 else ""
        warn(
            f"the instruction {example} {problem}{others}; the agent can only guess, whatever its "
            "chance of success says"
        )

    def unreadable_reason(self, instructions: Sequence[str], ids: Ints) -> str | None:
        """Return a message if too many of the words in `ids` are unknown, or else `None`."""
        unknown, count = (ids == self.unknown).sum(), (ids[:, 1:] != PAD).sum()
        if count < _MIN_SAMPLE_WORDS or unknown <= _MAX_UNKNOWN_SHARE * count:
            return None
        return (
            f"{unknown / count:.0%} of their words are unknown, since training did not use them "
            "twice; train on more text in their language, with spaces between its words, or with "
            f"--tokenizer {MULTILINGUAL_BERT}"
        )

    def encode_captions(self, captions: Strings) -> Ints:
        """Return the ids `[*captions.shape, longest]`, leaving out stop words and unknown words."""
        texts, cached_rows = captions.ravel().tolist(), self._caption_rows
        if new := set(texts).difference(cached_rows):
            self._cache_captions(sorted(new))
        rows = np.fromiter(map(cached_rows.__getitem__, texts), np.int64, len(texts))
        ids = self._caption_ids[rows]
        longest = max(int((ids != PAD).any(axis=0).sum()), 1)
        return np.ascontiguousarray(ids[:, :longest]).reshape(*captions.shape, longest)

    @cached_property
    def mirrored(self) -> Ints:
        """For each id, the id to use when the scene is mirrored, which swaps left and right."""
        table = np.arange(len(self))
        for ending in "", "most", "hand":
            left, right = self.ids.get(f"left{ending}"), self.ids.get(f"right{ending}")
            if left is not None and right is not None:
                table[[left, right]] = right, left
        return table

    def to_json(self) -> dict[str, Any]:
        """Return the vocabulary as JSON values, for a run to store."""
        return {"kind": self.kind, "words": self.words, "by_character": self.by_character}

    def _cache_captions(self, captions: list[str]) -> None:
        """Encode captions and cache their ids, in an array that doubles when it is full."""
        first, end = len(self._caption_rows), len(self._caption_rows) + len(captions)
        if end > len(self._caption_ids):
            self._caption_ids = np.pad(self._caption_ids, ((0, end), (0, 0)), constant_values=PAD)
        rows = (self._lookup(caption_content(caption)) for caption in captions)
        ids = _padded([[i for i in row if i != self.unknown][:CAPTION_WORDS] for row in rows])
        self._caption_ids[first:end, : ids.shape[1]] = ids
        self._caption_rows.update(zip(captions, range(first, end), strict=True))

    def _lookup(self, text: str) -> list[int]:
        return [self.ids.get(word, self.unknown) for word in self.split(text)]


def _padded(rows: list[list[int]]) -> Ints:
    lengths = np.array([len(row) for row in rows])
    padded = np.full((len(rows), lengths.max(initial=1)), PAD)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = [i for row in rows for i in row]
    return padded
