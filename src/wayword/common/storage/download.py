"""Download a file of known size and checksum. It gets its final name only once it is verified."""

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

_RETRY_SECONDS = (0, 2, 4)
"""The seconds to wait before each retry, unless the server sends Retry-After."""

_MAX_RETRY_SECONDS = 120
"""The longest wait for a Retry-After header. If the server asks for more, the download fails."""

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16


def is_intact(path: Path, size: int, sha256: str) -> bool:
    return path.is_file() and path.stat().st_size == size and sha256_of(path) == sha256


def download(
    urls: Sequence[str], path: Path, size: int, sha256: str, report: Callable[[int], None]
) -> None:
    """Download to `path` from the first of `urls` that has the file.

    `report` is called with the number of bytes received so far.
    """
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
    """Return `None` once a whole response has arrived, or else the cause of the last failure."""
    pauses = iter(_RETRY_SECONDS)
    while True:
        retry_after = ""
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
            cause, retry_after = str(error), error.response.headers.get("Retry-After", "")
        pause: float | None = next(pauses, None)
        if pause is None:
            return cause
        with suppress(InvalidHeader, ValueError, OverflowError):
            pause = Retry().parse_retry_after(retry_after)
        if pause > _MAX_RETRY_SECONDS:
            return (
                f"the server asks for a wait of over {_MAX_RETRY_SECONDS} s, with Retry-After: "
                f"{retry_after}"
            )
        note(f"{cause}; trying again in {pause:.0f} s")
        if pause:
            time.sleep(pause)


def _fetch(urls: Sequence[str], path: Path, size: int, report: Callable[[int], None]) -> None:
    for url in urls:
        with (
            requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response,
            path.open("wb") as file,
        ):
            if response.status_code in (403, 404) and url != urls[-1]:
                continue
            response.raise_for_status()
            for chunk in response.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                if file.tell() > size:
                    break
                report(file.tell())
            # If a response does not state its length, only the expected size can show truncation.
            has_marked_end = "Content-Length" in response.headers or response.raw.chunked
            if file.tell() < size and not has_marked_end:
                raise ChunkedEncodingError
            return
