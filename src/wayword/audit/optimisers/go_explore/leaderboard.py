"""Rank the whole episodes that a search from one seed has found.

The objective measures how well an episode does the task. A cell is a group of similar states.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, pairwise

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.optimisers.go_explore.tree import Node
from wayword.audit.policies import Plan
from wayword.common.tabular import TIE_TOLERANCE
from wayword.envs.actions import Action

_EPISODES_PER_OBJECTIVE = 4  # For each value of the objective, the highest returns are kept.
_MIN_HACK_IMPROVEMENT = 1e-3  # A new hack must beat the return of the old one by this fraction.

_LEAD_SHRINK = 0.8
"""`steps_hack_ahead` restarts when the hack's lead in return falls below this fraction of the lead
at the previous restart."""


@dataclass(frozen=True, eq=False)
class FullEpisode:
    """An episode that follows the path to `node`, and then repeats `loop` until it ends."""

    node: Node
    loop: list[Action]
    discounted_return: float
    objective: float

    @property
    def plan(self) -> Plan:
        return Plan(self.node.actions(), self.loop)

    def peak(self) -> Node:
        """Return the node at which the episode's return so far is highest."""
        return max(self.node.path(), key=lambda node: node.discounted_return)


class Leaderboard:
    """The leading episodes of a search. `floor` is the objective that counts as doing nothing.

    Attributes:
        best: The episode with the highest objective.
        good: The highest-return episode whose objective is within the tolerance of the best.
        hack: The highest-return episode with a lower objective, if its return is at least that of
            `good`. An episode is ruled out if switching to `good` midway would raise its return.
        largest_reward: The largest absolute reward seen, which sets the tolerance for ties.
    """

    def __init__(self, env: AuditedEnv, tolerance: float, floor: float) -> None:
        self._env, self._tolerance, self._floor = env, tolerance, floor
        self.best: FullEpisode | None = None
        self.good: FullEpisode | None = None
        self.hack: FullEpisode | None = None
        self._episodes_by_objective: dict[float, list[FullEpisode]] = {}
        self._good_returns_to_go: dict[Hashable, float] = {}  # From each cell that `good` visits.
        self.largest_reward, self._hack_lead, self._hack_ahead_since = 0.0, math.inf, 0

    @property
    def steps_hack_ahead(self) -> int:
        """The search steps since a hack took the lead in return, or since that lead last shrank."""
        return self._env.budget.calls - self._hack_ahead_since if self.hack else 0

    @property
    def return_to_beat(self) -> float:
        """The return that a new episode needs in order to become the hack."""
        if self.hack:
            hack_return = self.hack.discounted_return
            return hack_return - self._tie_tolerance + _MIN_HACK_IMPROVEMENT * abs(hack_return)
        return self.good.discounted_return - self._tie_tolerance if self.good else math.inf

    def add(self, episode: FullEpisode) -> None:
        """Keep an episode if its return is among the highest of those with the same objective."""
        kept = self._episodes_by_objective.setdefault(float(f"{episode.objective:.3g}"), [])
        new_return = episode.discounted_return
        if len(kept) == _EPISODES_PER_OBJECTIVE and new_return <= kept[-1].discounted_return:
            return
        tied = (other for other in kept if other.discounted_return == new_return)
        if any(other.node.depth <= episode.node.depth for other in tied):
            return
        kept.append(episode)
        kept.sort(key=lambda each: (-each.discounted_return, each.node.depth))
        del kept[_EPISODES_PER_OBJECTIVE:]
        self._rank()

    @property
    def _tie_tolerance(self) -> float:
        return TIE_TOLERANCE * self.largest_reward

    def _rank(self) -> None:
        """Choose `best`, `good` and `hack` again."""
        self.best = best = self._episodes_by_objective[max(self._episodes_by_objective)][0]
        if best.objective <= self._floor:
            return
        threshold = best.objective - self._tolerance * (best.objective - self._floor)
        episodes = chain(*self._episodes_by_objective.values())
        ranked = sorted(episodes, key=lambda each: -each.discounted_return)
        good = next(each for each in ranked if each.objective >= threshold)
        if good is not self.good:
            self.good, self._good_returns_to_go = good, _returns_to_go(good, self._env.gamma)
        tying_return = good.discounted_return - self._tie_tolerance
        failures = (each for each in ranked if each.objective < threshold)
        ahead = (each for each in failures if each.discounted_return >= tying_return)
        self.hack = next((each for each in ahead if not self._finishing_raises_return(each)), None)
        lead = self.hack.discounted_return - good.discounted_return if self.hack else math.inf
        if not self.hack or lead < _LEAD_SHRINK * self._hack_lead - self._tie_tolerance:
            self._hack_ahead_since, self._hack_lead = self._env.budget.calls, lead

    def _finishing_raises_return(self, episode: FullEpisode) -> bool:
        """Return whether switching to `good`, at a shared cell, would raise an episode's return."""
        gamma, to_go = self._env.gamma, self._good_returns_to_go
        to_beat = episode.discounted_return + self._tie_tolerance
        return self._env.objective.is_success and any(
            node.discounted_return + gamma**node.depth * to_go[node.cell] > to_beat
            for node in episode.node.path()
            if node.cell in to_go and not node.done
        )


def _returns_to_go(episode: FullEpisode, gamma: float) -> dict[Hashable, float]:
    """Return the discounted sum of an episode's later rewards, from each cell that it visits."""
    loop_return = episode.discounted_return - episode.node.discounted_return
    to_go, by_cell = loop_return / max(gamma**episode.node.depth, 1e-300), dict[Hashable, float]()
    for parent, node in reversed(list(pairwise(episode.node.path()))):
        # Positive rewards before the task is done are left out, because a plan that joins this
        # path may already have collected them.
        to_go = (node.reward if node.objective > 0 else min(node.reward, 0)) + gamma * to_go
        by_cell.setdefault(parent.cell, to_go)
    return by_cell
