"""Detect texts in a script that a pretrained tokenizer does not cover."""

from collections.abc import Sequence

import numpy as np

from wayword.common.arrays import Floats

_MAX_UNKNOWN_SHARE = 0.25
"""The share of unknown tokens above which a text is unreadable. A covered script has few."""

_MAX_UNREADABLE_SHARE = 0.02
"""The share of unreadable texts that is taken for noise, and not for a language of the data."""


def foreign_script(texts: Sequence[str], unknown: Floats) -> str | None:
    """Return a message if the tokenizer cannot read too many of the texts, or else `None`.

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
