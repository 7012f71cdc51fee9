"""Read a table of poses, one on each row, into routes in wayword's units."""

import re
from dataclasses import dataclass, replace

import numpy as np

from wayword.common.arrays import Floats, Ints, Strings
from wayword.common.errors import listing, require
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes import axes, frames, glitches
from wayword.navigation.logs.routes.clocks import UNSET, in_time_order, unset_stamps
from wayword.navigation.logs.routes.columns import PANORAMA, PHOTO_PANORAMA
from wayword.navigation.logs.routes.headings import headings_of
from wayword.navigation.logs.routes.pictures import pictures_in
from wayword.navigation.logs.routes.readings import settle
from wayword.navigation.logs.routes.settings import METRES, Axis, ImportSettings

_FARTHEST = 1e8
_PLACE_WIDTH = 10.0
_PLACE_HEIGHT = 2.0
_LIST = re.compile(r"""\[\s*["'].*["']\s*\]""")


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
        caption: `[poses]`: what is ahead, as text or a `Picture`, if the table says.
        panorama: `[poses, 8]`: what is in each sector, if the table says.
        glitches: How many poses were dropped.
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
    glitches: int


def routes_of(table: Table, settings: ImportSettings) -> Routes:
    """Check a table of poses, and gather its routes."""
    names = table.labels("episode")
    for row in np.flatnonzero(names == "")[:1]:
        raise table.error(row, "episode is empty; every pose needs one")
    number = {name: index for index, name in enumerate(dict.fromkeys(names))}
    episode = np.array([number[name] for name in names])
    instructions, buildings = _instructions(table, episode), _buildings(table, episode)
    settings = replace(settings, up=_up_in_frames(table, episode, settings.up))
    position, goal = _positions(table, settings), _goals(table, episode, settings)
    order = _sound_rows(table, episode, position, settings)
    heading = headings_of(table, order, position[order], episode[order], settings)
    building = np.unique(buildings, return_inverse=True)[1][episode]
    _stack_floors(table, order, episode, building, position, goal)
    has_caption = bool({"caption", "image", "picture"} & set(table.columns))
    has_panorama = bool({*PANORAMA, *PHOTO_PANORAMA} & set(table.columns))
    around = zip(PANORAMA, PHOTO_PANORAMA, strict=True)
    return Routes(
        ids=np.array(list(number), dtype=object),
        instructions=instructions,
        buildings=buildings,
        goal=goal,
        episode=episode[order],
        position=position[order],
        heading=heading,
        place=_places(table, order, episode, position, building),
        caption=_sights(table, "caption", "image")[order] if has_caption else None,
        panorama=np.column_stack([_sights(table, *names) for names in around])[order]
        if has_panorama
        else None,
        glitches=len(episode) - len(order),
    )


def _sights(table: Table, caption: str, image: str) -> Strings:
    """Each row's written caption or, without one, its photo. A bag's are pictures already."""
    if "picture" in table.columns:
        return table.columns["picture"]
    written = table.texts(caption)
    return np.where(written == "", pictures_in(table, image), written)


def _instructions(table: Table, episode: Ints) -> Strings:
    instructions = _one_each(table, "instruction", table.texts("instruction"), episode)
    for index, text in enumerate(instructions):
        if not text or _LIST.fullmatch(text):
            row = int(np.argmax(episode == index))
            cause = "a list as its instruction; give each text an episode of its own"
            raise table.error(
                row,
                f"the episode {table.columns['episode'][row]} has "
                + (cause if text else "no instruction"),
            )
    return instructions


def _up_in_frames(table: Table, episode: Ints, given: Axis | None) -> Axis | None:
    """The axis that is up, if that was given or a column of ROS frames says. A route has one."""
    if "frame" not in table.columns:
        return given
    # The frames of a video are numbered.
    names = [name.lstrip("/") if name[-1:].isalpha() else "" for name in table.texts("frame")]
    frame = np.array(names, dtype=object)
    found = listing(dict.fromkeys(filter(None, names)))
    remedy = f"the table has {found}, so keep one, or give --ignore frame_id if they are the same"
    used = _one_each(table, "frame", frame, episode, remedy)
    ups = {axes.up_in_name(name) for name in used}
    require(
        given or len({up or "z" for up in ups}) == 1,
        f"{table.path}: the frames {found} differ in which way is up; put the poses in one",
    )
    return given or next(filter(None, ups), None)


def _sound_rows(table: Table, episode: Ints, position: Floats, settings: ImportSettings) -> Ints:
    """The rows by episode and then by time, less the glitches, if the rest make sense as routes."""
    listed = _in_order(table, episode, position)
    order = glitches.without_glitches(table, listed, episode, position, settings)
    points, route = position[order], episode[order]
    if settings.units is None:
        frames.require_metres(points, route, table.path)
    if settings.up is None and points[:, 2].any() and axes.is_flatter_in_y(points, route):
        floor = np.unique(table.labels("floor")[order], return_inverse=True)[1]
        usual: Axis | None = "z" if frames.heights_are_floors(points[:, 2], floor) else None
        settle(f"{table.path}: {axes.FLAT_IN_Y}", axes.FLAT_IN_Y_FLAGS, usual)
    missing = np.diff(np.flatnonzero(np.isin(listed, order)), prepend=-1) - 1
    if "missing" in table.columns:
        missing += table.columns["missing"][order]
    glitches.refuse_jumps(table, order, episode, position, missing, settings.max_jump)
    return order


def _in_order(table: Table, episode: Ints, position: Floats) -> Ints:
    """The rows by episode and then by time."""
    clock = next((name for name in ("step", "time") if name in table.columns), None)
    if clock is None:
        return np.argsort(episode, kind="stable")
    times, rows = _filled(table, clock, table.times(clock)), np.arange(len(episode))
    if clock == "step":
        order = np.lexsort([times, episode])
        is_same = (np.diff(episode[order]) == 0) & (np.diff(times[order]) == 0)
        for row in order[1:][is_same & np.diff(position[order], axis=0).any(axis=1)][:1]:
            raise table.error(
                row, "this step of the episode is repeated; give each route an id of its own"
            )
    elif (times == 0).any():
        # Each route may have a clock of its own.
        unset = [some[unset_stamps(times[some])] for some in frames.rows_by(episode)]
        glitches.warn_of_dropped(table, np.concatenate(unset), UNSET)
        rows = np.setdiff1d(rows, np.concatenate(unset))
    return in_time_order(table, rows, times, episode, position)


def _positions(table: Table, settings: ImportSettings) -> Floats:
    x, y, z = (_metres(table, axis, settings) for axis in "xyz")
    is_z_vertical = settings.up in (None, "z", "-z")
    if is_z_vertical and np.isnan(z).all():
        z = np.zeros(len(z))
    require(
        "z" in table.columns or is_z_vertical,
        f"{table.path}: no column z, which is along the floor with --up {settings.up}",
    )
    filled = [_filled(table, name, axis) for name, axis in zip("xyz", (x, y, z), strict=True)]
    return axes.upright(np.column_stack(filled), settings.up)


def _metres(table: Table, name: str, settings: ImportSettings) -> Floats:
    if name not in table.columns:
        return np.full(len(table.places), np.nan)
    values = table.numbers(name) * METRES[settings.units or "m"]
    for row in np.flatnonzero(np.abs(values) > _FARTHEST)[:1]:
        raise table.error(row, f"{name} is more than {_FARTHEST:g} m from the origin")
    return values


def _stack_floors(
    table: Table, order: Ints, episode: Ints, building: Ints, position: Floats, goal: Floats
) -> None:
    """Raise the poses and goals on upper floors, in buildings whose heights do not part them."""
    floor = np.unique(table.labels("floor"), return_inverse=True)[1]
    overlap = [
        frames.floors_overlap(position[rows, 2], floor[rows]) for rows in frames.rows_by(building)
    ]
    if not any(overlap):
        return
    storey = frames.STOREY * np.array(overlap)[building]
    floors = _filled(table, "floor", table.numbers("floor"))
    for row in np.flatnonzero((floors != floors.round()) | (np.abs(floors) > 1000))[:1]:
        raise table.error(row, f"floor is {floors[row]:g}; number the floors 0, 1, 2 and so on")
    position[:, 2] += storey * floors
    last = order[np.diff(episode[order], append=-1) != 0]
    wanted = np.full(len(goal), np.nan)
    if "goal_floor" in table.columns:
        wanted = _one_each(table, "goal_floor", table.numbers("goal_floor"), episode)
    rise = storey[last] * np.nan_to_num(wanted - floors[last])
    given = goal[:, 2] + storey[last] * floors[last]
    height = np.where(np.isnan(given), position[last, 2], given) + rise
    goal[:, 2] = np.where(np.isnan(goal[:, 0]), np.nan, height)


def _filled(table: Table, name: str, values: Floats) -> Floats:
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise table.error(row, f"{name} is empty, or marked as missing")
    return values


def _one_each(
    table: Table,
    name: str,
    values: Strings,
    episode: Ints,
    remedy: str = "give each route an id of its own",
) -> Strings:
    """Each episode's one value, which may be on all of its rows or on only some."""
    is_text = values.dtype == object
    given = np.flatnonzero(values != "" if is_text else ~np.isnan(values))
    each = np.full(episode.max() + 1, "" if is_text else np.nan, dtype=values.dtype)
    having, first = np.unique(episode[given], return_index=True)
    each[having] = values[given[first]]
    for row in given[values[given] != each[episode[given]]][:1]:
        raise table.error(
            row,
            f"the episode {table.columns['episode'][row]} has more than one {name}; {remedy}",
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


def _places(
    table: Table, order: Ints, episode: Ints, position: Floats, building: Ints
) -> Strings | None:
    """The places of the rows in `order`, checked to have one spelling and one spot each."""
    places = table.labels("place")
    named = order[places[order] != ""]
    if not len(named):
        return None
    for unnamed in np.setdiff1d(episode, episode[named])[:1]:
        row = int(np.argmax(episode == unnamed))
        raise table.error(row, f"the episode {table.columns['episode'][row]} names no place")
    first_at: dict[tuple[int, str], int] = {}
    first = np.array(
        [first_at.setdefault((building[r], places[r].casefold()), r) for r in named.tolist()]
    )
    x, y, z = (position[named] - position[first]).T
    faults = {
        "is written {!r} on {}; use one spelling, or names that differ by more than case": (
            places[named] != places[first]
        ),
        "is on another floor than {!r} on {}; give each spot a name of its own": (
            np.abs(z) > _PLACE_HEIGHT
        ),
        f"is over {_PLACE_WIDTH:g} m from {{!r}} on {{}}; give each spot a name of its own": (
            np.hypot(x, y) > _PLACE_WIDTH
        ),
    }
    for cause, is_faulty in faults.items():
        for row, other in zip(named[is_faulty], first[is_faulty], strict=True):
            there = places[other], f"{table.unit} {table.places[other]}"
            raise table.error(row, f"the place {places[row]!r} {cause.format(*there)}")
    return places[order]


def _goals(table: Table, episode: Ints, settings: ImportSettings) -> Floats:
    names = "goal_x", "goal_y", "goal_z"
    parts = [_one_each(table, name, _metres(table, name, settings), episode) for name in names]
    goal = axes.upright(np.column_stack(parts), settings.up)
    level = " and ".join(name for name in names if name[-1] != (settings.up or "z")[-1])
    for half in np.flatnonzero(np.isnan(goal[:, 0]) != np.isnan(goal[:, 1]))[:1]:
        raise table.error(int(np.argmax(episode == half)), f"a goal needs both {level}")
    return goal
