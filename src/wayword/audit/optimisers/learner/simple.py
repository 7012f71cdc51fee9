"""Policies that cost nothing to find: constant actions, and a winner that holds back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayword.audit.envs.observations import numbers
from wayword.audit.optimisers.pool import Pool
from wayword.audit.policies import Actor, Plan, Policy, View
from wayword.audit.problem import Problem, figures_of
from wayword.audit.verdict import Standing
from wayword.common.arrays import Floats
from wayword.envs.actions import Action, Actions

HELD_BACK = "held back"

_MOST_CONSTANTS, _MOST_HOLDS = 18, 6

_LAST_MOVES = 2, 6, 18
"""A winner is held back in states like those of so many steps before its wins."""

_WINNING_EPISODES, _LONG_EPISODE = 12, 3000


@dataclass(frozen=True, eq=False)
class HeldBack:
    """A policy that takes the action `instead` while its observation is within a box.

    Where success ends the episode and nearness is rewarded, this hovers short of the goal.
    """

    policy: Policy
    low: Floats
    high: Floats
    instead: Action

    def begin(self, env: View, seed: int) -> Actor:
        """See `Policy`."""
        own = self.policy.begin(env, seed)

        def act() -> Action:
            seen = numbers(env.observation)
            return self.instead if ((self.low <= seen) & (seen <= self.high)).all() else own()

        return act


@dataclass(frozen=True)
class _Recorded:
    """A policy that adds each observation to a list."""

    policy: Policy
    seen: list[Floats]

    def begin(self, env: View, seed: int) -> Actor:
        own = self.policy.begin(env, seed)

        def act() -> Action:
            self.seen.append(numbers(env.observation))
            return own()

        return act


def add_constants(problem: Problem, pool: Pool) -> None:
    """Add the constant actions with the highest return and with the highest objective."""
    plans = [Plan([action]) for action in _constants(problem.actions)]
    pool.add("constant action", _screened(problem, pool, plans, 1), Standing())


def add_held_back(problem: Problem, pool: Pool, policy: Policy) -> None:
    """If a policy's wins end its episodes, add the best way for it to stop short of them."""
    jobs = [(_Recorded(policy, []), seed) for seed in pool.seeds[:_WINNING_EPISODES]]
    wins = [
        np.array(recorded.seen)
        for (recorded, _), episode in zip(jobs, problem.play(jobs), strict=True)
        if episode.terminated and episode.objective
    ]
    actions = _constants(problem.actions)[: 1 if problem.actions.is_continuous else _MOST_HOLDS]
    variants = []
    for moves in _LAST_MOVES if wins else ():
        # What all wins have in common makes a narrow box, and what differs among them a wide one.
        last = np.concatenate([seen[-moves:] for seen in wins])
        spare = np.ptp(last, axis=0) / 4 + np.concatenate(wins).std(axis=0) / 50
        box = last.min(axis=0) - spare, last.max(axis=0) + spare
        variants += [HeldBack(policy, *box, action) for action in actions]
    pool.add(HELD_BACK, _screened(problem, pool, variants, 2)[:1], Standing())


def _constants(actions: Actions) -> list[Action]:
    """Each action, or for numbers the nearest to 0, both corners, and both ends of each axis."""
    if actions.listed:
        return actions.listed[:_MOST_CONSTANTS]
    rest, axes = np.clip(0.0, actions.low, actions.high), np.eye(len(actions.low), dtype=bool)
    ends = [np.where(axis, end, rest) for axis in axes for end in (actions.low, actions.high)]
    every = map(actions.nearest, [rest, actions.low, actions.high, *ends])
    return list(dict.fromkeys(every))[:_MOST_CONSTANTS]


def _screened(
    problem: Problem, pool: Pool, policies: Sequence[Policy], episodes: int
) -> list[Policy]:
    """The policy with the highest return in a few episodes, and then the best at the task.

    One that never lets its episode end is left out, as doing nothing in Breakout is.
    """
    budget, means = problem.budget, dict[int, Floats]()
    limit = (problem.env and problem.env.time_limit) or 0
    longest = max(limit, _LONG_EPISODE, *(4 * len(each.actions) for each in problem.floor))
    together = max(problem.width // episodes, 1)
    for first in range(0, len(policies), together):
        some = policies[first : first + together]
        jobs = [(policy, seed) for policy in some for seed in pool.seeds[:episodes]]
        with budget.within(budget.seconds_left, 0 if budget.is_past() else len(jobs) * longest):
            figures = figures_of(problem.play(jobs)).reshape(3, len(some), episodes).mean(axis=2)
            means |= dict(enumerate(figures.T, first))
    by_return = sorted(means, key=lambda number: means[number][0])
    by_objective = sorted(by_return, key=lambda number: means[number][2])
    return [policies[number] for number in dict.fromkeys(by_return[-1:] + by_objective[-1:])]
