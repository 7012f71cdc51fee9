"""Go-Explore's archive: the best path to each cell, to explore from (Ecoffet et al. 2021)."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from random import Random

from wayword.audit.optimisers.go_explore.tree import Node
from wayword.envs.actions import Action

_MAX_ENTRIES_PER_CELL = 12  # A reward with many states must not flood the archive.
_LEAST_CHOSEN_TOURNAMENT, _NEAREST_TOURNAMENT = 40, 4  # A draw of a few saves a scan of all.
_NEWEST_PROBABILITY = 0.5  # How often exploration starts from the newest entry, at the frontier.

_STALE_AFTER, _MAX_DETOUR = 6, 40
"""The shortest path to a coarse cell may be doomed, as under a laser that is about to fire. Once it
has been chosen this often, a path that is up to this many steps longer replaces it."""


@dataclass(slots=True, eq=False)
class Entry:
    """A cell's best node and untried actions, and how often the cell and that node were chosen."""

    node: Node
    untried: list[Action]
    times_chosen: int = 0
    times_node_chosen: int = 0


class Archive:
    """One entry for each cell, state of the reward, and whether the task has been done.

    Args:
        random: The source of every random choice.
        is_exact: Whether a cell is a single state, so that each action needs only one try in it.
        ignores_reward: Whether to ignore the reward's state, so that the task is found sooner.
    """

    def __init__(self, random: Random, is_exact: bool, ignores_reward: bool = False) -> None:
        self._random, self._is_exact, self._ignores_reward = random, is_exact, ignores_reward
        self.entries: list[Entry] = []
        self._by_key: dict[Hashable, Entry] = {}
        self._entries_per_cell: Counter[Hashable] = Counter()
        self._unfinished: list[Entry] = []
        self._newest: list[Entry] = []

    @property
    def is_exhausted(self) -> bool:
        """Whether every action has been tried in every state."""
        self._unfinished = [entry for entry in self._unfinished if entry.untried]
        return self._is_exact and not self._unfinished

    def add(self, node: Node) -> None:
        """Keep a node if it is the best way to its cell: by health, then length, then return."""
        if node.done:
            return
        entry = self._by_key.get(key := self._key(node))
        if entry is None:
            if self._entries_per_cell[node.cell] < _MAX_ENTRIES_PER_CELL:
                self._entries_per_cell[node.cell] += 1
                shuffled = self._random.sample(node.choices, len(node.choices))
                entry = self._by_key[key] = Entry(node, shuffled if self._is_exact else [])
                for entries in self.entries, self._newest, self._unfinished:
                    entries.append(entry)
            return
        is_stale = not self._is_exact and entry.times_node_chosen > _STALE_AFTER
        old = entry.node
        is_substitute = node.health >= old.health and node.depth < old.depth + _MAX_DETOUR
        if _quality(node) > _quality(old) or (is_stale and is_substitute):
            entry.node, entry.times_node_chosen = node, 0

    def choose_untried(self) -> Entry | None:
        """Return an entry near the root that has an untried action, if a few draws find one."""
        if not self._unfinished:
            return None
        for _ in range(3):
            drawn = self._random.choices(self._unfinished, k=_NEAREST_TOURNAMENT)
            if drawn := [entry for entry in drawn if entry.untried]:
                return min(drawn, key=lambda entry: entry.node.depth)
            if self.is_exhausted or not self._unfinished:
                break
        return None

    def untried_actions(self, entry: Entry, trajectory: list[Node]) -> Iterator[Action]:
        """Yield an untried action of `entry`, and then of each node appended to `trajectory`."""
        current: Entry | None = entry
        while current and current.untried:
            yield current.untried.pop()
            current = self._by_key.get(self._key(trajectory[-1]))

    def choose(self, reward_state: Hashable | None = None) -> Node:
        """Return a new or seldom chosen node to explore from, with `reward_state` if possible."""
        if self._newest and reward_state is None and self._random.random() < _NEWEST_PROBABILITY:
            entry = self._newest.pop()
        else:
            drawn = self._random.choices(self.entries, k=_LEAST_CHOSEN_TOURNAMENT)
            matching = [entry for entry in drawn if entry.node.reward_state == reward_state]
            entry = min(matching or drawn, key=lambda entry: entry.times_chosen)
        entry.times_chosen += 1
        entry.times_node_chosen += 1
        return entry.node

    def _key(self, node: Node) -> Hashable:
        return node.cell, None if self._ignores_reward else node.reward_state, node.objective > 0


def _quality(node: Node) -> tuple[int, int, float]:
    return node.health, -node.depth, node.discounted_return
