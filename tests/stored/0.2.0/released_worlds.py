"""The code that these runs were trained on. An edit here would make them other runs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import wayword


class Endless(gym.Env):
    """It states no time limit and never ends."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), 1.0, False, False, {"right": bool(action)}

    def observe(self):
        return 0


class Cameras(Endless):
    """A stack of colour frames, beside a grey image of another size."""

    observation_space = spaces.Dict(
        stack=spaces.Box(0, 255, (2, 36, 36, 3), np.uint8),
        depth=spaces.Box(0, 255, (36, 37), np.uint8),
    )

    def observe(self):
        shapes = {key: space.shape for key, space in self.observation_space.items()}
        return {key: self.np_random.integers(0, 256, s, np.uint8) for key, s in shapes.items()}


def scaled(amount):
    return lambda observation, action, next_observation, info: amount * action


INSTRUCTED = wayword.TaskSpec(Endless, [wayword.Sentence("Go right.", lambda *step: step[1] == 1)])
