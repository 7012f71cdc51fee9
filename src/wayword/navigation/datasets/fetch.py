"""Fetch public datasets from pinned commits. `sources.json` holds each file's size and SHA-256."""

import json
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args
from urllib.parse import quote, urlsplit

from wayword.common.errors import require, require_choice
from wayword.common.runs.progress import note, progress
from wayword.common.storage.atomic import locked_folder
from wayword.common.storage.download import download, is_intact

DatasetName = Literal["r2r", "atari-lang"]

_GITHUB = "https://raw.githubusercontent.com"


class File(NamedTuple):
    """A file to download. `name` is its local path, and `source` is `owner/repo/commit/path`."""

    name: str
    source: str
    size: int
    sha256: str


def listed_files(name: DatasetName) -> list[File]:
    """Return the files that `sources.json` lists for a dataset."""
    return [
        File(local, f"{source['repository']}/{source['commit']}/{remote}", size, sha256)
        for source in _catalogue()[name]["sources"]
        for local, remote, size, sha256 in source["files"]
    ]


def fetch_dataset(name: DatasetName, out: str | PathLike[str], mirror: str | None = None) -> int:
    """Download the files that `out` lacks, and return how many. Nothing is overwritten.

    `mirror` is the URL of a proxy for raw.githubusercontent.com, or of a web server that serves a
    folder which was fetched earlier.
    """
    require_choice("dataset", name, get_args(DatasetName))
    out, base = Path(out), (mirror or _GITHUB).rstrip("/")
    require(_is_http_url(base), f"{mirror}: a mirror's address begins with http:// or https://")
    base = quote(base, safe=":/%@[]")
    note("\n".join(_catalogue()[name]["terms"]))
    with locked_folder(out, "another process is fetching into it"):
        missing = [f for f in listed_files(name) if not is_intact(out / f.name, f.size, f.sha256)]
        for file in missing:
            require(
                not (out / file.name).exists(),
                f"{out / file.name}: is not the published file; move it away to fetch again",
            )
        bytes_done = 0
        with progress(f"fetching {name}", sum(file.size for file in missing) // 1024) as report:
            for file in missing:

                def report_bytes(received: int, earlier_bytes: int = bytes_done) -> None:
                    report((earlier_bytes + received) // 1024, "KiB")

                paths = [file.source, file.name] if mirror else [file.source]
                urls = [f"{base}/{quote(path)}" for path in paths]
                download(urls, out / file.name, file.size, file.sha256, report_bytes)
                bytes_done += file.size
    return len(missing)


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _catalogue() -> Any:
    return json.loads(files("wayword.navigation.datasets").joinpath("sources.json").read_bytes())
