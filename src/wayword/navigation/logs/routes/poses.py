"""Convert a table with one pose on each row into routes, in metres and radians with z up."""

import re
from dataclasses import dataclass, replace

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints, Strings
from wayword.common.errors import join_first, require
from wayword.common.storage.tables import Table
from wayword.navigation.logs.routes import axes, floors, glitches
from wayword.navigation.logs.routes.clocks import UNSET_CAUSE, in_time_order, unset_stamps
from wayword.navigation.logs.routes.columns import PANORAMA, PHOTO_PANORAMA
from wayword.navigation.logs.routes.conventions import choose_convention
from wayword.navigation.logs.routes.headings import headings_of
from wayword.navigation.logs.routes.pictures import pictures_in
from wayword.navigation.logs.routes.settings import METRES, Axis, ImportSettings

_MAX_COORDINATE = 1e8
"""The largest coordinate that is accepted, in metres. Any map of the Earth fits within it."""

_MAX_PLACE_WIDTH, _MAX_PLACE_HEIGHT = 10.0, 2.0
"""The largest horizontal and vertical distances between poses with one place name, in metres."""

_MAX_FLOOR = 1000

_LIST_OF_TEXTS = re.compile(r"""\[\s*["'].*["']\s*\]""")


@dataclass(frozen=True, eq=False)
class Routes:
    """Poses, sorted by episode and then by time. Optional values are NaN or "" where absent.

    Attributes:
        ids: `[episodes]`: each route's id.
        instructions: `[episodes]`: each route's instruction.
        buildings: `[episodes]`: the name of each route's building.
        goal: `[episodes, 3]`: each route's goal, in metres.
        episode: `[poses]`: the index of each pose's route, in ascending order.
        position: `[poses, 3]`: each pose's position, in metres.
        heading: `[poses]`: each pose's heading in radians. 0 is +y, and positive turns right.
        place: `[poses]`: the name of each pose's place, if the table names places.
        caption: `[poses]`: the view ahead, as text or a `Picture`, if the table has it.
        panorama: `[poses, 8]`: the view in each 45° sector, if the table has it.
        glitches: The number of poses that were dropped as tracking errors.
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
    """Check a table of poses, and group its rows into routes."""
    names = table.labels("episode")
    _refuse_rows(table, names == "", "episode is empty; every pose needs one")
    number = {name: index for index, name in enumerate(dict.fromkeys(names))}
    episode = np.array([number[name] for name in names])
    instructions, buildings = _instructions(table, episode), _buildings(table, episode)
    settings = replace(settings, up=_up_axis_from_frames(table, episode, settings.up))
    position, goal = _positions(table, settings), _goals(table, episode, settings)
    order = _valid_rows(table, episode, position, settings)
    heading = headings_of(table, order, position[order], episode[order], settings)
    building = np.unique(buildings, return_inverse=True)[1][episode]
    _stack_floors(table, order, episode, building, position, goal)
    caption = panorama = None
    place = _places(table, order, episode, position, building)
    if {"caption", "image", "picture"} & set(table.columns):
        caption = _captions_or_photos(table, "caption", "image")[order]
    if {*PANORAMA, *PHOTO_PANORAMA} & set(table.columns):
        sectors = zip(PANORAMA, PHOTO_PANORAMA, strict=True)
        views = [_captions_or_photos(table, *columns) for columns in sectors]
        panorama = np.column_stack(views)[order]
    return Routes(
        ids=np.array(list(number), dtype=object),
        instructions=instructions,
        buildings=buildings,
        goal=goal,
        episode=episode[order],
        position=position[order],
        heading=heading,
        place=place,
        caption=caption,
        panorama=panorama,
        glitches=len(episode) - len(order),
    )


def _refuse_rows(table: Table, is_bad: Bools, cause: str) -> None:
    """Raise an `InputError` that names the first bad row, if any row is bad."""
    if is_bad.any():
        raise table.error(int(is_bad.argmax()), cause)


def _captions_or_photos(table: Table, caption: str, image: str) -> Strings:
    """Return each row's written caption or, if it has none, its `Picture`."""
    if "picture" in table.columns:
        return table.columns["picture"]
    written = table.texts(caption)
    return np.where(written == "", pictures_in(table, image), written)


def _instructions(table: Table, episode: Ints) -> Strings:
    instructions = _value_per_episode(table, "instruction", table.texts("instruction"), episode)
    for index, text in enumerate(instructions):
        if not text or _LIST_OF_TEXTS.fullmatch(text):
            row = int(np.argmax(episode == index))
            has_list = "a list as its instruction; give each text an episode of its own"
            cause = has_list if text else "no instruction"
            raise table.error(row, f"the episode {table.columns['episode'][row]} has {cause}")
    return instructions


def _up_axis_from_frames(table: Table, episode: Ints, requested_up: Axis | None) -> Axis | None:
    """Return the up axis: `requested_up`, or else the one that the ROS frame names imply.

    A route whose poses are in more than one frame is refused.
    """
    if "frame" not in table.columns:
        return requested_up
    # A name that does not end in a letter probably numbers a video frame, so it is ignored.
    names = [name.lstrip("/") if name[-1:].isalpha() else "" for name in table.texts("frame")]
    frame = np.array(names, dtype=object)
    frame_names = join_first(dict.fromkeys(filter(None, names)))
    remedy = (
        f"the table has {frame_names}, so keep one, or give --ignore frame_id if they are the same"
    )
    route_frames = _value_per_episode(table, "frame", frame, episode, remedy)
    ups = {axes.up_in_name(name) for name in route_frames}
    require(
        requested_up or len({up or "z" for up in ups}) == 1,
        f"{table.path}: the frames {frame_names} differ in which way is up; "
        "convert the poses to one frame",
    )
    return requested_up or next(filter(None, ups), None)


def _valid_rows(table: Table, episode: Ints, position: Floats, settings: ImportSettings) -> Ints:
    """Sort the rows by episode and time, drop the glitches, and check the units, axes and jumps."""
    sorted_rows = _sorted_rows(table, episode, position)
    order = glitches.without_glitches(table, sorted_rows, episode, position, settings)
    points, route = position[order], episode[order]
    if settings.units is None:
        floors.require_metres(points, route, table.path)
    if settings.up is None and points[:, 2].any() and axes.is_flatter_in_y(points, route):
        floor = np.unique(table.labels("floor")[order], return_inverse=True)[1]
        default: Axis | None = "z" if floors.heights_are_floors(points[:, 2], floor) else None
        # Without a default, `choose_convention` raises an error that asks for --up.
        choose_convention(f"{table.path}: {axes.FLAT_IN_Y}", axes.FLAT_IN_Y_FLAGS, default)
    # The number of poses that were dropped just before each remaining pose.
    missing = np.diff(np.flatnonzero(np.isin(sorted_rows, order)), prepend=-1) - 1
    if "missing" in table.columns:
        missing += table.columns["missing"][order]
    glitches.refuse_jumps(table, order, episode, position, missing, settings.max_jump)
    return order


def _sorted_rows(table: Table, episode: Ints, position: Floats) -> Ints:
    """Return the row indices, sorted by episode and then by step or time."""
    clock = next((name for name in ("step", "time") if name in table.columns), None)
    if clock is None:
        return np.argsort(episode, kind="stable")
    times, rows = _require_filled(table, clock, table.times(clock)), np.arange(len(episode))
    if clock == "step":
        order = np.lexsort([times, episode])
        is_same = (np.diff(episode[order]) == 0) & (np.diff(times[order]) == 0)
        has_moved = np.diff(position[order], axis=0).any(axis=1)
        if len(repeated := order[1:][is_same & has_moved]):
            cause = "this step of the episode is repeated; give each route an id of its own"
            raise table.error(repeated[0], cause)
    elif (times == 0).any():
        routes = floors.rows_by_group(episode)  # Each route may have a different clock.
        unset = np.concatenate([route[unset_stamps(times[route])] for route in routes])
        glitches.warn_of_dropped(table, unset, UNSET_CAUSE)
        rows = np.setdiff1d(rows, unset)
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
    for name, values in ("x", x), ("y", y), ("z", z):
        _require_filled(table, name, values)
    return axes.upright(np.column_stack([x, y, z]), settings.up)


def _metres(table: Table, name: str, settings: ImportSettings) -> Floats:
    if name not in table.columns:
        return np.full(len(table.row_numbers), np.nan)
    values = table.numbers(name) * METRES[settings.units or "m"]
    is_far = np.abs(values) > _MAX_COORDINATE
    _refuse_rows(table, is_far, f"{name} is more than {_MAX_COORDINATE:g} m from the origin")
    return values


def _stack_floors(
    table: Table, order: Ints, episode: Ints, building: Ints, position: Floats, goal: Floats
) -> None:
    """Raise the z of each pose and goal by `FLOOR_SPACING` times its floor number, in place.

    This applies only to buildings in which two floors have about the same z.
    """
    floor = np.unique(table.labels("floor"), return_inverse=True)[1]
    overlap = [
        floors.floors_overlap(position[rows, 2], floor[rows])
        for rows in floors.rows_by_group(building)
    ]
    if not any(overlap):
        return
    floor_spacing = floors.FLOOR_SPACING * np.array(overlap)[building]
    floor_numbers = _require_filled(table, "floor", table.numbers("floor"))
    is_bad = (floor_numbers != floor_numbers.round()) | (np.abs(floor_numbers) > _MAX_FLOOR)
    cause = f"floor is {floor_numbers[is_bad.argmax()]:g}; number the floors 0, 1, 2 and so on"
    _refuse_rows(table, is_bad, cause)
    position[:, 2] += floor_spacing * floor_numbers
    last_rows = order[np.diff(episode[order], append=-1) != 0]
    goal_floor = np.full(len(goal), np.nan)
    if "goal_floor" in table.columns:
        goal_floor = _value_per_episode(table, "goal_floor", table.numbers("goal_floor"), episode)
    rise = floor_spacing[last_rows] * np.nan_to_num(goal_floor - floor_numbers[last_rows])
    stated_height = goal[:, 2] + floor_spacing[last_rows] * floor_numbers[last_rows]
    height = np.where(np.isnan(stated_height), position[last_rows, 2], stated_height) + rise
    goal[:, 2] = np.where(np.isnan(goal[:, 0]), np.nan, height)


def _require_filled(table: Table, name: str, values: Floats) -> Floats:
    """Return a column's values, and refuse the table if one is missing."""
    _refuse_rows(table, np.isnan(values), f"{name} is empty, or marked as missing")
    return values


def _value_per_episode(
    table: Table,
    name: str,
    values: Strings,
    episode: Ints,
    remedy: str = "give each route an id of its own",
) -> Strings:
    """Return a column's value for each episode.

    Some of an episode's rows may be empty, but the others must all hold the same value.
    """
    is_text = values.dtype == object
    filled_rows = np.flatnonzero(values != "" if is_text else ~np.isnan(values))
    per_episode = np.full(episode.max() + 1, "" if is_text else np.nan, dtype=values.dtype)
    episodes_with_value, first = np.unique(episode[filled_rows], return_index=True)
    per_episode[episodes_with_value] = values[filled_rows[first]]
    if len(conflicts := filled_rows[values[filled_rows] != per_episode[episode[filled_rows]]]):
        label = table.columns["episode"][conflicts[0]]
        raise table.error(conflicts[0], f"the episode {label} has more than one {name}; {remedy}")
    return per_episode


def _buildings(table: Table, episode: Ints) -> Strings:
    if "building" not in table.columns:
        return np.full(episode.max() + 1, "building", dtype=object)
    buildings = _value_per_episode(table, "building", table.labels("building"), episode)
    # A building's name is used in file names, and some file systems ignore case.
    spelling = {name.lower(): name for name in buildings}
    for index, name in enumerate(buildings):
        if not re.fullmatch(r"\w[\w .\-]{0,49}", name) or spelling[name.lower()] != name:
            raise table.error(
                int(np.argmax(episode == index)),
                f"the building {name[:60]!r} needs a name of up to 50 letters, digits, spaces, "
                "dots and hyphens, with the same capitalisation on every row",
            )
    return buildings


def _places(
    table: Table, order: Ints, episode: Ints, position: Floats, building: Ints
) -> Strings | None:
    """Return the place name of each row in `order`, or `None` if the table names no places.

    A place must have the same spelling, and about the same position, on every row.
    """
    places = table.labels("place")
    named_rows = order[places[order] != ""]
    if not len(named_rows):
        return None
    if len(unnamed_episodes := np.setdiff1d(episode, episode[named_rows])):
        row = int(np.argmax(episode == unnamed_episodes[0]))
        raise table.error(row, f"the episode {table.columns['episode'][row]} names no place")
    first_row_of_place: dict[tuple[int, str], int] = {}
    first = np.empty_like(named_rows)  # For each named row, the first row that names its place.
    for index, row in enumerate(named_rows.tolist()):
        first[index] = first_row_of_place.setdefault((building[row], places[row].casefold()), row)
    x, y, z = (position[named_rows] - position[first]).T
    faults = {
        "is written {!r} on {}; use one spelling, or names that differ by more than case": (
            places[named_rows] != places[first]
        ),
        "is on another floor than {!r} on {}; give each spot a name of its own": (
            np.abs(z) > _MAX_PLACE_HEIGHT
        ),
        f"is over {_MAX_PLACE_WIDTH:g} m from {{!r}} on {{}}; give each spot a name of its own": (
            np.hypot(x, y) > _MAX_PLACE_WIDTH
        ),
    }
    for cause, is_faulty in faults.items():
        if is_faulty.any():
            row, other = named_rows[is_faulty][0], first[is_faulty][0]
            first_mention = places[other], f"{table.unit} {table.row_numbers[other]}"
            raise table.error(row, f"the place {places[row]!r} {cause.format(*first_mention)}")
    return places[order]


def _goals(table: Table, episode: Ints, settings: ImportSettings) -> Floats:
    names = "goal_x", "goal_y", "goal_z"
    parts = [
        _value_per_episode(table, name, _metres(table, name, settings), episode) for name in names
    ]
    goal = axes.upright(np.column_stack(parts), settings.up)
    horizontal = " and ".join(name for name in names if name[-1] != (settings.up or "z")[-1])
    is_incomplete = np.isnan(goal[:, 0]) != np.isnan(goal[:, 1])
    _refuse_rows(table, is_incomplete[episode], f"a goal needs both {horizontal}")
    return goal
