"""Every transition that a search has made, as one graph that the table's solver can plan on."""

import math
from collections.abc import Hashable, Iterator

import numpy as np

from wayword.audit.optimisers.go_explore.tree import Node
from wayword.audit.optimisers.tabular.table import Table
from wayword.audit.policies import Plan
from wayword.envs.actions import Action

_MOST_SWEEPS = 600
_MOST_WORK = 3e7
"""Pairs of a state and an action, times sweeps."""


class Graph:
    """Its states may miss something, so its plans are only proposals, to be played.

    Attributes:
        explains_objective: False once one state and action have added two amounts to a number that
            is the objective. The best plan for that number may then be one that no edge shows.
    """

    def __init__(self, root: Node, gamma: float, is_success: bool) -> None:
        self._is_success, self.explains_objective = is_success, True
        self._gamma, self._states = gamma, {_key(root): 0}
        self._actions: dict[Action, int] = {}
        self._edges: dict[tuple[int, int], tuple[int, bool, float, float]] = {}

    def __len__(self) -> int:
        return len(self._edges)

    def add(self, node: Node) -> None:
        """The step that led to a node."""
        assert node.parent is not None
        before, after = (
            self._states.setdefault(_key(n), len(self._states)) for n in (node.parent, node)
        )
        action = self._actions.setdefault(node.action, len(self._actions))
        gain = node.gain if self._is_success else node.objective - node.parent.objective
        if not self._is_success and (known := self._edges.get((before, action))):
            self.explains_objective &= math.isclose(gain, known[3], abs_tol=1e-9)
        self._edges[before, action] = after, node.terminated, node.reward, gain

    def plans(self) -> Iterator[Plan]:
        """The best paid, and then others that mind the objective more and more."""
        shape, names = (len(self._states), len(self._actions)), list(self._actions)
        before, action = np.array(list(self._edges)).T
        after, ends, reward, gain = np.array(list(self._edges.values())).T
        ones, start = np.ones(len(gain)), np.eye(1, shape[0])[0]
        table = Table(
            shape,
            before * shape[1] + action,
            after.astype(int),
            ends > 0,
            ones,
            reward,
            gain,
            gain,
            start,
        )
        most = max(np.abs(reward).max(), 1e-9) / (1 - self._gamma)
        sweeps = int(np.clip(_MOST_WORK / table.tries.size, 100, _MOST_SWEEPS))
        for weight in (0, 3, 1e4) if gain.any() else (0,):
            wanted = table.mean(reward + weight * most / max(np.abs(gain).max(), 1e-12) * gain)
            # A way that leads only to the unknown is no plan, however far off that is.
            best = table.sweep(wanted, self._gamma, sweeps, dead_end=-1e30 * most).argmax(axis=1)
            state, taken = 0, dict[int, Action]()
            while state not in taken and (edge := self._edges.get((state, int(best[state])))):
                taken[state], (state, is_end, _, _) = names[best[state]], edge
                if is_end:
                    state = -1
                    break
            actions = list(taken.values())
            lap_at = list(taken).index(state) if state in taken else len(actions)
            yield Plan(actions[:lap_at], actions[lap_at:])


def _key(node: Node) -> Hashable:
    return node.spot, node.memory
