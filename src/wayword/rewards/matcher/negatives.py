"""False pairs to test a matcher on, of four kinds. They are the same for every matcher."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from wayword.common.arrays import Bools, Ints
from wayword.rewards.matcher.pairs import Pairs
from wayword.text.phrases import Corrupter, Part

_RANDOM_FOR_EACH = 10
_TRIES = 50


class Negatives(NamedTuple):
    """False pairs, each made from a true one.

    Attributes:
        rows: The true pairs, whose clips these are.
        sentences: One for each.
        is_reversed: Whether the clips are played backwards.
    """

    rows: Ints
    sentences: Sequence[str]
    is_reversed: bool = False


def negatives(pairs: Pairs, split: str) -> dict[str, Negatives]:
    """Those for a split, by kind. A kind that it cannot give is left out."""
    rows = pairs.rows(split)
    directed = rows[pairs.is_directed[pairs.clip[rows]]]
    parts: tuple[Part, ...] = ("verb", "object")
    near_misses = _exchanged if pairs.facts else corrupted
    found: dict[str, Negatives] = {
        "random": _of_other_clips(pairs, rows),
        **{str(part): near_misses(pairs, rows, part) for part in parts},
        "reversed": Negatives(directed, [pairs.sentences[row] for row in directed], True),
    }
    return {kind: made for kind, made in found.items() if len(made.rows)}


def corrupted(pairs: Pairs, rows: Ints, part: Part) -> Negatives:
    """Each sentence that has such a phrase, with it swapped for one of the training sentences'."""
    corrupt = Corrupter((pairs.sentences[row] for row in pairs.rows("train")), part)
    random = Random(0)
    changed = {row: text for row in rows if (text := corrupt(pairs.sentences[row], random))}
    return Negatives(np.array(list(changed), dtype=np.int64), list(changed.values()))


def is_false(pairs: Pairs, clip_of: Ints, sentence_of: Ints) -> Bools:
    """Whether one pair's sentence is taken to be false of another's clip. Arguments broadcast."""
    if (facts := pairs.facts) is None:
        return np.asarray(pairs.clip[clip_of] != pairs.clip[sentence_of])
    is_far = facts.is_far[clip_of, facts.thing[sentence_of]]
    return np.asarray((facts.verb[clip_of] != facts.verb[sentence_of]) | is_far)


def _of_other_clips(pairs: Pairs, rows: Ints) -> Negatives:
    own = rows.repeat(_RANDOM_FOR_EACH)
    other = np.random.default_rng(0).choice(rows, len(own))
    kept = is_false(pairs, own, other)
    return Negatives(own[kept], [pairs.sentences[row] for row in other[kept]])


def _exchanged(pairs: Pairs, rows: Ints, part: Part) -> Negatives:
    """Two clips whose true sentences differ in one verb or object each get the other's.

    So every sentence and every clip is true as often as it is false, and neither alone says which.
    """
    assert pairs.facts is not None
    shared = pairs.facts.thing if part == "verb" else pairs.facts.verb
    groups = defaultdict(list)
    for row in np.random.default_rng(0).permutation(rows).tolist():
        groups[shared[row]].append(row)

    def differ(first: int, second: int) -> bool:
        both = np.array([first, second])
        return bool(is_false(pairs, both, both[::-1]).all())

    couples = [couple for group in groups.values() for couple in _couples(group, differ)]
    own = np.array(couples, dtype=np.int64).reshape(-1, 2)
    return Negatives(own.ravel(), [pairs.sentences[row] for row in own[:, ::-1].flat])


def _couples(rows: list[int], fits: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    while rows:
        first = rows.pop()
        if (second := next((row for row in rows[:_TRIES] if fits(first, row)), None)) is not None:
            rows.remove(second)
            yield first, second
