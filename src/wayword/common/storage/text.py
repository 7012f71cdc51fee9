"""Read text files that may be gzipped, in any common encoding, with any line endings."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chardet

from wayword.common.errors import InputError, require, warn

MAX_FILE = 2**29
"""The maximum number of characters, after decompression, in a file that is read all at once."""

MAX_LINE = 2**26
"""The maximum number of characters in one line of a file that is read line by line."""

MAX_LINES = 2**24
"""The maximum number of lines, blank ones included, in a file that is read line by line."""

BLOCK_CHARACTERS = 2**20  # The file is decoded in blocks of this size.

SAMPLE_BYTES = 2**24
"""The number of bytes, from the start of a file, from which its encoding is detected."""

_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs", *(f"cp125{n}" for n in range(9))),
]
# Pure ASCII lines and numbers say nothing about the encoding. They are removed from the sample, so
# that they do not outweigh the few non-ASCII bytes.
_ASCII_LINES_AND_NUMBERS = re.compile(rb"^[\x01-\x7f]*$\n?|[-\d.,;]{4,}", re.MULTILINE)


@dataclass(frozen=True)
class TextFile:
    """A text file and its encoding. `remedy` tells the user what to do if the encoding is wrong."""

    path: Path
    encoding: str
    remedy: str

    @classmethod
    def at(
        cls, path: Path, encoding: str | None = None, remedy: str = "save it as UTF-8"
    ) -> TextFile:
        """Return the file at `path`, with its encoding detected by chardet unless one is given."""
        if encoding is None:
            with _opened(path) as stream:
                sample = _ASCII_LINES_AND_NUMBERS.sub(b"", stream.read(SAMPLE_BYTES))
            encoding = chardet.detect(
                sample, max_bytes=SAMPLE_BYTES, include_encodings=_ENCODINGS, compat_names=False
            )["encoding"]
            if encoding is None or (not encoding.startswith("utf") and _is_mostly_utf8(sample)):
                encoding = "utf-8"
            elif not encoding.startswith("utf"):
                warn(f"{path}: not UTF-8, so it was read as {encoding}; if that is wrong, {remedy}")
        return cls(path, encoding, remedy)

    def start(self) -> str:
        """Return the file's first 4,096 characters, after any leading whitespace."""
        text = (block.lstrip() for _, block in self._blocks(whole_lines=False))
        return next(filter(None, text), "")[:4096]

    def read(self, most: int | None = None) -> str:
        """Return the whole text, which may have at most `most` characters (default `MAX_FILE`)."""
        most, blocks, size = most or MAX_FILE, [], 0
        for _, block in self._blocks(whole_lines=False):
            size += len(block)
            require(size <= most, f"{self.path}: larger than the limit of {most >> 20} MiB of text")
            blocks.append(block)
        return "".join(blocks)

    def lines(self) -> Iterator[str]:
        """Yield every line, with its line ending converted to a line feed."""
        for _, block in self._blocks():
            yield from io.StringIO(block)

    def non_blank_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the number, from 1, and the stripped text of each line that is not blank."""
        for first, block in self._blocks():
            for number, line in enumerate(block.rstrip().split("\n"), start=first):
                if text := line.strip():
                    yield number, text

    def require_rows(self, most: int, headings: int = 0) -> None:
        """Refuse a file with more than `most` non-blank lines after its `headings` header lines."""
        rows = -headings
        for _, block in self._blocks():
            rows += len(list(filter(str.strip, block.rstrip().split("\n"))))
            require(rows <= most, f"{self.path}: more than the limit of {most:,} rows")

    def _blocks(self, whole_lines: bool = True) -> Iterator[tuple[int, str]]:
        """Yield the text in blocks, each with the number of its first line."""
        line, block = 1, ""
        try:
            with (
                _opened(self.path) as raw,
                io.TextIOWrapper(raw, self.encoding, "surrogateescape") as stream,
            ):
                while block := stream.read(BLOCK_CHARACTERS):
                    if whole_lines:
                        block += stream.readline(MAX_LINE + 1)
                        self._check_limits(line, block)
                    # This call is only a check: it raises at the first byte that failed to decode.
                    block.encode()
                    yield line, block.removeprefix("\ufeff") if line == 1 else block
                    line += block.count("\n")
        except UnicodeError as error:
            where = str(self.path)
            if isinstance(error, UnicodeEncodeError):
                line += block.count("\n", 0, error.start)
                where += f", line {line}"
            raise InputError(
                f"{where}: not {self.encoding.upper()} text, or cut short inside a character; "
                f"{self.remedy}"
            ) from None

    def _check_limits(self, first_line: int, block: str) -> None:
        last = first_line + block.count("\n", 0, -1)
        require(
            len(block) - block.rfind("\n", 0, -1) - 1 <= MAX_LINE,
            f"{self.path}, line {last}: longer than the limit of {MAX_LINE >> 20} MiB",
        )
        require(last <= MAX_LINES, f"{self.path}: more than the limit of {MAX_LINES:,} lines")


def read_text(path: Path, most: int | None = None) -> str:
    """Return a file's text, which may have at most `most` characters (default `MAX_FILE`)."""
    return TextFile.at(path).read(most)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number, from 1, and the stripped text of each line that is not blank."""
    return TextFile.at(path).non_blank_lines()


def _is_mostly_utf8(sample: bytes) -> bool:
    """Return whether bytes look like UTF-8 with a few errors, rather than another encoding."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    non_ascii, undecodable = len(text) - len(text.encode("ascii", "ignore")), text.count("\ufffd")
    return non_ascii >= 2 * undecodable


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open a file as bytes, gunzipping it if need be, and turn failures into `InputError`."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except EOFError:
        raise InputError(f"{path}: the gzip stream is cut short; download it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip stream is damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
