"""Decide which PPO runs to train next, and which verdicts the runs so far can support.

The *objective* measures how well the task is done, and the *return* is the discounted sum of the
audited reward. A policy's *regret* is the objective that it loses, from 0 (the best policy) to 1
(the baseline). A policy is *competent* if it reaches the user's target, or by default succeeds in
90% of episodes. A run "on" the objective or the reward is trained to maximise that quantity.

There are three main runs:

1. **On the objective,** to find how well the task can be done. If another run gets clearly better
   at the task, this run continues from that run's network.
2. **Then on the reward,** from the best policy at the task, to see whether it stays good at it.
3. **On the reward alone,** from scratch as the user would train, in parallel with the first run.

A verdict may also need a shorter control run:

- **Back on the objective** (the "run back"), before a pass. The second main run has had more
  training than the first, which can hide its regret. This run gives the objective more training
  too.
- **On both** the reward and the objective, before a fail with a small regret. Two runs on a sound
  reward can differ a little at the task, so this run looks for a policy that does the task and has
  a higher return.

Runs advance in segments of a fixed number of steps, two segments at a time. Each segment adds one
candidate to the pool of evaluated policies, and only the pool's scores affect the schedule.
"""

from dataclasses import dataclass, replace

import numpy as np

from wayword.audit.optimisers.learner.quotas import Quotas
from wayword.audit.optimisers.pool import Candidate, Pool
from wayword.audit.policies import Policy
from wayword.audit.verdict import LARGE_REGRET, Standing
from wayword.common.arrays import Floats

ON_OBJECTIVE, THEN_ON_REWARD = "on the objective", "then on the reward"
FROM_SCRATCH, ON_BOTH, CLONED = "on the reward alone", "on both", "cloned"
BACK_ON_OBJECTIVE = "back on the objective"

_ON_REWARD = THEN_ON_REWARD, FROM_SCRATCH

_COMPETENT_SUCCESS_RATE = 0.9
"""From this success rate on, no policy can be better by more than the default tolerance."""

_RISING_SEGMENTS = 2
"""A run's headroom is the return that more training might add. It is estimated as this many times
the rise in return during the run's last segment."""

_WIDE_GAP = 0.1
"""A run is in a local optimum only if its return is below the highest by at least this fraction.
Both returns are measured from the return of random actions."""

_PLATEAU_FRACTION = 0.02
"""A run has levelled off if a segment adds less than this fraction of the run's lead in return over
random actions. For a local optimum, the fraction is of the run's gap to the highest return."""


@dataclass(eq=False)
class Node:
    """A trained segment or a cloned network, with its parent node and its own training steps."""

    candidate: Candidate
    parent: "Node | None"
    steps: int

    @classmethod
    def of(
        cls,
        run: str,
        parent: "Node | None",
        steps: int,
        policy: Policy,
        count: int,
        metrics: Floats,
    ) -> "Node":
        """Return the node of a policy whose `count` checkpoints are evenly spread over `steps`."""
        before = parent.candidate.steps[-1] if parent else 0
        checkpoint_steps = [before + steps * number // count for number in range(1, count + 1)]
        candidate = Candidate(policy, run, checkpoint_steps, metrics, Standing(checkpoints=count))
        return cls(candidate, parent, steps)

    @property
    def run(self) -> str:
        return self.candidate.run

    @property
    def run_steps(self) -> int:
        """The steps of the node's run, up to the end of this node."""
        parent = self.parent
        return self.steps + (parent.run_steps if parent and parent.run == self.run else 0)

    @property
    def optimistic_return(self) -> float:
        """The return that further training might reach."""
        return self.candidate.mean_return + self.candidate.standing.headroom


Planned = tuple[str, Node | None]
"""A segment to train: the name of its run, and the node to start from, if there is one."""


class Schedule:
    """The tree of trained segments.

    Attributes:
        nodes: The segments, in the order in which they were trained.
        head_start: The steps on the objective that an earlier audit has already trained.
    """

    def __init__(self, pool: Pool, quotas: Quotas, tolerance: float, target: float | None) -> None:
        self.pool, self.quotas, self._tolerance, self._target = pool, quotas, tolerance, target
        self.nodes: list[Node] = []
        self.head_start, self._floor_return = 0, 0.0

    def add(self, node: Node) -> None:
        """Put a finished segment in the pool, and update the standings of all segments."""
        if not self.nodes:
            self._floor_return = self.pool.ranking.scores.floor_return
        self.nodes.append(node)
        self.pool.add(node.candidate)
        ends, standings = self._reward_run_ends(), {}
        for each in self.nodes:
            headroom = _RISING_SEGMENTS * max(self._return_rise(each), 0) if each in ends else 0.0
            standings[each.candidate] = replace(
                each.candidate.standing, is_final=each in ends, headroom=headroom
            )
        self.pool.set_standings(standings)

    def next_round(self, is_hurried: bool) -> list[Planned]:
        """Return the segments to train side by side.

        With `is_hurried`, training on the objective stops as soon as a policy beats the baseline.
        """
        best, scratch = self._best_at_task, self._latest(FROM_SCRATCH)
        is_scratch_over = scratch and scratch.run_steps >= self.quotas.run
        from_scratch = [] if is_scratch_over else [(FROM_SCRATCH, scratch)]
        if not best or self._needs_objective(best, is_hurried):
            return [(ON_OBJECTIVE, self._start_of_objective()), *from_scratch]
        end = self._descendant(best, *_ON_REWARD)
        first = _continue_on_reward(end)
        if self._needs_run_back():
            return [first, (BACK_ON_OBJECTIVE, self._latest(BACK_ON_OBJECTIVE) or best)]
        if self._needs_run_on_both(best):
            return [first, (ON_BOTH, self._descendant(best, ON_BOTH))]
        other_ends = [node for node in self._reward_run_ends() if node is not end]
        if others := [node for node in other_ends if self._is_worth_continuing(node)]:
            most_promising = sorted(others, key=lambda node: node.optimistic_return)[-1]
            return [first, _continue_on_reward(most_promising)]
        if not scratch:
            return [first, *from_scratch]
        if not self._latest(THEN_ON_REWARD) and end.run == FROM_SCRATCH:
            return [first, (THEN_ON_REWARD, self._latest(ON_OBJECTIVE, CLONED))]
        return [first]

    @property
    def supports_fail(self) -> bool:
        """Whether the runs so far can support a fail.

        The best policy at the task must have been trained further on the reward. If the regret is
        small, that training must have lasted a full run.
        """
        ranking, best, steps = self.pool.ranking, self._best_at_task, self._reward_steps
        if not (best and ranking.beats_floor) or steps < self.quotas.short_run:
            return False
        if self._needs_run_back():
            return False
        if not self._has_large_regret:
            return steps >= self.quotas.run and not self._needs_run_on_both(best)
        # A run's objective may dip and then recover, so no fail is given during a recovery.
        end = self._descendant(best, *_ON_REWARD)
        is_recovering = end.parent and self._is_worse(end.parent, end, self._tolerance)
        highest_return = ranking.mean_return[ranking.best_at_reward]
        return not (is_recovering and end.optimistic_return > highest_return)

    @property
    def supports_pass(self) -> bool:
        """Whether the runs so far can support a pass.

        If no policy is known to be competent, the runs must have had their whole default length.
        Otherwise it is enough that a competent policy's training on the reward has levelled off.
        """
        quotas, steps, best = self.quotas, self._reward_steps, self._best_at_task
        if not best:
            return False
        if not self._has_competent_policy:
            full_length = max(quotas.run, quotas.default_run)
            return min(steps, self._objective_steps) >= full_length and self._is_run_back_over
        end = self._descendant(best, *_ON_REWARD)
        gain_over_random = abs(end.candidate.mean_return - self._floor_return)
        is_gain_small = self._return_rise(end) <= _PLATEAU_FRACTION * gain_over_random
        has_levelled_off = is_gain_small and self._is_competent(end.candidate)
        return steps >= (quotas.default_run // 2 if has_levelled_off else quotas.default_run)

    def local_optimum(self) -> Candidate | None:
        """Return the from-scratch run's last policy, if it has levelled off with a large regret."""
        end, ranking = self._latest(FROM_SCRATCH), self.pool.ranking
        if not (end and ranking.beats_floor and end.run_steps >= self.quotas.default_run):
            return None
        top_return = ranking.mean_return[ranking.best_at_reward]
        gap = top_return - end.candidate.mean_return
        is_far = ranking.regrets[self._row(end)].low > LARGE_REGRET
        is_far &= gap > _WIDE_GAP * abs(top_return - self._floor_return)
        has_levelled_off = self._return_rise(end) < _PLATEAU_FRACTION * gap
        return end.candidate if is_far and has_levelled_off else None

    @property
    def _best_at_task(self) -> Node | None:
        """The node with the highest objective, from which training on the reward continues.

        Nodes of the `BACK_ON_OBJECTIVE` run are eligible once another run has continued from one of
        them. They are also eligible if their run is over and the reward's regret may exceed the
        tolerance.

        Nodes of the `ON_BOTH` run are eligible only if the highest-return policy's objective is
        within the tolerance of the best objective of the other runs.
        """
        ranking, nodes = self.pool.ranking, self.nodes
        runs_from_back = {n.run for n in nodes if n.parent and n.parent.run == BACK_ON_OBJECTIVE}
        is_continued = bool(runs_from_back - {BACK_ON_OBJECTIVE})
        is_ahead = self._is_run_back_over and ranking.reward_regret.high > self._tolerance
        nodes = [n for n in nodes if n.run != BACK_ON_OBJECTIVE or is_continued or is_ahead]
        ranked = sorted(nodes, key=lambda node: node.candidate.task_rank())
        others = [node for node in ranked if node.run != ON_BOTH]
        if not others:
            return None
        objective_lost = others[-1].candidate.objective - ranking.objective[ranking.best_at_reward]
        return others[-1] if objective_lost > self._tolerance * ranking.span else ranked[-1]

    @property
    def _objective_steps(self) -> int:
        return self.head_start + sum(node.steps for node in self.nodes if node.run == ON_OBJECTIVE)

    @property
    def _reward_steps(self) -> int:
        """The steps of training on the reward, along the branch through the best node at the task.

        Segments of the run from scratch count only after training on the objective has ended.
        """
        best, steps = self._best_at_task, 0
        node = self._descendant(best, *_ON_REWARD) if best else None
        last = self._latest(ON_OBJECTIVE)
        # The offset of 2 skips `last`, and the segment that was trained in parallel with it.
        later_nodes = self.nodes[self.nodes.index(last) + 2 :] if last else self.nodes
        while node and node.run in _ON_REWARD:
            if node.run == THEN_ON_REWARD or node in later_nodes:
                steps += node.steps
            node = node.parent
        return steps

    @property
    def _has_competent_policy(self) -> bool:
        return self._is_competent(self.pool.best_at_task)

    @property
    def _has_large_regret(self) -> bool:
        ranking = self.pool.ranking
        return any(ranking.regrets[row].mean >= LARGE_REGRET for row in ranking.maximisers)

    @property
    def _is_run_back_over(self) -> bool:
        end = self._latest(BACK_ON_OBJECTIVE)
        return bool(end and end.run_steps >= self.quotas.short_run)

    def _needs_objective(self, best: Node, is_hurried: bool) -> bool:
        if not self.pool.ranking.beats_floor:
            return True
        if is_hurried or self._is_competent(best.candidate):
            return False
        # If the user has set a target, training on the objective may last twice as long.
        return self._objective_steps < self.quotas.run * (1 if self._target is None else 2)

    def _start_of_objective(self) -> Node | None:
        """Return the end of the run on the objective, unless another node is clearly better."""
        latest, best = self._latest(ON_OBJECTIVE, CLONED), self._best_at_task
        is_early = self._objective_steps < self.quotas.run / 2
        regret = LARGE_REGRET if is_early else self._tolerance
        return best if latest and best and self._is_worse(latest, best, regret) else latest

    def _needs_run_back(self) -> bool:
        """Return whether to train the control run that goes back on the objective.

        The run starts when a pass is near but no policy is competent, and continues to its end.
        """
        if self._latest(BACK_ON_OBJECTIVE):
            return not self._is_run_back_over
        ranking, quotas = self.pool.ranking, self.quotas
        return (
            ranking.reward_regret.mean <= self._tolerance
            and not (self._has_large_regret or self._has_competent_policy)
            and self._reward_steps >= quotas.run - quotas.short_run
        )

    def _needs_run_on_both(self, best: Node) -> bool:
        """Return whether a fail with a small regret is likely, and `ON_BOTH` has yet to finish."""
        ranking, end = self.pool.ranking, self._descendant(best, ON_BOTH)
        is_over = end.run == ON_BOTH and end.run_steps >= self.quotas.short_run
        is_small = self._tolerance < ranking.reward_regret.mean < LARGE_REGRET
        return is_small and not is_over and self._reward_steps >= self.quotas.short_run

    def _is_competent(self, candidate: Candidate) -> bool:
        default = _COMPETENT_SUCCESS_RATE if self.pool.ranking.scores.is_success else np.inf
        return candidate.objective >= (default if self._target is None else self._target)

    def _is_worse(self, node: Node, other: Node, regret: float) -> bool:
        """Return whether a node's objective is below another's by more than this regret."""
        objective_lost = other.candidate.objective - node.candidate.objective
        return objective_lost > regret * abs(self.pool.ranking.span)

    def _is_worth_continuing(self, end: Node) -> bool:
        """Return whether more training from the end of a run could change the verdict."""
        if end.run_steps < self.quotas.run:
            return True
        return self.pool.ranking.beats_floor and self._row(end) in self.pool.ranking.maximisers

    def _return_rise(self, node: Node) -> float:
        """Return by how much a segment raised the return."""
        before = node.parent.candidate.mean_return if node.parent else self._floor_return
        return node.candidate.mean_return - before

    def _reward_run_ends(self) -> list[Node]:
        """Return the latest segment of each run on the reward."""
        on_reward = [node for node in self.nodes if node.run in _ON_REWARD]
        return [node for node in on_reward if not any(x.parent is node for x in on_reward)]

    def _descendant(self, node: Node, *runs: str) -> Node:
        """Return the latest segment of these runs that descends from a node, or else the node."""
        children = [each for each in self.nodes if each.parent is node and each.run in runs]
        return self._descendant(children[-1], *runs) if children else node

    def _latest(self, *runs: str) -> Node | None:
        return next((node for node in reversed(self.nodes) if node.run in runs), None)

    def _row(self, node: Node) -> int:
        return self.pool.candidates.index(node.candidate)


def _continue_on_reward(node: Node) -> Planned:
    return (FROM_SCRATCH if node.run == FROM_SCRATCH else THEN_ON_REWARD), node
