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

_RANDOM_NEGATIVES = 6
_HARD_SHARE = 0.35
"""The share of a batch's pairs that also get each kind of hard negative."""


class Clips:
    """The clips of a set of pairs, as model inputs. `frame_features` has one row for each frame."""

    def __init__(self, pairs: Pairs, frame_features: Tensor | None) -> None:
        self._pairs, self._frame_features = pairs, frame_features

    def select(self, rows: Ints, backwards: Bools) -> tuple[Tensor | None, Tensor]:
        """Return some pairs' frame features and actions, reversed where `backwards` is set."""

        def in_play_order(series: Ints) -> Tensor:
            indices = series[self._pairs.clip[rows]]
            return torch.from_numpy(np.where(backwards[:, None], indices[:, ::-1], indices))

        frame_set, actions = self._pairs.frame_set, in_play_order(self._pairs.actions)
        if self._frame_features is None or frame_set is None:
            return None, actions
        return self._frame_features[in_play_order(frame_set.of_clip)], actions


class MatcherLoss:
    """The matcher's loss. The training sentences and their corruptions are encoded once."""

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
        """Sample one batch, and return its loss `L`."""
        indices = rng.integers(len(self._rows), size=self._settings.batch_size)
        rows, count = self._rows[indices], len(indices)
        each, pairs = np.arange(count), self._pairs
        # `of_sentence` and `of_clip` collect each pair's indices into the batch's sentences and
        # clips.
        # 1. Other clips' sentences.
        clip = each.repeat(_RANDOM_NEGATIVES)
        other = rng.integers(count, size=len(clip))
        kept = is_false(pairs, rows[clip], rows[other])
        sentences, of_sentence, of_clip = indices, [each, other[kept]], [each, clip[kept]]
        # 2. Corrupted sentences.
        for number in self._corruptions:
            chosen = each[(number[rows] >= 0) & (rng.random(count) < _HARD_SHARE)]
            of_sentence.append(len(sentences) + np.arange(len(chosen)))
            of_clip.append(chosen)
            sentences = np.append(sentences, number[rows[chosen]])
        # 3. Reversed clips.
        is_reversed = pairs.is_directed[pairs.clip[rows]] & (rng.random(count) < _HARD_SHARE)
        reversed_clips = each[is_reversed & self._settings.reverse]
        of_sentence.append(reversed_clips)
        of_clip.append(count + np.arange(len(reversed_clips)))

        shown = np.append(rows, rows[reversed_clips])
        logits = model(
            model.encode_text(*self.vectors[sentences]),
            model.encode_clips(*clips.select(shown, np.arange(len(shown)) >= count)),
            *(torch.from_numpy(np.concatenate(parts)) for parts in (of_sentence, of_clip)),
        )
        false = F.softplus(logits[count:])
        return (F.softplus(-logits[:count]).mean() + false.sum() / max(len(false), 1)) / 2
