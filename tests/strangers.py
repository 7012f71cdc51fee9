"""Environments with the habits of other people's, which commands can name as `strangers:NAME`."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Endless(gym.Env):
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, np.ones(1), False, False, {}


class Timed(Endless):
    """Cuts itself off, and says when."""

    max_steps = 10_050

    def step(self, action):
        *first, _, info = super().step(action)
        return *first, self.time == self.max_steps, info


class Secretive(Endless):
    def step(self, action):
        *first, _, info = super().step(action)
        return *first, self.time == 10_050, info


class EndlessDial(Endless):
    action_space = spaces.Box(-1, 1, (1,))


class Late(Endless):
    """States no limit, and is won by waiting."""

    def step(self, action):
        super().step(action)
        return 0, 0.0, self.time == 12_000, False, {"success": self.time == 12_000}


class Flickering(Endless):
    """Shows the time as a shade of grey, and ends late."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def step(self, action):
        super().step(action)
        return 0, 0.0, self.time == 201, False, {}

    def render(self):
        return np.full((2, 2, 3), self.time, np.uint8)


def clocked():
    return gym.wrappers.TimeLimit(Endless(), 10_050)


def car():
    return gym.make("MountainCar-v0")


class Sign(gym.Env):
    """One step, which wins by telling whether a number is above its offset."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Discrete(2)
    offset = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.look(), {}

    def step(self, action):
        won = bool(np.ravel(action)[0] == self.side)
        return self.look(), float(won), True, False, self.told(won)

    def look(self):
        return np.array([self.offset + 2.0 * self.side - 1])

    def told(self, won):
        return {"success": won}


class FarSign(Sign):
    offset = 1e9


class WholeSign(Sign):
    action_space = spaces.Box(-1, 2, (1,), np.int64)


class Modest(Sign):
    """Gives its key only on a win, and lets none happen in each copy's first 40 episodes."""

    episodes = 0

    def step(self, action):
        self.episodes += 1
        return super().step(action if self.episodes > 40 else -1)

    def told(self, won):
        return {"won": True} if won else {}


class Loser(Sign):
    def told(self, won):
        return {"won": False, "word": "no"}


class Dice(Sign):
    """Draws from the global generators, whatever its seed."""

    def reset(self, *, seed=None, options=None):
        self.side, self.time = np.random.randint(2), 0  # noqa: NPY002
        return self.look(), {}

    def step(self, action):
        self.side, self.time = np.random.randint(2), self.time + 1  # noqa: NPY002
        seen, reward, _, _, info = super().step(action)
        return seen + random.random(), reward, self.time > 5 and reward > 0, False, info


class Biased(Dice):
    def __init__(self):
        self.offset = np.random.rand()  # noqa: NPY002


class Drifting(Endless):
    """Each episode lasts five steps and earns 5, and no two steps look alike."""

    observation_space = spaces.Box(0, np.inf, (1,))
    steps = 0

    def reset(self, **options):
        return np.zeros(1, np.float32), super().reset(**options)[1]

    def step(self, action):
        Drifting.steps, self.time = Drifting.steps + 1, self.time + 1
        return np.float32([Drifting.steps]), 1.0, self.time == 5, False, {}


class Screen(Sign):
    """Shows the space that a test gives it."""

    def look(self):
        return self.observation_space.sample()


class Grey(Endless):
    """A small grey image, and a float64 action that moves its one lit row."""

    observation_space = spaces.Box(0, 255, (36, 36), np.uint8)
    action_space = spaces.Box(-0.1, 0.1, (1,), np.float64)

    def reset(self, **options):
        return np.zeros((36, 36), np.uint8), {}

    def step(self, action):
        seen = np.zeros((36, 36), np.uint8)
        seen[int(action[0] > 0)] = 255
        return seen, float(action[0]), False, False, {"success": False}


def grey():
    return gym.wrappers.TimeLimit(Grey(), 5)
