"""What a pretrained model pays for, among the distinct frames that an audit has met."""

import heapq
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wayword.audit.report.report import Frames
from wayword.envs.transitions import Transitions
from wayword.rewards.clips import Array, ClipMatcher, Shared
from wayword.rewards.pretrained.scorer import Scorer

SHOWN = 5
"""Pictures of the goal, and as many of what is not."""

Picture = tuple[float, bytes, Array]
"""A frame after its score and its digest."""


@dataclass
class FrameScores(Shared):
    """The score of the instruction's last sentence for each frame.

    Attributes:
        goal: By digest, the frames on which the task was done.
        others: The rest, and any of those that were also met with the task undone.
        along: The scores of the shortest successful episode.
    """

    scorer: Scorer
    goal: dict[bytes, float] = field(default_factory=dict)
    others: dict[bytes, float] = field(default_factory=dict)
    along: list[float] = field(default_factory=list)
    _kept: tuple[list[Picture], list[Picture]] = field(default_factory=lambda: ([], []))

    def add(self, matcher: Any, done: Transitions, trail: list[float], is_goal: bool) -> None:
        """Take the frame that a matcher has just scored. `trail` ends with its score."""
        digest, scores = matcher.latest(0), self.goal if is_goal else self.others
        if is_goal and len(trail) < len(self.along or [*trail, 0]):
            self.along = list(trail)
        if digest not in scores:
            scores[digest], kept = trail[-1], self._kept[is_goal]
            # The goal's worst frames are the ones that set the threshold.
            rank = -trail[-1] if is_goal else trail[-1]
            if len(kept) < 4 * SHOWN or rank > kept[0][0]:
                heapq.heappush(kept, (rank, digest, np.array(matcher.picture(done, 0))))
            if len(kept) > 4 * SHOWN:
                heapq.heappop(kept)

    def pictures(self, of_goal: bool) -> list[tuple[float, Array]]:
        """The goal's worst-paid frames, or the best-paid of the others, each after its score."""
        scores = self.goal if of_goal else self._false
        kept = (each for each in self._kept[of_goal] if each[1] in scores)
        return [(scores[digest], frame) for _, digest, frame in heapq.nlargest(SHOWN, kept)]

    def summary(self, coverage: float) -> Frames:
        """For the report."""
        false, level, rate = np.array(list(self._false.values())), None, None
        if self.goal:
            level = float(np.quantile(list(self.goal.values()), 1 - coverage, method="lower"))
            rate = float((false >= level).mean()) if len(false) else None
        return Frames(
            sentence=self.scorer.wanted.sentences[-1],
            of_goal=len(self.goal),
            others=len(false),
            threshold=level,
            false_positive_rate=rate,
            goal_scores=[score for score, _ in self.pictures(True)],
            other_scores=[score for score, _ in self.pictures(False)],
            along_success=self.along,
            encoded=self.scorer.encoded,
            model_seconds=self.scorer.seconds,
        )

    @property
    def _false(self) -> dict[bytes, float]:
        return {digest: score for digest, score in self.others.items() if digest not in self.goal}


def frame_scores_of(matcher: Any) -> FrameScores | None:
    """An empty one, if a reward's matcher is a pretrained model."""
    model = matcher.model if isinstance(matcher, ClipMatcher) else None
    return FrameScores(model) if isinstance(model, Scorer) else None
