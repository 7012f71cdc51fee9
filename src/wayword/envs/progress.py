"""Track each episode's progress through its instruction, independently of the reward.

An instruction step counts as completed when it is the next one in order, and its action constraint
and its state constraint are both met. `--reward rule1` uses the same criterion.
"""

import numpy as np

from wayword.common.arrays import Bools
from wayword.envs.matchers import ACTION, STATE, Matcher
from wayword.envs.transitions import Infos, Transitions


class Progress:
    """Count the instruction steps that each of `B` episodes has completed.

    Attributes:
        steps: `S`, the number of steps in the instruction, or 0 if the task has no matcher.
        current: `[B]`: the number of steps that were fully matched in order, from 0 to `S`.
    """

    def __init__(self, matcher: Matcher | None, size: int) -> None:
        self._matcher = matcher
        self.steps = matcher.steps if matcher else 0
        self.current = np.zeros(size, dtype=np.int64)

    def begin(self, rows: Bools, info: Infos) -> None:
        """Start new episodes in the masked rows."""
        if self._matcher:
            self._matcher.begin(rows, info)
            self.current[rows] = 0

    def __call__(self, transitions: Transitions) -> Bools:
        """Advance by one transition, and return which constraints were met, `[B, S, 2]`."""
        if self._matcher is None:
            return np.zeros((len(self.current), 0, 2), dtype=bool)
        met = self._matcher(transitions) > 0
        is_current = np.arange(self.steps) == self.current[:, None]
        self.current += (met[..., ACTION] & met[..., STATE] & is_current).any(axis=1)
        return met
