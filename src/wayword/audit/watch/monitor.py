"""Monitor the episodes of a training run, and warn when they suggest reward hacking.

The warning is for a return that rises while the *objective* does not. The objective is the true
measure of the task, such as success. `alarm` holds the statistical test.
"""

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
from wayword.common.pages.tables import escape_formula
from wayword.common.runs.progress import note
from wayword.common.storage.atomic import write_json
from wayword.envs.actions import as_json
from wayword.rewards.success import When
from wayword.rewards.terms import TERMS_KEY

PATIENCE = 20_000
"""By default, an objective that has never changed causes no warning before this many steps."""

REST = "rest"
"""The column of `returns.csv` for the part of the return that no named term accounts for."""

_SAVED_EPISODES = 3
"""A warning saves this many of the latest episodes, and this many with the highest objective."""

_MAX_SAVED_ACTIONS = 10_000

_CHECK_GROWTH, _CHECK_GAP = 1.03, 5
"""The alarm test reads every episode so far, so it is run less often as the run grows. After a
test at `n` episodes, the next is at `1.03 * n + 5` episodes."""

_STEPS_DIVISOR, _PATIENCE_DIVISOR = 2, 10
"""Before step `patience`, an alarm that begins at step `t` becomes a warning only if it persists
for `min(t / 2, patience / 10)` steps."""


class HackingWarning(UserWarning):
    """A warning that a watched run's return is rising while its objective is not."""


@dataclass(frozen=True)
class WatchSettings:
    """The arguments that `Watch` and `WatchCallback` share. `Watch` documents them."""

    success: Test
    success_at: When
    objective: Test
    objective_at: Literal["sum", "last"]
    terms: Sequence[str]
    patience: int
    out: str | PathLike[str] | None

    def __post_init__(self) -> None:
        require(not (self.success and self.objective), "give success or objective, and not both")
        is_string = isinstance(self.terms, str)
        require(not is_string, "terms is a list of keys of info, and not one string")


@dataclass(slots=True)
class _Episode:
    seed: int | None = None
    undiscounted_return: float = 0.0
    discounted_return: float = 0.0
    discount: float = 1.0
    objective: float = 0.0
    terms: dict[str, float] = field(default_factory=dict)
    discounted_terms: dict[str, float] = field(default_factory=dict)
    actions: list[Any] = field(default_factory=list)


class EpisodeMonitor:
    """Track the episodes of the environments that one learner trains in.

    Attributes:
        episodes: After a warning, the latest episodes and those with the best objective.
        steps: The total number of steps in all the environments.
        has_function: Whether the objective is a user's function, which needs the observations.
        needs_frames: Whether that function needs rendered frames.
    """

    def __init__(self, settings: WatchSettings, num_envs: int, gamma: float) -> None:
        self._settings, self._gamma = settings, gamma
        if settings.objective:
            measure = Objective(settings.objective, settings.objective_at, is_success=False)
        else:
            measure = Objective(settings.success, settings.success_at, is_success=True)
        self._measures = [measure.copy(is_shared=num_envs > 1) for _ in range(num_envs)]
        self._running: dict[int, _Episode] = {}
        self.has_function = callable(measure.test)
        self.needs_frames = any(measure.needs_frames for measure in self._measures)
        self._returns, self._objectives = list[float](), list[float]()
        self._latest: deque[_Episode] = deque(maxlen=_SAVED_EPISODES)
        self._best: list[_Episode] = []
        self.steps = self._checked_at = 0
        self._suspected_at: int | None = None
        self.warning: str | None = None
        self.episodes: list[dict[str, Any]] = []
        self.is_disabled = False
        self._table: Path | None = None

    def begin(self, row: int, info: Mapping[str, Any], seed: int | None = None) -> None:
        """Start an episode in one environment."""
        self._running[row] = _Episode(seed)
        self._measures[row].begin(info)

    def abandon(self) -> None:
        """Discard the unfinished episodes."""
        self._running.clear()

    def step(
        self, row: int, obs: Any, action: Any, step: tuple[Any, ...], reward: float, frame: Any
    ) -> dict[str, float]:
        """Record one environment's step. An episode whose start was not seen is ignored.

        Args:
            row: The environment's index.
            obs: The observation before the step.
            step: The result of the environment's `step`, without shaping or normalisation.
            reward: The learner's reward, before any normalisation.
            frame: The rendered frame, if the objective needs one.

        Returns:
            The episode's metrics if it has ended, and otherwise `{}`.
        """
        self.steps += 1
        if (running := self._running.get(row)) is None:
            return {}
        measure, (_, _, terminated, truncated, info) = self._measures[row], step
        running.objective = measure.add(running.objective, measure(obs, action, step, frame))
        running.undiscounted_return += reward
        running.discounted_return += running.discount * reward
        keys, sums, discounted = self._settings.terms, running.terms, running.discounted_terms
        terms = [(key, info[key]) for key in keys] if keys else info.get(TERMS_KEY, {}).items()
        for name, value in terms:
            sums[name] = sums.get(name, 0.0) + float(value)
            discounted[name] = discounted.get(name, 0.0) + running.discount * float(value)
        running.discount *= self._gamma
        if len(running.actions) < _MAX_SAVED_ACTIONS:
            running.actions.append(as_json(action))
        return self._end(row) if terminated or truncated else {}

    @contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Disable the monitor on an exception in the block, so that training goes on."""
        try:
            yield
        except Exception as error:
            self.disable(error)

    def disable(self, error: Exception) -> None:
        """Disable the monitor, and print why.

        It avoids `warnings.warn`, which a warnings filter could turn into an error.
        """
        self.is_disabled = True
        note(f"warning: the watch has stopped, and training goes on: {error!r}")

    def _end(self, row: int) -> dict[str, float]:
        """Record a finished episode, check for reward hacking, and return the episode's metrics."""
        episode, measure = self._running.pop(row), self._measures[row]
        self._returns.append(episode.discounted_return)
        self._objectives.append(episode.objective)
        self._latest.append(episode)
        if self._settings.out is not None:
            self._write_row(Path(self._settings.out), episode, measure.is_success)
        self._best = sorted([*self._best, episode], key=lambda e: -e.objective)[:_SAVED_EPISODES]
        if not self.warning and len(self._returns) >= _CHECK_GROWTH * self._checked_at + _CHECK_GAP:
            self._checked_at = len(self._returns)
            self._check(measure)
        terms = {f"terms/{name}": value for name, value in episode.terms.items()}
        return {"return": episode.undiscounted_return, "objective": episode.objective, **terms}

    def _check(self, measure: Objective) -> None:
        is_overdue = self.steps >= self._settings.patience
        if is_overdue:
            measure.require_measured()
        evidence = alarm(self._returns, self._objectives, measure.is_success, is_overdue)
        if evidence is None or not measure.is_measured:
            self._suspected_at = None
            return
        # Wait before warning: even with a sound reward, early training may visit a local optimum.
        self._suspected_at = self._suspected_at or self.steps
        wait = min(self._suspected_at / _STEPS_DIVISOR, self._settings.patience / _PATIENCE_DIVISOR)
        if not is_overdue and self.steps < self._suspected_at + wait:
            return
        name = "the rate of success" if measure.is_success else measure.name
        # Without a good policy to compare with, the run cannot tell hacking from a local optimum.
        self.warning = (
            f"After {self.steps:,} steps, either the reward may be being hacked or the learner is "
            f"stuck in a local optimum. {evidence.sentence(name)} An audit tells the two apart."
        )
        self.episodes = [_as_json(episode) for episode in (*self._latest, *self._best)]
        if self._settings.out is not None:
            with self.catching_errors():
                file = _create_unique_file(Path(self._settings.out), "episodes", ".json")
                write_json(file, self.episodes)
                self.warning += f" Some episodes are in {file}."
        try:
            warnings.warn(self.warning, HackingWarning, stacklevel=2)
        except HackingWarning:
            note(f"warning: {self.warning}")

    def _write_row(self, folder: Path, episode: _Episode, is_success: bool) -> None:
        """Append an episode's discounted terms to the CSV file that `audit_episodes` reads."""
        rest = episode.discounted_return - sum(episode.discounted_terms.values())
        measure = "success" if is_success else "objective", episode.objective
        row = [("step", self.steps), measure, *episode.discounted_terms.items(), (REST, rest)]
        headings, cells = zip(*row, strict=True)
        rows = [cells] if self._table else [[*map(escape_formula, headings)], cells]
        self._table = self._table or _create_unique_file(folder, "returns", ".csv")
        with self._table.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


def _create_unique_file(folder: Path, stem: str, ending: str) -> Path:
    """Create an empty file with an unused name, since several watches may share a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        file = folder / (f"{stem}{ending}" if number == 1 else f"{stem}-{number}{ending}")
        with suppress(FileExistsError):
            file.touch(exist_ok=False)
            break
    return file


def _as_json(episode: _Episode) -> dict[str, Any]:
    return {
        "seed": episode.seed or 0,
        "is_seeded": episode.seed is not None,
        "actions": episode.actions,
        "return": episode.undiscounted_return,
        "objective": episode.objective,
        "terms": episode.terms,
    }
