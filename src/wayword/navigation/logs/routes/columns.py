"""Recognise the columns of a table of poses, and catch column names that look misspelt.

A header is a column's name as the file spells it. Do not confuse it with `heading`, the column that
holds the direction in which the robot faces.
"""

import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from wayword.common.errors import InputError, join_first, require, warn
from wayword.common.storage.table_files import normalise_header, read_table
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.geometry import SECTORS
from wayword.navigation.logs.routes.settings import ImportSettings

PANORAMA = [f"caption_{sector}" for sector in range(SECTORS)]
PHOTO_PANORAMA = [f"image_{sector}" for sector in range(SECTORS)]

_HEADERS = {
    **{name: name for name in ("x", "y", "z", "goal_x", "goal_y", "goal_z", "caption", *PANORAMA)},
    **{name: name for name in ("episode", "instruction", "heading", "yaw", "time", "step")},
    **dict.fromkeys(["place", "viewpoint"], "place"),
    **dict.fromkeys(["building", "scan"], "building"),
    **dict.fromkeys(["floor", "storey"], "floor"),
    "goal_floor": "goal_floor",
    "episode_id": "episode",
    "timestamp": "time",
    "height": "z",
}
"""The column that each accepted header stands for."""
_PHOTO_HEADERS = {
    **dict.fromkeys(["image", "image_path", "image_file", "photo", "picture"], "image"),
    **{name: name for name in PHOTO_PANORAMA},
}
_PROBABLE_COLUMN = {normalise_header(header): name for header, name in _HEADERS.items()} | {
    **dict.fromkeys(["level", "story"], "floor"),
    "altitude": "z",
    **dict.fromkeys(["theta", "bearing"], "heading"),
    **{f"{g}{axis}": f"goal_{axis}" for g in ("target", "destination") for axis in "xyz"},
}
"""The column that a header probably means. The keys are headers reduced to letters and digits."""
# Words that do not change a header's meaning, such as `pos` in `pos_z` or `id` in `floor_id`.
_FILLER_WORD = re.compile(
    r"m|cm|mm|ft|s|ms|ns|secs?|deg(rees)?|rad(ians)?|pos(e|ition)?|id|name|no|num(ber)?|index"
)
_ALTERNATIVE = {"heading": "yaw", "yaw": "heading", "time": "step", "step": "time"}
"""The column that can take the place of each of these columns."""

_MAX_CHECKED_HEADERS = 1000
"""The most headers that are checked for misspellings. No real table has more columns, but a JSON
Lines file may have a new key on each row."""

_MIN_SIMILARITY = 0.85
"""The `difflib` ratio at which a header counts as a misspelling of a known one."""


def read_poses(path: Path, settings: ImportSettings) -> Table:
    """Read the known columns of a table of poses, and refuse a probable misspelling of one."""
    required = "episode", "instruction", "x", "y"
    headers = _HEADERS | {"frame_id": "frame"} | (_PHOTO_HEADERS if settings.captioner else {})
    try:
        table = read_table(path, headers, required, settings.encoding, settings.ignore)
    except InputError as error:
        if "no column episode, instruction" not in str(error):
            raise
        raise InputError(f"{error}; a TUM, KITTI or EuRoC file needs --instructions") from None
    require(
        not settings.captioner or {*_PHOTO_HEADERS.values()} & set(table.columns),
        f"{path}: no column image, so --captioner has no photos; add it, or leave the flag out",
    )
    refuse_misspelt_headers(table, _HEADERS.values())
    return table


def refuse_misspelt_headers(table: Table, known_columns: Collection[str]) -> None:
    """Refuse an unknown header that resembles a missing column. Warn of other unknown headers."""
    for header in table.ignored[:_MAX_CHECKED_HEADERS]:
        names = [name for name in _probable_columns(header) if name in known_columns]
        equivalents = {*names, *map(_ALTERNATIVE.get, names)}
        if names and equivalents.isdisjoint(table.columns):
            name = names[0]
            raise InputError(
                f"{table.path}: the column {header!r} looks like {name}, which the table lacks; "
                f"rename it {name}, or give --ignore {header!r} if it is something else"
            )
    if table.ignored:
        photo_headers = set(map(normalise_header, _PHOTO_HEADERS))
        has_photos = any(normalise_header(header) in photo_headers for header in table.ignored)
        warn(
            f"{table.path}: ignoring the columns {join_first((h[:40] for h in table.ignored), 8)}"
            + ("; --captioner MODEL turns photos into captions" if has_photos else "")
        )


def _probable_columns(header: str) -> list[str]:
    """Return the known columns that a header is probably meant to be."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header[:80]).lower())
    core = "".join(word for word in words if not _FILLER_WORD.fullmatch(word))
    anagrams = [key for key in _PROBABLE_COLUMN if sorted(key) == sorted(core)]
    matches = anagrams or get_close_matches(core, _PROBABLE_COLUMN, cutoff=_MIN_SIMILARITY)
    return sorted(_PROBABLE_COLUMN[key] for key in matches)
