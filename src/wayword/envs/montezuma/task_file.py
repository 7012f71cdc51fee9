"""Read a TOML task file that names a Montezuma room and gives an instruction.

The instruction is either a list of ordered steps, or a temporal formula over named events.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from wayword.common.errors import join_first, require
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record, is_number
from wayword.common.storage.toml import read_toml
from wayword.envs.montezuma.rooms import ACTIONS, ROOMS, Room
from wayword.envs.protocol import Coarse
from wayword.envs.task_files import TASK_FORMAT, entries_of

RADIUS = 5
"""How far from a step's `place` the player may be, in pixels, as in Huang et al. (2023)."""

BUILT_IN = {name: Path(__file__).parent / "tasks" / f"{name}.toml" for name in ROOMS}


@dataclass(frozen=True)
class Step:
    """One sentence of an instruction, with an action constraint, a state constraint or both.

    Attributes:
        name: The name by which a formula refers to the step.
        actions: The actions that meet the action constraint.
        place: The position that meets the state constraint, as the game's x and y.
        radius: How far from `place` the player may be, in pixels along each axis.
    """

    name: str
    sentence: str
    actions: tuple[int, ...]
    place: tuple[float, float] | None
    radius: float


@dataclass(frozen=True)
class Instruction:
    """The content of a task file. With a formula, the steps are its events, and have no order."""

    room: str
    steps: tuple[Step, ...]
    formula: str | None = None

    def coarser(self, how: Coarse) -> Instruction:
        """Return a less detailed instruction, as in section 5.3 of Huang et al. (2023).

        `skip-steps` keeps every other step, counting back from the last. `drop-actions` removes the
        action constraints.
        """
        if how == "skip-steps":
            require(self.formula is None, "a formula's events cannot be skipped")
            return replace(self, steps=tuple(reversed(self.steps[::-2])))
        for step in self.steps:
            require(step.place, f"without its actions, nothing is left of {step.sentence!r}")
        return replace(self, steps=tuple(replace(step, actions=()) for step in self.steps))


def read_task(path: Path) -> Instruction:
    """Read and check a task file."""
    file = read_toml(path)
    file.allow_only(["format", "room", "env", "steps", "formula", "events"])
    check_version(path, "task", file.fields.get("format", TASK_FORMAT), TASK_FORMAT)
    room = ROOMS.get(file.text("room").lower())
    if room is None:
        raise file.error(f"unknown 'room' {file.text('room')!r}; choose from {join_first(ROOMS)}")
    entries, formula = entries_of(file, ["sentence", "actions", "place", "radius"])
    steps = tuple(_step(entry, name, room) for name, entry in entries.items())
    return Instruction(room.name, steps, formula)


def _step(entry: Record, name: str, room: Room) -> Step:
    if not entry.text("sentence").strip():
        raise entry.error("the 'sentence' is empty")
    if "actions" not in entry and "place" not in entry:
        raise entry.error("needs 'actions', a 'place' or both")
    action_names = [text.lower() for text in entry.texts("actions")] if "actions" in entry else []
    for action in action_names:
        if action not in ACTIONS:
            choices = join_first(ACTIONS, len(ACTIONS))
            raise entry.error(f"'actions' has the unknown {action!r}; choose from {choices}")
    radius = entry.number("radius") if "radius" in entry else RADIUS
    if radius < 0:
        raise entry.error(f"the 'radius' must be 0 or more, not {radius:g}")
    place = _place(entry, room) if "place" in entry else None
    actions = tuple(sorted({ACTIONS.index(action) for action in action_names}))
    return Step(name, entry.text("sentence"), actions, place, radius)


def _place(entry: Record, room: Room) -> tuple[float, float]:
    place = entry.items("place")
    if len(place) != 2 or not all(map(is_number, place)):
        raise entry.error("the 'place' should be two numbers, [x, y]")
    if not room.can_reach(*place):
        boxes = ", or ".join("x {}-{} and y {}-{}".format(*region) for region in room.regions)
        raise entry.error(f"the player cannot be at the 'place' {place}; {room.name} has {boxes}")
    return place[0], place[1]
