"""Phrase corruption (appendix G.4 of Huang et al. 2023): swap one verb phrase or one noun phrase.

The corrupted sentence no longer describes its video clip, so it is a negative training example.
"""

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
"""Maps each meaning to the verbs that express it, separated by spaces."""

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
"""Maps each kind of object in a platform game to the words that annotators use for it.

"latter", "later" and "snack" are common misspellings. The name of a specific kind starts with the
name of its general category: `enemy skull` is a kind of `enemy`.
"""
_NOUN_MEANING = {
    noun: meaning for meaning, nouns in _NOUN_SYNONYMS.items() for noun in nouns.split()
}
_WORD = re.compile(r"[a-z]+")
_OF_WHAT = re.compile(r"\s+of\s+[a-z]+", re.IGNORECASE)
_MIN_COUNT = 3
"""A phrase must occur this often in the training sentences to be used as a replacement."""


class Phrase(NamedTuple):
    """A phrase's character span in its sentence, and its meaning, which synonyms share."""

    start: int
    end: int
    meaning: str


def phrases(sentence: str, part: Part) -> Iterator[Phrase]:
    """Yield the verb phrases or the noun phrases of an English sentence about a platform game."""
    if part == "object":
        for match in _NOUN_PHRASE.finditer(sentence):
            # Both "the ladder slowly" and "a set of rungs" must get the meaning `ladder`.
            last_match = _OF_WHAT.match(sentence, match.end()) or match
            meanings = _noun_meanings(sentence[match.start() : last_match.end()])
            yield Phrase(*match.span(), meanings[-1] if meanings else stem(match[1].lower()))
    else:
        for match in _VERB_PHRASE.finditer(sentence):
            verb, direction = _VERB_MEANING[match[1].lower()], (match[2] or "").lower()
            yield Phrase(*match.span(), f"{verb} {direction}".strip())


class Corrupter:
    """Make negative examples by replacing a phrase with a frequent phrase of `sentences`."""

    def __init__(self, sentences: Iterable[str], part: Part) -> None:
        self._part = part
        counts = Counter(
            (sentence[start:end].lower(), meaning)
            for sentence in sentences
            for start, end, meaning in phrases(sentence, part)
        )
        self._replacements = {phrase: n for phrase, n in sorted(counts.items()) if n >= _MIN_COUNT}

    def __call__(self, sentence: str, random: Random) -> str | None:
        """Return the sentence with one phrase changed in meaning, or `None` if none can be."""
        sentence_phrases = list(phrases(sentence, self._part))
        meanings = [phrase.meaning for phrase in sentence_phrases]
        if self._part == "object":
            meanings += _noun_meanings(sentence)  # People often leave out the article.
        candidates = [
            (text, count)
            for (text, meaning), count in self._replacements.items()
            if not any(_overlap(meaning, other) for other in meanings)
        ]
        if not sentence_phrases or not candidates:
            return None
        start, end, _ = random.choice(sentence_phrases)
        (text,) = random.choices(*zip(*candidates, strict=True))
        return f"{sentence[:start]}{text}{sentence[end:]}"


def _noun_meanings(text: str) -> list[str]:
    words = map(stem, _WORD.findall(text.lower()))
    return [_NOUN_MEANING[word] for word in words if word in _NOUN_MEANING]


def _overlap(first: str, second: str) -> bool:
    """Return whether one meaning implies the other, as "jump left" implies "jump"."""
    return first.startswith(second) or second.startswith(first)
