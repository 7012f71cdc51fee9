"""A trained shaping agent: what its run stores beside the weights, and acting with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayword.common.errors import InputError, require, warn
from wayword.common.plugins import unimported_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.torch.checkpoint import load_checkpoint
from wayword.common.torch.hardware import own_randomness, pick_device
from wayword.envs.progress import Progress
from wayword.ppo.layout import Layout, Part
from wayword.ppo.network import ActorCritic
from wayword.ppo.settings import JOB, RunSettings
from wayword.rewards.episodes import Played, play
from wayword.rewards.task import Task, load_task

_ONE, _BATCH = "one observation", "a batch of observations"


@dataclass(frozen=True, eq=False)
class TrainedPolicy:
    """A trained policy. It samples its actions, as in training, unless asked not to."""

    folder: RunFolder
    settings: RunSettings
    network: ActorCritic
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def sees_progress(self) -> bool:
        """Whether `act` needs `progress`."""
        return self.settings.see_progress

    def act(self, observation: Any, progress: int | None = None, *, greedy: bool = False) -> Any:
        """The action for one observation.

        Args:
            observation: From the task's environment.
            progress: For an agent that was trained to see it, the steps that rule 1 has rewarded.
            greedy: Take the likeliest action.
        """
        return self._act(observation, progress, None if greedy else self._rng)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, None]:
        """`act` as Stable-Baselines3 has it: a batch of observations gets a batch of actions.

        Args:
            observation: One from the task's environment, or a batch of them.
            state: Not read, since the policy has no memory.
            episode_start: Not read either.
            deterministic: Take the likeliest action.
        """
        first = self.network.layout.parts[0]
        with self._reading(f"{_ONE} or {_BATCH}"):
            is_batch = first.taken_from(observation).ndim > len(first.shape)
        if is_batch:
            rng = None if deterministic else self._rng
            return self._actions(observation, None, rng, _BATCH), None
        return self.act(observation, greedy=deterministic), None

    def play(
        self,
        seed: int = 0,
        *,
        frames: bool = False,
        task: Task | None = None,
        greedy: bool = False,
        most_frames: int | None = None,
    ) -> Played:
        """Play one episode of the run's task. A room is played on the emulator, with no cache.

        Args:
            seed: The random seed of the episode and of the sampled actions.
            frames: Also keep what the environment renders at each step.
            task: One that is already loaded, in place of the run's own.
            greedy: Take the likeliest actions.
            most_frames: Keep at most about this many frames, evenly spaced.
        """
        if task is None:
            self.warn_of_changes(task := load_task(self.settings))
        # The environment draws from `default_rng(seed)`, and its draws must not be the agent's.
        rng = np.random.default_rng(seed).spawn(1)[0]
        progress = Progress(task.environment.matcher(1) if self.sees_progress else None, 1)

        def policy(observation: Any) -> Any:
            return self._act(observation, int(progress.current[0]), None if greedy else rng)

        played = play(task, seed, policy, frames=frames, progress=progress, most_frames=most_frames)
        # Some environments give their key only on a win.
        if played.success is None and self._has_won:
            played.success = False
        return played

    def warn_of_changes(self, task: Task) -> list[str]:
        """Say how the run's own task has been edited since training, and return those words.

        Args:
            task: The task as it is now loaded. One of another name is not compared.
        """
        if task.settings.task != self.settings.task:
            return []
        config, changes = self.folder.config(), []
        if config.fields["data"].get("task") not in (None, task.environment.fingerprint):
            changes.append(f"the task {self.settings.task} has been edited since")
        modules = task.environment.sources() | unimported_sources(self.settings.success)
        if modules and config.fields["modules"] is None:  # Its one digest covers the reward too.
            modules |= unimported_sources(self.settings.reward)
        if edits := self.folder.edits(modules):
            changes.append(edits)
        if changes:
            warn(f"{self.folder.path}: this is not the task of its training: {'; '.join(changes)}")
        return changes

    @cached_property
    def _has_won(self) -> bool:
        file = self.folder.metrics_file
        is_written = file.is_file() and file.stat().st_size > 0
        return is_written and bool(self.folder.metrics()[-1]["wins"])

    def save_description(self) -> None:
        """Store all but the settings and the weights, which have files of their own."""
        network = self.network
        self.folder.write_description({"layout": asdict(network.layout), "heads": network.heads})

    def _act(self, observation: Any, progress: int | None, rng: np.random.Generator | None) -> Any:
        action = self._actions(observation, progress, rng, _ONE)[0, ...]
        return int(action) if self.network.layout.choices else action

    def _actions(
        self, observations: Any, progress: int | None, rng: np.random.Generator | None, what: str
    ) -> NDArray[Any]:
        layout = self.network.layout
        require(
            not layout.progress or (progress is not None and 0 <= progress < layout.progress),
            f"this agent sees its progress: give `progress`, from 0 to {layout.progress - 1}",
        )
        with self._reading(what):
            for part in layout.parts:
                _check_shape(part, part.taken_from(observations).shape, what == _BATCH)
            inputs = layout.encode(observations, np.array([progress or 0]))
            if len({len(array) for array in inputs.values()}) > 1:
                raise ValueError("its parts differ in length")
        return layout.for_env(self.network.choose(self.network.look(inputs), rng))

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"not {what} of {self.settings.task} ({error})") from None


def _check_shape(part: Part, shape: tuple[int, ...], is_batch: bool) -> None:
    """Axes of length 1 do no harm. Any other difference would scramble the numbers."""
    found, wanted = ([n for n in each if n != 1] for each in (shape[is_batch:], part.shape))
    if found != wanted:
        where = "".join(f"[{key!r}]" for key in part.path)
        expected = str(("N", *part.shape) if is_batch else part.shape).replace("'", "")
        raise ValueError(f"observation{where} has the shape {shape}; expected {expected}")


def load_policy(path: str | PathLike[str], device: str | None = "cpu") -> TrainedPolicy:
    """Open a run. Only its folder is read, wherever that now is."""
    folder, chosen_device = RunFolder(path), pick_device(device)
    settings = folder.settings(JOB, RunSettings)
    checkpoint = load_checkpoint(folder.checkpoint_file, only=["model"])
    description = folder.description()
    layout = Layout.from_json(description["layout"])
    with own_randomness(chosen_device):
        network = ActorCritic(layout, description["heads"], settings.normalise, settings.hidden)
    network.load_state_dict(checkpoint.groups["model"])
    if not folder.is_finished:
        warn(f"{folder.path}: not finished; repeat the training command to resume it")
    return TrainedPolicy(folder, settings, network.to(chosen_device).eval())
