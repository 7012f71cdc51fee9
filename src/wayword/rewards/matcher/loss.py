"""The matcher's loss (Huang et al. 2023, appendix G, https://arxiv.org/abs/2305.16621).

With `z` the logit that a sentence is true of a clip, it is a binary cross-entropy in which the true
and the false pairs weigh the same::

    L = (mean over true pairs of -log sigmoid(z) + mean over false pairs of -log sigmoid(-z)) / 2

A batch has true pairs, and three kinds of false ones:

1. A clip with the sentence of another.
2. A clip with its own sentence, in which one verb or noun phrase is swapped (appendix G.4).
3. A sentence with its own clip, played backwards.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wayword.common.arrays import Bools, Ints
from wayword.common.errors import require
from wayword.common.runs.progress import note
from wayword.rewards.matcher.encoder import MAX_TOKENS, Encoder
from wayword.rewards.matcher.model import MatchModel
from wayword.rewards.matcher.negatives import corrupted, is_false
from wayword.rewards.matcher.pairs import Pairs
from wayword.rewards.matcher.sentences import SentenceVectors
from wayword.rewards.matcher.settings import MatcherSettings

_RANDOM_FOR_EACH = 6
_HARD_SHARE = 0.35
"""Of a batch's pairs, those that also get each kind of hard negative."""


class Clips:
    """Every clip of some pairs, as a model takes them. `seen` has a row for each frame."""

    def __init__(self, pairs: Pairs, seen: Tensor | None) -> None:
        self._pairs, self._seen = pairs, seen

    def select(self, rows: Ints, backwards: Bools) -> tuple[Tensor | None, Tensor]:
        """The frames and the actions of some pairs' clips, of which some are played backwards."""

        def played(series: Ints) -> Tensor:
            own = series[self._pairs.clip[rows]]
            return torch.from_numpy(np.where(backwards[:, None], own[:, ::-1], own))

        footage, actions = self._pairs.footage, played(self._pairs.actions)
        if self._seen is None or footage is None:
            return None, actions
        return self._seen[played(footage.of_clip)], actions


class MatcherLoss:
    """The training sentences with their corruptions, encoded once."""

    def __init__(self, pairs: Pairs, settings: MatcherSettings, encoder: Encoder) -> None:
        self._pairs, self._settings, self._rows = pairs, settings, pairs.rows("train")
        require(len(self._rows) > 1, "a matcher needs at least two pairs to train on")
        sentences = [pairs.sentences[row] for row in self._rows]
        self._corruptions = []
        for part in ("verb", "object") if settings.corrupt else ():
            made = corrupted(pairs, self._rows, part)
            number = np.full(len(pairs.sentences), -1)
            number[made.rows] = len(sentences) + np.arange(len(made.rows))
            self._corruptions.append(number)
            sentences += made.sentences
        self.vectors = SentenceVectors(encoder, sentences)
        if cut := self.vectors.is_cut[: len(self._rows)].sum():
            note(f"{cut} of {len(self._rows)} training sentences are cut at {MAX_TOKENS} tokens")

    def __call__(self, model: MatchModel, clips: Clips, rng: np.random.Generator) -> Tensor:
        """`L`, on one batch."""
        own = rng.integers(len(self._rows), size=self._settings.batch_size)
        rows, count = self._rows[own], len(own)
        each, pairs = np.arange(count), self._pairs
        # Each list holds parts of the false pairs, as places among the batch's sentences and clips.
        # 1. Other clips' sentences.
        clip = each.repeat(_RANDOM_FOR_EACH)
        other = rng.integers(count, size=len(clip))
        kept = is_false(pairs, rows[clip], rows[other])
        sentences, of_sentence, of_clip = own, [each, other[kept]], [each, clip[kept]]
        # 2. Corrupted sentences.
        for number in self._corruptions:
            chosen = each[(number[rows] >= 0) & (rng.random(count) < _HARD_SHARE)]
            of_sentence.append(len(sentences) + np.arange(len(chosen)))
            of_clip.append(chosen)
            sentences = np.append(sentences, number[rows[chosen]])
        # 3. Reversed clips.
        is_turned = pairs.is_directed[pairs.clip[rows]] & (rng.random(count) < _HARD_SHARE)
        turned = each[is_turned & self._settings.reverse]
        of_sentence.append(turned)
        of_clip.append(count + np.arange(len(turned)))

        shown = np.append(rows, rows[turned])
        logits = model(
            model.read(*self.vectors[sentences]),
            model.watch(*clips.select(shown, np.arange(len(shown)) >= count)),
            *(torch.from_numpy(np.concatenate(parts)) for parts in (of_sentence, of_clip)),
        )
        false = F.softplus(logits[count:])
        return (F.softplus(-logits[:count]).mean() + false.sum() / max(len(false), 1)) / 2
