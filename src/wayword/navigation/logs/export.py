"""Export a log (a dataset of trajectories) as plain JSON, for code that cannot install wayword.

Each step includes its reward tokens, which are the inputs of a reward-conditioned policy.
"""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.arrays import Ints
from wayword.common.storage.atomic import writing_text
from wayword.navigation.buildings.graph import NOWHERE
from wayword.navigation.logs.log import NO_ACTION, Log, actions_along
from wayword.navigation.training.tokens.registry import path_tokens

EXPORT_FORMAT = 1

_TOKEN_METHODS = ("sparse", "dense", "return")
_BATCH_SIZE = 32
"""The number of episodes converted at a time. It is small, because every episode is padded to the
length of the longest in its batch."""


def export_log(log: Log, path: str | PathLike[str]) -> None:
    """Write `{"format", "kind", "episodes": [...]}` in ASCII, with an episode on each line."""
    with writing_text(Path(path)) as file:
        file.write(f'{{"format": {EXPORT_FORMAT}, "kind": {json.dumps(log.kind)}, "episodes": [')
        for number, episode in enumerate(_episodes(log)):
            file.write(("," if number else "") + "\n" + json.dumps(episode))
        made_by = f', "made_by": {json.dumps(log.made_by)}' if log.made_by else ""
        file.write(f"\n]{made_by}}}\n")


def _episodes(log: Log) -> Iterator[dict[str, Any]]:
    viewpoint_fields = [_viewpoint_fields(log, viewpoint) for viewpoint in range(len(log.graph))]
    for rows in np.split(np.arange(len(log)), range(_BATCH_SIZE, len(log), _BATCH_SIZE)):
        for row, steps in zip(rows, _steps(log, rows, viewpoint_fields), strict=True):
            yield {
                "instr_id": log.ids[row],
                "scan": log.graph.places[log.paths.row(row)[0]][0],
                "instruction": log.instructions[row],
                "goal": log.goal[row].tolist(),
                "stopped": bool(log.stopped[row]),
                "steps": steps,
            }


def _steps(
    log: Log, rows: Ints, viewpoint_fields: list[dict[str, Any]]
) -> Iterator[list[dict[str, Any]]]:
    """Yield the list of steps of each episode in `rows`. A step with no action has no tokens."""
    graph, paths = log.graph, log.paths.select(rows)
    actions = actions_along(graph, paths, log.stopped[rows])
    tokens = {
        method: path_tokens(graph, paths, log.goal[rows], method) for method in _TOKEN_METHODS
    }
    headings_by_path = paths.split(paths.headings(graph, log.heading[rows]))
    for row, headings in enumerate(headings_by_path):
        steps = []
        for step, heading in enumerate(headings.tolist()):
            action = int(actions[row, step])
            fields = {"heading": heading, "action": None, "tokens": None}
            if action != NO_ACTION:
                fields["action"] = action
                fields["tokens"] = {method: float(tokens[method][row, step]) for method in tokens}
            steps.append(viewpoint_fields[paths.viewpoint[row, step]] | fields)
        yield steps


def _viewpoint_fields(log: Log, viewpoint: int) -> dict[str, Any]:
    """Return the fields of a step that depend only on its viewpoint."""
    graph, table = log.graph, log.graph.candidates
    candidates = [
        {
            "viewpoint": graph.places[table.viewpoint[viewpoint, k]][1],
            "view": int(table.view[viewpoint, k]),
            "heading": round(float(table.heading[viewpoint, k]), 6),
            "elevation": round(float(table.elevation[viewpoint, k]), 6),
            "distance": round(float(table.distance[viewpoint, k]), 6),
        }
        for k in np.flatnonzero(table.viewpoint[viewpoint] != NOWHERE)
    ]
    position = graph.position[viewpoint].tolist()
    return {"viewpoint": graph.places[viewpoint][1], "position": position, "candidates": candidates}
