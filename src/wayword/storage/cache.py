"""The user's cache folder, and the fingerprints that key it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from wayword.storage.atomic import writing


def cache_root() -> Path:
    """The folder of all caches, which may not exist yet. Deleting it costs only time."""
    return Path(os.environ.get("WAYWORD_CACHE") or platformdirs.user_cache_dir("wayword"))


def cache_folder(name: str) -> Path:
    """Make the folder for one kind of cache."""
    folder = cache_root() / name
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def fingerprint(*parts: Any) -> str:
    """A SHA-256 over arrays and JSON values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()
