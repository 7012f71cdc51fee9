"""Find a pretrained model, and load it as a CLIP-like `DualEncoder` or a chat-model `Judge`."""

from functools import lru_cache

import torch

from wayword.common.errors import InputError, require
from wayword.common.torch.hardware import device_in_use
from wayword.common.torch.vision_language import (
    ModelFiles,
    import_transformers,
    quietly,
    refused_unless,
)
from wayword.rewards.pretrained.dual_encoder import DualEncoder
from wayword.rewards.pretrained.judge import Judge
from wayword.rewards.pretrained.protocol import Backbone

_EXPECTED = "a dual encoder or a vision-language chat model"
_REMEDY = "try hf:google/siglip-base-patch16-224, or hf:HuggingFaceTB/SmolVLM-256M-Instruct"


def load_backbone(name: str) -> Backbone:
    """Load a model from the Hub or from a folder. The most recent model is cached."""
    return _loaded(find_model(name), device_in_use())


def find_model(name: str) -> ModelFiles:
    """Locate or download a model's files. Without transformers, fail before downloading."""
    require(name, f"hf: needs a model's name or its folder; {_REMEDY}")
    import_transformers("vlm")
    return ModelFiles.find(name)


@lru_cache(maxsize=1)
def _loaded(files: ModelFiles, device: torch.device) -> Backbone:
    transformers, name = import_transformers("vlm"), files.name
    with quietly(transformers), refused_unless(name, _EXPECTED, _REMEDY):
        config = transformers.AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
        try:
            if type(config) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING:
                return DualEncoder(files, transformers, device)
            if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                return Judge(files, transformers, device)
        except ImportError as error:
            raise InputError(
                f"{name}: it needs a package that is not installed "
                f"({' '.join(str(error).split())[:120]}); wayword[vlm] installs what SigLIP needs"
            ) from error
    raise InputError(
        f"{name}: a {config.model_type} model does not compare a picture with text. A reward "
        f"needs {_EXPECTED}; {_REMEDY}"
    )
