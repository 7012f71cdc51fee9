"""The settings for training a matcher, which scores whether a sentence describes a clip."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from wayword.common.errors import require
from wayword.common.plugins import is_plugin
from wayword.common.runs.settings import SEEDS, Unused, check_settings

JOB = "matcher"
EMULATOR = "emulator"

_RANGES = {
    "seed": SEEDS,
    "updates": (1, math.inf),
    "vision_updates": (1, math.inf),
    "members": (1, 64),
    "batch_size": (2, 4096),
    "episodes": (60, 200_000),
    "width": (8, 2048),
    "learning_rate": (1e-12, math.inf),
    "dropout": (0, 0.95),
}


@dataclass(frozen=True, kw_only=True)
class MatcherSettings:
    """Train a model to say whether a clip matches a sentence.

    This is appendix G of Huang et al. 2023 (https://arxiv.org/abs/2305.16621). The loss is the
    binary cross-entropy of true and false pairs, with the two weighted equally.
    """

    pairs: str
    """The source of the clip-sentence pairs: a folder of the atari-lang data set, or the word
    emulator, which records clips and generates their sentences."""
    seed: int = 0
    """The random seed of the weights and the batches. It never changes the pairs or their
    splits."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The name or folder of the frozen sentence encoder. The paper uses sentence-t5-base."""
    frames: bool | None = None
    """Let the matcher read the frames of each clip. By default it does if the clips have any."""
    actions: bool | None = None
    """Let the matcher read the actions of each clip. By default it does if it reads no frames."""
    pretrain: bool = True
    """Pretrain the frame encoder as a masked autoencoder, and freeze it."""
    detector: str = "ram"
    """The object detector: ram (one that is trained on boxes from the emulator's memory), none, or
    your own module:function."""
    differences: bool = True
    """Also read how each frame differs from the one before."""
    head: Literal["gated", "cosine"] = "gated"
    """How the sentence and the clip are compared: by a classifier with gated cross-attention
    (gated), or by the cosine of their vectors (cosine)."""
    members: int | None = None
    """The number of models in the ensemble, whose logits are averaged. The default is 5, or 1 if
    the matcher reads frames."""
    corrupt: bool = True
    """Make extra false pairs by replacing one verb or noun phrase of a true sentence."""
    reverse: bool = True
    """Make extra false pairs by playing clips backwards."""
    mirror: bool = True
    """Also train on atari-lang's pairs with left and right swapped, unless frames are read."""
    control: Literal["text-only", "clip-only"] | None = None
    """Hide the clip or the sentence of every pair, to measure the accuracy that is possible without
    it."""
    test_games: tuple[str, ...] = ("249", "324", "958", "1381")
    """The ids of atari-lang's recorded games that are held out for `matcher eval`."""
    validation_games: tuple[str, ...] = ("1256",)
    """The ids of atari-lang's recorded games that are held out to choose settings, and to calibrate
    a conformal threshold."""
    episodes: int = 3000
    """The number of short random rollouts to record from the emulator. They are the clips of
    --pairs emulator, and the training data of the detector."""
    updates: int | None = None
    """The number of optimiser steps to train for. The default is 1,200, or 2,000 if the matcher
    reads frames."""
    vision_updates: int = 700
    """The number of optimiser steps for pretraining the autoencoder, and for training the
    detector."""
    batch_size: int = 48
    """The number of true pairs in each update."""
    learning_rate: float = 4e-3
    """The peak learning rate of the AdamW optimiser."""
    width: int = 64
    """The width of the matcher's hidden vectors."""
    dropout: float = 0.25
    """The dropout rate on the vectors of the sentence and of the clip."""

    def __post_init__(self) -> None:
        check_settings(self, _RANGES)
        require(self.width % 8 == 0, f"width must be a multiple of 8, not {self.width}")
        require(
            self.detector in ("ram", "none") or is_plugin(self.detector),
            f"unknown detector {self.detector!r}; choose ram, none or your own module:function",
        )
        require(
            self.frames is not False or self.actions is not False,
            "a matcher must read frames, actions or both",
        )
        for name in "test_games", "validation_games":
            require(getattr(self, name), f"{name} must list at least one game")
        shared = sorted(set(self.test_games) & set(self.validation_games))
        require(not shared, f"game {''.join(shared[:1])} is both a test and a validation game")

    def completed(self, has_frames: bool) -> Self:
        """Return the settings with each default that depends on the pairs filled in.

        Args:
            has_frames: Whether the pairs have frames.
        """
        frames = has_frames if self.frames is None else self.frames
        require(
            has_frames or not frames,
            f"{self.pairs}: has no frames; they are read from frames/GAME/NUMBER.png",
        )
        return replace(
            self,
            frames=frames,
            actions=not frames if self.actions is None else self.actions,
            members=self.members or (1 if frames else 5),
            updates=self.updates or (2000 if frames else 1200),
        )

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> Unused:
        """Return the settings that have no effect on a run, each with the reason.

        Args:
            values: The settings of the run, by name. They must include `frames`.
        """
        frames, is_recorded = values["frames"], values["pairs"] == EMULATOR
        detects = frames and values.get("detector", cls.detector) == "ram"
        unused: Unused = {}
        if not frames:
            names = "pretrain", "detector", "differences"
            unused |= dict.fromkeys(names, "it is for a matcher that reads frames")
        if not (detects or (frames and values.get("pretrain", cls.pretrain))):
            unused["vision_updates"] = "no frame encoder or detector is pretrained"
        if not (detects or is_recorded):
            unused["episodes"] = "nothing is recorded from the emulator"
        if is_recorded:
            unused |= dict.fromkeys(("test_games", "validation_games"), "it is for atari-lang")
        if frames or is_recorded:
            unused["mirror"] = "it is for atari-lang's pairs, without their frames"
        return unused


@dataclass(frozen=True, kw_only=True)
class MatcherEvalSettings:
    """The held-out pairs on which a matcher is evaluated."""

    split: Literal["test", "validation"] = "test"
    """The held-out pairs to score. Use validation to choose settings, and test to report
    results."""
    pairs: str | None = None
    """The pairs to evaluate on, such as the run's atari-lang folder after it has moved. The default
    is the source that the run was trained on."""

    def __post_init__(self) -> None:
        check_settings(self, {})
