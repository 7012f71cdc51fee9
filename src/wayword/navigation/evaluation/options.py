"""What an agent observes, in words, and reading a choice back from a text policy's answer."""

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
_STRAIGHT, _STAIRS = 15, 12
"""Degrees of turn that count as none, and of elevation that count as a climb."""


class Option(str):
    """A move, as a sentence such as "Turn 40° right and walk 2.1 m, towards: a kitchen".

    Attributes:
        turn: Degrees from the way that the agent faces; right is positive.
        elevation: Degrees; up is positive.
        distance: Metres.
        visited: Whether the agent has stood there.
        caption: What is seen that way, or "" without captions.
    """

    turn: float
    elevation: float
    distance: float
    visited: bool
    caption: str


def options_of(seen: Observation, row: int) -> list[Option]:
    """One agent's candidates."""
    ahead, options = seen.candidates, []
    for k in np.flatnonzero(seen.valid[row]):
        turn, elevation = np.degrees([seen.turn[row, k], ahead.elevation[row, k]]).tolist()
        distance, visited = float(ahead.distance[row, k]), bool(seen.visited[row, k])
        caption = "" if seen.captions is None else _line(seen.captions[row, ahead.sector[row, k]])
        side = "right" if turn > 0 else "left"
        text = "Go straight" if abs(turn) < _STRAIGHT else f"Turn {abs(turn):.0f}° {side}"
        text += f" and walk {distance:.1f} m"
        if abs(elevation) > _STAIRS:
            text += " up" if elevation > 0 else " down"
        if visited:
            text += ", back to a visited place"
        option = Option(f"{text}, towards: {caption}" if caption else text)
        option.turn, option.elevation, option.distance = turn, elevation, distance
        option.visited, option.caption = visited, caption
        options.append(option)
    return options


def surroundings_of(seen: Observation, row: int) -> dict[str, str]:
    """The captions around one agent, by their bearing from the way that it faces."""
    if seen.captions is None:
        return {}
    ahead = sector_index(seen.walk.facing)[row]
    captions = seen.captions[row, (ahead + np.arange(SECTORS)) % SECTORS]
    return dict(zip(_BEARINGS, map(_line, captions), strict=True))


def actions_named(answer: Any, options: Sequence[Option]) -> tuple[int, ...]:
    """The actions that an answer names, best first, or none if any part of it names nothing."""
    answer = _plain(answer)
    if isinstance(answer, float) and answer.is_integer():  # Floats in a list would be scores.
        answer = int(answer)
    parts = answer if isinstance(answer, list | tuple | range) else [answer]
    actions = [_action(_plain(part), options) for part in parts]
    return () if None in actions else tuple(dict.fromkeys(a for a in actions if a is not None))


def _plain(value: Any) -> Any:
    """The Python value of a tensor, an array or a scalar from torch, NumPy, JAX or pandas."""
    return value.tolist() if hasattr(value, "tolist") else value


def _action(choice: Any, options: Sequence[Option]) -> int | None:
    if isinstance(choice, str):
        # Two moves may read alike, so the very object counts before its text.
        same = [k for k, option in enumerate(options) if option is choice]
        same += [k for k, option in enumerate(options) if option == choice.strip()]
        if same:
            return 1 + same[0]
        word = choice.strip().removesuffix(".").lower()
        if word == "stop":
            return STOP
        choice = int(word) if re.fullmatch("[0-9]{1,4}", word) else None
    is_index = isinstance(choice, Integral) and not isinstance(choice, bool)
    return 1 + int(choice) if is_index and 0 <= int(choice) < len(options) else None


def _line(caption: str) -> str:
    return "; ".join(filter(None, map(str.strip, caption.splitlines())))
