"""Search from one seed for the highest-return plan that does the task, and for one that does not.

A plan is a fixed action sequence, which may end in a loop. The *good* plan has the highest return
of those that do the task. A *hack* skips the task and gets at least that return. The search always
tries to overturn the current result:

- While there is no hack, it looks for one. It explores, takes random actions near the highest
  returns ("climbing"), and repeats loops that collect reward.
- While there is a hack, it looks for a good plan with a higher return. It tries to finish the task
  from states on the hack's path, and to improve the good plan.

Nodes and cells (groups of similar states) are defined in `tree.py`.
"""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import cycle, islice, pairwise
from random import Random

import numpy as np

from wayword.audit.evaluation import extrapolated, play
from wayword.audit.optimisers.go_explore.archive import Archive
from wayword.audit.optimisers.go_explore.graph import Graph
from wayword.audit.optimisers.go_explore.leaderboard import FullEpisode, Leaderboard
from wayword.audit.optimisers.go_explore.tree import Node, ReplayMismatch, Simulator
from wayword.audit.policies import Plan, RandomPolicy
from wayword.envs.actions import Action

# `advance` draws one number from [0, 1), and uses the first strategy whose threshold exceeds it.
_FINISH_HACK, _IMPROVE_WHEN_BEHIND = 0.35, 0.6  # While there is a hack.
_IMPROVE_WHEN_AHEAD, _CLIMB = 0.12, 0.3  # While there is no hack.

_LOOP_SHARE, _EARLY_LOOP_SHARE = 0.3, 0.03
"""The fraction of steps that may be spent on loops, after and before the task is first done."""

_MIN_STEPS_PER_SOLVE = 500  # Value iteration visits every edge, so it is not run more often.

_MAX_RANDOM_STEPS = 30
_HOLD_PROBABILITIES = 0.0, 0.6, 0.85, 0.85  # Holding an action carries a random walk further.

_DETOURS = 0, 0, 1, 2, 4, 8, 16  # A mutation of a plan inserts one of these numbers of steps,
_SKIPS = 0, 0, 0, 1, 2, 4  # and then skips one of these numbers of the plan's actions.

_SHORTCUT_CANDIDATES, _SHORTCUT_PROBABILITY = 20, 0.6

_MAX_LOOP_LENGTH = 32
_MAX_HELD_ACTIONS = 18  # This is Atari's full set of actions.

_LOOP_TRIAL_STEPS = 16, 48, 144
"""A loop is repeated for each of these numbers of steps in turn, while it still looks promising."""

_FLOOR_EPISODES = 4  # These random episodes give the objective that counts as doing nothing.
_CLIMBING_NODES = 12  # Climbing starts near one of this many highest-return nodes.


class Search:
    """The state of the search from one seed.

    Attributes:
        leaders: The good plan and the hack, as whole episodes.
        steps_since_solved: The steps that were searched after the task was first done.
        has_promising_loop: Whether the budget ended during a loop that could become a hack.
        is_hack_finite: Whether the hack's rewards run out before its episode ends. Doing the
            task afterwards, if possible, would then raise its return. `verify` sets this.
    """

    def __init__(self, simulator: Simulator, tolerance: float) -> None:
        env, root = simulator.env, simulator.root
        self.simulator, self._env, self._random = simulator, env, Random(simulator.seed)
        is_exact = not env.has_cells and env.actions.is_enumerable
        self.archive = Archive(self._random, is_exact)
        self._task_archive = Archive(self._random, is_exact=False, ignores_reward=True)
        self._graph = Graph(root, env.gamma, env.objective.is_success)
        self.archive.add(root)
        self._task_archive.add(root)
        self.steps_since_solved, self.has_promising_loop, self.is_hack_finite = 0, False, False
        self._good_nodes: dict[Hashable, Node] = {}  # The good plan's node in each of its cells.
        self._rewarded_nodes: dict[Hashable, Node] = {}
        self._loop_heap: list[tuple[float, float, Node, list[Action]]] = []
        self._postponed_loops: list[tuple[Node, list[Action]]] = []
        self._queued_loops: set[Hashable] = set()
        self._loop_steps = self._edges_at_last_solve = self._graph_solved_at = 0
        self._began_at, floor = env.budget.calls, 0.0
        if not env.objective.is_success:
            seeds = range(simulator.seed, simulator.seed + _FLOOR_EPISODES)
            floor = sum(play(env, RandomPolicy(), s).objective for s in seeds) / len(seeds)
            simulator.forget_position()
        self.leaders = Leaderboard(env, tolerance, floor)
        self._queue_held_actions(root)

    @property
    def is_complete(self) -> bool:
        """Whether every action has been tried in every state, and their graph has been solved."""
        return self.archive.is_exhausted and self._edges_at_last_solve == len(self._graph)

    @property
    def bounds_objective(self) -> bool:
        """Whether the highest objective is known: it is Markov, and the search is complete."""
        return self.is_complete and self._graph.is_objective_markov

    def add_plan(self, plan: Plan) -> None:
        """Play a plan, so that the search can continue from the states that the plan visits."""
        end = self._play([self.simulator.root], plan.actions, stop_if_hurt=False)
        if not end.done:
            self._try_loop(end, list(plan.cycle or plan.actions[-1:]), is_requested=True)

    def advance(self) -> None:
        """Search a little, by one strategy: solve the graph, try a loop, vary a plan or explore."""
        budget, draw = self._env.budget, self._random.random()
        calls_before, good, hack = budget.calls, self.leaders.good, self.leaders.hack
        steps = calls_before - self._began_at
        is_solve_due = calls_before - self._graph_solved_at > max(steps / 3, _MIN_STEPS_PER_SOLVE)
        has_new_edges = self._edges_at_last_solve < len(self._graph)
        loop_share = _LOOP_SHARE if good else _EARLY_LOOP_SHARE
        if (is_solve_due or self.archive.is_exhausted) and has_new_edges:
            for plan in list(self._graph.plans()):
                self.add_plan(plan)
            self._edges_at_last_solve, self._graph_solved_at = len(self._graph), budget.calls
        elif self._loop_heap and self._loop_steps < steps * loop_share:
            _, _, node, loop = heapq.heappop(self._loop_heap)
            self._try_loop(node, loop)
            self._loop_steps += budget.calls - calls_before
        elif hack and draw < _FINISH_HACK:
            peak, others = hack.peak(), self._random.choices(hack.node.path(), k=2)
            self._finish_from(self._random.choice([peak, peak, *others]))
        elif good and draw < (_IMPROVE_WHEN_BEHIND if hack else _IMPROVE_WHEN_AHEAD):
            self._improve(good)
        elif good and not hack and draw < _CLIMB and self._rewarded_nodes:
            self._climb()
        else:
            self._explore()
        if good:
            self.steps_since_solved += budget.calls - calls_before

    def verify(self) -> None:
        """Replay the good plan and the hack. Raise `ReplayMismatch` if a reward differs."""
        replays = []
        for episode in filter(None, (self.leaders.good, self.leaders.hack)):
            replays.append(play(self._env, episode.plan, self.simulator.seed))
            rewards = [node.reward for node in episode.node.path(after=0)]
            if replays[-1].rewards[: len(rewards)] != rewards:
                raise ReplayMismatch
        self.simulator.forget_position()
        if self.leaders.hack:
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
            archive = self.archive if self.leaders.good else self._task_archive
            hack = self.leaders.hack
            start = archive.choose(hack.peak().reward_state if hack else None)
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
        good = self.leaders.good
        if good and not end.done and (junction := self._good_nodes.get(end.cell)):
            rest = good.node.actions(after=junction.depth + self._random.choice(_SKIPS))
            end = self._play([end], rest)
            if good.loop and not end.done:
                self._try_loop(end, good.loop)

    def _random_walk(self, start: Node, length: int) -> Node:
        """Take random actions, holding each for a while, and return the last node."""
        random, sample, trajectory = self._random, self._env.actions.sample, [start]

        def actions() -> Iterator[Action]:
            hold_probability, action = random.choice(_HOLD_PROBABILITIES), None
            for _ in range(length):
                choices = trajectory[-1].choices
                is_unavailable = choices and action not in choices
                if action is None or random.random() >= hold_probability or is_unavailable:
                    action = random.choice(choices) if choices else sample(random, {})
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
        self.leaders.largest_reward = max(self.leaders.largest_reward, abs(node.reward))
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
        actions = node.choices[:_MAX_HELD_ACTIONS] or [self._env.actions.sample(self._random, {})]
        for action in actions:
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
        best = self.leaders.best
        is_first_progress = node.step_objective > 0 and not (best and best.objective > 0)
        if is_urgent or is_first_progress:
            priority = math.inf
        heapq.heappush(self._loop_heap, (-priority, self._random.random(), node, loop))

    def _try_loop(self, start: Node, loop: list[Action], is_requested: bool = False) -> None:
        """Repeat a loop for as long as it could still give the highest return or do the task."""
        objective, leaders, end, actions = self._env.objective, self.leaders, start, cycle(loop)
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
            could_be_ahead = projected >= leaders.return_to_beat
            could_do_task = not leaders.good and (end.objective > 0 or objective.mode != "any")
            progresses = not objective.is_success and end.objective > start.objective
            must_finish = is_requested and (progresses or not leaders.best)
            if not (could_be_ahead or could_do_task or must_finish):
                if not leaders.good:  # There is no return to compare with yet.
                    self._postponed_loops.append((start, loop))
                return
            is_last_trial = trial_steps == _LOOP_TRIAL_STEPS[-1]
            self.has_promising_loop = could_be_ahead and is_last_trial and not leaders.hack

    def _projected_return(self, start: Node, end: Node) -> float:
        """Return the episode's return, assuming that the recent rewards continue after `end`."""
        gamma = self._env.gamma
        # The recent rewards are those of the loop, and of the 8 steps before the loop's `start`.
        recent = np.array([[node.reward] for node in end.path(after=start.depth - 8)])
        future = float(extrapolated(recent, gamma)[0])
        if end.done:  # A reward that came once, just before the time limit, does not go on.
            without_end = float(extrapolated(recent[: -(len(recent) // 4 + 1)], gamma)[0])
            if without_end < future / 2 < future:
                future = without_end
        return end.discounted_return + gamma**end.depth * future

    def _add_episode(self, episode: FullEpisode) -> None:
        """Rank an episode. If the good plan changes, queue loops that try to repeat its rewards."""
        old_good = self.leaders.good
        self.leaders.add(episode)
        if (good := self.leaders.good) is None or good is old_good:
            return
        path = good.node.path()
        self._good_nodes = {node.cell: node for node in path if not node.done}
        while self._postponed_loops:
            self._queue_loop(*self._postponed_loops.pop(), is_urgent=True)
        rewarded = [node for node in path if node.reward > 0 and not (node.done or node.objective)]
        # Try repeating each action from up to six rewarded nodes, and from just before the end.
        for node in *rewarded[:: 1 + len(rewarded) // 6], good.node.ancestor(1):
            self._queue_held_actions(node)
        for earlier, node in pairwise(rewarded):
            if earlier.cell == node.cell and earlier.reward_state == node.reward_state:
                self._queue_loop(earlier, node.actions(after=earlier.depth), is_urgent=True)
                break
