"""Lay out one house: a grid of furnished rooms, the doors between them, and viewpoints."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from wayword.common.arrays import Floats, Ints
from wayword.navigation.buildings.graph import Graph

FURNITURE = {
    "kitchen": ("stove", "fridge", "counter", "kettle"),
    "bedroom": ("bed", "wardrobe", "dresser", "lamp"),
    "bathroom": ("bathtub", "toilet", "shower", "sink"),
    "lounge": ("sofa", "television", "fireplace", "armchair"),
    "office": ("desk", "computer", "printer", "lamp"),
    "library": ("bookcase", "globe", "ladder", "armchair"),
    "gym": ("treadmill", "bench", "mirror", "bicycle"),
    "nursery": ("crib", "toybox", "rug", "dresser"),
    "laundry": ("washer", "dryer", "basket", "sink"),
    "studio": ("easel", "piano", "stool", "mirror"),
    "pantry": ("shelf", "barrel", "freezer", "basket"),
    "conservatory": ("fern", "fountain", "hammock", "bench"),
    "gallery": ("statue", "painting", "vase", "rug"),
    "workshop": ("workbench", "lathe", "toolbox", "stool"),
}

_SPOTS = np.array([(-0.25, -0.25), (0.25, -0.25), (-0.25, 0.25), (0.25, 0.25)])
"""The positions of a room's viewpoints relative to its centre, as fractions of its sides."""

_ROOM_SIDE_RANGE_METRES = (4.0, 5.6)
_EXTRA_DOOR_PROBABILITY = 0.55
"""Doors along a random spanning tree connect all the rooms. Each remaining pair of adjacent rooms
gets a door with this probability."""
_EYE_HEIGHT_METRES = 1.5

DOORWAY = -1
"""The room index of a viewpoint that is in a doorway."""


@dataclass(frozen=True, eq=False)
class House:
    """One building. Each viewpoint in a room stands beside one piece of its furniture.

    Attributes:
        graph: The viewpoints: four in each room, and one in each doorway.
        rooms: The kind of each room.
        room: `[V]`: the room that each viewpoint is in, or `DOORWAY`.
        furniture: The furniture at each viewpoint, or "" in a doorway.
    """

    graph: Graph
    rooms: list[str]
    room: Ints
    furniture: list[str]


def plan_house(scan: str, rng: np.random.Generator) -> House:
    """Lay out a house of 12 to 20 connected rooms on one floor."""
    shape = int(rng.integers(3, 5)), int(rng.integers(4, 6))
    sides = [rng.uniform(*_ROOM_SIDE_RANGE_METRES, count) for count in shape]
    cells = np.array(list(product(*map(range, shape))))
    size = np.column_stack([sides[axis][cells[:, axis]] for axis in (0, 1)])
    centre = np.column_stack([sides[axis].cumsum()[cells[:, axis]] for axis in (0, 1)]) - size / 2
    rooms = [str(kind) for kind in np.resize(rng.permutation(list(FURNITURE)), len(cells))]
    furniture = [str(piece) for kind in rooms for piece in rng.permutation(FURNITURE[kind])]

    spots = centre[:, None] + size[:, None] * _SPOTS
    points = list(spots.reshape(-1, 2))
    room_viewpoints = np.arange(len(points)).reshape(len(cells), len(_SPOTS))
    edges = [pair for room in room_viewpoints for pair in combinations(room, 2)]
    for a, b in _doors(cells, rng):
        door = centre[a] + (cells[b] - cells[a]) * size[a] / 2
        for room in a, b:
            nearest = np.argsort(np.linalg.norm(spots[room] - door, axis=1))[:2]
            edges += [(len(points), spot) for spot in room_viewpoints[room, nearest]]
        points.append(door)

    doorways = len(points) - room_viewpoints.size
    places = [(scan, f"v{number:03}") for number in range(len(points))]
    directed_edges = np.concatenate([np.array(edges), np.fliplr(edges)])
    graph = Graph.from_edges(places, _jittered(np.array(points), rng), directed_edges)
    room_of = np.r_[np.arange(len(cells)).repeat(len(_SPOTS)), np.full(doorways, DOORWAY)]
    return House(graph, rooms, room_of, furniture + [""] * doorways)


def _doors(cells: Ints, rng: np.random.Generator) -> Ints:
    """Choose the pairs of adjacent rooms with a door: a random spanning tree, and extra loops."""
    is_adjacent = np.triu(np.abs(cells[:, None] - cells).sum(axis=2) == 1)
    tree = minimum_spanning_tree(is_adjacent * rng.uniform(1, 2, is_adjacent.shape)).toarray() > 0
    is_extra = rng.random(is_adjacent.shape) < _EXTRA_DOOR_PROBABILITY
    return np.argwhere(is_adjacent & (tree | tree.T | is_extra))


def _jittered(points: Floats, rng: np.random.Generator) -> Floats:
    """Raise points `[V, 2]` to eye height and add noise, so that they are not on an exact grid."""
    at_eye_height = np.column_stack([points, np.full(len(points), _EYE_HEIGHT_METRES)])
    jittered: Floats = at_eye_height + rng.uniform(-1, 1, at_eye_height.shape) * (0.3, 0.3, 0.02)
    return jittered.round(3)
