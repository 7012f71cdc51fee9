"""A BabyAI level with numeric observations, whose `info` says which mission clauses are met."""

import io
from contextlib import redirect_stdout
from functools import cache
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from wayword.common.errors import InputError, require
from wayword.common.plugins import import_extra
from wayword.envs.babyai.clauses import MANIPULATIONS, MAX_CLAUSES, clauses, constraints
from wayword.text.vocabulary import PAD
from wayword.text.words import split_words

WORDS = (
    *("[PAD]", "[UNK]", ",", "a", "the", "and", "then", "after", "you", "your", "on", "in", "of"),
    *("go", "to", "open", "pick", "up", "put", "next", "left", "right", "front", "behind"),
    *("red", "green", "blue", "purple", "yellow", "grey", "door", "key", "ball", "box", "object"),
)
"""The complete vocabulary of BabyAI's missions."""

MISSION_WORDS = 80
"""A mission is padded or truncated to this many words."""

MEMORY_CELLS = 2
"""The number of recently changed cells that an observation includes."""

OBJECTS, COLOURS, STATES = 11, 6, 3
CELL_KINDS = OBJECTS * COLOURS * STATES
"""The number of distinct cells: each combination of a minigrid object, colour and state."""

Observation = dict[str, NDArray[np.uint8]]
Info = dict[str, Any]

_IDS = {word: number for number, word in enumerate(WORDS)}
_CELL_WEIGHTS = np.array([COLOURS * STATES, STATES, 1], dtype=np.uint8)
"""The weights that combine a cell's object, colour and state into one index."""

_SHUFFLED_SEED_OFFSET = 2**40
"""Added to an episode's seed to draw an unrelated mission when `shuffled` is set."""


class BabyAIEnv(gym.Wrapper[Observation, int, Any, int]):
    """A BabyAI level, made from its Gymnasium id.

    Other MiniGrid levels work too, but their missions are not split into clauses.

    `observation["cells"]` is the agent's flattened view, followed by the last two cells that the
    agent changed. This lets a policy without memory know which door it has opened.
    `observation["mission"]` holds word ids.

    After a reset, `info` has `mission` (the text) and `steps` (the number of clauses). After a step
    it has `success` and `constraints`, which says whether the step met each clause's action and
    object constraints. An episode that terminates with no reward is a failure.

    Args:
        name: The level's id, such as `BabyAI-GoToLocal-v0`.
        shuffled: Show the mission of another episode, as a control. Success still depends on the
            true mission.
        least_steps: The level's time limit is raised to at least this many steps.
    """

    def __init__(
        self,
        name: str,
        shuffled: bool = False,
        render_mode: str | None = None,
        least_steps: int = 0,
    ) -> None:
        super().__init__(_level(name, render_mode))
        self._name, self._least_steps = name, least_steps
        # Before Gymnasium 1.4, a vector environment writes its autoreset mode into `metadata`, so
        # this wrapper needs a copy.
        self.metadata = dict(self.env.metadata)
        self._shuffled_level = _level(name, None) if shuffled else None
        width, height, _ = self.env.observation_space["image"].shape  # type: ignore[index]
        self._front_cell_index = (width // 2) * height + height - 2
        cells = gym.spaces.Box(0, CELL_KINDS - 1, (width * height + MEMORY_CELLS,), np.uint8)
        mission = gym.spaces.Box(0, len(WORDS) - 1, (MISSION_WORDS,), np.uint8)
        self.observation_space = gym.spaces.Dict({"cells": cells, "mission": mission})  # type: ignore[assignment]

    @property
    def spec(self) -> EnvSpec:  # type: ignore[override]
        """The spec from which `gym.make` can recreate this environment."""
        kwargs = {"name": self._name, "shuffled": self._shuffled_level is not None}
        kwargs |= {"render_mode": self.render_mode, "least_steps": self._least_steps}
        return EnvSpec(self._name, f"{__name__}:_remade", disable_env_checker=True, kwargs=kwargs)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        obs: Any
        with redirect_stdout(io.StringIO()):  # Levels print each layout that they reject.
            obs, info = self.env.reset(seed=seed, options=options)
            shown = obs
            if self._shuffled_level is not None:
                other_seed = None if seed is None else seed + _SHUFFLED_SEED_OFFSET
                shown, _ = self._shuffled_level.reset(seed=other_seed)
        level: Any = self.unwrapped
        level.max_steps = max(level.max_steps, self._least_steps)
        self._clauses = clauses(level.instrs) if hasattr(level, "instrs") else []
        words = [_IDS.get(word, _IDS["[UNK]"]) for word in split_words(shown["mission"])]
        words = words[:MISSION_WORDS]
        self._mission = np.full(MISSION_WORDS, PAD, dtype=np.uint8)
        self._mission[: len(words)] = words
        self._view = obs["image"].reshape(-1, 3) @ _CELL_WEIGHTS
        self._changed_cells = [0] * MEMORY_CELLS
        return self._observation(), info | {"steps": len(self._clauses), "mission": obs["mission"]}

    def step(self, action: int) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        front_before = self._view[self._front_cell_index]
        self._view = obs["image"].reshape(-1, 3) @ _CELL_WEIGHTS
        front = self._view[self._front_cell_index]
        if action in MANIPULATIONS and front != front_before:
            self._changed_cells = [front, *self._changed_cells[:-1]]
        met = np.zeros((MAX_CLAUSES, 2), dtype=bool)
        for number, clause in enumerate(self._clauses):
            met[number] = constraints(clause, self.unwrapped, action)
        info |= {"constraints": met, "success": terminated and float(reward) > 0}
        return self._observation(), reward, terminated, truncated, info

    def _observation(self) -> Observation:
        cells = np.concatenate([self._view, np.array(self._changed_cells, dtype=np.uint8)])
        return {"cells": cells, "mission": self._mission.copy()}


def cell_kinds(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert a MiniGrid image `[..., 3]` to one index for each cell, below `CELL_KINDS`.

    The index is clipped because a fully observable grid stores the agent's direction, 0 to 3, in
    place of the state, 0 to 2.
    """
    indices = np.minimum(image @ _CELL_WEIGHTS.astype(int), CELL_KINDS - 1)
    kinds: NDArray[np.uint8] = indices.astype(np.uint8)
    return kinds


def _remade(**kwargs: Any) -> BabyAIEnv:
    """Make a `BabyAIEnv`. Older versions of `gym.make` refuse a wrapper class as an entry point."""
    return BabyAIEnv(**kwargs)


@cache
def has_clauses(name: str) -> bool:
    """Return whether a level has BabyAI missions, which can be split into clauses."""
    return hasattr(_level(name, None).unwrapped, "gen_mission")


def import_minigrid() -> Any:
    """Import and return minigrid, which registers its levels with Gymnasium."""
    with redirect_stdout(io.StringIO()):  # Importing pygame prints a greeting.
        return import_extra("minigrid", "babyai")


def _level(name: str, render_mode: str | None) -> gym.Env[Any, Any]:
    minigrid = import_minigrid()
    try:
        level = gym.make(name, render_mode=render_mode, disable_env_checker=True)
    except (gym.error.Error, ImportError, TypeError, ValueError) as error:
        raise InputError(f"babyai/{name}: {error}") from None
    is_grid = isinstance(level.unwrapped, minigrid.minigrid_env.MiniGridEnv)
    require(is_grid, f"{name}: not a BabyAI level; try gym:{name}")
    return level
