"""Score a splitter's boundaries against Fine-Grained R2R's (Hong et al. 2020)."""

import ast
import json
import re
from difflib import SequenceMatcher

WORD = re.compile(r"[a-z0-9]+", re.IGNORECASE)


def at_punctuation(marks):
    """Return a splitter that cuts after each run of the punctuation `marks`."""
    return lambda text: [match.end() for match in re.finditer(f"[{marks}]+", text)]


def boundary_scores(file, boundaries):
    """Return a splitter's precision, recall and F1 in percent, over the gaps between words."""
    right = guessed = true = 0
    for row in json.loads(file.read_text("utf-8")):
        chunked = ast.literal_eval(row["new_instructions"])
        for text, chunks in zip(row["instructions"], chunked, strict=False):
            words = list(WORD.finditer(text))
            inside = set(range(1, len(words)))
            predicted = {
                sum(word.start() < cut for word in words) for cut in boundaries(text)
            } & inside
            annotated = _gaps([word[0].lower() for word in words], chunks) & inside
            right, guessed, true = (
                right + len(predicted & annotated),
                guessed + len(predicted),
                true + len(annotated),
            )
    return 100 * right / guessed, 100 * right / true, 200 * right / (guessed + true)


def _gaps(words, chunks):
    """Return each chunk's first word index. Chunks hold lemmas, so word prefixes are aligned."""
    lemmas, starts = [], []
    for chunk in chunks:
        starts.append(len(lemmas))
        lemmas += WORD.findall(" ".join(chunk).lower())
    aligned = SequenceMatcher(None, *([w[:3] for w in ws] for ws in (lemmas, words)), False)
    return {
        min(word + start - first, last_word)
        for _, first, last, word, last_word in aligned.get_opcodes()
        for start in starts
        if first <= start < last
    }
