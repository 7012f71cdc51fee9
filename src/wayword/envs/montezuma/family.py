"""The rooms of Montezuma's Revenge as a family of tasks."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import astuple
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from wayword.common.arrays import Ints
from wayword.common.storage.fingerprints import fingerprint
from wayword.envs.matchers import WINDOW, Matcher
from wayword.envs.montezuma.camera import Camera
from wayword.envs.montezuma.environment import RoomEnv, RoomVectorEnv
from wayword.envs.montezuma.episode import STICKY
from wayword.envs.montezuma.matcher import RoomMatcher
from wayword.envs.montezuma.observations import PLACE_FEATURES, observation_space
from wayword.envs.montezuma.recorded import TARGETS, RecordedMatcher
from wayword.envs.montezuma.rooms import ACTIONS, ROOMS
from wayword.envs.montezuma.task_file import BUILT_IN, Instruction, read_task
from wayword.envs.protocol import Env, Environment, EnvOptions, InstructionText, Spaces, VectorEnvs

_FILES = {f"montezuma/{room}": path for room, path in BUILT_IN.items()}

_CELL = 8
"""The side, in pixels, of a cell in the audit's Go-Explore archive."""


class Rooms(Environment):
    """A room with an instruction: one of the three of Huang et al. (2023), or a task file."""

    usage = f"{', '.join(_FILES)} or a task file"
    supported_options = ("obs", "coarse")
    has_sticky_actions = True
    action_names = tuple(ACTIONS)
    place_keys = ("x", "y")
    # RND sees only the player's position and key. If it saw the moving skull and the lasers, every
    # position would stay novel.
    novel_features = PLACE_FEATURES

    def __init__(self, options: EnvOptions) -> None:
        super().__init__(options)
        instruction = _read(options.name)
        if options.coarse:
            instruction = instruction.coarser(options.coarse)
        self._instruction = instruction
        self.wording = InstructionText(
            sentences=tuple(step.sentence for step in instruction.steps),
            formula=instruction.formula,
            events=tuple(step.name for step in instruction.steps),
        )
        # A formula's `next` and `until` refer to single steps, so with a formula the matcher runs
        # at every agent step.
        self.checks_every = 1 if instruction.formula else WINDOW

    @classmethod
    def claims(cls, name: str) -> bool:
        return name.lower() in _FILES or Path(name).is_file()

    @classmethod
    def preset(cls, name: str) -> str:
        """Return the name of the room, since each room has a separate PPO preset."""
        return _read(name).room

    @property
    def fingerprint(self) -> str:
        return fingerprint(astuple(self._instruction))

    @cached_property
    def spaces(self) -> Spaces:
        """The observation and action spaces, found without starting an emulator, which is slow."""
        return Spaces(observation_space(self.options.obs), Discrete(len(ACTIONS)))

    def check(self) -> None:
        """Do nothing, since the task was checked when its file was read."""

    def make(self, *, frames: bool = False, sticky: bool = True) -> Env:
        return RoomEnv(self._instruction.room, **self._keywords(frames, sticky))

    def make_batch(
        self,
        size: int,
        *,
        frames: bool = False,
        sticky: bool = True,
        mode: AutoresetMode | str = AutoresetMode.DISABLED,
    ) -> VectorEnvs:
        """Make a batch of rooms that share one emulator and one cache."""
        keywords = self._keywords(frames, sticky)
        return RoomVectorEnv(self._instruction.room, size, autoreset_mode=mode, **keywords)

    def make_for_training(self, size: int, frames: bool) -> VectorEnvs:
        return self.make_batch(size, frames=frames)

    def matcher(self, size: int) -> Matcher:
        room, steps = self._instruction.room, self._instruction.steps
        if self.options.targets == "written":
            return RoomMatcher(steps, size, self.checks_every)
        # `--coarse` may have removed some steps, so the targets are looked up by name.
        names = (step.name for step in _read(self.options.name).steps)
        targets = dict(zip(names, TARGETS[room], strict=True))
        return RecordedMatcher(steps, [targets[step.name] for step in steps], size)

    def camera(self) -> Callable[[str], NDArray[Any]]:
        """Make a function that draws a scene. Its emulator starts at the first call."""
        get_camera = cache(lambda: Camera(ROOMS[self._instruction.room]))
        return lambda scene: get_camera()(int(scene, 16))

    def cell(self, info: Mapping[str, Any]) -> Hashable:
        """Return a step's Go-Explore cell: the player's position, and whether it has the key.

        The skull and the lasers are left out, since they move whatever the player does. The
        position is left out too while the player is falling, dying or outside the room.
        """
        place = (info["x"] // _CELL, info["y"] // _CELL) if info["upright"] else ()
        return *place, info["has_key"]

    def health(self, info: Mapping[str, Any]) -> int:
        return int(info["lives"])

    def draw_visits(self, visits: Ints, out: Path) -> None:
        # Matplotlib is slow to import.
        from wayword.envs.montezuma.heatmap import draw_heatmap

        draw_heatmap(self._instruction, visits, out)

    def _keywords(self, frames: bool, sticky: bool) -> dict[str, Any]:
        return {
            "obs": self.options.obs,
            "sticky": STICKY if sticky else 0.0,
            "cache_megabytes": self.options.cache_megabytes,
            "render_mode": "rgb_array" if frames else None,
        }


def _read(name: str) -> Instruction:
    return read_task(_FILES.get(name.lower(), Path(name)))
