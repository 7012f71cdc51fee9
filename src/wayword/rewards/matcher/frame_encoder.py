"""The frozen part of a matcher's vision: the pretrained frame encoder, and the detector."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.arrays import Arrays, Floats, Ints
from wayword.common.runs.progress import progress
from wayword.common.storage.cache import remembered
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.torch.checkpoint import as_tensors, digest
from wayword.common.torch.hardware import seed_torch
from wayword.rewards.matcher.autoencoder import CODE_WIDTH, FrameEncoder, pretrained_encoder
from wayword.rewards.matcher.detector import Detector, detection_scores, trained_detector
from wayword.rewards.matcher.objects import OBJECT_WIDTH, object_features, users_boxes
from wayword.rewards.matcher.pairs import Footage, Pairs, Picture
from wayword.rewards.matcher.pictures import shrunk
from wayword.rewards.matcher.recorded import Recording
from wayword.rewards.matcher.settings import MatcherSettings

_RECIPE = 1
"""Raise it when a frame would be encoded as something else. It is part of the cache's keys."""

_MOST_PICTURES = 8000
"""To pretrain on."""

_AT_ONCE = 128
_DETECTED_AT_ONCE = 4


class FrozenFrameEncoder(nn.Module):
    """From frames to rows of numbers, which training never changes.

    A row is the frame encoder's code, or without pretraining the small picture itself, and then
    what the detector found.
    """

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__()
        self._settings = settings
        # In single precision, the last digits of a code would depend on the size of its batch.
        self.encoder = FrameEncoder().double().eval() if settings.pretrain else None
        self.detector = Detector() if settings.detector == "ram" else None
        self.width = CODE_WIDTH + OBJECT_WIDTH * (settings.detector != "none")

    def prepare(self, pairs: Pairs, footage: Footage, device: torch.device) -> None:
        """Pretrain both parts, or take them from the cache."""
        settings = self._settings
        budget = settings.vision_updates, settings.seed
        hardware = device.type, torch.get_num_threads()  # Each changes the order of sums.
        seen = np.unique(footage.of_clip[pairs.clip[pairs.rows("train")]])[:_MOST_PICTURES]
        recording = cache(lambda: Recording(settings.episodes))

        def encoder() -> Arrays:
            seed_torch(settings.seed)
            return pretrained_encoder(_pictures(footage, seen), *budget, device)

        def detector() -> Arrays:
            seed_torch(settings.seed)
            rows = np.flatnonzero(recording().split == 0)[:_MOST_PICTURES]
            boxes = [recording().boxes(row) for row in rows]
            return trained_detector(_pictures(recording().footage, rows), boxes, *budget, device)

        if self.encoder is not None:
            key = fingerprint(_RECIPE, "encoder", footage.fingerprint, seen, budget, hardware)
            self.encoder.load_state_dict(as_tensors(remembered("eyes", key, encoder)))
        if self.detector is not None:
            key = fingerprint(
                _RECIPE, "detector", recording().footage.fingerprint, budget, hardware
            )
            self.detector.load_state_dict(as_tensors(remembered("eyes", key, detector)))

    @torch.no_grad()
    def look(self, frames: Sequence[Picture]) -> Tensor:
        """`[N, ...]`: each frame's row, which does not depend on what other frames come with it."""
        pictures = shrunk(frames)
        parts = [pictures.flatten(1) if self.encoder is None else self.encoder(pictures)]
        if self._settings.detector != "none":
            parts.append(torch.from_numpy(object_features(self._boxes(frames, pictures))))
        return torch.cat([part.half() for part in parts], dim=1)

    def watch(self, footage: Footage) -> Tensor:
        """`look` at all of some footage."""

        def rows() -> Arrays:
            parts = []
            with progress("looking at frames", footage.count) as report:
                for first in range(0, footage.count, _AT_ONCE):
                    numbers = range(first, min(first + _AT_ONCE, footage.count))
                    parts.append(self.look([footage.picture(number) for number in numbers]))
                    report(numbers.stop, "frames")
            return {"rows": torch.cat(parts).numpy()}

        # A user's detector may have changed, and whole pictures would fill the cache.
        if self.encoder is None or self._settings.detector not in ("ram", "none"):
            return torch.from_numpy(rows()["rows"])
        key = fingerprint(
            _RECIPE, footage.fingerprint, digest(self.state_dict()), torch.get_num_threads()
        )
        return as_tensors(remembered("eyes", key, rows))["rows"]

    @torch.no_grad()
    def detector_scores(self) -> dict[str, float] | None:
        """How well its own detector does on the frames of held-out episodes."""
        if self.detector is None:
            return None
        recording = Recording(self._settings.episodes)
        rows = np.flatnonzero(recording.split == 2)[::4]
        found = self.detector.detect(_pictures(recording.footage, rows))
        return detection_scores(found, [recording.boxes(row) for row in rows])

    def _boxes(self, frames: Sequence[Picture], pictures: Tensor) -> Floats:
        if self.detector is None:
            return users_boxes(self._settings.detector, frames)
        # Convolutions are slow in double precision, so here every batch has one size.
        padded = F.pad(pictures, (0, 0) * 3 + (0, -len(pictures) % _DETECTED_AT_ONCE))
        parts = torch.split(padded.contiguous(memory_format=torch.channels_last), _DETECTED_AT_ONCE)
        return np.concatenate([self.detector.detect(part) for part in parts])[: len(pictures)]


def _pictures(footage: Footage, numbers: Ints) -> Tensor:
    return shrunk(map(footage.picture, numbers.tolist()))
