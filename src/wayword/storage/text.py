"""Read text files as people really save them: gzipped, with a BOM, as UTF-16, with CRLF."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from wayword.errors import InputError

MAX_FILE = 2**29
"""Characters in a file that is read whole, after decompression."""

MAX_LINE = 2**26
"""Characters in one line of a file that is read line by line."""

MAX_LINES = 2**24
"""Lines in such a file, blank ones included."""

_GZIP = b"\x1f\x8b"


class NotUnicode(InputError):
    """A file that is neither UTF-8 nor UTF-16."""


def read_text(path: Path, most: int | None = None) -> str:
    """The whole of a file of at most `most` characters, by default `MAX_FILE`."""
    most = most or MAX_FILE
    pieces, size = [], 0
    with open_text(path) as stream:
        while piece := stream.read(2**22):
            size += len(piece)
            if size > most:
                raise InputError(f"{path}: larger than the limit of {most >> 20} MiB of text")
            pieces.append(piece)
    return "".join(pieces)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number counted from 1."""
    for number, line in enumerate(raw_lines(path), start=1):
        if text := line.strip():
            yield number, text


def raw_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Every line, with its end as a line feed."""
    with open_text(path, encoding) as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_LINE + 1), ""), start=1):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"{path}, line {number}: longer than the limit of {MAX_LINE >> 20} MiB"
                )
            if number > MAX_LINES:
                raise InputError(f"{path}: more than the limit of {MAX_LINES:,} lines")
            yield line


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """Open a file by what it holds, whatever its name, and turn failures into `InputError`s."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if stream.peek(2)[:2] == _GZIP:
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            yield stack.enter_context(
                io.TextIOWrapper(stream, encoding or _encoding(stream.peek(4)[:4]))
            )
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except EOFError:
        raise InputError(f"{path}: the gzip stream is cut short; download it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip stream is damaged ({error})") from None
    except UnicodeError:
        raise NotUnicode(
            f"{path}: not UTF-8 or UTF-16 text, or cut short inside a character; save it as UTF-8"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Our formats all begin with ASCII, so a zero byte there gives away UTF-16 without a BOM.
    if start[1:2] == b"\0":
        return "utf-16-le"
    if start[:1] == b"\0":
        return "utf-16-be"
    return "utf-8-sig"
