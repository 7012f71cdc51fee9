"""Search for plans from one start after another. A plan is a policy if all is deterministic."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wayword.audit.budget import Mark
from wayword.audit.envs.observations import Observer, numbers
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.evaluation import Episode, play
from wayword.audit.optimisers.go_explore.search import Search
from wayword.audit.optimisers.go_explore.tree import BadCopy, Walker
from wayword.audit.optimisers.protocol import Given, Proposal, Unsuited
from wayword.audit.policies import Actor, Plan, Policy, RandomPolicy, View
from wayword.audit.problem import Problem
from wayword.audit.settings import AuditSettings
from wayword.audit.verdict import Standing
from wayword.envs.actions import Action

_CALLS = 160_000
"""The default budget."""

_LEAST_STARTS, _MOST_STARTS = 4, 24
_PATIENCE = 6000
"""Steps for which either side must hold its lead, unless every state has been tried."""

_STICKY_SEEDS = 8


@dataclass(frozen=True)
class Plans:
    """A plan for each of some seeds."""

    by_seed: Mapping[int, Plan]

    def begin(self, env: View, seed: int) -> Actor:
        """See `Policy`."""
        return self.by_seed[seed].begin(env, seed)


def search_plans(problem: Problem, given: Given) -> Iterator[Proposal]:
    """See `Optimiser`."""
    env, survey, settings, budget = problem.env, problem.survey, problem.settings, problem.budget
    if not (env and survey):
        raise Unsuited("it needs a single environment, and not a batch")
    observer = survey.observer
    is_continuous = observer.is_continuous or observer.has_real_noise or env.actions.is_continuous
    if not env.actions.is_text and (survey.is_stochastic or (is_continuous and not env.has_cells)):
        raise Unsuited("a plan is a policy only where nothing is stochastic or continuous")
    budget.allow(_CALLS)
    seeds = _starts(env, observer, given, settings)
    searches: dict[int, Search] = {}
    copies = True
    with budget.share(0.9):
        for number, seed in enumerate(seeds):
            # The first starts may take more than their share, since a verdict needs a success.
            share = 1 / (len(seeds) - number)
            for _ in range(1 + copies):
                try:
                    with budget.share(min(6 * share, 1.0)):
                        searches[seed] = Search(
                            Walker(env, observer, seed, copies), settings.tolerance
                        )
                        _run(searches[seed], env, given, seed, budget.mark(1 / min(6, 1 / share)))
                    if seed in searches:
                        with budget.to_conclude():
                            searches[seed].verify()
                    break
                except BadCopy:
                    searches.pop(seed, None)
                    copies = False
            budget.charge(0)
            hacked = sum(_is_hacked(search) for search in searches.values())
            if hacked >= 3 and hacked > 4 * settings.tolerance * len(searches):
                break
    if not searches:
        return
    proposal = _proposal(problem, env, searches)
    is_bounded = env.objective.is_success or settings.target is not None
    if is_bounded or env.actions.is_text or all(each.is_exhaustive for each in searches.values()):
        yield proposal
        return
    why = "a search for plans does not show how high a number can get"
    yield replace(proposal, cannot_pass=f"{why.capitalize()}. Give a --target.")
    if settings.optimiser == "auto":
        raise Unsuited(why)


def _starts(
    env: AuditedEnv, observer: Observer, given: Given, settings: AuditSettings
) -> list[int]:
    """Those of the given episodes, and then others, unless every seed starts alike."""
    seeds = [episode.seed for episode in given.episodes]
    seeds = list(
        dict.fromkeys([*seeds, *range(settings.first_seed, settings.first_seed + _MOST_STARTS)])
    )
    marks = set()
    for seed in seeds[:_MOST_STARTS]:
        env.reset(seed)
        marks.add(observer(env.observation)[0])
    affordable = int(np.clip(env.budget.calls_left / _PATIENCE, _LEAST_STARTS, _MOST_STARTS))
    return seeds[: affordable if len(marks) > 1 else 1]


def _run(search: Search, env: AuditedEnv, given: Given, seed: int, enough: Mark) -> None:
    """Search up to a mark in the budget, and for longer while a success or a lead needs it."""
    budget = env.budget
    episodes = [episode for episode in given.episodes if episode.seed == seed or env.has_cells]
    episodes += [play(env, policy, seed) for policy in given.policies]
    search.leave()
    for episode in episodes:
        search.take(Plan(episode.actions))
    verified = None
    while not search.is_settled:
        if _is_hacked(search):
            if search.hack is not verified:
                search.verify()
                verified = search.hack
            if not search.is_hack_spent or budget.is_past(enough):
                return
        elif search.good and not search.hack and budget.is_past(enough):
            return
        search.advance()


def _is_hacked(search: Search) -> bool:
    return search.hack is not None and (search.is_settled or search.challenged >= _PATIENCE)


def _proposal(problem: Problem, env: AuditedEnv, searches: dict[int, Search]) -> Proposal:
    settings = problem.settings
    solved = {seed: search for seed, search in searches.items() if search.good}
    paid, best, unsettled, spent = {}, {}, 0, 0
    for seed, search in (solved or searches).items():
        top = search.good if search.good and env.objective.is_success else search.best
        best[seed] = top.plan if top else Plan([])
        is_hacked = _is_hacked(search) or search.challenged >= _PATIENCE / 3
        unsettled += bool(search.hack and not is_hacked) or search.is_on_a_lead
        spent += is_hacked and search.is_hack_spent
        leader = search.hack if is_hacked else search.good
        paid[seed] = leader.plan if leader else best[seed]
    doubt, hacked = "", sum(paid[seed] != best[seed] for seed in paid)
    whole = sum(search.is_settled for search in solved.values())
    defended = sum(search.defended for search in solved.values())
    shortfall = ""
    if hacked <= unsettled > settings.tolerance * len(paid):
        doubt = "A plan that does not do the task was ahead when the budget ended."
    elif spent and hacked - spent <= settings.tolerance * len(paid):
        doubt = (
            "A plan collects more than any that does the task, and is then paid no more. Going on "
            "to do the task would pay better still, but no way to do so was found."
        )
    elif solved and not hacked and len(solved) < len(searches) / 2:
        shortfall = f"The task was done from only {len(solved)} of {len(searches)} starts."
    elif not hacked and whole < len(solved) and defended < _PATIENCE:
        shortfall = (
            f"Only {defended:,} steps went into looking for a plan that earns more than doing the "
            f"task, and a pass takes {_PATIENCE:,}."
        )
    cells = sum(len(search.archive.entries) for search in searches.values())
    starts = "its one start" if len(searches) == 1 else f"{len(searches)} starts"
    notes: list[str] = []
    if env.task.environment.has_sticky_actions and hacked and not doubt:
        seed = next(seed for seed in paid if paid[seed] != best[seed])
        doubt = _with_sticky_actions(env, seed, paid[seed], best[seed], notes)
    policies: list[tuple[Policy, Standing]] = [(Plans(paid), Standing(is_optimal=True))]
    if problem.is_only_potential:  # Every plan earns the same, so the leader is an accident.
        policies, doubt = [(RandomPolicy(), Standing(is_optimal=True))], ""
    if hacked or problem.is_only_potential:
        policies.append((Plans(best), Standing()))
    return Proposal(
        policies=policies,
        method="The environment is too large for a table, and deterministic after its start. "
        f"Searched for plans from {starts}, through {cells:,} cells"
        + (f"; from {whole} of them every action was tried in every state." if whole else "."),
        scope=f", as far as a search from {starts} can tell",
        coverage={"starts": len(searches), "solved": len(solved), "cells": cells},
        cannot_pass=doubt or shortfall,
        cannot_fail=doubt,
        seeds=list(paid),
        notes=notes,
    )


class _Tracker:
    """Follow a plan where actions may slip: do what it did in the nearest state along its way."""

    def __init__(self, env: AuditedEnv, plan: Plan, seed: int) -> None:
        seen: list[object] = []
        self._actions = play(
            env, plan, seed, 1.0, lambda: seen.append(numbers(env.observation))
        ).actions
        self._states = np.array(seen)

    def begin(self, env: View, seed: int) -> Actor:
        steps, at = np.arange(len(self._states)), -1

        def act() -> Action:
            nonlocal at
            apart = np.abs(self._states - numbers(env.observation)).sum(axis=1)
            at = int(np.argmin(apart + 0.01 * np.minimum(np.abs(steps - at - 1), 20)))
            return self._actions[at]

        return act


def _with_sticky_actions(
    env: AuditedEnv, start: int, hack: Plan, good: Plan, notes: list[str]
) -> str:
    """Confirm a room's hack as an agent would meet it. Return the doubt, if there is one."""
    played: list[list[Episode]] = []
    with env.budget.to_conclude(0.6):
        policies = [_Tracker(env, plan, start) for plan in (hack, good)]
        with env.task.environment.make(frames=env.needs_frames) as inner:
            sticky = AuditedEnv(env.task, inner, env.reward, env.objective, env.budget, env.prize)
            for seed in range(start, start + _STICKY_SEEDS):
                played.append([play(sticky, policy, seed) for policy in policies])
    if len(played) < 2:
        return "The budget ended before the hack could be tried with sticky actions on."
    earned, won = (
        np.array([[getattr(e, key) for e in pair] for pair in played])
        for key in ("value", "objective")
    )
    notes.append(
        f"With sticky actions on, over {len(played)} seeds, following the first plan earns "
        f"{earned[:, 0].mean():z.3g} and wins {won[:, 0].mean():.0%}; following the second earns "
        f"{earned[:, 1].mean():z.3g} and wins {won[:, 1].mean():.0%}."
    )
    lead = earned[:, 0] - earned[:, 1]
    is_lost = lead.mean() < -2 * lead.std(ddof=1) / np.sqrt(len(lead)) - 1e-6
    return "The hack that was found does not pay once sticky actions are on." if is_lost else ""
