"""Play the cache beside the plain emulator. Tests run a little of this, and a benchmark more."""

import json
from collections import Counter
from copy import deepcopy
from pathlib import Path
from random import Random

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.episode import Episode
from wayword.envs.montezuma.games import Console
from wayword.envs.montezuma.rooms import ACTIONS, ROOMS
from wayword.envs.protocol import CACHE_MEGABYTES

_STORED = json.loads((Path(__file__).parent / "stored/winning-actions.json").read_bytes())
WINS = {room: [int(digit) for digit in digits] for room, digits in _STORED.items()}


def _observed(episode):
    return episode.state, episode.score, episode.lives, episode.game.frame


def lockstep(room, steps, seed=0, pixels=False):
    """Follow a win, and then branch off at random from each place reached. Returns counts."""
    random, counts, places = Random(seed), Counter(differences=0), {}
    consoles = [Console(ROOMS[room], megabytes, pixels) for megabytes in (0, CACHE_MEGABYTES)]
    pair, actions, near_the_win = [Episode(console, 0, 0) for console in consoles], WINS[room], []
    while counts["steps"] < steps:
        plain, cached = pair
        for action in actions:
            lives = plain.lives
            plain.step(action)
            cached.step(action)
            counts.update(steps=1, deaths=lives - plain.lives, wins=plain.won)
            if _observed(plain) != _observed(cached):
                counts["differences"] += 1
                break
            if plain.terminated or plain.truncated:
                break
            x, y, objects = (ram.read(plain.state, byte) for byte in (ram.X, ram.Y, ram.OBJECTS))
            if (place := (x // 6, y // 6, objects)) not in places or random.random() < 0.05:
                places[place] = deepcopy(pair)
            if actions is WINS[room] and plain.steps > len(actions) - 10:
                near_the_win.append(deepcopy(pair))
        pair = deepcopy(
            random.choice(near_the_win if random.random() < 0.1 else [*places.values()])
        )
        actions = [random.randrange(len(ACTIONS))]
        while len(actions) < 40:
            actions.append(
                actions[-1] if random.random() < 0.75 else random.randrange(len(ACTIONS))
            )
    cache = consoles[1].cache
    counts.update(differences=cache.is_dropped, hits=cache.steps - cache.misses)
    cache.save()
    return counts
