"""Draw whole buildings from above, with a colour for each connected component."""

import math
from os import PathLike

from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from wayword.common.errors import printable
from wayword.common.pages.figures import save_figure
from wayword.navigation.buildings.graph import Graph

_MAX_BUILDINGS = 9
"""The most buildings in one picture, so that each stays readable."""


def draw_graph(graph: Graph, out: str | PathLike[str]) -> None:
    """Save a picture of the first nine buildings. Floors are drawn over each other."""
    scans = graph.scans[:_MAX_BUILDINGS]
    columns = math.ceil(math.sqrt(len(scans)))
    rows = math.ceil(len(scans) / columns)
    panel_inches = 8 if len(scans) == 1 else 4.5
    size = panel_inches * columns, panel_inches * rows
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    for number, scan in enumerate(scans):
        axes, in_building = figure.add_subplot(rows, columns, number + 1), graph.building == number
        edges = graph.edges[in_building[graph.edges[:, 0]]]
        component = graph.component - graph.component[in_building].min()
        colours = colormaps["tab10"](component % 10)
        segments = list(graph.position[edges, :2])
        axes.add_collection(LineCollection(segments, colors=colours[edges[:, 0]], linewidths=0.8))
        x, y, _ = graph.position[in_building].T
        axes.scatter(x, y, c=colours[in_building], s=14)
        counts = f"viewpoints: {in_building.sum()}, components: {len(set(component[in_building]))}"
        axes.set_title(f"{printable(scan)}\n{counts}", parse_math=False, size=10)
        axes.set(xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", adjustable="datalim")
    save_figure(figure, out)
