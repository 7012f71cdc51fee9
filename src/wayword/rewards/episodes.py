"""Play single episodes of a task, to look at them or to check them."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wayword.common.arrays import Arrays
from wayword.envs.foreign import seeded_globals
from wayword.envs.gym_families import make_seeded
from wayword.envs.normalisers import restore_statistics, wrappers_of
from wayword.envs.progress import Progress
from wayword.envs.transitions import Infos, Transitions, kept
from wayword.rewards.build import make_success
from wayword.rewards.stepping import open_batch
from wayword.rewards.task import Task, blamed


@dataclass
class Played:
    """One episode.

    Attributes:
        seed: Of its reset.
        actions: As executed, which in a room is after sticky actions.
        reward: The sum of the environment's own.
        success: By the task's test, or `None` if the environment gave no word of it.
        frames: From the reset on, if they were asked for.
    """

    seed: int
    actions: list[Any] = field(default_factory=list)
    reward: float = 0.0
    success: bool | None = None
    frames: list[Any] = field(default_factory=list)


def play(
    task: Task,
    seed: int,
    policy: Callable[[Any], Any],
    *,
    frames: bool = False,
    sticky: bool = True,
    progress: Progress | None = None,
    most_frames: int | None = None,
    statistics: Arrays | None = None,
) -> Played:
    """Follow a policy until the episode ends or it returns `None`. A room uses no cache.

    With `most_frames`, a longer episode keeps evenly spaced frames and its last, so that its
    length does not decide the memory that it takes. `statistics` are those that the environment's
    normalisers had in training.
    """
    stride = 1
    played, success, everyone = Played(seed), make_success(task.settings, 1), np.ones(1, dtype=bool)
    environment = task.with_options(cache_megabytes=0).environment
    with (
        seeded_globals(seed),
        closing(make_seeded(environment, frames=frames, sticky=sticky)) as env,
        blamed(task, "play"),
    ):
        restore_statistics(wrappers_of(env), statistics or {})
        seen, info = env.reset(seed=seed)
        success.begin(everyone, Infos([info], 1))
        if progress:
            progress.begin(everyone, Infos([info], 1))
        played.frames += [kept(env.render())] if frames else []
        while (action := policy(seen)) is not None:
            done = Transitions.single(seen, action, step := env.step(action), None)
            seen, _, terminated, truncated, info = step
            played.actions.append(info["action"] if environment.has_sticky_actions else action)
            played.reward += float(done.reward[0])
            has_won = bool(success(done)[0])
            played.success = has_won if success.is_measured else None
            if frames and (terminated or truncated or len(played.actions) % stride == 0):
                if most_frames and len(played.frames) >= most_frames:
                    played.frames, stride = played.frames[::2], 2 * stride
                played.frames.append(kept(env.render()))
            if progress:
                progress(done)
            if terminated or truncated:
                break
    return played


def play_batch(
    task: Task, seed: int, policy: Callable[[Any], Any], episodes: int, statistics: Arrays
) -> Iterator[Played]:
    """Play some episodes of a task that is a user's batch, and yield each as it ends.

    Each environment plays a fixed share of them. Taking the first to end would favour short ones.

    Args:
        task: The batch.
        seed: Of its one reset.
        policy: From a batch of observations to a batch of actions.
        episodes: How many to play in all.
        statistics: What its normalisers had learned in training, as `Batch.saved` gave it.
    """
    size = task.environment.spaces.batch_size or 1
    left = (episodes + np.arange(size)[::-1]) // size
    success, played = make_success(task.settings, size), [Played(seed) for _ in range(size)]
    with seeded_globals(seed):
        batch = open_batch(task, size, needs_frames=False)
        batch.restore(statistics)
        rows = np.ones(size, dtype=bool)
        while left.any():
            if rows.any():
                success.begin(rows, batch.begin(rows, np.array([seed])))
            done, _ = batch.step(actions := policy(batch.observations))
            has_won, ended, rows = success(done), done.terminated | done.truncated, batch.starting
            for row in np.flatnonzero((left > 0) & ~batch.resetting):
                played[row].actions.append(actions[row])
                played[row].reward += float(done.reward[row])
                if ended[row]:
                    played[row].success = bool(has_won[row]) if success.is_measured else None
                    yield played[row]
                    played[row], left[row] = Played(seed), left[row] - 1
