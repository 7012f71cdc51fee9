"""A dual encoder, such as SigLIP or CLIP, which scores a frame by its cosine with a sentence.

With a baseline sentence the score is that of Rocamonde et al. 2024
(https://arxiv.org/abs/2310.12921)::

    1 - |a * proj(s) + (1 - a) * s - g|^2 / 2

`s` and `g` are the unit vectors of the frame and the goal. `proj` projects on the line through the
baseline and the goal. With `a` = 0 that is the cosine.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from wayword.common.arrays import Floats
from wayword.common.errors import require
from wayword.common.torch.vision_language import PREPROCESSING, ModelFiles
from wayword.rewards.pretrained.protocol import Backbone, Wanted
from wayword.rewards.pretrained.store import Frame, Vectors


class DualEncoder(Backbone):
    """One vector for a frame serves every sentence."""

    is_probability = False

    def __init__(self, files: ModelFiles, library: Any, device: torch.device) -> None:
        self.files = files
        self._processor, self._model = files.load(library, library.AutoModel, device)
        # SigLIP 2 was trained on lower case. Its tokenizer's config says so, but is not obeyed.
        declared = self._processor.tokenizer.init_kwargs.get("do_lower_case")
        self._is_lower_case = declared or self._model.config.model_type.startswith("siglip")
        self._read: dict[str, Floats] = {}

    def key(self, wanted: Wanted) -> str:
        """See `Backbone`."""
        for sentence in wanted.texts:
            self._vector(sentence)
        return self.files.key("unit vectors", PREPROCESSING, self._model.device.type)

    @torch.inference_mode()
    def look(self, frames: Sequence[Frame], wanted: Wanted) -> Vectors:
        """See `Backbone`."""
        pictures = [Image.fromarray(frame) for frame in frames]
        inputs = self._processor.image_processor(pictures, return_tensors="pt")
        return _units(self._model.get_image_features(**inputs.to(self._model.device)))

    def score(self, seen: Vectors, wanted: Wanted) -> Floats:
        """See `Backbone`. That of the best-matched negative is taken off."""
        baseline = self._vector(wanted.baseline) if wanted.baseline else None

        def scores(sentences: Sequence[str]) -> Floats:
            goals = np.array([self._vector(sentence) for sentence in sentences])
            return similarity(seen.astype(np.float64), goals, baseline, wanted.projection)

        worst = scores(wanted.negatives).max(axis=1, keepdims=True) if wanted.negatives else 0.0
        return scores(wanted.sentences) - worst

    @torch.inference_mode()
    def _vector(self, sentence: str) -> Floats:
        if sentence not in self._read:
            most = self._model.config.text_config.max_position_embeddings
            text = sentence.lower() if self._is_lower_case else sentence
            # SigLIP was trained on sentences that are padded to its full length.
            inputs = self._processor.tokenizer(
                [text], padding="max_length", max_length=most, return_tensors="pt"
            )
            length = inputs["input_ids"].shape[1]
            require(
                length <= most,
                f"the sentence {sentence[:40]!r}... has {length} tokens, and {self.files.name} "
                f"reads {most}; shorten it, or split it with a full stop",
            )
            features = self._model.get_text_features(**inputs.to(self._model.device))
            self._read[sentence] = _units(features)[0].astype(np.float64)
        return self._read[sentence]


def similarity(frames: Floats, goals: Floats, baseline: Floats | None, share: float) -> Floats:
    """`[N, S]`, from unit vectors `frames[N, D]` and `goals[S, D]`. `share` is the formula's a."""
    cosines: Floats = frames @ goals.T
    if baseline is None:
        return cosines
    lines = goals - baseline
    lengths = np.linalg.norm(lines, axis=1)
    require(
        (lengths > 1e-6).all(), "the baseline reads the same as a sentence that it is set against"
    )
    # `s - g` has a part along the line, which stays, and a part across it, which shrinks.
    along = ((frames @ lines.T - (goals * lines).sum(axis=1)) / lengths) ** 2
    across = 2 - 2 * cosines - along
    regularised: Floats = 1 - (along + (1 - share) ** 2 * across) / 2
    return regularised


def _units(features: Any) -> Vectors:
    pooled = getattr(features, "pooler_output", features)
    units: Vectors = torch.nn.functional.normalize(pooled.float(), dim=1).cpu().numpy()
    return units
