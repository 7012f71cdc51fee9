"""The version number that every stored format carries."""

from pathlib import Path

from wayword.errors import InputError


def check_version(path: Path, kind: str, found: object, newest: int) -> None:
    """Refuse a file whose format this release cannot read."""
    if type(found) is not int or found < 1:
        raise InputError(f"{path}: not a wayword {kind} (it has no format version)")
    if found > newest:
        raise InputError(
            f"{path}: {kind} format {found} is newer than this wayword reads ({newest}); upgrade it"
        )
