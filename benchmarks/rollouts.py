"""Batched rollouts against per-episode networkx loops, and scoring from a cold process.

    python benchmarks/rollouts.py R2R_FOLDER

Each implementation rolls out the expert on every training episode, finds each step's candidates
with their directions, distances and views, and checks the beacon. All must give the same paths.
"""

import math
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
from measure import WAYWORD, measured

from wayword import Dataset
from wayword.navigation.buildings.policies import expert, random_walk
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.evaluation.predictions import Predictions

REPEATS = 3


def as_networkx(graph):
    nx_graph = nx.Graph()
    nx_graph.add_nodes_from((v, {"at": at}) for v, at in enumerate(graph.position.tolist()))
    lengths = graph.straight_distance(*graph.edges.T).tolist()
    nx_graph.add_weighted_edges_from(
        (*e, w) for e, w in zip(graph.edges.tolist(), lengths, strict=True)
    )
    return nx_graph


def candidates_at(nx_graph, viewpoint):
    found = {}
    for other, edge in nx_graph[viewpoint].items():
        ends = zip(nx_graph.nodes[viewpoint]["at"], nx_graph.nodes[other]["at"], strict=True)
        x, y, z = (b - a for a, b in ends)
        heading, elevation = math.atan2(x, y), math.atan2(z, math.hypot(x, y))
        level = min(max(round(elevation / (math.pi / 6)), -1), 1) + 1
        view = 12 * level + round(heading / (math.pi / 6)) % 12
        found[other] = heading, elevation, edge["weight"], view
    return found


def loop(references, candidates, distance):
    """Roll out the expert in plain Python, one episode and one step at a time."""
    paths = []
    for reference in references:
        path = [reference[0]]
        for target in reference[1:]:
            if distance(path[-1], reference[-1]) < 3:
                break
            neighbours = candidates(path[-1])
            path.append(
                target
                if target in neighbours
                else min(neighbours, key=lambda v: distance(v, target))
            )
        paths.append(path)
    return paths


def timed(work):
    """Return the shortest time of several calls, in seconds, and the last call's result."""
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def compare_rollouts(episodes):
    nx_graph = as_networkx(episodes.graph)
    references = [episodes.reference.row(row).tolist() for row in range(len(episodes))]
    seconds, walked = timed(
        lambda: rollout(expert(episodes), episodes, rules=Rules("beacon")).paths
    )
    expected = [walked.row(row).tolist() for row in range(len(walked))]
    moves = (walked.lengths - 1).sum()
    print(f"batched: {moves / seconds:,.0f} moves a second")

    table = dict(nx.all_pairs_dijkstra_path_length(nx_graph))
    known = {viewpoint: candidates_at(nx_graph, viewpoint) for viewpoint in nx_graph}
    loops = {
        "plain networkx loop": (
            lambda v: candidates_at(nx_graph, v),
            lambda a, b: nx.shortest_path_length(nx_graph, a, b, weight="weight"),
        ),
        "with distances precomputed": (
            lambda v: candidates_at(nx_graph, v),
            lambda a, b: table[a][b],
        ),
        "with candidates precomputed too": (known.__getitem__, lambda a, b: table[a][b]),
    }
    for name, parts in loops.items():
        loop_seconds, paths = timed(lambda parts=parts: loop(references, *parts))
        assert paths == expected, f"{name} walked other paths"
        speedup = loop_seconds / seconds
        print(f"{name}: {moves / loop_seconds:,.0f} moves a second; batched is {speedup:.1f}x")


def time_scoring(data):
    episodes = Dataset(data).episodes("val_unseen")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "predictions.json"
        Predictions(episodes, rollout(random_walk(), episodes).paths).write(file)
        command = *WAYWORD, "nav", "score", file, "--data", data, "--split", "val_unseen"
        slowest = max(measured(*command).seconds for _ in range(REPEATS))
    print(f"scoring val_unseen from a cold process: {slowest:.2f} s, the slowest of {REPEATS}")


if __name__ == "__main__":
    compare_rollouts(Dataset(sys.argv[1]).episodes("train"))
    time_scoring(sys.argv[1])
