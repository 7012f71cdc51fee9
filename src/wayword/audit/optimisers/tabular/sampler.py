"""Choose what to record: whatever has been tried least, and what the policies in question do."""

from collections.abc import Iterable
from random import Random

import numpy as np

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.optimisers.tabular.states import Recorder
from wayword.audit.optimisers.tabular.table import Table
from wayword.audit.policies import Policy
from wayword.common.arrays import Ints

_NEARNESS = 0.96
"""Discounts the way to something untried, for each step."""

_RESET_COST = _NEARNESS**3


class Sampler:
    """Play episodes through a recorder, each from a new seed."""

    def __init__(self, env: AuditedEnv, recorder: Recorder, seeds: Iterable[int]) -> None:
        self._env, self._recorder, self.seeds = env, recorder, iter(seeds)
        self._random = Random(next(self.seeds))

    def watch(self, policy: Policy, seed: int | None = None) -> None:
        """One episode of any policy."""
        recorder, seed = self._recorder, next(self.seeds) if seed is None else seed
        while True:
            recorder.reset(seed)
            act = policy.begin(self._env, seed)
            while not any(recorder.step(recorder.number(act()))[3:]):
                pass
            if recorder.close_episode():
                return

    def last(self, table: Table) -> None:
        """One episode that lasts as long as it can, to see what the time limit brings."""
        self.follow(table.solve(table.mean(np.where(table.ends, 0.0, 1.0)), 0.99)[0], 1, 0.0)

    def follow(self, policy: Ints, steps: int, straying: float) -> None:
        """Whole episodes of a table's policy, with a random action at the chance `straying`."""
        recorder, random, actions = self._recorder, self._random, policy.tolist()
        enough = len(recorder) + steps
        while len(recorder) < enough:
            recorder.reset(next(self.seeds))
            for _ in range(max(steps, 2000)):
                state, choices = recorder.state, recorder.choices[recorder.state]
                strays = (
                    state >= len(actions)
                    or actions[state] not in choices
                    or random.random() < straying
                )
                if any(recorder.step(random.choice(choices) if strays else actions[state])[3:]):
                    break

    def explore(self, table: Table | None, steps: int) -> None:
        """Head for the least tried action that is near, and keep the plan up to date on the way."""
        recorder, random = self._recorder, self._random
        tries, onward, fresh = _planned(table, recorder.choices)

        def best(state: int) -> tuple[float, int]:
            while len(tries) <= state:
                tries.append({})
                onward.append({})
            counts, further = tries[state], onward[state]
            options = (
                (
                    max((1 + counts.get(a, 0)) ** -2, further.get(a, 0.0))
                    * (1 + 1e-3 * random.random()),
                    a,
                )
                for a in recorder.choices[state]
            )
            return max(options, default=(0.0, -1))

        enough = len(recorder) + steps
        while len(recorder) < enough:
            recorder.reset(next(self.seeds))
            worth, action = best(state := recorder.state)
            fresh, time = fresh + 0.3 * (worth - fresh), 0
            while not time or (worth >= _RESET_COST * fresh and len(recorder) < enough + steps):
                step, time = recorder.step(action), time + 1
                count = tries[state][action] = tries[state].get(action, 0) + 1
                worth, following = (
                    (_RESET_COST * fresh, -1) if step.terminated else best(recorder.state)
                )
                earlier = onward[state].get(action, 0.0)
                onward[state][action] = earlier + max(1 / count, 0.4) * (
                    _NEARNESS * worth - earlier
                )
                if step.terminated or step.truncated:
                    break
                if recorder.state == state:
                    worth, following = best(state)
                state, action = recorder.state, following


def untried(table: Table, choices: list[list[int]]) -> int:
    """How many actions have not been tried, in the states that have been reached."""
    return sum(map(len, choices[: table.shape[0]])) - int((table.tries >= 1).sum())


def _planned(
    table: Table | None, choices: list[list[int]]
) -> tuple[list[dict[int, float]], list[dict[int, float]], float]:
    """For each state and action its tries and the worth of going on, and the worth of a reset."""
    if table is None:
        return [], [], 1.0
    is_choice = np.zeros(table.shape, dtype=bool)
    for state, own in enumerate(choices[: table.shape[0]]):
        is_choice[state, own] = True
    bonus, ending = is_choice / (1 + table.tries) ** 2, table.mean(table.ends.astype(np.float64))
    values = bonus.max(axis=1)
    for _ in range(300):
        fresh = float(table.start @ values)
        onward = _NEARNESS * (
            (table.moves @ values).reshape(table.shape) + ending * _RESET_COST * fresh
        )
        before, values = values, np.maximum(bonus, onward * is_choice).max(axis=1)
        if np.allclose(before, values, 1e-2, 0):
            break
    counts, further = (
        [dict(enumerate(row)) for row in array.tolist()] for array in (table.tries.round(), onward)
    )
    return counts, further, fresh
