"""Read files of image features, TSV or HDF5, one panorama at a time."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wayword.common.errors import InputError
from wayword.common.storage.text import read_lines
from wayword.navigation.buildings.geometry import VIEWS

MAX_WIDTH = 65_536
"""The largest feature width that is accepted. ResNet-152's is 3,048, including its class logits."""

_TSV_COLUMNS = ("scanId", "viewpointId", "image_w", "image_h", "vfov", "features")
_MAX_EXPONENT_SPREAD = 5.0
"""The largest plausible standard deviation of the features' binary exponents. About 2 is usual."""

_BITS_BEYOND_HALF_PRECISION = 0x1FFF
"""The 13 low bits of a float32's mantissa, which float16 does not have."""


class Panorama(NamedTuple):
    """The features `[36, width]` of one viewpoint.

    `key` is `<scan>_<viewpoint>`, and `where` names its place in the file for error messages.
    """

    key: str
    where: str
    features: NDArray[np.float32]


def read_panoramas(path: Path) -> Iterator[Panorama]:
    """Yield every panorama in a file, checking that all are complete, finite and of one width."""
    import h5py  # Slow to import, and only a conversion needs it.

    is_hdf5 = h5py.is_hdf5(path) or path.suffix.lower() in (".hdf5", ".h5")
    keys: set[str] = set()
    width = 0
    for panorama in _read_hdf5(path) if is_hdf5 else _read_tsv(path):
        key, where, features = panorama
        width = width or features.shape[1]
        if features.shape[1] != width:
            raise InputError(
                f"{where}: width {features.shape[1]}, where the file began with {width}; "
                "the row is cut short, or comes from another model"
            )
        if key in keys:
            raise InputError(f"{where}: this viewpoint appears twice")
        if not np.isfinite(features).all():
            raise InputError(f"{where}: the features hold NaN or infinity")
        keys.add(key)
        yield panorama
    if not keys:
        raise InputError(f"{path}: holds no features")


def _read_tsv(path: Path) -> Iterator[Panorama]:
    dtype = None
    for number, line in read_lines(path):
        columns = line.split("\t")
        if columns[0].strip('"').lower() == "scanid":
            continue
        if len(columns) != len(_TSV_COLUMNS):
            raise InputError(
                f"{path}, line {number}: {len(columns)} columns; it is cut short, or not "
                f"{', '.join(_TSV_COLUMNS)} with tabs between"
            )
        scan, name, *_, encoded = (column.strip(' "') for column in columns)
        where = f"{path}, line {number} (viewpoint {name} of {scan})"
        try:
            raw = base64.b64decode(encoded, validate=True)
        except ValueError:
            raise InputError(f"{where}: the features are cut short, or not base64") from None
        dtype = dtype or _guess_dtype(raw)
        if not raw or len(raw) % (np.dtype(dtype).itemsize * VIEWS):
            raise InputError(f"{where}: cut short: {len(raw)} bytes are not {VIEWS} {dtype} rows")
        features = np.frombuffer(raw, dtype).astype("<f4").reshape(VIEWS, -1)
        yield Panorama(f"{scan}_{name}", where, features)


def _guess_dtype(raw: bytes) -> str:
    """Guess the dtype of a TSV row's bytes, which the file does not record.

    The guess is float32 by default. Other floats, when misread as float32, have exponents that
    spread over dozens of powers of two. If that happens, the other dtypes are tried.
    """
    bits = np.frombuffer(raw, "<u4", len(raw) // 4)
    # If float16 values were stored as float64, every second 32-bit word is zero.
    if bits.any() and not bits[::2].any():
        return "float64"
    # If float16 values were stored as float32, the low bits of every word are zero. So the bytes
    # can be raw float16 only if some of those bits are set.
    may_be_float16 = (bits & _BITS_BEYOND_HALF_PRECISION).any()
    other_dtypes = ["float64", "float16"] if may_be_float16 else ["float64"]
    if _exponent_spread(bits.view("<f4")) > _MAX_EXPONENT_SPREAD:
        for dtype in other_dtypes:
            numbers = np.frombuffer(raw, dtype, len(raw) // np.dtype(dtype).itemsize)
            if np.isfinite(numbers).all() and _exponent_spread(numbers) <= _MAX_EXPONENT_SPREAD:
                return dtype
    return "float32"


def _exponent_spread(numbers: NDArray[np.floating]) -> float:
    """Return the standard deviation of the binary exponents of the finite, non-zero numbers."""
    exponents = np.frexp(numbers[np.isfinite(numbers) & (numbers != 0)])[1]
    return float(exponents.std()) if len(exponents) else 0.0


def _read_hdf5(path: Path) -> Iterator[Panorama]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            for key in file:
                item, where = file[key], f"{path}, dataset {key}"
                if not isinstance(item, h5py.Dataset) or item.dtype.kind not in "fiu":
                    raise InputError(f"{where}: expected an array of numbers")
                if item.ndim != 2 or item.shape[0] != VIEWS or not 0 < item.shape[1] <= MAX_WIDTH:
                    raise InputError(
                        f"{where}: shape {item.shape}; expected ({VIEWS}, 1 to {MAX_WIDTH})"
                    )
                yield Panorama(key, where, item.astype("<f4")[()])
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: cut short, damaged or not HDF5 ({error})") from None
