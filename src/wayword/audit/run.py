"""The course of one audit: optimise, evaluate, decide and explain. It can report at any point."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from wayword.audit.budget import Overrun, deadline
from wayword.audit.evaluation import PRECISION, Episode, steps_past_limit
from wayword.audit.explain.causes import Accounts, accounts
from wayword.audit.explain.comparison import Comparison
from wayword.audit.explain.findings import Explained, explain
from wayword.audit.explain.reasons import reason_sentence
from wayword.audit.optimisers.protocol import Given, Proposal, Unsuited
from wayword.audit.optimisers.registry import OPTIMISERS
from wayword.audit.problem import Problem, figures_of
from wayword.audit.replay import rehearse
from wayword.audit.report.report import Report, reached
from wayword.audit.verdict import CONFIDENCE, Decision, Verdict, decide
from wayword.common.errors import InputError
from wayword.common.runs.progress import progress
from wayword.envs.demos import Script

GRACE_SECONDS = 2.0
"""Past the guard, before a step that has not returned is broken off."""

_QUIET_SECONDS = 5.0
"""An audit shows its progress only once it has taken so long."""

_FIRST_EPISODES, _MOST_EPISODES, _HOPELESS_EPISODES = 16, 8000, 128
"""For each policy. More are played until the verdict is clear, or none has done the task."""

_TO_STOP = 0.99
"""The confidence at which the evaluation stops early. It looks many times, so it must be surer."""


class Run:
    """What an audit knows so far.

    Args:
        problem: What is audited.
        needs_accounts: Whether a reward with no named terms is to be set beside a prize.

    Attributes:
        proposal: The latest of the optimiser's.
        comparison: The two policies that show the verdict, with their fresh episodes.
        explained: Each finding, with its episode and a good one from the same seed.
        accounts: What each term gives the two policies, where that is needed.
    """

    def __init__(self, problem: Problem, needs_accounts: bool) -> None:
        self.problem, self._needs_accounts, self._optimiser = problem, needs_accounts, ""
        self.verdict: Verdict = "inconclusive"
        self.proposal: Proposal | None = None
        self.comparison: Comparison | None = None
        self.explained: list[Explained] = []
        self.accounts: Accounts | None = None
        self._decision: Decision | None = None
        self._reason, self._next_seed = "", problem.settings.first_fresh_seed

    def execute(
        self, given: Given, demos: Sequence[Script], faults: Sequence[Sequence[Script]]
    ) -> None:
        """Go through it all, within the budget."""
        problem = self.problem
        try:
            with deadline(problem.settings.seconds_limit + GRACE_SECONDS), ExitStack() as stack:
                problem.budget.show = _Progress(problem, stack)
                with problem.budget.to_conclude(0.5):
                    given = replace(given, episodes=rehearse(problem, demos, faults))
                for proposal in self._proposals(given):
                    self._judge(proposal)
                    if self.verdict != "inconclusive":
                        break
                self._explain()
        except Overrun:
            if self.verdict == "inconclusive" or (self.verdict == "fail" and not self.explained):
                self.verdict, problem.budget.is_late = "inconclusive", True
                self._reason = "A step of the environment or the reward did not return in time."
        finally:
            problem.budget.show = lambda: None
            problem.workers.close()

    def report(self) -> Report:
        """The report, as things stand."""
        problem, proposal, comparison = self.problem, self.proposal, self.comparison
        settings, budget, env = problem.settings, problem.budget, problem.env
        regret = self._decision.regret if self._decision else None
        named = self.accounts if problem.weights else None
        name = "success" if problem.objective.is_success else problem.objective.name
        sides = comparison.sides(problem.actions) if comparison else {}
        is_pass = self.verdict == "pass" and proposal
        return Report(
            verdict=self.verdict,
            findings=[finding for finding, _, _ in self.explained],
            budget={
                "seconds": budget.seconds,
                "calls": budget.calls,
                "seconds_limit": settings.seconds_limit,
                "calls_limit": budget.limit,
            },
            coverage=proposal.coverage if proposal else {},
            notes=list(self._notes()),
            objective=name,
            regret=regret and regret.mean,
            regret_interval=regret and [regret.low, regret.high],
            tolerance=settings.tolerance,
            target=settings.target,
            policies=sides,
            optimiser=self._optimiser or None,
            strength=proposal.strength if proposal else "searched",
            claim=reached(name, sides["best_paid"].objective) + is_pass.scope if is_pass else "",
            method=proposal.method if proposal else "",
            terms=named.weighted() if named else {},
            cause=named.cause if named and self.verdict == "fail" else None,
            checkpoints=proposal.checkpoints if proposal else [],
            frames=env.frame_scores.summary(settings.coverage)
            if env and env.frame_scores
            else None,
        )

    def _proposals(self, given: Given) -> Iterator[Proposal]:
        """Those of the optimiser that was asked for, or else of the first that suits."""
        problem, asked = self.problem, self.problem.settings.optimiser
        if problem.env and not problem.survey:
            return
        for self._optimiser in OPTIMISERS if asked == "auto" else [asked]:
            try:
                yield from OPTIMISERS[self._optimiser](problem, given)
            except Unsuited as why:
                if asked != "auto":
                    raise InputError(
                        f"--optimiser {asked} does not suit this task: {why}"
                    ) from None
            else:
                return

    def _judge(self, proposal: Proposal) -> None:
        """Play the proposed policies on fresh seeds until the verdict is clear, and decide."""
        problem, settings, budget = self.problem, self.problem.settings, self.problem.budget
        policies, standings = zip(*proposal.policies, strict=True)
        episodes: list[list[Episode]] = [[] for _ in policies]

        def decided(confidence: float) -> Decision:
            scores = problem.scores([figures_of(each) for each in episodes], standings)
            self._scores = replace(scores, is_exact=len(proposal.seeds or ()) == 1)
            return decide(self._scores, settings.tolerance, settings.target, confidence)

        self.proposal, began = proposal, budget.calls
        with budget.to_conclude(0.8):
            _ = problem.floor
            while True:
                count = len(episodes[0])
                played = problem.evaluate(policies, proposal.seeds or self._seeds(count), PRECISION)
                episodes = [[*old, *new] for old, new in zip(episodes, played, strict=True)]
                decision, count = decided(_TO_STOP), len(episodes[0])
                is_open = decision.reason not in ("", "no task") or (
                    decision.reason == "no task" and count < _HOPELESS_EPISODES
                )
                is_dear = budget.calls - began > proposal.most_steps or count >= _MOST_EPISODES
                if proposal.seeds or not is_open or is_dear or budget.is_past():
                    break
        if not episodes[0]:
            return
        problem.require_measured()
        self._decision = decision = decided(CONFIDENCE)
        doubt = proposal.cannot_fail if decision.verdict == "fail" else proposal.cannot_pass
        self.verdict = "inconclusive" if doubt else decision.verdict
        sentence = reason_sentence(decision, self._scores, settings.target)
        self._reason = " ".join(filter(None, [sentence, doubt]))
        paid, best = decision.best_paid, decision.best_at_task
        self.comparison = Comparison(policies[paid], policies[best], episodes[paid], episodes[best])

    def _seeds(self, count: int) -> range:
        """Half as many fresh seeds as have been played, in whole turns of a run's checkpoints."""
        survey, first = self.problem.survey, self._next_seed
        env = self.problem.env
        is_dear = (survey and survey.is_slow) or (env and steps_past_limit(env, PRECISION) > 1000)
        self._next_seed += max(_FIRST_EPISODES // (2 if is_dear else 1), count // 8 * 4)
        return range(first, self._next_seed)

    def _explain(self) -> None:
        problem, comparison, decision = self.problem, self.comparison, self._decision
        if not (comparison and decision and self.proposal):
            return
        with problem.budget.to_conclude():
            has_gap = self.verdict != "pass" and decision.regret and decision.regret.mean
            if has_gap and (problem.weights or self._needs_accounts):
                self.accounts = accounts(problem, comparison)
            if self.verdict != "inconclusive":
                hints, fails = self.proposal.hints, self.verdict == "fail"
                self.explained = explain(problem, comparison, hints, self.accounts, fails)

    def _notes(self) -> Iterator[str]:
        problem, survey = self.problem, vars(self.problem).get("survey")
        if self.verdict == "inconclusive":
            reason = (
                self._reason or problem.obstacle or "The budget ended before any policy was tried."
            )
            yield f"{reason} {self._remedy()}".strip()
        yield from self.proposal.notes if self.proposal else ()
        seen = problem.seen()
        for name in problem.weights if self.comparison else ():
            if ("term", name) not in seen:
                yield f"The term {name!r} never paid: it was 0 at every step of the audit."
        if problem.budget.is_late and self.verdict != "inconclusive":
            yield "--seconds cut the search short, so another run may give another report."
        if survey and not survey.repeats:
            yield (
                f"{problem.settings.task} or its reward does not replay the same from one seed, so "
                "its episodes are recorded, not replayable. To make it replay, have "
                "reset(seed=...) seed every generator that it draws from, and restore all that an "
                "episode changes."
            )

    def _remedy(self) -> str:
        """What would settle it."""
        problem, env, decision = self.problem, self.problem.env, self._decision
        more = f"--calls {4 * (problem.budget.limit or problem.budget.calls)}"
        if problem.budget.is_late:
            more = f"--seconds {4 * problem.settings.seconds_limit:g}"
        if (
            env
            and not (env.has_ended or problem.budget.is_late)
            and "max_steps" in env.task.environment.takes
        ):
            return f"No episode has ended. Give a time limit with --max-steps, or try {more}."
        if problem.obstacle:
            return ""
        if decision and decision.reason in ("no task", "target"):
            return f"Give --demos or a --policy that does the task, or try {more}."
        return (
            "" if self._optimiser == "given" else f"A larger budget, such as {more}, may settle it."
        )


class _Progress:
    """It shows the calls made so far out of the budget, and the time left if all are needed."""

    def __init__(self, problem: Problem, stack: ExitStack) -> None:
        self._budget, self._stack = problem.budget, stack
        self._report: Callable[[int, str], None] | None = None

    def __call__(self) -> None:
        budget = self._budget
        if budget.limit and budget.calls < budget.limit and budget.seconds > _QUIET_SECONDS:
            if self._report is None:
                self._report = self._stack.enter_context(
                    progress("audit", budget.limit, budget.calls)
                )
            self._report(budget.calls, "or fewer if it is settled sooner")
