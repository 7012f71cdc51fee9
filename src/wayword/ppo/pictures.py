"""Save a finished training run's plots and animation, and its last successful episode."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayword.common.errors import InputError, warn
from wayword.common.runs.folder import RUN_FORMAT
from wayword.common.runs.progress import note
from wayword.common.storage.atomic import write_json
from wayword.ppo.records import Row
from wayword.ppo.trained_policy import TrainedPolicy
from wayword.rewards.build import RULES
from wayword.rewards.episodes import play
from wayword.rewards.task import Task

_MAX_DRAWN_STEPS = 20_000
"""The animation stops after this many steps, so that an endless episode does not hold up a run."""


def save_win(task: Task, folder: Path, seed: int, actions: NDArray[Any]) -> bool:
    """Replay a successful episode. If it succeeds again, save it and return `True`.

    The replay does not use the task's cache of emulator transitions.
    """
    remaining = iter(actions)
    played = play(task, seed, lambda _: next(remaining, None))
    if not played.success:
        warn(f"{folder}: the last winning episode did not win when it was played again")
        return False
    executed = np.array(played.actions).tolist()
    write_json(folder / "win.json", {"format": RUN_FORMAT, "seed": seed, "actions": executed})
    return True


def save_pictures(task: Task, policy: TrainedPolicy, rows: list[Row], visits: NDArray[Any]) -> None:
    """Draw the learning curves, any heatmap of visits, and an episode of the trained agent."""
    # Matplotlib is slow to import.
    from wayword.common.pages.animation import MAX_FRAMES, save_gif
    from wayword.ppo.plots import draw_series

    # Label the reward curves with the instruction's sentences only for the built-in rules. Another
    # reward may not have one component per sentence.
    is_rule = policy.settings.reward in (*RULES, "vector")
    sentences = task.environment.wording.sentences if is_rule else ()
    folder = policy.folder.path
    task.environment.draw_visits(visits, folder / "heatmap.png")
    draw_series(rows, sentences, folder / "curves.png")
    try:
        played = policy.play(
            frames=True, task=task, most_frames=2 * MAX_FRAMES, most_steps=_MAX_DRAWN_STEPS
        )
        save_gif(played.frames, folder / "agent.gif")
    except InputError as error:
        note(f"no picture of the agent: {error}")
