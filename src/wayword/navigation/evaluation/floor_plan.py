"""Draw an episode on its building's floor plan, beside its instruction."""

import textwrap
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from wayword.common.arrays import Ints
from wayword.common.errors import InputError, join_first, printable, require
from wayword.common.pages.figures import keep_as_text, save_figure, short_label
from wayword.common.runs.settings import refuse_unused
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS, Episodes
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.rollout import ProtocolName
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.predictions import read_predictions
from wayword.navigation.evaluation.scores import cut_at_beacon
from wayword.navigation.evaluation.settings import EvalSettings

_COLOURS = ("#0072b2", "#d55e00", "#cc79a7", "#e69f00")
_REFERENCE_COLOUR = "#009e73"
_SAME_FLOOR_HEIGHT = 1.2
"""The height difference, in metres, within which two viewpoints are on one floor."""
_MARGIN_METRES = 5.0
"""The metres of floor plan that are shown around the paths."""
_TEXT_WIDTH, _TEXT_LINES = 46, 18


def draw_episode(
    episodes: Episodes,
    row: int,
    walks: Mapping[str, Ints],
    out: str | PathLike[str],
    title: str | None = None,
) -> None:
    """Save a PNG, SVG or PDF of one episode, with a line for each labelled path in `walks`."""
    graph, reference = episodes.graph, episodes.reference.row(row)
    figure = Figure(figsize=(10, 5.6), dpi=110)
    plan, text = figure.add_axes((0.02, 0.03, 0.56, 0.94)), figure.add_axes((0.6, 0.03, 0.39, 0.94))
    _draw_building(plan, graph, np.concatenate([reference, *walks.values()]))
    _draw_task(plan, graph, reference, float(episodes.heading[row]), episodes.objects is None)
    for number, (name, walk) in enumerate(walks.items()):
        # Shift each path slightly, so that paths along the same edge do not hide each other.
        x, y = graph.position[walk, :2].T + 0.1 * (number - (len(walks) - 1) / 2)
        colour, label = _COLOURS[number % len(_COLOURS)], _label(graph, name, walk, reference)
        plan.plot(x, y, color=colour, linewidth=2, marker=".", label=label)
        plan.plot(x[-1], y[-1], color=colour, marker="s", markersize=9)

    title = title or f"Instruction {episodes.ids[row]}, in {graph.places[reference[0]][0]}"
    lines = textwrap.wrap(episodes.instructions[row], _TEXT_WIDTH, max_lines=_TEXT_LINES)
    text.axis("off")
    text.text(0, 1, printable(title), va="top", weight="bold", parse_math=False)
    instruction = printable("\n".join(lines))
    text.text(0, 0.93, instruction, va="top", size=11, linespacing=1.4, parse_math=False)
    keep_as_text(text.legend(*plan.get_legend_handles_labels(), loc="lower left", frameon=False))
    save_figure(figure, out)


def draw_file(
    file: Path,
    settings: EvalSettings,
    out: str | PathLike[str],
    episode: str | None = None,
    protocol: ProtocolName = "self-stop",
) -> None:
    """Save a picture of one episode of a leaderboard file, by default the first episode."""
    file_settings = "split", "data", "dataset", "language", "subset"
    run_settings = [name for name in vars(settings) if name not in file_settings]
    refuse_unused(settings, dict.fromkeys(run_settings, "it is for a run"))
    if protocol not in ("self-stop", "beacon"):
        raise InputError(f"{file}: only a run can be drawn under {protocol}")
    if settings.data is None:
        raise InputError(f"{file}: a leaderboard file has no data folder of its own; give --data")
    dataset = Dataset(settings.data, settings.dataset, settings.language)
    split_episodes = dataset.episodes(settings.split)
    predictions = read_predictions(file, split_episodes, settings.subset, partial=True)
    ids = predictions.episodes.ids
    require(episode in (None, *ids), f"{file}: no instruction {episode}; it has {join_first(ids)}")
    prediction = predictions.of([episode or ids[0]])
    paths = prediction.paths
    if protocol == "beacon":  # Under this protocol, an episode ends once it comes near the goal.
        paths = cut_at_beacon(prediction.episodes, paths, SUCCESS_RADIUS)
    label = short_label(file.name).strip().lstrip("_")  # Matplotlib hides labels that start with _.
    draw_episode(prediction.episodes, 0, {label: paths.row(0)}, out)


def floor_edges(graph: Graph, shown: Ints) -> Ints:
    """Return the edges `[E, 2]` of the floors that the viewpoints `shown` are on."""
    height_gaps = np.abs(graph.position[:, 2, None] - graph.position[shown, 2]).min(axis=1)
    is_on_floor = (graph.building == graph.building[shown[0]]) & (height_gaps < _SAME_FLOOR_HEIGHT)
    edges: Ints = graph.edges[is_on_floor[graph.edges].all(axis=1)]
    return edges


def _draw_building(plan: Axes, graph: Graph, shown: Ints) -> None:
    """Draw the floors that the viewpoints `shown` are on, and a scale bar."""
    edges = graph.position[floor_edges(graph, shown), :2]
    plan.add_collection(LineCollection(list(edges), colors="#d4d4d4", linewidths=1, zorder=0))
    plan.plot(*edges[:, 0].T, ".", color="#a8a8a8", zorder=1)
    low, high = graph.position[shown, :2].min(axis=0), graph.position[shown, :2].max(axis=0)
    half_side = (high - low).max() / 2 + _MARGIN_METRES
    (left, bottom), (right, top) = (low + high) / 2 - half_side, (low + high) / 2 + half_side
    plan.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
    plan.spines[:].set_color("#d4d4d4")
    plan.plot([left + 0.6, left + 2.6], [bottom + 0.6] * 2, color="black", linewidth=2)
    plan.text(left + 1.6, bottom + 0.8, "2 m", ha="center", size=9)


def _draw_task(plan: Axes, graph: Graph, reference: Ints, heading: float, has_disc: bool) -> None:
    """Draw the start, the reference path, the goal and, with `has_disc`, the success radius."""
    x, y = graph.position[reference, :2].T
    plan.plot(x[0], y[0], "o", color="black", markersize=8, zorder=5, label="start and heading")
    plan.arrow(x[0], y[0], np.sin(heading), np.cos(heading), width=0.06, color="black", zorder=5)
    if len(reference) > 1:
        plan.plot(x, y, color=_REFERENCE_COLOUR, linewidth=8, alpha=0.3, label="reference path")
        label = "goal, and 3 m around" if has_disc else "goal"
        plan.plot(x[-1], y[-1], "*", color=_REFERENCE_COLOUR, markersize=17, label=label)
        if has_disc:
            disc = Circle((x[-1], y[-1]), SUCCESS_RADIUS, color=_REFERENCE_COLOUR, alpha=0.08)
            plan.add_patch(disc)


def _label(graph: Graph, name: str, walk: Ints, reference: Ints) -> str:
    label = f"{printable(name)}: {len(walk) - 1} moves"
    if len(reference) == 1:
        return label
    return f"{label}, ends {float(graph.distance(walk[-1], reference[-1])):.1f} m from the goal"
