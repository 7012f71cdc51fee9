"""Import trajectories as an offline dataset: a leaderboard file, or RxR's human follower paths."""

from collections import Counter
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from wayword.common.errors import InputError, join_first, require, warn
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.paths import Paths, check_moves
from wayword.navigation.evaluation.predictions import read_entries, read_trajectory, viewpoint_names
from wayword.navigation.logs.log import Log


def import_trajectories(
    path: str | PathLike[str],
    episodes: Episodes,
    skip_invalid: bool = False,
    max_steps: int | None = None,
) -> Log:
    """Make a log (a set of recorded episodes) by joining trajectories to their instructions.

    The file need not cover every episode. A human follower's trajectory always counts as ending
    with STOP. An agent's trajectory does too, unless it reached the move limit. If an agent has
    several trajectories for one instruction, their ids are `<instr_id>`, `<instr_id>/2` and so on.
    The id of a human follower's trajectory is `<instr_id>/<demonstration_id>`.

    Args:
        path: The file of trajectories. In the leaderboard's format, an entry has `instr_id` and
            `trajectory`. In RxR's, it has `demonstration_id`, `instruction_id` and `path`.
        episodes: The split that the trajectories belong to.
        skip_invalid: Skip invalid entries with a warning, instead of raising an error.
        max_steps: The agent's step limit, if it differs from the dataset's. A trajectory that lists
            more poses than this, including turns in place, counts as truncated.
    """
    episodes.require_goals()
    require(max_steps is None or max_steps > 0, f"max_steps must be at least 1, not {max_steps}")
    trajectories: dict[str, tuple[int, list[int], bool]] = {}
    errors, counts = [], Counter[str]()
    for record in read_entries(Path(path)):
        try:
            row, viewpoints, where = read_trajectory(Path(path), record, episodes)
            check_moves(episodes.graph, Paths.from_lists([viewpoints]), [where])
            is_human, name = "demonstration_id" in record, episodes.ids[row]
            if is_human:
                name += f"/{record.label('demonstration_id')}"
                require(name not in trajectories, f"{where}: the id is repeated")
            counts[name] += 1
            if counts[name] > 1:
                name += f"/{counts[name]}"
            if max_steps is None:
                had_steps_left = len(viewpoints) <= episodes.max_moves
            else:
                had_steps_left = len(viewpoint_names(record)) <= max_steps
            trajectories[name] = row, viewpoints, is_human or had_steps_left
        except InputError as error:
            if not skip_invalid:
                raise InputError(f"{error}; --skip-invalid leaves such entries out") from None
            errors.append(str(error))
    first_error = f" ({errors[0]})" if errors else ""
    require(trajectories, f"{path}: holds no usable trajectory{first_error}")
    if errors:
        summary = f"kept {len(trajectories)} trajectories and left out {len(errors)}"
        warn(f"{summary}: {join_first(errors, 1)}")
    rows, paths, stopped = zip(*trajectories.values(), strict=True)
    logged_episodes = replace(episodes.select(np.array(rows)), ids=tuple(trajectories))
    log = Log.of("imported", logged_episodes, Paths.from_lists(paths), np.array(stopped))
    return replace(log, made_by={"file": Path(path).name} | log.made_by)
