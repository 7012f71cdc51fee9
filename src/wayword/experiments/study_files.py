"""Find and read the TOML file of a study, which is a grid of training runs.

A file may inherit from another with the `extends` key. Its `[paper]` table holds the overrides that
`--scale paper` applies.
"""

from pathlib import Path
from typing import Literal

from wayword.common.errors import InputError, join_first, require
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record
from wayword.common.storage.toml import read_toml
from wayword.experiments.summaries import Values

STUDY_FORMAT = 1
NAMED = Path(__file__).parent / "named"
"""The folder of the studies that come with wayword."""

Scale = Literal["cpu", "paper"]

_STUDY_KEYS = (
    *("job", "description", "settings", "grid", "variants", "label", "without", "matcher"),
    *("evaluations", "columns", "statistics", "repeats", "pool", "along", "resources"),
)
_MERGED_TABLES = ("settings", "matcher", "resources")
"""The tables that are merged key by key. Any other value simply replaces the inherited one."""

_MAX_EXTENDS_DEPTH = 8
"""The longest chain of `extends`. A longer chain is probably a cycle."""


def find_study(name: str | Path, beside: Path = Path()) -> Path:
    """Return the file `name` in the folder `beside`, or else the built-in study of that name."""
    built_in = {file.stem: file for file in sorted(NAMED.glob("*.toml"))}
    path = beside / name if (beside / name).is_file() else built_in.get(str(name))
    if path is None:
        raise InputError(
            f"{name}: no such file or study; the studies are {join_first(built_in, 60)}"
        )
    return path


def merged_study(path: Path, scale: Scale) -> Record:
    """Return a study's keys at a scale, with `extends` and `[paper]` merged in."""
    main, paper = _read(path, 0)
    require(scale == "cpu" or paper, f"{path}: has no [paper] table, so it has only one scale")
    return Record(str(path), _merged(main, paper) if scale == "paper" else main)


def _read(path: Path, depth: int) -> tuple[Values, Values]:
    """Return a file's main keys and its `[paper]` keys, each merged with the ones it inherits."""
    file = read_toml(path)
    file.allow_only(["format", "extends", "paper", *_STUDY_KEYS])
    check_version(path, "study", file.fields.get("format", STUDY_FORMAT), STUDY_FORMAT)
    main, paper = _study_keys(file), {}
    if "paper" in file:
        file.record("paper").allow_only(_STUDY_KEYS)
        paper = _study_keys(file.record("paper"))
    if "extends" not in file:
        return main, paper
    require(
        depth < _MAX_EXTENDS_DEPTH,
        f"{path}: 'extends' forms a cycle, or a chain of too many files",
    )
    base_path = find_study(file.text("extends"), path.parent)
    require(
        base_path.resolve().parent in (path.resolve().parent, NAMED.resolve()),
        f"{path}: 'extends' takes a file in the same folder, so that its paths keep their meaning",
    )
    base, base_paper = _read(base_path, depth + 1)
    return _merged(base, main), _merged(base_paper, paper)


def _study_keys(record: Record) -> Values:
    return {
        key: record.record(key).fields if key in _MERGED_TABLES else value
        for key, value in record.fields.items()
        if key in _STUDY_KEYS
    }


def _merged(base: Values, changes: Values) -> Values:
    both = (key for key in _MERGED_TABLES if key in base and key in changes)
    return base | changes | {key: base[key] | changes[key] for key in both}
