"""Find a repair for an audited reward, and confirm it with another audit.

A *standard repair* changes one setting: `--repair`, `--pay` or `--gamma`. With `--fit-weights`, the
weights of the reward's terms are fitted too. If the reward has no named terms, a bonus for doing
the task is fitted instead. A *hack* is a policy that maximises the reward without doing the task.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

import numpy as np

from wayword.audit.explain.causes import BONUS, mean_sums
from wayword.audit.explain.findings import promising_repairs
from wayword.audit.explain.sentences import NOTHING_TO_FIT, no_weights_note, unconfirmed_note
from wayword.audit.explain.weights import (
    LEARNER_MARGINS,
    SOLVER_MARGINS,
    Constraint,
    format_weights,
    least_change,
    require_terms,
)
from wayword.audit.optimisers.protocol import Given
from wayword.audit.policies import Policy
from wayword.audit.problem import Problem
from wayword.audit.report.report import Repair, Report
from wayword.audit.run import Run
from wayword.common.runs.progress import note
from wayword.envs.demos import Demo
from wayword.envs.foreign import VECTOR_TERM
from wayword.rewards.build import RULES, is_matcher, takes_demos
from wayword.rewards.settings import RewardSettings
from wayword.rewards.task import UNNAMED

_MAX_ROUNDS = 8  # The most times that weights are fitted and audited.

_MIN_SECONDS, _CHEAP_CALLS = 1.0, 600_000
"""A standard repair is suggested without being audited if under `_MIN_SECONDS` are left, or if
the first audit took over `_CHEAP_CALLS` calls. With `--fit-weights` it is always audited."""

_TABLE_CALLS = 80_000
"""A standard repair's tabular audit gets this many calls, or twice the first audit's if that is
more. Without a limit, a near tie would use up the whole default budget."""

_EARLY_ENDING_SEVERITY = 0.1
"""Random actions must beat a policy that ends the episode early, by this fraction of the usual
margin. A wider margin would need a large alive bonus, which would reward standing still."""


class Repairer:
    """Audits changes to a reward. Each audit starts from what the earlier ones found."""

    def __init__(self, run: Run, given: Given, demos: Sequence[Demo]) -> None:
        self._first, self._problem, self._settings = run, run.problem, run.problem.settings
        self._given, self._demos, self._audits = given, demos, 0
        self._hacks: list[Policy] = []

    def repaired(self, report: Report) -> Report:
        """Return the report with the first standard repair that passes, and any fitted weights."""
        can_confirm = report.optimiser != "given" and not self._problem.cannot_train
        if can_confirm:
            report = self._with_standard_repair(report)
        if self._settings.fit_weights:
            report = self._with_fitted_weights(report, can_confirm)
        return replace(report, budget=report.budget | {"seconds": self._problem.budget.seconds})

    def _with_standard_repair(self, report: Report) -> Report:
        settings, budget = self._settings, self._problem.budget
        for changes in self._standard_changes():
            limits: dict[str, Any] = {}
            if not settings.fit_weights:
                limits["seconds"] = budget.seconds_left
                if limits["seconds"] < _MIN_SECONDS or budget.calls > _CHEAP_CALLS:
                    return report.with_note(f"{_flag(changes)} may repair it. Audit that to tell.")
                if report.optimiser == "table" and not settings.calls:
                    limits["calls"] = max(_TABLE_CALLS, 2 * budget.calls)
            _, result = self._audit(self._first, changes | limits)
            # A report is truthy if it passed. If the first audit passed with a warning, the repair
            # must remove that warning.
            if _is_repaired(result, report) and not (report and result.findings):
                name = changes["repair"][-1] if "repair" in changes else None
                findings = [replace(finding, repair=name) for finding in report.findings]
                return replace(report, findings=findings, repairs=[self._repair(changes, result)])
        return report

    def _standard_changes(self) -> Iterator[dict[str, Any]]:
        """Yield each change of settings that might repair what the first audit found."""
        settings, run = self._settings, self._first
        if (settings.fit_weights and self._problem.weights) or not (run.explained and run.proposal):
            return
        for name in promising_repairs(self._problem, run.explained[0]):
            if settings.pay == "released":
                if name in ("once", "potential"):
                    yield {"pay": name}
            elif name not in (*settings.repair, settings.pay) and not settings.terms:
                yield {"repair": (*settings.repair, name)}
        gamma, kind = run.proposal.hints.passing_gamma, run.explained[0].finding.kind
        if gamma and run.verdict == "fail" and (kind == "discount" or settings.fit_weights):
            yield {"gamma": gamma}

    def _audit(self, earlier: Run, changes: dict[str, Any]) -> tuple[Run, Report]:
        """Audit the reward on other seeds, with some settings changed or with a `bonus`."""
        self._audits += 1
        seed = (self._settings.seed + self._audits) % 2**32
        if earlier.comparison:
            self._hacks.append(earlier.comparison.maximiser)
        best = self._first.comparison.best if self._first.comparison else None
        given = Given(self._given.policies, earlier_best=best, earlier_hacks=self._hacks)
        replays = [[Demo("", e.seed, e.actions) for e in pair] for _, *pair in earlier.explained]
        replays += [[demo] for demo in self._demos]
        with closing(self._problem.changed(**changes, seed=seed, fit_weights=False)) as problem:
            run = Run(problem, needs_term_sums=self._settings.fit_weights)
            run.execute(given, [], replays if problem.env else [])
            return run, run.report()

    def _with_fitted_weights(self, report: Report, can_confirm: bool) -> Report:
        """Return the report with fitted weights, or with a bonus if there are no named terms."""
        old = self._problem.weights
        if self._first.comparison:
            require_terms(self._settings.fixed_weights, old)
        if report:
            return replace(report, fitted_weights=old or None)
        if report.verdict != "fail" or self._first.term_sums is None:
            return report.with_note(NOTHING_TO_FIT)
        if not old and self._problem.objective.name == "truncated":
            return report.with_note("No bonus was fitted, since survival has no step to reward.")
        return self._fit(report, old, can_confirm)

    def _fit(self, report: Report, old: dict[str, float], can_confirm: bool) -> Report:
        """Fit weights to the hacks found so far, audit them, and repeat with any new hack.

        Each round has two steps:

        - Fit weights under which every hack has a lower return than the policy that does the task.
        - If some policies end the episode early, make them lose to random actions. Only the weight
          of `report.cause`, the term to blame, changes in this step, and it may change sign.

        Weights that pass with a warning of a local optimum are returned only if no better ones are
        found.
        """
        settings, is_solver = self._settings, report.optimiser in ("table", "plans")
        margins = SOLVER_MARGINS if is_solver else LEARNER_MARGINS
        start, fixed = old or {BONUS: 0.0}, settings.fixed_weights
        hacks, endings = list[Constraint](), list[Constraint]()
        latest_run, result, last_weights, confirmed = self._first, report, start, None
        for _ in range(_MAX_ROUNDS):
            if sums := latest_run.term_sums:
                severity = min(max(result.regret or 0, settings.tolerance), 1) if is_solver else 1
                hacks.append(Constraint(sums.best, sums.maximiser, severity))
            if old and not is_solver and (ending := _early_ending(latest_run, report.cause)):
                endings.append(ending)
            new = least_change(start, fixed, hacks, margins)
            if new is None or (not old and new[BONUS] <= 0):
                failure = no_weights_note(len(hacks), bool(old))
                break
            if endings:
                other_terms = {*fixed, *(name for name in new if name != report.cause)}
                new = least_change(new, other_terms, [*hacks, *endings], margins) or new
            tried = format_weights(new)
            failure = f"No weights were confirmed. The last tried, {tried}, did not pass."
            if new == last_weights and latest_run is not self._first:
                break
            last_weights, fitted = new, replace(report, fitted_weights=new if old else None)
            if not can_confirm:
                change = f"--weights {tried}" if old else f"a bonus of {new[BONUS]:g}"
                return fitted.with_note(unconfirmed_note(change))
            note(f"auditing again with {tried}")
            changes = {"weights": new} if old else {"bonus": new[BONUS]}
            latest_run, result = self._audit(latest_run, changes)
            if _is_repaired(result, report):
                if old:
                    repair = self._weights_repair(new, result)
                else:
                    repair = self._bonus_repair(new[BONUS], hacks, result)
                confirmed = replace(fitted, repairs=[repair, *report.repairs])
                if not (result.findings and result.findings[0].kind == "local"):
                    return confirmed
                warning = f"The repair may be hard to learn from. {result.findings[0].sentence}"
                confirmed = confirmed.with_note(warning)
        return report.with_note(failure) if confirmed is None else confirmed

    def _repair(self, changes: dict[str, Any], result: Report) -> Repair:
        if "gamma" in changes:
            code = f"gamma={changes['gamma']:g}  # in your trainer"
            return _confirmed(_flag(changes), code, result)
        return _confirmed(_flag(changes), _add_reward_code(self._problem, changes), result)

    def _weights_repair(self, weights: dict[str, float], result: Report) -> Repair:
        env, users_weights = self._problem.env, self._settings.weights or {}
        shown = {name: w for name, w in weights.items() if w != 1 or name in users_weights}
        repair = self._repair({"weights": shown}, result)
        if env and env.inner.has_wrapper_attr("reward_space") and f"{VECTOR_TERM}0" in weights:
            code = f"env = mo_gymnasium.wrappers.LinearReward(env, np.array({[*weights.values()]}))"
            return replace(repair, code=code)
        return repair

    def _bonus_repair(self, bonus: float, hacks: Sequence[Constraint], result: Report) -> Repair:
        objective, leads = self._problem.objective, [good - hack for good, hack, _ in hacks]
        # Each item of `leads` is a pair: how far the good policy is ahead of one hack in the
        # objective, and in the rest of the return.
        break_even = max((-rest / lead for lead, rest in leads if lead > 0), default=math.nan)
        what = "success" if objective.is_success else f"each unit of {objective.name}"
        return _confirmed(
            f"Add a bonus of {bonus:g} for {what}; "
            f"the verdict turns at about {max(break_even, 0):.3g}",
            f"reward += {bonus:g} * {objective.code}  # in your environment's step",
            result,
        )


def _early_ending(run: Run, cause: str | None) -> Constraint | None:
    """If the audit found a policy that ends the episode early, require random actions to beat it.

    Training starts from random actions. If ending the episode has a higher return than random
    actions, the agent learns that first, and never reaches the states where it could learn the
    task. This happens even if doing the task has the highest return of all.

    The difference must be visible despite the noise of early training. So the random policy's sum
    of each term, except the term `cause`, is made worse by one standard deviation.
    """
    if not run.explained:
        return None
    problem, (_, shown, good) = run.problem, run.explained[0]
    floor = problem.random_objective
    is_early = len(shown.actions) < np.median([len(e.actions) for e in problem.random_episodes])
    does_nothing = shown.objective - floor <= problem.settings.tolerance * (good.objective - floor)
    if not (shown.terminated and is_early and does_nothing):
        return None
    sums = np.array([mean_sums(problem, [episode]) for episode in problem.random_episodes])
    signs = [0 if name == cause else np.sign(weight) for name, weight in problem.weights.items()]
    random_sums = sums.mean(axis=0) - sums.std(axis=0) * [*signs, 1]
    return Constraint(random_sums, mean_sums(problem, [shown]), _EARLY_ENDING_SEVERITY)


def _is_repaired(again: Report, first: Report) -> bool:
    """Return whether the second audit passes, and its best policy is about as good as before."""
    if again.verdict != "pass" or again.strength == "solved":
        return again.verdict == "pass"
    hack, best = (summary.objective for summary in first.policies.values())
    span = (best - hack) / first.regret if first.regret else abs(best)
    return again.policies["best_at_task"].objective >= best - 2 * (first.tolerance or 0) * span


def _add_reward_code(problem: Problem, changes: dict[str, Any]) -> str:
    """Return the line of code that gives a trainer this reward, with some settings changed."""
    settings, source = replace(problem.settings, **changes, fit_weights=False), problem.source
    needs_task = (source in (*RULES, "vector") or is_matcher(source)) and settings.task != UNNAMED
    is_potential = "potential" in (*settings.repair, settings.pay)
    task_keys = ("task", "coarse", "targets") if needs_task else ()
    keywords = {key: value for key in task_keys if (value := getattr(settings, key))}
    for field in fields(RewardSettings):
        value = getattr(settings, field.name)
        if value != field.default and (field.name != "gamma" or is_potential):
            keywords[field.name] = list(value) if isinstance(value, tuple) else value
    demos = ", demos=demos" if problem.examples and takes_demos(source, settings.repair) else ""
    name = repr(source) if isinstance(source, str) else getattr(source, "__name__", "reward")
    arguments = "".join(f", {key}={value!r}" for key, value in keywords.items())
    return f"env = wayword.add_reward(env, {name}{arguments}{demos})"


def _confirmed(change: str, code: str, result: Report) -> Repair:
    return Repair(change, code, result.regret or 0.0, result.strength, result.claim)


def _flag(changes: Mapping[str, Any]) -> str:
    ((name, value),) = changes.items()
    formats = {"weights": format_weights, "repair": " ".join, "gamma": "{:g}".format}
    return f"--{name} {formats.get(name, str)(value)}"
