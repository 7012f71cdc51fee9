"""Frames for a reward, drawn as seldom as is safe. Drawing is often most of a step."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from wayword.audit.envs.variables import Variable, frozen, innermost_variables
from wayword.envs.protocol import Env
from wayword.rewards.clips import Shared

_FIRST_CHECKS, _CHECK_EVERY = 3, 32
_MOST_BYTES = 2**27


class Renderer(Shared):
    """Where the observation and all the environment's variables recur, so does the frame.

    That is checked on a state's first visits and on a share of the later ones. After one failure,
    or once the states prove too many to keep, every frame is drawn.
    """

    def __init__(self) -> None:
        self._variables: list[Variable] | None = None
        self._frames: dict[Hashable, Any] = {}
        self._visits: Counter[Hashable] = Counter()
        self._room = _MOST_BYTES

    def __call__(self, env: Env, observation: Any) -> Any:
        """What the environment's `render` shows, after a step that gave this observation."""
        if self._room <= 0 or (seen := frozen(observation)) is None:
            return env.render()
        if self._variables is None:
            self._variables = innermost_variables(env)
        state = seen, *(variable.read(env) for variable in self._variables)
        self._visits[state] = visits = self._visits[state] + 1
        if visits > _FIRST_CHECKS and visits % _CHECK_EVERY:
            return self._frames[state]
        frame: Any = env.render()
        if visits == 1:
            self._frames[state] = np.array(frame, order="C")
            self._room -= self._frames[state].nbytes
        if self._room <= 0 or not np.array_equal(frame, self._frames[state]):
            self._room, self._frames = 0, {}
        return frame
