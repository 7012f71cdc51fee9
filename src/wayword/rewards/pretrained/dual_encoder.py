"""A dual encoder, such as SigLIP or CLIP, which scores a frame by its cosine with a sentence.

A *baseline* is a sentence that describes the scene without the goal. With a baseline, the score
follows Rocamonde et al. 2024 (https://arxiv.org/abs/2310.12921)::

    1 - |a * proj(s) + (1 - a) * s - g|^2 / 2

`s` and `g` are the unit embeddings of the frame and the goal, and `a` is the setting `projection`.
`proj` projects onto the line through the baseline and the goal. With `a` = 0 the score is the
cosine.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from wayword.common.arrays import Floats
from wayword.common.errors import require
from wayword.common.torch.vision_language import PREPROCESSING, ModelFiles
from wayword.rewards.pretrained.cache import Frame, Vectors
from wayword.rewards.pretrained.protocol import Backbone, Prompts


class DualEncoder(Backbone):
    """A `Backbone` that embeds each frame once, and compares it with every sentence."""

    is_probability = False

    def __init__(self, files: ModelFiles, transformers: Any, device: torch.device) -> None:
        self.files = files
        self._processor, self._model = files.load(transformers, transformers.AutoModel, device)
        # SigLIP 2 was trained on lower-case text, but its tokenizer ignores `do_lower_case`.
        declared = self._processor.tokenizer.init_kwargs.get("do_lower_case")
        self._is_lower_case = declared or self._model.config.model_type.startswith("siglip")
        self._text_embeddings: dict[str, Floats] = {}

    def key(self, prompts: Prompts) -> str:
        for sentence in prompts.texts:
            self._embed_text(sentence)
        return self.files.key("unit vectors", PREPROCESSING, self._model.device.type)

    @torch.inference_mode()
    def encode(self, frames: Sequence[Frame], prompts: Prompts) -> Vectors:
        pictures = [Image.fromarray(frame) for frame in frames]
        inputs = self._processor.image_processor(pictures, return_tensors="pt")
        return _unit_vectors(self._model.get_image_features(**inputs.to(self._model.device)))

    def score(self, encodings: Vectors, prompts: Prompts) -> Floats:
        """Return a frame's similarity to each sentence, minus its best match to a negative."""
        baseline = self._embed_text(prompts.baseline) if prompts.baseline else None

        def scores(sentences: Sequence[str]) -> Floats:
            goals = np.array([self._embed_text(sentence) for sentence in sentences])
            return similarity(encodings.astype(np.float64), goals, baseline, prompts.projection)

        penalty = scores(prompts.negatives).max(axis=1, keepdims=True) if prompts.negatives else 0.0
        return scores(prompts.sentences) - penalty

    @torch.inference_mode()
    def _embed_text(self, sentence: str) -> Floats:
        if sentence not in self._text_embeddings:
            max_tokens = self._model.config.text_config.max_position_embeddings
            text = sentence.lower() if self._is_lower_case else sentence
            # SigLIP was trained on sentences that are padded to its full length.
            inputs = self._processor.tokenizer(
                [text], padding="max_length", max_length=max_tokens, return_tensors="pt"
            )
            length = inputs["input_ids"].shape[1]
            require(
                length <= max_tokens,
                f"the sentence {sentence[:40]!r}... has {length} tokens, and {self.files.name} "
                f"reads {max_tokens}; shorten it, or split it with a full stop",
            )
            features = self._model.get_text_features(**inputs.to(self._model.device))
            self._text_embeddings[sentence] = _unit_vectors(features)[0].astype(np.float64)
        return self._text_embeddings[sentence]


def similarity(frames: Floats, goals: Floats, baseline: Floats | None, projection: float) -> Floats:
    """Return scores `[N, S]` by the formula in the module's docstring.

    `frames[N, D]` and `goals[S, D]` are unit vectors.
    """
    cosines: Floats = frames @ goals.T
    if baseline is None:
        return cosines
    lines = goals - baseline
    lengths = np.linalg.norm(lines, axis=1)
    require((lengths > 1e-6).all(), "the baseline reads the same as a sentence that is scored")
    # The component of `s - g` along the line is kept, and the component across it shrinks.
    along = ((frames @ lines.T - (goals * lines).sum(axis=1)) / lengths) ** 2
    across = 2 - 2 * cosines - along
    regularised: Floats = 1 - (along + (1 - projection) ** 2 * across) / 2
    return regularised


def _unit_vectors(features: Any) -> Vectors:
    pooled = getattr(features, "pooler_output", features)
    units: Vectors = torch.nn.functional.normalize(pooled.float(), dim=1).cpu().numpy()
    return units
