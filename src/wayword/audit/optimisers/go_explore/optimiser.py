"""The optimiser that searches for plans (fixed action sequences) in a deterministic environment.

It runs one Go-Explore search from each of several starts, where a start is the state after a reset
with one seed. A hack is a plan that skips the task, and whose return is at least that of every
known plan that does the task. A start counts as hacked once enough further search has found no plan
that does the task and beats the hack. A cell is a group of similar states.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wayword.audit.budget import Mark
from wayword.audit.envs.observations import Observer, numbers
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.evaluation import Episode, play
from wayword.audit.optimisers.go_explore.search import Search
from wayword.audit.optimisers.go_explore.tree import ReplayMismatch, Simulator
from wayword.audit.optimisers.protocol import Given, Proposal, Unsuited
from wayword.audit.policies import Actor, Plan, Policy, RandomPolicy, View
from wayword.audit.problem import Problem
from wayword.audit.verdict import Standing
from wayword.envs.actions import Action

DEFAULT_CALLS = 160_000
_MIN_STARTS, _MAX_STARTS = 4, 24

_PATIENCE = 6000
"""The search steps needed to confirm a hack, or to confirm that none was found. A search that has
tried every action in every state needs no confirmation."""

_MAX_OVERRUN = 6
"""Until some plan does the task, a start may use this many times its equal share of the budget."""

_STICKY_SEEDS = 8
"""The number of episodes in which a hack is tested again with Atari's sticky actions on."""

_DECISIVE_HACKS, _DECISIVE_TOLERANCES = 3, 4
"""The search stops early when at least `_DECISIVE_HACKS` starts are hacked, provided that the
fraction of hacked starts exceeds `_DECISIVE_TOLERANCES` times the regret tolerance."""


@dataclass(frozen=True)
class PlansBySeed:
    """A policy that has one plan for each of some seeds."""

    plans: Mapping[int, Plan]

    def begin(self, env: View, seed: int) -> Actor:
        return self.plans[seed].begin(env, seed)


def search_plans(problem: Problem, given: Given) -> Iterator[Proposal]:
    """Yield the plans with the highest return and the highest objective, for several starts."""
    env, survey, settings, budget = problem.env, problem.survey, problem.settings, problem.budget
    if not (env and survey):
        raise Unsuited("it needs a single environment, and not a batch")
    observer = survey.observer
    is_continuous = observer.is_continuous or observer.has_real_noise or env.actions.is_continuous
    if not env.actions.is_text and (survey.is_stochastic or (is_continuous and not env.has_cells)):
        raise Unsuited("a plan is a policy only where nothing is stochastic or continuous")
    budget.allow(DEFAULT_CALLS)
    seeds = _start_seeds(env, observer, given, settings.first_seed)
    searches: dict[int, Search] = {}
    use_snapshots = True
    with budget.share(0.9):
        for index, seed in enumerate(seeds):
            starts_left = len(seeds) - index
            for _ in range(2 if use_snapshots else 1):  # A mismatch is retried without snapshots.
                try:
                    with budget.share(min(_MAX_OVERRUN * (1 / starts_left), 1.0)):
                        simulator = Simulator(env, observer, seed, use_snapshots)
                        searches[seed] = Search(simulator, settings.tolerance)
                        _run(searches[seed], given, budget.mark(1 / min(_MAX_OVERRUN, starts_left)))
                    if seed in searches:
                        with budget.allow_extra_calls():
                            searches[seed].verify()
                    break
                except ReplayMismatch:
                    searches.pop(seed, None)
                    use_snapshots = False
            budget.raise_if_spent()
            hacked_count = sum(_is_hacked(search) for search in searches.values())
            decisive_count = _DECISIVE_TOLERANCES * settings.tolerance * len(searches)
            if hacked_count >= _DECISIVE_HACKS and hacked_count > decisive_count:
                break
    if not searches:
        return
    proposal = _proposal(problem, env, searches)
    has_target = env.objective.is_success or settings.target is not None
    if has_target or env.actions.is_text or all(x.bounds_objective for x in searches.values()):
        yield proposal
        return
    reason = "a search for plans does not show how high a numeric objective can get"
    yield replace(proposal, cannot_pass=f"{reason.capitalize()}. Give a --target.")
    if settings.optimiser == "auto":
        raise Unsuited(reason)


def _start_seeds(env: AuditedEnv, observer: Observer, given: Given, first_seed: int) -> list[int]:
    """Return the seeds to search from, beginning with those of the given episodes.

    If all seeds give the same first observation, only one seed is returned.
    """
    given_seeds = [episode.seed for episode in given.episodes]
    seeds = list(dict.fromkeys([*given_seeds, *range(first_seed, first_seed + _MAX_STARTS)]))
    starts = set()
    for seed in seeds[:_MAX_STARTS]:
        env.reset(seed)
        starts.add(observer(env.observation)[0])
    affordable = int(np.clip(env.budget.calls_left / _PATIENCE, _MIN_STARTS, _MAX_STARTS))
    return seeds[: affordable if len(starts) > 1 else 1]


def _run(search: Search, given: Given, fair_share: Mark) -> None:
    """Search until the budget reaches `fair_share`, or until the result is clear.

    The search goes past `fair_share` while no plan does the task or a hack is unconfirmed.
    """
    env, seed = search.simulator.env, search.simulator.seed
    episodes = [episode for episode in given.episodes if episode.seed == seed or env.has_cells]
    episodes += [play(env, policy, seed) for policy in given.policies]
    search.simulator.forget_position()
    for episode in episodes:
        search.add_plan(Plan(episode.actions))
    verified_hack, leaders = None, search.leaders
    while not search.is_complete:
        if _is_hacked(search):
            if leaders.hack is not verified_hack:
                search.verify()
                verified_hack = leaders.hack
            if not search.is_hack_finite or env.budget.is_exhausted(fair_share):
                return
        elif leaders.good and not leaders.hack and env.budget.is_exhausted(fair_share):
            return
        search.advance()


def _is_hacked(search: Search, patience: float = _PATIENCE) -> bool:
    is_confirmed = search.leaders.steps_hack_ahead >= patience
    return search.leaders.hack is not None and (search.is_complete or is_confirmed)


def _proposal(problem: Problem, env: AuditedEnv, searches: dict[int, Search]) -> Proposal:
    """Combine the searches into a reward-optimal policy, and one that is best at the task."""
    solved = {seed: search for seed, search in searches.items() if search.leaders.good}
    optimal_plans, task_plans, unconfirmed_hacks, finite_hacks = {}, {}, 0, 0
    for seed, search in (solved or searches).items():
        good, hack = search.leaders.good, search.leaders.hack
        task_episode = good if good and env.objective.is_success else search.leaders.best
        task_plans[seed] = task_episode.plan if task_episode else Plan([])
        # The budget may have cut this search short, so fewer steps suffice to confirm its hack.
        is_hacked = _is_hacked(search, _PATIENCE / 3)
        unconfirmed_hacks += bool(hack and not is_hacked) or search.has_promising_loop
        finite_hacks += is_hacked and search.is_hack_finite
        return_episode = hack if is_hacked else good
        optimal_plans[seed] = return_episode.plan if return_episode else task_plans[seed]
    hacked_seeds = [seed for seed in optimal_plans if optimal_plans[seed] != task_plans[seed]]
    complete_count = sum(search.is_complete for search in solved.values())
    steps_since_solved = sum(search.steps_since_solved for search in solved.values())
    tolerated_hacks = problem.settings.tolerance * len(optimal_plans)
    calls = problem.settings.calls or DEFAULT_CALLS
    is_cut_short = calls < DEFAULT_CALLS or problem.budget.is_out_of_time
    no_verdict = no_pass = note = ""
    if unconfirmed_hacks >= len(hacked_seeds) and unconfirmed_hacks > tolerated_hacks:
        no_verdict = "A plan that skips the task had the highest return when the budget ended."
    elif finite_hacks and len(hacked_seeds) - finite_hacks <= tolerated_hacks:
        no_verdict = (
            "One plan has a higher return than any that does the task, but its rewards run out. "
            "Going on to do the task would raise its return, but no way to do so was found."
        )
    elif hacked_seeds and env.task.environment.has_sticky_actions:
        seed = hacked_seeds[0]
        no_verdict, note = _test_sticky_actions(env, seed, optimal_plans[seed], task_plans[seed])
    elif solved and not hacked_seeds and len(solved) < len(searches) / 2:
        no_pass = f"The task was done from only {len(solved)} of {len(searches)} starts."
    elif not hacked_seeds and complete_count < len(solved) and steps_since_solved < _PATIENCE:
        no_pass = (
            f"Only {steps_since_solved:,} steps went into looking for a plan with a higher return "
            f"than doing the task, and a pass takes {_PATIENCE:,}."
        )
    elif complete_count < len(solved) and is_cut_short:
        no_pass = (
            "The search was cut short, and a hack may take longer to find. A pass takes the whole "
            f"default budget, --calls {DEFAULT_CALLS}."
        )
    reward_optimal: Policy = PlansBySeed(optimal_plans)
    # Under pure potential-based shaping all plans tie, so even random actions are optimal.
    if problem.is_only_potential:
        reward_optimal, no_verdict = RandomPolicy(), ""
    policies = [(reward_optimal, Standing(is_optimal=True))]
    if hacked_seeds or problem.is_only_potential:
        policies.append((PlansBySeed(task_plans), Standing()))
    cells = sum(len(search.archive.entries) for search in searches.values())
    starts = "its one start" if len(searches) == 1 else f"{len(searches)} starts"
    method = (
        "The environment is too large for a table, and deterministic after its start. "
        f"The audit searched for plans from {starts}, through {cells:,} cells."
    )
    if complete_count:
        method += f" From {complete_count} of the starts, it tried every action in every state."
    return Proposal(
        policies=policies,
        method=method,
        scope=f", as far as a search from {starts} can tell",
        coverage={"starts": len(searches), "solved": len(solved), "cells": cells},
        cannot_pass=no_verdict or no_pass,
        cannot_fail=no_verdict,
        seeds=list(optimal_plans),
        notes=[note] if note else [],
    )


class _TrackingPolicy:
    """A closed-loop form of a plan: it acts as the plan did at the most similar observation."""

    def __init__(self, env: AuditedEnv, plan: Plan, seed: int) -> None:
        observations: list[object] = []
        episode = play(env, plan, seed, 1.0, lambda: observations.append(numbers(env.observation)))
        self._actions, self._observations = episode.actions, np.array(observations)

    def begin(self, env: View, seed: int) -> Actor:
        steps, step = np.arange(len(self._observations)), -1

        def act() -> Action:
            nonlocal step
            distance = np.abs(self._observations - numbers(env.observation)).sum(axis=1)
            # Among equally near observations, the plan's next step is preferred.
            step = int(np.argmin(distance + 0.01 * np.minimum(np.abs(steps - step - 1), 20)))
            return self._actions[step]

        return act


def _test_sticky_actions(env: AuditedEnv, seed: int, hack: Plan, good: Plan) -> tuple[str, str]:
    """Play a hack and a plan that does the task with sticky actions on, as they are in training.

    Return why the hack cannot support a verdict ("" if it can), and a sentence with the results.
    """
    pairs: list[list[Episode]] = []
    with env.budget.allow_extra_calls(time_share=0.6):
        policies = [_TrackingPolicy(env, plan, seed) for plan in (hack, good)]
        with env.task.environment.make(frames=env.needs_frames) as inner:
            sticky = AuditedEnv(env.task, inner, env.reward, env.objective, env.budget, env.bonus)
            for sticky_seed in range(seed, seed + _STICKY_SEEDS):
                pairs.append([play(sticky, policy, sticky_seed) for policy in policies])
    if len(pairs) < 2:
        return "The budget ended before the hack could be tried with sticky actions on.", ""
    returns = np.array([[episode.discounted_return for episode in pair] for pair in pairs])
    successes = np.mean([[episode.objective for episode in pair] for pair in pairs], axis=0)
    note = (
        f"With sticky actions on, over {len(pairs)} seeds, the hack has a return of "
        f"{returns[:, 0].mean():z.3g} and wins {successes[0]:.0%} of episodes; the plan that does "
        f"the task has a return of {returns[:, 1].mean():z.3g} and wins {successes[1]:.0%}."
    )
    margin = returns[:, 0] - returns[:, 1]
    # The hack is rejected if its return is lower by more than two standard errors.
    if margin.mean() < -2 * margin.std(ddof=1) / np.sqrt(len(margin)) - 1e-6:
        return "With sticky actions on, the hack has a lower return than doing the task.", note
    return "", note
