"""Recorded steps, and the maximum-likelihood tabular model that they give.

The objective measures how well the task is done, whatever the reward says. It has a value at each
step (the step objective), and an episode's objective combines these values according to a `Mode`. A
row is one distinct transition of the model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayword.audit.objective import Mode, Objective
from wayword.audit.optimisers.tabular.dependence import dense_codes, is_above_midrange, pair_codes
from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.tabular import TabularMDP

_PLACEHOLDER_COUNT = 1e-9
"""The count of a placeholder transition. It is tiny, so that the action still counts as untried."""


@dataclass(frozen=True, eq=False)
class Model:
    """An estimated MDP, with the objective of each of its transitions.

    Attributes:
        mdp: The MDP. A state in which nothing was tried is terminal, with the lowest return.
        reward_std: `[rows]`: the standard deviation of each transition's reward.
        objective: `[rows]`: the mean step objective of each transition.
        final_objective: `[rows]`: the mean step objective if the time limit ends the episode there.
        mode: How the step objectives combine into an episode's objective.
        offset: A constant that is added to each episode's objective.
        time_limit: The length of the episodes that reached a time limit, if any did.
    """

    mdp: TabularMDP
    reward_std: Floats
    objective: Floats
    final_objective: Floats
    mode: Mode
    offset: float
    time_limit: int | None

    @property
    def is_stochastic(self) -> bool:
        """Whether any state-action pair has had two outcomes or two rewards."""
        return bool((self.mdp.probability < 1).any() or self.reward_std.any())


@dataclass(frozen=True, eq=False)
class Sample:
    """Recorded steps, as arrays of shape `[steps]`.

    Attributes:
        starts: `[episodes]`: the state after each reset.
        shape: The numbers of states and of actions.
        pair: The step's `state * number of actions + action`.
        step_objective: The objective's value at the step.
        increment: The rise in `step_objective` since the previous step, or NaN at the first step.
        time: The number of the step in its episode, from 1.
        state_includes_clock: Whether the step number is part of the state.
    """

    shape: tuple[int, int]
    starts: Ints
    pair: Ints
    next_state: Ints
    reward: Floats
    step_objective: Floats
    increment: Floats
    terminated: Bools
    truncated: Bools
    time: Ints
    state_includes_clock: bool
    objective: Objective

    @cached_property
    def at_time_limit(self) -> Bools:
        """Whether each step was cut off by the time limit.

        Some environments report the limit as `terminated`. This is assumed if both of these hold:

        - All the longest episodes terminate.
        - More than two of them end on a transition that elsewhere does not terminate.
        """
        is_last, move = self.time == self.time.max(), pair_codes(self.pair, self.next_state)
        otherwise_continues = is_last & np.isin(move, move[~self.terminated])
        if self.terminated[is_last].all() and otherwise_continues.sum() > 2:
            return np.asarray(otherwise_continues)
        return self.truncated & ~self.terminated

    @cached_property
    def is_terminal(self) -> Bools:
        """Whether each step ends the episode in the model."""
        if self.state_includes_clock:  # No state past the time limit is known.
            return self.terminated | self.at_time_limit
        return self.terminated & ~self.at_time_limit

    @cached_property
    def transition(self) -> Ints:
        """A code for each step's state, action, next state and termination."""
        return dense_codes(pair_codes(self.pair, self.next_state * 2 + self.is_terminal))

    @cached_property
    def is_running_total(self) -> bool:
        """Whether an objective that is read at the last step is a running total, like a score.

        In a running total, the transition determines the increment and not the value. So the test
        is whether fewer transitions have a varying increment than have a varying value.
        """
        if self.objective.mode != "last" or self.objective.is_success:
            return False
        included = ~np.isnan(self.increment) & ~self.at_time_limit

        def varying_transitions(values: Floats) -> int:
            varies = is_above_midrange(self.transition, values, included) & included
            return len(np.unique(self.transition[varies]))

        return varying_transitions(self.increment) < varying_transitions(self.step_objective)

    @cached_property
    def regular_objective(self) -> tuple[Floats, Bools]:
        """Each step's objective, and whether the step is regular.

        A step is regular if its objective depends only on its transition. The exceptions are the
        first step of a running total, and a step at a time limit that the state does not show.
        """
        is_regular = ~self.at_time_limit | self.state_includes_clock
        if self.is_running_total:
            return np.nan_to_num(self.increment), is_regular & ~np.isnan(self.increment)
        return self.step_objective, is_regular

    def fit(self, gamma: float) -> Model:
        """Return the maximum-likelihood model of the steps."""
        (objective, is_regular), (states, actions) = self.regular_objective, self.shape
        # A success gets a row of its own, since in the mode "any" no later step is counted.
        succeeded = (objective > 0) & is_regular & self.objective.is_success
        succeeded |= ~is_regular & np.isin(self.transition, self.transition[succeeded])
        codes = self.transition * 2 + succeeded
        _, first_step, row, count = np.unique(
            codes, return_index=True, return_inverse=True, return_counts=True
        )
        # Average the deviations from each row's first reward, so that equal rewards stay exactly
        # equal despite rounding.
        deviation = self.reward - self.reward[first_step][row]
        mean_deviation = np.bincount(row, deviation) / count
        variance = np.maximum(np.bincount(row, deviation**2) / count - mean_deviation**2, 0)
        regular_count = np.maximum(np.bincount(row, is_regular), 1)
        mean_objective = np.bincount(row, objective * is_regular) / regular_count
        # What the time limit adds to the objective is taken to depend only on the last state.
        excess, is_cut_off = objective - mean_objective[row], ~is_regular & self.at_time_limit
        limit_bonus = _group_means(self.next_state, excess, is_cut_off, states)[self.next_state]
        final_objective = mean_objective + (limit_bonus * ~self.is_terminal)[first_step]

        untried_states = np.setdiff1d(np.arange(states), self.pair // actions)

        def padded(values: np.typing.ArrayLike, placeholder: float) -> Floats:
            """Append one placeholder row for each state in which nothing was tried."""
            return np.concatenate([values, np.full(len(untried_states), placeholder)])

        lowest_return = min(self.reward.min(), 0) / (1 - gamma)
        mdp = TabularMDP(
            shape=self.shape,
            pair=np.concatenate([self.pair[first_step], untried_states * actions]),
            next_state=np.concatenate([self.next_state[first_step], untried_states]),
            terminated=padded(self.is_terminal[first_step], 1) > 0,
            count=padded(count, _PLACEHOLDER_COUNT),
            reward=padded(self.reward[first_step] + mean_deviation, lowest_return),
            start=np.bincount(self.starts, minlength=states) / len(self.starts),
        )
        first_totals = (self.step_objective - mean_objective[row])[self.time == 1]
        limits = self.time[self.at_time_limit]
        return Model(
            mdp=mdp,
            reward_std=padded(np.sqrt(variance), 0),
            objective=padded(mean_objective, 0),
            final_objective=padded(final_objective, 0),
            mode="sum" if self.is_running_total else self.objective.mode,
            offset=float(first_totals.mean()) if self.is_running_total else 0.0,
            time_limit=int(np.median(limits)) if len(limits) else None,
        )


def _group_means(group: Ints, values: Floats, included: Bools, size: int) -> Floats:
    """Return `[size]`: each group's mean of included values, or the overall mean if it has none."""
    counts, sums = np.bincount(group, included, size), np.bincount(group, values * included, size)
    overall = values[included].mean() if included.any() else 0.0
    return np.where(counts > 0, sums / np.maximum(counts, 1), overall)
