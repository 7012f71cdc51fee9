"""The guard before every file whose name a user chose.

Such a file takes the place of nothing but an empty file or an earlier one of its own kind, unless
the user forces it. Even then it never takes the place of one of the command's inputs. Folders that
wayword fills by itself are guarded whole, by `atomic.require_own_folder` and `atomic.new_folder`.
"""

import gzip
import re
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import SEEK_END, PathLike
from pathlib import Path

from wayword.common.errors import InputError, listing, require

STAMP = "Drawn by wayword"
"""What our pictures say in their metadata."""

_LOOKED_AT = 2**17
"""Bytes at each end of a file."""

_FORMAT = re.compile(
    r"\.(jsonl?|ndjson|[ct]sv|toml|ya?ml|xml|html|md|py|xlsx|parquet|pq|arrow|feather|h5|hdf5?"
    r"|np[yz]|pkl|pickle|pth?|safetensors|gz|bz2|xz|zst|zip|tar|a?png|jpe?g|webp|bmp|tiff?|svg|pdf"
    r"|eps|gif|mp4|m4v|mov|avi|mkv|webm|mpe?g|wmv|ogv)"
)
"""Endings that promise a format. Any other ending, or none, promises nothing."""

Place = str | PathLike[str]


@dataclass(frozen=True)
class FileKind:
    """Something that wayword writes.

    Attributes:
        name: In a message, with its article.
        endings: Those of its own formats.
        mark: A pattern that is found near the start or the end of each such file.
    """

    name: str
    endings: tuple[str, ...]
    mark: bytes

    def holds(self, path: Path) -> bool:
        """Whether there is such a file at `path`."""
        return path.is_file() and re.search(self.mark, _ends(path)) is not None


def _log(name: str, kind: bytes) -> FileKind:
    return FileKind(name, (".parquet", ".pq"), rb'(?s)\APAR1.*\{"format": \d+, "kind": "' + kind)


_JSON = (".json", ".json.gz")

PREDICTIONS = FileKind("a leaderboard file", _JSON, rb'\A\[\{"instr_id": "[^"]*", "trajectory": ')
EPISODE_SCORES = FileKind(
    "a table of scores for each instruction",
    (".csv", ".jsonl", ".json"),
    rb'\A(instr_id,building,|\[?\{"instr_id": "[^"]*", "building": )',
)
EXPORT = FileKind("an exported log", _JSON, rb'\A\{"format": \d+, "kind": "[^"]*", "episodes": ')
MADE_LOG = _log("a log from `nav log`", rb'(?!(imported|routes)")')
IMPORTED_LOG = _log("a log from `nav import`", b'imported"')
ROUTES_LOG = _log("the log of an imported folder", b'routes"')
FIGURE = FileKind("a picture that wayword drew", (".png", ".svg", ".pdf"), STAMP.encode())
ANIMATION = FileKind("a GIF that wayword drew", (".gif",), STAMP.encode())
PAGE = FileKind("a wayword report", (".html",), rb"<footer>Made by wayword ")


def check_output(
    path: Place, kind: FileKind, inputs: Iterable[Place | None] = (), force: bool | None = False
) -> None:
    """Refuse to write a file of this kind at `path`, if anything would be lost or mislabelled.

    Args:
        path: Where it is to go.
        kind: What it is.
        inputs: The files and folders that the command reads.
        force: Replace a file of another kind too. `None` where the user has no such choice.
    """
    path = Path(path)
    require(not path.is_dir(), f"{path}: is a folder; give the name of a file")
    ending = path.suffix.lower()
    require(
        not _FORMAT.fullmatch(ending) or path.name.lower().endswith(kind.endings),
        f"{path}: {kind.name} cannot be saved as {ending}; end its name in {listing(kind.endings)}",
    )
    if not path.is_file():
        return
    sources = [Path(place) for place in inputs if place and Path(place).exists()]
    require(not any(map(path.samefile, sources)), f"{path}: is the input; choose another name")
    if not path.stat().st_size or kind.holds(path):
        return
    for folder in path.resolve().parents:
        require(
            not any(map(folder.samefile, sources)),
            f"{path}: is part of the input {folder}, and is not {kind.name}; choose another name",
        )
    remedy = "move it, or choose another --out" if force is None else "--force replaces it"
    require(force, f"{path}: already exists, and is not {kind.name}; {remedy}")


def require_no_loss(
    path: Place, stored: Collection[str], new: Collection[str], force: bool
) -> None:
    """Refuse to replace a file that has the episodes `stored` with one that lacks some of them."""
    lost = sorted(set(stored) - set(new))
    require(
        force or not lost,
        f"{path}: has {len(stored)} episodes, of which {len(lost)} would be lost "
        f"({listing(lost, 3)}); choose another name, or --force replaces it",
    )


def require_no_lost_rows(path: Place, column: str, new: Collection[str], force: bool) -> None:
    """`require_no_loss` for a table that names its episodes in `column`, if there is one."""
    if not Path(path).is_file():
        return
    from wayword.common.storage.table_files import read_table  # pyarrow is slow to import.

    stored: set[str] = set()
    with suppress(InputError):
        stored = set(read_table(Path(path), {column: column}, [column]).texts(column))
    require_no_loss(path, stored, new, force)


def _ends(path: Path) -> bytes:
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as unpacked:
        return unpacked.read(_LOOKED_AT)
    with path.open("rb") as file:
        start = file.read(_LOOKED_AT)
        file.seek(max(len(start), file.seek(0, SEEK_END) - _LOOKED_AT))
        return start + file.read()
