"""Classify the outcome of each episode, and write a table with a row for each episode."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wayword.common.arrays import Floats, Ints, Strings
from wayword.common.pages.tables import Table
from wayword.common.storage.atomic import write_json, write_text
from wayword.navigation.evaluation.predictions import PROBABILITY_KEY, Predictions

OUTCOMES = ("succeeded", "passed the goal", "stopped short", "never came near")


def outcomes(predictions: Predictions) -> Strings:
    """Return the first of `OUTCOMES` that applies to each episode, `[episodes]`.

    "passed the goal" means that the agent visited a viewpoint where stopping would have been a
    success. "stopped short" means that the agent ended on the reference path.
    """
    episodes, paths = predictions.episodes, predictions.paths
    reference = episodes.reference
    # `reduceat` computes `any` over each path of a concatenated batch.
    passed_goal = np.logical_or.reduceat(episodes.at_goal(paths.flat, paths.owner), paths.first)
    is_agents_end = reference.flat == paths.end[reference.owner]
    ended_on_reference = np.logical_or.reduceat(is_agents_end, reference.first)
    conditions = [episodes.at_goal(paths.end), passed_goal, ended_on_reference]
    return np.select(conditions, OUTCOMES[:-1], OUTCOMES[-1]).astype(object)


def write_rows(
    path: Path, predictions: Predictions, metrics: Mapping[str, Floats], rows: Ints
) -> None:
    """Write the episodes at `rows` with their metrics, as .json, .jsonl, or else CSV."""
    episodes, graph = predictions.episodes, predictions.episodes.graph
    probability = predictions.success_probability
    arrays = {
        "instr_id": np.array(episodes.ids, dtype=object),
        "building": np.array(graph.scans, dtype=object)[graph.building[predictions.paths.start]],
        **metrics,
        "outcome": outcomes(predictions),
        "moves": predictions.paths.lengths - 1,
        "reference_length": episodes.reference.metres(graph),
        **({} if probability is None else {PROBABILITY_KEY: probability}),
        "instruction": np.array(episodes.instructions, dtype=object),
    }
    table = list(zip(*(array[rows].tolist() for array in arrays.values()), strict=True))
    records = [dict(zip(arrays, row, strict=True)) for row in table]
    if path.suffix.lower() == ".json":
        write_json(path, records)
    elif path.suffix.lower() == ".jsonl":
        write_text(path, "".join(json.dumps(record) + "\n" for record in records))
    else:
        write_text(path, Table(list(arrays), [[*map(str, row)] for row in table]).csv())
