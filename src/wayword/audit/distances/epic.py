"""The EPIC distance (Gleave et al. 2021, https://arxiv.org/abs/2006.13900).

With the states `S` and `S'` and the action `A` drawn independently::

    C(R)(s, a, s') = R(s, a, s') + E[gamma R(s', A, S') - R(s, A, S') - gamma R(S, A, S')]
    distance = sqrt((1 - correlation of the two C(R) over transitions) / 2)

EPIC therefore calls each reward on transitions that never happen.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from random import Random
from typing import Any

import numpy as np

from wayword.audit.distances.coverage import Transition, observation_key
from wayword.common.arrays import Floats

RewardFunction = Callable[[Any, Any, Any], float]
"""A reward as a function of the observation, the action and the next observation."""

_ROUNDING = 1e-6
"""Differences below this share of a reward's magnitude count as float32 rounding error."""

_REPEAT_TOLERANCE = 1e-3
"""A repeated call may differ by this share of the reward's standard deviation, which hardly affects
the 3 decimals with which the distance is printed."""


def is_repeatable(reward: RewardFunction, transitions: Sequence[Transition], index: int) -> bool:
    """Return whether calling a reward again gives each transition's recorded `rewards[index]`."""
    weights = np.array([step.weight for step in transitions])
    recorded = np.array([step.rewards[index] for step in transitions])
    spread = _norm(recorded - np.average(recorded, weights=weights), weights)
    allowed = _REPEAT_TOLERANCE * spread + _ROUNDING * _norm(recorded, weights)
    return _norm(_evaluate(reward, transitions) - recorded, weights) <= allowed


def epic(
    rewards: Sequence[RewardFunction],
    transitions: Sequence[Transition],
    actions: Sequence[Any],
    gamma: float,
    draws: int,
) -> float:
    """Return the distance between two rewards, over weighted transitions.

    The expectation is estimated from `draws` random action-state pairs. If at most `draws` pairs
    exist, it is computed exactly. If `actions` is empty, actions are sampled from the transitions.
    """
    weights = np.array([step.weight for step in transitions])
    states, state_weights = {}, dict[int, float]()
    for step in transitions:
        for state in step.observation, step.next_observation:
            states[key := observation_key(state)] = state
            state_weights[key] = max(state_weights.get(key, 0.0), step.weight)
    if actions and len(actions) * len(states) <= draws:
        pairs = list(product(actions, states.values()))
    else:
        draw = Random(0).choices
        drawn_actions = draw([step.action for step in transitions], weights.tolist(), k=draws)
        drawn_states = draw(list(states.values()), list(state_weights.values()), k=draws)
        if actions:
            drawn_actions = draw(actions, k=draws)
        pairs = list(zip(drawn_actions, drawn_states, strict=True))

    def standardised(reward: RewardFunction) -> Floats:
        """Return `C(R)`, centred and of norm 1. Centring cancels the formula's last term."""

        @cache
        def mean_reward_from(key: int) -> float:
            return float(np.mean([reward(states[key], action, state) for action, state in pairs]))

        raw = _evaluate(reward, transitions)
        canonical = raw + [
            gamma * mean_reward_from(observation_key(step.next_observation))
            - mean_reward_from(observation_key(step.observation))
            for step in transitions
        ]
        canonical -= np.average(canonical, weights=weights)
        if np.abs(canonical).max() <= _ROUNDING * np.abs(raw).max():
            return np.zeros_like(canonical)
        return np.asarray(canonical / _norm(canonical, weights))

    a, b = map(standardised, rewards)
    return _norm(a - b, weights) / 2


def _evaluate(reward: RewardFunction, transitions: Sequence[Transition]) -> Floats:
    return np.array([reward(x.observation, x.action, x.next_observation) for x in transitions])


def _norm(values: Floats, weights: Floats) -> float:
    return float(np.sqrt(np.average(values**2, weights=weights)))
