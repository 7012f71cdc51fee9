"""A quick picture of an episode from above, for `NavigationEnv.render`."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from wayword.common.arrays import Ints
from wayword.navigation.buildings.graph import Graph

_SIDE_PIXELS, _MARGIN_PIXELS = 384, 16
_SAME_FLOOR_HEIGHT = 1.5
"""The height difference, in metres, within which a viewpoint counts as on the agent's floor."""

_OTHER_FLOORS_COLOUR, _FLOOR_COLOUR = "#eeeeee", "#aaaaaa"
_PATH_COLOUR, _GOAL_COLOUR = "#1f77b4", "#2ca02c"


def top_view(graph: Graph, trail: Ints, goal: int) -> NDArray[np.uint8]:
    """Draw the building's edges, the agent's path and the goal as an image `[384, 384, 3]`."""
    in_building = graph.building == graph.building[trail[0]]
    xy, height = graph.position[:, :2], graph.position[:, 2]
    low, high = xy[in_building].min(axis=0), xy[in_building].max(axis=0)
    scale = (_SIDE_PIXELS - 2 * _MARGIN_PIXELS) / max((high - low).max(), 1e-6)
    pixels = _SIDE_PIXELS / 2 + (xy - (low + high) / 2) * [scale, -scale]
    edges = graph.edges[in_building[graph.edges[:, 0]]]
    is_same_floor = abs(height[edges[:, 0]] - height[trail[-1]]) < _SAME_FLOOR_HEIGHT

    picture = Image.new("RGB", (_SIDE_PIXELS, _SIDE_PIXELS), "white")
    pen = ImageDraw.Draw(picture)
    for is_drawn, colour in (~is_same_floor, _OTHER_FLOORS_COLOUR), (is_same_floor, _FLOOR_COLOUR):
        for ends in pixels[edges[is_drawn]].reshape(-1, 4).tolist():
            pen.line(ends, colour)
    pen.line(pixels[trail].ravel().tolist(), _PATH_COLOUR, width=3)
    for viewpoint, colour, radius in (goal, _GOAL_COLOUR, 8), (trail[-1], _PATH_COLOUR, 5):
        pen.ellipse([*(pixels[viewpoint] - radius), *(pixels[viewpoint] + radius)], colour)
    return np.array(picture)
