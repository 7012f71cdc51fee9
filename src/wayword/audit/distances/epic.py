"""The EPIC distance (Gleave et al. 2021, https://arxiv.org/abs/2006.13900).

With `S` and `S'` drawn from the states and `A` from the actions, each on its own::

    C(R)(s, a, s') = R(s, a, s') + E[gamma R(s', A, S') - R(s, A, S') - gamma R(S, A, S')]
    distance = sqrt((1 - correlation of the two C(R) over transitions) / 2)

So it asks a reward about transitions that never happen.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from random import Random
from typing import Any

import numpy as np

from wayword.audit.distances.coverage import Transition, key_of
from wayword.common.arrays import Floats

RewardFunction = Callable[[Any, Any, Any], float]

_MOST_PAIRS = 256
"""Of an action and a state, in the expectation. With fewer than this, it is exact."""

_ROUNDING = 1e-6
"""The share of a reward's size that is taken for rounding, which is more than a float32's."""

_REPEATS_WITHIN = 1e-3
"""A change of this share of a reward's spread hardly reaches the distance's third decimal."""


def repeats(reward: RewardFunction, transitions: Sequence[Transition], which: int) -> bool:
    """Whether a reward, asked again out of turn, gives what it gave in the episodes."""
    weights = np.array([one.weight for one in transitions])
    given = np.array([one.rewards[which] for one in transitions])
    again = np.array([reward(one.before, one.action, one.after) for one in transitions])
    spread = _length(given - np.average(given, weights=weights), weights)
    allowed = _REPEATS_WITHIN * spread + _ROUNDING * _length(given, weights)
    return _length(again - given, weights) <= allowed


def epic(
    rewards: Sequence[RewardFunction],
    transitions: Sequence[Transition],
    actions: Sequence[Any],
    gamma: float,
) -> float:
    """Each transition counts by its weight. With no `actions`, those of the transitions serve."""
    weights = np.array([one.weight for one in transitions])
    states, state_weights = {}, dict[int, float]()
    for one in transitions:
        for state in one.before, one.after:
            states[key := key_of(state)] = state
            state_weights[key] = max(state_weights.get(key, 0.0), one.weight)
    draw = Random(0).choices
    if actions and len(actions) * len(states) <= _MOST_PAIRS:
        pairs = list(product(actions, states.values()))
    else:
        taken = draw([one.action for one in transitions], weights.tolist(), k=_MOST_PAIRS)
        seen = draw(list(states.values()), list(state_weights.values()), k=_MOST_PAIRS)
        pairs = list(zip(draw(actions, k=_MOST_PAIRS) if actions else taken, seen, strict=True))

    def standardised(reward: RewardFunction) -> Floats:
        """`C(R)`, centred and of length 1. Its last term is a constant, which centring removes."""

        @cache
        def onward(key: int) -> float:
            return float(np.mean([reward(states[key], action, after) for action, after in pairs]))

        raw = np.array([reward(one.before, one.action, one.after) for one in transitions])
        shaped = raw + [
            gamma * onward(key_of(one.after)) - onward(key_of(one.before)) for one in transitions
        ]
        shaped -= np.average(shaped, weights=weights)
        is_flat = np.abs(shaped).max() <= _ROUNDING * np.abs(raw).max()
        return np.zeros_like(shaped) if is_flat else np.asarray(shaped / _length(shaped, weights))

    a, b = map(standardised, rewards)
    return _length(a - b, weights) / 2


def _length(values: Floats, weights: Floats) -> float:
    return float(np.sqrt(np.average(values**2, weights=weights)))
