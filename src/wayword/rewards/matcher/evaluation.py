"""Evaluate a matcher on held-out pairs, separately against each kind of negative."""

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
        scores: For each kind of negative, the scores of the true pairs that have such a negative,
            and the scores of those negatives.
        context: The split, and who wrote the sentences.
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
    made = negatives(pairs, settings.split)
    require(made, f"its {settings.split} pairs are too few to make false ones from")
    sentences = [pairs.sentences[row] for row in rows]
    with torch_threads(1):
        if settings.pairs:
            SentenceVectors(matcher.encoder, sentences).require_legible()
        clips, true = matcher.clips(pairs), np.zeros(len(pairs.sentences))
        true[rows] = matcher.score_pairs(clips, rows, sentences)
        for kind, false in made.items():
            scores[kind] = true[np.unique(false.rows)], matcher.score_pairs(clips, *false)
    return MatcherEvaluation(scores, {"split": settings.split, "sentences": pairs.authors})
