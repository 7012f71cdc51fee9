"""A generative judge: a chat model's probability of "yes", against "no", to a question on a frame.

Du et al. 2023 (https://arxiv.org/abs/2303.07280) detect success in this way.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from wayword.common.arrays import Floats
from wayword.common.errors import InputError, require
from wayword.common.torch.vision_language import PREPROCESSING, ModelFiles, chat_inputs
from wayword.rewards.pretrained.protocol import Backbone, Wanted
from wayword.rewards.pretrained.store import Frame, Vectors

_MOST_TOKENS = 256
_LEAST_ANSWERED = 0.01
"""With less probability than this on "yes" and "no" together, their ratio says nothing."""


class Judge(Backbone):
    """It looks at a frame anew for each question."""

    is_probability = True

    def __init__(self, files: ModelFiles, library: Any, device: torch.device) -> None:
        self.files = files
        self._processor, self._model = files.load(
            library, library.AutoModelForImageTextToText, device
        )
        self._answers = [self._first_tokens(word) for word in ("yes", "no")]
        require(all(self._answers), f'{files.name}: no token of it tells "yes" from "no"')

    def key(self, wanted: Wanted) -> str:
        """See `Backbone`."""
        require(
            wanted.baseline is None,
            f"{self.files.name} answers questions, so it has no vectors to project a baseline out "
            "of; use --negatives",
        )
        for text in wanted.texts:
            length = len(self._processor.tokenizer(text, verbose=False)["input_ids"])
            require(
                length <= _MOST_TOKENS,
                f"the sentence {text[:40]!r}... has {length} tokens, and a judge is asked at most "
                f"{_MOST_TOKENS}; shorten it, or split it with a full stop",
            )
        questions = [_question(text) for text in wanted.texts]
        return self.files.key(questions, PREPROCESSING, self._model.device.type)

    def look(self, frames: Sequence[Frame], wanted: Wanted) -> Vectors:
        """See `Backbone`."""
        pictures = [Image.fromarray(frame) for frame in frames]
        return np.stack([self._ask(pictures, text) for text in wanted.texts], axis=1)

    def score(self, seen: Vectors, wanted: Wanted) -> Floats:
        """See `Backbone`. It is multiplied by the chance of "no" to the likeliest negative."""
        yes, bad = np.split(seen.astype(np.float64), [len(wanted.sentences)], axis=1)
        scores: Floats = yes * (1 - bad.max(axis=1, keepdims=True, initial=0.0))
        return scores

    @torch.inference_mode()
    def _ask(self, pictures: list[Image.Image], text: str) -> Vectors:
        inputs = chat_inputs(self._processor, pictures, _question(text))
        said = self._model(**inputs.to(self._model.device), logits_to_keep=1, use_cache=False)
        log_probabilities = said.logits[:, -1].float().log_softmax(dim=1)
        yes, no = (log_probabilities[:, tokens].logsumexp(dim=1) for tokens in self._answers)
        answered, row = (yes.exp() + no.exp()).min(dim=0)
        if answered < _LEAST_ANSWERED:
            likeliest = self._processor.tokenizer.decode([int(log_probabilities[row].argmax())])
            raise InputError(
                f'{self.files.name}: it does not answer "yes" or "no" to {_question(text)!r}: on '
                f"one frame they have a probability of {float(answered):.1g} together, and it "
                f"would begin with {likeliest!r}; reword the sentence, or use a model that is "
                "tuned to follow instructions and does not reason first"
            )
        chances: Vectors = (yes - no).sigmoid().cpu().numpy()
        return chances

    def _first_tokens(self, word: str) -> list[int]:
        """Those that begin the word, with or without a space and a capital."""
        tokenizer = self._processor.tokenizer
        spellings = (space + form for space in ("", " ") for form in (word, word.title()))
        firsts = {tokenizer.encode(each, add_special_tokens=False)[0] for each in spellings}
        starts = {token: tokenizer.decode([token]).strip().lower() for token in sorted(firsts)}
        return [token for token, start in starts.items() if start and word.startswith(start)]


def _question(text: str) -> str:
    question = text if text.endswith("?") else f"Is this true of the image: {text.rstrip('.')}?"
    return f"{question} Answer yes or no."
