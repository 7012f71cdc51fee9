"""BERT's WordPiece tokenizer, behind the `Vocabulary` interface."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from wayword.common.arrays import Ints, Strings
from wayword.common.errors import InputError, require
from wayword.common.plugins import import_extra
from wayword.common.storage.pretrained import model_file
from wayword.common.storage.text import read_text
from wayword.text.legibility import foreign_script
from wayword.text.vocabulary import MULTILINGUAL_BERT, PAD, Vocabulary


class WordPieces(Vocabulary):
    """A fixed WordPiece vocabulary. A run stores the whole tokenizer, and so needs no download."""

    kind = "wordpiece"

    def __init__(self, definition: str) -> None:
        tokenizers = import_extra("tokenizers", "bert")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"not a tokenizer.json ({error})") from None
        self._definition = definition
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        ids = self._tokenizer.get_vocab()
        require(
            ids.get("[PAD]") == PAD and "[UNK]" in ids and "[CLS]" in ids,
            "the tokenizer is not BERT's kind: it needs [PAD] as id 0, [UNK] and [CLS]",
        )
        super().__init__(sorted(ids, key=ids.get))

    @classmethod
    def from_pretrained(cls, model: str) -> WordPieces:
        """Load the tokenizer of a Hugging Face model, given its name or its folder."""
        definition = read_text(model_file(model, "tokenizer.json"))
        try:
            pieces = cls(definition)
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
        require(
            any(not word.startswith("[") for word in pieces.words),
            f"{model}: its tokenizer.json has no words; copy the model's own into its folder",
        )
        return pieces

    def split(self, text: str) -> list[str]:
        """Split a text into word pieces."""
        return list(self._tokenizer.encode(text, add_special_tokens=False).tokens)

    def extended(self, instructions: Iterable[str], captions: Strings | None = None) -> Vocabulary:
        """Return this vocabulary unchanged, since its pieces can already spell new words."""
        return self

    def unreadable_reason(self, instructions: Sequence[str], ids: Ints) -> str | None:
        """Return a message if the tokenizer cannot read the instructions, or else `None`."""
        lengths = (ids[:, 1:] != PAD).sum(axis=1).clip(1)
        problem = foreign_script(instructions, (ids == self.unknown).sum(axis=1) / lengths)
        return problem and (
            f"{problem}; train with a multilingual model, such as {MULTILINGUAL_BERT}, or choose "
            "a --language that this one knows"
        )

    def to_json(self) -> dict[str, Any]:
        """Return the tokenizer as JSON values, for a run to store."""
        return {"kind": self.kind, "tokenizer": self._definition}
