"""Run a trained agent on one instruction that the user typed, and draw where the agent went."""

import re
from os import PathLike
from typing import Any

import numpy as np

from wayword.common.errors import InputError, join_first, require
from wayword.navigation.buildings.connectivity import read_graph
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.geometry import require_radians
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.rollout import Rules
from wayword.navigation.evaluation.floor_plan import draw_episode
from wayword.navigation.evaluation.runs import (
    calibration_for,
    evaluation_dataset,
    predict_paths,
    setup_for_episodes,
)
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.training.trained import load_trained

_MAX_START_DISTANCE = 3.0
"""A start that is given as coordinates must be within this many metres of a viewpoint."""

_MAX_FLOOR_SPAN = 2.0
"""Nearby viewpoints whose heights differ by this many metres are on different floors."""


def follow(
    run: str | PathLike[str],
    instruction: str,
    start: str,
    settings: EvalSettings,
    *,
    building: str | None = None,
    heading: float = 0.0,
    out: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """Roll out a run's agent from `start`, which is a viewpoint's name or coordinates `X,Y[,Z]`.

    Returns:
        A dictionary with the `route`, its `positions`, its length in `metres`, and whether the
        agent `stopped` before the move limit. `chance_of_success` is the agent's estimated
        probability of success, and `calibrated_on` gives the data that the estimate was fitted on.
    """
    require_radians(np.array([heading]), "--heading")
    trained = load_trained(run, settings.device, settings.data)
    dataset = evaluation_dataset(trained, settings)
    files = dataset.connectivity.glob("*_connectivity.json*")
    scans = sorted({file.name.partition("_connectivity.json")[0] for file in files})
    require(scans, f"{dataset.connectivity}: holds no maps; give --data")
    require(
        building in scans or (building is None and len(scans) == 1),
        f"{dataset.folder}: give --building one of {join_first(scans, 12)}",
    )
    graph = read_graph(dataset.connectivity, [building or scans[0]])
    episodes = Episodes(
        source=str(dataset.folder),
        graph=graph,
        ids=("typed",),
        instructions=(instruction,),
        reference=Paths(np.array([[_start_viewpoint(graph, start)]])),
        heading=np.array([heading]),
        required=np.array([True]),
        max_moves=settings.max_moves or dataset.max_moves,
    )
    setup = setup_for_episodes(trained, dataset, episodes, settings)
    calibration = calibration_for(trained, settings)
    predictions = predict_paths(setup, Rules(revisits=settings.revisits), calibration)
    route = predictions.paths.row(0)
    probabilities = predictions.success_probability
    probability = None if probabilities is None else float(probabilities[0])
    if out is not None:
        title = f"In {graph.scans[0]}"
        if probability is not None:
            title += f": {probability:.0%} chance of success"
        draw_episode(episodes, 0, {"agent": route}, out, title)
    calibrated_on = None
    if calibration is not None:
        calibrated_on = {"split": calibration.split, "episodes": calibration.episodes}
    return {
        "route": [graph.places[viewpoint][1] for viewpoint in route],
        "positions": graph.position[route].tolist(),
        "metres": float(predictions.paths.metres(graph)[0]),
        "stopped": len(route) <= episodes.max_moves,
        "chance_of_success": probability,
        "calibrated_on": calibrated_on,
    }


def _start_viewpoint(graph: Graph, start: str) -> int:
    """Return the viewpoint that `start` names, or the one nearest to its coordinates."""
    (scan,) = graph.scans
    if (scan, start) in graph.number:
        return graph.number[scan, start]
    number_pattern = r"\s*-?\d+(\.\d*)?\s*"
    require(
        re.fullmatch(f"{number_pattern},{number_pattern}(,{number_pattern})?", start),
        f"{scan} has no viewpoint {start}; give --start X,Y in metres, or one of "
        f"{join_first(name for _, name in graph.places)}",
    )
    point = np.array(start.split(","), dtype=np.float64)
    metres = np.linalg.norm(graph.position[:, : len(point)] - point, axis=1)
    require(
        metres.min() < _MAX_START_DISTANCE,
        f"--start {start} is {metres.min():.1f} m from the nearest viewpoint of {scan}",
    )
    heights_nearby = graph.position[metres < _MAX_START_DISTANCE, 2]
    if len(point) < 3 and np.ptp(heights_nearby) >= _MAX_FLOOR_SPAN:
        raise InputError(f"{scan} has several floors at {start}; give --start X,Y,Z")
    return int(metres.argmin())
