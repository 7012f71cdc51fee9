"""The matcher's loss (Huang et al. 2023, appendix G, https://arxiv.org/abs/2305.16621).

The matcher outputs a logit `z` that a sentence describes a clip. Its loss is a binary cross-entropy
in which the true pairs and the false pairs have equal total weight::

    L = (mean over true pairs of -log sigmoid(z) + mean over false pairs of -log sigmoid(-z)) / 2

A batch has true pairs, and three kinds of false pairs:

1. A clip with another clip's sentence.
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
from wayword.rewards.matcher.negatives import corrupted, is_mismatched
from wayword.rewards.matcher.pairs import Pairs
from wayword.rewards.matcher.sentences import SentenceVectors
from wayword.rewards.matcher.settings import MatcherSettings

_RANDOM_NEGATIVES = 6
_HARD_SHARE = 0.35
"""The probability that a true pair also yields a hard negative, for each kind (2 and 3 above)."""


class Clips:
    """The clips of a set of pairs, as model inputs. `frame_features` has one row for each frame."""

    def __init__(self, pairs: Pairs, frame_features: Tensor | None) -> None:
        self._pairs, self._frame_features = pairs, frame_features

    def select(self, rows: Ints, backwards: Bools) -> tuple[Tensor | None, Tensor]:
        """Return the frame features and the actions of the pairs whose indices are `rows`.

        A pair's clip is reversed in time where `backwards` is true.
        """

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
            corruptions = corrupted(pairs, self._rows, part)
            sentence_index = np.full(len(pairs.sentences), -1)
            sentence_index[corruptions.rows] = len(sentences) + np.arange(len(corruptions.rows))
            self._corruptions.append(sentence_index)
            sentences += corruptions.sentences
        self.vectors = SentenceVectors(encoder, sentences)
        if num_cut := self.vectors.is_cut[: len(self._rows)].sum():
            note(
                f"{num_cut} of {len(self._rows)} training sentences are cut at {MAX_TOKENS} tokens"
            )

    def __call__(self, model: MatchModel, clips: Clips, rng: np.random.Generator) -> Tensor:
        """Sample one batch, and return its loss `L`."""
        indices = rng.integers(len(self._rows), size=self._settings.batch_size)
        rows, count = self._rows[indices], len(indices)
        positions, pairs = np.arange(count), self._pairs
        # Each pair is an index into the batch's sentences and an index into its clips. The true
        # pairs come first.

        # 1. Other clips' sentences.
        clip = positions.repeat(_RANDOM_NEGATIVES)
        other = rng.integers(count, size=len(clip))
        kept = is_mismatched(pairs, rows[clip], rows[other])
        sentences = indices
        sentence_indices, clip_indices = [positions, other[kept]], [positions, clip[kept]]
        # 2. Corrupted sentences.
        for corruption_of_row in self._corruptions:
            chosen = positions[(corruption_of_row[rows] >= 0) & (rng.random(count) < _HARD_SHARE)]
            sentence_indices.append(len(sentences) + np.arange(len(chosen)))
            clip_indices.append(chosen)
            sentences = np.append(sentences, corruption_of_row[rows[chosen]])
        # 3. Reversed clips.
        is_reversed = pairs.is_directed[pairs.clip[rows]] & (rng.random(count) < _HARD_SHARE)
        reversed_clips = positions[is_reversed & self._settings.reverse]
        sentence_indices.append(reversed_clips)
        clip_indices.append(count + np.arange(len(reversed_clips)))

        clip_rows = np.append(rows, rows[reversed_clips])
        text = model.encode_text(*self.vectors[sentences])
        backwards = np.arange(len(clip_rows)) >= count
        clip_tokens = model.encode_clips(*clips.select(clip_rows, backwards))
        sentence_of_pair = torch.from_numpy(np.concatenate(sentence_indices))
        clip_of_pair = torch.from_numpy(np.concatenate(clip_indices))
        logits = model(text, clip_tokens, sentence_of_pair, clip_of_pair)
        false_losses = F.softplus(logits[count:])
        true_losses = F.softplus(-logits[:count])
        return (true_losses.mean() + false_losses.sum() / max(len(false_losses), 1)) / 2
