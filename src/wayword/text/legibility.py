"""Detect texts in a writing system that a pretrained tokenizer does not support."""

from collections.abc import Sequence

import numpy as np

from wayword.common.arrays import Floats

_MAX_UNKNOWN_SHARE = 0.25
"""A text counts as unreadable if more than this fraction of its tokens are unknown."""

_MAX_UNREADABLE_SHARE = 0.02
"""Unreadable texts are tolerated as noise, up to this fraction of all the texts."""


def foreign_script(texts: Sequence[str], unknown: Floats) -> str | None:
    """Return a message if too many texts are unreadable to the tokenizer, or else `None`.

    `unknown` is the share of unknown tokens in each text.
    """
    unreadable = np.flatnonzero(unknown > _MAX_UNKNOWN_SHARE).tolist()
    rows = [row for row in unreadable if not texts[row].isascii()]
    if len(rows) <= _MAX_UNREADABLE_SHARE * len(texts):
        return None
    return (
        f"the tokenizer cannot spell {len(rows) / len(texts):.0%} of the texts, such as "
        f"{texts[rows[0]][:40]!r}: {unknown[rows].mean():.0%} of their pieces are unknown to it"
    )


def sample_of(texts: Sequence[str], count: int) -> list[str]:
    """Return a random sample of at most `count` texts, which is the same at every call."""
    return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:count]]
