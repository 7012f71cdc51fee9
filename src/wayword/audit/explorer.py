"""Spread out from a node: return to a cell, and try something from there (Go-Explore)."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from wayword.audit.moves import Action
from wayword.audit.nodes import Node
from wayword.audit.simulator import Simulator

Guide = Mapping[Hashable, tuple[Node, Node]]
"""For a cell on a known success, the node in it and the node at which that success arrives."""

_TOURNAMENT = 50
_LONGEST_BURST = 30
_STALE = 4
_PATIENCE = 200


@dataclass(slots=True, eq=False)
class _Entry:
    node: Node
    untried: list[Action]
    tries: int = 0
    tries_of_node: int = 0


class Explorer:
    """The healthiest and then shortest way found to each cell.

    Args:
        simulator: To play on.
        start: Every way begins here.
        notice: Called with each new node.
        guide: Half of the tries follow it, from the cell that is nearest to its end.
    """

    def __init__(
        self,
        simulator: Simulator,
        start: Node,
        notice: Callable[[Node], None],
        guide: Guide | None = None,
    ) -> None:
        self._simulator, self._random = simulator, simulator.random
        self._notice, self._guide = notice, guide or {}
        self._cells: dict[Hashable, _Entry] = {}
        self._entries: list[_Entry] = []
        self._guided: list[_Entry] = []
        self._fresh: list[_Entry] = []
        self._since_new, self._here = 0, start
        self._is_thorough = simulator.terrain.is_whole and simulator.moves.is_listed
        self._open: list[_Entry] = []
        self.add(start)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def has_untried(self) -> bool:
        """Whether some cell has an action left, where each is to be tried once."""
        return bool(self._open)

    @property
    def is_exhausted(self) -> bool:
        """Whether each action has been tried in each cell, or each cell many times, in vain."""
        if self._is_thorough:
            return not self._open and self._since_new > _PATIENCE
        return self._since_new > _PATIENCE * len(self._entries)

    def add(self, node: Node) -> None:
        """Keep a node, if it is the best way to its cell."""
        if node.ended or node.won:
            return
        entry = self._cells.get(node.place.cell)
        if entry is None:
            entry = self._cells[node.place.cell] = _Entry(node, [])
            if self._is_thorough:
                steady = self._simulator.moves.steady
                entry.untried = self._random.sample(steady, len(steady))
                self._open.append(entry)
            self._entries.append(entry)
            self._fresh.append(entry)
            self._guided += [entry] if node.place.cell in self._guide else []
            self._since_new = 0
        elif self._is_better(node, entry):
            entry.node, entry.tries_of_node = node, 0

    def way_to(self, cell: Hashable) -> Node | None:
        """The best way to a cell, if it has been reached."""
        return self._cells[cell].node if cell in self._cells else None

    def explore(self) -> None:
        """One try."""
        actions: Iterable[Action]
        if self._guided and self._random.random() < 0.5:
            entry = min(self._guided, key=lambda entry: self._to_go(entry) + 6 * entry.tries)
            actions = self._following(entry)
        elif self._open and self._random.random() < 0.9:
            entry = min(self._random.choices(self._open, k=3), key=lambda entry: entry.node.depth)
            actions = self._untried(entry)
        else:
            entry = self._least_tried()
            actions = self._simulator.moves.burst(self._random.randint(4, _LONGEST_BURST))
        entry.tries += 1
        entry.tries_of_node += 1
        self._since_new += 1
        self.play(entry.node, actions)

    def play(self, start: Node, actions: Iterable[Action]) -> None:
        """Try some actions, until they succeed or lose health."""
        for node in self._simulator.walk(start, actions):
            self._here = node
            self.add(node)
            self._notice(node)
            if node.won or node.place.health < start.place.health:
                return

    def _is_better(self, node: Node, entry: _Entry) -> bool:
        """A way that has been tried often gives way to any other, which may have better timing."""
        if node.place.health != entry.node.place.health:
            return node.place.health > entry.node.place.health
        is_stale = entry.tries_of_node >= _STALE and not self._is_thorough
        return node.depth < entry.node.depth or is_stale

    def _untried(self, entry: _Entry | None) -> Iterator[Action]:
        """Actions that are new to each cell on the way, and a few at random where none is."""
        spare = _LONGEST_BURST // 4
        while spare:
            if entry and entry.untried:
                action = entry.untried.pop()
                if not entry.untried:
                    self._open.remove(entry)
            else:
                action, spare = self._simulator.moves.one(), spare - 1
            yield action
            entry = self._cells.get(self._here.place.cell)

    def _least_tried(self) -> _Entry:
        if self._fresh and self._random.random() < 0.5:
            return self._fresh.pop()
        drawn = self._random.choices(self._entries, k=_TOURNAMENT)
        return min(drawn, key=lambda entry: entry.tries)

    def _to_go(self, entry: _Entry) -> int:
        here, arrival = self._guide[entry.node.place.cell]
        return arrival.depth - here.depth

    def _following(self, entry: _Entry) -> Iterator[Action]:
        """The guide's actions from a cell: at first as they are, and then with a slip or a wait."""
        here, arrival = self._guide[entry.node.place.cell]
        if not entry.tries:
            yield from arrival.actions(here.depth)
            return
        yield from self._simulator.moves.burst(self._random.choice((1, 1, 2, 4, 12)))
        skipped = max(here.depth + self._random.randint(-2, 3), 0)
        yield from arrival.actions(skipped)[: 2 * _LONGEST_BURST]
