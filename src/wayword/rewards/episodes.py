"""Roll out episodes of a task with a policy, to evaluate the policy or to record its frames."""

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
from wayword.envs.transitions import Infos, Transitions, copy_data
from wayword.rewards.build import make_success
from wayword.rewards.stepping import open_batch
from wayword.rewards.task import Task, reporting_env_errors


@dataclass
class Played:
    """The record of one episode.

    Attributes:
        seed: The seed that the episode was reset with.
        actions: The executed actions. With sticky actions, they can differ from the policy's.
        reward: The undiscounted sum of the environment's rewards, without shaping.
        success: The result of the task's success test, or `None` if the success key never appeared
            in `info`.
        frames: The rendered frames from the reset onwards, if they were requested.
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
    """Run one episode, until it ends or the policy returns `None`.

    Args:
        task: The task. Its cache of emulator transitions is not used.
        frames: Whether to record rendered frames.
        sticky: Whether Montezuma's Revenge has sticky actions.
        progress: A tracker of progress through the instruction, which is given every step.
        most_frames: To bound memory, keep about this many evenly spaced frames, plus the last one.
        statistics: Running statistics to load into the environment's normalisation wrappers.
    """
    stride = 1
    played, success = Played(seed), make_success(task.settings, 1)
    all_rows = np.ones(1, dtype=bool)
    environment = task.with_options(cache_megabytes=0).environment
    with (
        seeded_globals(seed),
        closing(make_seeded(environment, frames=frames, sticky=sticky)) as env,
        reporting_env_errors(task, "play"),
    ):
        restore_statistics(wrappers_of(env), statistics or {})
        obs, info = env.reset(seed=seed)
        success.begin(all_rows, Infos([info], 1))
        if progress:
            progress.begin(all_rows, Infos([info], 1))
        if frames:
            played.frames.append(copy_data(env.render()))
        while (action := policy(obs)) is not None:
            step = env.step(action)
            transitions = Transitions.single(obs, action, step, None)
            obs, _, terminated, truncated, info = step
            played.actions.append(info["action"] if environment.has_sticky_actions else action)
            played.reward += float(transitions.reward[0])
            succeeded = bool(success(transitions)[0])
            played.success = succeeded if success.is_measured else None
            if frames and (terminated or truncated or len(played.actions) % stride == 0):
                if most_frames and len(played.frames) >= most_frames:
                    played.frames, stride = played.frames[::2], 2 * stride
                played.frames.append(copy_data(env.render()))
            if progress:
                progress(transitions)
            if terminated or truncated:
                break
    return played


def play_batch(
    task: Task, seed: int, policy: Callable[[Any], Any], episodes: int, statistics: Arrays
) -> Iterator[Played]:
    """Run episodes in a vector environment that the user supplied, and yield each as it ends.

    Each environment runs a fixed share of the episodes, since taking the first episodes to end
    would favour short ones. `seed` is for the first reset only. `statistics` holds the state of the
    normalisation wrappers, from `Batch.saved`.
    """
    num_envs = task.environment.spaces.batch_size or 1
    remaining = (episodes + np.arange(num_envs)[::-1]) // num_envs
    success = make_success(task.settings, num_envs)
    played = [Played(seed) for _ in range(num_envs)]
    with seeded_globals(seed):
        batch = open_batch(task, num_envs, needs_frames=False)
        batch.restore(statistics)
        starting = np.ones(num_envs, dtype=bool)
        while remaining.any():
            if starting.any():
                success.begin(starting, batch.begin(starting, np.array([seed])))
            transitions, _ = batch.step(actions := policy(batch.observations))
            succeeded = success(transitions)
            ended = transitions.terminated | transitions.truncated
            starting = batch.starting
            for row in np.flatnonzero((remaining > 0) & ~batch.resetting):
                played[row].actions.append(actions[row])
                played[row].reward += float(transitions.reward[row])
                if ended[row]:
                    played[row].success = bool(succeeded[row]) if success.is_measured else None
                    yield played[row]
                    played[row], remaining[row] = Played(seed), remaining[row] - 1
