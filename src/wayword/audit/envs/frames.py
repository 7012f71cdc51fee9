"""Record the score that a pretrained reward model gives each distinct frame of an audit.

A *goal frame* is a frame on which the task was done. A frame is identified by its *digest*, a hash.
"""

import heapq
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wayword.audit.report.report import Frames
from wayword.envs.transitions import Transitions
from wayword.rewards.clips import Array, ClipMatcher, SharedOnCopy
from wayword.rewards.pretrained.scorer import Scorer

SHOWN = 5
"""The report shows this many goal frames, and the same number of other frames."""

Picture = tuple[float, bytes, Array]
"""A frame's priority for being shown, its digest and its pixels."""


@dataclass
class FrameScores(SharedOnCopy):
    """The model's score for each frame, against the last sentence of the instruction.

    Attributes:
        goal: The score of each goal frame, by its digest.
        others: The score of each frame that was seen with the task not done, by its digest.
        along_success: The score at each step of the shortest successful episode.
    """

    scorer: Scorer
    goal: dict[bytes, float] = field(default_factory=dict)
    others: dict[bytes, float] = field(default_factory=dict)
    along_success: list[float] = field(default_factory=list)
    _kept: tuple[list[Picture], list[Picture]] = field(default_factory=lambda: ([], []))

    def add(
        self, matcher: Any, transition: Transitions, so_far: list[float], is_goal: bool
    ) -> None:
        """Record the frame that was just scored. `so_far` holds the episode's scores so far."""
        digest, scores = matcher.latest(0), self.goal if is_goal else self.others
        if is_goal and (not self.along_success or len(so_far) < len(self.along_success)):
            self.along_success = list(so_far)
        if digest not in scores:
            scores[digest], kept = so_far[-1], self._kept[is_goal]
            # Keep the lowest-scoring goal frames, which set the threshold, and the highest-scoring
            # other frames, which are the likeliest false positives.
            rank = -so_far[-1] if is_goal else so_far[-1]
            if len(kept) < 4 * SHOWN or rank > kept[0][0]:
                heapq.heappush(kept, (rank, digest, np.array(matcher.picture(transition, 0))))
            if len(kept) > 4 * SHOWN:
                heapq.heappop(kept)

    def pictures(self, of_goal: bool) -> list[tuple[float, Array]]:
        """Return the lowest-scoring goal frames or the highest-scoring others, with scores."""
        scores = self.goal if of_goal else self._negatives
        kept = [(rank, key, frame) for rank, key, frame in self._kept[of_goal] if key in scores]
        return [(scores[digest], frame) for _, digest, frame in heapq.nlargest(SHOWN, kept)]

    def summary(self, coverage: float) -> Frames:
        """Return the report's `frames`, at a threshold that accepts `coverage` of goal frames."""
        negatives, threshold, rate = np.array(list(self._negatives.values())), None, None
        if self.goal:
            threshold = float(np.quantile(list(self.goal.values()), 1 - coverage, method="lower"))
            rate = float((negatives >= threshold).mean()) if len(negatives) else None
        return Frames(
            sentence=self.scorer.prompts.sentences[-1],
            of_goal=len(self.goal),
            others=len(negatives),
            threshold=threshold,
            false_positive_rate=rate,
            goal_scores=[score for score, _ in self.pictures(True)],
            other_scores=[score for score, _ in self.pictures(False)],
            along_success=self.along_success,
            encoded=self.scorer.encoded,
            model_seconds=self.scorer.seconds,
        )

    @property
    def _negatives(self) -> dict[bytes, float]:
        return {digest: score for digest, score in self.others.items() if digest not in self.goal}


def frame_scores_of(matcher: Any) -> FrameScores | None:
    """Return an empty `FrameScores` if a reward's matcher is a pretrained model."""
    model = matcher.model if isinstance(matcher, ClipMatcher) else None
    return FrameScores(model) if isinstance(model, Scorer) else None
