"""Split a paragraph into atomic (single-action) sentences, in the order of their actions.

The rules are for English imperatives. They were tuned on the val_seen split of Fine-Grained R2R.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from wayword.common.errors import require

MAX_CHARACTERS = 10_000
MAX_SENTENCES = 32

_IMPERATIVES = (
    "approach ascend avoid be bear carry catch climb collect come continue cross descend do don't "
    "drop enter exit face find follow get go grab hang head hop jump keep leap leave let look make "
    "move open pass pause pick proceed put reach remain return ride run stand start stay step stop "
    "take time touch travel try turn use veer wait walk you"
).replace(" ", "|")
_ADVERBS = r"(?:(?:then|now|just|again|next|also|\w+ly),?\s+){0,3}"
_CLAUSE = r"(?:you\b|(?!(?:ceil|land|paint|rail|din|liv)ing)\w{2,}ing\b)"
_SENTENCE_ENDS = ".!?;\u3002\uff01\uff1f\uff1b\u0964"
"""The punctuation that ends a sentence, including that of Chinese, Japanese and Hindi."""
_THEN = r"then|after\s+(?:that|which)|afterwards?|(?:but\s+)?before\s+that|but\s+first"

# The five alternatives cut: after the end of a sentence; before "then" and its synonyms; before
# "and" or "but" with an imperative; between a comma and an imperative; and before a clause that
# starts with "after" or "before".
_CUT = re.compile(
    rf"""
      (?:(?<=[{_SENTENCE_ENDS}])(?<!\d\.)|(?<=\n)|(?<=\d\.)(?!\d))\s*(?=[^\W_]|[-*]\s)
    | (?<=[\s,])(?<!\band\s)(?<!\bbut\s)(?=(?:and\s+)?(?:{_THEN})\b)
    | (?<=[\s,])(?=(?:and|but)\s+{_ADVERBS}(?:{_IMPERATIVES})\b)
    | (?<=,)\s*(?={_ADVERBS}(?:{_IMPERATIVES})\b)
    | (?<=[\s,])(?<!\band\s)(?=(?:and\s+)?(?:after|before)\s+{_CLAUSE})
    """,
    re.IGNORECASE | re.VERBOSE,
)
_OPENING = re.compile(
    rf"(?:(?:and|but|{_THEN}|first|next(?!\s+to)|finally|lastly|now)\b[\s,]*|\d+[.)]\s+|[-*]\s+)*",
    re.IGNORECASE,
)
_RELATION = re.compile(rf"(after|before)\s+(?={_CLAUSE})(you\s+)?", re.IGNORECASE)
_EARLIER = re.compile(r"but\s+first|before\s+that", re.IGNORECASE)
_VERB = re.compile(rf"\b(?:{_IMPERATIVES}|\w{{2,}}ing)\b", re.IGNORECASE)
_ENDS_A_SENTENCE = re.compile(rf"[{_SENTENCE_ENDS}\n]\W{{0,20}}$")


@dataclass(frozen=True)
class _Clause:
    """One atomic sentence, in the position in which it was written.

    Attributes:
        text: The words of the clause, without its connective.
        relation: `after` or `before` for a subordinate clause, and `None` for a main clause.
        is_leading: Whether a subordinate clause is written ahead of its main clause.
        has_you: Whether the clause has the form "after you ..." or "before you ...". A following
            "and ..." then has the same relation, as in "after you jump and land".
    """

    text: str
    relation: str | None
    is_leading: bool
    has_you: bool


def boundaries(text: str) -> list[int]:
    """Return the character offsets at which one atomic sentence ends and the next begins."""
    offsets, start = [], 0
    for cut in sorted({match.end() for match in _CUT.finditer(text)}):
        piece = text[start:cut].lstrip()
        words = piece[_match_length(_OPENING, piece) :]
        # Do not cut after "At the door," in "At the door, turn left", or after a lone connective.
        is_sentence = _VERB.search(words) or (_ENDS_A_SENTENCE.search(words) and _has_words(words))
        if is_sentence and _has_words(text[cut:]):
            offsets.append(cut)
            start = cut
    return offsets


def split_instruction(text: str) -> list[str]:
    """Split a paragraph into atomic sentences, in the order in which they are to be done.

    "Go down after jumping" and "Before going down, jump" both put the jump first.

    Args:
        text: The paragraph to split.
    """
    require(
        len(text) <= MAX_CHARACTERS,
        f"the instruction has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}",
    )
    clauses = _clauses(text)
    require(
        len(clauses) <= MAX_SENTENCES,
        f"the instruction has {len(clauses)} sentences; the limit is {MAX_SENTENCES}",
    )
    ordered: list[str] = []
    postponed: list[str] = []
    for clause in clauses:
        if clause.relation == "before" and clause.is_leading:
            postponed.append(clause.text)
        elif clause.relation == "after" and not clause.is_leading:
            ordered.insert(max(len(ordered) - 1, 0), clause.text)
        else:
            ordered += [clause.text, *postponed]
            postponed = []
    return ordered + postponed


def _clauses(text: str) -> list[_Clause]:
    clauses: list[_Clause] = []
    for start, end in pairwise([0, *boundaries(text), len(text)]):
        piece = text[start:end].strip()
        opening = piece[: _match_length(_OPENING, piece)]
        piece, relation = piece[len(opening) :], None
        starts_sentence = not start or bool(_ENDS_A_SENTENCE.search(text, 0, start))
        is_leading = starts_sentence or bool(opening)
        has_you = False
        if _EARLIER.search(opening):
            relation, is_leading = "after", False
        elif (
            clauses
            and clauses[-1].has_you
            and not starts_sentence
            and opening.lower().strip() == "and"
        ):
            relation, is_leading, has_you = clauses[-1].relation, clauses[-1].is_leading, True
        elif relation_match := _RELATION.match(piece):
            relation, has_you, piece = (
                relation_match[1].lower(),
                bool(relation_match[2]),
                piece[relation_match.end() :],
            )
        if _has_words(piece):
            words = " ".join(piece.split()).strip(f" ,{_SENTENCE_ENDS}")
            clauses.append(_Clause(words, relation, is_leading, has_you))
    return clauses


def _match_length(pattern: re.Pattern[str], text: str) -> int:
    """Return the length of the match of `pattern` at the start of `text`, or 0."""
    match = pattern.match(text)
    return match.end() if match else 0


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text))
