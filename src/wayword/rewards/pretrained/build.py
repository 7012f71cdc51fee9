"""Put together the reward `hf:<model>`."""

from collections.abc import Sequence

import numpy as np

from wayword.common.errors import InputError, require
from wayword.rewards.clips import Camera, ClipMatcher
from wayword.rewards.pretrained import payment
from wayword.rewards.pretrained.calibration import Examples, conformal_levels, true_scores
from wayword.rewards.pretrained.protocol import Wanted
from wayword.rewards.pretrained.scorer import Scorer
from wayword.rewards.reward import Channel, Reward, full
from wayword.rewards.settings import RewardSettings


def pretrained_reward(
    model: str,
    settings: RewardSettings,
    sentences: Sequence[str],
    camera: Camera | None,
    size: int,
    examples: Examples | None,
) -> Reward:
    """For `size` environments. With `examples`, their scores give the thresholds."""
    from wayword.rewards.pretrained.loading import load_backbone  # It needs torch.

    wanted = Wanted(tuple(sentences), settings.negatives, settings.baseline, settings.projection)
    others = (*settings.negatives, *[settings.baseline] * (settings.baseline is not None))
    require(all(text and text.strip() for text in others), "a negative or the baseline is empty")
    if "conformal" in settings.repair and examples is None:
        raise InputError("a conformal threshold for a pretrained model needs --demos of the task")
    backbone = load_backbone(model)
    scorer, levels = Scorer(backbone, wanted), np.full(len(sentences), settings.threshold)
    if examples:
        scores = true_scores(examples, ClipMatcher(scorer, sentences, 1, camera))
        levels = conformal_levels(scores, settings.coverage)
    elif (
        payment.has_level(settings, len(sentences))
        and settings.threshold == RewardSettings.threshold
        and not (backbone.is_probability or settings.baseline)
    ):
        raise InputError(
            f"{model}: its scores are cosines, which seldom reach the default threshold of "
            f"{settings.threshold:g}, so no step would count as done; give --repair conformal with "
            "--demos, or a --threshold for this model"
        )
    # Another scorer, so that its count of new frames leaves out the examples'.
    matcher = ClipMatcher(Scorer(backbone, wanted), sentences, size, camera)
    stages = payment.transforms(settings, size, levels)
    return Reward(matcher, [Channel(full, stages)], settings.replace)
