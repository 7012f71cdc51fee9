"""Augment clip-sentence pairs by swapping left and right in both the actions and the sentences.

Frames are not mirrored, so this is only for a model that reads actions alone.
"""

import re
from dataclasses import replace

import numpy as np

from wayword.rewards.matcher.pairs import BUTTONS, Pairs

_SIDE = re.compile(r"\b(?:left|right)(?=(?:wards?|most|side)?\b)", re.IGNORECASE)
_MIRRORED = np.array([BUTTONS.index(b.translate(str.maketrans("LR", "RL"))) for b in BUTTONS])
_MIN_SHARE_WITH_SIDE = 0.1
"""The share of sentences that must say "left" or "right" for the pairs to be mirrored."""


def mentions_left_or_right(pairs: Pairs) -> bool:
    """Return whether enough training sentences contain the English words "left" or "right".

    In another language, the actions would be mirrored but not the sentence, making a false pair.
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
