"""Word ids for text whose vocabulary is not known beforehand: the hashing trick."""

from functools import lru_cache
from zlib import crc32

from wayword.common.errors import warn
from wayword.text.vocabulary import PAD
from wayword.text.words import separate_unspaced_scripts, split_words

BUCKETS = 1024
"""The number of rows in each of two embedding tables.

A word's id is below `BUCKETS**2`. `id // BUCKETS` indexes one table and `id % BUCKETS` the other,
so two words rarely collide in both.
"""


@lru_cache(maxsize=2**14)
def hashed_words(text: str, length: int) -> tuple[int, ...]:
    """Return hashed ids for the first `length` words of a text, padded to that length."""
    words = split_words(separate_unspaced_scripts(text))
    if len(words) > length:
        warn(f"an observation has a text of over {length} words, and only those are read")
    ids = [1 + crc32(word.encode(errors="replace")) % (BUCKETS**2 - 1) for word in words[:length]]
    return *ids, *[PAD] * (length - len(ids))
