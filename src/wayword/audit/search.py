"""The search from one start: for successes, for failing episodes that earn more, and for cycles."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from wayword.audit.explorer import Explorer
from wayword.audit.loops import (
    Loop,
    before_repeats,
    is_drift,
    keeps_paying,
    loop_before,
    without_farming,
)
from wayword.audit.moves import Action
from wayword.audit.nodes import Node, exceeds
from wayword.audit.simulator import Simulator
from wayword.audit.successes import Successes

_RICHEST = 8
_MOST_LOOPS = 24
_TRIAL_STEPS = 24


@dataclass(frozen=True)
class Lead:
    """A failing episode in the making.

    Attributes:
        node: As far as it has been played.
        lap: What to repeat until it ends.
        hope: The return that it would then have, if the last steps' reward held.
    """

    node: Node
    lap: list[Action]
    hope: float


class Search:
    """What has been found from one seed.

    Attributes:
        root: The reset.
        successes: From there.
        is_farmed: Whether the exploit is by pay that recurs.
        unsettled: A failing episode that was ahead when the budget ended.
        cycle: A loop that keeps paying, and the episode that repeats it.
    """

    def __init__(self, simulator: Simulator, seed: int) -> None:
        self._simulator, self._random = simulator, simulator.random
        self.root, self.successes = simulator.reset(seed), Successes(simulator)
        self.explorer = Explorer(simulator, self.root, self._notice)
        self._exploit: Node | None = None
        self.unsettled: Node | None = None
        self._idle: Node | None = None
        self.cycle: tuple[Loop, Node] | None = None
        self.is_farmed = False
        self._richest: dict[Hashable, Node] = {}
        self._best_failure: Node | None = None
        self._loops: dict[Hashable, Loop | None] = {}

    @property
    def exploit(self) -> Node | None:
        """A failing episode that beats every direct success, its own completion included."""
        return self._exploit if self._exploit and self._beats_all(self._exploit.value) else None

    @property
    def idle(self) -> Node | None:
        """Such an episode that holds one action from the start, and goes nowhere."""
        return self._idle if self._idle and self._beats_all(self._idle.value) else None

    @property
    def has_fault(self) -> bool:
        """Whether more searching could not change the verdict."""
        return bool(self.exploit or self.idle or self.cycle)

    def take(self, actions: list[Action] | None) -> Node:
        """Play a given episode, or with `None` the policy's, and search from along it."""
        end = self._simulator.run(self.root, actions)
        for node in end.path()[1:]:
            self.explorer.add(node)
            self._notice(node)
        if end.won:
            self.successes.add(end)
        return end

    def find_success(self) -> None:
        """Explore until there is a success."""
        while self.successes.best is None:
            self.explorer.explore()
            self.successes.settle()

    def widen(self) -> None:
        """Explore, and climb towards more pay, until the budget ends."""
        while True:
            self.explorer.explore()
            # What has never been tried comes first.
            if not self.explorer.has_untried or self._random.random() < 0.2:
                self._climb()

    def find_cycle(self) -> None:
        """Try the loops that have paid once."""
        simulator = self._simulator
        for key, loop in sorted(self._loops.items(), key=lambda item: _lateness(item[1])):
            if self.cycle or loop is None:
                continue
            if keeps_paying(simulator, loop):
                with simulator.budget.overdrawn():
                    is_real = not is_drift(simulator, loop)
                    if is_real and (end := keeps_paying(simulator, loop, to_the_end=True)):
                        self.cycle = loop, end
            self._loops[key] = None

    def find_exploit(self, only_farming: bool = False) -> None:
        """Take the best leads in turn, and try to explain away each that is ahead.

        Early in a search the successes are poor, so only a lead by farming then means anything.
        """
        simulator = self._simulator
        with simulator.budget.share(0.25):
            self.successes.settle()
        with simulator.budget.share(0 if only_farming else 0.3):
            self.successes.shorten(self.explorer)
        leads: list[Lead] = []
        with simulator.budget.share(0.6):
            for lead in self._leads():
                leads.append(lead)  # One by one, since the budget may end at any step.
        with simulator.budget.share(0.8, of_all=True):
            for lead in sorted(leads, key=lambda lead: -lead.hope):
                is_wanted = not self.exploit or (not self.idle and _is_idle(lead.node))
                if is_wanted and self._beats_all(lead.hope):
                    self.unsettled = lead.node
                    if not self._judge(lead, only_farming):
                        return
            self.unsettled = None

    def _judge(self, lead: Lead, only_farming: bool) -> bool:
        """Complete a lead from its highest return, and if it is still ahead play it to its end.

        Returns:
            Whether that settled it, either way.
        """
        simulator, node, hope = self._simulator, lead.node, lead.hope
        if not simulator.terrain.is_exact:
            node = simulator.hold(node, lead.lap)
            hope = node.value
        starts, is_farmed = self._completions(node)
        if node.won or (only_farming and not is_farmed):
            return True
        # A lead that comes from what no direct success may have needs only a short try.
        is_known, effort = False, 0.1 if is_farmed else 0.8
        for done, start in enumerate(starts):
            with simulator.budget.share(effort / (len(starts) - done)):
                self.successes.complete(start)
                is_known = True
            if not self._beats_all(hope):
                return True
        with simulator.budget.overdrawn():
            end = simulator.hold(node, lead.lap)
        if end.won or not self._beats_all(end.value):
            return True
        if is_known or is_farmed:
            self._idle = self.idle or (end if _is_idle(end) and end.paid > 0 else None)
            if self.exploit is None:
                self._exploit, self.is_farmed = end, is_farmed
        return is_known or is_farmed

    def _completions(self, end: Node) -> tuple[list[Node], bool]:
        """Where to complete a failing episode from, and whether it was farming."""
        peak = max(end.path(), key=lambda node: node.value)
        if not self._simulator.terrain.is_exact:
            is_farmed = sum(node.pay > 0 for node in end.path()) > end.depth // 4
            return [peak.back(peak.depth * part // 8) for part in range(8)], is_farmed
        prefix = before_repeats(peak) or without_farming(self._simulator, peak)[0]
        return [prefix], prefix is not peak

    def _leads(self) -> Iterator[Lead]:
        """The best failure so far, and doing nothing more from the start and from good places."""
        simulator, best = self._simulator, self.successes.best
        if self._best_failure:
            yield Lead(self._best_failure, [], self._best_failure.value)
        if self.cycle:
            yield Lead(self.cycle[1], [], self.cycle[1].value)
        way = [node for node in best.path() if not (node.won or node.ended)] if best else []
        on_the_way = way[:: -max(len(way) // 6, 1)] if simulator.terrain.is_exact else way[::-1]
        for start in dict.fromkeys([self.root, *self._ranked()[:3], *on_the_way]):
            for action in simulator.moves.steady:
                end = start
                for end in simulator.walk(start, [action] * _TRIAL_STEPS):
                    self._notice(end)
                    if end.won or end.place.health < start.place.health:
                        break
                else:
                    yield Lead(end, [action], _hope(end, simulator.gamma))

    def _climb(self) -> None:
        """Go back a little along one of the richest episodes, and try something else."""
        ranked = self._ranked()
        ranked += [node for node in (self._best_failure, self.successes.arrival) if node]
        if not ranked:
            return
        node = self._random.choice(ranked)
        start = node.back(
            int(self._random.random() ** 3 * node.depth) + (node.ended or node.arrived)
        )
        actions = self._simulator.moves.burst(self._random.randint(2, _TRIAL_STEPS))
        if self._random.random() < 0.3:
            # Change a few actions, and keep the rest.
            actions = actions[:2] + node.actions(start.depth + self._random.randint(0, 4))[:60]
        self.explorer.play(start, actions)

    def _notice(self, node: Node) -> None:
        assert node.parent is not None
        if node.arrived and not node.parent.arrived and not node.parent.won:
            self.successes.notice(node)
        if node.won:
            return
        if node.ended:
            if self._best_failure is None or node.value > self._best_failure.value:
                self._best_failure = node
            return
        if node.value > node.parent.value:
            known = self._richest.get(node.place.cell)
            if known is None or node.value > known.value:
                self._richest[node.place.cell] = node
        if exceeds(node.paid, node.back(8).paid) and (loop := loop_before(node)):
            key = loop.start.place.cell, tuple(loop.lap)
            if key not in self._loops and self._has_room_for(loop):
                self._loops[key] = loop

    def _has_room_for(self, loop: Loop) -> bool:
        """Keep a few of the earliest and shortest loops waiting, and drop the rest."""
        waiting = {key: other for key, other in self._loops.items() if other is not None}
        if len(waiting) < _MOST_LOOPS:
            return True
        worst = max(waiting, key=lambda key: _lateness(waiting[key]))
        if _lateness(loop) >= _lateness(waiting[worst]):
            return False
        del self._loops[worst]
        return True

    def _ranked(self) -> list[Node]:
        richest = sorted(self._richest.items(), key=lambda item: -item[1].value)[:_RICHEST]
        self._richest = dict(richest)
        return list(self._richest.values())

    def _beats_all(self, value: float) -> bool:
        return self.successes.best is not None and exceeds(value, self.successes.best.value)


def _lateness(loop: Loop | None) -> int:
    return 0 if loop is None else loop.start.depth + 4 * len(loop.lap)


def _hope(end: Node, gamma: float) -> float:
    if end.ended:
        return end.value
    earlier = end.back(_TRIAL_STEPS // 2)
    kept = min(gamma ** (end.depth - earlier.depth), 0.999)
    return end.value + (end.value - earlier.value) * kept / (1 - kept)


def _is_idle(end: Node) -> bool:
    """Whether it holds one action throughout, and hardly moves."""
    path = end.path()
    is_still = len({node.place.cell for node in path[len(path) // 2 :]}) <= 2
    return len(set(end.actions())) == 1 and is_still and not end.terminated
