"""A frozen sentence encoder from Hugging Face: which one it is, and running it."""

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
from wayword.common.errors import InputError, listing, require
from wayword.common.plugins import import_extra
from wayword.common.runs.progress import progress
from wayword.common.storage.fingerprints import file_digest, fingerprint
from wayword.common.storage.pretrained import model_file

MAX_TOKENS = 32
"""A longer sentence is cut."""

_WEIGHTS = "model.safetensors"
_BESIDE_WEIGHTS = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "*.model"),
)
"""The other files that decide a sentence's vectors."""

_AT_ONCE = 128


@dataclass(frozen=True)
class Encoder:
    """One version of a model.

    Attributes:
        name: A folder, or a name on the Hub, as the user gave it.
        folder: Where its files are.
        weights: Their fingerprint.
        tokenizer: That of its tokenizer and its config.
        revision: Its commit, if it is from the Hub.
    """

    name: str
    folder: Path
    weights: str
    tokenizer: str
    revision: str | None

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> Encoder:
        """A model, which is downloaded if need be. The default revision is the newest."""
        weights = model_file(name, _WEIGHTS, revision, _BESIDE_WEIGHTS)
        folder = weights.parent
        others = {f.name: file_digest(f) for kind in _BESIDE_WEIGHTS for f in folder.glob(kind)}
        # The Hub's cache names each version's folder after its commit.
        commit = None if Path(name).is_dir() else folder.name
        return cls(name, folder, file_digest(weights), fingerprint(others), commit)

    @property
    def marks(self) -> dict[str, str]:
        """What a run stores, to find this version again and to know it."""
        revision = {"revision": self.revision} if self.revision else {}
        return {"encoder": self.weights, "tokenizer": self.tokenizer} | revision

    @classmethod
    def of_run(cls, run: Path, name: str, marks: Mapping[str, str]) -> Encoder:
        """The version that a run was trained with. Any other would give it wrong scores."""
        found = cls.find(name, marks.get("revision"))
        for key, part in ("encoder", "weights have"), ("tokenizer", "tokenizer or config has"):
            require(
                marks.get(key) in (None, found.marks[key]),
                f"{run}: its sentence encoder {name} is not the one that it was trained with: the "
                f'{part} changed; put the old files back, or set "encoder" in its config.json to a '
                "folder that holds them, or train it again in another folder",
            )
        return found

    def encode(self, sentences: Sequence[str]) -> Arrays:
        """Every token's last hidden vector, laid end to end, and some counts for each sentence.

        Those are its `lengths` in tokens, whether it `is_cut`, and its `unknown` share of pieces.
        """
        tokenizer, model = _load(self)
        with _failing_as_bad_input(self.name), torch.no_grad():
            rows = tokenizer(sentences, truncation=True, max_length=MAX_TOKENS)["input_ids"]
            lengths, parts = torch.tensor([len(row) for row in rows]), []
            with progress("encoding sentences", len(rows)) as report:
                for first in range(0, len(rows), _AT_ONCE):
                    batch = slice(first, first + _AT_ONCE)
                    # Padded here, since some tokenizers have no token for it, or put it first.
                    ids = pad_sequence([torch.tensor(row) for row in rows[batch]], batch_first=True)
                    mask = torch.arange(ids.shape[1]) < lengths[batch, None]
                    hidden = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
                    parts.append(hidden[mask].half())
                    report(first + len(ids), Path(self.name).name)
        vectors = torch.cat(parts).numpy()
        require(np.isfinite(vectors).all(), f"{self.name}: its vectors are not finite in float16")
        unknown = set(map(tokenizer.get_vocab().get, ("[UNK]", "<unk>", tokenizer.unk_token)))
        spelt = tokenizer(sentences, add_special_tokens=False, verbose=False)["input_ids"]
        room = MAX_TOKENS - tokenizer.num_special_tokens_to_add()
        return {
            "vectors": vectors,
            "lengths": lengths.numpy(),
            "is_cut": np.array([len(row) > room for row in spelt]),
            "unknown": np.array([sum(p in unknown for p in r) / max(len(r), 1) for r in spelt]),
        }


@lru_cache(maxsize=1)
def _load(encoder: Encoder) -> tuple[Any, Any]:
    library = import_extra("transformers", "matcher")
    library.utils.logging.disable_progress_bar()
    with _failing_as_bad_input(encoder.name), torch.random.fork_rng([]):
        tokenizer = library.AutoTokenizer.from_pretrained(encoder.folder, trust_remote_code=False)
        config = library.AutoConfig.from_pretrained(encoder.folder, trust_remote_code=False)
        # For T5 and its kin, this class leaves out the decoder, which a file may lack.
        has_own_class = type(config) in library.MODEL_FOR_TEXT_ENCODING_MAPPING
        kind = library.AutoModelForTextEncoding if has_own_class else library.AutoModel
        model, loaded = kind.from_pretrained(
            encoder.folder, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        if config.is_encoder_decoder and not has_own_class:
            model = model.get_encoder()
    # transformers makes up what a folder lacks: an empty tokenizer, or random weights.
    words = set(tokenizer.get_vocab()).difference(tokenizer.all_special_tokens)
    require(
        any(character.isalnum() for word in words for character in word),
        f"{encoder.name}: its tokenizer has no words, so every sentence would get one vector; "
        "copy the model's tokenizer.json and tokenizer_config.json into its folder",
    )
    missing = sorted(key for key in loaded["missing_keys"] if not key.startswith("pooler."))
    require(
        not missing,
        f"{encoder.name}: its {_WEIGHTS} lacks weights that its config.json needs "
        f"({listing(missing, 3)}); copy both from one model",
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
