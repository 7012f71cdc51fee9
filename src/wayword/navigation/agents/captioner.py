"""Turn photos into the captions that agents read, with a pretrained vision-language model."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL.Image import Image

from wayword.common.arrays import Arrays
from wayword.common.errors import InputError, require, user_code_error
from wayword.common.plugins import is_plugin, load_plugin, plugin_sources
from wayword.common.runs.progress import note
from wayword.common.storage.cache import cache_root, cached_arrays
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.torch.hardware import pick_device
from wayword.common.torch.vision_language import (
    PREPROCESSING,
    ModelFiles,
    chat_inputs,
    import_transformers,
    refused_unless,
)
from wayword.navigation.buildings.photos import Photo, open_photo

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

_PROMPT = "Describe this image in one short sentence."
_MAX_NEW_TOKENS = 40
"""Enough tokens for one sentence. The limit bounds the time that a photo takes."""

# An opening such as "The image shows", which is removed from a caption.
_PREAMBLE = re.compile(
    r"^(in )?th(is|e) (image|picture|photo),? (there (is|are)|(i|we) can see|shows|depicts) ", re.I
)


class Captioner:
    """A captioner gives each photo a one-sentence caption.

    A model's captions are cached, keyed by the model's files and the photo's pixels. The captions
    of a user's function are not cached, since a prompt file or a server behind it may change.

    Args:
        model: The Hugging Face Hub name or the folder of a vision-language chat model. Transformers
            must support the model natively, since remote code is never run. Alternatively, give a
            `module:function` that maps a Pillow image to a string.
        device: The torch device to compute on. The default is CUDA when there is one.
    """

    def __init__(self, model: str | PathLike[str] = SMOLVLM, device: str | None = None) -> None:
        self._name, self._device = fspath(model), device
        self._cache_name: str | None = None
        if is_plugin(self._name):
            self._key = fingerprint(self._name, plugin_sources(self._name))
            return
        self._transformers = import_transformers("captioner")
        self._files, self._cache_name = ModelFiles.find(self._name), "captions"
        self._key = self._files.key(
            _PROMPT, _MAX_NEW_TOKENS, PREPROCESSING, pick_device(device).type
        )

    @classmethod
    @contextmanager
    def for_import(cls, model: str, out: Path) -> Iterator[Self]:
        """Yield a captioner for a dataset import. Its captions survive an interrupted import.

        Args:
            model: A model or a function, as the constructor takes. A function's captions are
                cached only until the `with` block ends without an error.
            out: The data folder that is being made.
        """
        captioner = cls(model)
        if captioner._cache_name:
            yield captioner
            return
        name = fingerprint(captioner._key, str(out.resolve()))[:32]
        captioner._cache_name = f"unfinished-captions/{name}"
        folder = cache_root() / captioner._cache_name
        if cached_count := len(list(folder.glob("*.safetensors"))):
            note(
                f"resuming with the captions of {cached_count} photos from a stopped import; "
                f"if {model} would now give different captions, stop this command and "
                f"delete {folder}"
            )
        yield captioner
        shutil.rmtree(folder, ignore_errors=True)

    def __call__(self, photos: Sequence[Photo | None]) -> list[str]:
        """Return a caption for each photo, and "" for each `None`.

        Args:
            photos: Paths, Pillow images, or RGB arrays `[height, width, 3]` of uint8.
        """
        require(isinstance(photos, list | tuple), "a captioner takes a list of photos")
        return ["" if photo is None else self._caption(open_photo(photo)) for photo in photos]

    def _caption(self, image: Image) -> str:
        def describe() -> Arrays:
            try:
                text = self._describe(image)
            except InputError:
                raise
            except Exception as error:
                raise user_code_error(f"the captioner {self._name}", error) from error
            require(isinstance(text, str), f"{self._name}: a captioner must return a string")
            return {"text": np.frombuffer(text.encode(errors="replace"), np.uint8)}

        key = fingerprint(self._key, np.asarray(image))
        cache = self._cache_name
        encoded = cached_arrays(cache, key, describe) if cache else describe()
        return _PREAMBLE.sub("", " ".join(encoded["text"].tobytes().decode().split()))

    @cached_property
    def _describe(self) -> Callable[[Image], Any]:
        """The function from an image to its caption. The model loads on the first cache miss."""
        if is_plugin(self._name):
            function: Callable[[Image], Any] = load_plugin(self._name)
            return function
        transformers, device = self._transformers, pick_device(self._device)
        with refused_unless(self._name, "a vision-language chat model", f"try {SMOLVLM}"):
            dtype = "float32" if device.type == "cpu" else "auto"
            model_class = transformers.AutoModelForImageTextToText
            processor, model = self._files.load(transformers, model_class, device, dtype)

        def describe(image: Image) -> Any:
            inputs = chat_inputs(processor, [image], _PROMPT)
            generated = model.generate(
                **inputs.to(device, model.dtype), max_new_tokens=_MAX_NEW_TOKENS, do_sample=False
            )
            new_tokens = generated[0, inputs["input_ids"].shape[1] :]
            return processor.decode(new_tokens, skip_special_tokens=True)

        return describe
