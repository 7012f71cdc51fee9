"""The columns that a table of poses may have, and the headings that were probably meant as one."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from wayword.common.errors import InputError, listing, require, warn
from wayword.common.storage.table_files import bare, read_table
from wayword.common.storage.tables import Table
from wayword.navigation.buildings.geometry import SECTORS
from wayword.navigation.logs.routes.settings import ImportSettings

PANORAMA = [f"caption_{sector}" for sector in range(SECTORS)]
PHOTO_PANORAMA = [f"image_{sector}" for sector in range(SECTORS)]

_HEADINGS = {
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
_PHOTOS = {
    **dict.fromkeys(["image", "image_path", "image_file", "photo", "picture"], "image"),
    **{name: name for name in PHOTO_PANORAMA},
}
_NEAR = {bare(heading): name for heading, name in _HEADINGS.items()} | {
    **dict.fromkeys(["level", "story"], "floor"),
    "altitude": "z",
    **dict.fromkeys(["theta", "bearing"], "heading"),
    **{f"{g}{axis}": f"goal_{axis}" for g in ("target", "destination") for axis in "xyz"},
}
# Words that leave a column's meaning as it was: `pos_z`, `heading (deg)`, `floor_id`.
_FILLER = re.compile(
    r"m|cm|mm|ft|s|ms|ns|secs?|deg(rees)?|rad(ians)?|pos(e|ition)?|id|name|no|num(ber)?|index"
)
_STANDS_FOR = {"heading": "yaw", "yaw": "heading", "time": "step", "step": "time"}


def read_poses(path: Path, settings: ImportSettings) -> Table:
    """A table's known columns. Another is passed over, unless it looks like one that is absent."""
    required = "episode", "instruction", "x", "y"
    headings = _HEADINGS | {"frame_id": "frame"} | (_PHOTOS if settings.captioner else {})
    try:
        table = read_table(path, headings, required, settings.encoding, settings.ignore)
    except InputError as error:
        if "no column episode, instruction" not in str(error):
            raise
        raise InputError(f"{error}; a TUM, KITTI or EuRoC file needs --instructions") from None
    require(
        not settings.captioner or {*_PHOTOS.values()} & set(table.columns),
        f"{path}: no column image, so --captioner has no photos; add it, or leave the flag out",
    )
    refuse_near_misses(table, _HEADINGS.values())
    return table


def refuse_near_misses(table: Table, known: Collection[str]) -> None:
    """Refuse an unread column that looks like one of the `known`, and warn of the others."""
    # No real table has more, and JSON Lines may have a key for each row.
    for heading in table.ignored[:1000]:
        names = [name for name in _meant(heading) if name in known]
        if names and not {*names, *map(_STANDS_FOR.get, names)} & set(table.columns):
            name = names[0]
            raise InputError(
                f"{table.path}: the column {heading!r} looks like {name}, which the table lacks; "
                f"rename it {name}, or give --ignore {heading!r} if it is something else"
            )
    if table.ignored:
        has_photos = {*map(bare, _PHOTOS)}.intersection(map(bare, table.ignored))
        warn(
            f"{table.path}: ignoring the columns {listing((h[:40] for h in table.ignored), 8)}"
            + ("; --captioner MODEL turns photos into captions" if has_photos else "")
        )


def _meant(heading: str) -> list[str]:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:80]).lower())
    core = "".join(word for word in words if not _FILLER.fullmatch(word))
    shuffled = [known for known in _NEAR if sorted(known) == sorted(core)]
    return sorted(_NEAR[known] for known in shuffled or get_close_matches(core, _NEAR, 3, 0.85))
