"""Evaluate a matcher on held-out pairs, separately against each kind of negative.

A matcher scores whether a sentence describes a clip. A *negative* is a false pair that is made from
a true pair, for example by changing the sentence's verb or by reversing the clip.
"""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import require
from wayword.common.torch.hardware import torch_threads
from wayword.rewards.matcher.classification import classification_scores
from wayword.rewards.matcher.negatives import negatives
from wayword.rewards.matcher.sentences import SentenceVectors
from wayword.rewards.matcher.settings import MatcherEvalSettings
from wayword.rewards.matcher.trained import load_matcher, read_pairs


@dataclass(frozen=True)
class MatcherEvaluation:
    """A matcher's scores on one split.

    Attributes:
        scores: Two arrays for each kind of negative: the scores of the true pairs that the
            negatives were made from, and the scores of the negatives.
        context: The split's name, and whether the sentences were generated or written by people.
    """

    scores: dict[str, tuple[Floats, Floats]]
    context: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        """Return the metrics as `--json` prints them."""
        kinds = {kind: classification_scores(*both) for kind, both in self.scores.items()}
        return {"negatives": kinds, **self.context}


def evaluate_matcher(run: str | PathLike[str], settings: MatcherEvalSettings) -> MatcherEvaluation:
    """Score a split's true pairs, and the negatives that are made from them."""
    matcher = load_matcher(run)
    pairs = read_pairs(replace(matcher.settings, pairs=settings.pairs or matcher.settings.pairs))
    rows, scores = pairs.rows(settings.split), {}
    negatives_by_kind = negatives(pairs, settings.split)
    require(negatives_by_kind, f"its {settings.split} pairs are too few to make false pairs from")
    sentences = [pairs.sentences[row] for row in rows]
    with torch_threads(1):
        if settings.pairs:
            SentenceVectors(matcher.encoder, sentences).require_legible()
        clips, true_scores = matcher.clips(pairs), np.zeros(len(pairs.sentences))
        true_scores[rows] = matcher.score_pairs(clips, rows, sentences)
        for kind, false_pairs in negatives_by_kind.items():
            false_scores = matcher.score_pairs(clips, *false_pairs)
            scores[kind] = true_scores[np.unique(false_pairs.rows)], false_scores
    return MatcherEvaluation(scores, {"split": settings.split, "sentences": pairs.authors})
