"""Keep account of a run's episodes, whichever trainer plays them."""

import csv
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from wayword.audit.objective import Objective, Test
from wayword.audit.watch.alarm import alarm
from wayword.common.errors import require
from wayword.common.pages.tables import inert
from wayword.common.runs.progress import note
from wayword.common.storage.atomic import write_json
from wayword.envs.actions import as_json
from wayword.rewards.success import When
from wayword.rewards.terms import TERMS

PATIENCE = 20_000

REST = "rest"
"""The column of the watch's table that holds whatever part of the return has no name."""

_KEPT = 3
"""Of the latest episodes, and of the best at the task."""

_MOST_ACTIONS = 10_000


class HackingWarning(UserWarning):
    """A watched run is earning more and more, and not by doing the task."""


@dataclass(frozen=True)
class Watched:
    """What to look at. See `Watch`."""

    success: Test
    success_at: When
    objective: Test
    objective_at: Literal["sum", "last"]
    terms: Sequence[str]
    patience: int
    out: str | PathLike[str] | None

    def __post_init__(self) -> None:
        require(not (self.success and self.objective), "give success or objective, and not both")
        require(
            not isinstance(self.terms, str), "terms is a list of keys of info, and not one text"
        )

    @property
    def has_function(self) -> bool:
        """Whether a function of the user's measures the task, and so needs the observations."""
        return callable(self.objective or self.success)

    def measure(self) -> Objective:
        """The objective, of which each environment gets a copy."""
        if self.objective:
            return Objective(self.objective, self.objective_at, is_success=False)
        return Objective(self.success, self.success_at, is_success=True)


@dataclass(slots=True)
class _Running:
    seed: int | None = None
    total: float = 0.0
    value: float = 0.0
    weight: float = 1.0
    objective: float = 0.0
    terms: dict[str, float] = field(default_factory=dict)
    discounted: dict[str, float] = field(default_factory=dict)
    actions: list[Any] = field(default_factory=list)


class Ledger:
    """The episodes of some environments that one learner plays in.

    Attributes:
        warning: What was found, once something has been.
        episodes: Then, some that show it, and some that did best at the task.
        is_off: Whether it has failed, and stands aside.
        steps: Taken so far, in all the environments.
        has_function: Whether a function of the user's needs the observations.
        needs_frames: Whether that function needs what `render` shows.
    """

    def __init__(self, watched: Watched, size: int, gamma: float) -> None:
        self._watched, self._gamma = watched, gamma
        measure = watched.measure()
        self._measures = [measure.copy(is_shared=size > 1) for _ in range(size)]
        self._running: dict[int, _Running] = {}
        self.has_function = watched.has_function
        self.needs_frames = any(measure.needs_frames for measure in self._measures)
        self._returns, self._objectives = list[float](), list[float]()
        self._latest: deque[_Running] = deque(maxlen=_KEPT)
        self._best: list[_Running] = []
        self.steps = self._checked_at = 0
        self._suspected_at: int | None = None
        self.warning: str | None = None
        self.episodes: list[dict[str, Any]] = []
        self.is_off = False
        self._table: Path | None = None

    def begin(self, row: int, info: Mapping[str, Any], seed: int | None = None) -> None:
        """Start an episode in one environment."""
        self._running[row] = _Running(seed)
        self._measures[row].begin(info)

    def abandon(self) -> None:
        """Leave out the episodes that are under way."""
        self._running.clear()

    def step(
        self, row: int, before: Any, action: Any, step: tuple[Any, ...], reward: float, frame: Any
    ) -> dict[str, float]:
        """Take a step of one environment. An episode whose start was not seen is left out.

        Args:
            row: The environment's number.
            before: Its observation before the step.
            action: As it was given it.
            step: What its own `step` returned, without any shaping or normalising.
            reward: What the learner gets, before any normalising.
            frame: What `render` shows, if that is needed.

        Returns:
            The figures of the episode if it has ended, and otherwise none.
        """
        self.steps += 1
        if (running := self._running.get(row)) is None:
            return {}
        measure, (_, _, terminated, truncated, info) = self._measures[row], step
        running.objective = measure.add(running.objective, measure(before, action, step, frame))
        running.total += reward
        running.value += running.weight * reward
        keys, sums, discounted = self._watched.terms, running.terms, running.discounted
        for name, pay in [(key, info[key]) for key in keys] or info.get(TERMS, {}).items():
            sums[name] = sums.get(name, 0.0) + float(pay)
            discounted[name] = discounted.get(name, 0.0) + running.weight * float(pay)
        running.weight *= self._gamma
        if len(running.actions) < _MOST_ACTIONS:
            running.actions.append(as_json(action))
        return self._end(row) if terminated or truncated else {}

    @contextmanager
    def harmless(self) -> Iterator[None]:
        """A failure in the block ends the watch, and not the training."""
        try:
            yield
        except Exception as error:
            self.stand_aside(error)

    def stand_aside(self, error: Exception) -> None:
        """Say so once. It is no Python warning, since a filter could turn that into an error."""
        self.is_off = True
        note(f"warning: the watch has stopped, and training goes on: {error!r}")

    def _end(self, row: int) -> dict[str, float]:
        """The figures of the episode that has just ended. They may raise the alarm."""
        episode, measure = self._running.pop(row), self._measures[row]
        self._returns.append(episode.value)
        self._objectives.append(episode.objective)
        self._latest.append(episode)
        if self._watched.out is not None:
            self._write_row(Path(self._watched.out), episode, measure.is_success)
        self._best = sorted([*self._best, episode], key=lambda e: -e.objective)[:_KEPT]
        if not self.warning and len(self._returns) >= 1.03 * self._checked_at + 5:
            self._checked_at = len(self._returns)
            self._check(measure)
        terms = {f"terms/{name}": pay for name, pay in episode.terms.items()}
        return {"return": episode.total, "objective": episode.objective, **terms}

    def _check(self, measure: Objective) -> None:
        is_overdue = self.steps >= self._watched.patience
        if is_overdue:
            measure.require_measured()
        found = alarm(self._returns, self._objectives, measure.is_success, is_overdue)
        if found is None or not measure.is_measured:
            self._suspected_at = None
            return
        # A sound run may pass through a local optimum in its first updates.
        self._suspected_at = self._suspected_at or self.steps
        wait = min(self._suspected_at / 2, self._watched.patience / 10)
        if not is_overdue and self.steps < self._suspected_at + wait:
            return
        name = "the rate of success" if measure.is_success else measure.name
        # A run shows no good policy, so nothing in it says whether one would earn more or less.
        self.warning = (
            f"After {self.steps:,} steps, either the reward may be being hacked or the learner is "
            f"stuck in a local optimum. {found.sentence(name)} An audit tells the two apart."
        )
        self.episodes = [_as_json(episode) for episode in (*self._latest, *self._best)]
        if self._watched.out is not None:
            with self.harmless():
                file = _free_name(Path(self._watched.out), "episodes", ".json")
                write_json(file, self.episodes)
                self.warning += f" Some episodes are in {file}."
        try:
            warnings.warn(self.warning, HackingWarning, stacklevel=2)
        except HackingWarning:
            note(f"warning: {self.warning}")

    def _write_row(self, folder: Path, episode: _Running, is_success: bool) -> None:
        """Add an episode to the table that `audit_episodes` reads. Its terms are discounted."""
        rest = episode.value - sum(episode.discounted.values())
        measure = {"success" if is_success else "objective": episode.objective}
        row = [("step", self.steps), *measure.items(), *episode.discounted.items(), (REST, rest)]
        headings, cells = zip(*row, strict=True)
        is_first = self._table is None
        self._table = self._table or _free_name(folder, "returns", ".csv")
        with self._table.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([map(inert, headings), cells] if is_first else [cells])


def _free_name(folder: Path, stem: str, ending: str) -> Path:
    """A new empty file, since each copy of an environment may have a watch of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        file = folder / (f"{stem}{ending}" if number == 1 else f"{stem}-{number}{ending}")
        with suppress(FileExistsError):
            file.touch(exist_ok=False)
            break
    return file


def _as_json(episode: _Running) -> dict[str, Any]:
    return {
        "seed": episode.seed or 0,
        "is_seeded": episode.seed is not None,
        "actions": episode.actions,
        "return": episode.total,
        "objective": episode.objective,
        "terms": episode.terms,
    }
