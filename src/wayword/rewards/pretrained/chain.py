"""Choose the transforms for a pretrained model's scores.

Without a threshold, nothing says when a step of the instruction is done. In that case:

- `--pay repeat` rewards the score itself.
- `--pay once` rewards the amount by which the score exceeds its maximum so far in the episode.
- `--pay potential` uses the score as the potential Φ of potential-based shaping.
"""

from typing import Literal

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.rewards.released import ReleasedScore
from wayword.rewards.repairs.bimi import Bimi
from wayword.rewards.repairs.once import NewHighs
from wayword.rewards.repairs.order import InOrder
from wayword.rewards.repairs.potential import PotentialShaping, Total
from wayword.rewards.settings import RewardSettings
from wayword.rewards.transforms import StatelessTransform, Transform

_THRESHOLD_REPAIRS = frozenset(("conformal", "threshold", "bimi"))


def default_order(settings: RewardSettings) -> Literal["strict", "any"]:
    """Return the default `--order`.

    It is `strict` with a non-default `--threshold`, a repair that applies a threshold, or the
    repair `order`. Otherwise it is `any`.
    """
    has_custom_threshold = settings.threshold != RewardSettings.threshold
    repairs_imply_order = {*_THRESHOLD_REPAIRS, "order"} & set(settings.repair)
    return "strict" if has_custom_threshold or repairs_imply_order else "any"


def is_ordered(settings: RewardSettings, steps: int) -> bool:
    """Return whether the instruction has several steps, and only the current one is rewarded."""
    return steps > 1 and (settings.order == "strict" or "order" in settings.repair)


def uses_threshold(settings: RewardSettings, steps: int) -> bool:
    """Return whether the reward depends on a threshold."""
    is_thresholded = settings.pay == "released" or bool(_THRESHOLD_REPAIRS & set(settings.repair))
    return is_thresholded or is_ordered(settings, steps)


def transforms(settings: RewardSettings, num_envs: int, thresholds: Floats) -> list[Transform]:
    """Return the transforms for `num_envs` environments, given each sentence's threshold."""
    steps, requested = len(thresholds), {settings.pay, *settings.repair}
    if settings.pay == "released":
        return [ReleasedScore(num_envs, thresholds, every=1, is_ordered=settings.order == "strict")]
    stages: list[Transform] = []
    if "bimi" in requested:
        stages.append(Bimi(num_envs, steps, thresholds))
    else:
        is_thresholded = bool(_THRESHOLD_REPAIRS & requested)
        if is_thresholded:
            stages.append(ShiftedThreshold(thresholds))
        if is_ordered(settings, steps):
            stages.append(InOrder(num_envs, steps, 0.0 if is_thresholded else thresholds))
    # With ordered steps, a finished step must keep its contribution to the potential.
    is_sequential = "bimi" in requested or is_ordered(settings, steps)
    keeps_best = "once" in requested or ("potential" in requested and is_sequential)
    if keeps_best:
        stages.append(NewHighs(num_envs, steps))
    if "potential" in requested:
        if keeps_best:
            stages.append(Total(num_envs, steps, count=False))
        stages.append(PotentialShaping(num_envs, steps, settings.gamma, settings.alpha))
    return stages


class ShiftedThreshold(StatelessTransform):
    """Keep a score that reaches its threshold, and replace a lower score by 0.

    If the threshold is negative, it is subtracted from a kept score, so no reward is negative.
    """

    def __init__(self, thresholds: Floats) -> None:
        self._thresholds = thresholds

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        return np.where(reward >= self._thresholds, reward - np.minimum(self._thresholds, 0.0), 0.0)
