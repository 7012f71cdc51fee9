"""Download a file whose content is known beforehand. It gets its name only once it is verified."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import requests
from requests.exceptions import ChunkedEncodingError
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from wayword.common.errors import InputError
from wayword.common.runs.progress import note
from wayword.common.storage.atomic import PARTIAL, writing
from wayword.common.storage.fingerprints import sha256_of

_PAUSES = (0, 2, 4)
"""Seconds before each further attempt, unless the server says how long to wait."""

_LONGEST_PAUSE = 120
"""Seconds. A user who is asked to wait for longer is better served by coming back."""

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TIMEOUT = 30
_CHUNK = 2**16


def is_intact(path: Path, size: int, sha256: str) -> bool:
    """Whether a file has exactly the expected content."""
    return path.is_file() and path.stat().st_size == size and sha256_of(path) == sha256


def download(
    urls: Sequence[str], path: Path, size: int, sha256: str, report: Callable[[int], None]
) -> None:
    """Fetch `path` from the first of `urls` that has it. `report` is given the bytes so far."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            cause = _fetch_with_retries(urls, partial, size, report)
            if not cause and is_intact(partial, size, sha256):
                partial.replace(path)
                return
        finally:
            partial.unlink(missing_ok=True)
    cause = cause or "its checksum is wrong: the source has changed, or sent a page in its place"
    raise InputError(
        f"{path}: not downloaded from {' or '.join(urls)} ({cause}); "
        "run it again later, or try another --mirror"
    )


def _fetch_with_retries(
    urls: Sequence[str], path: Path, size: int, report: Callable[[int], None]
) -> str | None:
    """Return why the last attempt failed, or `None` once one has received a whole response."""
    pauses = iter(_PAUSES)
    while True:
        asked = ""
        try:
            _fetch(urls, path, size, report)
            return None
        except ChunkedEncodingError:
            cause = "the connection closed early"
        except (requests.ConnectionError, requests.Timeout) as error:
            cause = str(error)
        except requests.RequestException as error:
            if error.response is None or error.response.status_code not in _TRANSIENT_STATUSES:
                return str(error)
            cause, asked = str(error), error.response.headers.get("Retry-After", "")
        pause: float | None = next(pauses, None)
        if pause is None:
            return cause
        with suppress(InvalidHeader, ValueError, OverflowError):
            pause = Retry().parse_retry_after(asked)
        if pause > _LONGEST_PAUSE:
            return (
                f"the server asks for a wait of over {_LONGEST_PAUSE} s, with Retry-After: {asked}"
            )
        note(f"{cause}; trying again in {pause:.0f} s")
        if pause:
            time.sleep(pause)


def _fetch(urls: Sequence[str], path: Path, size: int, report: Callable[[int], None]) -> None:
    for url in urls:
        with requests.get(url, stream=True, timeout=_TIMEOUT) as response, path.open("wb") as file:
            if response.status_code in (403, 404) and url != urls[-1]:
                continue
            response.raise_for_status()
            for chunk in response.iter_content(_CHUNK):
                file.write(chunk)
                if file.tell() > size:
                    break
                report(file.tell())
            # Where a response does not give its length, only the expected size shows a cut.
            is_delimited = "Content-Length" in response.headers or response.raw.chunked
            if file.tell() < size and not is_delimited:
                raise ChunkedEncodingError
            return
