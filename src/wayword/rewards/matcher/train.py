"""Train a matcher in a run folder, and resume the run if it was stopped.

A matcher is a reward model that scores whether a sentence describes a clip.
"""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from wayword.common.errors import require
from wayword.common.plugins import plugin_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.loggers import Callback
from wayword.common.runs.progress import note
from wayword.common.runs.settings import to_json
from wayword.common.torch import checkpoint as store
from wayword.common.torch.hardware import forked_rng, pick_device, seed_torch, torch_threads
from wayword.common.torch.loop import Loop
from wayword.rewards.matcher.encoder import Encoder
from wayword.rewards.matcher.fitting import Fitter
from wayword.rewards.matcher.loss import MatcherLoss
from wayword.rewards.matcher.mirroring import mentions_left_or_right, with_mirror_images
from wayword.rewards.matcher.pairs import SPLITS, Pairs
from wayword.rewards.matcher.sentences import SentenceVectors
from wayword.rewards.matcher.settings import EMULATOR, JOB, MatcherSettings
from wayword.rewards.matcher.trained import build, read_pairs
from wayword.text.legibility import sample_of

_PATH_SETTINGS = ("pairs", "encoder")
"""The settings that are paths, and so may change when a run is resumed."""

_UPDATES_PER_LOG_ROW = 50
_LEGIBILITY_SAMPLE = 256
"""The number of sentences that are sampled to check that the encoder can read the pairs."""

_CANNOT_EXTEND_MESSAGE = (
    "its learning rate is scheduled over fewer updates, so it cannot be trained for longer; "
    "choose another --out to train a new matcher with these settings"
)


def train(
    settings: MatcherSettings,
    out: str | PathLike[str],
    *,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    tensorboard: bool = False,
    callback: Callback | None = None,
) -> dict[str, Any]:
    """Train a matcher, and return the run's summary. `wayword.train` documents the arguments."""
    folder = RunFolder(out)
    loop = Loop(folder, checkpoint_seconds, tensorboard, callback)
    chosen_device = pick_device(device)
    stored_inputs = folder.config().record("data").fields if folder.has_begun else {}
    encoder = Encoder.find(settings.encoder, _revision(folder, settings, stored_inputs))
    pairs, inputs = read_pairs(settings), encoder.marks
    requested, settings = settings, _completed(settings, pairs)
    unused = settings.unused(vars(settings))
    folder.refuse_unused(JOB, requested, settings, unused)
    if stored_inputs:
        inputs = {key: value for key, value in inputs.items() if key in stored_inputs}
    else:
        SentenceVectors(encoder, sample_of(pairs.sentences, _LEGIBILITY_SAMPLE)).require_legible()
    inputs["pairs"], modules = pairs.fingerprint, plugin_sources(settings.detector)
    if settings.frames and pairs.frame_set:
        inputs["frames"] = pairs.frame_set.fingerprint
    may_differ = [*_PATH_SETTINGS, *unused]
    with (
        folder.claim(
            JOB, to_json(settings), inputs, may_differ, "updates", modules, _CANNOT_EXTEND_MESSAGE
        ),
        forked_rng(chosen_device),
        torch_threads(1 if threads is None else threads),
    ):
        if folder.is_finished:
            return folder.report_already_finished()
        run = _Run(settings, pairs, encoder, folder, chosen_device)
        loop.resume(run)
        run.encode_clip_frames()
        loop.run(run, "matcher", run.updates)
        folder.finish(run.conclude(loop.seconds))
    return folder.summary()


def _revision(
    folder: RunFolder, settings: MatcherSettings, stored_inputs: dict[str, str]
) -> str | None:
    """Return the encoder revision that the run started with, even if the Hub has a newer one."""
    if not stored_inputs:
        return None
    stored_encoder = folder.config().record("settings").fields.get("encoder")
    return stored_inputs.get("revision") if stored_encoder == settings.encoder else None


def _completed(settings: MatcherSettings, pairs: Pairs) -> MatcherSettings:
    """Fill in the defaults that depend on the pairs, and make the paths absolute."""
    for split in SPLITS:
        require(len(pairs.rows(split)), f"{settings.pairs}: has no {split} pairs")
    is_local = Path(settings.encoder).is_dir()
    return replace(
        settings.completed(pairs.frame_set is not None),
        pairs=EMULATOR if settings.pairs == EMULATOR else str(Path(settings.pairs).resolve()),
        encoder=str(Path(settings.encoder).resolve()) if is_local else settings.encoder,
    )


class _Run:
    """A matcher's training state, as the `Trainer` that `Loop` advances and saves."""

    unit = "update"

    def __init__(
        self,
        settings: MatcherSettings,
        pairs: Pairs,
        encoder: Encoder,
        folder: RunFolder,
        device: torch.device,
    ) -> None:
        self._settings, self._pairs, self._folder = settings, pairs, folder
        self.updates = settings.updates or 1
        self._losses: list[float] = []
        if settings.mirror and not settings.frames and not pairs.facts:
            if mentions_left_or_right(pairs):
                pairs = with_mirror_images(pairs)
            else:
                note('no mirror images are made, since few sentences say "left" or "right"')
        self._loss = MatcherLoss(pairs, settings, encoder)
        seed_torch(settings.seed)
        span = pairs.actions.shape[1]
        self._matcher = build(folder, settings, encoder, span, self._loss.vectors.width)
        vision, model = self._matcher.vision, self._matcher.model.to(device)
        if vision and pairs.frame_set and not folder.checkpoint_file.exists():
            vision.prepare(pairs, pairs.frame_set, device)
        self._augmented_pairs = pairs
        self._fitter = Fitter(model, settings.learning_rate, self.updates, settings.seed)

    @property
    def done(self) -> int:
        return len(self._losses)

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        vision = {"eyes": self._matcher.vision} if self._matcher.vision else {}
        return {"model": self._matcher.model, "optimiser": self._fitter.optimiser, **vision}

    def save_rest(self) -> store.Checkpoint:
        return store.Checkpoint({}, {"losses": self._losses})

    def load_rest(self, saved: store.Checkpoint) -> None:
        self._losses = saved.state["losses"]

    def encode_clip_frames(self) -> None:
        """Encode the frames once, now that the frozen encoder has its weights."""
        self._clips = self._matcher.clips(self._augmented_pairs)

    def advance(self) -> tuple[str, dict[str, float] | None]:
        members, losses = self._matcher.model, self._losses

        def loss(rng: np.random.Generator) -> Tensor:
            return torch.stack([self._loss(m, self._clips, rng) for m in members]).mean()

        losses.append(self._fitter.update(self.done, loss))
        is_due = self.done % _UPDATES_PER_LOG_ROW == 0 or self.done == self.updates
        row = self.metrics()[-1] if is_due else None
        return f"loss {fmean(losses[-_UPDATES_PER_LOG_ROW:]):.3f}", row

    def conclude(self, seconds: float) -> dict[str, Any]:
        """Calibrate the matcher on the validation pairs, and return the run's summary."""
        matcher, pairs, rows = self._matcher, self._pairs, self._pairs.rows("validation")
        scores = matcher.score_pairs(self._clips, rows, [pairs.sentences[row] for row in rows])
        shape = {"span": matcher.span, "text_width": self._loss.vectors.width}
        self._folder.write_description(shape | {"calibration": sorted(scores.tolist())})
        frozen = matcher.vision.state_dict(prefix="eyes.") if matcher.vision else {}
        detector = matcher.vision.detector_scores() if matcher.vision else None
        return {
            "weights_sha256": store.digest(matcher.model.state_dict() | frozen),
            "seconds": seconds,
            "updates": self.done,
            "loss": self.metrics()[-1]["loss"],
            "sentences": pairs.authors,
            "pairs": {split: len(pairs.rows(split)) for split in SPLITS},
            "parameters": sum(weight.numel() for weight in matcher.model.parameters()),
            "device": str(next(matcher.model.parameters()).device),
            "threads": torch.get_num_threads(),
        } | ({"detector": detector} if detector else {})

    def metrics(self) -> list[dict[str, float]]:
        starts = range(0, self.done, _UPDATES_PER_LOG_ROW)
        parts = (self._losses[start : start + _UPDATES_PER_LOG_ROW] for start in starts)
        return [
            {"update": start + len(part), "loss": fmean(part)}
            for start, part in zip(starts, parts, strict=True)
        ]
