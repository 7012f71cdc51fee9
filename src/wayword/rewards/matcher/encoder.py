"""Locate, fingerprint and run a frozen sentence encoder from Hugging Face."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from wayword.common.arrays import Arrays
from wayword.common.errors import InputError, join_first, require
from wayword.common.plugins import import_extra
from wayword.common.runs.progress import progress
from wayword.common.storage.fingerprints import file_digest, fingerprint
from wayword.common.storage.pretrained import model_file

MAX_TOKENS = 32
"""A sentence is truncated to this many tokens."""

_WEIGHTS = "model.safetensors"
_OTHER_MODEL_FILES = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "*.model"),
)
"""The other files that affect a sentence's vectors."""

_BATCH_SIZE = 128


@dataclass(frozen=True)
class Encoder:
    """One exact version of a sentence encoder.

    Attributes:
        name: A folder, or a name on the Hub, as the user gave it.
        weights: The fingerprint of its weights.
        tokenizer: The fingerprint of its tokenizer and its config.
        revision: Its commit, if it is from the Hub.
    """

    name: str
    folder: Path
    weights: str
    tokenizer: str
    revision: str | None

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> Encoder:
        """Locate a model, and download it if needed. The default revision is the newest."""
        weights = model_file(name, _WEIGHTS, revision, _OTHER_MODEL_FILES)
        folder = weights.parent
        others = {f.name: file_digest(f) for kind in _OTHER_MODEL_FILES for f in folder.glob(kind)}
        # The Hub's cache names each version's folder after its commit.
        commit = None if Path(name).is_dir() else folder.name
        return cls(name, folder, file_digest(weights), fingerprint(others), commit)

    @property
    def marks(self) -> dict[str, str]:
        """The fingerprints and the revision that a run stores, to find and verify this version."""
        revision = {"revision": self.revision} if self.revision else {}
        return {"encoder": self.weights, "tokenizer": self.tokenizer} | revision

    @classmethod
    def of_run(cls, run: Path, name: str, stored: Mapping[str, str]) -> Encoder:
        """Find the version that a run was trained with, and refuse one whose files have changed."""
        encoder = cls.find(name, stored.get("revision"))
        for key, part in ("encoder", "weights have"), ("tokenizer", "tokenizer or config has"):
            require(
                stored.get(key) in (None, encoder.marks[key]),
                f"{run}: its sentence encoder {name} is not the one that it was trained with: the "
                f'{part} changed; put the old files back, or set "encoder" in its config.json to a '
                "folder that holds them, or train it again in another folder",
            )
        return encoder

    def encode(self, sentences: Sequence[str]) -> Arrays:
        """Encode sentences, and return four arrays by name.

        - `vectors`: the last hidden vector of every token, for all sentences concatenated.
        - `lengths`: each sentence's number of tokens.
        - `is_cut`: whether each sentence was truncated.
        - `unknown`: each sentence's share of unknown tokens.
        """
        tokenizer, model = _load(self)
        with _failing_as_bad_input(self.name), torch.no_grad():
            rows = tokenizer(sentences, truncation=True, max_length=MAX_TOKENS)["input_ids"]
            lengths, parts = torch.tensor([len(row) for row in rows]), []
            with progress("encoding sentences", len(rows)) as report:
                for first in range(0, len(rows), _BATCH_SIZE):
                    batch = slice(first, first + _BATCH_SIZE)
                    # Pad by hand, since some tokenizers have no pad token or pad on the left.
                    ids = pad_sequence([torch.tensor(row) for row in rows[batch]], batch_first=True)
                    mask = torch.arange(ids.shape[1]) < lengths[batch, None]
                    hidden = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
                    parts.append(hidden[mask].half())
                    report(first + len(ids), Path(self.name).name)
        vectors = torch.cat(parts).numpy()
        require(np.isfinite(vectors).all(), f"{self.name}: its vectors are not finite in float16")
        unknown_ids = set(map(tokenizer.get_vocab().get, ("[UNK]", "<unk>", tokenizer.unk_token)))
        untruncated = tokenizer(sentences, add_special_tokens=False, verbose=False)["input_ids"]
        max_length = MAX_TOKENS - tokenizer.num_special_tokens_to_add()
        unknown_shares = [
            sum(token in unknown_ids for token in row) / max(len(row), 1) for row in untruncated
        ]
        return {
            "vectors": vectors,
            "lengths": lengths.numpy(),
            "is_cut": np.array([len(row) > max_length for row in untruncated]),
            "unknown": np.array(unknown_shares),
        }


@lru_cache(maxsize=1)
def _load(encoder: Encoder) -> tuple[Any, Any]:
    transformers = import_extra("transformers", "matcher")
    transformers.utils.logging.disable_progress_bar()
    with _failing_as_bad_input(encoder.name), torch.random.fork_rng([]):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            encoder.folder, trust_remote_code=False
        )
        config = transformers.AutoConfig.from_pretrained(encoder.folder, trust_remote_code=False)
        # For models such as T5, `AutoModelForTextEncoding` leaves out the decoder, whose weights
        # may be missing.
        has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        model_class = (
            transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
        )
        model, loading_info = model_class.from_pretrained(
            encoder.folder, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        if config.is_encoder_decoder and not has_encoder_class:
            model = model.get_encoder()
    # For missing files, transformers silently uses an empty tokenizer or random weights.
    words = set(tokenizer.get_vocab()).difference(tokenizer.all_special_tokens)
    require(
        any(character.isalnum() for word in words for character in word),
        f"{encoder.name}: its tokenizer has no words, so every sentence would get one vector; "
        "copy the model's tokenizer.json and tokenizer_config.json into its folder",
    )
    missing = sorted(key for key in loading_info["missing_keys"] if not key.startswith("pooler."))
    require(
        not missing,
        f"{encoder.name}: its {_WEIGHTS} lacks weights that its config.json needs "
        f"({join_first(missing, 3)}); copy both from one model",
    )
    return tokenizer, model.float().eval()


@contextmanager
def _failing_as_bad_input(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The library's errors share no base class.
        raise InputError(
            f"{name}: cannot be loaded as a sentence encoder ({type(error).__name__}: "
            f"{str(error)[:200]}); --encoder takes a text model, or a folder with its config, "
            "tokenizer and weights"
        ) from error
