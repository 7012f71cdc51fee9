"""Find a file of a pretrained model, downloading it if need be."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from wayword.common.errors import InputError, require
from wayword.common.plugins import import_extra


def model_file(
    model: str, name: str, revision: str | None = None, beside: Sequence[str] = ()
) -> Path:
    """The file `name` of a model that is a local folder, or a name on the Hugging Face Hub.

    From the Hub it is taken at `revision`, with the files that match the patterns `beside`. Weights
    that are cut short in the Hub's cache are downloaded again.
    """
    if Path(model).is_dir():
        require((Path(model) / name).is_file(), f"{model}: the model's folder has no {name}")
        return Path(model) / name
    hub = import_extra("huggingface_hub", "bert")
    try:
        path = Path(hub.hf_hub_download(model, name, revision=revision))
        if beside:
            hub.utils.disable_progress_bars()  # It would show one even for files in its cache.
            hub.snapshot_download(model, revision=path.parent.name, allow_patterns=list(beside))
        for file in filter(_is_cut, path.parent.glob("*.safetensors")):
            hub.hf_hub_download(model, file.name, revision=path.parent.name, force_download=True)
    except Exception as error:  # Its errors share no base class across versions.
        version = f" at the revision {revision}" if revision else ""
        raise InputError(
            f"{model}: cannot download {name}{version} ({type(error).__name__}); "
            "check the name and the network, or give a folder that holds the model's files"
        ) from error
    return path


def _is_cut(weights: Path) -> bool:
    """Opening a safetensors file checks its header against its length, and reads no more."""
    try:
        with safe_open(weights, "numpy"):
            return False
    except SafetensorError:
        return True
