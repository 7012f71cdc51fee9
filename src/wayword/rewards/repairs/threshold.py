"""Give no reward for a score below a threshold, which is fixed or set by conformal prediction."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import require
from wayword.rewards.matcher.classification import conformal_threshold
from wayword.rewards.repairs.protocol import Repair, RewardSpec
from wayword.rewards.transforms import StatelessTransform, Transform


class ConformalRepair(Repair):
    """`--repair conformal`: a threshold that correct behaviour passes at the rate `coverage`."""

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        return [Threshold(threshold_of(spec))]


class ThresholdRepair(Repair):
    """`--repair threshold`: the fixed `--threshold`. `--repair conformal` overrides it."""

    uses = ("threshold",)

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        return [] if spec.has("conformal") else [Threshold(threshold_of(spec))]


class Threshold(StatelessTransform):
    """Replace a reward below the threshold by 0."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        return np.where(reward >= self._threshold, reward, 0.0)


def threshold_of(spec: RewardSpec) -> float:
    """Return the conformal threshold or the fixed `--threshold`, whichever the repairs ask for."""
    settings = spec.settings
    scores = list(spec.calibration) if isinstance(spec.calibration, Iterable) else []
    is_conformal = spec.has("conformal") or (spec.has("bimi") and scores)
    if not is_conformal:
        return settings.threshold
    require(
        scores and all(isinstance(score, Real) and math.isfinite(score) for score in scores),
        "a conformal threshold needs a matcher's run, or a reward whose attribute `calibration` "
        "lists its values for true matches",
    )
    # Return the next float below, so that a score equal to the threshold passes BiMI's `>` test.
    return math.nextafter(conformal_threshold(np.array(scores), settings.coverage), -math.inf)
