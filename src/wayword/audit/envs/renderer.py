"""Cache rendered frames for a reward that needs them, since rendering often dominates a step."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from wayword.audit.envs.variables import Variable, frozen, innermost_variables
from wayword.envs.protocol import Env
from wayword.rewards.clips import SharedOnCopy

_FIRST_CHECKS, _CHECK_EVERY = 3, 32
"""A state's frame is really rendered, and compared with the cache, on its first `_FIRST_CHECKS`
visits and then on every `_CHECK_EVERY`-th visit."""

_MAX_BYTES = 2**27


class Renderer(SharedOnCopy):
    """Caches a frame for each combination of the observation and the environment's variables.

    If a check finds that a cached frame is wrong, or the cache fills up, every later frame is
    rendered.
    """

    def __init__(self) -> None:
        self._variables: list[Variable] | None = None
        self._frames: dict[Hashable, Any] = {}
        self._visits: Counter[Hashable] = Counter()
        self._bytes_left = _MAX_BYTES

    def __call__(self, env: Env, observation: Any) -> Any:
        """Return what the environment's `render` shows, after a step that gave this observation."""
        if self._bytes_left <= 0 or (seen := frozen(observation)) is None:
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
            self._bytes_left -= self._frames[state].nbytes
        if self._bytes_left <= 0 or not np.array_equal(frame, self._frames[state]):
            self._bytes_left, self._frames = 0, {}
        return frame
