"""Generate sentences that describe clips, from a verb phrase, a preposition and a noun phrase.

Each verb and each object has three comma-separated lists of phrases: for training, validation and
test. No phrase is in two splits, so a held-out sentence has an unseen verb phrase and an unseen
noun phrase, though most of the individual words occur in training.
"""

from random import Random

_VERBS = {
    "left": (
        "go left, walk left, run to the left, move to the left, head leftwards",
        "run left, walk to the left",
        "move left, go towards the left",
    ),
    "up": (
        "climb up, go up, move upwards, head up, ascend",
        "go upwards, move up",
        "climb upwards, travel up",
    ),
    "jump left": (
        "jump left, leap to the left, hop left, jump leftwards",
        "leap left, hop to the left",
        "jump to the left, spring left",
    ),
    "jump": (
        "jump in place, jump straight up, hop on the spot, leap in place",
        "hop straight up, jump on the spot",
        "hop in place, leap straight up",
    ),
    "wait": (
        "wait, stand still, stay put, pause, remain in place",
        "stop, stay in place",
        "stay still, wait on the spot",
    ),
    "pace": (
        "pace back and forth, shuffle to and fro, walk back and forth, wander",
        "move to and fro, go back and forth",
        "pace to and fro, run back and forth",
    ),
    "fall": ("fall, drop down, tumble down, plunge", "drop, plunge down", "fall down, tumble"),
    "die": (
        "die, lose a life, get killed, perish",
        "be killed, lose your life",
        "die on the spot, end up dead",
    ),
}
_OPPOSITES = {"left": "right", "up": "down", "ascend": "descend"}
_MIRRORED = {"right": "left", "down": "up", "jump right": "jump left"}

_THINGS = {
    "skull": ("the skull, the rolling skull, a white skull", "the moving skull", "that skull"),
    "key": ("the key, the yellow key, a hanging key", "the big key", "the golden key"),
    "torch": ("the torch, the burning torch, a flame", "the lit torch", "the flaming torch"),
    "gem": ("the gem, the orange gem, a jewel", "the shiny gem", "the precious gem"),
    "door": ("the door, the locked door, a doorway", "the shut door", "the closed door"),
    "laser": ("the laser gate, the lasers, a blue beam", "the blue laser", "the laser beam"),
    "ladder": ("the ladder, the tall ladder, a set of rungs", "the nearby ladder", "that ladder"),
    "rope": ("the rope, the hanging rope, a cord", "the thin rope", "the long rope"),
    "belt": ("the conveyor belt, the belt, a conveyor", "the rolling belt", "the moving belt"),
}
_CLIMBS = "up", "down"
_PREPOSITIONS = {
    "along": ("past", "near", "by", "close to"),
    "still": ("near", "by", "next to", "at"),
    "climb": ("on", "by", "at", "near"),
}


def verb_phrases(verb: str, split: int) -> list[str]:
    """Return a split's phrases for one of `random_rollouts.VERBS`."""
    phrases = _VERBS[_MIRRORED.get(verb, verb)][split]
    if verb in _MIRRORED:
        for word, opposite in _OPPOSITES.items():
            phrases = phrases.replace(word, opposite)
    return phrases.split(", ")


def noun_phrases(thing: str, split: int) -> list[str]:
    """Return a split's phrases for one of `things.THINGS`."""
    return _THINGS[thing][split].split(", ")


def sentence(verb: str, thing: str, split: int, random: Random) -> str:
    """Generate a sentence which says that the player did `verb` near `thing`."""
    if verb in _CLIMBS:
        manner = "climb"
    elif verb.endswith(("left", "right")):
        manner = "along"
    else:
        manner = "still"
    parts = verb_phrases(verb, split), _PREPOSITIONS[manner], noun_phrases(thing, split)
    return " ".join(map(random.choice, parts))
