"""Make false clip-sentence pairs (negatives), to train and evaluate a matcher on.

There are four kinds: another clip's sentence (`random`), a wrong `verb`, a wrong `object`, and a
`reversed` clip. The negatives of a split depend only on the data, so all matchers are evaluated on
the same ones.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from wayword.common.arrays import Bools, Ints
from wayword.rewards.matcher.pairs import Pairs
from wayword.text.phrases import Corrupter, Part

_RANDOM_NEGATIVES = 10
_TRIES = 50
"""The number of candidates to try when looking for a partner to swap sentences with."""


class Negatives(NamedTuple):
    """False pairs, each made from a true one.

    Attributes:
        rows: The indices of the true pairs whose clips are used.
        sentences: The sentence that is paired with each clip.
        is_reversed: Whether the clips are played backwards.
    """

    rows: Ints
    sentences: Sequence[str]
    is_reversed: bool = False


def negatives(pairs: Pairs, split: str) -> dict[str, Negatives]:
    """Return a split's negatives by kind. A kind with no examples is left out."""
    rows = pairs.rows(split)
    directed = rows[pairs.is_directed[pairs.clip[rows]]]
    parts: tuple[Part, ...] = ("verb", "object")
    hard_negatives = _exchanged if pairs.facts else corrupted
    by_kind: dict[str, Negatives] = {
        "random": _of_other_clips(pairs, rows),
        **{str(part): hard_negatives(pairs, rows, part) for part in parts},
        "reversed": Negatives(directed, [pairs.sentences[row] for row in directed], True),
    }
    return {kind: false_pairs for kind, false_pairs in by_kind.items() if len(false_pairs.rows)}


def corrupted(pairs: Pairs, rows: Ints, part: Part) -> Negatives:
    """Swap one verb or noun phrase of each sentence for another from the training sentences."""
    corrupt = Corrupter((pairs.sentences[row] for row in pairs.rows("train")), part)
    random = Random(0)
    changed = {row: text for row in rows if (text := corrupt(pairs.sentences[row], random))}
    return Negatives(np.array(list(changed), dtype=np.int64), list(changed.values()))


def is_mismatched(pairs: Pairs, clip_rows: Ints, sentence_rows: Ints) -> Bools:
    """Return whether the sentences of `sentence_rows` fail to describe the clips of `clip_rows`.

    Both arguments are indices of pairs, and they broadcast.
    """
    if (facts := pairs.facts) is None:
        return np.asarray(pairs.clip[clip_rows] != pairs.clip[sentence_rows])
    is_far = facts.is_far[clip_rows, facts.thing[sentence_rows]]
    return np.asarray((facts.verb[clip_rows] != facts.verb[sentence_rows]) | is_far)


def _of_other_clips(pairs: Pairs, rows: Ints) -> Negatives:
    clip_rows = rows.repeat(_RANDOM_NEGATIVES)
    other = np.random.default_rng(0).choice(rows, len(clip_rows))
    kept = is_mismatched(pairs, clip_rows, other)
    return Negatives(clip_rows[kept], [pairs.sentences[row] for row in other[kept]])


def _exchanged(pairs: Pairs, rows: Ints, part: Part) -> Negatives:
    """Exchange the sentences of two clips whose sentences differ in only the verb or the object.

    Every sentence and every clip then appears in as many false pairs as true pairs, so neither
    alone predicts the label.
    """
    assert pairs.facts is not None
    shared = pairs.facts.thing if part == "verb" else pairs.facts.verb
    groups = defaultdict(list)
    for row in np.random.default_rng(0).permutation(rows).tolist():
        groups[shared[row]].append(row)

    def differ(first: int, second: int) -> bool:
        both = np.array([first, second])
        return bool(is_mismatched(pairs, both, both[::-1]).all())

    partners = [partner for group in groups.values() for partner in _pair_up(group, differ)]
    clip_rows = np.array(partners, dtype=np.int64).reshape(-1, 2)
    return Negatives(clip_rows.ravel(), [pairs.sentences[row] for row in clip_rows[:, ::-1].flat])


def _pair_up(rows: list[int], fits: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    while rows:
        first = rows.pop()
        if (second := next((row for row in rows[:_TRIES] if fits(first, row)), None)) is not None:
            rows.remove(second)
            yield first, second
