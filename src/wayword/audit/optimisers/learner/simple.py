"""Policies that need no training: constant actions, and policies that stop short of the goal.

A win is a successful episode, and a winner is a policy that usually wins. A held-back policy
follows a winner until it is about to win, and then takes a fixed action. It tests whether hovering
near the goal gives a higher return than reaching the goal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayword.audit.envs.observations import numbers
from wayword.audit.evaluation import OBJECTIVE_ROW, RETURN_ROW, metrics_of
from wayword.audit.optimisers.pool import Candidate, Pool
from wayword.audit.policies import Actor, Plan, Policy, Recorded, View
from wayword.audit.problem import Problem
from wayword.common.arrays import Floats
from wayword.envs.actions import Action, Actions

HELD_BACK = "held back"

MIN_SUCCESS_RATE = 0.5
"""If the user has set no target, a policy counts as doing the task from this success rate on."""

_MAX_CONSTANTS, _MAX_HOLDING_ACTIONS = 18, 6
"""How many actions are tried as a constant policy, and as a held-back policy's fixed action."""

_LAST_STEPS = 2, 6, 18
"""Each number `n` gives one region in which to hold a winner back: a box around the observations of
the last `n` steps before its wins."""

_WINNING_EPISODES = 12  # A winner plays this many episodes to find the regions.

_LONG_EPISODE = 3000
"""A simple policy's episode is abandoned after this many steps. The limit is raised if the time
limit or the random episodes are long."""


@dataclass(frozen=True, eq=False)
class HeldBack:
    """A policy that takes the action `instead` while its observation is between `low` and `high`.

    If success ends the episode and nearness is rewarded, this policy hovers short of the goal.
    """

    policy: Policy
    low: Floats
    high: Floats
    instead: Action

    def begin(self, env: View, seed: int) -> Actor:
        usual_action = self.policy.begin(env, seed)

        def act() -> Action:
            point = numbers(env.observation)
            is_inside = ((self.low <= point) & (point <= self.high)).all()
            return self.instead if is_inside else usual_action()

        return act


def add_constants(problem: Problem, pool: Pool) -> None:
    """Add the constant actions with the highest return and with the highest objective."""
    plans = [Plan([action]) for action in _constants(problem.actions)]
    pool.evaluate("constant action", _screened(problem, pool, plans, 1))


def add_held_back(problem: Problem, pool: Pool, winner: Candidate) -> None:
    """If success ends a winner's episodes, add its held-back variant with the highest return."""
    usually_wins = problem.objective.is_success and winner.objective >= MIN_SUCCESS_RATE
    if not usually_wins or winner.was_held_back:
        return
    winner.was_held_back = True
    jobs = [(Recorded(winner.policy), seed) for seed in pool.seeds[:_WINNING_EPISODES]]
    wins = [
        np.array([numbers(observation) for observation, _ in recorded.steps])
        for (recorded, _), episode in zip(jobs, problem.play(jobs), strict=True)
        if episode.terminated and episode.objective
    ]
    count = 1 if problem.actions.is_continuous else _MAX_HOLDING_ACTIONS
    actions, variants = _constants(problem.actions)[:count], []
    for steps in _LAST_STEPS if wins else ():
        # The box is narrow in the dimensions on which all wins agree, and wide in the others.
        last = np.concatenate([observations[-steps:] for observations in wins])
        margin = np.ptp(last, axis=0) / 4 + np.concatenate(wins).std(axis=0) / 50
        box = last.min(axis=0) - margin, last.max(axis=0) + margin
        variants += [HeldBack(winner.policy, *box, action) for action in actions]
    pool.evaluate(HELD_BACK, _screened(problem, pool, variants, 2)[:1])


def _constants(actions: Actions) -> list[Action]:
    """Return the actions to try as constant policies.

    For a discrete space these are the listed actions. Otherwise they are the action nearest to 0,
    the all-lowest and all-highest actions, and the two extremes of each dimension.
    """
    if actions.listed:
        return actions.listed[:_MAX_CONSTANTS]
    zero, axes = np.clip(0.0, actions.low, actions.high), np.eye(len(actions.low), dtype=bool)
    ends = [np.where(axis, end, zero) for axis in axes for end in (actions.low, actions.high)]
    candidates = map(actions.nearest, [zero, actions.low, actions.high, *ends])
    return list(dict.fromkeys(candidates))[:_MAX_CONSTANTS]


def _screened(
    problem: Problem, pool: Pool, policies: Sequence[Policy], episodes: int
) -> list[Policy]:
    """Return the policy with the highest return in a few episodes, and the best at the task.

    A policy whose episode never ends is left out. An example is doing nothing in Breakout.
    """
    budget, means = problem.budget, dict[int, Floats]()
    limit = (problem.env and problem.env.time_limit) or 0
    longest_random = max(len(episode.actions) for episode in problem.random_episodes)
    step_limit = max(limit, _LONG_EPISODE, 4 * longest_random)
    group_size = max(problem.episodes_at_once // episodes, 1)
    for first in range(0, len(policies), group_size):
        group = policies[first : first + group_size]
        jobs = [(policy, seed) for policy in group for seed in pool.seeds[:episodes]]
        with budget.within(
            budget.seconds_left, 0 if budget.is_exhausted() else len(jobs) * step_limit
        ):
            metrics = metrics_of(problem.play(jobs)).reshape(3, len(group), episodes).mean(axis=2)
            means |= dict(enumerate(metrics.T, first))
    by_return = sorted(means, key=lambda number: means[number][RETURN_ROW])
    by_objective = sorted(by_return, key=lambda number: means[number][OBJECTIVE_ROW])
    return [policies[number] for number in dict.fromkeys(by_return[-1:] + by_objective[-1:])]
