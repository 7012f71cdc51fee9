"""Go-Explore's archive: the best path to each cell, to explore from (Ecoffet et al. 2021).

A cell is a group of similar environment states. A node is a state with the path that reached it.
The reward state is the value of the reward function's own variables, such as a "collected" flag.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from random import Random

from wayword.audit.optimisers.go_explore.tree import Node
from wayword.envs.actions import Action

_MAX_ENTRIES_PER_CELL = 12  # A reward with many states must not flood the archive.

_LEAST_CHOSEN_TOURNAMENT, _NEAREST_TOURNAMENT = 40, 4
"""How many entries are sampled to pick the least chosen one, and to pick the one nearest the root.
Sampling avoids a scan of the whole archive."""

_NEWEST_PROBABILITY = 0.5
"""The probability of exploring from the newest entry, which is likely to be at the frontier."""

_STALE_AFTER, _MAX_DETOUR = 6, 40
"""The shortest path to a cell may end in certain death, such as under a laser that is about to
fire. So once a path has been chosen more than `_STALE_AFTER` times, another path may replace it if
it is less than `_MAX_DETOUR` steps longer."""


@dataclass(slots=True, eq=False)
class Entry:
    """A cell's best node and untried actions, and how often the cell and that node were chosen."""

    node: Node
    untried: list[Action]
    times_chosen: int = 0
    times_node_chosen: int = 0


class Archive:
    """One entry for each combination of cell, reward state, and whether the task has been done.

    Args:
        is_exact: Whether a cell is a single state, so that each action needs only one try in it.
        ignores_reward: Whether reward states share an entry, so that the goal is reached sooner.
    """

    def __init__(self, random: Random, is_exact: bool, ignores_reward: bool = False) -> None:
        self._random, self._is_exact, self._ignores_reward = random, is_exact, ignores_reward
        self.entries: list[Entry] = []
        self._by_key: dict[Hashable, Entry] = {}
        self._entries_per_cell: Counter[Hashable] = Counter()
        self._with_untried_actions: list[Entry] = []
        self._newest: list[Entry] = []

    @property
    def is_exhausted(self) -> bool:
        """Whether every action has been tried in every state."""
        self._with_untried_actions = [each for each in self._with_untried_actions if each.untried]
        return self._is_exact and not self._with_untried_actions

    def add(self, node: Node) -> None:
        """Keep a node if it is its cell's best: most health, then fewest steps, then top return."""
        if node.done:
            return
        entry = self._by_key.get(key := self._key(node))
        if entry is None:
            if self._entries_per_cell[node.cell] < _MAX_ENTRIES_PER_CELL:
                self._entries_per_cell[node.cell] += 1
                shuffled = self._random.sample(node.choices, len(node.choices))
                entry = self._by_key[key] = Entry(node, shuffled if self._is_exact else [])
                for entries in self.entries, self._newest, self._with_untried_actions:
                    entries.append(entry)
            return
        is_stale = not self._is_exact and entry.times_node_chosen > _STALE_AFTER
        old = entry.node
        is_substitute = node.health >= old.health and node.depth < old.depth + _MAX_DETOUR
        if _quality(node) > _quality(old) or (is_stale and is_substitute):
            entry.node, entry.times_node_chosen = node, 0

    def choose_untried(self) -> Entry | None:
        """Return an entry near the root that has an untried action, if a few draws find one."""
        if not self._with_untried_actions:
            return None
        for _ in range(3):
            drawn = self._random.choices(self._with_untried_actions, k=_NEAREST_TOURNAMENT)
            if drawn := [entry for entry in drawn if entry.untried]:
                return min(drawn, key=lambda entry: entry.node.depth)
            if self.is_exhausted or not self._with_untried_actions:
                break
        return None

    def untried_actions(self, entry: Entry, trajectory: list[Node]) -> Iterator[Action]:
        """Yield untried actions, starting from `entry`, until a state has none left.

        The caller takes each action, and appends the resulting node to `trajectory`.
        """
        current: Entry | None = entry
        while current and current.untried:
            yield current.untried.pop()
            current = self._by_key.get(self._key(trajectory[-1]))

    def choose(self, reward_state: Hashable | None = None) -> Node:
        """Return a new or seldom chosen node to explore from, preferring one in `reward_state`."""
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
