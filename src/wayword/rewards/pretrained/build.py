"""Build the reward `hf:<model>`, which scores frames with a pretrained vision-language model."""

from collections.abc import Sequence

import numpy as np

from wayword.common.errors import InputError, require
from wayword.rewards.clips import Camera, ClipMatcher
from wayword.rewards.pretrained import chain
from wayword.rewards.pretrained.calibration import (
    CalibrationDemos,
    conformal_thresholds,
    demo_scores,
)
from wayword.rewards.pretrained.protocol import Prompts
from wayword.rewards.pretrained.scorer import Scorer
from wayword.rewards.reward import Channel, Reward
from wayword.rewards.settings import RewardSettings


def pretrained_reward(
    model: str,
    settings: RewardSettings,
    sentences: Sequence[str],
    camera: Camera | None,
    num_envs: int,
    demos: CalibrationDemos | None,
) -> Reward:
    """Build the reward for `num_envs` environments. `demos` calibrate its thresholds."""
    from wayword.rewards.pretrained.loading import load_backbone  # It needs torch.

    prompts = Prompts(tuple(sentences), settings.negatives, settings.baseline, settings.projection)
    extra_texts = list(settings.negatives)
    if settings.baseline is not None:
        extra_texts.append(settings.baseline)
    require(all(text.strip() for text in extra_texts), "a negative or the baseline is empty")
    if "conformal" in settings.repair and demos is None:
        raise InputError("a conformal threshold for a pretrained model needs --demos of the task")
    backbone = load_backbone(model)
    scorer, thresholds = Scorer(backbone, prompts), np.full(len(sentences), settings.threshold)
    if demos:
        scores = demo_scores(demos, ClipMatcher(scorer, sentences, 1, camera))
        thresholds = conformal_thresholds(scores, settings.coverage)
    elif (
        chain.uses_threshold(settings, len(sentences))
        and settings.threshold == RewardSettings.threshold  # The default.
        and not (backbone.is_probability or settings.baseline)
    ):
        raise InputError(
            f"{model}: its scores are cosines, which seldom reach the default threshold of "
            f"{settings.threshold:g}, so no step would count as done; give --repair conformal with "
            "--demos, or a --threshold for this model"
        )
    # Use a new scorer, so that its count of encoded frames leaves out the demonstrations.
    matcher = ClipMatcher(Scorer(backbone, prompts), sentences, num_envs, camera)
    stages = chain.transforms(settings, num_envs, thresholds)
    return Reward(matcher, [Channel(stages)], settings.replace)
