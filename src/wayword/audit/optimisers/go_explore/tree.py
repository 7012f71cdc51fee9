"""A tree of the episodes from one seed, and a simulator that can go back to any node of it."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from wayword.audit.envs.observations import Observer
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.variables import Variable, variables
from wayword.common.errors import InputError
from wayword.envs.actions import Action

_MIN_STEPS_FOR_SNAPSHOT = 24  # Replaying fewer steps is quicker than copying the environment.
_MAX_SNAPSHOTS = 2000  # The oldest snapshot is dropped, which bounds the memory.

_PROBE_STEPS = 400
"""The number of random steps used to choose which variables are part of a state. A variable is a
Python attribute of the environment or of the reward."""

_STEPS_BEFORE_COPY, _STEPS_AFTER_COPY = 5, 40
"""To test a copy of the environment, this many random steps are taken before and after copying."""


class ReplayMismatch(Exception):
    """Returning to a node gave another state or return, so a snapshot was not a true copy."""


@dataclass(slots=True, eq=False)
class Node:
    """A state, and the step that led to it from its parent.

    Attributes:
        state: A hash of the observation and of the chosen environment variables.
        cell: A coarser key, which similar states share (Go-Explore's cell).
        reward_state: A hash of the reward's own variables, such as a "coin collected" flag.
        health: A measure such as the lives left. The search prefers nodes with more health.
        choices: The available actions, if they are few enough to list.
        step_objective: The objective's value at the step.
        discounted_return: The episode's return so far.
        objective: The episode's objective so far.
        done: Whether the episode has terminated or reached its time limit.
        snapshot: A copy of the environment in this state.
    """

    state: Hashable
    cell: Hashable
    reward_state: Hashable
    health: int
    choices: list[Action]
    parent: "Node | None" = None
    action: Action = 0
    depth: int = 0
    reward: float = 0.0
    step_objective: float = 0.0
    discounted_return: float = 0.0
    objective: float = 0.0
    terminated: bool = False
    done: bool = False
    snapshot: AuditedEnv | None = None

    def path(self, after: int = -1) -> list["Node"]:
        """Return the nodes from depth `after + 1` down to this one."""
        nodes: list[Node] = []
        node: Node | None = self
        while node is not None and node.depth > after:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    def actions(self, after: int = 0) -> list[Action]:
        """Return the actions that lead from the ancestor at depth `after` to this node."""
        return [node.action for node in self.path(after)]

    def ancestor(self, steps: int) -> "Node":
        """Return the node that is `steps` earlier, or the root if that is nearer."""
        return self.path(self.depth - steps - 1)[0]

    def resumable(self) -> "Node":
        """Return this node, or its parent if the episode is over."""
        return self.ancestor(1) if self.done else self


class Simulator:
    """An environment that can step from any node, by restoring a snapshot or replaying actions.

    Snapshots are taken only if `use_snapshots` is true and a test shows that copies are exact.
    """

    def __init__(self, env: AuditedEnv, observer: Observer, seed: int, use_snapshots: bool) -> None:
        self.env = self._active_env = env
        self._observer, self.seed = observer, seed
        self._current: Node | None = None
        self._snapshot_nodes: list[Node] = []
        # `_probe_variables` calls `_observe`, which needs this attribute to exist.
        self._variables: list[Variable] = []
        self._variables = self._probe_variables()
        env.reset(seed)
        self.root = self._observe()
        self._use_snapshots = self._copy_is_faithful() and use_snapshots

    def rollout(self, node: Node, actions: Iterable[Action]) -> Iterator[Node]:
        """Take actions from `node`, and yield the node after each one.

        The rollout stops when the episode ends, or at a text action that the state does not offer.
        """
        if node.done:
            return
        self._restore(node)
        for action in actions:
            commands = node.choices if self.env.actions.is_text else []
            if node.done or (commands and action not in commands):
                return
            node = self._step(node, action)
            yield node

    def forget_position(self) -> None:
        """Note that other code has stepped the environment, so that it is at no known node."""
        self._current = None

    def _observe(self) -> Node:
        """Return a node without a parent for the active environment's current state."""
        env, environment = self._active_env, self.env.task.environment
        env_values = [each.read(env) for each in self._variables if not each.belongs_to_reward]
        reward_values = [each.read(env) for each in self._variables if each.belongs_to_reward]
        state = hash((self._observer(env.observation)[0], *env_values))
        cell = environment.cell(env.info) if env.has_cells else state
        choices = [] if env.last.done else list(env.actions.choices(env.info))
        return Node(state, cell, hash(tuple(reward_values)), environment.health(env.info), choices)

    def _step(self, parent: Node, action: Action) -> Node:
        env, self._current = self._active_env, None
        step, node = env.step(action), self._observe()
        node.parent, node.action, node.depth = parent, action, parent.depth + 1
        node.reward, node.step_objective = step.reward, step.objective
        node.discounted_return = parent.discounted_return + env.gamma**parent.depth * step.reward
        node.objective = env.objective.add(parent.objective, step.objective)
        node.terminated, node.done = step.terminated, step.done
        self._current = node
        return node

    def _restore(self, node: Node) -> None:
        """Put an environment in a node's state, by replaying from the nearest snapshot or seed."""
        if node is self._current:
            return
        start = node
        while start.parent is not None and start.snapshot is None:
            start = start.parent
        env = self._active_env = start.snapshot.copy() if start.snapshot else self.env
        if start.snapshot is None:
            env.reset(self.seed)
        self._current, replayed_return = None, start.discounted_return
        for depth, action in enumerate(node.actions(start.depth), start.depth):
            replayed_return += env.gamma**depth * env.step(action).reward
        is_same_return = math.isclose(replayed_return, node.discounted_return, abs_tol=1e-9)
        if self._observe().state != node.state or not is_same_return:
            raise ReplayMismatch
        if self._use_snapshots and node.depth - start.depth >= _MIN_STEPS_FOR_SNAPSHOT:
            node.snapshot = env.copy()
            self._snapshot_nodes.append(node)
            if len(self._snapshot_nodes) > _MAX_SNAPSHOTS:
                self._snapshot_nodes.pop(0).snapshot = None
        self._current = node

    def _probe_variables(self) -> list[Variable]:
        """Return the variables that can be added to the state without creating too many cells."""
        env, random = self.env, Random(self.seed)
        candidates, cells, reset_rows = variables(env), [], []
        rows: list[list[Hashable]] = []
        while len(rows) < _PROBE_STEPS:
            env.reset(self.seed)
            reset_rows.append([variable.read(env) for variable in candidates])
            while env.time < _PROBE_STEPS // 3 and not env.last.done:
                env.step(env.actions.sample(random, env.info))
                rows.append([variable.read(env) for variable in candidates])
                cells.append(self._observe().cell)
        chosen = []
        for index, variable in enumerate(candidates):
            values = [row[index] for row in rows]
            seldom_changes = sum(a != b for a, b in pairwise(values)) < 0.1 * len(rows)
            splits_few_cells = len(set(zip(cells, values, strict=True))) < 2 * len(set(cells))
            recurs = len(set(values)) < len(rows) / 5
            is_cheap = seldom_changes or (splits_few_cells and recurs)
            # A variable that a reset does not restore would differ each time a node is replayed.
            is_restored = len({row[index] for row in reset_rows}) == 1
            if is_cheap and is_restored and (variable.belongs_to_reward or not env.has_cells):
                chosen.append(variable)
        return chosen

    def _copy_is_faithful(self) -> bool:
        """Return whether a copy of the environment gives the same steps as the original.

        The original is stepped first, so that any state shared with the copy causes a mismatch.
        """
        random, env = Random(self.seed), self.env
        for _ in range(_STEPS_BEFORE_COPY):
            if not env.last.done:
                env.step(env.actions.sample(random, env.info))
        try:
            copy = env.copy()
        except Exception:  # Copying a user's environment can raise any exception.
            return False
        actions, outcomes = list[Action](), []
        while len(actions) < _STEPS_AFTER_COPY and not env.last.done:
            actions.append(env.actions.sample(random, env.info))
            outcomes.append((env.step(actions[-1]), self._observe().state))
        self._active_env = copy
        try:
            return outcomes == [(copy.step(action), self._observe().state) for action in actions]
        except InputError:
            return False
