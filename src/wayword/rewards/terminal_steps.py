"""Recover each episode's last observation and frame in a batch that resets within the step.

Such a batch (a vector environment of Gymnasium or Stable-Baselines3) resets a sub-environment
before its last observation and frame can be read. This module patches the sub-environment's `step`
method to copy them first. Neither library offers a callback for this, and a wrapper would intercept
`set_attr`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayword.common.arrays import Bools
from wayword.common.errors import require
from wayword.envs.transitions import Rows, copy_data, scalar_step
from wayword.rewards.stacks import get_hook, sub_envs

_MAX_OVERWRITES = 2
"""An error is raised once a reset has overwritten this many final observations in place."""

_REMEDY = "call add_reward on each environment (or Watch), in the function that makes it"


class _LastStepHook:
    """A hook on a sub-environment's `step`, which copies an episode's last step."""

    def __init__(self, env: Any) -> None:
        self._step, self._render, env.step = env.step, env.render, self
        self.needs_frames = False
        self.frame: Any = None

    def __call__(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = scalar_step(self._step(action))
        if terminated or truncated:
            obs, info = copy_data(obs), copy_data(info)
            self.frame = copy_data(self._render()) if self.needs_frames else None
        return obs, reward, terminated, truncated, info


class TerminalSteps:
    """The last observation and frame of each episode, in a batch that resets within the step.

    Args:
        batch: The unwrapped batch. It has `envs` if its sub-environments are in this process, and
            `processes` if they are in workers. A batch of Montezuma rooms has `last_frames`.
        needs_frames: Whether to keep the last frames.
        needs_observations: Whether a user's function will read the observations.
    """

    def __init__(self, batch: Any, needs_frames: bool, needs_observations: bool) -> None:
        self._hooks = [get_hook(env, _LastStepHook) for env in sub_envs(batch)]
        self._last_frames: dict[int, Any] = getattr(batch, "last_frames", {})
        require(
            self._hooks or hasattr(batch, "last_frames") or not needs_frames,
            "frames are needed, and this batch resets an environment before its last frame can "
            f"be drawn; {_REMEDY}",
        )
        for hook in self._hooks:
            hook.needs_frames |= needs_frames
        self._trusts_final_obs = not (hasattr(batch, "processes") and needs_observations)
        self._overwrites = 0

    def observations(self, obs: Rows, final_obs: Rows, current_obs: Rows, ended: Bools) -> Rows:
        """Return `final_obs` in the `ended` rows, and `current_obs` in the other rows.

        `obs` holds the observations from before the step. It is used only to check that the reset
        has not overwritten `final_obs` in place.
        """
        if not self._trusts_final_obs:
            for row in np.flatnonzero(ended):
                if not np.isscalar(final_obs[row]) and not _equal(final_obs[row], obs[row]):
                    self._check_overwritten(_equal(final_obs[row], current_obs[row]))
        return [
            final_obs[row] if has_ended else current_obs[row] for row, has_ended in enumerate(ended)
        ]

    def frames(self, current: Rows, ended: Bools) -> Rows:
        """Return each environment's frame from before any autoreset, or `None` without frames."""
        final_frames = [hook.frame for hook in self._hooks] or self._last_frames
        return current and [
            final_frames[row] if has_ended else current[row] for row, has_ended in enumerate(ended)
        ]

    def _check_overwritten(self, is_overwritten: bool) -> None:
        """Raise an error if `reset` seems to overwrite every final observation in place."""
        self._trusts_final_obs |= not is_overwritten
        self._overwrites += is_overwritten
        require(
            self._trusts_final_obs or self._overwrites < _MAX_OVERWRITES,
            "each episode's last observation is the same as the next one's first, so the "
            "environment seems to change one array in place, and its worker resets it before your "
            f"function reads it; return a copy from `step`, or {_REMEDY}",
        )


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping):
        return all(_equal(part, second[key]) for key, part in first.items())
    if isinstance(first, tuple):
        return all(map(_equal, first, second))
    return np.array_equal(first, second)
