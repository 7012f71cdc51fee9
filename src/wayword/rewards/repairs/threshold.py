"""Give no reward for a score below a threshold, which is fixed or set by conformal prediction."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import require
from wayword.rewards.matcher.classification import conformal_threshold
from wayword.rewards.repairs.protocol import Repair, Signal
from wayword.rewards.transforms import Transform


class ConformalRepair(Repair):
    """The repair `conformal`, whose threshold accepts a share `coverage` of new true pairs."""

    def transforms(self, signal: Signal) -> list[Transform]:
        return [Threshold(threshold_of(signal))]


class ThresholdRepair(Repair):
    """The repair `threshold`, which uses the setting of that name unless `conformal` is given."""

    uses = ("threshold",)

    def transforms(self, signal: Signal) -> list[Transform]:
        return [] if signal.has("conformal") else [Threshold(threshold_of(signal))]


class Threshold(Transform):
    """Replace a reward below the threshold by 0."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        return np.where(reward >= self._threshold, reward, 0.0)


def threshold_of(signal: Signal) -> float:
    """Return the threshold in effect. BiMI uses a conformal one if the reward has a calibration."""
    settings = signal.settings
    scores = list(signal.calibration) if isinstance(signal.calibration, Iterable) else []
    if not signal.has("conformal") and not (signal.has("bimi") and scores):
        return settings.threshold
    require(
        scores and all(isinstance(score, Real) and math.isfinite(score) for score in scores),
        "a conformal threshold needs a matcher's run, or a reward whose attribute `calibration` "
        "lists its values for true matches",
    )
    # Step just below the threshold, since BiMI compares strictly and a tie must pass.
    return math.nextafter(conformal_threshold(np.array(scores), settings.coverage), -math.inf)
