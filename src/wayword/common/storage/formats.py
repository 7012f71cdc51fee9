"""The version number that every stored format carries."""

import reprlib
from pathlib import Path

from wayword.common.errors import InputError


def check_version(path: Path, kind: str, found: object, newest: int) -> None:
    """Raise an `InputError` unless the format version `found` is an integer from 1 to `newest`."""
    if found is None:
        raise InputError(f"{path}: not a wayword {kind} (it has no format version)")
    if type(found) is not int or found < 1:
        raise InputError(
            f"{path}: the format version of a wayword {kind} is a whole number such as {newest}, "
            f"with no quotes; not {reprlib.repr(found)}"
        )
    if found > newest:
        raise InputError(
            f"{path}: {kind} format {found} is newer than this wayword reads ({newest}); upgrade it"
        )
