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
_CLAUSE_START = r"(?:you\b|(?!(?:ceil|land|paint|rail|din|liv)ing)\w{2,}ing\b)"
"""The first word of a clause that follows "after" or "before": "you", or a verb in -ing."""
_SENTENCE_ENDS = ".!?;\u3002\uff01\uff1f\uff1b\u0964"
"""The punctuation that ends a sentence, including that of Chinese, Japanese and Hindi."""
_THEN = r"then|after\s+(?:that|which)|afterwards?|(?:but\s+)?before\s+that|but\s+first"

# Each line of this pattern matches one kind of place at which to cut the text:
# 1. After the end of a sentence.
# 2. Before "then" or one of its synonyms.
# 3. Before "and" or "but", if an imperative follows.
# 4. Between a comma and an imperative.
# 5. Before a clause that starts with "after" or "before".
_CUT = re.compile(
    rf"""
      (?:(?<=[{_SENTENCE_ENDS}])(?<!\d\.)|(?<=\n)|(?<=\d\.)(?!\d))\s*(?=[^\W_]|[-*]\s)
    | (?<=[\s,])(?<!\band\s)(?<!\bbut\s)(?=(?:and\s+)?(?:{_THEN})\b)
    | (?<=[\s,])(?=(?:and|but)\s+{_ADVERBS}(?:{_IMPERATIVES})\b)
    | (?<=,)\s*(?={_ADVERBS}(?:{_IMPERATIVES})\b)
    | (?<=[\s,])(?<!\band\s)(?=(?:and\s+)?(?:after|before)\s+{_CLAUSE_START})
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CONNECTIVE = re.compile(
    rf"(?:(?:and|but|{_THEN}|first|next(?!\s+to)|finally|lastly|now)\b[\s,]*|\d+[.)]\s+|[-*]\s+)*",
    re.IGNORECASE,
)
_RELATION = re.compile(
    rf"(?P<relation>after|before)\s+(?={_CLAUSE_START})(?P<you>you\s+)?", re.IGNORECASE
)
_EARLIER = re.compile(r"but\s+first|before\s+that", re.IGNORECASE)
_VERB = re.compile(rf"\b(?:{_IMPERATIVES}|\w{{2,}}ing)\b", re.IGNORECASE)
_ENDS_A_SENTENCE = re.compile(rf"[{_SENTENCE_ENDS}\n]\W{{0,20}}$")


@dataclass(frozen=True)
class _Clause:
    """One atomic sentence, before the sentences are put in the order of their actions.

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
        _, words = _split_connective(text[start:cut].lstrip())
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
        connective, piece = _split_connective(text[start:end].strip())
        starts_sentence = not start or bool(_ENDS_A_SENTENCE.search(text, 0, start))
        is_leading = starts_sentence or bool(connective)
        relation, has_you = None, False
        continues_clause = not starts_sentence and connective.lower().strip() == "and"
        if _EARLIER.search(connective):
            relation, is_leading = "after", False
        elif continues_clause and clauses and clauses[-1].has_you:
            relation, is_leading, has_you = clauses[-1].relation, clauses[-1].is_leading, True
        elif match := _RELATION.match(piece):
            relation, has_you = match["relation"].lower(), bool(match["you"])
            piece = piece[match.end() :]
        if _has_words(piece):
            words = " ".join(piece.split()).strip(f" ,{_SENTENCE_ENDS}")
            clauses.append(_Clause(words, relation, is_leading, has_you))
    return clauses


def _split_connective(text: str) -> tuple[str, str]:
    """Split a text into its opening connective, such as "and then", and the rest."""
    rest = _CONNECTIVE.sub("", text, count=1)
    return text.removesuffix(rest), rest


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text))
