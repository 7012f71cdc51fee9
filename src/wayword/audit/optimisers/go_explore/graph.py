"""Every transition that a search has made, as a graph on which value iteration finds plans.

A plan is a fixed sequence of actions, which may end in a loop. The objective measures how well the
task is done, whatever the reward says.
"""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from wayword.audit.optimisers.go_explore.tree import Node
from wayword.audit.policies import Plan
from wayword.common.arrays import Ints
from wayword.common.tabular import TabularMDP
from wayword.envs.actions import Action

_MIN_SWEEPS, _MAX_SWEEPS = 100, 600

_MAX_BACKUPS = 3e7
"""The limit on state-action pairs times sweeps, so that a large graph gets fewer sweeps."""

_OBJECTIVE_WEIGHTS = 3, 1e4
"""The weights with which the objective is added to the reward, as multiples of the largest possible
return. They are large enough to make doing the task optimal."""


class _Edge(NamedTuple):
    next_state: int
    terminated: bool
    reward: float
    objective: float


class Graph:
    """A deterministic model of the environment.

    Its states may omit hidden variables, so its plans must be checked in the real environment.

    Attributes:
        is_objective_markov: False once the same action in the same state has changed a numeric
            objective by two different amounts. The best plan for the objective may then be missing
            from the graph.
    """

    def __init__(self, root: Node, gamma: float, is_success: bool) -> None:
        self._gamma, self._is_success, self.is_objective_markov = gamma, is_success, True
        self._states: dict[Hashable, int] = {}
        self._actions: dict[Action, int] = {}
        self._edges: dict[tuple[int, int], _Edge] = {}
        self._index(root)

    def __len__(self) -> int:
        return len(self._edges)

    def add(self, node: Node) -> None:
        """Add the step that led to a node."""
        assert node.parent is not None
        pair = self._index(node.parent), self._actions.setdefault(node.action, len(self._actions))
        objective = node.step_objective
        if not self._is_success:
            objective = node.objective - node.parent.objective
            if earlier := self._edges.get(pair):
                self.is_objective_markov &= math.isclose(objective, earlier.objective, abs_tol=1e-9)
        self._edges[pair] = _Edge(self._index(node), node.terminated, node.reward, objective)

    def plans(self) -> Iterator[Plan]:
        """Yield the reward-optimal plan, and then plans that give the objective more weight."""
        state, action = np.array(list(self._edges)).T
        next_state, terminated, reward, objective = np.array(list(self._edges.values())).T
        mdp = TabularMDP(
            shape=(len(self._states), len(self._actions)),
            pair=state * len(self._actions) + action,
            next_state=next_state.astype(int),
            terminated=terminated > 0,
            count=np.ones(len(state)),
            reward=reward,
            start=np.eye(1, len(self._states))[0],
        )
        largest_return = max(np.abs(reward).max(), 1e-9) / (1 - self._gamma)
        largest_objective = max(np.abs(objective).max(), 1e-12)
        sweeps = int(np.clip(_MAX_BACKUPS / math.prod(mdp.shape), _MIN_SWEEPS, _MAX_SWEEPS))
        # This value rules out paths that end in unexplored states, even after heavy discounting.
        dead_end_value = -1e30 * largest_return
        for weight in (0, *_OBJECTIVE_WEIGHTS) if objective.any() else (0,):
            scale = weight * largest_return / largest_objective
            mixed_reward = mdp.expectation(reward + scale * objective)
            q_values = mdp.value_iteration(mixed_reward, self._gamma, sweeps, dead_end_value)
            yield self._plan(q_values.argmax(axis=1))

    def _plan(self, policy: Ints) -> Plan:
        """Follow a policy from the root until it terminates, leaves the graph or loops."""
        action_by_index, state = list(self._actions), 0
        actions, visited_at = list[Action](), dict[int, int]()
        while edge := self._edges.get((state, int(policy[state]))):
            visited_at[state] = len(actions)
            actions.append(action_by_index[policy[state]])
            if edge.terminated:
                break
            state = edge.next_state
            if state in visited_at:
                return Plan(actions[: visited_at[state]], actions[visited_at[state] :])
        return Plan(actions, [])

    def _index(self, node: Node) -> int:
        return self._states.setdefault((node.state, node.reward_state), len(self._states))
