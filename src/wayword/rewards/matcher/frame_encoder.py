"""Turn frames into the features that a matcher (the learned reward model) reads."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.arrays import Arrays, Floats, Ints
from wayword.common.runs.progress import progress
from wayword.common.storage.cache import cached_arrays
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.torch.checkpoint import as_tensors, digest
from wayword.common.torch.hardware import seed_torch
from wayword.rewards.matcher.autoencoder import CODE_WIDTH, FrameEncoder, pretrained_encoder
from wayword.rewards.matcher.detector import Detector, detection_scores, trained_detector
from wayword.rewards.matcher.objects import OBJECT_WIDTH, object_features, run_user_detector
from wayword.rewards.matcher.pairs import SPLITS, FrameSet, Pairs, Picture
from wayword.rewards.matcher.pictures import downsample
from wayword.rewards.matcher.recorded import Recording
from wayword.rewards.matcher.settings import MatcherSettings

_CACHE_VERSION = 1
"""Part of the cache's keys. Increase it whenever the encoding of a frame changes."""

_MAX_PRETRAINING_FRAMES = 8000
_BATCH_SIZE = 128
_DETECTOR_BATCH_SIZE = 4


class FrozenFrameEncoder(nn.Module):
    """Encode frames as feature vectors, which the matcher's training does not change.

    A vector is the output of the pretrained `FrameEncoder`, followed by features of the detected
    objects. With `--no-pretrain`, the downsampled pixels replace that output.
    """

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__()
        self._settings = settings
        # In float32, the last digits of a frame's encoding would depend on the batch size.
        self.encoder = FrameEncoder().double().eval() if settings.pretrain else None
        self.detector = Detector() if settings.detector == "ram" else None
        self.width = CODE_WIDTH + (0 if settings.detector == "none" else OBJECT_WIDTH)

    def prepare(self, pairs: Pairs, frame_set: FrameSet, device: torch.device) -> None:
        """Pretrain the frame encoder and the detector, or load their weights from the cache."""
        settings = self._settings
        updates_and_seed = settings.vision_updates, settings.seed
        # The device and the thread count affect rounding, so they belong in the cache's key.
        hardware = device.type, torch.get_num_threads()
        train_clips = pairs.clip[pairs.rows("train")]
        train_frames = np.unique(frame_set.of_clip[train_clips])[:_MAX_PRETRAINING_FRAMES]
        recording = cache(lambda: Recording(settings.episodes))

        def train_encoder() -> Arrays:
            seed_torch(settings.seed)
            return pretrained_encoder(_pictures(frame_set, train_frames), *updates_and_seed, device)

        def train_detector() -> Arrays:
            seed_torch(settings.seed)
            is_train = recording().split == SPLITS.index("train")
            rows = np.flatnonzero(is_train)[:_MAX_PRETRAINING_FRAMES]
            boxes = [recording().boxes(row) for row in rows]
            pictures = _pictures(recording().frame_set, rows)
            return trained_detector(pictures, boxes, *updates_and_seed, device)

        def load(module: nn.Module, train: Callable[[], Arrays], *inputs: object) -> None:
            key = fingerprint(_CACHE_VERSION, *inputs, updates_and_seed, hardware)
            module.load_state_dict(as_tensors(cached_arrays("eyes", key, train)))

        if self.encoder is not None:
            load(self.encoder, train_encoder, "encoder", frame_set.fingerprint, train_frames)
        if self.detector is not None:
            load(self.detector, train_detector, "detector", recording().frame_set.fingerprint)

    @torch.no_grad()
    def encode(self, frames: Sequence[Picture]) -> Tensor:
        """Return each frame's feature vector, which does not depend on the rest of the batch."""
        pictures = downsample(frames)
        parts = [pictures.flatten(1) if self.encoder is None else self.encoder(pictures)]
        if self._settings.detector != "none":
            parts.append(torch.from_numpy(object_features(self._boxes(frames, pictures))))
        return torch.cat([part.half() for part in parts], dim=1)

    def encode_all(self, frame_set: FrameSet) -> Tensor:
        """Encode every frame of a set, with a progress bar and a disk cache."""

        def rows() -> Arrays:
            parts = []
            with progress("encoding frames", frame_set.count) as report:
                for first in range(0, frame_set.count, _BATCH_SIZE):
                    numbers = range(first, min(first + _BATCH_SIZE, frame_set.count))
                    parts.append(self.encode([frame_set.picture(number) for number in numbers]))
                    report(numbers.stop, "frames")
            return {"rows": torch.cat(parts).numpy()}

        # Do not cache: a user's detector may change, and raw pixels would fill the disk.
        if self.encoder is None or self._settings.detector not in ("ram", "none"):
            return torch.from_numpy(rows()["rows"])
        weights = digest(self.state_dict())
        key = fingerprint(_CACHE_VERSION, frame_set.fingerprint, weights, torch.get_num_threads())
        return as_tensors(cached_arrays("eyes", key, rows))["rows"]

    @torch.no_grad()
    def detector_scores(self) -> dict[str, float] | None:
        """Evaluate the built-in detector on test episodes. Return `None` if it is not used."""
        if self.detector is None:
            return None
        recording = Recording(self._settings.episodes)
        rows = np.flatnonzero(recording.split == SPLITS.index("test"))[::4]
        predictions = self.detector.detect(_pictures(recording.frame_set, rows))
        return detection_scores(predictions, [recording.boxes(row) for row in rows])

    def _boxes(self, frames: Sequence[Picture], pictures: Tensor) -> Floats:
        if self.detector is None:
            return run_user_detector(self._settings.detector, frames)
        # Rounding must not depend on the number of frames. Convolutions in float64 are too slow, so
        # pad to batches of a fixed size instead.
        padded = F.pad(pictures, (0, 0) * 3 + (0, -len(pictures) % _DETECTOR_BATCH_SIZE))
        padded = padded.contiguous(memory_format=torch.channels_last)
        parts = torch.split(padded, _DETECTOR_BATCH_SIZE)
        return np.concatenate([self.detector.detect(part) for part in parts])[: len(pictures)]


def _pictures(frame_set: FrameSet, numbers: Ints) -> Tensor:
    return downsample(map(frame_set.picture, numbers.tolist()))
