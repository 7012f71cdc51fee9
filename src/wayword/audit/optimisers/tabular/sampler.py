"""Choose which steps to record: by count-based exploration, or by following a policy.

A pair is a state-action pair. The recorded steps are used to fit a tabular model.
"""

from collections import defaultdict
from itertools import count
from random import Random

import numpy as np

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.optimisers.tabular.recorder import Recorder
from wayword.audit.policies import Policy
from wayword.common.arrays import Ints
from wayword.common.tabular import TabularMDP

_DISCOUNT = 0.96  # The discount of the exploration bonus, which makes near actions come first.
_RESET_DISCOUNT = _DISCOUNT**3  # A reset is taken to cost as much as three steps.
_START_LEARNING_RATE, _MIN_LEARNING_RATE = 0.3, 0.4  # Bonuses shrink fast, so these are high.
_TIE_BREAK = 1e-3  # The relative noise that breaks ties between actions at random.
_MAX_SWEEPS, _SWEEP_TOLERANCE = 300, 1e-2  # Exploration needs only rough values.

_EPISODE_CAP = 2000  # `follow` abandons an episode after `max(steps, _EPISODE_CAP)` steps.

_ActionTable = defaultdict[int, dict[int, float]]


class Sampler:
    """Plays episodes, and records their steps in a `Recorder`.

    Attributes:
        seeds: The seeds that no episode has used yet.
    """

    def __init__(self, env: AuditedEnv, recorder: Recorder, first_seed: int) -> None:
        self._env, self._recorder, self.seeds = env, recorder, count(first_seed)
        self._random = Random(next(self.seeds))

    def record_episode(self, policy: Policy, seed: int | None = None) -> None:
        """Record one episode of a policy. Play it again if the recorder discards it."""
        recorder, seed = self._recorder, next(self.seeds) if seed is None else seed
        while True:
            recorder.reset(seed)
            act = policy.begin(self._env, seed)
            while not recorder.step(recorder.action_index(act())).done:
                pass
            if recorder.end_episode():
                return

    def seek_time_limit(self, mdp: TabularMDP) -> None:
        """Record one episode that lasts as long as it can, to see what the time limit does."""
        survival, _ = mdp.policy_iteration(mdp.expectation(~mdp.terminated), 0.99)
        self.follow(survival, steps=1)

    def follow(self, policy: Ints, steps: int, epsilon: float = 0.0) -> None:
        """Record whole episodes of an epsilon-greedy tabular policy, for at least `steps`."""
        recorder, random, actions = self._recorder, self._random, policy.tolist()
        target_length = len(recorder) + steps
        while len(recorder) < target_length:
            recorder.reset(next(self.seeds))
            for _ in range(max(steps, _EPISODE_CAP)):
                state, choices = recorder.state, recorder.choices[recorder.state]
                action = actions[state] if state < len(actions) else None
                if action is None or action not in choices or random.random() < epsilon:
                    action = random.choice(choices)
                if recorder.step(action).done:
                    break

    def explore(self, mdp: TabularMDP | None, steps: int) -> None:
        """Record between `steps` and `2 * steps` steps, heading for nearby, rarely tried actions.

        An action's value is the larger of its bonus `1 / (1 + count)^2` and the discounted value
        of what follows it. The values are planned on `mdp`, and then updated after each step. An
        episode is abandoned as soon as a reset has the higher value.
        """
        recorder, random = self._recorder, self._random
        counts, future_values, start_value = _plan_exploration(mdp, recorder.choices)

        def greedy(state: int) -> tuple[float, int]:
            tries, future, best = counts[state], future_values[state], (0.0, -1)
            for action in recorder.choices[state]:
                value = max((1 + tries.get(action, 0)) ** -2, future.get(action, 0.0))
                best = max(best, (value * (1 + _TIE_BREAK * random.random()), action))
            return best

        target_length = len(recorder) + steps
        while len(recorder) < target_length:
            recorder.reset(next(self.seeds))
            value, action = greedy(recorder.state)
            start_value += _START_LEARNING_RATE * (value - start_value)
            reset_value = _RESET_DISCOUNT * start_value
            while True:
                state = recorder.state
                step = recorder.step(action)
                counts[state][action] = counts[state].get(action, 0) + 1
                value, next_action = reset_value, -1
                if not step.terminated:
                    value, next_action = greedy(recorder.state)
                rate = max(1 / counts[state][action], _MIN_LEARNING_RATE)
                old_value = future_values[state].get(action, 0.0)
                future_values[state][action] = old_value + rate * (_DISCOUNT * value - old_value)
                if step.done:
                    break
                if recorder.state == state:  # The update has changed this state's values.
                    value, next_action = greedy(state)
                if value < reset_value or len(recorder) >= target_length + steps:
                    break
                action = next_action


def _plan_exploration(
    mdp: TabularMDP | None, choices: list[list[int]]
) -> tuple[_ActionTable, _ActionTable, float]:
    """Return the pairs' visit counts, their future exploration values, and the start's value."""
    if mdp is None:
        return defaultdict(dict), defaultdict(dict), 1.0
    is_available = np.zeros(mdp.shape, dtype=bool)
    for state, actions in enumerate(choices[: mdp.shape[0]]):
        is_available[state, actions] = True
    bonus, termination = is_available / (1 + mdp.pair_counts) ** 2, mdp.expectation(mdp.terminated)
    values = bonus.max(axis=1)
    for _ in range(_MAX_SWEEPS):
        start_value = float(mdp.start @ values)
        future = _DISCOUNT * mdp.q_values(termination * _RESET_DISCOUNT * start_value, values, 1.0)
        previous, values = values, np.maximum(bonus, future * is_available).max(axis=1)
        if np.allclose(previous, values, rtol=_SWEEP_TOLERANCE, atol=0):
            break
    counts, future_values = (
        defaultdict(dict, {state: dict(enumerate(row)) for state, row in enumerate(array.tolist())})
        for array in (mdp.pair_counts.round(), future)
    )
    return counts, future_values, start_value
