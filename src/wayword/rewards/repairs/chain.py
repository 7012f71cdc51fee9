"""Choose the chain of transforms for a reward, from its `--pay` and its repairs.

A *repair* changes a reward to make it harder to hack. `--pay` says how often a step of the
instruction can be rewarded: `once`, `repeat`, `potential` or `released`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wayword.envs.protocol import InstructionText
from wayword.rewards.released import ReleasedRule, ReleasedScore
from wayword.rewards.repairs.order import InOrder
from wayword.rewards.repairs.protocol import RewardSpec
from wayword.rewards.repairs.registry import REPAIRS
from wayword.rewards.repairs.threshold import threshold_of
from wayword.rewards.settings import RewardSettings
from wayword.rewards.transforms import Cap, Transform


def stepwise(
    settings: RewardSettings,
    num_envs: int,
    num_sentences: int,
    calibration: Sequence[float] = (),
    every: int = 1,
) -> list[Transform]:
    """Return the transforms for a reward with one number for each step of an instruction.

    `every` is the number of environment steps between two scores.
    """
    if settings.pay == "released":
        return [ReleasedRule(num_envs, num_sentences, settings.order == "strict"), Cap()]
    spec = RewardSpec(settings, num_envs, num_sentences, calibration=calibration, every=every)
    implied = []
    if settings.order == "strict":
        implied.append("order")
    if spec.has("repeat", "potential"):
        # `--pay repeat` needs `once` too, since only the last step may be rewarded again.
        implied.append("once")
    stages = _repaired(spec, *implied)
    return [*stages, Cap()] if settings.pay and not spec.has("potential") else stages


def for_model_scores(
    settings: RewardSettings,
    num_envs: int,
    num_sentences: int,
    calibration: Sequence[float],
    every: int,
) -> list[Transform]:
    """Return the transforms for a model's continuous scores, one for each sentence.

    - `--pay released` rewards increases of the score.
    - `--pay repeat`, alone or with the repair `order`, rewards the score itself each time.
    - Otherwise, a sentence is rewarded only when its score reaches the threshold.
    """
    if settings.pay == "released":
        threshold = threshold_of(RewardSpec(settings, num_envs, calibration=calibration))
        thresholds = np.full(num_sentences, threshold)
        return [ReleasedScore(num_envs, thresholds, every, settings.order == "strict"), Cap()]
    if settings.pay != "repeat" or set(settings.repair) - {"order"}:
        thresholded = replace(settings, repair=(*settings.repair, "threshold"))
        return stepwise(thresholded, num_envs, num_sentences, calibration, every)
    if settings.order == "strict" or settings.repair:
        return [InOrder(num_envs, num_sentences, settings.threshold)]
    return [Cap()]


def for_scalar(
    settings: RewardSettings, num_envs: int, calibration: Sequence[float] = ()
) -> list[Transform]:
    """Return the transforms for a scalar reward."""
    return _repaired(RewardSpec(settings, num_envs, is_scalar=True, calibration=calibration))


def for_formula(
    settings: RewardSettings, num_envs: int, wording: InstructionText
) -> list[Transform]:
    """Return the transforms for the events of a temporal formula."""
    return _repaired(RewardSpec(settings, num_envs, len(wording.events), wording=wording), "order")


def _repaired(spec: RewardSpec, *implied: str) -> list[Transform]:
    """Return the transforms of the repairs that the user gave, and of the `implied` repairs."""
    names = (name for name in REPAIRS if name in implied or spec.has(name))
    return [stage for name in names for stage in REPAIRS[name]().transforms(spec)]
