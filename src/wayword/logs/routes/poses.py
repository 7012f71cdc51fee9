"""Read a table of poses, one on each row, into routes in wayword's units."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayword.arrays import Floats, Ints, Strings
from wayword.errors import InputError, listing, require, warn
from wayword.logs.routes.settings import Angles, ImportSettings, Units, Yaw
from wayword.storage.table_files import read_table
from wayword.storage.tables import Table
from wayword.worlds.buildings.geometry import SECTORS, wrap

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_FARTHEST = 1e8
_JUMP = 3.0
_SPREAD = 10.0
_PANORAMA = [f"caption_{sector}" for sector in range(SECTORS)]
_HEADINGS = {
    **{name: name for name in ("x", "y", "z", "goal_x", "goal_y", "goal_z", "caption", *_PANORAMA)},
    **{name: name for name in ("episode", "instruction", "heading", "yaw", "time", "step")},
    **dict.fromkeys(["place", "viewpoint"], "place"),
    **dict.fromkeys(["building", "scan"], "building"),
    "episode_id": "episode",
    "timestamp": "time",
    "height": "z",
}


@dataclass(frozen=True, eq=False)
class Routes:
    """Poses, sorted by episode and then by time. Optional values are NaN or "" where absent.

    Attributes:
        ids: `[episodes]`.
        instructions: `[episodes]`.
        buildings: `[episodes]`.
        goal: `[episodes, 3]`.
        episode: `[poses]`: ascending indices into those.
        position: `[poses, 3]`, in metres.
        heading: `[poses]`, in radians: 0 is +y, and positive turns right.
        place: `[poses]`, if the table names places.
        caption: `[poses]`: what is ahead, if the table says.
        panorama: `[poses, 8]`: what is in each sector, if the table says.
    """

    ids: Strings
    instructions: Strings
    buildings: Strings
    goal: Floats
    episode: Ints
    position: Floats
    heading: Floats
    place: Strings | None
    caption: Strings | None
    panorama: Strings | None


def read_routes(path: Path, settings: ImportSettings) -> Routes:
    """Read and check a table."""
    table = read_table(path, _HEADINGS, required=("episode", "instruction", "x", "y"))
    if table.ignored:
        warn(f"{path}: ignoring the columns {listing(table.ignored, 8)}")
    names, units = table.labels("episode"), settings.units
    for row in np.flatnonzero(names == "")[:1]:
        raise table.error(row, "episode is empty; every pose needs one")
    number = {name: index for index, name in enumerate(dict.fromkeys(names))}
    episode = np.array([number[name] for name in names])
    instructions = _one_each(table, "instruction", table.texts("instruction"), episode)
    for missing in np.flatnonzero(instructions == "")[:1]:
        row = int(np.argmax(episode == missing))
        raise table.error(row, f"the episode {names[row]} has no instruction")
    position = np.column_stack(
        [_filled(table, axis, _metres(table, axis, units, 0.0)) for axis in "xyz"]
    )
    order, buildings = _in_order(table, episode, position), _buildings(table, episode)
    place = _places(table, episode, position, buildings[episode])
    has_panorama = bool(set(_PANORAMA) & set(table.columns))
    return Routes(
        ids=np.array(list(number), dtype=object),
        instructions=instructions,
        buildings=buildings,
        goal=_goals(table, episode, units),
        episode=episode[order],
        position=position[order],
        heading=_headings(table, settings.angles, settings.yaw)[order],
        place=None if place is None else place[order],
        caption=table.texts("caption")[order] if "caption" in table.columns else None,
        panorama=np.column_stack([table.texts(name) for name in _PANORAMA])[order]
        if has_panorama
        else None,
    )


def _in_order(table: Table, episode: Ints, position: Floats) -> Ints:
    """The rows by episode and then by time, checked to read as routes."""
    clock = next((name for name in ("step", "time") if name in table.columns), None)
    times = _filled(table, clock, table.times(clock)) if clock else np.arange(len(episode))
    order = np.lexsort([times, episode])
    goes_on, later = np.diff(episode[order]) == 0, order[1:]
    metres = np.linalg.norm(np.diff(position[order], axis=0), axis=1) * goes_on
    if clock == "step":
        for row in later[(np.diff(times[order]) == 0) & (metres > 0)][:1]:
            raise table.error(
                row, "this step of the episode is repeated; give each route an id of its own"
            )
    jumps = later[metres > max(_JUMP, 10 * np.median(metres[metres > 0]))] if metres.any() else []
    if len(jumps):
        cause = f"the pose jumps, as {len(jumps)} do in all; each jump becomes an edge of the graph"
        warn(str(table.error(jumps[0], cause)))
    return order


def _metres(table: Table, name: str, units: Units, absent: float) -> Floats:
    values = table.numbers(name) * _METRES[units] if name in table.columns else None
    if values is None or (name == "z" and np.isnan(values).all()):
        return np.full(len(table.places), absent)
    for row in np.flatnonzero(np.abs(values) > _FARTHEST)[:1]:
        raise table.error(row, f"{name} is more than {_FARTHEST:g} m from the origin")
    return values


def _filled(table: Table, name: str, values: Floats) -> Floats:
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise table.error(row, f"{name} is empty, or marked as missing")
    return values


def _one_each(table: Table, name: str, values: Strings, episode: Ints) -> Strings:
    """Each episode's one value, which may be on all of its rows or on only some."""
    is_text = values.dtype == object
    given = np.flatnonzero(values != "" if is_text else ~np.isnan(values))
    each = np.full(episode.max() + 1, "" if is_text else np.nan, dtype=values.dtype)
    having, first = np.unique(episode[given], return_index=True)
    each[having] = values[given[first]]
    for row in given[values[given] != each[episode[given]]][:1]:
        raise table.error(
            row,
            f"the episode {table.columns['episode'][row]} has more than one {name}; "
            "give each route an id of its own",
        )
    return each


def _buildings(table: Table, episode: Ints) -> Strings:
    if "building" not in table.columns:
        return np.full(episode.max() + 1, "building", dtype=object)
    buildings = _one_each(table, "building", table.labels("building"), episode)
    # A building names its files, and some file systems ignore case.
    spelling = {name.lower(): name for name in buildings}
    for index, name in enumerate(buildings):
        if not re.fullmatch(r"\w[\w .\-]{0,49}", name) or spelling[name.lower()] != name:
            raise table.error(
                int(np.argmax(episode == index)),
                f"the building {name[:60]!r} needs a name of up to 50 letters, digits, spaces, "
                "dots and hyphens, in one case throughout",
            )
    return buildings


def _places(table: Table, episode: Ints, position: Floats, building: Strings) -> Strings | None:
    places = table.labels("place")
    named = np.flatnonzero(places != "")
    if not len(named):
        return None
    for unnamed in np.setdiff1d(episode, episode[named])[:1]:
        row = int(np.argmax(episode == unnamed))
        raise table.error(row, f"the episode {table.columns['episode'][row]} names no place")
    first_at: dict[tuple[str, str], int] = {}
    first = np.array(
        [first_at.setdefault((building[row], places[row]), row) for row in named.tolist()]
    )
    for at in np.flatnonzero(np.linalg.norm(position[named] - position[first], axis=1) > _SPREAD)[
        :1
    ]:
        cause = (
            f"the place {places[named[at]]} is over {_SPREAD:g} m from where {table.unit} "
            f"{table.places[first[at]]} has it, and one viewpoint will stand for both"
        )
        warn(str(table.error(named[at], cause)))
    return places


def _goals(table: Table, episode: Ints, units: Units) -> Floats:
    names = "goal_x", "goal_y", "goal_z"
    goal = np.column_stack(
        [_one_each(table, n, _metres(table, n, units, np.nan), episode) for n in names]
    )
    for half in np.flatnonzero(np.isnan(goal[:, 0]) != np.isnan(goal[:, 1]))[:1]:
        raise table.error(int(np.argmax(episode == half)), "a goal needs both goal_x and goal_y")
    return goal


def _headings(table: Table, angles: Angles | None, yaw: Yaw | None) -> Floats:
    names = [name for name in ("heading", "yaw") if name in table.columns]
    require(len(names) < 2, f"{table.path}: has both heading and yaw; keep one")
    if not names:
        return np.full(len(table.places), np.nan)
    if names == ["yaw"] and yaw is None:
        raise InputError(
            f"{table.path}: yaw has two common conventions; give --yaw ros (0 is +x, and positive "
            "turns left) or --yaw matterport (0 is +y, and positive turns right)"
        )
    values = table.numbers(names[0])
    for row in np.flatnonzero(np.abs(values) > 2 * np.pi + 1)[:1] if angles is None else ():
        raise table.error(
            row,
            f"{names[0]} is {values[row]:g}, which looks like degrees; "
            "give --angles degrees, or --angles radians if it is not",
        )
    radians = np.radians(values) if angles == "degrees" else values
    return wrap(np.pi / 2 - radians if yaw == "ros" else radians)
