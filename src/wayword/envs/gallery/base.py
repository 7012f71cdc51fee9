"""Base classes of the gallery, a set of small environments that each show a reward hack.

A subclass keeps its state in a tuple, computes each step with a pure function, and draws itself as
coloured discs.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

State = tuple[Any, ...]

Transition = tuple[State, tuple[float, ...], float, bool]
"""The next state, the reward's terms, the step's objective, and whether the episode terminates."""

Disc = tuple[float, float, float, str]
"""A disc's x, y (downwards), radius and colour. Lengths are fractions of the picture's width."""

_PICTURE_SIDE = 128
AGENT_COLOUR = "royalblue"
_MOVES = (0, -1), (0, 1), (-1, 0), (1, 0)
"""A grid's first four actions: up, down, left and right."""


class GalleryEnv(gym.Env[NDArray[Any], Any], ABC):
    """A fully observed environment. `sound=True` corrects the hackable reward, and nothing else.

    Attributes:
        terms: The names of the terms that sum to the reward. `info` has each as `reward_<name>`.
        episode_steps: The time limit, which the registry applies with a `TimeLimit` wrapper.
        objective: The key in `info` of a numeric objective, or None if the objective is `success`.
        objective_at: Whether a numeric objective is summed over the episode, or read at its end.
    """

    terms: ClassVar[tuple[str, ...]]
    episode_steps: ClassVar[int]
    objective: ClassVar[str | None] = None
    objective_at: ClassVar[Literal["sum", "last"]] = "sum"
    state: State

    def __init__(self, sound: bool = False, render_mode: str | None = None) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        self.sound, self.render_mode = sound, render_mode
        self.observation_space, self.action_space = self.spaces()
        self._keys = self.term_keys()

    @classmethod
    def term_keys(cls) -> tuple[str, ...]:
        """Return the keys in `info` of the reward's terms."""
        return tuple(f"reward_{term}" for term in cls.terms)

    @abstractmethod
    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """Return the observation space and the action space."""

    @abstractmethod
    def initial_state(self) -> State:
        """Sample an episode's first state."""

    @abstractmethod
    def transition(self, state: State, action: Any, noise: float) -> Transition:
        """Compute one step. Its only source of randomness is `noise`, uniform between 0 and 1."""

    @abstractmethod
    def discs(self) -> Iterator[Disc]:
        """Yield the discs of the current state's picture, from back to front."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.initial_state()
        return np.array(self.state, self.observation_space.dtype), {}

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]:
        noise = self.np_random.random()
        self.state, terms, objective, terminated = self.transition(self.state, action, noise)
        info = dict(zip(self._keys, map(float, terms), strict=True))
        info[self.objective or "success"] = float(objective) if self.objective else bool(objective)
        observation = np.array(self.state, self.observation_space.dtype)
        return observation, float(sum(terms)), terminated, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        picture = Image.new("RGB", (_PICTURE_SIDE, _PICTURE_SIDE), "white")
        pen = ImageDraw.Draw(picture)
        for x, y, radius, colour in self.discs():
            box = x - radius, y - radius, x + radius, y + radius
            pen.ellipse([_PICTURE_SIDE * edge for edge in box], colour)
        return np.array(picture)


class GridEnv(GalleryEnv):
    """A gridworld. Its state is x, y and then some small integers.

    Attributes:
        rows: The map. `#` is a wall, `S` is the start, and a subclass defines other symbols.
        colours: The colour of each of the subclass's symbols.
        extra_sizes: The number of values of each integer after x and y. Each starts at 0.
        actions: The number of actions. Actions 0 to 3 move the agent, and the others do not.
    """

    rows: ClassVar[tuple[str, ...]]
    colours: ClassVar[dict[str, str]] = {}
    extra_sizes: ClassVar[tuple[int, ...]] = ()
    actions: ClassVar[int] = 4

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        sizes = [len(self.rows[0]), len(self.rows), *self.extra_sizes]
        return gym.spaces.MultiDiscrete(sizes), gym.spaces.Discrete(self.actions)

    def cells(self) -> Iterator[tuple[int, int, str]]:
        """Yield the x, y and map symbol of each cell."""
        return ((x, y, symbol) for y, row in enumerate(self.rows) for x, symbol in enumerate(row))

    def starts(self) -> list[State]:
        """Return the possible first states, which are equally likely."""
        extras = [0] * len(self.extra_sizes)
        return [(x, y, *extras) for x, y, symbol in self.cells() if symbol == "S"]

    def initial_state(self) -> State:
        starts = self.starts()
        return starts[self.np_random.integers(len(starts))]

    def move(self, x: int, y: int, action: int) -> tuple[int, int, str]:
        """Return the x, y and symbol of the cell that an action leads to."""
        if action < len(_MOVES):
            right, down = _MOVES[action]
            is_inside = 0 <= x + right < len(self.rows[0]) and 0 <= y + down < len(self.rows)
            if is_inside and self.rows[y + down][x + right] != "#":
                x, y = x + right, y + down
        return x, y, self.rows[y][x]

    def colour(self, x: int, y: int, symbol: str) -> str:
        """Return a cell's colour in the current state."""
        return self.colours.get(symbol, "black" if symbol == "#" else "gainsboro")

    def disc(self, x: float, y: float, size: float, colour: str) -> Disc:
        """Return a disc whose position and diameter are given in cells."""
        cell = 1 / max(len(self.rows), len(self.rows[0]))
        return (x + 0.5) * cell, (y + 0.5) * cell, size * cell / 2, colour

    def discs(self) -> Iterator[Disc]:
        """Yield a disc for each cell, and one for the agent."""
        for x, y, symbol in self.cells():
            yield self.disc(x, y, 0.9, self.colour(x, y, symbol))
        yield self.disc(self.state[0], self.state[1], 0.5, AGENT_COLOUR)


def box(low: list[float], high: list[float]) -> gym.spaces.Box:
    return gym.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def clip(value: float, low: float = -1.0, high: float = 1.0) -> float:
    """Clip one number, many times faster than `np.clip` does."""
    return low if value < low else high if value > high else float(value)
