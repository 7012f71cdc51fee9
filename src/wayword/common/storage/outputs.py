"""Check that writing an output file will not destroy any of the user's data.

An output may replace only an empty file or an earlier file of the same kind, unless the user gives
`--force`. It never replaces one of the command's inputs. Whole folders are checked by
`atomic.require_own_folder` and `atomic.new_folder`.
"""

import gzip
import re
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import SEEK_END, PathLike
from pathlib import Path

from wayword.common.errors import InputError, join_first, require

STAMP = "Drawn by wayword"
"""The text in a picture's metadata that shows that wayword drew it."""

_SEARCHED_BYTES = 2**17
"""The number of bytes at each end of a file that are searched to recognise its kind."""

_KNOWN_EXTENSION = re.compile(
    r"\.(jsonl?|ndjson|[ct]sv|toml|ya?ml|xml|html|md|py|xlsx|parquet|pq|arrow|feather|h5|hdf5?"
    r"|np[yz]|pkl|pickle|pth?|safetensors|gz|bz2|xz|zst|zip|tar|a?png|jpe?g|webp|bmp|tiff?|svg|pdf"
    r"|eps|gif|mp4|m4v|mov|avi|mkv|webm|mpe?g|wmv|ogv)"
)
"""The file extensions that imply a format. An output may have one of these only if it matches the
output's format. Any other extension, or none, is always allowed."""

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class FileKind:
    """A kind of file that wayword writes, and how to recognise one.

    Attributes:
        name: The name of the kind in messages, such as "a leaderboard file".
        endings: The file extensions of the formats that it can be saved in.
        mark: A regular expression that matches near the start or the end of every such file.
    """

    name: str
    endings: tuple[str, ...]
    mark: bytes

    def matches(self, path: Path) -> bool:
        """Return whether `path` is an existing file of this kind."""
        return path.is_file() and re.search(self.mark, _head_and_tail(path)) is not None


def _log_kind(name: str, kind: bytes) -> FileKind:
    return FileKind(name, (".parquet", ".pq"), rb'(?s)\APAR1.*\{"format": \d+, "kind": "' + kind)


_JSON = (".json", ".json.gz")

PREDICTIONS = FileKind("a leaderboard file", _JSON, rb'\A\[\{"instr_id": "[^"]*", "trajectory": ')
EPISODE_SCORES = FileKind(
    "a table of scores for each instruction",
    (".csv", ".jsonl", ".json"),
    rb'\A(instr_id,building,|\[?\{"instr_id": "[^"]*", "building": )',
)
EXPORT = FileKind("an exported log", _JSON, rb'\A\{"format": \d+, "kind": "[^"]*", "episodes": ')
MADE_LOG = _log_kind("a log from `nav log`", rb'(?!(imported|routes)")')
IMPORTED_LOG = _log_kind("a log from `nav import`", b'imported"')
ROUTES_LOG = _log_kind("the log of an imported folder", b'routes"')
FIGURE = FileKind("a picture that wayword drew", (".png", ".svg", ".pdf"), STAMP.encode())
ANIMATION = FileKind("a GIF that wayword drew", (".gif",), STAMP.encode())
PAGE = FileKind("a wayword report", (".html",), rb"<footer>Made by wayword ")


def check_output(
    path: StrPath, kind: FileKind, inputs: Iterable[StrPath | None] = (), force: bool | None = False
) -> None:
    """Raise an `InputError` if writing `path` would lose data, or its extension is wrong.

    Args:
        inputs: The files and folders that the command reads.
        force: Whether a file of another kind may be replaced. Pass `None` if the command has no
            `--force`.
    """
    path = Path(path)
    require(not path.is_dir(), f"{path}: is a folder; give the name of a file")
    ending = path.suffix.lower()
    require(
        not _KNOWN_EXTENSION.fullmatch(ending) or path.name.lower().endswith(kind.endings),
        f"{path}: {kind.name} cannot be saved as {ending}; end its name in "
        f"{join_first(kind.endings)}",
    )
    if not path.is_file():
        return
    sources = [Path(source) for source in inputs if source and Path(source).exists()]
    require(not any(map(path.samefile, sources)), f"{path}: is the input; choose another name")
    if not path.stat().st_size or kind.matches(path):
        return
    for folder in path.resolve().parents:
        require(
            not any(map(folder.samefile, sources)),
            f"{path}: is part of the input {folder}, and is not {kind.name}; choose another name",
        )
    remedy = "move it, or choose another --out" if force is None else "--force replaces it"
    require(force, f"{path}: already exists, and is not {kind.name}; {remedy}")


def require_no_loss(
    path: StrPath, stored: Collection[str], new: Collection[str], force: bool
) -> None:
    """Raise an `InputError` if any episode id in `stored` is missing from `new`."""
    lost = sorted(set(stored) - set(new))
    require(
        force or not lost,
        f"{path}: has {len(stored)} episodes, of which {len(lost)} would be lost "
        f"({join_first(lost, 3)}); choose another name, or --force replaces it",
    )


def require_no_lost_rows(path: StrPath, column: str, new: Collection[str], force: bool) -> None:
    """Raise an `InputError` if the table at `path` has an episode id that `new` lacks.

    `column` is the name of the table's column of ids. The file need not exist.
    """
    if not Path(path).is_file():
        return
    from wayword.common.storage.table_files import read_table  # pyarrow is slow to import.

    stored: set[str] = set()
    with suppress(InputError):
        stored = set(read_table(Path(path), {column: column}, [column]).texts(column))
    require_no_loss(path, stored, new, force)


def _head_and_tail(path: Path) -> bytes:
    """Return the first and the last bytes of a file, or the first bytes inside a gzipped one."""
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as gunzipped:
        return gunzipped.read(_SEARCHED_BYTES)
    with path.open("rb") as file:
        head = file.read(_SEARCHED_BYTES)
        size = file.seek(0, SEEK_END)
        file.seek(max(len(head), size - _SEARCHED_BYTES))
        return head + file.read()
