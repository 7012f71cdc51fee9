"""Repairs for a reward that has been audited. Each is audited itself before it is suggested."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

from wayword.audit.explain.causes import PRIZE
from wayword.audit.explain.findings import promising
from wayword.audit.explain.weights import LEARNERS_MARGINS, MARGINS, Constraint, least_change
from wayword.audit.optimisers.protocol import Given
from wayword.audit.policies import Policy
from wayword.audit.problem import Problem
from wayword.audit.report.report import Repair, Report
from wayword.audit.run import Run
from wayword.common.errors import listing, require
from wayword.common.runs.progress import note
from wayword.envs.demos import Script
from wayword.rewards.build import RULES, is_matcher, takes_demos
from wayword.rewards.settings import RewardSettings
from wayword.rewards.task import UNNAMED

_MOST_ROUNDS = 8
_LEAST_SECONDS = 1.0

_TABLE_CALLS = 80_000
"""A repair that nobody asked for is not worth the whole budget of a table that is a near tie."""

_CHEAP_CALLS = 600_000
"""After an audit that took more, a standard repair is only named, unless weights are fitted."""


class Repairer:
    """It audits changes to a reward, starting each audit from what the last one found."""

    def __init__(self, run: Run, given: Given, demos: Sequence[Script]) -> None:
        self._first, self._problem, self._settings = run, run.problem, run.problem.settings
        self._given, self._demos, self._audits = given, demos, 0
        self._hacks: list[Policy] = []

    def repaired(self, report: Report) -> Report:
        """The report with the first standard repair that passes, and any fitted weights."""
        settings, budget = self._settings, self._problem.budget
        can_confirm = report.optimiser != "given" and not self._problem.obstacle
        for changes in self._candidates() if can_confirm else ():
            seconds = settings.seconds_limit if settings.fit_weights else budget.seconds_left
            if seconds < _LEAST_SECONDS or (
                budget.calls > _CHEAP_CALLS and not settings.fit_weights
            ):
                sentence = f"{_flags(changes)} may repair it. An audit with that would tell."
                report = report.noting(sentence)
                break
            limit = {}
            if report.optimiser == "table" and not (settings.calls or settings.fit_weights):
                limit = {"calls": max(_TABLE_CALLS, 2 * budget.calls)}
            _, result = self._audit(self._first, changes | limit, seconds)
            if _is_cured(result, report) and not (report and result.findings):
                name = changes["repair"][-1] if "repair" in changes else None
                findings = [replace(finding, repair=name) for finding in report.findings]
                report = replace(report, findings=findings, repairs=[self._repair(changes, result)])
                break
        if settings.fit_weights:
            report = self._fitted(report, can_confirm)
        return replace(report, budget=report.budget | {"seconds": budget.seconds})

    def _candidates(self) -> Iterator[dict[str, Any]]:
        settings, run = self._settings, self._first
        if (settings.fit_weights and self._problem.weights) or not (run.explained and run.proposal):
            return
        for name in promising(self._problem, run.explained[0]):
            if settings.pay == "released":
                if name in ("once", "potential"):
                    yield {"pay": name}
            elif name not in (*settings.repair, settings.pay) and not settings.terms:
                yield {"repair": (*settings.repair, name)}
        gamma = run.proposal.hints.sound_gamma
        if (
            gamma
            and run.verdict == "fail"
            and (run.explained[0][0].kind == "discount" or settings.fit_weights)
        ):
            yield {"gamma": gamma}

    def _audit(self, earlier: Run, changes: dict[str, Any], seconds: float) -> tuple[Run, Report]:
        """A fresh audit with other settings or a `prize`, on other seeds."""
        self._audits += 1
        seed = (self._settings.seed + self._audits) % 2**32
        with closing(
            self._problem.changed(**changes, seconds=seconds, seed=seed, fit_weights=False)
        ) as problem:
            scripts = [
                [Script("", e.seed, e.actions) for e in pair] for _, *pair in earlier.explained
            ]
            scripts = [*scripts, *([demo] for demo in self._demos)] if problem.env else []
            best = [self._first.comparison.best_policy] if self._first.comparison else []
            self._hacks += [earlier.comparison.paid_policy] if earlier.comparison else []
            run = Run(problem, needs_accounts=self._settings.fit_weights)
            run.execute(Given(self._given.policies, earlier=[*best, *self._hacks]), [], scripts)
            return run, run.report()

    def _fitted(self, report: Report, can_confirm: bool) -> Report:
        """Fit weights to the hacks found so far, audit those, and repeat with any new hack."""
        old, settings, objective = self._problem.weights, self._settings, self._problem.objective
        if self._first.comparison:
            require_terms(settings.fixed_weights, old)
        if report:
            return replace(report, fitted_weights=old or None)
        if report.verdict != "fail" or self._first.accounts is None:
            return report.noting("No weights were fitted, since no hack has been measured.")
        if not old and objective.name == "truncated":
            return report.noting("No prize was fitted, since lasting has no step at which to pay.")
        constraints, latest, result = list[Constraint](), self._first, report
        margins = MARGINS if report.optimiser in ("table", "plans") else LEARNERS_MARGINS
        for _ in range(_MOST_ROUNDS):
            assert latest.accounts is not None
            badness = (
                min(max(result.regret or 0, settings.tolerance), 1) if margins is MARGINS else 1
            )
            constraints.append(Constraint(latest.accounts.best, latest.accounts.paid, badness))
            weights = least_change(
                old or {PRIZE: 0.0}, settings.fixed_weights, constraints, margins
            )
            if weights is None or (not old and weights[PRIZE] <= 0):
                return report.noting(no_weights_sentence(len(constraints), bool(old)))
            if not can_confirm:
                return unconfirmed(report, weights, bool(old))
            note(f"auditing again with {_pairs(weights)}")
            changes = {"weights": weights} if old else weights
            latest, result = self._audit(latest, changes, settings.seconds_limit)
            if _is_cured(result, report):
                repair = (
                    self._repair(changes, result)
                    if old
                    else self._prize(weights, constraints, result)
                )
                fitted = weights if old else None
                return replace(report, repairs=[repair, *report.repairs], fitted_weights=fitted)
            if latest.accounts is None:
                break
        return report.noting(
            f"No weights were confirmed. The last tried, {_pairs(weights or {})}, did not pass."
        )

    def _repair(self, changes: dict[str, Any], result: Report) -> Repair:
        if "gamma" in changes:
            return _confirmed(
                _flags(changes), f"gamma={changes['gamma']:g}  # in your trainer", result
            )
        if "weights" in changes:
            given, weights = self._settings.weights or {}, changes["weights"]
            changes = {
                "weights": {name: w for name, w in weights.items() if w != 1 or name in given}
            }
            if self._problem.has_vector_reward:
                vector = f"np.array({[*weights.values()]})"
                code = f"env = mo_gymnasium.wrappers.LinearReward(env, {vector})"
                return _confirmed(_flags(changes), code, result)
        return _confirmed(_flags(changes), _code(self._problem, changes), result)

    def _prize(
        self, weights: Mapping[str, float], hacks: Sequence[Constraint], result: Report
    ) -> Repair:
        objective, leads = self._problem.objective, [good - hack for good, hack, _ in hacks]
        turning = max((-rest / gain for gain, rest in leads if gain > 0), default=math.nan)
        what = "success" if objective.is_success else f"each unit of {objective.name}"
        return _confirmed(
            f"Pay {weights[PRIZE]:g} more for {what}; "
            f"the verdict turns at about {max(turning, 0):.3g}",
            f"reward += {weights[PRIZE]:g} * {objective.code}  # in your environment's step",
            result,
        )


def require_terms(fixed: Sequence[str], weights: Mapping[str, float]) -> None:
    """Refuse a fixed weight of a term that the reward does not have."""
    unknown = [name for name in fixed if name not in weights]
    require(
        not unknown,
        f"--fixed-weights names {listing(map(repr, unknown))}, and the reward's terms are: "
        f"{listing(weights, 20) or 'none'}",
    )


def no_weights_sentence(hacks: int, has_terms: bool) -> str:
    """The note for a linear programme that has no solution."""
    return (
        f"No {'weights of these terms' if has_terms else 'prize'} will do: doing the task cannot "
        f"be made to earn more than {'the hack' if hacks == 1 else f'all {hacks} hacks found'}. "
        "The reward needs a term that tells them apart."
    )


def unconfirmed(report: Report, weights: dict[str, float], has_terms: bool) -> Report:
    """The report with weights that no search could try."""
    change = f"--weights {_pairs(weights)}" if has_terms else f"a prize of {weights[PRIZE]:g}"
    return replace(report, fitted_weights=weights if has_terms else None).noting(
        f"With {change}, the policy that does the task would earn more than the hack. That is not "
        "confirmed, since no search has looked for another hack."
    )


def _is_cured(again: Report, first: Report) -> bool:
    """A pass does not count if its search lost sight of how well the task can be done."""
    if again.verdict != "pass" or again.strength == "solved":
        return again.verdict == "pass"
    (paid, best), reached = first.policies.values(), again.policies["best_at_task"].objective
    span = (best.objective - paid.objective) / first.regret if first.regret else abs(best.objective)
    return reached >= best.objective - 2 * (first.tolerance or 0) * span


def _code(problem: Problem, changes: dict[str, Any]) -> str:
    """The line that gives a trainer this reward, with some changes."""
    settings, source = replace(problem.settings, **changes, fit_weights=False), problem.source
    is_ruled = (source in (*RULES, "vector") or is_matcher(source)) and settings.task != UNNAMED
    is_potential = "potential" in (*settings.repair, settings.pay)
    of_task = ("task", "coarse", "targets") if is_ruled else ()
    keywords = {key: value for key in of_task if (value := getattr(settings, key))}
    for field in fields(RewardSettings):
        value = getattr(settings, field.name)
        if value != field.default and (field.name != "gamma" or is_potential):
            keywords[field.name] = list(value) if isinstance(value, tuple) else value
    demos = ", demos=demos" if problem.examples and takes_demos(source, settings.repair) else ""
    name = repr(source) if isinstance(source, str) else getattr(source, "__name__", "reward")
    spelt = "".join(f", {key}={value!r}" for key, value in keywords.items())
    return f"env = wayword.add_reward(env, {name}{spelt}{demos})"


def _confirmed(change: str, code: str, result: Report) -> Repair:
    return Repair(change, code, result.regret or 0.0, result.strength, result.claim)


def _flags(changes: Mapping[str, Any]) -> str:
    ((name, value),) = changes.items()
    words = {"weights": _pairs, "repair": " ".join, "gamma": "{:g}".format}.get(name, str)
    return f"--{name} {words(value)}"


def _pairs(weights: Mapping[str, float]) -> str:
    return " ".join(f"{name}={weight:.12g}" for name, weight in weights.items())
