"""Load a trained matcher from its run folder, to score held-out pairs or to serve as a reward.

A matcher is a model that scores whether a sentence describes a clip.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError
from wayword.common.runs.folder import RunFolder
from wayword.common.torch.checkpoint import load_checkpoint
from wayword.common.torch.hardware import forked_rng, torch_threads
from wayword.envs.matchers import WINDOW
from wayword.envs.montezuma.emulator import FRAMES_PER_STEP
from wayword.rewards.matcher.atari_lang import read_atari_lang
from wayword.rewards.matcher.encoder import Encoder
from wayword.rewards.matcher.frame_encoder import FrozenFrameEncoder
from wayword.rewards.matcher.loss import Clips
from wayword.rewards.matcher.model import MatcherEnsemble, Text
from wayword.rewards.matcher.pairs import CLIP_FRAMES, Pairs
from wayword.rewards.matcher.recorded import Recording, frame_by_frame
from wayword.rewards.matcher.sentences import SentenceVectors
from wayword.rewards.matcher.settings import EMULATOR, JOB, MatcherSettings

_BATCH_SIZE = 128
_DIGITS = 4
"""Scores are rounded to this many decimals from float64, so the batch size cannot affect them."""


def read_pairs(settings: MatcherSettings) -> Pairs:
    """Read or record the pairs that `settings.pairs` names."""
    if settings.pairs == EMULATOR:
        return Recording(settings.episodes).pairs()
    games = settings.test_games, settings.validation_games
    return read_atari_lang(Path(settings.pairs), *games, frames=settings.frames is not False)


@dataclass(frozen=True, eq=False)
class LearnedMatcher:
    """A trained matcher as a `ClipModel`, which runs on the CPU.

    Attributes:
        settings: The settings, with the defaults of `frames` and `actions` filled in.
        encoder: The version of the sentence encoder that the matcher was trained with.
        vision: The frozen frame encoder, if the matcher reads frames.
        span: The number of game frames in one clip.
    """

    folder: RunFolder
    settings: MatcherSettings
    encoder: Encoder
    vision: FrozenFrameEncoder | None
    model: MatcherEnsemble
    span: int
    _encoded_text: dict[tuple[str, ...], list[Text]] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return CLIP_FRAMES if self.vision else 0

    @property
    def every(self) -> int:
        return round(self.span / FRAMES_PER_STEP / (CLIP_FRAMES - 1)) if self.vision else WINDOW

    @property
    def actions(self) -> int:
        return math.ceil(self.span / FRAMES_PER_STEP) if self.settings.actions else 0

    @cached_property
    def calibration(self) -> Sequence[float]:
        """The matcher's scores for the validation pairs."""
        scores: list[float] = self.folder.description()["calibration"]
        return scores

    def encode_frames(self, frames: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        assert self.vision is not None
        with torch_threads(1):
            return list(self.vision.encode(frames).numpy())

    @torch.no_grad()
    def score(self, seen: NDArray[Any], actions: Ints, sentences: Sequence[str]) -> Floats:
        key, count = tuple(sentences), len(sentences)
        frame_actions = frame_by_frame(actions)[:, -self.span :]
        with torch_threads(1):
            if key not in self._encoded_text:
                vectors = SentenceVectors(self.encoder, key)
                vectors.require_legible()
                vectors.require_untruncated()
                self._encoded_text[key] = self.model.encode_text(*vectors[np.arange(count)])
            clips = torch.from_numpy(seen), torch.from_numpy(frame_actions)
            pair = torch.arange(len(seen) * count)
            logits = self.model(self._encoded_text[key], clips, pair % count, pair // count)
        return _scores(logits).reshape(-1, count)

    def clips(self, pairs: Pairs) -> Clips:
        """Prepare the clips of some pairs, and encode their frames if the matcher reads frames."""
        if self.vision is None:
            return Clips(pairs, None)
        if pairs.frame_set is None:
            raise InputError(f"{self.folder.path}: it reads frames, and these pairs have none")
        return Clips(pairs, self.vision.encode_all(pairs.frame_set))

    @torch.no_grad()
    def score_pairs(
        self, clips: Clips, rows: Ints, sentences: Sequence[str], backwards: bool = False
    ) -> Floats:
        """Score each `sentences[i]` against the clip of pair `rows[i]`."""
        model, vectors = self.model.eval(), SentenceVectors(self.encoder, sentences)
        scores = []
        for batch in np.split(np.arange(len(rows)), range(_BATCH_SIZE, len(rows), _BATCH_SIZE)):
            distinct, clip = np.unique(rows[batch], return_inverse=True)
            clip_inputs = clips.select(distinct, np.full(len(distinct), backwards))
            texts = model.encode_text(*vectors[batch])
            logits = model(texts, clip_inputs, torch.arange(len(batch)), torch.from_numpy(clip))
            scores.append(_scores(logits))
        return np.concatenate(scores)


def build(
    folder: RunFolder, settings: MatcherSettings, encoder: Encoder, span: int, text_width: int
) -> LearnedMatcher:
    """Build an untrained matcher for clips of `span` game frames."""
    vision = FrozenFrameEncoder(settings) if settings.frames else None
    model = MatcherEnsemble(settings, text_width, vision.width if vision else 0)
    return LearnedMatcher(folder, settings, encoder, vision, model, span)


def load_matcher(path: str | PathLike[str]) -> LearnedMatcher:
    """Load a finished run, from its folder and its sentence encoder alone."""
    folder = RunFolder(path)
    settings = folder.settings(JOB, MatcherSettings)
    folder.require_finished()
    description = folder.description()
    encoder = Encoder.of_run(folder.path, settings.encoder, folder.config().record("data").fields)
    with forked_rng(torch.device("cpu")):
        matcher = build(folder, settings, encoder, description["span"], description["text_width"])
    saved = load_checkpoint(folder.checkpoint_file, only=["model", "eyes"]).groups
    matcher.model.double().eval().load_state_dict(saved["model"])
    if matcher.vision:
        matcher.vision.load_state_dict(saved["eyes"])
    return matcher


def _scores(logits: Tensor) -> Floats:
    return logits.cpu().double().sigmoid().numpy().round(_DIGITS)
