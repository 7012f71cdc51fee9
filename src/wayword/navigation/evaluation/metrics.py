"""Navigation metrics, one value for each episode."""

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths


def episode_metrics(
    graph: Graph, reference: Paths, walked: Paths, at_goal: Bools
) -> dict[str, Floats]:
    """Return each metric of each episode.

    `tl` (trajectory length) and `ne` (navigation error) are in metres, and the rest are fractions.
    `spl_reference` is SPL with the reference path's length in place of the shortest path's.
    `at_goal[episodes, steps]` is true at each viewpoint of `walked` where stopping is a success.
    """
    goal = reference.end
    length, reference_length = walked.metres(graph), reference.metres(graph)
    success = at_goal[:, -1].astype(np.float64)
    distances = graph.distance(walked.viewpoint[:, :, None], reference.viewpoint[:, None, :])
    fidelity = ndtw(distances, walked, reference)
    return {
        "tl": length,
        "ne": graph.distance(walked.end, goal),
        "sr": success,
        "osr": np.asarray(at_goal.any(axis=1), dtype=np.float64),
        "spl": success * _efficiency(graph.distance(reference.start, goal), length),
        "spl_reference": success * _efficiency(reference_length, length),
        "ndtw": fidelity,
        "sdtw": success * fidelity,
        "cls": cls_score(distances, reference, length, reference_length),
    }


def _efficiency(ideal: Floats, length: Floats) -> Floats:
    """SPL's weight (Anderson et al. 2018): `ideal / max(ideal, length)`, and 1 if both are 0."""
    return _ratio_or_one(ideal, np.maximum(ideal, length))


def ndtw(distances: Floats, walked: Paths, reference: Paths) -> Floats:
    """Normalised dynamic time warping (Ilharco et al. 2019): `exp(-DTW / (3 m * |reference|))`.

    `distances[episodes, i, j]` is the metres from walked viewpoint `i` to reference viewpoint `j`.
    """
    episodes, rows, columns = distances.shape
    cost = np.full((rows + 1, columns + 1, episodes), np.inf)
    cost[0, 0] = 0.0
    # The cells of an antidiagonal depend only on the previous two antidiagonals.
    for diagonal in range(rows + columns - 1):
        i = np.arange(max(diagonal - columns + 1, 0), min(diagonal + 1, rows))
        j = diagonal - i
        cheapest = np.minimum(cost[i, j], np.minimum(cost[i, j + 1], cost[i + 1, j]))
        cost[i + 1, j + 1] = distances[:, i, j].T + cheapest
    dtw = cost[walked.lengths, reference.lengths, np.arange(episodes)]
    fidelity: Floats = np.exp(-dtw / (SUCCESS_RADIUS * reference.lengths))
    return fidelity


def cls_score(
    distances: Floats, reference: Paths, length: Floats, reference_length: Floats
) -> Floats:
    """Coverage weighted by length score (Jain et al. 2019), with `distances` as for `ndtw`."""
    nearness = np.exp(-distances.min(axis=1) / SUCCESS_RADIUS)
    coverage: Floats = nearness.mean(axis=1, where=reference.mask)
    expected = coverage * reference_length
    return coverage * _ratio_or_one(expected, expected + np.abs(expected - length))


def _ratio_or_one(numerator: Floats, denominator: Floats) -> Floats:
    ratio = np.ones_like(denominator)
    np.divide(numerator, denominator, out=ratio, where=denominator > 0)
    return ratio
