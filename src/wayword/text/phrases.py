"""Phrase corruption (appendix G.4 of Huang et al.): swap one verb phrase or one noun phrase."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random
from typing import Literal, NamedTuple

from wayword.text.words import stem

Part = Literal["verb", "object"]

_VERB_SYNONYMS = {
    "move": "go goes going walk run move moving head climb step proceed turn carry continue travel",
    "jump": "jump leap hop bound spring",
    "wait": "wait stay stand remain pause stop rest",
    "take": "grab get collect pick",
    "fall": "fall drop tumble plunge",
    "die": "die perish lose",
    "pace": "pace shuffle wander",
    "move up": "ascend",
    "move down": "descend",
}
"""Verbs that mean the same, by their meaning."""

_VERB_MEANING = {verb: kind for kind, verbs in _VERB_SYNONYMS.items() for verb in verbs.split()}
_DIRECTION = r"(?:left|right|up|down)"
_VERB_PHRASE = re.compile(
    rf"\b({'|'.join(_VERB_MEANING)})(?:s|ing|ed)?\b"
    rf"(?:(?:\s+(?:to|towards?|the|your|on|slightly|straight|back))*\s+({_DIRECTION})(?:wards?)?\b"
    r"|\s+(?:still|put|in place|on the spot|a life|back and forth|to and fro)\b)?",
    re.IGNORECASE,
)
_NOT_A_NOUN = (
    rf"(?:{_DIRECTION}|and|then|to|on|in|at|of|for|from|with|when|while|until|till|by|is|are|as"
    r"|that|the|a|over|onto|side|way|bit|little|life|spot|moment|disappears?|appears?"
    rf"|{'|'.join(_VERB_MEANING)})\b"
)
_NOUN_PHRASE = re.compile(
    rf"\b(?:the|a|an|that|this)(?:\s+(?!{_NOT_A_NOUN})([a-z]+)){{1,3}}", re.IGNORECASE
)
_NOUN_SYNONYMS = {
    "ladder": "ladder latter later rung stair staircase stairway step",
    "rope": "rope cord string vine pole stick",
    "laser": "laser gate beam ray line light field forcefield barrier bar wall fence",
    "door": "door doorway",
    "belt": "belt conveyor conveyer treadmill",
    "room": "room area screen zone level place location",
    "floor": "floor ground platform",
    "floor ledge": "ledge edge",
    "floor bridge": "bridge drawbridge",
    "middle": "middle center centre",
    "pit": "pit hole gap",
    "player": "player person man guy character",
    "enemy": "enemy creature monster",
    "enemy skull": "skull skeleton",
    "enemy snake": "snake snack serpent cobra",
    "enemy spider": "spider bug insect crab",
    "item": "item object prize",
    "item key": "key",
    "item gem": "gem jewel coin diamond treasure",
    "item torch": "torch flame fire",
    "item sword": "sword dagger knife",
    "item hammer": "hammer mallet",
}
"""The words that people use for the objects in a platform game, by their meaning.

"latter", "later" and "snack" are common misspellings. A category is a prefix of its members, as
`enemy` is of `enemy skull`.
"""
_NOUN_MEANING = {
    noun: meaning for meaning, nouns in _NOUN_SYNONYMS.items() for noun in nouns.split()
}
_WORD = re.compile(r"[a-z]+")
_OF_WHAT = re.compile(r"\s+of\s+[a-z]+", re.IGNORECASE)
_MIN_COUNT = 3
"""A phrase must occur this often in the training sentences to be used as a replacement."""


class Phrase(NamedTuple):
    """A phrase's span in its sentence, and a key that is equal for phrases with one meaning."""

    start: int
    end: int
    meaning: str


def phrases(sentence: str, part: Part) -> Iterator[Phrase]:
    """Yield the verb phrases or the noun phrases of an English sentence about a platform game."""
    if part == "object":
        for match in _NOUN_PHRASE.finditer(sentence):
            # Both "the ladder slowly" and "a set of rungs" must get the meaning `ladder`.
            whole = _OF_WHAT.match(sentence, match.end()) or match
            meanings = _noun_meanings(sentence[match.start() : whole.end()])
            yield Phrase(*match.span(), meanings[-1] if meanings else stem(match[1].lower()))
    else:
        for match in _VERB_PHRASE.finditer(sentence):
            yield Phrase(
                *match.span(), f"{_VERB_MEANING[match[1].lower()]} {match[2] or ''}".lower().strip()
            )


class Corrupter:
    """Make negative examples by swapping a phrase for a frequent one from training sentences."""

    def __init__(self, sentences: Iterable[str], part: Part) -> None:
        self._part = part
        counts = Counter(
            (sentence[start:end].lower(), meaning)
            for sentence in sentences
            for start, end, meaning in phrases(sentence, part)
        )
        self._replacements = {phrase: n for phrase, n in sorted(counts.items()) if n >= _MIN_COUNT}

    def __call__(self, sentence: str, random: Random) -> str | None:
        """Return the sentence with one phrase swapped for a different one, or else `None`."""
        found = list(phrases(sentence, self._part))
        meant = [phrase.meaning for phrase in found]
        if self._part == "object":
            meant += _noun_meanings(sentence)  # People often leave out the article.
        others = [
            (text, count)
            for (text, meaning), count in self._replacements.items()
            if not any(_overlap(meaning, other) for other in meant)
        ]
        if not found or not others:
            return None
        start, end, _ = random.choice(found)
        (text,) = random.choices(*zip(*others, strict=True))
        return f"{sentence[:start]}{text}{sentence[end:]}"


def _noun_meanings(text: str) -> list[str]:
    return [
        _NOUN_MEANING[noun]
        for noun in map(stem, _WORD.findall(text.lower()))
        if noun in _NOUN_MEANING
    ]


def _overlap(first: str, second: str) -> bool:
    """Return whether one meaning implies the other, as "jump left" implies "jump"."""
    return first.startswith(second) or second.startswith(first)
