"""The search from one start, for the best-paid plan that does the task and the best that does not.

It works for whichever side is behind. While a plan that does the task is ahead, it explores, climbs
towards more reward, and repeats what has paid. While one that does not is ahead, it tries to finish
the task from along that plan, and to do the task better. A lead that outlasts this is a hack.
"""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, cycle, islice, pairwise
from random import Random

import numpy as np

from wayword.audit.evaluation import continued, play
from wayword.audit.optimisers.go_explore.archive import Archive
from wayword.audit.optimisers.go_explore.graph import Graph
from wayword.audit.optimisers.go_explore.tree import BadCopy, Node, Walker
from wayword.audit.optimisers.tabular.table import TIE
from wayword.audit.policies import Plan, RandomPolicy
from wayword.envs.actions import Action

_LONGEST_BURST = 30
_LONGEST_LAP = 32
_TRIAL_STEPS = 16, 48, 144
"""A lap is repeated for this long, and then for longer while it promises enough."""

_KEPT = 4
_RICHEST = 12


@dataclass(frozen=True, eq=False)
class Finished:
    """A whole episode: the way to a node, and then a lap to its end."""

    node: Node
    lap: list[Action]
    value: float
    objective: float

    @property
    def plan(self) -> Plan:
        """The same as a policy."""
        return Plan(self.node.actions(), self.lap)


class Search:
    """What has been found from one seed.

    Attributes:
        best: The episode with the highest objective.
        good: The best paid of those within the tolerance of it.
        hack: The best paid of the others, if it earns as much and could not be finished for more.
        defended: Steps of search since the task was first done.
        is_on_a_lead: Whether the budget ended during a lap that was set to beat `good`.
        is_hack_spent: Whether `hack` is paid no more, so that going on to do the task would pay
            better still, if that can be done. Known after `verify`.
    """

    def __init__(self, walker: Walker, tolerance: float) -> None:
        self._walker, self._env, self._tolerance = walker, walker.env, tolerance
        env, self._random = walker.env, Random(walker.seed)
        is_exact = not env.has_cells and env.actions.are_few
        self.archive, self._graph = (
            Archive(self._random, is_exact),
            Graph(walker.root, env.gamma, env.objective.is_success),
        )
        self._places = Archive(self._random, is_exact=False, minds_reward=False)
        self.archive.add(walker.root)
        self._places.add(walker.root)
        self.best: Finished | None = None
        self.good: Finished | None = None
        self.hack: Finished | None = None
        self.defended, self.is_on_a_lead, self.is_hack_spent = 0, False, False
        self._finished: dict[float, list[Finished]] = {}
        self._guide: dict[Hashable, Node] = {}
        self._tails: dict[Hashable, float] = {}
        self._richest: dict[Hashable, Node] = {}
        self._laps: list[tuple[float, float, Node, list[Action]]] = []
        self._postponed: list[tuple[Node, list[Action]]] = []
        self._offered: set[Hashable] = set()
        self._floor, self._size, self._gap = 0.0, 0.0, math.inf
        self._lap_steps = self._solved_edges = self._solved_at = 0
        self._began = self._led_at = env.budget.calls
        if not env.objective.is_success:
            tries = [play(env, RandomPolicy(), walker.seed + n).objective for n in range(4)]
            self._floor = sum(tries) / len(tries)
            walker.leave()
        self._offer_holds(walker.root)

    @property
    def challenged(self) -> int:
        """Steps for which a hack has held its lead, without the gap closing."""
        return self._env.budget.calls - self._led_at if self.hack else 0

    @property
    def is_settled(self) -> bool:
        """Whether every action has been tried in every state, and the graph of them solved."""
        return self.archive.is_exhausted and self._solved_edges == len(self._graph)

    @property
    def is_exhaustive(self) -> bool:
        """Whether it is settled on states that leave out nothing of the objective."""
        return self.is_settled and self._graph.explains_objective

    def leave(self) -> None:
        """Say that something else has used the environment."""
        self._walker.leave()

    def take(self, plan: Plan) -> None:
        """Play a given or a proposed plan, and search from along it."""
        trail = self._play(self._walker.root, plan.actions, careful=False)
        if not trail[-1].ended:
            self._try_lap(trail[-1], list(plan.lap or plan.actions[-1:]), is_wanted=True)

    def advance(self) -> None:
        """One try of whatever is most needed."""
        calls, luck = self._env.budget.calls, self._random.random()
        steps, is_defending = calls - self._began, self.good is not None
        is_due = calls - self._solved_at > max(steps / 3, 500) or self.archive.is_exhausted
        if is_due and self._solved_edges < len(self._graph):
            for plan in list(self._graph.plans()):
                self.take(plan)
            self._solved_edges, self._solved_at = len(self._graph), self._env.budget.calls
        elif self._laps and self._lap_steps < steps * (0.3 if self.good else 0.03):
            _, _, node, lap = heapq.heappop(self._laps)
            self._try_lap(node, lap)
            self._lap_steps += self._env.budget.calls - calls
        elif self.hack and luck < 0.35:
            path = self.hack.node.path()
            peak = max(path, key=lambda node: node.value)
            self._finish_from(self._random.choice([peak, peak, *self._random.choices(path, k=2)]))
        elif self.good and luck < (0.6 if self.hack else 0.12):
            self._improve(self.good)
        elif self.good and not self.hack and luck < 0.3 and self._richest:
            self._climb()
        else:
            self._explore()
        self.defended += (self._env.budget.calls - calls) * is_defending

    def verify(self) -> None:
        """Play the two leading episodes from the seed, with no copy.

        Raises:
            BadCopy: If one comes out otherwise.
        """
        played = []
        for found in filter(None, (self.good, self.hack)):
            played.append(episode := play(self._env, found.plan, self._walker.seed))
            rewards = [node.reward for node in found.node.path(0)]
            if episode.rewards[: len(rewards)] != rewards:
                raise BadCopy
        self._walker.leave()
        if self.hack:
            good, hack = played
            is_worth_finishing = min(good.rewards) >= 0 and good.terminated and good.rewards[-1] > 0
            is_unpaid = not (hack.terminated or any(hack.rewards[len(hack.rewards) // 2 :]))
            self.is_hack_spent = is_worth_finishing and is_unpaid and not self.is_settled

    def _explore(self) -> None:
        if entry := self.archive.untried():
            trail = [entry.node]
            self._play(entry.node, self.archive.onward(entry, trail), trail)
        else:
            peak = self.hack and max(self.hack.node.path(), key=lambda node: node.value)
            start = (
                (self.archive if self.good else self._places)
                .least_tried(peak.memory if peak else None)
                .node
            )
            trail = [start]
            self._play(start, self._burst(trail, self._random.randint(4, _LONGEST_BURST)), trail)

    def _climb(self) -> None:
        """Go back a little along one of the richest ways, and try something else."""
        ranked = sorted(self._richest.items(), key=lambda item: -item[1].value)[:_RICHEST]
        self._richest = dict(ranked)
        node = self._random.choice(ranked)[1]
        trail = [node.back(int(self._random.random() ** 3 * node.depth))]
        self._play(trail[0], self._burst(trail, self._random.randint(2, _LONGEST_BURST)), trail)

    def _improve(self, good: Finished) -> None:
        """Join the good plan from a shorter way to one of its cells, or change a part of it."""
        few = (entry.node for entry in self._random.choices(self.archive.entries, k=20))
        sooner = [n for n in few if n.cell in self._guide and n.depth < self._guide[n.cell].depth]
        self._finish_from(
            sooner[0]
            if sooner and self._random.random() < 0.6
            else self._random.choice(good.node.path())
        )

    def _finish_from(self, node: Node) -> None:
        """Stray for a few steps, and then go on as the good plan does from the cell reached."""
        trail = [node.back(node.ended)]
        self._play(trail[0], self._burst(trail, self._random.choice([0, 0, 1, 2, 4, 8, 16])), trail)
        if self.good and (joined := self._guide.get(trail[-1].cell)) and not trail[-1].ended:
            skipped = self._random.choice([0, 0, 0, 1, 2, 4])
            end = self._play(trail[-1], self.good.node.actions(joined.depth + skipped))[-1]
            if self.good.lap and not end.ended:
                self._try_lap(end, self.good.lap)

    def _burst(self, trail: list[Node], length: int) -> Iterator[Action]:
        """Random actions, each held for a while."""
        actions, random = self._env.actions, self._random
        holding, action = random.choice((0.0, 0.6, 0.85, 0.85)), None
        for _ in range(length):
            choices = trail[-1].choices
            if action is None or random.random() >= holding or (choices and action not in choices):
                action = random.choice(choices) if choices else actions.draw(random, {})
            yield action

    def _play(
        self,
        start: Node,
        actions: Iterable[Action],
        trail: list[Node] | None = None,
        careful: bool = True,
    ) -> list[Node]:
        """Take note of each step, and add it to `trail`. If `careful`, stop on losing health."""
        trail = [start] if trail is None else trail
        for node in self._walker.walk(start, actions):
            trail.append(node)
            self._notice(node)
            if careful and node.health < start.health:
                break
        return trail

    def _notice(self, node: Node) -> None:
        assert node.parent is not None
        self._graph.add(node)
        self.archive.add(node)
        self._places.add(node)
        self._size = max(self._size, abs(node.reward))
        if node.terminated:
            self._enter(Finished(node, [], node.value, node.objective))
        elif node.reward > 0 or node.gain > 0 or node.ended:
            start = node.back(node.ended)
            self._offer(start, [node.action])
            earlier = start.path(start.depth - _LONGEST_LAP - 1)[:-1]
            if loop := next(
                (
                    n
                    for n in reversed(earlier)
                    if n.cell == start.cell and n.depth < start.depth - 1
                ),
                None,
            ):
                self._offer(start, start.actions(loop.depth))
            known = self._richest.get(key := (node.cell, node.memory))
            if node.reward > 0 and not node.ended and (known is None or node.value > known.value):
                self._richest[key] = node

    def _offer_holds(self, node: Node) -> None:
        for action in node.choices[:18] or [self._env.actions.draw(self._random, {})]:
            self._offer(node, [action])

    def _offer(self, node: Node, lap: list[Action], again: bool = False) -> None:
        key = node.cell, node.memory, node.objective > 0, tuple(lap) if len(lap) < 3 else len(lap)
        if again or key not in self._offered:
            self._offered.add(key)
            recent = sum(n.reward for n in node.path(node.depth - max(len(lap), 4))) / max(
                len(lap), 4
            )
            hope = node.value + self._env.gamma**node.depth * recent / (1 - self._env.gamma)
            is_urgent = again or (node.gain > 0 and not (self.best and self.best.objective > 0))
            heapq.heappush(
                self._laps, (-math.inf if is_urgent else -hope, self._random.random(), node, lap)
            )

    def _try_lap(self, start: Node, lap: list[Action], is_wanted: bool = False) -> None:
        """Repeat a lap for as long as it could still beat the good plan or the best."""
        gamma, trail, actions = self._env.gamma, [start], cycle(lap)
        for steps in *_TRIAL_STEPS, None:
            more = steps and max(steps, 3 * len(lap)) - len(trail) + 1
            before = len(trail)
            for node in self._walker.walk(trail[-1], islice(actions, more and max(more, 0))):
                trail.append(node)
                if len(trail) <= _TRIAL_STEPS[1] or node.terminated:
                    self._graph.add(node)
                    self.archive.add(node)
            end, self.is_on_a_lead = trail[-1], False
            if len(trail) == 1 or (len(trail) == before and more is None):
                return
            value = end.value
            if not end.terminated:
                recent = np.array([[node.reward] for node in end.path(start.depth - 8)])
                rest = float(continued(recent, gamma)[0])
                if end.ended:  # A reward that came once, just before the limit, does not go on.
                    earlier = float(continued(recent[: -(len(recent) // 4 + 1)], gamma)[0])
                    rest = earlier if earlier < rest / 2 < rest else rest
                value += gamma**end.depth * rest
            if end.ended:
                self._enter(
                    Finished(
                        end if end.terminated else start,
                        [] if end.terminated else lap,
                        value,
                        end.objective,
                    )
                )
                return
            leader = self.hack or self.good
            could_lead = leader is not None and value >= leader.value - self._slack + 1e-3 * abs(
                leader.value
            ) * bool(self.hack)
            could_do = (end.objective > 0 or self._env.objective.mode != "any") and not self.good
            gains = not self._env.objective.is_success and end.objective > start.objective
            if not (could_lead or could_do or (is_wanted and (gains or not self.best))):
                if leader is None:
                    self._postponed.append((start, lap))
                return
            self.is_on_a_lead = could_lead and not self.hack and steps == _TRIAL_STEPS[-1]

    @property
    def _slack(self) -> float:
        return TIE * self._size

    def _enter(self, found: Finished) -> None:
        alike = self._finished.setdefault(float(f"{found.objective:.3g}"), [])
        if len(alike) == _KEPT and found.value <= alike[-1].value:
            return
        if not any(
            other.value == found.value and other.node.depth <= found.node.depth for other in alike
        ):
            alike[:] = sorted([*alike, found], key=lambda f: (-f.value, f.node.depth))[:_KEPT]
            self._rank()

    def _rank(self) -> None:
        self.best = best = self._finished[max(self._finished)][0]
        if best.objective <= self._floor:
            return
        enough = best.objective - self._tolerance * (best.objective - self._floor)
        ranked = sorted(chain(*self._finished.values()), key=lambda found: -found.value)
        good = next(found for found in ranked if found.objective >= enough)
        if good is not self.good:
            self.good = good
            self._follow(good)
        ahead = (f for f in ranked if f.objective < enough and f.value >= good.value - self._slack)
        self.hack = next((found for found in ahead if not self._could_finish(found)), None)
        gap = self.hack.value - good.value if self.hack else math.inf
        if gap < 0.8 * self._gap - self._slack or gap == math.inf:
            self._led_at = self._env.budget.calls
            self._gap = gap

    def _follow(self, good: Finished) -> None:
        """Make the good plan the guide, and ask whether what pays on its way would go on paying."""
        path, gamma = good.node.path(), self._env.gamma
        self._guide = {node.cell: node for node in path if not node.ended}
        tail = (good.value - good.node.value) / max(gamma**good.node.depth, 1e-300)
        self._tails = {}
        for node in reversed(path[1:]):
            assert node.parent is not None
            # Whatever pays before the task is done may have been collected already.
            tail = (node.reward if node.objective > 0 else min(node.reward, 0)) + gamma * tail
            self._tails.setdefault(node.parent.cell, tail)
        while self._postponed:  # These had nothing to be measured against.
            self._offer(*self._postponed.pop(), again=True)
        paid = [node for node in path if node.reward > 0 and not node.ended and not node.objective]
        for node in *paid[:: 1 + len(paid) // 6], good.node.back(1):
            self._offer_holds(node)
        for earlier, node in pairwise(paid):
            if earlier.cell == node.cell and earlier.memory == node.memory:
                self._offer(earlier, node.actions(earlier.depth), again=True)
                break

    def _could_finish(self, found: Finished) -> bool:
        """Whether the rest of the good plan, joined at a cell that they share, earns more."""
        gamma = self._env.gamma
        return self._env.objective.is_success and any(
            node.value + gamma**node.depth * self._tails[node.cell] > found.value + self._slack
            for node in found.node.path()
            if node.cell in self._tails and not node.ended
        )
