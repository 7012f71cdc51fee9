"""Describe an observation in words for a language model, and parse its answer into actions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from wayword.navigation.buildings.geometry import SECTORS, sector_index
from wayword.navigation.buildings.observation import STOP, Observation

_BEARINGS = (
    *("ahead", "ahead right", "right", "behind right"),
    *("behind", "behind left", "left", "ahead left"),
)
_STRAIGHT_DEGREES = 15
"""A smaller turn is described as going straight."""

_CLIMB_DEGREES = 12
"""A larger elevation is described as going up or down."""


class Option(str):
    """A move, as a sentence such as "Turn 40° right and walk 2.1 m, towards: a kitchen".

    Attributes:
        turn: The degrees to turn from the agent's heading. Right is positive.
        elevation: The degrees above the horizontal.
        distance: The length of the move, in metres.
        visited: Whether the agent has already visited the place that the move leads to.
        caption: The caption of the view in that direction, or "" if there are no captions.
    """

    turn: float
    elevation: float
    distance: float
    visited: bool
    caption: str


def describe_options(observation: Observation, row: int) -> list[Option]:
    """Describe each move that the agent at `row` of the batch can make."""
    candidates, options = observation.candidates, []
    for k in np.flatnonzero(observation.valid[row]):
        radians = [observation.turn[row, k], candidates.elevation[row, k]]
        turn, elevation = np.degrees(radians).tolist()
        distance, visited = float(candidates.distance[row, k]), bool(observation.visited[row, k])
        caption = ""
        if observation.captions is not None:
            caption = _one_line(observation.captions[row, candidates.sector[row, k]])
        side = "right" if turn > 0 else "left"
        text = "Go straight" if abs(turn) < _STRAIGHT_DEGREES else f"Turn {abs(turn):.0f}° {side}"
        text += f" and walk {distance:.1f} m"
        if abs(elevation) > _CLIMB_DEGREES:
            text += " up" if elevation > 0 else " down"
        if visited:
            text += ", back to a visited place"
        option = Option(f"{text}, towards: {caption}" if caption else text)
        option.turn, option.elevation, option.distance = turn, elevation, distance
        option.visited, option.caption = visited, caption
        options.append(option)
    return options


def describe_surroundings(observation: Observation, row: int) -> dict[str, str]:
    """Return the captions around one agent, by their bearing relative to its heading."""
    if observation.captions is None:
        return {}
    ahead = sector_index(observation.walk.facing)[row]
    captions = observation.captions[row, (ahead + np.arange(SECTORS)) % SECTORS]
    return dict(zip(_BEARINGS, map(_one_line, captions), strict=True))


def parse_answer(answer: Any, options: Sequence[Option]) -> tuple[int, ...]:
    """Return the actions that an answer names, best first, or `()` if any part is invalid."""
    answer = _to_python(answer)
    # A single whole float counts as an index. A float inside a list does not.
    if isinstance(answer, float) and answer.is_integer():
        answer = int(answer)
    parts = answer if isinstance(answer, list | tuple | range) else [answer]
    actions = [_action(_to_python(part), options) for part in parts]
    return () if None in actions else tuple(dict.fromkeys(a for a in actions if a is not None))


def _to_python(value: Any) -> Any:
    """Convert a tensor, array or scalar from torch, NumPy, JAX or pandas to a Python value."""
    return value.tolist() if hasattr(value, "tolist") else value


def _action(choice: Any, options: Sequence[Option]) -> int | None:
    """Return the action that a choice names, or `None`. Option `k` is action `1 + k`."""
    if isinstance(choice, str):
        # Two moves may have the same text, so identity is matched before equality.
        matches = [k for k, option in enumerate(options) if option is choice]
        matches += [k for k, option in enumerate(options) if option == choice.strip()]
        if matches:
            return 1 + matches[0]
        word = choice.strip().removesuffix(".").lower()
        if word == "stop":
            return STOP
        choice = int(word) if re.fullmatch("[0-9]{1,4}", word) else None
    is_index = isinstance(choice, Integral) and not isinstance(choice, bool)
    return 1 + int(choice) if is_index and 0 <= int(choice) < len(options) else None


def _one_line(caption: str) -> str:
    return "; ".join(filter(None, map(str.strip, caption.splitlines())))
