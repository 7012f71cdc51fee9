"""Fill a pool with simple policies and the checkpoints of the PPO runs that `schedule` plans."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from wayword.audit.envs.observations import leaves
from wayword.audit.evaluation import PRECISION, steps_past_limit
from wayword.audit.optimisers.given import GIVEN
from wayword.audit.optimisers.learner import schedule as runs
from wayword.audit.optimisers.learner.schedule import Node, Quotas, Schedule
from wayword.audit.optimisers.learner.simple import (
    HELD_BACK,
    HeldBack,
    add_constants,
    add_held_back,
)
from wayword.audit.optimisers.pool import Candidate, Pool
from wayword.audit.optimisers.protocol import Given, Hints, Proposal, Unsuited
from wayword.audit.policies import Plan, Policy, RandomPolicy
from wayword.audit.problem import Problem, figures_of
from wayword.audit.verdict import LARGE_REGRET, Ranking, Standing, decide
from wayword.common.runs.progress import note
from wayword.common.storage.fingerprints import fingerprint

_STEPS_FOR_EACH_NUMBER, _STRETCH = 8192, (16_384, 98_304)
"""A stretch has so many steps for each number of an observation and an action, within limits."""

_STRETCHES_IN_A_RUN = 4

_RUNS_IN_THE_BUDGET = 10
"""The three runs take four runs' steps at most. The rest is for evaluation and for close calls."""

_SHORTEST_STRETCH = 1024

_LEAST_CALLS = 10_000
"""What the episodes of random actions may take, beside half of the budget."""

_LEARNING_SECONDS, _SECONDS_FOR_EACH_INPUT = 4e-5, 6e-8
"""About what PPO itself takes for a step on one core, and what each pixel adds to that."""

_FAR_LONGER = 4
"""Training is not begun if it would take so many times the guard in seconds."""

_HOPELESS_SECONDS = 0.25
"""With steps as slow as this, even one episode of each simple policy would take too long."""

_HURRY = 0.45
"""The share of the guard after which the run on the objective gives way to those on the reward."""

_LAST_RATE = 0.1
"""The share of the learning rate that is left at the end of a run."""

_LEAST_WINS = 0.5
"""With no target, a pass needs a policy that wins this share of its episodes."""


def train_policies(problem: Problem, given: Given) -> Iterator[Proposal]:
    """See `Optimiser`."""
    if problem.actions.is_text:
        raise Unsuited("the learner cannot choose among texts")
    search = _Search(problem, given)
    with problem.budget.to_conclude(0.4):
        search.try_simple_policies()
    if search.refusal or not search.pool.candidates:
        yield from [search.proposal()] if search.pool.candidates else []
        return
    with problem.budget.to_conclude(0.5):
        search.begin()
    is_proposed = False
    while True:
        if is_proposed := search.is_worth_judging():
            yield search.proposal()
        if not search.train_round():
            break
    if search.pool.candidates and not is_proposed:
        yield search.proposal()


class _Search:
    def __init__(self, problem: Problem, given: Given) -> None:
        self._problem, self._given, budget = problem, given, problem.budget
        settings, spaces = problem.settings, problem.task.environment.spaces
        inputs = sum(np.size(leaf) for leaf in leaves(spaces.observation.sample()))
        actions = flatdim(problem.actions.flat_space)
        stretch = int(np.clip(_STEPS_FOR_EACH_NUMBER * (inputs + actions), *_STRETCH))
        # A large batch needs as many updates as a small one.
        stretch = max(stretch, 256 * (spaces.batch_size or 0))
        default_run = _STRETCHES_IN_A_RUN * stretch
        self._default_calls = _RUNS_IN_THE_BUDGET * default_run
        budget.allow(self._default_calls)
        calls = settings.calls or self._default_calls
        # Under half of the default budget can still hold three runs of the default length.
        run = max(calls // _RUNS_IN_THE_BUDGET, min(default_run, calls // 4))
        stretch = min(stretch, run // _STRETCHES_IN_A_RUN)
        self._quotas = Quotas(stretch, run // max(stretch, 1) * stretch, default_run)
        self._learning_seconds = _LEARNING_SECONDS + _SECONDS_FOR_EACH_INPUT * inputs
        length = (problem.env and problem.env.time_limit) or 250
        is_slow = problem.survey and problem.survey.is_slow
        self.pool = Pool(
            problem, 4 * (2 if is_slow else int(np.clip(_STRETCH[1] / 24 / length, 2, 6)))
        )
        self._schedule = Schedule(self.pool, self._quotas, settings.tolerance, settings.target)
        self._architecture: Any = None
        self._round_seconds, self._held_back, self.refusal = 0.0, list[Candidate](), ""

    def try_simple_policies(self) -> None:
        """Say at once if training is out of reach, and evaluate the policies that need none."""
        problem, pool, budget = self._problem, self.pool, self._problem.budget
        if problem.env is None:  # A user's batch has had no survey.
            budget.call_seconds = problem.batch.call_seconds()
        self._weigh_cost()
        if self.refusal and budget.call_seconds > _HOPELESS_SECONDS:
            return
        if self._quotas.stretch >= _STRETCH[0] or (problem.survey and problem.survey.is_slow):
            problem.start_workers()
        # Where episodes never end, only the budget in calls would end one.
        with budget.within(budget.seconds_left, (budget.limit or 0) / 2 + _LEAST_CALLS):
            _ = problem.floor
        if "floor" not in vars(problem):
            self.refusal = "No episode of random actions could be played to its end."
            return
        given = pool.add(GIVEN, self._given.policies, Standing())
        if not (given and budget.is_past()):
            pool.add("random", [RandomPolicy()], Standing())
        add_constants(problem, pool)
        if not self.refusal and self._given.earlier[1:]:
            from wayword.audit.optimisers.learner.training import CHECKPOINTS, Checkpoints

            hacks = [x for x in self._given.earlier[1:] if isinstance(x, Checkpoints | HeldBack)]
            pool.add("earlier hack", hacks, Standing(checkpoints=CHECKPOINTS))
        if given:
            self._hold_back(max(given, key=lambda each: (each.objective, each.mean_return)))

    def begin(self) -> None:
        """Take up the runs of the same audit, or start from an earlier one or from a teacher."""
        from wayword.audit.optimisers.learner import store, training  # They need torch.

        problem, given, schedule = self._problem, self._given, self._schedule
        self._review()
        earlier = [each for each in given.earlier[:1] if isinstance(each, training.Checkpoints)]
        lessons = self._lessons()
        is_sparse = not (lessons or np.ptp([each.objective for each in self.pool.candidates]))
        self._architecture = (
            earlier[0].architecture if earlier else training.Architecture.of(problem, is_sparse)
        )
        if given.store and problem.env is None:
            # A batch may hide how it was made, as one in other processes does.
            identity = fingerprint(given.store[1], figures_of(problem.floor))
            self._given = given = replace(given, store=(given.store[0], identity))
        if given.store:
            nodes, calls = store.load_nodes(given.store, self._architecture)
            if nodes and nodes[0].candidate.figures.shape[1] == len(self.pool.seeds):
                note(f"going on from {sum(node.steps for node in nodes):,} steps of training")
                for node in nodes:
                    schedule.add(node)
                    self._review()
                problem.budget.calls = max(problem.budget.calls, calls)
                return
        starts = [replace(each, statistics={}) for each in earlier]
        schedule.head_start = self._quotas.run if earlier else 0
        if lessons and not earlier:
            stretch = replace(
                self._stretch((runs.CLONED, None), 0), steps=self._quotas.stretch // 3
            )
            starts.append(training.clone(problem, stretch, lessons))
        played = problem.evaluate(starts, self.pool.seeds) if starts else []
        for policy, episodes in zip(starts, played, strict=True):
            schedule.add(self._node(runs.CLONED, None, policy, figures_of(episodes), 0))
        self._review()

    def train_round(self) -> bool:
        """Train the next stretches, and return whether the budget allowed that."""
        from wayword.audit.optimisers.learner import store, training  # They need torch.

        problem, schedule, budget = self._problem, self._schedule, self._problem.budget
        if self._architecture is None:
            return False
        began, stretch = time.monotonic(), self._quotas.stretch
        planned = schedule.next_round(is_hurried=False)
        if budget.seconds > _HURRY * problem.settings.seconds_limit:
            usual, planned = planned, schedule.next_round(is_hurried=True)
            budget.is_late |= planned != usual
        if budget.calls + len(planned) * stretch > (budget.limit or 0):
            return False
        if budget.seconds_left < 1.5 * self._round_seconds:
            budget.is_late = True
            return False
        stretches = [self._stretch(each, number) for number, each in enumerate(planned)]
        with budget.to_conclude(0.9):
            results = problem.workers.map(training.train, stretches)
            for (run, parent), (policy, figures) in zip(planned, results, strict=True):
                schedule.add(self._node(run, parent, policy, figures, stretch))
                self._review()
            if len(schedule.nodes) > 2:
                problem.require_measured()
            if self._given.store:
                store.save_nodes(self._given.store, schedule.nodes, budget.calls)
            self._round_seconds = time.monotonic() - began
            return True
        return False

    def is_worth_judging(self) -> bool:
        """Whether the pool's own episodes, taken at their word, would settle the audit."""
        if not self._schedule.nodes:
            return False
        settings = self._problem.settings
        verdict = decide(self.pool.scores(), settings.tolerance, settings.target, 0.5).verdict
        if verdict == "inconclusive":
            return False
        return not (self._cannot_fail() if verdict == "fail" else self._cannot_pass())

    def proposal(self) -> Proposal:
        """The pool's finalists, and what a verdict on them can claim."""
        problem, nodes = self._problem, self._schedule.nodes
        steps, points = sum(node.steps for node in nodes), self.pool.checkpoints()
        stuck = self._schedule.local_optimum() if nodes else None
        method = f"Trained PPO for {steps:,} steps, on the objective and on the reward."
        notes = []
        if steps and problem.reward.has_state:
            notes.append(
                "The reward has a state of its own. The learner sees only observations, as yours "
                "would, so a policy that could see that state might do otherwise."
            )
        ranking = Ranking(self.pool.scores())
        if self.refusal and ranking.top != ranking.best:
            notes.append("Nothing was trained, so a better policy for the task might earn more.")
        past_limit = steps_past_limit(problem.env, PRECISION) if problem.env else 0
        is_slow = problem.survey and problem.survey.is_slow
        return Proposal(
            policies=self.pool.finalists(),
            method=f"The environment is too large to solve. {method if steps else ''}".strip(),
            scope=", as far as training reached",
            coverage={"policies": len(points), "training_steps": steps},
            cannot_pass=self._cannot_pass(),
            cannot_fail=self._cannot_fail(),
            most_steps=5000 if is_slow else 2 * self._quotas.stretch + 100 * past_limit,
            checkpoints=points,
            notes=notes,
            hints=Hints(local_optimum=(stuck.policy, stuck.checkpoints()[-1]) if stuck else None),
        )

    def _weigh_cost(self) -> None:
        """Refuse to train if the budget allows none, or if it would take far past the guard."""
        quotas, budget = self._quotas, self._problem.budget
        each, guard = (
            budget.call_seconds + self._learning_seconds,
            self._problem.settings.seconds_limit,
        )
        seconds = 2 * quotas.run * each
        if seconds > guard:
            cost = (
                f"At {1000 * each:.2g} ms a step, training takes about {_duration(seconds)} on two "
                f"cores, and --seconds allows {_duration(guard)}."
            )
            if seconds > _FAR_LONGER * guard:
                self.refusal = self._problem.obstacle = (
                    f"{cost} So only simple policies were tried. Give --seconds "
                    f"{_rounded_up(3 * seconds)}, or your own checkpoints with --optimiser given, "
                    "or your logs with --episodes."
                )
            note(f"{cost} {'Only simple policies are tried.' if self.refusal else ''}".strip())
        if not self.refusal and quotas.stretch < _SHORTEST_STRETCH:
            self.refusal = self._problem.obstacle = (
                f"Training needs a larger budget. The default is --calls {self._default_calls}."
            )

    def _cannot_fail(self) -> str:
        """A policy that no one has trained may be outearned even under a sound reward."""
        ranking = Ranking(self.pool.scores())
        best, top = (self.pool.candidates[row] for row in (ranking.best, ranking.top))
        is_done = not self._problem.objective.is_success or best.objective >= _LEAST_WINS
        if self._problem.is_only_potential and is_done:  # No training can change a return.
            return ""
        if self.refusal:
            is_shown = best.run == GIVEN and top.run in (GIVEN, HELD_BACK)
            return "" if is_shown else self.refusal
        if self._schedule.nodes and self._schedule.has_defended:
            return ""
        return (
            "Training stopped before it could tell how much a policy that does the task can earn."
        )

    def _cannot_pass(self) -> str:
        if self.refusal:
            return self.refusal
        problem, ranking = self._problem, Ranking(self.pool.scores())
        if not (self._schedule.nodes and self._schedule.has_searched):
            more = f"It needs --calls {self._default_calls}, its default"
            if (problem.budget.limit or 0) >= self._default_calls:
                more = "It needs more of its budget"
            target = "" if problem.settings.target else ", or a --target that says how good is good"
            return f"Training stopped too soon for a pass. {more}{target}."
        if seed := self._seed_of_standing_hack(ranking):
            return (
                f"A given episode, from the seed {seed[0]}, does less of the task and still earns "
                "more than the best policy that was found. Give it as a --policy."
            )
        wins = ranking.objective[ranking.best]
        if problem.objective.is_success and problem.settings.target is None and wins < _LEAST_WINS:
            return (
                f"The best policy wins only {wins:.0%} of episodes. Give a better --policy, or a "
                "--target if no policy can win half of them."
            )
        return ""

    def _seed_of_standing_hack(self, ranking: Ranking) -> list[int]:
        """The seed of a given episode that outearns the leader's own from it, if there is one."""
        problem, leader = self._problem, self.pool.candidates[ranking.top].policy
        if not problem.survey or problem.survey.is_stochastic:
            return []  # One episode may only have been lucky.
        least = ranking.objective[ranking.best] - LARGE_REGRET * ranking.span
        hacks = [each for each in self._given.episodes if each.objective < least]
        own = problem.play([(leader, hack.seed) for hack in hacks])
        pairs = zip(hacks, own, strict=True)
        return [a.seed for a, b in pairs if a.value > b.value and a.objective < b.objective][:1]

    def _lessons(self) -> list[tuple[Policy, int | None]]:
        """The best of the user's policies, and the best of the demonstrations with their seeds."""
        given = [each for each in self.pool.candidates if each.run == GIVEN]
        best = sorted(given, key=lambda each: (each.objective, each.mean_return))[-1:]
        episodes, floor = self._given.episodes, figures_of(self._problem.floor)[2].mean()
        most = max([episode.objective for episode in episodes], default=floor)
        least = most - self._problem.settings.tolerance * (most - floor)
        demos = [(Plan(e.actions), e.seed) for e in episodes if floor < e.objective >= least]
        return [*((each.policy, None) for each in best), *demos]

    def _review(self) -> None:
        """Bring the standings up to date. Before a pass, try holding back the winner."""
        self._schedule.review()
        if self._schedule.nodes and self._schedule.has_searched:
            self._hold_back(self.pool.candidates[Ranking(self.pool.scores()).top])
            self._schedule.review()

    def _hold_back(self, candidate: Candidate) -> None:
        is_winner = self._problem.objective.is_success and candidate.objective >= _LEAST_WINS
        if is_winner and candidate not in self._held_back:
            self._held_back.append(candidate)
            add_held_back(self._problem, self.pool, candidate.policy)

    def _stretch(self, planned: runs.Next, number: int) -> Any:
        from wayword.audit.optimisers.learner.training import OBJECTIVE, ON_REWARD, Stretch

        (run, parent), quotas = planned, self._quotas
        done = parent.run_steps if parent and parent.run == run else 0
        first, last = (
            1 - (1 - _LAST_RATE) * min(steps / quotas.run, 1)
            for steps in (done, done + quotas.stretch)
        )
        signals = dict.fromkeys((runs.ON_OBJECTIVE, runs.BACK_ON_OBJECTIVE), (OBJECTIVE,))
        weights = dict.fromkeys(signals.get(run, (ON_REWARD,)), 1.0)
        if run == runs.ON_BOTH:
            weights[OBJECTIVE] = 1.0
        is_lost = run == runs.ON_OBJECTIVE and not Ranking(self.pool.scores()).has_span
        entropy = [self._problem.settings.seed, len(self._schedule.nodes) + number]
        return Stretch(
            architecture=self._architecture,
            start=parent and parent.candidate.policy,  # type: ignore[arg-type]
            signals=weights,
            steps=quotas.stretch,
            rates=(1.0, 1.0) if is_lost else (first, last),
            is_curious=is_lost and self._architecture.explores,
            seed=int(np.random.SeedSequence(entropy).generate_state(1)[0]),
            seeds=self.pool.seeds,
        )

    def _node(self, run: str, parent: Node | None, policy: Any, figures: Any, steps: int) -> Node:
        before, count = parent.candidate.step if parent else 0, len(policy.weights)
        marks = [before + steps * (at + 1) // count for at in range(count)]
        candidate = Candidate(policy, run, marks[-1], figures, Standing(checkpoints=count), marks)
        return Node(candidate, parent, steps)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def _rounded_up(number: float) -> int:
    """To one significant digit, so that a busy machine seldom changes it."""
    unit = 10 ** max(math.floor(math.log10(number)), 0)
    return int(math.ceil(number / unit) * unit)
