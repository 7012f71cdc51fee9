"""The main loop of an audit.

An *optimiser* searches for policies, and yields a *proposal*: the policies to compare. The loop
evaluates them on held-out seeds and decides the verdict. If the verdict is inconclusive, it asks
for another proposal. Finally it explains the verdict.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from wayword.audit.budget import Budget, TimeOverrun, deadline
from wayword.audit.evaluation import PRECISION, Episode, metrics_of, steps_past_limit
from wayword.audit.explain.causes import TermSums, term_sums
from wayword.audit.explain.comparison import Comparison
from wayword.audit.explain.findings import Explained, explain
from wayword.audit.explain.sentences import pass_claim, reason_sentence, zero_term_note
from wayword.audit.optimisers.pool import scores_of
from wayword.audit.optimisers.protocol import Given, Optimiser, Proposal, Unsuited
from wayword.audit.optimisers.registry import OPTIMISERS
from wayword.audit.problem import Problem
from wayword.audit.replay import play_demos
from wayword.audit.report.report import Report
from wayword.audit.verdict import Decision, Verdict, decide
from wayword.common.errors import InputError
from wayword.common.registry import Registry
from wayword.common.runs.progress import progress
from wayword.envs.demos import Demo

_GRACE_SECONDS = 2.0
"""A step that has not returned is interrupted this long after `--seconds` has passed."""

_QUIET_SECONDS = 5.0  # An audit shows its progress only once it has taken this long.

_FIRST_EPISODES, _MAX_EPISODES = 16, 8000
"""The evaluation starts with `_FIRST_EPISODES` episodes of each policy. It plays more until the
verdict is clear, up to about `_MAX_EPISODES`."""

_HOPELESS_EPISODES = 128
"""The evaluation gives up after this many episodes of each policy, if none has done the task."""

_LONG_BOOTSTRAP = 1000
"""To bootstrap its return, an episode is played on past the time limit. If that takes more steps
than this, the evaluation starts with half of `_FIRST_EPISODES`."""

_CONFIDENCE_TO_STOP = 0.99
"""The confidence needed to stop the evaluation early. It is high because the results are tested
repeatedly, which raises the risk of a false verdict."""


class Run:
    """One audit, which can report what it knows at any point.

    Args:
        needs_term_sums: Whether to compute `term_sums` even if the reward has no named terms.

    Attributes:
        explained: Each finding, with the episodes that show it.
        term_sums: The compared policies' sums of each reward term, or `None` after a pass.
    """

    def __init__(self, problem: Problem, needs_term_sums: bool) -> None:
        self.problem, self._needs_term_sums, self._optimiser = problem, needs_term_sums, ""
        self.verdict: Verdict = "inconclusive"
        self.proposal: Proposal | None = None
        self.comparison: Comparison | None = None
        self.explained: list[Explained] = []
        self.term_sums: TermSums | None = None
        self._decision: Decision | None = None
        self._reason, self._next_seed = "", problem.settings.first_fresh_seed
        self._fails_to_replay = False

    def execute(
        self, given: Given, demos: Sequence[Demo], faults: Sequence[Sequence[Demo]]
    ) -> None:
        """Evaluate proposals until the verdict is settled or the budget runs out.

        The search starts from the user's policies (`given`), their `demos`, and the episodes that
        failed an earlier audit (`faults`).
        """
        problem, budget = self.problem, self.problem.budget
        try:
            with deadline(problem.settings.seconds_limit + _GRACE_SECONDS), _progress_shown(budget):
                with budget.allow_extra_calls(time_share=0.5):
                    given = replace(given, episodes=play_demos(problem, demos, faults))
                for proposal in self._proposals(given):
                    self._decide(proposal)
                    if self.verdict != "inconclusive":
                        break
                self._explain()
        except TimeOverrun:
            if self.verdict == "inconclusive" or (self.verdict == "fail" and not self.explained):
                self.verdict, budget.is_out_of_time = "inconclusive", True
                self._reason = "A step of the environment or the reward did not return in time."
        finally:
            problem.workers.close()

    def report(self) -> Report:
        """Return the report of what is known so far."""
        problem, proposal = self.problem, self.proposal or Proposal([], "")
        settings, budget = problem.settings, problem.budget
        regret = self._decision.regret if self._decision else None
        sums = self.term_sums if problem.weights else None
        name = "success" if problem.objective.is_success else problem.objective.name
        policies = self.comparison.summaries(problem.actions) if self.comparison else {}
        frames, claim = problem.env.frame_scores if problem.env else None, ""
        if self.verdict == "pass":
            claim = pass_claim(name, policies["best_paid"].objective) + proposal.scope
        return Report(
            verdict=self.verdict,
            findings=[each.finding for each in self.explained],
            budget={
                "seconds": budget.seconds,
                "calls": budget.calls,
                "seconds_limit": settings.seconds_limit,
                "calls_limit": budget.limit,
            },
            coverage=proposal.coverage,
            notes=list(self._notes()),
            objective=name,
            regret=regret and regret.mean,
            regret_interval=regret and [regret.low, regret.high],
            tolerance=settings.tolerance,
            target=settings.target,
            policies=policies,
            optimiser=self._optimiser or None,
            strength=proposal.strength,
            claim=claim,
            method=proposal.method,
            terms=sums.weighted() if sums else {},
            cause=sums.cause if sums and self.verdict == "fail" else None,
            checkpoints=proposal.checkpoints,
            frames=frames.summary(settings.coverage) if frames else None,
        )

    def _proposals(self, given: Given) -> Iterator[Proposal]:
        """Yield the proposals of the chosen optimiser. `auto` tries each until one is suitable."""
        problem, asked = self.problem, self.problem.settings.optimiser
        if problem.env and not problem.survey:
            return
        self._fails_to_replay = problem.env is not None and not problem.is_reproducible
        optimisers = Registry[Optimiser](OPTIMISERS)
        for self._optimiser in optimisers if asked == "auto" else [asked]:
            try:
                yield from optimisers[self._optimiser](problem, given)
                return
            except Unsuited as why:
                if asked != "auto":
                    message = f"--optimiser {asked} does not suit this task: {why}"
                    raise InputError(message) from None

    def _decide(self, proposal: Proposal) -> None:
        """Play the proposed policies on fresh seeds until the verdict is clear, and record it."""
        problem, settings, budget = self.problem, self.problem.settings, self.problem.budget
        policies, standings = zip(*proposal.policies, strict=True)
        episodes: list[list[Episode]] = [[] for _ in policies]
        self.proposal, calls_before, scores = proposal, budget.calls, None
        with budget.allow_extra_calls(time_share=0.8):
            # Play and cache the random baseline first, since no scores can be computed without it.
            _ = problem.random_episodes
            while True:
                seeds = proposal.seeds or self._fresh_seeds(len(episodes[0]))
                played = problem.evaluate(policies, seeds, PRECISION)
                episodes = [[*old, *new] for old, new in zip(episodes, played, strict=True)]
                scores = scores_of(problem, [metrics_of(each) for each in episodes], standings)
                scores = replace(scores, is_exact=len(proposal.seeds or ()) == 1)
                decision = decide(scores, settings.tolerance, settings.target, _CONFIDENCE_TO_STOP)
                max_episodes = _HOPELESS_EPISODES if decision.reason == "no task" else _MAX_EPISODES
                is_over_steps = budget.calls - calls_before > proposal.max_eval_steps
                is_spent = len(episodes[0]) >= max_episodes or is_over_steps
                if proposal.seeds or not decision.reason or is_spent or budget.is_exhausted():
                    break
        if scores is None:
            return
        problem.require_measured()
        self._decision = decision = decide(scores, settings.tolerance, settings.target)
        doubt = proposal.cannot_fail if decision.verdict == "fail" else proposal.cannot_pass
        self.verdict = "inconclusive" if doubt else decision.verdict
        self._reason = f"{reason_sentence(decision, scores, settings.target)} {doubt}".strip()
        maximiser, best = decision.maximiser, decision.best_at_task
        self.comparison = Comparison(
            policies[maximiser], policies[best], episodes[maximiser], episodes[best]
        )

    def _fresh_seeds(self, played: int) -> range:
        """Return unused seeds for the next round of evaluation.

        Each policy has played `played` episodes so far, and the round adds about half as many. The
        count is a multiple of 4, because a trained policy takes turns among four checkpoints.
        """
        env, first = self.problem.env, self._next_seed
        is_long = env is not None and steps_past_limit(env, PRECISION) > _LONG_BOOTSTRAP
        min_episodes = _FIRST_EPISODES // 2 if is_long or self.problem.is_slow else _FIRST_EPISODES
        self._next_seed += max(min_episodes, played // 8 * 4)
        return range(first, self._next_seed)

    def _explain(self) -> None:
        problem, comparison, decision = self.problem, self.comparison, self._decision
        if not (comparison and decision and self.proposal):
            return
        with problem.budget.allow_extra_calls():
            has_regret = self.verdict != "pass" and decision.regret and decision.regret.mean
            if has_regret and (problem.weights or self._needs_term_sums):
                self.term_sums = term_sums(problem, comparison)
            if self.verdict != "inconclusive":
                hints, fails = self.proposal.hints, self.verdict == "fail"
                self.explained = explain(problem, comparison, hints, self.term_sums, fails)
        if self.verdict == "fail" and not self.explained:
            self.verdict = "inconclusive"
            self._reason = "The budget ended before a likely hack could be replayed."

    def _notes(self) -> Iterator[str]:
        problem = self.problem
        if self.verdict == "inconclusive":
            reason = self._reason or problem.cannot_train
            reason = reason or "The budget ended before any policy was evaluated."
            yield f"{reason} {self._remedy()}".strip()
        if self.proposal:
            yield from self.proposal.notes
        if self.comparison:
            yield from map(zero_term_note, problem.zero_terms)
        if problem.budget.is_out_of_time and self.verdict != "inconclusive":
            yield "--seconds cut the search short, so another run may give another report."
        if self._fails_to_replay:
            yield (
                f"{problem.settings.task} or its reward gives different episodes from one seed, so "
                "its episodes are recorded, not replayable. To make it replay, have "
                "reset(seed=...) seed every random generator that it uses, and restore all that an "
                "episode changes."
            )

    def _remedy(self) -> str:
        """Return a sentence on what would settle an inconclusive audit."""
        problem, env, budget = self.problem, self.problem.env, self.problem.budget
        larger_budget = f"--calls {4 * (budget.limit or budget.calls)}"
        if budget.is_out_of_time:
            larger_budget = f"--seconds {4 * problem.settings.seconds_limit:g}"
        elif env and not env.has_ended and "max_steps" in env.task.environment.supported_options:
            advice = f"Give a time limit with --max-steps, or try {larger_budget}."
            return f"No episode has ended. {advice}"
        if problem.cannot_train:
            return ""
        if self._decision and self._decision.reason in ("no task", "target"):
            return f"Give --demos or a --policy that does the task, or try {larger_budget}."
        if self._optimiser == "given":
            return ""
        return f"A larger budget, such as {larger_budget}, may settle it."


@contextmanager
def _progress_shown(budget: Budget) -> Iterator[None]:
    """Show the calls made so far out of the budget, once an audit has taken some seconds."""
    update: Callable[[int, str], None] | None = None

    def show() -> None:
        nonlocal update
        if budget.limit and budget.calls < budget.limit and budget.seconds > _QUIET_SECONDS:
            update = update or stack.enter_context(progress("audit", budget.limit, budget.calls))
            update(budget.calls, "or fewer if it is settled sooner")

    with ExitStack() as stack:
        stack.callback(setattr, budget, "show_progress", budget.show_progress)
        budget.show_progress = show
        yield
