"""The prompts of a pretrained reward, and the interface that each kind of model implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from wayword.common.arrays import Floats
from wayword.rewards.pretrained.cache import Frame, Vectors


@dataclass(frozen=True)
class Prompts:
    """The sentences that a pretrained model compares with each frame.

    Attributes:
        sentences: The steps of the instruction.
        negatives: Descriptions of what must not be rewarded.
        baseline: A description of the scene without the goal.
        projection: How far to move a frame's embedding to the baseline-goal line, from 0 to 1.
    """

    sentences: tuple[str, ...]
    negatives: tuple[str, ...] = ()
    baseline: str | None = None
    projection: float = 0.0

    @property
    def texts(self) -> tuple[str, ...]:
        """Every sentence that the model reads: the steps, the negatives, and then the baseline."""
        return *self.sentences, *self.negatives, *filter(None, [self.baseline])


class Backbone(Protocol):
    """A loaded vision-language model.

    Attributes:
        is_probability: Whether its scores are probabilities, and not cosines.
    """

    is_probability: ClassVar[bool]

    def key(self, prompts: Prompts) -> str:
        """Return the key under which `encode`'s results are cached. Refuse unreadable prompts."""

    def encode(self, frames: Sequence[Frame], prompts: Prompts) -> Vectors:
        """Run the model, and return one vector for each frame. This is the expensive call."""

    def score(self, encodings: Vectors, prompts: Prompts) -> Floats:
        """Return scores `[N, S]` from the vectors that `encode` returned."""
