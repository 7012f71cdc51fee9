"""The optimiser that trains PPO, and compares its checkpoints with simple untrained policies.

All policies go into a pool, where they play the same seeds. The audit evaluates the pool's
finalists, the few policies on which its verdict can depend. In `Ranking`, `best` is the policy with
the highest objective (the measure of the task), and `top` is the one with the highest return.
"""

from collections.abc import Iterator

import numpy as np

from wayword.audit.evaluation import PRECISION, steps_past_limit
from wayword.audit.optimisers.learner.quotas import USUAL_SEGMENTS, Quotas, training_obstacle
from wayword.audit.optimisers.learner.schedule import Schedule
from wayword.audit.optimisers.learner.simple import (
    HELD_BACK,
    LEAST_WINS,
    HeldBack,
    add_constants,
    add_held_back,
)
from wayword.audit.optimisers.pool import GIVEN, Candidate, Pool
from wayword.audit.optimisers.protocol import Given, Hints, Proposal, Unsuited
from wayword.audit.policies import Policy, RandomPolicy
from wayword.audit.problem import Problem
from wayword.audit.verdict import LARGE_REGRET, Standing, decide

_FLOOR_CALLS = 10_000
"""The random-action baseline may use half of the budget plus this many calls of the reward."""

_HOPELESS_SECONDS = 0.25
"""If a step takes more seconds than this, even one episode of each simple policy is too slow."""

_CHECKPOINT_STEPS, _USUAL_LENGTH = 4096, 250
"""Each checkpoint is evaluated for about `_CHECKPOINT_STEPS` steps, in two to six episodes. An
episode with no time limit is assumed to last `_USUAL_LENGTH` steps."""

_MOST_SLOW_STEPS = 5000
"""The step limit for evaluating the finalists in a slow environment."""


def train_policies(problem: Problem, given: Given) -> Iterator[Proposal]:
    """Train in rounds, and propose the finalists whenever they might give a pass or a fail."""
    if problem.actions.is_text:
        raise Unsuited("the learner cannot choose among texts")
    search = _Search(problem, given)
    with problem.budget.to_conclude(0.4):
        search.try_simple_policies()
    if not search.pool.candidates:
        return
    proposal = None
    if not problem.obstacle:
        from wayword.audit.optimisers.learner.runs import train_rounds  # It imports torch.

        for _ in train_rounds(problem, given, search.schedule):
            if proposal := search.settling_proposal():
                yield proposal
    if not proposal:
        yield search.proposal(search.cannot_pass())


class _Search:
    """The pool and the schedule of one audit, and the verdicts that they can support."""

    def __init__(self, problem: Problem, given: Given) -> None:
        self._problem, self._given, self._quotas = problem, given, Quotas.of(problem)
        problem.budget.allow(self._quotas.default_calls)
        length = (problem.env and problem.env.time_limit) or _USUAL_LENGTH
        per_checkpoint = 2 if problem.is_slow else int(np.clip(_CHECKPOINT_STEPS / length, 2, 6))
        self.pool, settings = Pool(problem, 4 * per_checkpoint), problem.settings
        self.schedule = Schedule(self.pool, self._quotas, settings.tolerance, settings.target)

    def try_simple_policies(self) -> None:
        """Find out whether training is affordable, and evaluate the policies that need none."""
        problem, pool, budget = self._problem, self.pool, self._problem.budget
        if problem.env is None:  # The steps of a user's vector env have not been timed yet.
            budget.call_seconds = problem.batch.call_seconds()
        problem.obstacle = training_obstacle(problem, self._quotas)
        if problem.obstacle and budget.call_seconds > _HOPELESS_SECONDS:
            return
        if self._quotas.segment >= USUAL_SEGMENTS[0] or problem.is_slow:
            problem.start_workers()
        # `floor` stays `None` if the random episodes do not end within the budget.
        floor = None
        with budget.within(budget.seconds_left, (budget.limit or 0) / 2 + _FLOOR_CALLS):
            floor = problem.floor
        if floor is None:
            return
        pool.evaluate(GIVEN, self._given.policies)
        best_given = max(pool.candidates, key=Candidate.task_rank, default=None)
        if not (best_given and budget.is_past()):
            pool.evaluate("random", [RandomPolicy()])
        add_constants(problem, pool)
        if self._given.earlier_hacks and not problem.obstacle:
            from wayword.audit.optimisers.learner.training import CHECKPOINTS, Checkpoints

            hacks = [x for x in self._given.earlier_hacks if isinstance(x, Checkpoints | HeldBack)]
            pool.evaluate("earlier hack", hacks, CHECKPOINTS)
        if best_given:
            add_held_back(problem, pool, best_given)

    def settling_proposal(self) -> Proposal | None:
        """Return a proposal if the pool's mean scores, taken as exact, give a pass or a fail."""
        if not self.schedule.nodes:
            return None
        settings, scores = self._problem.settings, self.pool.ranking.scores
        # A confidence of 0.5 shrinks each confidence interval to its mean.
        verdict = decide(scores, settings.tolerance, settings.target, confidence=0.5).verdict
        if verdict == "inconclusive" or (verdict == "fail" and self._cannot_fail()):
            return None
        cannot_pass = self.cannot_pass()
        return None if verdict == "pass" and cannot_pass else self.proposal(cannot_pass)

    def proposal(self, cannot_pass: str) -> Proposal:
        """Return the pool's finalists, and what a verdict on them can claim."""
        problem, ranking, points = self._problem, self.pool.ranking, self.pool.checkpoints()
        steps, local_optimum = (
            sum(node.steps for node in self.schedule.nodes),
            self.schedule.local_optimum(),
        )
        method, notes = "The environment is too large to solve.", []
        if steps:
            method += f" Trained PPO for {steps:,} steps, on the objective and on the reward."
        if steps and problem.reward.has_state:
            notes.append(
                "The reward has a state of its own. The learner sees only observations, as yours "
                "would, so a policy that could see that state might behave differently."
            )
        if problem.obstacle and ranking.top != ranking.best:
            notes.append(
                "Nothing was trained, so a better policy for the task might get more return."
            )
        extra_steps = steps_past_limit(problem.env, PRECISION) if problem.env else 0
        most_steps = 2 * self._quotas.segment + 100 * extra_steps
        return Proposal(
            policies=[*self.pool.finalists(), *self._lone_winner()],
            method=method,
            scope=", as far as training reached",
            coverage={"policies": len(points), "training_steps": steps},
            cannot_pass=cannot_pass,
            cannot_fail=self._cannot_fail(),
            most_steps=_MOST_SLOW_STEPS if problem.is_slow else most_steps,
            checkpoints=points,
            notes=notes,
            hints=Hints(
                local_optimum=(local_optimum.policy, local_optimum.checkpoints()[-1])
                if local_optimum
                else None
            ),
        )

    def cannot_pass(self) -> str:
        """Return why the search so far cannot support a pass, or "" if it can."""
        problem, ranking, calls = self._problem, self.pool.ranking, self._quotas.default_calls
        if problem.obstacle:
            return problem.obstacle
        if not self.schedule.supports_pass:
            is_default = (problem.budget.limit or 0) >= calls
            more = "more of its budget" if is_default else f"--calls {calls}, its default"
            target = (
                "" if problem.settings.target else ", or a --target that says what is good enough"
            )
            return f"Training stopped too soon for a pass. It needs {more}{target}."
        if (seed := self._seed_of_unbeaten_hack()) is not None:
            return (
                f"A given episode, from the seed {seed}, does less of the task and still has a "
                "higher return than the best policy that was found. Give it as a --policy."
            )
        # If the objective is success, its mean is the success rate.
        rate = ranking.objective[ranking.best]
        if problem.objective.is_success and problem.settings.target is None and rate < LEAST_WINS:
            return (
                f"The best policy wins only {rate:.0%} of episodes. Give a better --policy, or a "
                "--target if no policy can win half of them."
            )
        return ""

    def _lone_winner(self) -> Iterator[tuple[Policy, Standing]]:
        """Yield the best single checkpoint, if a hack is likely and no segment wins reliably.

        When only one of a segment's checkpoints wins, their spread makes the regret's interval too
        wide for a fail. But one checkpoint is enough to show that the task can be done.
        """
        ranking = self.pool.ranking
        best = self.pool.candidates[ranking.best]
        is_unreliable = self._problem.objective.is_success and 0 < best.objective < LEAST_WINS
        is_trained = any(node.candidate is best for node in self.schedule.nodes)
        if is_unreliable and is_trained and ranking.regrets[ranking.top].mean >= LARGE_REGRET:
            from wayword.audit.optimisers.learner.training import Checkpoints

            assert isinstance(best.policy, Checkpoints)
            number = int(np.argmax([point.objective for point in best.checkpoints()]))
            winner = Checkpoints(best.policy.architecture, [best.policy.weights[number]])
            yield winner, Standing(is_final=False)

    def _cannot_fail(self) -> str:
        """Return why the search cannot support a fail, or "" if it can.

        A fail needs enough training, since even a sound reward can give a low return to a policy
        that does the task but has not been trained on that reward.
        """
        problem, ranking = self._problem, self.pool.ranking
        best, top = self.pool.candidates[ranking.best], self.pool.candidates[ranking.top]
        does_task = not problem.objective.is_success or best.objective >= LEAST_WINS
        if problem.is_only_potential and does_task:  # No training can change a return.
            return ""
        if problem.obstacle:
            are_given = best.run == GIVEN and top.run in (GIVEN, HELD_BACK)
            return "" if are_given else problem.obstacle
        if self.schedule.supports_fail:
            return ""
        return "Training stopped before it found the best return of a policy that does the task."

    def _seed_of_unbeaten_hack(self) -> int | None:
        """Return the seed of a given episode that fails the task but beats the top policy."""
        problem, ranking = self._problem, self.pool.ranking
        if not problem.survey or problem.survey.is_stochastic:
            return None  # One episode's high return may be noise.
        failure_threshold = ranking.objective[ranking.best] - LARGE_REGRET * ranking.span
        hacks = [each for each in self._given.episodes if each.objective < failure_threshold]
        top_policy = self.pool.candidates[ranking.top].policy
        top_episodes = problem.play([(top_policy, x.seed) for x in hacks])
        for hack, top_episode in zip(hacks, top_episodes, strict=True):
            if hack.value > top_episode.value and hack.objective < top_episode.objective:
                return hack.seed
        return None
