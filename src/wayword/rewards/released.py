"""The rewards of the code released with Huang et al. 2023 (https://arxiv.org/abs/2305.16621).

The code is at https://github.com/Sino-Huang/Brittleness_of_LRS. As it does, these transforms visit
the instruction's steps in order within one check, so the next step can be rewarded in the same
check as the step before it.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.rewards.transforms import Transform

_SCORES_IN_MEAN = 3
_MAX_TOTAL_RISE = 1.0


class ReleasedRule(Transform):
    """Reward each active step that matches, then deactivate it and activate the next step.

    The last step is never deactivated.

    Args:
        num_envs: The number of environments.
        steps: The largest number of steps that an instruction can have.
        is_ordered: Whether only the first step is active at the start. Otherwise all are.
    """

    def __init__(self, num_envs: int, steps: int, is_ordered: bool) -> None:
        self._active_at_start = np.arange(steps) < (1 if is_ordered else steps)
        self._is_active = np.zeros((num_envs, steps), dtype=bool)
        self._last = np.zeros(num_envs, dtype=np.int64)

    def begin(self, rows: Bools, steps: Ints | int) -> None:
        self._is_active[rows], self._last[rows] = self._active_at_start, steps - 1

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        shaped, is_active = np.zeros_like(reward), self._is_active
        for step in np.flatnonzero(reward.any(axis=0)).tolist():
            shaped[:, step] = reward[:, step] * is_active[:, step]
            if step + 1 < reward.shape[1]:
                moves_on = (shaped[:, step] > 0) & (step < self._last)
                is_active[moves_on, step : step + 2] = False, True
        return shaped


class ReleasedScore(Transform):
    """Reward the rise of a sentence's score `s` above the threshold `τ` and its best score `b`::

        rise_i = round(s_i - max(τ, b_i), 2)   while the mean of its last three scores is over τ
        r_i    = rise_i * (1 + b_i-1)          where the first sentence takes its own b

    `b_i` is updated only when the sentence is rewarded. From the third sentence on, a sentence gets
    no reward until the best scores of the two before it add up to `τ`. A sentence is switched off
    once its rises add up to 1.

    Args:
        num_envs: The number of environments.
        thresholds: `τ` for each sentence.
        every: The number of agent steps between two checks by the matcher.
        is_ordered: Whether a sentence waits for those before it.
    """

    def __init__(self, num_envs: int, thresholds: Floats, every: int, is_ordered: bool) -> None:
        self._thresholds, self._every, self._is_ordered = thresholds, every, is_ordered
        self._best, self._total_rise = np.zeros((2, num_envs, len(thresholds)))
        self._recent = np.zeros((num_envs, len(thresholds), _SCORES_IN_MEAN))
        self._checks, self._time = np.zeros((2, num_envs), dtype=np.int64)

    def begin(self, rows: Bools, steps: Ints | int) -> None:
        for state in self._best, self._total_rise, self._recent, self._checks, self._time:
            state[rows] = 0

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        self._time = (self._time + 1) % self._every
        is_due, shaped, best = self._time == 0, np.zeros_like(reward), self._best
        self._recent[is_due] = np.dstack([self._recent[is_due, :, 1:], reward[is_due]])
        self._checks = np.minimum(self._checks + is_due, _SCORES_IN_MEAN)
        means = self._recent.sum(axis=2) / np.maximum(self._checks, 1)[:, None]
        is_eligible = (
            is_due[:, None] & (means > self._thresholds) & (self._total_rise < _MAX_TOTAL_RISE)
        )
        for i in np.flatnonzero(is_eligible.any(axis=0)).tolist():
            rise = np.round(reward[:, i] - np.maximum(self._thresholds[i], best[:, i]), 2)
            is_rewarded = is_eligible[:, i] & (rise > 0)
            if self._is_ordered and i > 1:
                is_rewarded &= best[:, i - 2] + best[:, i - 1] >= self._thresholds[i]
            best[is_rewarded, i] = reward[is_rewarded, i]
            self._total_rise[is_rewarded, i] += rise[is_rewarded]
            shaped[is_rewarded, i] = (rise * (1 + best[:, max(i - 1, 0)]))[is_rewarded]
        return shaped
