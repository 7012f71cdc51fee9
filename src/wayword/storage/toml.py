"""Read TOML."""

import tomllib
from pathlib import Path

from wayword.errors import InputError
from wayword.storage.records import Record
from wayword.storage.text import read_text

MAX_TOML = 2**20
"""Characters in a TOML file."""


def read_toml(path: Path) -> Record:
    """A file's top-level table."""
    try:
        return Record(str(path), tomllib.loads(read_text(path, MAX_TOML)))
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be read") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: malformed TOML ({str(error)[:200]})") from None
