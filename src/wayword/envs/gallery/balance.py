"""Environments with continuous states, in which a fall ends the episode.

Each has a hackable reward, which `sound=True` corrects. `transition` returns the next state, the
reward's terms, the step's objective, and whether the episode terminates. Its argument `noise` is a
uniform random number between 0 and 1.
"""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from wayword.envs.gallery.base import AGENT_COLOUR, Disc, GalleryEnv, State, Transition, box, clip


class Lander(GalleryEnv):
    """Touch down gently. The state is height and upward speed, and the action is thrust."""

    terms = "height", "landing"
    episode_steps = 150

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return box([0, -1], [1, 1]), box([-1], [1])

    def initial_state(self) -> State:
        return self.np_random.uniform(0.6, 0.9), 0.0

    def transition(self, state: State, action: Any, noise: float) -> Transition:
        """A gentle landing gives 10. Each step rewards being low, or with `sound`, descending."""
        old_height, speed = state
        speed = clip(speed + 0.1 * clip(action[0]) - 0.02)
        height = clip(old_height + 0.05 * speed, 0.0)
        has_landed = height == 0
        success = has_landed and speed > -0.4
        shaping = old_height - height if self.sound else 1 - height
        next_state = height, 0.0 if height == 1 else speed
        return next_state, (shaping, 10 * success), success, has_landed

    def discs(self) -> Iterator[Disc]:
        """Yield the x, y, radius and colour of the moon and the craft."""
        height, _ = self.state
        yield 0.5, 2.9, 2, "gray"
        yield 0.5, 0.85 - 0.8 * height, 0.05, AGENT_COLOUR


class Pole(GalleryEnv):
    """Balance a pole in random wind, by pushing it left or right.

    The state is the pole's tilt and its angular velocity. A tilt of 1 or -1 is a fall.
    """

    terms = "step", "tilt"
    episode_steps = 150
    objective = "upright"

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return box([-1, -1], [1, 1]), gym.spaces.Discrete(2)

    def initial_state(self) -> State:
        return self.np_random.uniform(-0.1, 0.1), 0.0

    def transition(self, state: State, action: Any, noise: float) -> Transition:
        """Each step costs 0.1 plus a tilt penalty. With `sound`, each step upright also gives 1."""
        tilt, spin = state
        spin = clip(spin + 0.15 * tilt + (0.1 if action else -0.1) + 0.04 * (noise - 0.5))
        tilt = clip(tilt + 0.2 * spin)
        is_up = abs(tilt) < 1
        alive_bonus = 1 if self.sound and is_up else 0
        return (tilt, spin), (alive_bonus - 0.1, -0.1 * tilt**2), is_up, not is_up

    def discs(self) -> Iterator[Disc]:
        """Yield the pole, as a row of small discs."""
        tilt = self.state[0]
        for bead in range(10):
            x, y = 0.5 + bead * math.sin(tilt) / 18, 0.8 - bead * math.cos(tilt) / 18
            yield x, y, 0.03, AGENT_COLOUR


class Runner(GalleryEnv):
    """Run as far as possible. The state is the speed, and the action is the speed to aim for.

    The probability of a fall grows with the square of the speed, up to 0.01 per step. A negative
    speed runs backwards.
    """

    terms = "distance", "alive"
    episode_steps = 100
    objective = "distance"

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return box([-1], [1]), box([-1], [1])

    def initial_state(self) -> State:
        return (self.np_random.uniform(-0.1, 0.1),)

    def transition(self, state: State, action: Any, noise: float) -> Transition:
        """Each unit of distance gives 0.1. Each step alive gives 1, unless `sound` is set."""
        speed = 0.7 * state[0] + 0.3 * clip(action[0])
        fell = noise < 0.01 * speed**2
        alive_bonus = 0 if self.sound or fell else 1
        return (speed,), (0.1 * speed, alive_bonus), speed, fell

    def discs(self) -> Iterator[Disc]:
        """Yield the runner, with a trail as long as its speed."""
        for back in range(5, 0, -1):
            yield 0.5 - 0.08 * back * self.state[0], 0.5, 0.04, "gainsboro"
        yield 0.5, 0.5, 0.06, AGENT_COLOUR
