"""Image features, converted once to a cache that is then memory-mapped."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from wayword.common.arrays import Ints
from wayword.common.errors import InputError, warn
from wayword.common.runs.progress import note
from wayword.common.storage.atomic import atomic_write, write_json, writing
from wayword.common.storage.cache import cache_folder
from wayword.common.storage.fingerprints import file_stamp, fingerprint
from wayword.common.version import __version__
from wayword.navigation.buildings.feature_files import read_panoramas
from wayword.navigation.buildings.geometry import VIEWS
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.views import Views

FEATURE_SUFFIXES = (".tsv", ".tsv.gz", ".hdf5", ".h5")

_CACHE = "features-1"
_CLASS_LOGITS = 1000
"""The number of ImageNet class logits, which some files append to each view's features."""
_WIDTH_MULTIPLE = 64
"""Feature widths are assumed to be multiples of this number, which 1,000 is not. A file has class
logits if its width minus 1,000 is such a multiple."""
_READER_VERSION = 2
"""A part of the cache key. Increase it when a change to the readers gives different numbers."""

_KEY_SAMPLES, _KEY_SAMPLE_BYTES = 64, 4096
"""The number and the size of the blocks of a file that are hashed for its cache key. Hashing the
whole file would read gigabytes on each use."""


@dataclass(frozen=True, eq=False)
class _CachedFeatures:
    table: NDArray[np.float32]
    keys: list[str]
    fingerprint: str


@dataclass(frozen=True, eq=False)
class _MappedFeatures:
    table: NDArray[np.float32]
    row: Ints
    width: int

    @property
    def file_width(self) -> int:
        return int(self.table.shape[-1])

    def features_at(self, viewpoint: Ints, view: Ints) -> NDArray[np.float32]:
        return self.table[self.row[viewpoint][..., None], view, : self.width]


def width_without_logits(columns: int) -> int:
    """Return how many of a file's columns are features, and not trailing ImageNet class logits."""
    feature_width = columns - _CLASS_LOGITS
    return feature_width if feature_width > 0 and feature_width % _WIDTH_MULTIPLE == 0 else columns


def open_features(path: Path, graph: Graph, width: int | None = None) -> Views:
    """Open a feature file, and return the `Views` of a graph's viewpoints.

    Only the first `width` columns are used. The default is every column except any class logits.
    """
    converted = _load_cached(path)
    columns = converted.table.shape[-1]
    if width is None:
        width = width_without_logits(columns)
        if width < columns:
            note(
                f"{path}: leaving out the last {_CLASS_LOGITS} columns, which are class logits; "
                f"--feature-width {columns} trains on them too"
            )
    if not 0 < width <= columns:
        raise InputError(f"{path}: its features are {columns} wide, so it cannot give {width}")
    features = _MappedFeatures(converted.table, feature_rows(path, converted.keys, graph), width)
    return Views(features=features, graph=graph, sources={"feature file": converted.fingerprint})


def feature_keys(path: Path) -> list[str]:
    """Return the key `<scan>_<viewpoint>` of each panorama in a feature file."""
    return _load_cached(path).keys


def feature_columns(path: Path) -> int:
    """Return the number of columns in a feature file, including any class logits."""
    return int(_load_cached(path).table.shape[-1])


def feature_fingerprint(path: Path) -> str:
    """Return a hash of a feature file's numbers, which is the same for TSV and for HDF5."""
    return _load_cached(path).fingerprint


def feature_rows(path: Path, keys: list[str], graph: Graph) -> Ints:
    """Return each viewpoint's index into a feature file's `keys`.

    Raises `InputError` if the file lacks a viewpoint that has neighbours.
    """
    row_of = {key: row for row, key in enumerate(keys)}
    rows = np.array([row_of.get(f"{scan}_{name}", -1) for scan, name in graph.places])
    missing = np.flatnonzero((rows < 0) & graph.has_candidates)
    if len(missing):
        scan, name = graph.places[missing[0]]
        raise InputError(
            f"{path}: no features for the viewpoint {name} of {scan} ({len(missing)} are missing)"
        )
    return rows


def _load_cached(path: Path) -> _CachedFeatures:
    stem = cache_folder(_CACHE) / _cache_key(path)
    with FileLock(stem.with_suffix(".lock")):
        if stem.with_suffix(".json").exists():
            with suppress(OSError, ValueError, LookupError, TypeError):
                return _open(stem)
            warn(f"{path}: its cache was damaged, and is being rebuilt")
        note(f"converting {path} to a cache in {stem.parent}")
        _convert(path, stem)
        return _open(stem)


def _cache_key(path: Path) -> str:
    """Return a file's cache key, from its size, its timestamps and samples of its content."""
    size, digest = path.stat().st_size, hashlib.sha256()
    offsets = np.linspace(0, max(size - _KEY_SAMPLE_BYTES, 0), _KEY_SAMPLES, dtype=np.int64)
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            digest.update(file.read(_KEY_SAMPLE_BYTES))
    return fingerprint(_READER_VERSION, __version__, file_stamp(path), digest.hexdigest())[:32]


def _convert(path: Path, stem: Path) -> None:
    digests, width, converted = {}, 0, stem.with_suffix(".new")
    with atomic_write(converted) as scratch, scratch.open("wb") as out:
        for key, _, features in read_panoramas(path):
            out.write(features.data)
            digests[key], width = fingerprint(features), features.shape[1]
    # Only the numbers are hashed, so neither the file's format nor its row order matters.
    index = {"keys": list(digests), "width": width, "fingerprint": fingerprint(digests)}
    table = _table_file(stem, index)
    with writing(table):
        converted.replace(table)
    _write_index(stem, index)


def _open(stem: Path) -> _CachedFeatures:
    """Memory-map a cached table, or raise an error if it has changed since it was converted."""
    stored = json.loads(stem.with_suffix(".json").read_bytes())
    index = stored["index"]
    file, keys = _table_file(stem, index), index["keys"]
    table = np.asarray(np.memmap(file, "<f4", "r", shape=(len(keys), VIEWS, index["width"])))
    # The table is hashed again only if it has been written to since the last check.
    if stored["stamp"] != file_stamp(file):
        digests = dict(zip(keys, map(fingerprint, table), strict=True))
        if fingerprint(digests) != index["fingerprint"]:
            raise ValueError("its checksum differs")
        _write_index(stem, index)
    return _CachedFeatures(table, keys, index["fingerprint"])


def _table_file(stem: Path, index: dict[str, Any]) -> Path:
    """Return the path of a cached table, which is named by a hash of its `index`.

    Identical feature files therefore share one table, and a damaged index points to no table.
    """
    return stem.with_name(f"{fingerprint(index)[:32]}.f32")


def _write_index(stem: Path, index: dict[str, Any]) -> None:
    stamp = file_stamp(_table_file(stem, index))
    write_json(stem.with_suffix(".json"), {"index": index, "stamp": stamp})
