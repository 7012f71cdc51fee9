"""Load a trained PPO agent from its run folder, and play episodes with it."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import count
from os import PathLike
from typing import Any

import numpy as np

from wayword.common.arrays import Arrays
from wayword.common.errors import require, warn
from wayword.common.plugins import unimported_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.torch.checkpoint import as_arrays, load_checkpoint
from wayword.common.torch.hardware import forked_rng, pick_device
from wayword.envs.progress import Progress
from wayword.ppo.network import ActorCritic
from wayword.ppo.policy import Policy
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.settings import JOB, RunSettings
from wayword.rewards.episodes import Played, play, play_batch
from wayword.rewards.task import Task, load_task


@dataclass(frozen=True, eq=False)
class TrainedPolicy(Policy):
    """A trained policy. It samples its actions, as in training, unless asked not to."""

    folder: RunFolder

    def play(
        self,
        seed: int = 0,
        *,
        frames: bool = False,
        task: Task | None = None,
        greedy: bool = False,
        most_frames: int | None = None,
        most_steps: float = math.inf,
    ) -> Played:
        """Play one episode of the run's task. Montezuma's Revenge is played with no cache.

        Args:
            seed: The random seed of the episode and of the sampled actions.
            frames: Also keep what the environment renders at each step.
            task: A task that is already loaded, in place of the task from training.
            greedy: Take the likeliest actions.
            most_frames: Keep at most about this many frames, evenly spaced.
            most_steps: Leave the episode unfinished after this many steps.
        """
        if task is None:
            task = load_task(self.settings)
            self.warn_of_changes(task)
            with closing(task.environment):
                return self.play(
                    seed,
                    frames=frames,
                    task=task,
                    greedy=greedy,
                    most_frames=most_frames,
                    most_steps=most_steps,
                )
        if task.environment.spaces.batch_size:
            require(not frames, f"{task.settings.task}: is a batch, whose episodes are not drawn")
            (played,) = self.play_batch(task, seed, 1, greedy)
            return played
        # The environment uses `default_rng(seed)`, so spawn an independent generator for the agent.
        rng = np.random.default_rng(seed).spawn(1)[0]
        progress = Progress(task.environment.matcher(1) if self.sees_progress else None, 1)
        steps = count()

        def policy(observation: Any) -> Any:
            if next(steps) >= most_steps:
                return None
            return self._act(observation, int(progress.current[0]), None if greedy else rng)

        played = play(
            task,
            seed,
            policy,
            frames=frames,
            progress=progress,
            most_frames=most_frames,
            statistics=self._statistics,
        )
        # Some environments put their success key in `info` only in a successful episode.
        if played.success is None and self._succeeded_in_training:
            played.success = False
        return played

    def play_batch(self, task: Task, seed: int, episodes: int, greedy: bool) -> Iterator[Played]:
        """Play episodes in a vector environment, with the normalisation statistics from training.

        Args:
            task: A task that is a vector environment.
            seed: The random seed of the environment's reset and of the sampled actions.
            episodes: The number of episodes to play.
            greedy: Take the likeliest actions.
        """
        rng = None if greedy else np.random.default_rng(seed).spawn(1)[0]
        policy = partial(self._actions, progress=None, rng=rng, is_batch=True)
        return play_batch(task, seed, policy, episodes, self._statistics)

    @cached_property
    def _statistics(self) -> Arrays:
        """The checkpoint's `episodes` arrays. They include the normalisers' running statistics."""
        saved = load_checkpoint(self.folder.checkpoint_file, only=["episodes"])
        return as_arrays(saved.groups["episodes"])

    def warn_of_changes(self, task: Task) -> list[str]:
        """Warn if the run's task has been edited since training, and return the changes.

        Args:
            task: The task as it is now loaded. A task with another name is not compared.
        """
        if task.settings.task != self.settings.task:
            return []
        config, changes = self.folder.config(), []
        if config.fields["data"].get("task") not in (None, task.environment.fingerprint):
            changes.append(f"the task {self.settings.task} has been edited since")
        modules = task.environment.sources() | unimported_sources(self.settings.success)
        # An older config has only one digest of all sources, which includes the reward's source.
        if modules and config.fields["modules"] is None:
            modules |= unimported_sources(self.settings.reward)
        if edits := self.folder.edits(modules):
            changes.append(edits)
        if changes:
            warn(f"{self.folder.path}: this is not the task of its training: {'; '.join(changes)}")
        return changes

    @cached_property
    def _succeeded_in_training(self) -> bool:
        file = self.folder.metrics_file
        is_written = file.is_file() and file.stat().st_size > 0
        return is_written and bool(self.folder.metrics()[-1]["wins"])

    def save_description(self) -> None:
        """Save what is needed to rebuild the network: its preprocessor and its number of heads."""
        network = self.network
        self.folder.write_description(
            {"preprocessor": asdict(network.preprocessor), "heads": network.heads}
        )


def load_policy(path: str | PathLike[str], device: str | None = "cpu") -> TrainedPolicy:
    """Load a PPO run's policy. Only the run's folder is read, so the folder may be moved."""
    folder, chosen_device = RunFolder(path), pick_device(device)
    settings = folder.settings(JOB, RunSettings)
    checkpoint = load_checkpoint(folder.checkpoint_file, only=["model"])
    description = folder.description()
    preprocessor = Preprocessor.from_json(description["preprocessor"])
    with forked_rng(chosen_device):
        network = ActorCritic(
            preprocessor, description["heads"], settings.normalise, settings.hidden, settings.critic
        )
    network.load_state_dict(checkpoint.groups["model"])
    if not folder.is_finished:
        warn(f"{folder.path}: not finished; repeat the training command to resume it")
    return TrainedPolicy(network.to(chosen_device).eval(), settings, folder)
