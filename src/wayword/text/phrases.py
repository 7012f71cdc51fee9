"""Phrase corruption (appendix G.4 of Huang et al.): swap one verb phrase or one noun phrase."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random
from typing import Literal, NamedTuple

from wayword.text.words import stem

Part = Literal["verb", "object"]

_KINDS = {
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
_KIND = {verb: kind for kind, verbs in _KINDS.items() for verb in verbs.split()}
_WAY = r"(?:left|right|up|down)"
_VERB_PHRASE = re.compile(
    rf"\b({'|'.join(_KIND)})(?:s|ing|ed)?\b"
    rf"(?:(?:\s+(?:to|towards?|the|your|on|slightly|straight|back))*\s+({_WAY})(?:wards?)?\b"
    r"|\s+(?:still|put|in place|on the spot|a life|back and forth|to and fro)\b)?",
    re.IGNORECASE,
)
_NOT_A_NOUN = (
    rf"(?:{_WAY}|and|then|to|on|in|at|of|for|from|with|when|while|until|till|by|is|are|as|that|the"
    rf"|a|over|onto|side|way|bit|little|life|spot|moment|disappears?|appears?|{'|'.join(_KIND)})\b"
)
_NOUN_PHRASE = re.compile(
    rf"\b(?:the|a|an|that|this)(?:\s+(?!{_NOT_A_NOUN})([a-z]+)){{1,3}}", re.IGNORECASE
)
_THINGS = {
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
"""What people call a platform game's things, with two common slips. A kind begins its members."""
_THING = {noun: thing for thing, nouns in _THINGS.items() for noun in nouns.split()}
_WORD = re.compile(r"[a-z]+")
_OF_WHAT = re.compile(r"\s+of\s+[a-z]+", re.IGNORECASE)
_LEAST_COUNT = 3


class Phrase(NamedTuple):
    """Where a phrase is in its sentence, and a key that is equal for phrases that mean the same."""

    start: int
    end: int
    meaning: str


def phrases(sentence: str, part: Part) -> Iterator[Phrase]:
    """The verb phrases or the noun phrases of an English sentence about a platform game."""
    if part == "object":
        for match in _NOUN_PHRASE.finditer(sentence):
            # "The ladder slowly" is the ladder, and so is "a set of rungs".
            whole = _OF_WHAT.match(sentence, match.end()) or match
            things = _things(sentence[match.start() : whole.end()])
            yield Phrase(*match.span(), things[-1] if things else stem(match[1].lower()))
    else:
        for match in _VERB_PHRASE.finditer(sentence):
            yield Phrase(
                *match.span(), f"{_KIND[match[1].lower()]} {match[2] or ''}".lower().strip()
            )


class Corrupter:
    """The phrases that some training sentences use at least three times, to put into others."""

    def __init__(self, sentences: Iterable[str], part: Part) -> None:
        self._part = part
        counts = Counter(
            (sentence[start:end].lower(), meaning)
            for sentence in sentences
            for start, end, meaning in phrases(sentence, part)
        )
        self._stock = {phrase: n for phrase, n in sorted(counts.items()) if n >= _LEAST_COUNT}

    def __call__(self, sentence: str, random: Random) -> str | None:
        """The sentence with one phrase changed for one that it does not imply, if it has any."""
        own = list(phrases(sentence, self._part))
        meant = [phrase.meaning for phrase in own]
        if self._part == "object":
            meant += _things(sentence)  # People often leave out the article.
        others = [
            (text, count)
            for (text, meaning), count in self._stock.items()
            if not any(_overlap(meaning, other) for other in meant)
        ]
        if not own or not others:
            return None
        start, end, _ = random.choice(own)
        (text,) = random.choices(*zip(*others, strict=True))
        return f"{sentence[:start]}{text}{sentence[end:]}"


def _things(text: str) -> list[str]:
    return [_THING[noun] for noun in map(stem, _WORD.findall(text.lower())) if noun in _THING]


def _overlap(first: str, second: str) -> bool:
    """Whether one says all that the other does, as "jump left" says "jump"."""
    return first.startswith(second) or second.startswith(first)
