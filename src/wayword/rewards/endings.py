"""Keep each episode's last observation and frame, in a batch that resets within the step.

Gymnasium and Stable-Baselines3 both reset a copy before they read those. Neither has a hook for
this, and a wrapper around each copy would hide it from `set_attr`, so its `step` is replaced.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayword.common.arrays import Bools
from wayword.common.errors import require
from wayword.envs.transitions import Rows, kept, plain_step
from wayword.rewards.stacks import copies_of, tapped

_SUSPECT_ENDINGS = 2
_ON_EACH = "call add_reward on each environment (or Watch), in the function that makes it"


class _LastStep:
    """A tap on one copy's `step`, which keeps what the copy's reset would write over."""

    def __init__(self, env: Any) -> None:
        self._step, self._render, env.step = env.step, env.render, self
        self.needs_frames = False
        self.frame: Any = None

    def __call__(self, action: Any) -> Any:
        seen, reward, terminated, truncated, info = plain_step(self._step(action))
        if terminated or truncated:
            seen, info = kept(seen), kept(info)
            self.frame = kept(self._render()) if self.needs_frames else None
        return seen, reward, terminated, truncated, info


class Endings:
    """The last observation and frame of each episode, in a batch that resets within the step.

    Args:
        batch: The innermost one. It has `envs` if its copies are in this process, and `processes`
            if workers hold them. Our rooms keep their own `last_frames`.
        needs_frames: Whether the last frames are wanted.
        is_read: Whether a user's function is to be shown the observations.
    """

    def __init__(self, batch: Any, needs_frames: bool, is_read: bool) -> None:
        self._copies = [tapped(env, _LastStep) for env in copies_of(batch)]
        self._last_frames: dict[int, Any] = getattr(batch, "last_frames", {})
        require(
            self._copies or hasattr(batch, "last_frames") or not needs_frames,
            "frames are needed, and this batch resets an environment before its last frame can "
            f"be drawn; {_ON_EACH}",
        )
        for copy in self._copies:
            copy.needs_frames |= needs_frames
        self._is_safe = not (hasattr(batch, "processes") and is_read)
        self._suspects = 0

    def observations(self, before: Rows, last: Rows, now: Rows, ended: Bools) -> Rows:
        """Where each row arrived: `last` if it ended, and otherwise `now`."""
        for row in () if self._is_safe else np.flatnonzero(ended):
            if not np.isscalar(last[row]) and not _alike(last[row], before[row]):
                self._note(_alike(last[row], now[row]))
        return [last[row] if over else now[row] for row, over in enumerate(ended)]

    def frames(self, now: Rows, ended: Bools) -> Rows:
        """What each row showed when it arrived, if there are frames."""
        last = [copy.frame for copy in self._copies] or self._last_frames
        return now and [last[row] if over else now[row] for row, over in enumerate(ended)]

    def _note(self, is_overwritten: bool) -> None:
        """An array that a reset writes over always ends as the next episode begins."""
        self._is_safe |= not is_overwritten
        self._suspects += is_overwritten
        require(
            self._is_safe or self._suspects < _SUSPECT_ENDINGS,
            "each episode's last observation is the same as the next one's first, so the "
            "environment seems to change one array in place, and its worker resets it before your "
            f"function can look; return a copy from `step`, or {_ON_EACH}",
        )


def _alike(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping):
        return all(_alike(part, second[key]) for key, part in first.items())
    if isinstance(first, tuple):
        return all(map(_alike, first, second))
    return np.array_equal(first, second)
