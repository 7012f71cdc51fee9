"""The episodes of one start as a tree, and going back to any node of it."""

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

_WORTH_A_COPY = 24
"""Steps. Playing fewer again is quicker than copying the environment."""

_MOST_COPIES = 2000
_PROBE_STEPS = 400


class BadCopy(Exception):
    """A copy that was trusted has turned out to differ from its original."""


@dataclass(slots=True, eq=False)
class Node:
    """A state, and the way to it.

    Attributes:
        spot: Equal for states of the environment that look the same.
        cell: Equal for those that are near each other.
        memory: The reward's own state.
        health: The search prefers more.
        choices: The actions, if they are few.
        reward: The reward of the last step.
        gain: The objective's value at the last step.
        value: The discounted return so far.
        objective: The episode's objective so far.
        ended: By termination or by the time limit.
        copy: Of the environment, to go back with.
    """

    spot: Hashable
    cell: Hashable
    memory: Hashable
    health: int
    choices: list[Action]
    parent: "Node | None" = None
    action: Action = 0
    depth: int = 0
    reward: float = 0.0
    gain: float = 0.0
    value: float = 0.0
    objective: float = 0.0
    terminated: bool = False
    ended: bool = False
    copy: AuditedEnv | None = None

    def path(self, after: int = -1) -> list["Node"]:
        """The nodes that lead here, from the one below the depth `after`."""
        nodes: list[Node] = []
        node: Node | None = self
        while node is not None and node.depth > after:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    def actions(self, after: int = 0) -> list[Action]:
        """Those taken from the depth `after` on."""
        return [node.action for node in self.path(after)]

    def back(self, steps: int) -> "Node":
        """An earlier node, or the root."""
        return self.path(self.depth - steps - 1)[0]


class Walker:
    """Step an environment from any node, by a copy that is known to work, or from the seed."""

    def __init__(self, env: AuditedEnv, observer: Observer, seed: int, copies: bool) -> None:
        self.env = self._now = env
        self._observer, self.seed, self.copies = observer, seed, copies
        self._variables: list[Variable] = []
        self._here: Node | None = None
        self._copied: list[Node] = []
        self._choose_variables()
        self.root = self._reset()
        self.copies &= self._copy_agrees()

    def walk(self, node: Node, actions: Iterable[Action]) -> Iterator[Node]:
        """The nodes that some actions lead through, up to the episode's end."""
        node = node if node.ended else self._go(node)
        for action in actions:
            if node.ended or (
                node.choices and self.env.actions.is_text and action not in node.choices
            ):
                return
            yield (node := self._step(node, action))

    def leave(self) -> None:
        """Say that something else has used the environment."""
        self._here = None

    def _reset(self) -> Node:
        self._now = self.env
        self.env.reset(self.seed)
        self._here = self._node()
        return self._here

    def _node(self) -> Node:
        env = self._now
        own: list[Hashable] = []
        memory: list[Hashable] = []
        for variable in self._variables:
            (memory if variable.is_rewards else own).append(variable.read(env))
        cell: Hashable
        spot = cell = hash((self._observer(env.observation)[0], *own))
        family, info = env.task.environment, env.info
        if env.has_cells:
            cell = family.cell(info)
        is_over = env.last.terminated or env.last.truncated
        choices = [] if is_over else list(env.actions.choices(info))
        return Node(spot, cell, hash(tuple(memory)), family.health(info), choices)

    def _step(self, node: Node, action: Action) -> Node:
        env, self._here = self._now, None
        step, new = env.step(action), self._node()
        new.parent, new.action, new.depth = node, action, node.depth + 1
        new.reward, new.value = step.reward, node.value + env.gamma**node.depth * step.reward
        new.gain, new.objective = step.gain, env.objective.add(node.objective, step.gain)
        new.terminated, new.ended = step.terminated, step.terminated or step.truncated
        self._here = new
        return new

    def _go(self, node: Node) -> Node:
        if node is self._here:
            return node
        start = node
        while start.parent is not None and start.copy is None:
            start = start.parent
        env = self._now = start.copy.copy() if start.copy else self.env
        if start.copy is None:
            env.reset(self.seed)
        self._here, value = None, start.value
        for depth, action in enumerate(node.actions(start.depth), start.depth):
            value += env.gamma**depth * env.step(action).reward
        if self._node().spot != node.spot or not math.isclose(value, node.value, abs_tol=1e-9):
            raise BadCopy
        if self.copies and node.depth - start.depth >= _WORTH_A_COPY:
            node.copy = env.copy()
            self._copied.append(node)
            if len(self._copied) > _MOST_COPIES:
                self._copied.pop(0).copy = None
        self._here = node
        return node

    def _choose_variables(self) -> None:
        """Keep those that seldom change, as what has been paid does, or that split few cells."""
        env, random = self.env, Random(self.seed)
        found, cells, firsts = variables(env), [], []
        rows: list[list[Hashable]] = []
        while len(rows) < _PROBE_STEPS:
            env.reset(self.seed)
            firsts.append([variable.read(env) for variable in found])
            while env.time < _PROBE_STEPS // 3 and not any(env.last[3:]):
                env.step(env.actions.draw(random, env.info))
                rows.append([variable.read(env) for variable in found])
                cells.append(self._node().cell)
        chosen = []
        for at, values in enumerate(zip(*rows, strict=True)):
            changes = sum(a != b for a, b in pairwise(values))
            splits = len(set(zip(cells, values, strict=True))) / len(set(cells))
            is_fit = changes < 0.1 * len(rows) or (splits < 2 and len(set(values)) < len(rows) / 5)
            # What a reset does not restore would differ each time that a node is gone back to.
            is_reset = len({first[at] for first in firsts}) == 1
            if is_fit and is_reset and (found[at].is_rewards or not env.has_cells):
                chosen.append(found[at])
        self._variables = chosen

    def _copy_agrees(self) -> bool:
        """Play on in the original and then in its copy, so that anything they share shows."""
        random, env = Random(self.seed), self.env
        for _ in range(5):
            if not any(env.last[3:]):
                env.step(env.actions.draw(random, env.info))
        self.leave()
        try:
            twin, met, actions = env.copy(), [], list[Action]()
        except Exception:  # Anything in an environment may refuse to be copied.
            return False
        while len(actions) < 40 and not any(env.last[3:]):
            actions.append(env.actions.draw(random, env.info))
            met.append((env.step(actions[-1]), self._node().spot))
        try:
            self._now = twin
            return met == [(twin.step(action), self._node().spot) for action in actions]
        except InputError:
            return False
