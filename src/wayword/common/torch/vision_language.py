"""Load a pretrained vision-language model with transformers, never trusting remote code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from PIL.Image import Image

from wayword.common.errors import InputError, join_first, require
from wayword.common.plugins import import_extra
from wayword.common.storage.fingerprints import file_digest, fingerprint
from wayword.common.storage.pretrained import model_file

_FILES = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja")

PREPROCESSING = 1
"""The version of our preprocessing, for cache keys. Increment it if the preprocessing changes."""

_OLDEST_TRANSFORMERS = 5
"""The oldest major version of transformers that is accepted. Versions 4.56 and 4.57 silently give
wrong positions to SmolVLM's image patches."""


def import_transformers(extra: str) -> Any:
    """Import transformers, and refuse a version that is too old.

    `extra` is the pip extra of wayword that an error message tells the user to install.
    """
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
    """The files of one version of a pretrained model.

    Attributes:
        name: The model's name or folder, as the user gave it.
        digests: The SHA-256 of each file that affects its outputs.
    """

    name: str
    folder: Path
    digests: tuple[str, ...]

    @classmethod
    def find(cls, name: str) -> Self:
        """Find a model by its folder, or download it by its name on the Hugging Face Hub."""
        folder = model_file(name, "config.json", beside=_FILES).parent
        files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
        return cls(name, folder, tuple(map(file_digest, files)))

    def key(self, *uses: Any) -> str:
        """Return a cache key from the model's files and `uses`, such as a prompt and a device.

        `uses` must hold everything besides the model that the cached value depends on.
        """
        return fingerprint(*uses, self.digests)

    def load(
        self, library: Any, kind: Any, device: torch.device, dtype: str = "float32"
    ) -> tuple[Any, Any]:
        """Return the processor and the model. `kind` is an `Auto` class of transformers."""
        with quietly(library), torch.random.fork_rng([]):
            processor = library.AutoProcessor.from_pretrained(self.folder, trust_remote_code=False)
            model, loading_info = kind.from_pretrained(
                self.folder,
                dtype=dtype,
                trust_remote_code=False,
                use_safetensors=True,
                output_loading_info=True,
            )
        # transformers would give random values to the weights that a folder lacks.
        missing = sorted(loading_info["missing_keys"])
        require(not missing, f"{self.name}: its files lack the weights {join_first(missing, 3)}")
        _keep_whole_picture(processor.image_processor)
        return processor, model.to(device).eval()


def chat_inputs(processor: Any, pictures: Sequence[Image], text: str) -> Any:
    """Return the model's inputs for one chat per picture, each with the prompt `text`."""
    contents = [
        [{"type": "image", "image": picture}, {"type": "text", "text": text}]
        for picture in pictures
    ]
    # Tokenizing in a separate call would add a second BOS token to the template's own.
    return processor.apply_chat_template(
        [[{"role": "user", "content": content}] for content in contents],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def _keep_whole_picture(image_processor: Any) -> None:
    """Make an image processor resize the whole picture, instead of centre-cropping as CLIP does."""
    if getattr(image_processor, "do_center_crop", False):
        image_processor.do_resize, image_processor.size = True, image_processor.crop_size
    # By default SmolVLM encodes each picture as 17 tiles. One tile is enough here.
    image_processor.do_image_splitting = False


@contextmanager
def quietly(library: Any) -> Iterator[None]:
    """Silence the warnings and progress bars of transformers, which a user cannot act on."""
    logging, before = library.utils.logging, library.utils.logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(before)
        if had_progress_bars:
            logging.enable_progress_bar()


@contextmanager
def refused_unless(name: str | Path, expected: str, remedy: str) -> Iterator[None]:
    """Turn a failure to load the model `name` into an `InputError`.

    `expected` is the kind of model, such as "a dual encoder". `remedy` ends the message.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The errors of transformers share no base class.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{name}: not {expected} that transformers can load ({cause}); {remedy}"
        ) from error
