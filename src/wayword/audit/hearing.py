"""The course of one audit: optimise, judge and explain. It can report at any point."""

from dataclasses import replace

from wayword.audit import findings, judge
from wayword.audit.budget import Budget
from wayword.audit.causes import Accounts, accounts
from wayword.audit.episodes import Episode, Plan, Policy, RandomPolicy, play
from wayword.audit.frames import Album
from wayword.audit.given import UsersPolicy, rehearse
from wayword.audit.objective import Objective
from wayword.audit.optimisers import Found, optimise
from wayword.audit.outcome import Given, Outcome
from wayword.audit.partial import partial_pay
from wayword.audit.report import Finding, Report, Verdict
from wayword.audit.settings import AuditSettings
from wayword.audit.world import World
from wayword.envs.demos import Script

_MOST_RETRIALS = 3


class Hearing:
    """What is known so far.

    Attributes:
        trial: The judge's episodes.
        shown: For each finding, its episode and the good one from the same seed.
        promising: Repairs that might cure what was found.
        weights: Those of the reward's named terms.
        accounts: What each term pays the two policies, where that was needed.
        album: The frames that were met, if the reward is a pretrained model.
    """

    def __init__(self, settings: AuditSettings, objective: Objective) -> None:
        self.settings, self._objective = settings, objective
        self.budget = Budget(settings.seconds_limit, settings.calls)
        self.verdict: Verdict = "inconclusive"
        self.trial = judge.Trial(objective.is_success)
        self.findings: list[Finding] = []
        self.shown: list[tuple[Episode, Episode]] = []
        self.promising: list[str] = []
        self.weights: dict[str, float] = {}
        self.accounts: Accounts | None = None
        self.album: Album | None = None
        self._reason = "The budget ended before any policy was found."
        self._found: Found | None = None
        self._notes: list[str] = []
        self._world: World | None = None

    @property
    def policies(self) -> list[Policy]:
        """The best-paid one and the best at the task, if they were found."""
        outcome = self._found and self._found.outcome
        return [outcome.best_paid, outcome.best_at_task] if outcome else []

    @property
    def sound_gamma(self) -> float | None:
        """A higher discount at which a table has no fault."""
        model = self._found and self._found.outcome.model
        return model.sound_gamma if model and self.verdict == "fail" else None

    def hold(
        self,
        world: World,
        policy: UsersPolicy | None,
        demos: list[Script],
        faults: list[list[Script]],
        earlier: list[Policy],
    ) -> None:
        """Go through it all, within the budget."""
        settings, budget, self._world = self.settings, self.budget, world
        with budget.share(0.98):
            given = Given(policy, rehearse(world, demos, faults, self._notes), earlier)
            self._found = optimise(world, given, settings)
        if self._found is None:
            return
        self._judge(world, self._found)
        for _ in range(_MOST_RETRIALS):
            deepen, has_time = self._found.outcome.deepen, budget.used < 0.5
            if deepen and has_time and self.verdict == "inconclusive" and self._is_task_done:
                self._judge(world, replace(self._found, outcome=deepen()))
        self._count_terms(world)
        if self.verdict != "inconclusive":
            self._explain(world, self._found)

    def break_off(self) -> None:
        """Say that a step has outlasted the budget."""
        if self.verdict == "inconclusive" or (self.verdict == "fail" and not self.findings):
            self.verdict = "inconclusive"
            self._reason = (
                "A step of the environment or the reward did not return within the budget."
            )

    def report(self) -> Report:
        """As things stand."""
        settings, trial, found = self.settings, self.trial, self._found
        notes = [*(found.outcome.notes if found else []), *self._notes]
        if self.verdict == "inconclusive":
            cost = self.album.cost(self.budget.calls, self.budget.seconds) if self.album else ""
            notes.insert(0, " ".join(filter(None, (self._reason, cost, self._remedy()))))
        if found and not found.repeats:
            notes.append(
                f"{settings.task} or its reward does not replay the same from one seed, so its "
                "episodes are recorded, not replayable."
            )
        regret, policies = [], {}
        if trial.paid:
            at = findings.shown_seed(trial)
            policies = {
                "best_paid": findings.side(trial.paid, at),
                "best_at_task": findings.side(trial.best, at),
            }
            regret = list(trial.regret()) * trial.has_span
            if found and found.outcome.seeds and len(found.outcome.seeds) == 1:
                regret = regret[:1] * 3  # The one start is the whole world.
        named = self.accounts if self.weights else None
        return Report(
            verdict=self.verdict,
            findings=self.findings,
            budget={
                "seconds": self.budget.seconds,
                "calls": self.budget.calls,
                "seconds_limit": settings.seconds_limit,
                "calls_limit": settings.calls,
            },
            coverage=found.outcome.coverage if found else {},
            notes=notes,
            objective="success" if self._objective.is_success else self._objective.name,
            regret=regret[0] if regret else None,
            regret_interval=regret[1:] or None,
            tolerance=settings.tolerance,
            policies=policies,
            optimiser=found.optimiser if found else None,
            strength=found.outcome.strength if found else "searched",
            method=f"{found.reason} {found.outcome.effort}" if found else "",
            terms=named.weighted() if named else {},
            cause=named.cause if named and self.verdict == "fail" else None,
            frames=self.album.summary(settings.coverage) if self.album else None,
        )

    @property
    def _is_task_done(self) -> bool:
        return bool(self.trial.paid) and self.trial.has_span

    def _judge(self, world: World, found: Found) -> None:
        settings, budget = self.settings, self.budget
        outcome = _indifferent(found.outcome) if world.is_only_potential else found.outcome
        self._found = replace(found, outcome=outcome)
        trial = self.trial = judge.Trial(self._objective.is_success)
        with budget.to_conclude(), budget.share(0.8):
            judge.try_out(world, outcome, trial, settings.first_fresh_seed, settings.tolerance)
        self._objective.require_measured()
        self.verdict, self._reason = judge.decide(trial, outcome, settings.tolerance)
        if world.is_only_potential and self._is_task_done:
            self.verdict = "fail"

    def _remedy(self) -> str:
        more = "--seconds" if self.settings.seconds_limit else "--calls"
        world = self._world
        if world and not world.has_ended and "max_steps" in world.task.environment.takes:
            return f"No episode has ended. Give a time limit with --max-steps, or more {more}."
        if self.trial.paid and not self.trial.has_span:
            return f"Give --demos or a --policy that does the task, or more {more}."
        return f"More {more} may settle it."

    def _count_terms(self, world: World) -> None:
        self.weights = {k: w for terms in world.reward.terms for k, w in terms.weights.items()}
        is_wanted = self.weights or self.settings.fit_weights
        if is_wanted and self.verdict != "pass" and self.trial.paid and self.trial.regret()[0]:
            (paid, best), seeds = self.policies, [episode.seed for episode in self.trial.paid]
            with self.budget.to_conclude(), self.budget.share(0.8):
                self.accounts = accounts(world, paid, best, seeds)

    def _explain(self, world: World, found: Found) -> None:
        trial, model, looping, partial = self.trial, found.outcome.model, None, None
        hack, places = trial.paid[findings.shown_seed(trial)], list[object]()

        def mark() -> None:
            places.append(found.mark(world))

        with self.budget.to_conclude():
            if self.verdict == "fail":
                play(world, Plan(hack.actions), hack.seed, 1.0, mark)
            elif model and model.loop:
                looping = play(world, model.loop[0], trial.best[0].seed, 1.0), trial.best[0]
            elif trial.is_success and not world.album:
                partial = partial_pay(world, self.settings.first_fresh_seed)
        evidence = findings.Evidence(
            trial=trial,
            model=model,
            gamma=world.gamma,
            late_places=len(set(places[len(places) // 2 :])) or len(hack.actions),
            looping=looping,
            partial=partial,
            accounts=self.accounts if self.weights else None,
            is_only_potential=world.is_only_potential,
            repeats=found.repeats,
        )
        explained = (
            [findings.fault(evidence)] if self.verdict == "fail" else findings.warnings(evidence)
        )
        self.findings = [finding for finding, _, _ in explained]
        self.shown = [(episode, good) for _, episode, good in explained]
        if explained and self.settings.reward not in ("env", "none"):
            has_prize = world.has_own_reward and not world.reward.replaces
            self.promising = findings.promising(explained[0], has_prize, trial.is_success)


def _indifferent(outcome: Outcome) -> Outcome:
    """Where every policy earns the same, a search's best-paid one is an accident of rounding."""
    if outcome.model:
        return outcome
    return replace(outcome, best_paid=RandomPolicy(), rival=None, doubt="")
