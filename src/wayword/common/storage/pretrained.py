"""Find a file of a pretrained model, downloading it if need be."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from wayword.common.errors import InputError, require
from wayword.common.plugins import import_extra


def model_file(
    model: str, name: str, revision: str | None = None, beside: Sequence[str] = ()
) -> Path:
    """Return the path of a model's file `name`. `model` is a folder or a Hugging Face Hub name.

    A Hub model is downloaded at `revision`. `beside` holds glob patterns of further files to
    download. Truncated weights in the Hub's cache are downloaded again.
    """
    if Path(model).is_dir():
        require((Path(model) / name).is_file(), f"{model}: the model's folder has no {name}")
        return Path(model) / name
    hub = import_extra("huggingface_hub", "bert")
    try:
        path = Path(hub.hf_hub_download(model, name, revision=revision))
        if beside:
            hub.utils.disable_progress_bars()  # The Hub shows a bar even for cached files.
            hub.snapshot_download(model, revision=path.parent.name, allow_patterns=list(beside))
        for file in filter(_is_truncated, path.parent.glob("*.safetensors")):
            hub.hf_hub_download(model, file.name, revision=path.parent.name, force_download=True)
    except Exception as error:  # The Hub's errors share no base class across versions.
        version = f" at the revision {revision}" if revision else ""
        raise InputError(
            f"{model}: cannot download {name}{version} ({type(error).__name__}); "
            "check the name and the network, or give a folder that holds the model's files"
        ) from error
    return path


def _is_truncated(weights: Path) -> bool:
    """Return whether a safetensors file is truncated. Only its header and its length are read."""
    try:
        with safe_open(weights, "numpy"):
            return False
    except SafetensorError:
        return True
