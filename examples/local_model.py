"""A text policy on a small local language model. It needs the extra `vlm`, for transformers.

wayword nav eval examples.local_model:policy --data R2R --split val_unseen --limit 10 --out local
"""

from functools import cache
from string import ascii_uppercase

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def loaded():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return AutoTokenizer.from_pretrained(MODEL), model


def policy(instruction, history, candidates):
    """Rank every choice by the model's probability for its letter, so no answer is malformed."""
    tokenizer, model = loaded()
    choices = dict(zip(ascii_uppercase, [*candidates[:25], "stop"], strict=False))
    done = [move.partition(", towards")[0] for move in history]
    prompt = "\n".join(
        [
            f"You are walking through a building. Your instruction: {instruction}",
            f"Your moves so far: {'; '.join(done) or 'none'}",
            "Which do you do next?",
            *(f"{letter}. {choice}" for letter, choice in choices.items()),
            "Answer with one letter.",
        ]
    )
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        return_dict=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        logits = model(**inputs, logits_to_keep=1).logits[0, -1]
    ranked = sorted(choices, key=lambda letter: -logits[tokenizer.convert_tokens_to_ids(letter)])
    return [choices[letter] for letter in ranked]
