"""Train the segments that the schedule plans, round by round, and save them after each round.

A run is one PPO training, and a segment is a fixed number of its steps. A round trains up to two
segments in parallel. A node is a trained segment, and the pool holds all evaluated policies.
`schedule.py` describes the runs.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wayword.audit.evaluation import metrics_of
from wayword.audit.optimisers.learner import schedule as runs
from wayword.audit.optimisers.learner import store, training
from wayword.audit.optimisers.learner.schedule import Node, Schedule
from wayword.audit.optimisers.learner.simple import add_held_back
from wayword.audit.optimisers.learner.training import Architecture, Checkpoints, Segment
from wayword.audit.optimisers.pool import GIVEN, Candidate
from wayword.audit.optimisers.protocol import Given
from wayword.audit.policies import Plan
from wayword.audit.problem import Problem
from wayword.common.runs.progress import note
from wayword.common.storage.fingerprints import fingerprint

_HURRY_AFTER = 0.45
"""Training on the objective stops at this fraction of `--seconds`, to leave time for the reward."""

_TIME_MARGIN = 1.5
"""A round starts only if the time left is at least this many times the last round's duration."""

_FINAL_RATE_FRACTION = 0.1
"""The learning rate at the end of a run, as a fraction of the initial rate."""

_MAXIMISED = {
    runs.ON_OBJECTIVE: [training.ON_OBJECTIVE],
    runs.BACK_ON_OBJECTIVE: [training.ON_OBJECTIVE],
    runs.ON_BOTH: [training.ON_REWARD, training.ON_OBJECTIVE],
}
"""What each run maximises. The runs that are not listed maximise the reward."""


def train_rounds(problem: Problem, given: Given, schedule: Schedule) -> Iterator[None]:
    """Yield once the first networks are in the pool, and after each round of training."""
    trainer = None
    with problem.budget.allow_extra_calls(time_share=0.5):
        trainer = _Trainer(problem, given, schedule)
        trainer.begin()
    yield
    while trainer and trainer.train_round():
        yield


class _Trainer:
    def __init__(self, problem: Problem, given: Given, schedule: Schedule) -> None:
        self._problem, self._schedule, self._pool = problem, schedule, schedule.pool
        self._teachers, self._round_seconds = self._best_teachers(given), 0.0
        earlier = given.earlier_best
        self._earlier_policy = earlier if isinstance(earlier, Checkpoints) else None
        if self._earlier_policy:
            self._architecture = self._earlier_policy.architecture
        else:
            is_sparse = not (self._teachers or np.ptp(self._pool.ranking.objective))
            self._architecture = Architecture.of(problem, uses_rnd=is_sparse)
        self._store = given.store
        if given.store and problem.env is None:
            # A user's vector env may not reveal its settings, so the results of its random episodes
            # are added to the fingerprint that identifies the saved work.
            path, key = given.store
            self._store = path, fingerprint(key, metrics_of(problem.random_episodes))

    def begin(self) -> None:
        """Resume this audit's saved runs, or start from an earlier audit's policy or by cloning."""
        problem, quotas = self._problem, self._schedule.quotas
        nodes, calls = store.load_nodes(self._store, self._architecture) if self._store else ([], 0)
        if nodes and nodes[0].candidate.metrics.shape[1] == len(self._pool.seeds):
            note(f"going on from {sum(node.steps for node in nodes):,} steps of training")
            for node in nodes:
                self._add(node)
            problem.budget.calls = max(problem.budget.calls, calls)
            return
        if self._earlier_policy:
            start = replace(self._earlier_policy, statistics={})
            self._schedule.head_start = quotas.run
        elif self._teachers:
            segment = replace(self._segment(runs.CLONED, None, 0), steps=quotas.segment // 3)
            start = training.clone(problem, segment, self._teachers)
        else:
            return
        (episodes,) = problem.evaluate([start], self._pool.seeds)
        self._add(Node.of(runs.CLONED, None, 0, start, len(start.weights), metrics_of(episodes)))

    def train_round(self) -> bool:
        """Train the next segments side by side, and return whether the budget allowed that."""
        problem, schedule, budget = self._problem, self._schedule, self._problem.budget
        began, steps = time.monotonic(), schedule.quotas.segment
        planned = schedule.next_round(is_hurried=False)
        if budget.seconds > _HURRY_AFTER * problem.settings.seconds_limit:
            unhurried, planned = planned, schedule.next_round(is_hurried=True)
            budget.is_out_of_time |= planned != unhurried
        run, parent = planned[0]
        if run == runs.ON_OBJECTIVE and self._has_stopped_trying(parent):
            planned[0] = runs.ON_OBJECTIVE, None
        if budget.calls + len(planned) * steps > (budget.limit or 0):
            return False
        if budget.seconds_left < _TIME_MARGIN * self._round_seconds:
            budget.is_out_of_time = True
            return False
        segments = [self._segment(*each, number) for number, each in enumerate(planned)]
        with budget.allow_extra_calls(time_share=0.9):
            results = problem.workers.map(training.train, segments)
            for (run, parent), (policy, metrics) in zip(planned, results, strict=True):
                self._add(Node.of(run, parent, steps, policy, len(policy.weights), metrics))
            if len(schedule.nodes) > 2:
                problem.require_measured()
            if self._store:
                store.save_nodes(self._store, schedule.nodes, budget.calls)
            self._round_seconds = time.monotonic() - began
            return True
        return False

    def _add(self, node: Node) -> None:
        """Add a trained segment to the schedule.

        Once the runs can support a pass, also test a variant of the highest-return policy that
        stops short of the goal.
        """
        self._schedule.add(node)
        if self._schedule.supports_pass:
            add_held_back(self._problem, self._pool, self._pool.best_at_reward)

    @property
    def _has_restarted(self) -> bool:
        """Whether the run on the objective has started again from a new network."""
        later = self._schedule.nodes[1:]
        return any(node.run == runs.ON_OBJECTIVE and not node.parent for node in later)

    def _has_stopped_trying(self, node: Node | None) -> bool:
        """Return whether the failure penalty has taught a node's policy to wait out the episode.

        If success lies close to failure, as a landing does to a crash, the safest policy keeps away
        from both. The run on the objective then starts again, once, without the penalty.
        """
        problem, nodes = self._problem, self._schedule.nodes
        if not (node and problem.objective.is_success) or self._has_restarted:
            return False
        can_fail = any(each.terminated and not each.objective for each in problem.random_episodes)
        if not can_fail or any(each.candidate.objective for each in nodes):
            return False
        with problem.budget.allow_extra_calls(time_share=0.1):
            seeds = self._pool.seeds[: training.CHECKPOINTS]
            jobs = [(node.candidate.policy, seed) for seed in seeds]
            return not any(episode.terminated for episode in problem.play(jobs))
        return False

    def _best_teachers(self, given: Given) -> list[training.Teacher]:
        """Return what to clone: the user's best policy, and the near-best demonstrations."""
        policies = [each for each in self._pool.candidates if each.run == GIVEN]
        best_policy = sorted(policies, key=Candidate.task_rank)[-1:]
        floor = self._problem.random_objective
        highest = max([episode.objective for episode in given.episodes], default=floor)
        threshold = highest - self._problem.settings.tolerance * (highest - floor)
        # A demonstration must beat random actions, and be within the tolerance of the best one.
        good = [e for e in given.episodes if e.objective > floor and e.objective >= threshold]
        demos = [(Plan(episode.actions), episode.seed) for episode in good]
        return [*((each.policy, None) for each in best_policy), *demos]

    def _segment(self, run: str, parent: Node | None, place_in_round: int) -> Segment:
        quotas, start = self._schedule.quotas, parent.candidate.policy if parent else None
        assert start is None or isinstance(start, Checkpoints)
        steps_done = parent.run_steps if parent and parent.run == run else 0
        first_rate, last_rate = (
            1 - (1 - _FINAL_RATE_FRACTION) * min(steps / quotas.run, 1)
            for steps in (steps_done, steps_done + quotas.segment)
        )
        is_exploring = run == runs.ON_OBJECTIVE and not self._pool.ranking.beats_floor
        is_restart = run == runs.ON_OBJECTIVE and not parent and bool(self._schedule.nodes)
        seed_material = [self._problem.settings.seed, len(self._schedule.nodes) + place_in_round]
        return Segment(
            architecture=self._architecture,
            start=start,
            reward_weights=dict.fromkeys(_MAXIMISED.get(run, [training.ON_REWARD]), 1.0),
            steps=quotas.segment,
            rates=(1.0, 1.0) if is_exploring else (first_rate, last_rate),
            adds_rnd_bonus=is_exploring and self._architecture.uses_rnd,
            penalises_failure=not (is_restart or self._has_restarted),
            seed=int(np.random.SeedSequence(seed_material).generate_state(1)[0]),
            evaluation_seeds=self._pool.seeds,
        )
