"""The best way found to each cell, to return to and explore from (Ecoffet et al. 2021)."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from random import Random

from wayword.audit.optimisers.go_explore.tree import Node
from wayword.envs.actions import Action

_MOST_MEMORIES = 12
"""States of the reward that are kept for one cell."""

_TOURNAMENT = 40
_STALE = 6


@dataclass(slots=True, eq=False)
class Entry:
    """A node, the actions that have not been tried in its cell, and how often it has been left."""

    node: Node
    untried: list[Action]
    tries: int = 0
    tries_of_node: int = 0


class Archive:
    """An entry for each cell, state of the reward, and whether the task has been done.

    Args:
        random: For every choice.
        is_exact: Whether a cell is one state, so that each action need be tried in it only once.
        minds_reward: Whether the reward's state counts. Without it, the task is found sooner.
    """

    def __init__(self, random: Random, is_exact: bool, minds_reward: bool = True) -> None:
        self._random, self._is_exact = random, is_exact
        self._minds_reward = minds_reward
        self._by_key: dict[Hashable, Entry] = {}
        self._memories: Counter[Hashable] = Counter()
        self.entries: list[Entry] = []
        self._open: list[Entry] = []
        self._fresh: list[Entry] = []

    @property
    def is_exhausted(self) -> bool:
        """Whether each action has been tried in each cell."""
        self._open = [entry for entry in self._open if entry.untried]
        return self._is_exact and not self._open

    def add(self, node: Node) -> None:
        """Keep a node, if it is the healthiest and then the shortest way to its cell."""
        if node.ended:
            return
        entry = self._by_key.get(key := self._key(node))
        if entry is None:
            if self._memories[node.cell] < _MOST_MEMORIES:
                self._memories[node.cell] += 1
                shuffled = self._random.sample(node.choices, len(node.choices))
                entry = self._by_key[key] = Entry(node, shuffled if self._is_exact else [])
                for entries in self.entries, self._fresh, self._open:
                    entries.append(entry)
            return
        old = entry.node
        is_better = (node.health, -node.depth, node.value) > (old.health, -old.depth, old.value)
        # In a coarse cell the shortest way may be doomed, as under a laser that is about to fire.
        is_stale = not self._is_exact and entry.tries_of_node > _STALE and node.health >= old.health
        if is_better or (is_stale and node.depth < old.depth + 40):
            entry.node, entry.tries_of_node = node, 0

    def untried(self) -> Entry | None:
        """A near entry with an action left to try."""
        for _ in range(3 if self._open else 0):
            few = [entry for entry in self._random.choices(self._open, k=4) if entry.untried]
            if few:
                return min(few, key=lambda entry: entry.node.depth)
            if self.is_exhausted or not self._open:
                break
        return None

    def onward(self, entry: Entry, trail: list[Node]) -> Iterator[Action]:
        """An untried action of an entry, and then of each state that the last of `trail` is."""
        found: Entry | None = entry
        while found and found.untried:
            yield found.untried.pop()
            found = self._by_key.get(self._key(trail[-1]))

    def least_tried(self, memory: Hashable | None = None) -> Entry:
        """One to explore from, if it can be with this state of the reward."""
        if self._fresh and memory is None and self._random.random() < 0.5:
            entry = self._fresh.pop()
        else:
            few = self._random.choices(self.entries, k=_TOURNAMENT)
            few = [entry for entry in few if entry.node.memory == memory] or few
            entry = min(few, key=lambda entry: entry.tries)
        entry.tries, entry.tries_of_node = entry.tries + 1, entry.tries_of_node + 1
        return entry

    def _key(self, node: Node) -> Hashable:
        return node.cell, self._minds_reward and node.memory, node.objective > 0
