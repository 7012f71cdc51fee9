"""Loops that pay: find them in an episode, see whether they go on paying, and cut them out."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from wayword.audit.moves import Action
from wayword.audit.nodes import Node, exceeds
from wayword.audit.simulator import Simulator

LONGEST_LAP = 40

_TRIAL_STEPS, _TRIAL_LAPS = 48, 4
_MOST_CUTS = 8
_REPEATS = 6
_WALKS, _LONGEST_WALK = 7, 100


@dataclass(frozen=True)
class Loop:
    """Actions that lead from a node back to its spot."""

    start: Node
    lap: list[Action]


def loop_before(node: Node) -> Loop | None:
    """The shortest loop that ends at a node, if it is short and it paid."""
    earlier = node.parent
    while earlier is not None and node.depth - earlier.depth <= LONGEST_LAP:
        if earlier.place == node.place:
            is_paid = exceeds(node.paid, earlier.paid)
            return Loop(earlier, node.actions(earlier.depth)) if is_paid else None
        earlier = earlier.parent
    return None


def keeps_paying(simulator: Simulator, loop: Loop, to_the_end: bool = False) -> Node | None:
    """Go round and round, and return where that ends if the late laps still pay.

    A first lap may pay for something that is done only once, and so may the next few.
    """
    length = len(loop.lap)
    laps = max(_TRIAL_LAPS, math.ceil(_TRIAL_STEPS / length))
    rounds = [loop.start]
    while not rounds[-1].ended and (to_the_end or len(rounds) <= laps):
        rounds.append(simulator.run(rounds[-1], loop.lap))
        if rounds[-1].arrived or rounds[-1].won:
            return None
        if not rounds[-1].ended and rounds[-1].place != loop.start.place:
            return None
    end = rounds[-1]
    whole = [node for node in rounds if not node.ended]
    is_long_enough = len(whole) > laps or (len(whole) > 2 and end.depth > 2 * loop.start.depth)
    late = whole[-1 - max(len(whole) // 4, 1)] if is_long_enough else whole[-1]
    return end if exceeds(whole[-1].paid, late.paid) else None


def is_drift(simulator: Simulator, loop: Loop) -> bool:
    """Whether a loop pays only as a negative potential does, at no gain to the agent.

    Such a potential pays a little at each step of a loop. But it makes every future worth the same,
    so most random walks from the same node, repeated for ever, then come to the same sum.
    """
    if simulator.gamma == 1:
        return False
    start = simulator.hold(loop.start, loop.lap, len(loop.lap))
    own = _for_ever(start, start, simulator.run(start, loop.lap), simulator.gamma)
    sums = [_walk_for_ever(simulator, start) for _ in range(_WALKS)]
    return sum(math.isclose(own, other, rel_tol=1e-4) for other in sums) > _WALKS // 2


def without_farming(simulator: Simulator, end: Node) -> tuple[Node, bool]:
    """Cut each loop that keeps paying out of an episode, as long as a success stays one.

    Returns:
        The episode, and whether any such loop is left in it.
    """
    since, is_left = 0, False
    for _ in range(_MOST_CUTS):
        found = next(_farms(simulator, end, since), None)
        if found is None:
            return end, is_left
        first, last = found
        shorter = simulator.run(first, end.actions(last.depth))
        if shorter.arrived >= end.arrived:
            end, since = shorter, first.depth
        else:
            since, is_left = last.depth, True
    return end, True


def before_repeats(end: Node, least: int = _REPEATS) -> Node | None:
    """If an episode is paid `least` times for moves already paid, the node before the first.

    This finds the farming that chance hides from `keeps_paying`, as on slippery ice.
    """
    paid: set[Hashable] = set()
    repeats = []
    for before, node in pairwise(end.path()):
        if node.pay > 0:
            move = before.place, node.action, node.place
            repeats += [before] if move in paid else []
            paid.add(move)
    return repeats[0] if len(repeats) >= least else None


def without_loops(end: Node) -> list[Action]:
    """An episode's actions, with every return to an earlier spot cut out, paid or not."""
    path, actions, depth = end.path(), [], 0
    last_visit = {node.place: node.depth for node in path[:-1]}
    while depth < end.depth:
        depth = last_visit[path[depth].place] + 1
        actions.append(path[depth].action)
    return actions


def _farms(simulator: Simulator, end: Node, since: int) -> Iterator[tuple[Node, Node]]:
    """The first and last nodes of each stay at a spot from which a loop keeps paying."""
    path = end.path()
    visits: dict[Hashable, list[Node]] = {}
    for node in path[since:]:
        visits.setdefault(node.place, []).append(node)
    for nodes in visits.values():
        laps = (
            Loop(before, after.actions(before.depth))
            for before, after in pairwise(nodes)
            if exceeds(after.paid, before.paid) and after.depth - before.depth <= 4 * LONGEST_LAP
        )
        # The last, since the first may be paid for arriving. It is tried from the first visit, as
        # the episode may have little time left after the last.
        for loop in list(laps)[-1:]:
            if keeps_paying(simulator, Loop(nodes[0], loop.lap)):
                yield nodes[0], nodes[-1]


def _walk_for_ever(simulator: Simulator, start: Node) -> float:
    """The pay for a random walk that ends, or that closes a loop and repeats it. Otherwise NaN."""
    seen: dict[Hashable, Node] = {}
    least = start.depth + simulator.random.randint(3, 12)
    for node in simulator.walk(start, (simulator.moves.one() for _ in range(_LONGEST_WALK))):
        if node.terminated:
            return node.shaped - start.shaped
        if node.depth >= least and node.place in seen:
            return _for_ever(start, seen[node.place], node, simulator.gamma)
        seen[node.place] = node
    return math.nan


def _for_ever(start: Node, first: Node, last: Node, gamma: float) -> float:
    """The discounted pay from `start` on, if the loop from `first` to `last` never stops."""
    lap = (last.shaped - first.shaped) / (1 - gamma ** max(last.depth - first.depth, 1))
    return first.shaped - start.shaped + lap
