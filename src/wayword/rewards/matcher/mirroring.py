"""Double the training pairs of a matcher that reads only actions, by swapping left and right."""

import re
from dataclasses import replace

import numpy as np

from wayword.rewards.matcher.pairs import BUTTONS, Pairs

_SIDE = re.compile(r"\b(?:left|right)(?=(?:wards?|most|side)?\b)", re.IGNORECASE)
_MIRRORED = np.array([BUTTONS.index(b.translate(str.maketrans("LR", "RL"))) for b in BUTTONS])
_MIN_SHARE_WITH_SIDE = 0.1
"""The share of sentences that must say "left" or "right" for the pairs to be mirrored."""


def names_sides(pairs: Pairs) -> bool:
    """Return whether the sentences say "left" and "right" in English.

    If they do not, swapping the actions alone would make a false pair.
    """
    sentences = [pairs.sentences[row] for row in pairs.rows("train")]
    return sum(bool(_SIDE.search(s)) for s in sentences) >= _MIN_SHARE_WITH_SIDE * len(sentences)


def with_mirror_images(pairs: Pairs) -> Pairs:
    """Return the pairs, followed by the mirror image of each training pair."""
    rows = pairs.rows("train")
    swapped = (
        _SIDE.sub(lambda side: "right" if side[0].lower() == "left" else "left", pairs.sentences[i])
        for i in rows
    )
    return replace(
        pairs,
        sentences=(*pairs.sentences, *swapped),
        clip=np.append(pairs.clip, len(pairs.actions) + pairs.clip[rows]),
        split=np.append(pairs.split, pairs.split[rows]),
        actions=np.concatenate([pairs.actions, _MIRRORED[pairs.actions]]),
        is_directed=np.tile(pairs.is_directed, 2),
    )
