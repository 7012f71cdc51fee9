"""A *judge* is a vision-language chat model that is asked a yes-or-no question about a frame.

The score is `P(yes) / (P(yes) + P(no))`. Du et al. 2023 (https://arxiv.org/abs/2303.07280) detect
success in this way.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from wayword.common.arrays import Floats
from wayword.common.errors import InputError, require
from wayword.common.torch.vision_language import PREPROCESSING, ModelFiles, chat_inputs
from wayword.rewards.pretrained.cache import Frame, Vectors
from wayword.rewards.pretrained.protocol import Backbone, Prompts

_MAX_SENTENCE_TOKENS = 256
_MIN_ANSWER_PROBABILITY = 0.01
"""Below this total probability of "yes" and "no", their ratio is meaningless."""


class Judge(Backbone):
    """A `Backbone` that runs a chat model once for each frame and each question."""

    is_probability = True

    def __init__(self, files: ModelFiles, transformers: Any, device: torch.device) -> None:
        self.files = files
        self._processor, self._model = files.load(
            transformers, transformers.AutoModelForImageTextToText, device
        )
        self._answers = [self._first_tokens(word) for word in ("yes", "no")]
        require(all(self._answers), f'{files.name}: its tokenizer cannot tell "yes" from "no"')

    def key(self, prompts: Prompts) -> str:
        require(
            prompts.baseline is None,
            f"{self.files.name} answers questions, so it has no vectors to project a baseline out "
            "of; use --negatives",
        )
        for text in prompts.texts:
            length = len(self._processor.tokenizer(text, verbose=False)["input_ids"])
            require(
                length <= _MAX_SENTENCE_TOKENS,
                f"the sentence {text[:40]!r}... has {length} tokens, and a judge is asked at most "
                f"{_MAX_SENTENCE_TOKENS}; shorten it, or split it with a full stop",
            )
        questions = [_question(text) for text in prompts.texts]
        return self.files.key(questions, PREPROCESSING, self._model.device.type)

    def encode(self, frames: Sequence[Frame], prompts: Prompts) -> Vectors:
        pictures = [Image.fromarray(frame) for frame in frames]
        return np.stack([self._ask(pictures, text) for text in prompts.texts], axis=1)

    def score(self, encodings: Vectors, prompts: Prompts) -> Floats:
        """Return P(yes) for each sentence, times the lowest P(no) of any `--negatives`."""
        yes, negatives = np.split(encodings.astype(np.float64), [len(prompts.sentences)], axis=1)
        scores: Floats = yes * (1 - negatives.max(axis=1, keepdims=True, initial=0.0))
        return scores

    @torch.inference_mode()
    def _ask(self, pictures: list[Image.Image], text: str) -> Vectors:
        inputs = chat_inputs(self._processor, pictures, _question(text))
        output = self._model(**inputs.to(self._model.device), logits_to_keep=1, use_cache=False)
        log_probabilities = output.logits[:, -1].float().log_softmax(dim=1)
        yes, no = (log_probabilities[:, tokens].logsumexp(dim=1) for tokens in self._answers)
        yes_or_no, row = (yes.exp() + no.exp()).min(dim=0)
        if yes_or_no < _MIN_ANSWER_PROBABILITY:
            likeliest = self._processor.tokenizer.decode([int(log_probabilities[row].argmax())])
            raise InputError(
                f'{self.files.name}: it does not answer "yes" or "no" to {_question(text)!r}: on '
                f"one frame they have a probability of {float(yes_or_no):.1g} together, and it "
                f"would begin with {likeliest!r}; reword the sentence, or use a model that is "
                "tuned to follow instructions and does not reason first"
            )
        probabilities: Vectors = (yes - no).sigmoid().cpu().numpy()
        return probabilities

    def _first_tokens(self, word: str) -> list[int]:
        """Return the first tokens of a word, with and without a leading space and a capital."""
        tokenizer = self._processor.tokenizer
        spellings = (space + form for space in ("", " ") for form in (word, word.title()))
        tokens = {tokenizer.encode(each, add_special_tokens=False)[0] for each in spellings}
        starts = {token: tokenizer.decode([token]).strip().lower() for token in sorted(tokens)}
        return [token for token, start in starts.items() if start and word.startswith(start)]


def _question(text: str) -> str:
    question = text if text.endswith("?") else f"Is this true of the image: {text.rstrip('.')}?"
    return f"{question} Answer yes or no."
