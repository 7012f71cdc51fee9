"""Reward progress towards satisfying a temporal logic formula over named events."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache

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
    minus 1. Violating a constraint such as `always not lava` thus costs more than all the progress.

    Args:
        events: The event name of each input column. An event happens when its input is above 0.
        repeat: Once the formula holds, also give a reward of 1 for each step that has an event.
    """

    def __init__(self, formula: str, events: Sequence[str], num_envs: int, repeat: bool) -> None:
        self._next_state, self._level, self._accepts = _tabulate(formula, tuple(events))
        self._bits, self._repeat = 1 << np.arange(len(events)), repeat
        self._state = np.zeros(num_envs, dtype=np.int64)

    def begin(self, rows: Bools, steps: Ints | int) -> None:
        self._state[rows] = 0

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        """Return the change of level, split equally among the events that happen.

        If no event happens, the change is split among all the events.
        """
        happens, before = reward > 0, self._state
        self._state = self._next_state[before, happens @ self._bits]
        has_event = np.asarray(happens.any(axis=1))
        progress = self._level[self._state] - self._level[before]
        if self._repeat:
            progress = progress + (self._accepts[before] & self._accepts[self._state] & has_event)
        is_credited = happens | ~has_event[:, None]
        shaped: Floats = is_credited * (progress / is_credited.sum(axis=1))[:, None]
        return shaped


@lru_cache(maxsize=8)
def _tabulate(formula: str, events: tuple[str, ...]) -> tuple[Ints, Floats, Bools]:
    """Return the transition table `[states, 2 ** events]`, the levels and the accepting states."""
    require(len(events) <= MAX_EVENTS, f"a rewarded formula has at most {MAX_EVENTS} events")
    automaton = Automaton(parse_formula(formula))
    # Bit `i` of an index into this list says whether `events[i]` happens.
    event_sets = [
        frozenset(event for i, event in enumerate(events) if bits >> i & 1)
        for bits in range(2 ** len(events))
    ]
    max_states = MAX_TRANSITIONS // len(event_sets)
    state_ids, queue, rows = {automaton.start: 0}, deque([automaton.start]), []
    while queue:
        require(
            len(state_ids) <= max_states,
            f"the formula's automaton is over the limit of {max_states} states",
        )
        state, row = queue.popleft(), []
        for event_set in event_sets:
            after = automaton.after(state, event_set)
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
