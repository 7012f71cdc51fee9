"""Split text into words, and stem English plurals."""

import re
import unicodedata
from functools import lru_cache

# Splitting at punctuation, rather than matching \w, keeps Hindi's and Telugu's vowel signs.
_WORD = re.compile(r"""[^\s.,;:!?()\[\]{}"'\u2018\u2019\u201c\u201d/\\&*\-\u0964]+|[.,\u0964]""")
# Thai, Lao, Tibetan, Burmese, Khmer, and the characters and punctuation of Chinese and Japanese.
_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff])"
)
_LEVEL_LABEL = re.compile(r"^\s*(down|middle|top):", re.MULTILINE)
_STOP_WORDS = frozenset(
    {"a", "an", "and", "are", "at", "by", "for", "from", "has", "in", "is", "it", "its", "of"}
    | {"on", "s", "that", "the", "there", "this", "to", "with", ".", ","}
)


def split_words(text: str) -> list[str]:
    """Split a text into lower-case words. Full stops and commas count as words."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def separate_unspaced_scripts(text: str) -> str:
    """Put spaces round each character of the scripts that have no spaces between words."""
    return _UNSPACED.sub(r" \1 ", unicodedata.normalize("NFC", text))


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """Drop a plural ending, so that an instruction's "couches" matches a caption's "couch"."""
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith("lves"):
        return word[:-3] + "f"
    return word[:-2] if word.endswith(("ches", "shes", "sses", "xes")) else word[:-1]


def caption_content(caption: str) -> str:
    """Return a caption without its `down:`, `middle:` and `top:` labels and its stop words."""
    return " ".join(w for w in split_words(_LEVEL_LABEL.sub(" ", caption)) if w not in _STOP_WORDS)
