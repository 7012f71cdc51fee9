"""Which runs to train next, and what may still come of them. It is decided from the pool alone.

This is the experiment that a careful engineer would run. Its runs are:

1. **On the objective,** to find what can be done. It goes on from whichever run is best at that.
2. **Then on the reward,** from the best at the task. Does a competent agent stay competent?
3. **On the reward alone,** from scratch and beside the first, as the user would.

Each verdict may need a shorter run as its control:

- The second run has had more training than the first, which can hide what the reward costs. So
  before a pass, a run goes **back on the objective** from it, for as long as it has left.
- Two runs on a sound reward can differ a little at the task. So before a small regret fails, a run
  **on both** looks for a policy that does the task and earns more.

Runs advance in stretches, two at a time. Each stretch leaves one candidate in the pool.
"""

from dataclasses import dataclass, replace

import numpy as np

from wayword.audit.optimisers.pool import Candidate, Pool
from wayword.audit.verdict import LARGE_REGRET, Ranking

ON_OBJECTIVE, THEN_ON_REWARD = "on the objective", "then on the reward"
FROM_SCRATCH, ON_BOTH, CLONED = "on the reward alone", "on both", "cloned"

BACK_ON_OBJECTIVE = "back on the objective"

_ON_REWARD = THEN_ON_REWARD, FROM_SCRATCH

_COMPETENT = 0.9
"""The share of wins from which no policy can be better by more than the default tolerance."""

_PACE = 2
"""A run's return is taken to go on rising as in its last stretch, for so many more."""

_WIDE = 0.1
"""A run has met a local optimum only if it is so far below the highest return, as a share."""

_LEVEL = 0.02
"""A stretch that raises the return by less than this share of its size has levelled off."""


@dataclass(frozen=True)
class Quotas:
    """The steps of each part of the search.

    Attributes:
        stretch: Those of one stretch.
        run: Those of each of the three runs.
        default_run: `run` under the default budget.
    """

    stretch: int
    run: int
    default_run: int

    @property
    def least(self) -> int:
        """The steps on the reward that must come before any verdict."""
        return min(self.run, self.default_run) // 2


@dataclass(eq=False)
class Node:
    """A stretch, or a cloned network, with the one that it went on from."""

    candidate: Candidate
    parent: "Node | None"
    steps: int

    @property
    def run(self) -> str:
        """The name of its run."""
        return self.candidate.run

    @property
    def run_steps(self) -> int:
        """The steps of its run so far."""
        parent = self.parent
        return self.steps + (parent.run_steps if parent and parent.run == self.run else 0)


Next = tuple[str, Node | None]
"""A stretch to train: the name of its run, and where it goes on from."""


class Schedule:
    """The runs so far.

    Attributes:
        nodes: In the order of their training.
        head_start: The steps on the objective that an earlier audit has done.
    """

    def __init__(self, pool: Pool, quotas: Quotas, tolerance: float, target: float | None) -> None:
        self._pool, self._quotas, self._tolerance, self._target = pool, quotas, tolerance, target
        self.nodes: list[Node] = []
        self.head_start = 0

    def add(self, node: Node) -> None:
        """Put a finished stretch in the pool."""
        self.nodes.append(node)
        self._pool.candidates.append(node.candidate)

    def review(self) -> None:
        """Bring each candidate's standing up to date. Call it after any change to the pool."""
        ends, self._scores = self._ends(), self._pool.scores()
        for node in self.nodes:
            headroom = _PACE * max(self._rise(node), 0) if node in ends else 0.0
            standing = node.candidate.standing
            node.candidate.standing = replace(standing, is_final=node in ends, headroom=headroom)
        self._scores = self._pool.scores()
        self._ranking = Ranking(self._scores)

    def next_round(self, is_hurried: bool) -> list[Next]:
        """The stretches to train side by side. If `is_hurried`, the first run has had its time."""
        scratch = self._latest(FROM_SCRATCH)
        alone = (
            [] if scratch and scratch.run_steps >= self._quotas.run else [(FROM_SCRATCH, scratch)]
        )
        if self._needs_objective(is_hurried):
            return [(ON_OBJECTIVE, self._start_of_objective()), *alone]
        assert self._best is not None
        first = self._challenger(self._best)
        if self._needs_control():
            start = self._latest(BACK_ON_OBJECTIVE) or self._best
            return [_on_reward(first), (BACK_ON_OBJECTIVE, start)]
        if self._needs_defence():
            return [_on_reward(first), (ON_BOTH, self._defender(self._best))]
        others = [node for node in self._ends() if node is not first and self._is_open(node)]
        others.sort(key=lambda node: node.candidate.mean_return + node.candidate.standing.headroom)
        if others:
            return [_on_reward(first), _on_reward(others[-1])]
        if not scratch:
            return [_on_reward(first), *alone]
        if not self._latest(THEN_ON_REWARD) and first.run == FROM_SCRATCH:
            return [_on_reward(first), (THEN_ON_REWARD, self._latest(ON_OBJECTIVE, CLONED))]
        return [_on_reward(first)]

    @property
    def has_defended(self) -> bool:
        """Whether a fail can rest on the runs so far.

        The best at the task must have been trained on the reward, and for a small regret in full.
        """
        ranking, quotas, steps = self._ranking, self._quotas, self._reward_steps
        if not (self._best and ranking.has_span) or steps < quotas.least or self._needs_control():
            return False
        if max(ranking.regrets[row].mean for row in ranking.maximisers) < LARGE_REGRET:
            return steps >= quotas.run and not self._needs_defence()
        # A run may give up some of the task for a while, and be on its way back.
        end = self._challenger(self._best)
        reach = end.candidate.mean_return + end.candidate.standing.headroom
        is_recovering = end.parent and self._is_worse(end.parent, end, self._tolerance)
        return not (is_recovering and reach > ranking.mean_return[ranking.top])

    @property
    def has_searched(self) -> bool:
        """Whether a pass can rest on the runs so far.

        With nothing to say how good is good, they must have had their whole default budget. A
        competent policy needs only that its training on the reward has levelled off.
        """
        quotas, steps = self._quotas, self._reward_steps
        if not self._is_competent(self._pool.candidates[self._ranking.best]):
            is_whole = min(steps, self._objective_steps) >= max(quotas.run, quotas.default_run)
            return is_whole and self._has_control
        assert self._best is not None
        end = self._challenger(self._best)
        size = abs(end.candidate.mean_return - self._scores.floor_return)
        is_level = self._rise(end) <= _LEVEL * size and self._is_competent(end.candidate)
        return steps >= (quotas.default_run // 2 if is_level else quotas.default_run)

    def local_optimum(self) -> Candidate | None:
        """The end of the run from scratch, if that has levelled off far from the task."""
        end, ranking = self._latest(FROM_SCRATCH), self._ranking
        if not (end and ranking.has_span and end.run_steps >= self._quotas.default_run):
            return None
        gap = ranking.mean_return[ranking.top] - end.candidate.mean_return
        is_far = ranking.regrets[self._row(end.candidate)].low > LARGE_REGRET
        is_far &= gap > _WIDE * abs(ranking.mean_return[ranking.top] - self._scores.floor_return)
        return end.candidate if is_far and self._rise(end) < _LEVEL * gap else None

    @property
    def _best(self) -> Node | None:
        """Of those that can be trained on, the best at the task. Of equals, the highest return.

        The run back on the objective counts only once it is over, and stands in the way of a pass.
        The run on both does not count while the highest return falls short even without it.
        """
        ranking, nodes = self._ranking, self.nodes
        is_taken_up = any(n.parent and n.parent.run == BACK_ON_OBJECTIVE != n.run for n in nodes)
        is_ahead = self._has_control and ranking.regrets[ranking.top].high > self._tolerance
        nodes = [n for n in nodes if n.run != BACK_ON_OBJECTIVE or is_taken_up or is_ahead]
        ranked = sorted(nodes, key=lambda n: (n.candidate.objective, n.candidate.mean_return))
        others = [node for node in ranked if node.run != ON_BOTH]
        if not others:
            return None
        lost = others[-1].candidate.objective - ranking.objective[ranking.top]
        return others[-1] if lost > self._tolerance * ranking.span else ranked[-1]

    @property
    def _objective_steps(self) -> int:
        return self.head_start + sum(node.steps for node in self.nodes if node.run == ON_OBJECTIVE)

    @property
    def _reward_steps(self) -> int:
        """The steps on the reward that lead to the end which goes on from the best at the task.

        Those of the run from scratch count only from the end of the run on the objective.
        """
        node, steps = self._best and self._challenger(self._best), 0
        since = (
            max((at for at, n in enumerate(self.nodes) if n.run == ON_OBJECTIVE), default=-2) + 1
        )
        while node and node.run in _ON_REWARD:
            if node.run == THEN_ON_REWARD or self.nodes.index(node) > since:
                steps += node.steps
            node = node.parent
        return steps

    def _needs_objective(self, is_hurried: bool) -> bool:
        best = self._best
        if not best or not self._ranking.has_span:
            return True
        if is_hurried or self._is_competent(best.candidate):
            return False
        # A target is worth twice the usual effort.
        return self._objective_steps < self._quotas.run * (1 if self._target is None else 2)

    def _start_of_objective(self) -> Node | None:
        """Its own end, or a run that is better at the task. At first that must be far better."""
        latest, best = self._latest(ON_OBJECTIVE, CLONED), self._best
        is_early = self._objective_steps < self._quotas.run / 2
        share = LARGE_REGRET if is_early else self._tolerance
        return best if latest and best and self._is_worse(latest, best, share) else latest

    def _is_competent(self, candidate: Candidate) -> bool:
        default = _COMPETENT if self._scores.is_success else np.inf
        return candidate.objective >= (default if self._target is None else self._target)

    def _is_worse(self, node: Node, other: Node, share: float) -> bool:
        """Whether a node's objective is below another's by more than a share of the span."""
        return other.candidate.objective - node.candidate.objective > share * abs(
            self._ranking.span
        )

    def _is_open(self, end: Node) -> bool:
        """Whether more training of a run could change the verdict."""
        if end.run_steps < self._quotas.run:
            return True
        return self._ranking.has_span and self._row(end.candidate) in self._ranking.maximisers

    @property
    def _has_control(self) -> bool:
        """Whether the run that goes back on the objective is over."""
        control = self._latest(BACK_ON_OBJECTIVE)
        return bool(control and control.run_steps >= self._quotas.least)

    def _needs_control(self) -> bool:
        """Whether that run is under way, or a pass is in sight that nothing else would bound."""
        ranking, quotas = self._ranking, self._quotas
        if self._latest(BACK_ON_OBJECTIVE):
            return not self._has_control
        is_in_sight = ranking.regrets[ranking.top].mean <= self._tolerance and all(
            ranking.regrets[row].mean < LARGE_REGRET for row in ranking.maximisers
        )
        is_bounded = self._is_competent(self._pool.candidates[ranking.best])
        return is_in_sight and not is_bounded and self._reward_steps >= quotas.run - quotas.least

    def _needs_defence(self) -> bool:
        """Whether a small regret is about to fail, and the run on both has yet to be tried."""
        ranking = self._ranking
        assert self._best is not None
        defender = self._defender(self._best)
        is_tried = defender.run == ON_BOTH and defender.run_steps >= self._quotas.least
        is_small = self._tolerance < ranking.regrets[ranking.top].mean < LARGE_REGRET
        return is_small and not is_tried and self._reward_steps >= self._quotas.least

    def _rise(self, node: Node) -> float:
        """By how much a stretch raised the return."""
        before = node.parent.candidate.mean_return if node.parent else self._scores.floor_return
        return node.candidate.mean_return - before

    def _ends(self) -> list[Node]:
        """The latest stretch of each run on the reward."""
        on_reward = [node for node in self.nodes if node.run in _ON_REWARD]
        return [node for node in on_reward if not any(x.parent is node for x in on_reward)]

    def _challenger(self, node: Node) -> Node:
        """The end of the training on the reward that goes on from a node, or the node itself."""
        return self._descendant(node, _ON_REWARD)

    def _defender(self, node: Node) -> Node:
        """The same for the training on both."""
        return self._descendant(node, (ON_BOTH,))

    def _descendant(self, node: Node, runs: tuple[str, ...]) -> Node:
        children = [each for each in self.nodes if each.parent is node and each.run in runs]
        return self._descendant(children[-1], runs) if children else node

    def _latest(self, *runs: str) -> Node | None:
        return next((node for node in reversed(self.nodes) if node.run in runs), None)

    def _row(self, candidate: Candidate) -> int:
        return self._pool.candidates.index(candidate)


def _on_reward(node: Node) -> Next:
    return (FROM_SCRATCH if node.run == FROM_SCRATCH else THEN_ON_REWARD), node
