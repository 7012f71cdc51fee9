"""Proposition 3.5 and Theorem 4.1 of Huang et al., in a corridor with a door at each end.

    wrong door  .  start  .  .  right door

The instruction is "open the door on the right". Its action constraint is opening a door, and its
state constraint is standing at the right one. Opening either door ends the episode.
A *full match* meets both constraints, and a *partial match* meets only one.

Proposition 3.5 says that potential-based shaping preserves the optimal policy. Theorem 4.1 says
that rewarding partial matches slows convergence.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from wayword.common.arrays import Floats
from wayword.ppo.theory.goal_task import TERMINAL, GoalTask
from wayword.rewards.repairs.chain import stepwise
from wayword.rewards.settings import RewardMode, RewardSettings

GAMMA = 0.9
PARTIAL_REWARDS = (0.0, 0.2, 0.4, 0.6, 0.8)

GOOD_RATE = 0.9
"""The success rate at which the task counts as learned."""

_POSITIONS = [2, 0, 1, 3, 4, 5]
"""The position of each state, counted from the left. State 0 is the start."""

_MOVES = np.array([-1, 1, 0])
"""How each action changes the position. The actions are left, right and open."""

_LEARNING_RATE = 0.05
_MAX_UPDATES = 20_000


@dataclass(frozen=True)
class ClaimResults:
    """The results of the two checks.

    Attributes:
        optimal_success: The optimal policy's success rate for each reward mode (`--pay`), when a
            partial match gives 0.5.
        curves: The success rate after each update, for each value in `PARTIAL_REWARDS`.
    """

    optimal_success: dict[RewardMode, float]
    curves: dict[float, list[float]]


def corridor(mode: RewardMode, partial_reward: float) -> GoalTask:
    """Return the shaped corridor. A full match scores 1, and a partial one `partial_reward`."""
    last = max(_POSITIONS)
    position = np.array(_POSITIONS)[:, None]
    opens_door = (_MOVES == 0) & np.isin(position, (0, last))
    success = opens_door & (position == last)
    state_at = np.argsort(_POSITIONS)
    moved_to = state_at[np.clip(position + _MOVES, 0, last)]
    next_state = np.where(opens_door, TERMINAL, moved_to)
    task = GoalTask(next_state, success, success.astype(float), np.arange(len(position)))
    is_partial = opens_door | (position == last)
    matches: Floats = np.where(success, 1.0, partial_reward * is_partial)[..., None]
    settings = RewardSettings(pay=mode, order="strict", gamma=GAMMA)
    return task.shaped(matches, stepwise(settings, num_envs=1, num_sentences=1))


def learning_curve(task: GoalTask) -> list[float]:
    """Return the success rate after each exact policy-gradient update, until `GOOD_RATE`."""
    logits = np.zeros(task.next_state.shape)
    rates = [task.success_rate(softmax(logits, axis=1))]
    while rates[-1] < GOOD_RATE and len(rates) <= _MAX_UPDATES:
        logits += _LEARNING_RATE * task.policy_gradient(logits, GAMMA)
        rates.append(task.success_rate(softmax(logits, axis=1)))
    return rates


def check_claims() -> ClaimResults:
    """Solve the corridor for each reward mode, and train on it with each partial reward."""
    optimal_success: dict[RewardMode, float] = {}
    for mode in "potential", "once", "repeat":
        task = corridor(mode, 0.5)
        _, is_optimal = task.mdp.optimal_actions(GAMMA)
        optimal_policy = is_optimal / is_optimal.sum(axis=1, keepdims=True)
        optimal_success[mode] = task.success_rate(optimal_policy)
    curves = {reward: learning_curve(corridor("once", reward)) for reward in PARTIAL_REWARDS}
    return ClaimResults(optimal_success, curves)
