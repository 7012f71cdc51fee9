"""A seeded family of environments with awkward spaces and behaviour, which record their steps.

`generated:Env` and `generated:reward` use the `Variant` that is in `CURRENT`.
"""

from copy import deepcopy
from itertools import count

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def int32_discrete():
    try:
        return spaces.Discrete(4, start=2, dtype=np.int32)
    except TypeError:  # Older versions of Gymnasium have only int64.
        return spaces.Discrete(4, start=2)


ACTIONS = [
    lambda: spaces.Discrete(3, start=-1),
    lambda: spaces.Box(-2, 2, (2,), np.int32),
    lambda: spaces.Box(-0.1, 0.1, (3,), np.float64),
    int32_discrete,
    lambda: spaces.Box(0, 3, (2, 2), np.uint16),
    lambda: spaces.Box(0.1, 0.3, (1,), np.float16),
    lambda: spaces.Box(np.float32([0, -np.inf]), np.float32([np.inf, 0.7])),
    lambda: spaces.Box(0, 1, (2,), bool),
]
OBSERVATIONS = [
    lambda: spaces.Box(-1, 1, (3,), np.float32),
    lambda: spaces.Box(1e9 - 1, 1e9 + 1, (2,), np.float64),
    lambda: spaces.Box(-5, 5, (2, 2), np.int16),
    lambda: spaces.Discrete(5, start=-2),
    lambda: spaces.MultiDiscrete([2, 3], start=[1, -1]),
    lambda: spaces.MultiBinary(4),
    lambda: spaces.Box(0, 255, (36, 40), np.uint8),
]
INFO_VALUES = [
    lambda rng: [0, 0.75, True][rng.integers(3)],
    lambda rng: [None, 1.5][rng.integers(2)],
    lambda rng: np.arange(rng.integers(4)),
    lambda rng: [np.zeros(2, np.int8), np.full(2, 0.25)][rng.integers(2)],
    lambda rng: [None, {"a": 1}, {"a": 0.5, "b": "text"}][rng.integers(3)],
    lambda rng: ["", "longer text", [1, 2], 7][rng.integers(4)],
]
CURRENT = []


class Variant:
    """One member of the family.

    `steps` holds each transition as the environment made it, and `shown` as the reward function
    received it. Both are keyed by the step's id.
    """

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.actions = ACTIONS[seed % len(ACTIONS)]()
        first, second = (
            OBSERVATIONS[seed % len(OBSERVATIONS)](),
            OBSERVATIONS[rng.integers(len(OBSERVATIONS))](),
        )
        whole = first, spaces.Dict({"a": first, "b": second}), spaces.Tuple([first, second])
        self.observations = whole[seed % 3]
        self.extras = {
            f"extra{i}": INFO_VALUES[i] for i in rng.choice(len(INFO_VALUES), 3, replace=False)
        }
        self.as_reward = [float, np.float32, int, lambda r: np.array([r])][rng.integers(4)]
        self.ids, self.steps, self.shown, self.options = count(), {}, {}, []

    def reward(self, observation, action, next_observation, info):
        self.shown[int(info["id"])] = deepcopy((observation, action, next_observation, info))
        return int(info["id"]) / 4


class Env(gym.Env):
    """An environment that reuses its observation and `info` objects, and overwrites actions."""

    def __init__(self):
        (self.case,) = CURRENT
        self.observation_space = deepcopy(self.case.observations)
        self.action_space = self.case.actions
        self.obs, self.info = self.observation_space.sample(), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.case.options.append(options)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.info.clear()
        return self.observe(), self.info

    def step(self, action):
        rng, before, given = self.np_random, deepcopy(self.obs), deepcopy(action)
        if isinstance(action, np.ndarray):
            action[...] = 1
        self.info.clear()
        self.info["id"] = next(self.case.ids)
        self.info |= {
            key: make(rng) for key, make in self.case.extras.items() if rng.random() < 0.8
        }
        self.case.steps[self.info["id"]] = deepcopy((before, given, self.observe(), self.info))
        ending = rng.integers(6)
        return self.obs, self.case.as_reward(2), ending == 0, ending == 1, self.info

    def observe(self):
        self.obs = overwritten(self.obs, self.observation_space.sample())
        return self.obs


def overwritten(old, new):
    if isinstance(old, dict):
        old.update({key: overwritten(old[key], new[key]) for key in old})
    elif isinstance(old, np.ndarray):
        old[...] = new
    else:
        return tuple(map(overwritten, old, new)) if isinstance(old, tuple) else new
    return old


def reward(*transition):
    return CURRENT[0].reward(*transition)
