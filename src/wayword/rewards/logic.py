"""Reward progress through a temporal formula, in place of steps in order."""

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
    """Reward progress through a formula's automaton: +1 for each event closer, -1 for each farther.

    A state's level is the number of events needed at the start, minus the number still needed. A
    state from which the formula cannot be satisfied is 1 below the lowest other level, so violating
    a "never" loses more than was gained. An episode's rewards sum to its final level.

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
        """Return the change of level, split among the events that happen, or else among all."""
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
    sets = {
        sum(1 << i for i in chosen): frozenset(events[i] for i in chosen)
        for count in range(len(events) + 1)
        for chosen in combinations(range(len(events)), count)
    }
    state_ids, queue, rows = {automaton.start: 0}, deque([automaton.start]), []
    while queue:
        require(
            len(state_ids) * len(sets) <= MAX_TRANSITIONS,
            f"the formula has over the limit of {MAX_TRANSITIONS // len(sets)} states to reward",
        )
        state, row = queue.popleft(), []
        for bits in range(len(sets)):
            after = automaton.after(state, sets[bits])
            if after not in state_ids:
                state_ids[after] = len(state_ids)
                queue.append(after)
            row.append(state_ids[after])
        rows.append(row)
    table, accepts = np.array(rows), np.array([automaton.accepts(state) for state in state_ids])

    # Relax the number of events on the shortest path to acceptance, until it stops changing.
    needed, cost = np.where(accepts, 0.0, np.inf), np.bitwise_count(np.arange(len(sets)))
    while True:
        fewer = np.minimum(needed, (cost + needed[table]).min(axis=1))
        if np.array_equal(fewer, needed):
            break
        needed = fewer
    require(np.isfinite(needed[0]), "no episode can satisfy the formula")
    level, is_satisfiable = needed[0] - needed, np.isfinite(needed)
    return table, np.where(is_satisfiable, level, level[is_satisfiable].min() - 1), accepts
