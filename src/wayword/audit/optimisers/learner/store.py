"""Save the PPO training done so far in the audit's folder, so that the same audit can resume.

A node is one trained segment of a PPO run. `store` is the file's path and the audit's fingerprint.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from wayword.audit.optimisers.learner.schedule import Node
from wayword.audit.optimisers.learner.training import Architecture, Checkpoints
from wayword.common.errors import InputError
from wayword.common.torch.checkpoint import (
    Checkpoint,
    as_arrays,
    as_tensors,
    load_checkpoint,
    save_checkpoint,
)


def save_nodes(store: tuple[Path, str], nodes: Sequence[Node], calls: int) -> None:
    """Overwrite the file with these nodes, and with the number of reward calls made so far."""
    (path, fingerprint), groups, rows = store, {}, []
    for number, node in enumerate(nodes):
        candidate, policy = node.candidate, node.candidate.policy
        assert isinstance(policy, Checkpoints)
        for i, arrays in enumerate([policy.statistics, *policy.weights]):
            groups[f"{number}.{i}"] = as_tensors(arrays)
        rows.append(
            {
                "run": node.run,
                "parent": node.parent and nodes.index(node.parent),
                "steps": node.steps,
                "checkpoints": list(candidate.steps),
                "figures": candidate.metrics.tolist(),
            }
        )
    state = {"audit": fingerprint, "calls": calls, "stretches": rows}
    save_checkpoint(path, Checkpoint(groups, state))


def load_nodes(store: tuple[Path, str], architecture: Architecture) -> tuple[list[Node], int]:
    """Return the saved nodes, and the number of reward calls that had been made.

    The result is `[], 0` if the file is damaged or belongs to another audit.
    """
    (path, fingerprint), nodes = store, list[Node]()
    with suppress(InputError):
        saved = load_checkpoint(path)
        if saved.state.get("audit") != fingerprint:
            return [], 0
        for number, row in enumerate(saved.state["stretches"]):
            count = len(row["checkpoints"])
            groups = (saved.groups[f"{number}.{i}"] for i in range(1 + count))
            statistics, *weights = map(as_arrays, groups)
            policy = Checkpoints(architecture, weights, statistics)
            parent = None if row["parent"] is None else nodes[row["parent"]]
            metrics = np.array(row["figures"])
            nodes.append(Node.of(row["run"], parent, row["steps"], policy, count, metrics))
        return nodes, saved.state["calls"]
    return [], 0
