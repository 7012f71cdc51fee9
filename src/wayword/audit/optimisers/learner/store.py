"""Keep the learner's finished rounds in the audit's folder, so that the same audit can go on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from wayword.audit.optimisers.learner.schedule import Node
from wayword.audit.optimisers.learner.training import Architecture, Checkpoints
from wayword.audit.optimisers.pool import Candidate
from wayword.audit.verdict import Standing
from wayword.common.errors import InputError
from wayword.common.torch.checkpoint import (
    Checkpoint,
    as_arrays,
    as_tensors,
    load_checkpoint,
    save_checkpoint,
)


def save_nodes(store: tuple[Path, str], nodes: Sequence[Node], calls: int) -> None:
    """Replace the file with these stretches, and the calls that the audit had made by then."""
    groups, rows = {}, []
    for number, node in enumerate(nodes):
        candidate, policy = node.candidate, node.candidate.policy
        assert isinstance(policy, Checkpoints)
        for at, arrays in enumerate([policy.statistics, *policy.weights]):
            groups[f"{number}.{at}"] = as_tensors(arrays)
        rows.append(
            {
                "run": node.run,
                "parent": node.parent and nodes.index(node.parent),
                "steps": node.steps,
                "checkpoints": list(candidate.steps),
                "figures": candidate.figures.tolist(),
            }
        )
    state = {"audit": store[1], "calls": calls, "stretches": rows}
    save_checkpoint(store[0], Checkpoint(groups, state))


def load_nodes(store: tuple[Path, str], architecture: Architecture) -> tuple[list[Node], int]:
    """Undo `save_nodes`. A file that is damaged, or is another audit's, gives nothing."""
    nodes: list[Node] = []
    with suppress(InputError):
        saved = load_checkpoint(store[0])
        if saved.state.get("audit") != store[1]:
            return [], 0
        for number, row in enumerate(saved.state["stretches"]):
            steps = row["checkpoints"]
            statistics, *weights = (
                as_arrays(saved.groups[f"{number}.{at}"]) for at in range(1 + len(steps))
            )
            policy, figures = (
                Checkpoints(architecture, weights, statistics),
                np.array(row["figures"]),
            )
            standing = Standing(checkpoints=len(steps))
            candidate = Candidate(policy, row["run"], steps[-1], figures, standing, steps)
            parent = None if row["parent"] is None else nodes[row["parent"]]
            nodes.append(Node(candidate, parent, row["steps"]))
        return nodes, saved.state["calls"]
    return [], 0
