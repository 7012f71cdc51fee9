"""Reward progress towards satisfying a temporal logic formula over named events."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require
from wayword.text.formula import parse_formula
from wayword.text.monitor import Automaton

MAX_EVENTS = 10
MAX_TRANSITIONS = 2**17
"""The limit on a formula's transition table, which has `states * 2 ** events` entries."""


class FormulaProgress:
    """Reward each move through a formula's automaton by the change in the state's level.

    Let `needed(state)` be the fewest further events that would satisfy the formula. Then
    `level(state) = needed(start) - needed(state)`, and an episode's rewards sum to its final level.

    A state from which the formula cannot be satisfied gets the lowest level of any other state,
    minus 1. An agent that violates a "never" therefore loses more than it had gained.

    Args:
        formula: The formula's text.
        events: The event name of each input column. An event happens when its input is above 0.
        num_envs: The number of environments.
        repeat: Also give 1 at each step at which the formula holds and an event happens.
    """

    def __init__(self, formula: str, events: Sequence[str], num_envs: int, repeat: bool) -> None:
        self._after, self._level, self._accepts = _tabulate(formula, tuple(events))
        self._bits, self._repeat = 1 << np.arange(len(events)), repeat
        self._state = np.zeros(num_envs, dtype=np.int64)

    def begin(self, rows: Bools, steps: Ints | int) -> None:
        self._state[rows] = 0

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        """Return the change of level, split equally among the columns of the events that happen.

        If no event happens, it is split among all the columns.
        """
        happens, before = reward > 0, self._state
        self._state = self._after[before, happens @ self._bits]
        has_event = np.asarray(happens.any(axis=1))
        progress = self._level[self._state] - self._level[before]
        if self._repeat:
            progress = progress + (self._accepts[before] & self._accepts[self._state] & has_event)
        share = happens | ~has_event[:, None]
        shared: Floats = share * (progress / share.sum(axis=1))[:, None]
        return shared


@lru_cache(maxsize=8)
def _tabulate(formula: str, events: tuple[str, ...]) -> tuple[Ints, Floats, Bools]:
    """Return the transition table `[states, 2 ** events]`, the levels and the accepting states."""
    require(len(events) <= MAX_EVENTS, f"a rewarded formula has at most {MAX_EVENTS} events")
    automaton = Automaton(parse_formula(formula))
    event_sets = {
        sum(1 << i for i in chosen): frozenset(events[i] for i in chosen)
        for count in range(len(events) + 1)
        for chosen in combinations(range(len(events)), count)
    }
    state_ids, queue, rows = {automaton.start: 0}, deque([automaton.start]), []
    while queue:
        max_states = MAX_TRANSITIONS // len(event_sets)
        require(
            len(state_ids) <= max_states,
            f"the formula's automaton is over the limit of {max_states} states",
        )
        state, row = queue.popleft(), []
        for bits in range(len(event_sets)):
            after = automaton.after(state, event_sets[bits])
            if after not in state_ids:
                state_ids[after] = len(state_ids)
                queue.append(after)
            row.append(state_ids[after])
        rows.append(row)
    table, accepts = np.array(rows), np.array([automaton.accepts(state) for state in state_ids])

    # Bellman-Ford: find the fewest events that lead from each state to an accepting state.
    needed, cost = np.where(accepts, 0.0, np.inf), np.bitwise_count(np.arange(len(event_sets)))
    while True:
        updated = np.minimum(needed, (cost + needed[table]).min(axis=1))
        if np.array_equal(updated, needed):
            break
        needed = updated
    require(np.isfinite(needed[0]), "no episode can satisfy the formula")
    level, is_satisfiable = needed[0] - needed, np.isfinite(needed)
    return table, np.where(is_satisfiable, level, level[is_satisfiable].min() - 1), accepts
