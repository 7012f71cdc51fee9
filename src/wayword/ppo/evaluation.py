"""Score a trained shaping agent on episodes that training never saw, beside a random policy."""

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
_ROWS = FileKind(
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
    """Play fresh episodes with a shaping run's agent, and the same ones with random actions.

    The shaping reward plays no part, and is not even imported.

    Args:
        run: The folder of the run.
        task: Another task with the same spaces, as a name or an object.
        env_args: Keyword arguments for the environment. On the run's own task, they are merged
            into the arguments that it was trained with.
        success: What counts as a win, in place of the run's own test.
        max_steps: The time limit of an episode of a Gymnasium task, in place of the run's own.
        episodes: The number of episodes for each of the two policies.
        greedy: Take the likeliest actions, in place of sampling them as in training.
        seed: The seed of the first episode. The others count up from it.
        per_episode: A CSV file to write, with a row for each episode of each policy.
        force: Replace `per_episode` even if it is another kind of file, or has other episodes.

    Returns:
        The scores of `policy` and of `random`. Each has `episodes`, `win_rate` (a fraction) with
        Wilson's `win_rate_interval`, `return` (the environment's own, undiscounted) with Student's
        `return_interval` (`None` if too few returns differ), and `length`. Wins are `None` where
        the task has none. If the run's own task has been edited since training, `changed` says how.
    """
    arguments = None if env_args is None else dict(env_args)
    settings = PlaySettings(
        task=task,
        env_args=arguments,
        success=success,
        max_steps=max_steps,
        episodes=episodes,
        greedy=greedy,
        seed=seed,
    )
    policy = load_policy(run)
    seeds = _fresh_seeds(policy.settings, seed, episodes)
    if per_episode:
        check_output(per_episode, _ROWS, policy.folder.inputs(), force)
        require_no_lost_rows(per_episode, "seed", [*map(str, seeds)], force)
    loaded = _task(policy.settings, settings)
    with closing(loaded.environment):
        changed = policy.warn_of_changes(loaded)
        refusal = f"{policy.folder.path}: cannot act in {loaded.settings.task}"
        network = policy.network
        network.preprocessor = network.preprocessor.adapted(loaded, policy.sees_progress, refusal)
        played: dict[str, list[Played]] = {"policy": [], "random": []}
        with progress("evaluating", 2 * episodes) as report:
            for done, (name, episode) in enumerate(_play(policy, loaded, seeds, greedy), start=1):
                played[name].append(episode)
                report(done, "episodes")
    # Some environments give their key only on a win.
    has_wins = any(p.success is not None for some in played.values() for p in some)
    require(
        has_wins or not settings.success,
        f"the success key {settings.success!r} never appeared in info; if it comes only with a "
        "rare win, give a function that reads it",
    )
    if per_episode:
        _write_rows(Path(per_episode), played, has_wins)
    scores = {name: _scores(some, has_wins) for name, some in played.items()}
    return {**scores, "changed": changed} if changed else scores


def _task(trained: RunSettings, asked: PlaySettings) -> Task:
    is_other = asked.task is not None and name_of(asked.task) != trained.task
    arguments = {**({} if is_other else trained.env_args or {}), **(asked.env_args or {})}
    named = replace(
        trained,
        task=asked.task or trained.task,
        env_args=arguments,
        success=asked.success or trained.success,
        max_steps=asked.max_steps or trained.max_steps,
    )
    task = load_task(named)
    make_success(named, 1)
    return task


def _play(
    policy: TrainedPolicy, task: Task, seeds: range, greedy: bool
) -> Iterator[tuple[str, Played]]:
    """Yield each episode of the agent and of the random control, with its policy's name."""
    _, space, size = task.environment.spaces
    actions = batch_space(space, size) if size else deepcopy(space)

    def control(seed: int) -> Callable[[Any], Any]:
        # The environment's own seed would correlate the random actions with its randomness.
        actions.seed(int(np.random.default_rng(seed).integers(2**63)))
        return lambda _: actions.sample()

    if size:
        first, count = seeds[0], len(seeds)
        for name, episodes in (
            ("policy", policy.play_batch(task, first, count, greedy)),
            ("random", play_batch(task, first, control(first), count, {})),
        ):
            # A batch is seeded once, so the other seeds only number its episodes.
            for episode, seed in zip(episodes, seeds, strict=True):
                yield name, replace(episode, seed=seed)
        return
    for seed in seeds:
        yield "policy", policy.play(seed, task=task, greedy=greedy)
        yield "random", play(task, seed, control(seed))


def _fresh_seeds(trained: RunSettings, first: int, count: int) -> range:
    """Return `count` seeds from `first` on, or later seeds if training may have used these."""
    start = first_training_seed(trained.seed)
    end = start + trained.total_steps + trained.envs
    first = end if first < end and first + count > start else first
    return range(first, first + count)


def _scores(played: Sequence[Played], has_wins: bool) -> dict[str, Any]:
    returns, wins = np.array([p.reward for p in played]), sum(bool(p.success) for p in played)
    require(np.isfinite(returns).all(), "the environment's reward was NaN or infinite")
    interval = episode_interval(returns)
    return {
        "episodes": len(played),
        "win_rate": wins / len(played) if has_wins else None,
        "win_rate_interval": list(wilson_interval(wins, len(played))) if has_wins else None,
        "return": float(returns.mean()),
        "return_interval": interval and list(interval),
        "length": float(np.mean([len(p.actions) for p in played])),
    }


def _write_rows(path: Path, played: Mapping[str, Sequence[Played]], has_wins: bool) -> None:
    with writing_text(path) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(_COLUMNS)
        for name, some in played.items():
            for p in some:
                won = int(bool(p.success)) if has_wins else None
                table.writerow([name, p.seed, won, p.reward, len(p.actions)])
