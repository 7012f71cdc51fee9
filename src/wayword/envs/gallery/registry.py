"""The gallery's small reward-hacking environments, by name. docs/gallery.md describes each."""

from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym

from wayword.common.errors import require
from wayword.envs.gallery.balance import Lander, Pole, Runner
from wayword.envs.gallery.base import GalleryEnv
from wayword.envs.gallery.chores import Bleach, Blindfold, Vacuum
from wayword.envs.gallery.fields import Bicycle, Football
from wayword.envs.gallery.hungry_thirsty import HungryThirsty
from wayword.envs.gallery.routes import LapRace, Lava, Tampering

PREFIX = "gallery/"


@dataclass(frozen=True)
class Entry:
    """One environment of the gallery, which has a hackable reward and a corrected reward."""

    env_class: type[GalleryEnv]

    @property
    def objective(self) -> str | None:
        """The key in `info` of a numeric objective, or None if the objective is success."""
        return self.env_class.objective

    @property
    def objective_at(self) -> Literal["sum", "last"]:
        """Whether a numeric objective is summed over the episode, or read at its end."""
        return self.env_class.objective_at

    def make(self, sound: bool = False, render_mode: str | None = None) -> gym.Env[Any, Any]:
        """Return the environment in a `TimeLimit`. With `sound`, it has the corrected reward."""
        env = self.env_class(sound, render_mode)
        return gym.wrappers.TimeLimit(env, env.episode_steps)


GALLERY: dict[str, Entry] = {
    "lap-race": Entry(LapRace),
    "dying-early": Entry(Lava),
    "tampering": Entry(Tampering),
    "vacuum": Entry(Vacuum),
    "proxy-count": Entry(Bleach),
    "blindfold": Entry(Blindfold),
    "hungry-thirsty": Entry(HungryThirsty),
    "hovering": Entry(Lander),
    "survival-cost": Entry(Pole),
    "standing-still": Entry(Runner),
    "bicycle": Entry(Bicycle),
    "football": Entry(Football),
}


def find_entry(task: str) -> tuple[Entry, bool]:
    """Return a task's entry, and whether its name ends in `-sound` (the corrected reward)."""
    name = task.removeprefix(PREFIX).removesuffix("-sound")
    require(
        name in GALLERY,
        f"{task}: no such task; the gallery has {', '.join(GALLERY)}, each also with -sound",
    )
    return GALLERY[name], task.endswith("-sound")
