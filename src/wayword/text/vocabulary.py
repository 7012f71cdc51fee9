"""Turn instructions and captions into padded arrays of word ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wayword.common.arrays import Ints, Strings
from wayword.common.errors import warn
from wayword.text.words import caption_content, space_out, split_words, stem

PAD = 0
"""The id that pads a row of words."""

MAX_WORDS = 256
"""The default length at which an instruction is cut."""

CAPTION_WORDS = 48
"""Content words kept of one sector's caption. The longest of NavGPT's for R2R has under 40."""

SPECIAL = ("[PAD]", "[UNK]", "[CLS]")
"""The first words of a vocabulary that is learned from a log."""

MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"

_LEAST_COUNT = 2
_MOST_UNKNOWN = 0.75
_ENOUGH_TO_JUDGE = 200


class Vocabulary:
    """One table of words for instructions and captions alike, so that equal words get equal ids.

    Args:
        words: In the order of their ids.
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
        """The words that a training set uses at least twice."""
        return cls().extended(instructions, captions)

    def __len__(self) -> int:
        return len(self.words)

    def split(self, text: str) -> list[str]:
        """The words of a text, as the table spells them."""
        return [stem(word) for word in split_words(space_out(text) if self.by_character else text)]

    def unseen(self, instructions: Iterable[str], captions: Strings | None = None) -> Counter[str]:
        """How often each word that is not in the table occurs."""
        texts = [*instructions, *map(caption_content, () if captions is None else captions.flat)]
        return Counter(word for text in texts for word in self.split(text) if word not in self.ids)

    def extended(self, instructions: Iterable[str], captions: Strings | None = None) -> Vocabulary:
        """This table, and after it the new words that occur at least twice."""
        counts = self.unseen(instructions, captions)
        new = sorted(word for word in counts if counts[word] >= _LEAST_COUNT)
        return Vocabulary((*self.words, *new), self.by_character)

    def encode(self, instructions: Sequence[str], max_words: int) -> tuple[Ints, int]:
        """Ids `[instructions, longest]` that begin with `[CLS]`, and how many rows were cut."""
        rows = [[self.start, *self._lookup(text)] for text in instructions]
        cut = sum(len(row) > max_words for row in rows)
        return _padded([row[:max_words] for row in rows]), cut

    def encode_and_warn(self, instructions: Sequence[str], max_words: int) -> Ints:
        """`encode`, with a warning of instructions that were cut, or that it cannot read."""
        words, cut = self.encode(instructions, max_words)
        if cut:
            warn(
                f"{cut} of {len(instructions)} instructions are longer than the {max_words} words "
                "that the model takes, and were cut; train with a larger --max-words "
                "(max_words in Python) to keep them"
            )
        if fault := self.illegible(instructions, words):
            warn(f"the agent cannot read these instructions: {fault}")
        return words

    def warn_of_unreadable(self, instructions: Sequence[str], max_words: int) -> None:
        """`encode_and_warn`, and a warning of single ones that are empty or mostly unknown."""
        ids = self.encode_and_warn(instructions, max_words)
        is_word = ~np.isin(ids, [PAD, self.start, self.ids.get(".", PAD), self.ids.get(",", PAD)])
        unknown, count = (ids == self.unknown).sum(axis=1), is_word.sum(axis=1)
        rows = np.flatnonzero((2 * unknown > count) | (count == 0))
        if not len(rows) or self.illegible(instructions, ids):
            return
        example = repr(instructions[rows[0]][:60])
        fault = (
            "is empty" if count[rows[0]] == 0 else "is mostly words that the agent does not know"
        )
        others = f", and {len(rows) - 1} more are no better" * (len(rows) > 1)
        warn(
            f"the instruction {example} {fault}{others}; the agent can only guess, whatever its "
            "chance of success says"
        )

    def illegible(self, instructions: Sequence[str], ids: Ints) -> str | None:
        """A message, if too little of some instructions is left in their `ids` to follow them."""
        unknown, count = (ids == self.unknown).sum(), (ids[:, 1:] != PAD).sum()
        if count < _ENOUGH_TO_JUDGE or unknown <= _MOST_UNKNOWN * count:
            return None
        return (
            f"{unknown / count:.0%} of their words are unknown, since training did not use them "
            "twice; train on more text in their language, with spaces between its words, or with "
            f"--tokenizer {MULTILINGUAL_BERT}"
        )

    def encode_captions(self, captions: Strings) -> Ints:
        """Ids `[*captions.shape, longest]` of the content words that the table knows."""
        texts, known = captions.ravel().tolist(), self._caption_rows
        if new := set(texts).difference(known):
            self._remember(sorted(new))
        ids = self._caption_ids[np.fromiter(map(known.__getitem__, texts), np.int64, len(texts))]
        longest = max(int((ids != PAD).any(axis=0).sum()), 1)
        return np.ascontiguousarray(ids[:, :longest]).reshape(*captions.shape, longest)

    @cached_property
    def mirrored(self) -> Ints:
        """For each id, the id to use in a mirror image of the world: left and right are swapped."""
        table = np.arange(len(self))
        for ending in "", "most", "hand":
            left, right = self.ids.get(f"left{ending}"), self.ids.get(f"right{ending}")
            if left is not None and right is not None:
                table[[left, right]] = right, left
        return table

    def to_json(self) -> dict[str, Any]:
        """What a run stores."""
        return {"kind": self.kind, "words": self.words, "by_character": self.by_character}

    def _remember(self, captions: list[str]) -> None:
        """Give each caption a row of ids, in a table that doubles when it is full."""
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
