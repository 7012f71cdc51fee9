"""Template text for a generated house: captions of its views, and instructions for its paths."""

from collections.abc import Sequence

import numpy as np

from wayword.navigation.buildings.geometry import SECTORS, direction, sector_index, wrap
from wayword.navigation.datasets.houses.plan import DOORWAY, House

_FLOORS = ("a wooden floor", "a tiled floor", "a grey carpet")
_CEILINGS = ("a white ceiling", "a ceiling light", "a ceiling with beams")
_OPENINGS = ("Leave the {room}.", "Walk out of the {room}.", "Exit the {room}.")
_PASSAGES = (
    "{turn} and walk into the {room}.",
    "{turn} into the {room}.",
    "{turn}, and enter the {room}.",
    "{turn} and go through the door to the {room}.",
)
_ENDINGS = ("Stop by the {piece}.", "Wait next to the {piece}.", "Stand at the {piece} and stop.")


def captions(house: House, rng: np.random.Generator) -> dict[str, list[str]]:
    """Caption each 45° sector around each viewpoint with the furniture, doors or wall in it."""
    graph, by_viewpoint = house.graph, {}
    sector = sector_index(direction(graph.position - graph.position[:, None])[0])
    for viewpoint, (_, name) in enumerate(graph.places):
        sights_by_sector: list[list[str]] = [[] for _ in range(SECTORS)]
        for other, sight in _in_sight(house, viewpoint):
            sights_by_sector[sector[viewpoint, other]].append(sight)
        by_viewpoint[name] = [
            f"down: {_pick(_FLOORS, rng)}\nmiddle: {' and '.join(sights) or 'a wall'}\n"
            f"top: {_pick(_CEILINGS, rng)}"
            for sights in sights_by_sector
        ]
    return by_viewpoint


def instruction(house: House, path: Sequence[int], heading: float, rng: np.random.Generator) -> str:
    """Write an instruction that names each turn, each room entered, and where to stop."""
    position = house.graph.position
    sentences = [_pick(_OPENINGS, rng).format(room=house.rooms[house.room[path[0]]])]
    came_from = path[0]
    for step, viewpoint in enumerate(path):
        if house.room[viewpoint] == DOORWAY:
            new_heading = float(direction(position[viewpoint] - position[came_from])[0])
            room = house.rooms[house.room[path[step + 1]]]
            turn = _turn_phrase(float(wrap(np.array(new_heading - heading))))
            sentences.append(_pick(_PASSAGES, rng).format(turn=turn, room=room))
            came_from, heading = viewpoint, new_heading
    sentences.append(_pick(_ENDINGS, rng).format(piece=house.furniture[path[-1]]))
    return " ".join(sentences)


def _in_sight(house: House, viewpoint: int) -> list[tuple[int, str]]:
    """Return the furniture and doors that are visible from a viewpoint, as (viewpoint, text).

    An agent in a room sees that room. An agent in a doorway sees both rooms.
    """
    source, target = house.graph.edges.T
    adjoining = house.room[target[source == viewpoint]]
    rooms = np.unique(adjoining[adjoining != DOORWAY])
    in_rooms = np.isin(house.room, rooms)
    sights = []
    for other in np.flatnonzero(in_rooms).tolist():
        piece, kind = house.furniture[other], house.rooms[house.room[other]]
        sights.append((other, f"{_with_article(piece)} in {_with_article(kind)}"))
    for door in np.unique(target[in_rooms[source] & (house.room[target] == DOORWAY)]).tolist():
        rooms_beyond = np.setdiff1d(house.room[target[source == door]], rooms)
        sights += [(door, f"a door to {_with_article(house.rooms[room])}") for room in rooms_beyond]
    return [(other, sight) for other, sight in sights if other != viewpoint]


def _turn_phrase(angle: float) -> str:
    if abs(angle) < np.radians(30):
        return "Go straight"
    if abs(angle) > np.radians(140):
        return "Turn around"
    return "Turn right" if angle > 0 else "Turn left"


def _with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


def _pick(choices: Sequence[str], rng: np.random.Generator) -> str:
    return choices[int(rng.integers(len(choices)))]
