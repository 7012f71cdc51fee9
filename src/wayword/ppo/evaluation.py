"""Evaluate a trained PPO agent on unseen episodes, with a random policy as the baseline."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from wayword.common.errors import require
from wayword.common.objects import name_of
from wayword.common.runs.progress import progress
from wayword.common.runs.settings import known_keywords
from wayword.common.statistics import episode_interval, wilson_interval
from wayword.common.storage.atomic import writing_text
from wayword.common.storage.outputs import FileKind, check_output, require_no_lost_rows
from wayword.ppo.collector import first_training_seed
from wayword.ppo.settings import PlaySettings, RunSettings
from wayword.ppo.trained_policy import TrainedPolicy, load_policy
from wayword.rewards.build import make_success
from wayword.rewards.episodes import Played, play, play_batch
from wayword.rewards.task import Task, load_task

_COLUMNS = "policy", "seed", "win", "return", "length"
_EPISODE_TABLE = FileKind(
    "a table of a shaping run's episodes", (".csv",), rb"\A" + ",".join(_COLUMNS).encode()
)


@known_keywords
def evaluate_shaping(
    run: str | PathLike[str],
    *,
    task: Any = None,
    env_args: Mapping[str, Any] | None = None,
    success: Any = None,
    max_steps: int | None = None,
    episodes: int = PlaySettings.episodes,
    greedy: bool = False,
    seed: int = 0,
    per_episode: str | PathLike[str] | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Evaluate a shaping run's agent, and a random policy, on the same held-out episodes.

    A shaping run is a PPO run on the task's reward plus a shaping reward. The evaluation does not
    use the shaping reward, or import its code.

    Args:
        run: The folder of the run.
        task: Another task with the same spaces, as a name or an object.
        env_args: Keyword arguments for the environment. On the run's own task, they are merged
            into the arguments that it was trained with.
        success: The test of success (a *win*). The default is the test used in training.
        max_steps: The time limit of a Gymnasium task. The default is the limit used in training.
        episodes: The number of episodes for each of the two policies.
        greedy: Take the likeliest actions, in place of sampling them as in training.
        seed: The seed of the first episode. The others count up from it.
        per_episode: A CSV file to write, with a row for each episode of each policy.
        force: Overwrite `per_episode` even if it is another kind of file, or has rows for seeds
            that this evaluation does not play.

    Returns:
        A dictionary with scores under `policy` and under `random`. Each of the two has:

        - `episodes`, and their mean `length`.
        - `win_rate`, a fraction, and `win_rate_interval`, its Wilson confidence interval. Both are
          `None` if the task does not report success.
        - `return`, the mean undiscounted return of the environment's own reward.
        - `return_interval`, its Student's t confidence interval. It is `None` if there are too few
          episodes, or if nearly all returns are equal.

        If the run's task has been edited since training, the key `changed` lists the edits.
    """
    settings = PlaySettings(
        task=task,
        env_args=None if env_args is None else dict(env_args),
        success=success,
        max_steps=max_steps,
        episodes=episodes,
        greedy=greedy,
        seed=seed,
    )
    policy = load_policy(run)
    seeds = _held_out_seeds(policy.settings, seed, episodes)
    if per_episode:
        check_output(per_episode, _EPISODE_TABLE, policy.folder.inputs(), force)
        require_no_lost_rows(per_episode, "seed", [*map(str, seeds)], force)
    loaded = _evaluation_task(policy.settings, settings)
    with closing(loaded.environment):
        changed = policy.warn_of_changes(loaded)
        error_prefix = f"{policy.folder.path}: cannot act in {loaded.settings.task}"
        network = policy.network
        network.preprocessor = network.preprocessor.adapted(
            loaded, policy.sees_progress, error_prefix
        )
        played: dict[str, list[Played]] = {"policy": [], "random": []}
        with progress("evaluating", 2 * episodes) as report:
            for done, (name, episode) in enumerate(_play(policy, loaded, seeds, greedy), start=1):
                played[name].append(episode)
                report(done, "episodes")
    # Some environments put their success key in `info` only on a win.
    has_wins = any(episode.success is not None for episode in played["policy"] + played["random"])
    require(
        has_wins or not settings.success,
        f"the success key {settings.success!r} never appeared in info; if it comes only with a "
        "rare win, give a function that reads it",
    )
    if per_episode:
        _write_rows(Path(per_episode), played, has_wins)
    scores = {name: _scores(policy_episodes, has_wins) for name, policy_episodes in played.items()}
    return {**scores, "changed": changed} if changed else scores


def _evaluation_task(trained: RunSettings, requested: PlaySettings) -> Task:
    is_other_task = requested.task is not None and name_of(requested.task) != trained.task
    inherited_args = None if is_other_task else trained.env_args
    merged = replace(
        trained,
        task=requested.task or trained.task,
        env_args={**(inherited_args or {}), **(requested.env_args or {})},
        success=requested.success or trained.success,
        max_steps=requested.max_steps or trained.max_steps,
    )
    task = load_task(merged)
    make_success(merged, 1)  # This call only validates the success test.
    return task


def _play(
    policy: TrainedPolicy, task: Task, seeds: range, greedy: bool
) -> Iterator[tuple[str, Played]]:
    """Yield each episode of the agent and of the random baseline, with its policy's name."""
    _, space, num_envs = task.environment.spaces
    actions = batch_space(space, num_envs) if num_envs else deepcopy(space)

    def random_policy(seed: int) -> Callable[[Any], Any]:
        # Reusing the environment's seed would correlate the actions with its randomness.
        actions.seed(int(np.random.default_rng(seed).integers(2**63)))
        return lambda _: actions.sample()

    if num_envs:
        first, count = seeds[0], len(seeds)
        for name, episodes in (
            ("policy", policy.play_batch(task, first, count, greedy)),
            ("random", play_batch(task, first, random_policy(first), count, {})),
        ):
            # A vector environment is seeded once, so the later seeds only label its episodes.
            for episode, seed in zip(episodes, seeds, strict=True):
                yield name, replace(episode, seed=seed)
        return
    for seed in seeds:
        yield "policy", policy.play(seed, task=task, greedy=greedy)
        yield "random", play(task, seed, random_policy(seed))


def _held_out_seeds(trained: RunSettings, first: int, count: int) -> range:
    """Return `count` seeds from `first`. If they overlap the training seeds, start after those."""
    start = first_training_seed(trained.seed)
    end = start + trained.total_steps + trained.envs
    first = end if first < end and first + count > start else first
    return range(first, first + count)


def _scores(played: Sequence[Played], has_wins: bool) -> dict[str, Any]:
    returns = np.array([episode.reward for episode in played])
    wins = sum(bool(episode.success) for episode in played)
    require(np.isfinite(returns).all(), "the environment's reward was NaN or infinite")
    interval = episode_interval(returns)
    return {
        "episodes": len(played),
        "win_rate": wins / len(played) if has_wins else None,
        "win_rate_interval": list(wilson_interval(wins, len(played))) if has_wins else None,
        "return": float(returns.mean()),
        "return_interval": interval and list(interval),
        "length": float(np.mean([len(episode.actions) for episode in played])),
    }


def _write_rows(path: Path, played: Mapping[str, Sequence[Played]], has_wins: bool) -> None:
    with writing_text(path) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(_COLUMNS)
        for name, policy_episodes in played.items():
            for episode in policy_episodes:
                won = int(bool(episode.success)) if has_wins else None
                table.writerow([name, episode.seed, won, episode.reward, len(episode.actions)])
