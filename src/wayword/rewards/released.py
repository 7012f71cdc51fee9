"""The rewards of the code released with Huang et al. 2023 (https://arxiv.org/abs/2305.16621).

The code is at https://github.com/Sino-Huang/Brittleness_of_LRS. `--pay released` selects these
transforms. Like that code, they loop over the instruction's steps in order, so several consecutive
instruction steps can be rewarded at one environment step.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.rewards.transforms import Transform

_SCORES_IN_MEAN = 3
_MAX_TOTAL_RISE = 1.0


class ReleasedRule(Transform):
    """Reward each active step that matches, then deactivate it and activate the next step.

    The last step is never deactivated. If `is_ordered`, only the first step is active at the start.
    Otherwise every step is.
    """

    def __init__(self, num_envs: int, num_sentences: int, is_ordered: bool) -> None:
        self._active_at_start = np.arange(num_sentences) < (1 if is_ordered else num_sentences)
        self._is_active = np.zeros((num_envs, num_sentences), dtype=bool)
        self._last = np.zeros(num_envs, dtype=np.int64)

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        self._is_active[rows], self._last[rows] = self._active_at_start, num_sentences - 1

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        shaped, is_active = np.zeros_like(reward), self._is_active
        for step in np.flatnonzero(reward.any(axis=0)).tolist():
            shaped[:, step] = reward[:, step] * is_active[:, step]
            if step + 1 < reward.shape[1]:
                moves_on = (shaped[:, step] > 0) & (step < self._last)
                is_active[moves_on, step : step + 2] = False, True
        return shaped


class ReleasedScore(Transform):
    """Reward a sentence when its score rises above both a threshold and its best score so far.

    Scores arrive once in `every` environment steps. For sentence `i`, with score `s[i]`, threshold
    `τ[i]` and best rewarded score `b[i]`::

        rise[i] = round(s[i] - max(τ[i], b[i]), 2)
        reward[i] = rise[i] * (1 + b[max(i - 1, 0)])

    The sentence is rewarded, and `b[i]` set to `s[i]`, only if all of these hold:

    - `rise[i]` is positive.
    - The mean of the sentence's last three scores is above `τ[i]`.
    - The sentence's earlier rises add up to less than 1.
    - If `is_ordered` and `i >= 2`: `b[i - 2] + b[i - 1] >= τ[i]`.
    """

    def __init__(self, num_envs: int, thresholds: Floats, every: int, is_ordered: bool) -> None:
        self._thresholds, self._every, self._is_ordered = thresholds, every, is_ordered
        self._best, self._total_rise = np.zeros((2, num_envs, len(thresholds)))
        self._recent = np.zeros((num_envs, len(thresholds), _SCORES_IN_MEAN))
        self._num_recent, self._time = np.zeros((2, num_envs), dtype=np.int64)

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        for state in self._best, self._total_rise, self._recent, self._num_recent, self._time:
            state[rows] = 0

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        self._time = (self._time + 1) % self._every
        is_due, shaped, best = self._time == 0, np.zeros_like(reward), self._best
        self._recent[is_due] = np.dstack([self._recent[is_due, :, 1:], reward[is_due]])
        self._num_recent = np.minimum(self._num_recent + is_due, _SCORES_IN_MEAN)
        means = self._recent.sum(axis=2) / np.maximum(self._num_recent, 1)[:, None]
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
