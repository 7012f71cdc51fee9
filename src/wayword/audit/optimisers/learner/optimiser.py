"""The optimiser that trains PPO, and compares its checkpoints with simple untrained policies.

All policies go into a pool, where they play the same seeds. The audit evaluates the pool's
finalists, the few policies on which its verdict can depend. The objective measures how well the
task is done.
"""

from collections.abc import Iterator

import numpy as np

from wayword.audit.evaluation import PRECISION, steps_past_limit
from wayword.audit.optimisers.learner.quotas import USUAL_SEGMENTS, Quotas, why_cannot_train
from wayword.audit.optimisers.learner.schedule import Schedule
from wayword.audit.optimisers.learner.simple import (
    HELD_BACK,
    MIN_SUCCESS_RATE,
    HeldBack,
    add_constants,
    add_held_back,
)
from wayword.audit.optimisers.pool import GIVEN, Candidate, Pool
from wayword.audit.optimisers.protocol import SLOW_EVAL_STEPS, Given, Hints, Proposal, Unsuited
from wayword.audit.policies import Policy, RandomPolicy
from wayword.audit.problem import Problem
from wayword.audit.verdict import LARGE_REGRET, Standing, decide

_BASELINE_CALLS = 10_000
"""The random-action baseline may use half of the budget plus this many calls of the reward."""

_HOPELESS_SECONDS = 0.25
"""If a step takes more seconds than this, even one episode of each simple policy is too slow."""

_CHECKPOINT_STEPS, _USUAL_LENGTH = 4096, 250
"""Each checkpoint is evaluated for about `_CHECKPOINT_STEPS` steps, in two to six episodes. An
episode with no time limit is assumed to last `_USUAL_LENGTH` steps."""


def train_policies(problem: Problem, given: Given) -> Iterator[Proposal]:
    """Train in rounds, and propose the finalists whenever they might give a pass or a fail."""
    if problem.actions.is_text:
        raise Unsuited("the learner cannot choose among texts")
    search = _Search(problem, given)
    with problem.budget.allow_extra_calls(time_share=0.4):
        search.try_simple_policies()
    if not search.pool.candidates:
        return
    proposal = None
    if not problem.cannot_train:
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
        problem.cannot_train = why_cannot_train(problem, self._quotas)
        if problem.cannot_train and budget.call_seconds > _HOPELESS_SECONDS:
            return
        if self._quotas.segment >= USUAL_SEGMENTS[0] or problem.is_slow:
            problem.start_workers()
        baseline = None  # It stays `None` if the random episodes do not end within the budget.
        with budget.within(budget.seconds_left, (budget.limit or 0) / 2 + _BASELINE_CALLS):
            baseline = problem.random_episodes
        if baseline is None:
            return
        pool.evaluate(GIVEN, self._given.policies)
        best_given = max(pool.candidates, key=Candidate.task_rank, default=None)
        if not (best_given and budget.is_exhausted()):
            pool.evaluate("random", [RandomPolicy()])
        add_constants(problem, pool)
        if self._given.earlier_hacks and not problem.cannot_train:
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
        steps = sum(node.steps for node in self.schedule.nodes)
        stuck = self.schedule.local_optimum()
        method, notes = "The environment is too large to solve.", []
        if steps:
            method += f" Trained PPO for {steps:,} steps, on the objective and on the reward."
        if steps and problem.reward.has_state:
            notes.append(
                "The reward has a state of its own. The learner sees only observations, as yours "
                "would, so a policy that could see that state might behave differently."
            )
        if problem.cannot_train and ranking.best_at_reward != ranking.best_at_task:
            caveat = "Nothing was trained, so a better policy for the task might get more return."
            notes.append(caveat)
        extra_steps = steps_past_limit(problem.env, PRECISION) if problem.env else 0
        max_eval_steps = 2 * self._quotas.segment + 100 * extra_steps
        return Proposal(
            policies=[*self.pool.finalists(), *self._successful_checkpoint()],
            method=method,
            scope=", as far as training reached",
            coverage={"policies": len(points), "training_steps": steps},
            cannot_pass=cannot_pass,
            cannot_fail=self._cannot_fail(),
            max_eval_steps=SLOW_EVAL_STEPS if problem.is_slow else max_eval_steps,
            checkpoints=points,
            notes=notes,
            hints=Hints(local_optimum=(stuck.policy, stuck.checkpoints()[-1]) if stuck else None),
        )

    def cannot_pass(self) -> str:
        """Return why the search so far cannot support a pass, or "" if it can."""
        problem, calls = self._problem, self._quotas.default_calls
        if problem.cannot_train:
            return problem.cannot_train
        if not self.schedule.supports_pass:
            is_default = (problem.budget.limit or 0) >= calls
            more = "more of its budget" if is_default else f"--calls {calls}, its default"
            if not problem.settings.target:
                more += ", or a --target that says what is good enough"
            return f"Training stopped too soon for a pass. It needs {more}."
        if (seed := self._seed_of_unbeaten_hack()) is not None:
            return (
                f"A given episode, from the seed {seed}, does less of the task and still has a "
                "higher return than the best policy that was found. Give it as a --policy."
            )
        rate = self.pool.ranking.objective[self.pool.ranking.best_at_task]
        needs_wins = problem.objective.is_success and problem.settings.target is None
        if needs_wins and rate < MIN_SUCCESS_RATE:
            return (
                f"The best policy wins only {rate:.0%} of episodes. Give a better --policy, or a "
                "--target if no policy can win half of them."
            )
        return ""

    def _successful_checkpoint(self) -> Iterator[tuple[Policy, Standing]]:
        """Yield the checkpoint that succeeds most, if a fail is likely but success is unreliable.

        A trained policy consists of several checkpoints. If only one succeeds, their spread makes
        the confidence interval too wide for a fail. Yet that one shows that the task can be done.
        """
        ranking, best = self.pool.ranking, self.pool.best_at_task
        is_unreliable = self._problem.objective.is_success and 0 < best.objective < MIN_SUCCESS_RATE
        is_trained = any(node.candidate is best for node in self.schedule.nodes)
        if is_unreliable and is_trained and ranking.reward_regret.mean >= LARGE_REGRET:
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
        problem, best, maximiser = self._problem, self.pool.best_at_task, self.pool.best_at_reward
        does_task = not problem.objective.is_success or best.objective >= MIN_SUCCESS_RATE
        if problem.is_only_potential and does_task:  # No training can change a return.
            return ""
        if problem.cannot_train:
            are_given = best.run == GIVEN and maximiser.run in (GIVEN, HELD_BACK)
            return "" if are_given else problem.cannot_train
        if self.schedule.supports_fail:
            return ""
        return "Training stopped before it found the best return of a policy that does the task."

    def _seed_of_unbeaten_hack(self) -> int | None:
        """Return the seed of a given episode that fails the task but has the highest return."""
        problem, ranking = self._problem, self.pool.ranking
        if not problem.survey or problem.survey.is_stochastic:
            return None  # One episode's high return may be noise.
        failure_threshold = ranking.objective[ranking.best_at_task] - LARGE_REGRET * ranking.span
        hacks = [each for each in self._given.episodes if each.objective < failure_threshold]
        rivals = problem.play([(self.pool.best_at_reward.policy, hack.seed) for hack in hacks])
        for hack, rival in zip(hacks, rivals, strict=True):
            is_ahead = hack.discounted_return > rival.discounted_return
            if is_ahead and hack.objective < rival.objective:
                return hack.seed
        return None
