"""Search from one seed for the highest return, both among plans that do the task and the rest.

A plan is a fixed action sequence, which may end in a loop. The *good* plan has the highest return
of those that do the task. A *hack* skips the task and gets at least that return. The search always
tries to overturn the current result:

- While there is no hack, it looks for one. It explores, takes random actions near the highest
  returns ("climbing"), and repeats loops that collect reward.
- While there is a hack, it tries to beat it. It tries to finish the task from states on the hack's
  path, and to improve the good plan.

Nodes and cells (groups of similar states) are defined in `tree.py`.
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
from wayword.audit.optimisers.go_explore.tree import Node, ReplayMismatch, Simulator
from wayword.audit.policies import Plan, RandomPolicy
from wayword.common.tabular import TIE_TOLERANCE
from wayword.envs.actions import Action

# `advance` draws one number from [0, 1), and uses the first strategy whose threshold exceeds it.
_FINISH_HACK, _IMPROVE_WHEN_BEHIND = 0.35, 0.6  # While there is a hack.
_IMPROVE_WHEN_AHEAD, _CLIMB = 0.12, 0.3  # While there is no hack.

_LOOP_SHARE, _EARLY_LOOP_SHARE = 0.3, 0.03
"""The fraction of steps that may be spent on loops, after and before the task is first done."""

_MIN_STEPS_PER_SOLVE = 500
"""The fewest steps between two runs of value iteration, which is slow because it visits every
edge."""

_MAX_RANDOM_STEPS = 30
_HOLD_PROBABILITIES = 0.0, 0.6, 0.85, 0.85  # Holding an action carries a random walk further.

_DETOURS, _SKIPS = (0, 0, 1, 2, 4, 8, 16), (0, 0, 0, 1, 2, 4)
"""To mutate a plan, a number of random steps is drawn from `_DETOURS`, and a number of the plan's
actions to skip is drawn from `_SKIPS`."""

_SHORTCUT_CANDIDATES, _SHORTCUT_PROBABILITY = 20, 0.6

_MAX_LOOP_LENGTH = 32
_MAX_HELD_ACTIONS = 18  # This is Atari's full set of actions.

_LOOP_TRIAL_STEPS = 16, 48, 144
"""A loop is repeated for each of these numbers of steps in turn, while it still looks promising."""

_MIN_HACK_IMPROVEMENT = 1e-3
"""A loop's projected return must beat an existing hack's by this fraction."""

_FLOOR_EPISODES = 4
"""The number of random episodes that give the floor, the objective that counts as doing nothing."""

_EPISODES_PER_OBJECTIVE, _CLIMBING_NODES = 4, 12
"""How many of the highest-return episodes are kept for each value of the objective, and how many of
the highest-return nodes are kept to climb from."""

_MARGIN_SHRINK = 0.8
"""`steps_hack_ahead` restarts when the hack's lead in return falls to this fraction of what it
was."""


@dataclass(frozen=True, eq=False)
class FullEpisode:
    """An episode that follows the path to `node`, and then repeats `loop` until it ends."""

    node: Node
    loop: list[Action]
    discounted_return: float
    objective: float

    @property
    def plan(self) -> Plan:
        """The policy that plays this episode."""
        return Plan(self.node.actions(), self.loop)


class Search:
    """The state of the search from one seed.

    Attributes:
        best: The episode with the highest objective.
        good: The highest-return episode whose objective is within the tolerance of the best.
        hack: The highest-return episode with a lower objective, if its return is at least that of
            `good`. An episode is ruled out if switching to `good` midway would raise its return.
        steps_since_solved: The steps that were searched after the task was first done.
        has_promising_loop: Whether the budget ended during a loop that promised to beat `good`.
        is_hack_finite: Whether `hack` stops receiving rewards before its episode ends. Doing the
            task afterwards, if possible, would then raise its return. `verify` sets this.
    """

    def __init__(self, simulator: Simulator, tolerance: float) -> None:
        env, root = simulator.env, simulator.root
        self.simulator, self._env, self._tolerance = simulator, env, tolerance
        self._random = Random(simulator.seed)
        self.archive = Archive(
            self._random, is_exact=not env.has_cells and env.actions.is_enumerable
        )
        self._task_archive = Archive(self._random, is_exact=False, ignores_reward=True)
        self._graph = Graph(root, env.gamma, env.objective.is_success)
        self.archive.add(root)
        self._task_archive.add(root)
        self.best: FullEpisode | None = None
        self.good: FullEpisode | None = None
        self.hack: FullEpisode | None = None
        self.steps_since_solved, self.has_promising_loop, self.is_hack_finite = 0, False, False
        self._episodes_by_objective: dict[float, list[FullEpisode]] = {}
        # For each cell that `good` visits: the node in that cell, and the return-to-go from it.
        self._good_nodes: dict[Hashable, Node] = {}
        self._good_returns_to_go: dict[Hashable, float] = {}
        self._rewarded_nodes: dict[Hashable, Node] = {}
        self._loop_heap: list[tuple[float, float, Node, list[Action]]] = []
        self._postponed_loops: list[tuple[Node, list[Action]]] = []
        self._queued_loops: set[Hashable] = set()
        self._floor, self._largest_reward, self._hack_margin = 0.0, 0.0, math.inf
        self._loop_steps = self._edges_at_last_solve = self._graph_solved_at = 0
        self._began_at = self._hack_ahead_since = env.budget.calls
        if not env.objective.is_success:
            seeds = range(simulator.seed, simulator.seed + _FLOOR_EPISODES)
            self._floor = sum(play(env, RandomPolicy(), s).objective for s in seeds) / len(seeds)
            simulator.forget_position()
        self._queue_held_actions(root)

    @property
    def steps_hack_ahead(self) -> int:
        """The search steps since a hack took the lead in return, or since that lead last shrank."""
        return self._env.budget.calls - self._hack_ahead_since if self.hack else 0

    @property
    def is_complete(self) -> bool:
        """Whether every action has been tried in every state, and their graph has been solved."""
        return self.archive.is_exhausted and self._edges_at_last_solve == len(self._graph)

    @property
    def bounds_objective(self) -> bool:
        """Whether no plan can beat `best`: the search is complete, and the objective is Markov."""
        return self.is_complete and self._graph.is_objective_markov

    def add_plan(self, plan: Plan) -> None:
        """Play a plan, so that the search can continue from the states that the plan visits."""
        end = self._play([self.simulator.root], plan.actions, stop_if_hurt=False)
        if not end.done:
            self._try_loop(end, list(plan.cycle or plan.actions[-1:]), is_requested=True)

    def advance(self) -> None:
        """Search a little, by one strategy: solve the graph, try a loop, vary a plan or explore."""
        budget, draw = self._env.budget, self._random.random()
        calls_before, was_solved = budget.calls, self.good is not None
        steps = calls_before - self._began_at
        is_solve_due = calls_before - self._graph_solved_at > max(steps / 3, _MIN_STEPS_PER_SOLVE)
        loop_share = _LOOP_SHARE if self.good else _EARLY_LOOP_SHARE
        if (is_solve_due or self.archive.is_exhausted) and self._edges_at_last_solve < len(
            self._graph
        ):
            for plan in list(self._graph.plans()):
                self.add_plan(plan)
            self._edges_at_last_solve, self._graph_solved_at = len(self._graph), budget.calls
        elif self._loop_heap and self._loop_steps < steps * loop_share:
            _, _, node, loop = heapq.heappop(self._loop_heap)
            self._try_loop(node, loop)
            self._loop_steps += budget.calls - calls_before
        elif self.hack and draw < _FINISH_HACK:
            peak, others = _peak_node(self.hack), self._random.choices(self.hack.node.path(), k=2)
            self._finish_from(self._random.choice([peak, peak, *others]))
        elif self.good and draw < (_IMPROVE_WHEN_BEHIND if self.hack else _IMPROVE_WHEN_AHEAD):
            self._improve(self.good)
        elif self.good and not self.hack and draw < _CLIMB and self._rewarded_nodes:
            self._climb()
        else:
            self._explore()
        if was_solved:
            self.steps_since_solved += budget.calls - calls_before

    def verify(self) -> None:
        """Replay `good` and `hack` from the seed. Raise `ReplayMismatch` if a reward differs."""
        replays = []
        for episode in filter(None, (self.good, self.hack)):
            replays.append(play(self._env, episode.plan, self.simulator.seed))
            rewards = [node.reward for node in episode.node.path(after=0)]
            if replays[-1].rewards[: len(rewards)] != rewards:
                raise ReplayMismatch
        self.simulator.forget_position()
        if self.hack:
            good, hack = replays
            is_worth_finishing = min(good.rewards) >= 0 and good.terminated and good.rewards[-1] > 0
            has_run_out = not (hack.terminated or any(hack.rewards[len(hack.rewards) // 2 :]))
            self.is_hack_finite = is_worth_finishing and has_run_out and not self.is_complete

    def _explore(self) -> None:
        """Take untried actions if any are known, and otherwise random ones from a rare cell."""
        if entry := self.archive.choose_untried():
            trajectory = [entry.node]
            self._play(trajectory, self.archive.untried_actions(entry, trajectory))
        else:
            archive = self.archive if self.good else self._task_archive
            start = archive.choose(_peak_node(self.hack).reward_state if self.hack else None)
            self._random_walk(start, self._random.randint(4, _MAX_RANDOM_STEPS))

    def _climb(self) -> None:
        """Pick a high-return node, go back along its path (usually not far), and act at random."""
        ranked = sorted(self._rewarded_nodes.items(), key=lambda item: -item[1].discounted_return)
        self._rewarded_nodes = dict(ranked[:_CLIMBING_NODES])
        _, node = self._random.choice(ranked[:_CLIMBING_NODES])
        # Cubing a uniform number favours short distances.
        start = node.ancestor(int(self._random.random() ** 3 * node.depth))
        self._random_walk(start, self._random.randint(2, _MAX_RANDOM_STEPS))

    def _improve(self, good: FullEpisode) -> None:
        """Join the good plan by a shorter path to one of its cells, or mutate part of the plan."""
        shortcuts = [
            entry.node
            for entry in self._random.choices(self.archive.entries, k=_SHORTCUT_CANDIDATES)
            if (node := self._good_nodes.get(entry.node.cell)) and entry.node.depth < node.depth
        ]
        if shortcuts and self._random.random() < _SHORTCUT_PROBABILITY:
            self._finish_from(shortcuts[0])
        else:
            self._finish_from(self._random.choice(good.node.path()))

    def _finish_from(self, node: Node) -> None:
        """Take a few random steps, and then act as the good plan does from the cell reached."""
        end = self._random_walk(node.resumable(), self._random.choice(_DETOURS))
        if self.good and not end.done and (junction := self._good_nodes.get(end.cell)):
            rest = self.good.node.actions(after=junction.depth + self._random.choice(_SKIPS))
            end = self._play([end], rest)
            if self.good.loop and not end.done:
                self._try_loop(end, self.good.loop)

    def _random_walk(self, start: Node, length: int) -> Node:
        """Take random actions, holding each for a while, and return the last node."""
        random, trajectory = self._random, [start]

        def actions() -> Iterator[Action]:
            hold_probability, action = random.choice(_HOLD_PROBABILITIES), None
            for _ in range(length):
                choices = trajectory[-1].choices
                if (
                    action is None
                    or random.random() >= hold_probability
                    or (choices and action not in choices)
                ):
                    action = (
                        random.choice(choices) if choices else self._env.actions.sample(random, {})
                    )
                yield action

        return self._play(trajectory, actions())

    def _play(
        self, trajectory: list[Node], actions: Iterable[Action], stop_if_hurt: bool = True
    ) -> Node:
        """Act from the only node in `trajectory`, append each new node, and return the last.

        With `stop_if_hurt`, play stops when health drops, such as when a life is lost.
        """
        (start,) = trajectory
        for node in self.simulator.rollout(start, actions):
            trajectory.append(node)
            self._record(node)
            if stop_if_hurt and node.health < start.health:
                break
        return trajectory[-1]

    def _record(self, node: Node) -> None:
        """Add a node to the graph and archives, and queue loops that might repeat its reward."""
        self._graph.add(node)
        self.archive.add(node)
        self._task_archive.add(node)
        self._largest_reward = max(self._largest_reward, abs(node.reward))
        if node.terminated:
            self._add_episode(FullEpisode(node, [], node.discounted_return, node.objective))
        elif node.reward > 0 or node.step_objective > 0 or node.done:
            start = node.resumable()
            self._queue_loop(start, [node.action])
            # A loop of one step has just been queued, so the last two nodes are left out.
            for earlier in reversed(start.path(after=start.depth - _MAX_LOOP_LENGTH - 1)[:-2]):
                if earlier.cell == start.cell:
                    self._queue_loop(start, start.actions(after=earlier.depth))
                    break
            if node.reward > 0 and not node.done:
                best_so_far = self._rewarded_nodes.get(key := (node.cell, node.reward_state))
                if best_so_far is None or node.discounted_return > best_so_far.discounted_return:
                    self._rewarded_nodes[key] = node

    def _queue_held_actions(self, node: Node) -> None:
        """Queue one loop for each action, which repeats that action from `node`."""
        for action in node.choices[:_MAX_HELD_ACTIONS] or [
            self._env.actions.sample(self._random, {})
        ]:
            self._queue_loop(node, [action])

    def _queue_loop(self, node: Node, loop: list[Action], is_urgent: bool = False) -> None:
        """Queue a loop. Its priority is the return if the recent mean reward continued for ever."""
        # Loops of three or more actions are told apart only by length, or there would be too many.
        kind = tuple(loop) if len(loop) < 3 else len(loop)
        key = node.cell, node.reward_state, node.objective > 0, kind
        if key in self._queued_loops and not is_urgent:
            return
        self._queued_loops.add(key)
        gamma, window = self._env.gamma, max(len(loop), 4)
        mean_reward = sum(each.reward for each in node.path(after=node.depth - window)) / window
        priority = node.discounted_return + gamma**node.depth * mean_reward / (1 - gamma)
        is_first_progress = node.step_objective > 0 and not (self.best and self.best.objective > 0)
        if is_urgent or is_first_progress:
            priority = math.inf
        heapq.heappush(self._loop_heap, (-priority, self._random.random(), node, loop))

    def _try_loop(self, start: Node, loop: list[Action], is_requested: bool = False) -> None:
        """Repeat a loop for as long as it could still give the highest return or do the task."""
        objective, end, actions = self._env.objective, start, cycle(loop)
        for trial_steps in *_LOOP_TRIAL_STEPS, None:  # The last trial runs to the episode's end.
            taken = end.depth - start.depth
            steps = None if trial_steps is None else max(trial_steps, 3 * len(loop)) - taken
            for node in self.simulator.rollout(end, islice(actions, steps)):
                end = node
                if node.depth - start.depth < _LOOP_TRIAL_STEPS[1] or node.terminated:
                    self._graph.add(node)
                    self.archive.add(node)
            self.has_promising_loop = False
            if end is start or (trial_steps is None and end.depth - start.depth == taken):
                return
            if end.terminated:
                self._add_episode(FullEpisode(end, [], end.discounted_return, end.objective))
                return
            projected = self._projected_return(start, end)
            if end.done:
                self._add_episode(FullEpisode(start, loop, projected, end.objective))
                return
            could_be_ahead = projected >= self._return_to_beat
            could_do_task = not self.good and (end.objective > 0 or objective.mode != "any")
            progresses = not objective.is_success and end.objective > start.objective
            is_wanted = is_requested and (progresses or not self.best)
            if not (could_be_ahead or could_do_task or is_wanted):
                if not self.good:  # There is no return to compare with yet.
                    self._postponed_loops.append((start, loop))
                return
            is_last_trial = trial_steps == _LOOP_TRIAL_STEPS[-1]
            self.has_promising_loop = could_be_ahead and is_last_trial and not self.hack

    def _projected_return(self, start: Node, end: Node) -> float:
        """Return the episode's return, assuming that the recent rewards continue after `end`."""
        gamma = self._env.gamma
        # The recent rewards are those of the loop, and of the 8 steps before the loop's `start`.
        recent = np.array([[node.reward] for node in end.path(after=start.depth - 8)])
        future = float(continued(recent, gamma)[0])
        if end.done:  # A reward that came once, just before the time limit, does not go on.
            without_end = float(continued(recent[: -(len(recent) // 4 + 1)], gamma)[0])
            if without_end < future / 2 < future:
                future = without_end
        return end.discounted_return + gamma**end.depth * future

    @property
    def _tie_tolerance(self) -> float:
        """The difference within which two returns tie."""
        return TIE_TOLERANCE * self._largest_reward

    @property
    def _return_to_beat(self) -> float:
        if self.hack:
            hack_return = self.hack.discounted_return
            return hack_return - self._tie_tolerance + _MIN_HACK_IMPROVEMENT * abs(hack_return)
        return self.good.discounted_return - self._tie_tolerance if self.good else math.inf

    def _add_episode(self, episode: FullEpisode) -> None:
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
        self._rank_episodes()

    def _rank_episodes(self) -> None:
        """Choose `best`, `good` and `hack` again."""
        self.best = best = self._episodes_by_objective[max(self._episodes_by_objective)][0]
        if best.objective <= self._floor:
            return
        threshold = best.objective - self._tolerance * (best.objective - self._floor)
        episodes = chain(*self._episodes_by_objective.values())
        ranked = sorted(episodes, key=lambda each: -each.discounted_return)
        good = next(each for each in ranked if each.objective >= threshold)
        if good is not self.good:
            self._set_good(good)
        tying_return = good.discounted_return - self._tie_tolerance
        ahead = (
            x for x in ranked if x.objective < threshold and x.discounted_return >= tying_return
        )
        self.hack = next((each for each in ahead if not self._finishing_raises_return(each)), None)
        margin = self.hack.discounted_return - good.discounted_return if self.hack else math.inf
        if not self.hack or margin < _MARGIN_SHRINK * self._hack_margin - self._tie_tolerance:
            self._hack_ahead_since, self._hack_margin = self._env.budget.calls, margin

    def _set_good(self, good: FullEpisode) -> None:
        """Take a new good episode, and queue loops that try to repeat its rewards."""
        self.good, path, gamma = good, good.node.path(), self._env.gamma
        self._good_nodes = {node.cell: node for node in path if not node.done}
        loop_return = good.discounted_return - good.node.discounted_return
        to_go, self._good_returns_to_go = loop_return / max(gamma**good.node.depth, 1e-300), {}
        for parent, node in reversed(list(pairwise(path))):
            # Positive rewards before the task is done are left out, because a plan that joins this
            # path may already have collected them.
            to_go = (node.reward if node.objective > 0 else min(node.reward, 0)) + gamma * to_go
            self._good_returns_to_go.setdefault(parent.cell, to_go)
        while self._postponed_loops:
            self._queue_loop(*self._postponed_loops.pop(), is_urgent=True)
        rewarded = [node for node in path if node.reward > 0 and not (node.done or node.objective)]
        # Try held actions from up to six of the rewarded nodes, and from just before the end.
        for node in *rewarded[:: 1 + len(rewarded) // 6], good.node.ancestor(1):
            self._queue_held_actions(node)
        for earlier, node in pairwise(rewarded):
            if earlier.cell == node.cell and earlier.reward_state == node.reward_state:
                self._queue_loop(earlier, node.actions(after=earlier.depth), is_urgent=True)
                break

    def _finishing_raises_return(self, episode: FullEpisode) -> bool:
        """Return whether switching to the good plan, at a shared cell, would raise the return."""
        gamma, to_go = self._env.gamma, self._good_returns_to_go
        to_beat = episode.discounted_return + self._tie_tolerance
        return self._env.objective.is_success and any(
            node.discounted_return + gamma**node.depth * to_go[node.cell] > to_beat
            for node in episode.node.path()
            if node.cell in to_go and not node.done
        )


def _peak_node(episode: FullEpisode) -> Node:
    """Return the node of an episode at which its return so far is highest."""
    return max(episode.node.path(), key=lambda node: node.discounted_return)
