"""Load a pretrained model of pictures and text with transformers. Its own code is never run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from PIL.Image import Image

from wayword.common.errors import InputError, listing, require
from wayword.common.plugins import import_extra
from wayword.common.storage.fingerprints import file_digest, fingerprint
from wayword.common.storage.pretrained import model_file

_FILES = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja")

PREPROCESSING = 1
"""Raise it when a picture or a text would reach a model as something else. Caches' keys hold it."""

_OLDEST_TRANSFORMERS = 5
"""Versions 4.56 and 4.57 give SmolVLM's patches wrong positions, and raise no error."""


def import_transformers(extra: str) -> Any:
    """Import transformers, which may have been installed without our extra and so be too old."""
    library = import_extra("transformers", extra)
    require(
        int(library.__version__.partition(".")[0]) >= _OLDEST_TRANSFORMERS,
        f"transformers {library.__version__} gives some models wrong outputs, so this needs "
        f'version {_OLDEST_TRANSFORMERS}; upgrade it with `pip install ".[{extra}]"` in the '
        "wayword clone",
    )
    return library


@dataclass(frozen=True)
class ModelFiles:
    """One version of a model.

    Attributes:
        name: As the user gave it.
        folder: Where its files are.
        digests: Of those that decide what it says.
    """

    name: str
    folder: Path
    digests: tuple[str, ...]

    @classmethod
    def find(cls, name: str) -> Self:
        """By its folder, or its name on the Hugging Face Hub, from which it is downloaded."""
        folder = model_file(name, "config.json", beside=_FILES).parent
        files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
        return cls(name, folder, tuple(map(file_digest, files)))

    def key(self, *uses: Any) -> str:
        """The same for the same model, put to the same use."""
        return fingerprint(*uses, self.digests)

    def load(
        self, library: Any, kind: Any, device: torch.device, dtype: str = "float32"
    ) -> tuple[Any, Any]:
        """Its processor, and the model as the `Auto` class `kind` of `library`, transformers."""
        with quietly(library), torch.random.fork_rng([]):
            processor = library.AutoProcessor.from_pretrained(self.folder, trust_remote_code=False)
            model, loaded = kind.from_pretrained(
                self.folder,
                dtype=dtype,
                trust_remote_code=False,
                use_safetensors=True,
                output_loading_info=True,
            )
        # transformers makes up the weights that a folder lacks.
        missing = sorted(loaded["missing_keys"])
        require(not missing, f"{self.name}: its files lack the weights {listing(missing, 3)}")
        _keep_whole_picture(processor.image_processor)
        return processor, model.to(device).eval()


def chat_inputs(processor: Any, pictures: Sequence[Image], text: str) -> Any:
    """For each picture, a user's turn that shows it and says `text`, up to the model's answer."""
    contents = [
        [{"type": "image", "image": picture}, {"type": "text", "text": text}]
        for picture in pictures
    ]
    # Tokenized in the same call, so that a template's own BOS token is not given a second one.
    return processor.apply_chat_template(
        [[{"role": "user", "content": content}] for content in contents],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def _keep_whole_picture(image_processor: Any) -> None:
    """Have a picture resized to the model's input, where CLIP's processor would crop its middle."""
    if getattr(image_processor, "do_center_crop", False):
        image_processor.do_resize, image_processor.size = True, image_processor.crop_size
    # One tile is enough, and SmolVLM would otherwise encode 17.
    image_processor.do_image_splitting = False


@contextmanager
def quietly(library: Any) -> Iterator[None]:
    """Hold back transformers' remarks on a model's files, which a user cannot act on."""
    logging, before = library.utils.logging, library.utils.logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(before)


@contextmanager
def refused_unless(name: str | Path, wanted: str, remedy: str) -> Iterator[None]:
    """Report the library's failure to load a model as bad input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Its errors share no base class.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{name}: not {wanted} that transformers can load ({cause}); {remedy}"
        ) from error
