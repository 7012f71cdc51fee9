"""Read TOML."""

import re
import tomllib
from pathlib import Path

from wayword.common.errors import InputError
from wayword.common.storage.records import Record
from wayword.common.storage.text import read_text

MAX_TOML = 2**20
"""The maximum number of characters in a TOML file."""

MAX_KEY_PARTS = 32
"""The maximum number of parts in a dotted key. tomllib's parsing time is quadratic in it."""

_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_PART}[ \t]*+){{{MAX_KEY_PARTS}}}")


def read_toml(path: Path) -> Record:
    text = read_text(path, MAX_TOML)
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise InputError(
            f"{path}, line {line}: a key has more than the limit of {MAX_KEY_PARTS} dotted parts"
        )
    try:
        return Record(str(path), tomllib.loads(text))
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be read") from None
    except ValueError as error:
        raise InputError(f"{path}: malformed TOML ({str(error)[:200]})") from None
