"""Train PPO with a shaping reward, save the run in a folder, and resume it if it was stopped."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from wayword.common.errors import InputError, require
from wayword.common.objects import PYTHON
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.loggers import Callback
from wayword.common.runs.progress import note
from wayword.common.runs.settings import to_json
from wayword.common.torch import checkpoint as store
from wayword.common.torch.hardware import pick_device
from wayword.common.torch.loop import Loop
from wayword.envs.protocol import CACHE_MEGABYTES
from wayword.ppo.learner import Learner, isolated
from wayword.ppo.network import ActorCritic
from wayword.ppo.pictures import save_pictures, save_win
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.records import Row, without_wins
from wayword.ppo.settings import JOB, RunSettings, ShapeSettings, environment_of
from wayword.ppo.trained_policy import TrainedPolicy, load_policy
from wayword.rewards.build import matcher_folder
from wayword.rewards.task import Task

_MAX_METRIC_ROWS = 1000
"""A longer run logs only every n-th update, so that its metrics and checkpoint stay small."""

# Some environments put their success key in `info` only on a *win*, a successful episode. So a
# run waits for this many episodes and steps before it treats a missing key as an error.
_EPISODES_WITHOUT_KEY, _STEPS_WITHOUT_KEY = 100, 20_000


def train(
    settings: ShapeSettings,
    out: str | PathLike[str],
    *,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    cache_megabytes: float = CACHE_MEGABYTES,
    bfloat16: bool = True,
    tensorboard: bool = False,
    callback: Callback | None = None,
    pictures: bool = True,
) -> dict[str, Any]:
    """Train an agent into the folder `out`, and return the run's summary.

    The same call resumes a stopped run. The keyword-only arguments are not saved in the run's
    config. On a CPU, none of them changes the trained weights except `threads` and `bfloat16`.

    Args:
        settings: What to train.
        out: The run folder.
        device: The torch device. The default is CUDA when there is one.
        threads: The number of torch's threads on the CPU. The default is 1.
        checkpoint_seconds: The time between checkpoints. The default is 10.
        cache_megabytes: The memory limit of each cache in a Montezuma's Revenge room. A limit of 0
            switches the caches off.
        bfloat16: Encode images in bfloat16 if the CPU supports it natively.
        tensorboard: Also write the metrics for TensorBoard.
        callback: A function that gets each row of the metrics, for another logger.
        pictures: Draw the curves, the heatmap and the trained agent at the end.
    """
    folder = RunFolder(out)
    loop = Loop(folder, checkpoint_seconds, tensorboard, callback)
    chosen_device = pick_device(device)
    requested, settings = settings, folder.with_stored_defaults(JOB, settings)
    if Path(settings.task).is_file():
        settings = replace(settings, task=str(Path(settings.task).resolve()))
    with ExitStack() as stack:
        environment = stack.enter_context(closing(environment_of(settings, cache_megabytes)))
        resumed = folder if folder.began_from(settings.init) else None
        run_settings = settings.completed(resumed, environment)
        unused = settings.unused(vars(settings))
        folder.refuse_unused(JOB, requested, run_settings, unused)
        run_settings, inputs, paths = _resolve_inputs(run_settings, folder)
        task = Task(run_settings, environment)
        inputs = {"task": environment.fingerprint} | inputs
        may_differ_on_resume = ["task", *paths, *unused]
        claim = folder.claim(
            JOB, to_json(run_settings), inputs, may_differ_on_resume, "steps", task.sources()
        )
        steps = run_settings.steps
        if folder.is_finished_with_weights and not folder.is_shorter_than("steps", steps):
            with claim:
                return folder.report_already_finished()

        # A resumed run claims its folder now, and reuses its stored preprocessor. A new run builds
        # its learner first, so that nothing is written if the task turns out to be invalid.
        stored_preprocessor = None
        if folder.has_begun and folder.checkpoint_file.exists():
            stack.enter_context(claim)
            stored_preprocessor = Preprocessor.from_json(folder.description()["preprocessor"])
        threads = 1 if threads is None else threads
        stack.enter_context(isolated(run_settings.seed, chosen_device, threads))
        build = partial(Learner, settings=run_settings, device=chosen_device, bfloat16=bfloat16)
        init = run_settings.init
        parent = partial(_load_network, init, inputs["init"]) if init else None
        run = stack.enter_context(closing(_Run(task, folder, build, parent, stored_preprocessor)))
        if stored_preprocessor is None:
            stack.enter_context(claim)
        loop.resume(run)
        policy = TrainedPolicy(run.learner.network, run_settings, folder)
        policy.save_description()
        title = f"{Path(run_settings.task).name} {Path(run_settings.reward).name}"
        loop.run(run, title.replace(f"{PYTHON}:", ""), run_settings.total_steps)
        summary, learner = run.summary(loop.seconds), run.learner
        if learner.collector.last_win:
            summary["win_replays"] = save_win(task, folder.path, *learner.collector.last_win)
        if pictures:
            policy = TrainedPolicy(learner.network, run_settings, folder)
            save_pictures(task, policy, run.metrics(), learner.records.arrays["visits"])
        folder.finish(summary)
    return folder.summary()


def _resolve_inputs(
    settings: RunSettings, folder: RunFolder
) -> tuple[RunSettings, dict[str, str], dict[str, Any]]:
    """Return the settings with absolute paths, each input's fingerprint, and the paths by name."""
    inputs = settings.model_inputs()
    paths: dict[str, Any] = {"demos": settings.demos.resolve()} if settings.demos else {}
    if matcher := matcher_folder(settings.reward):
        paths["reward"] = str(matcher.path.resolve())
        inputs["matcher"] = matcher.summary()["weights_sha256"]
    if init := settings.init:
        require(
            init.resolve() != folder.path.resolve(),
            f"{folder.path}: is the run that --init names; choose another --out, or leave --init "
            "out and raise --steps to train it for longer",
        )
        paths["init"] = init.resolve()
        has_weights = folder.began_from(init)
        inputs["init"] = folder.parent_digest(init) if has_weights else _digest(_load_network(init))
    return replace(settings, **paths), inputs, paths


def _load_network(run: Path, digest: str | None = None) -> ActorCritic:
    """Load the network of the run that `init` names, and check its weights against `digest`."""
    network = load_policy(run).network
    require(
        digest in (None, _digest(network)),
        f"{run}: no longer has the weights that this run began from; choose another --out to "
        "start from its present ones",
    )
    return network


def _digest(network: ActorCritic) -> str:
    return store.digest(network.state_dict())


class _Run:
    """Adapts a `Learner` to the training loop. Building it checks the task, and writes nothing.

    Args:
        build: A function that makes the learner, from the task and a `preprocessor` or a `parent`.
        parent: A function that loads the network that the run starts from.
        stored_preprocessor: The preprocessor of a run that is being resumed. If it is given, the
            run's weights come from its checkpoint, so `parent` is not called.
    """

    unit = "step"

    def __init__(
        self,
        task: Task,
        folder: RunFolder,
        build: Callable[..., Learner],
        parent: Callable[[], ActorCritic] | None,
        stored_preprocessor: Preprocessor | None,
    ) -> None:
        self._task, self._folder, self._build, self._parent = task, folder, build, parent
        parent_network = parent() if parent and not stored_preprocessor else None
        self.learner = build(task, preprocessor=stored_preprocessor, parent=parent_network)
        self._cache = getattr(self.learner.collector.batch.envs, "cache", None)
        self._has_started_over = self._had_success_key = False
        self._apparent_wins = 0

    @property
    def done(self) -> int:
        return self.learner.records.steps

    @property
    def reports_success(self) -> bool:
        """Whether the environment has reported success or failure at any step so far."""
        return self._had_success_key or self.learner.collector.success.is_measured

    def metrics(self) -> list[Row]:
        rows = self.learner.records.rows
        return rows if self.reports_success else list(map(without_wins, rows))

    def close(self) -> None:
        self.learner.close()

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        return self.learner.parts()

    def save_rest(self) -> store.Checkpoint:
        rest = self.learner.save_rest()
        return replace(rest, state=rest.state | {"has_wins": self.reports_success})

    def load_rest(self, saved: store.Checkpoint) -> None:
        self.learner.load_rest(saved)
        self._had_success_key = saved.state.get("has_wins", self.learner.records.wins > 0)

    def advance(self) -> tuple[str, Row]:
        row = self._update()
        if self._cache is not None and self._cache.is_dropped and not self._has_started_over:
            self._start_over()
            row = self._update()
        shown = row if self.reports_success else without_wins(row)
        if not row["episodes"]:
            return "no episode has ended", shown
        if self.reports_success:
            return f"{row['win_rate']:.0%} wins", shown
        return f"reward {row['environment_reward']:.3g}", shown

    def summary(self, seconds: float) -> dict[str, Any]:
        self._require_success_key()
        network, measures = self.learner.network, self.learner.records.summary()
        summary = {
            "weights_sha256": _digest(network),
            "seconds": seconds,
            "steps_per_second": self.done / seconds,
            **(measures if self.reports_success else without_wins(measures)),
            "parameters": sum(weight.numel() for weight in network.parameters()),
            "device": str(network.device),
            "bfloat16": network.uses_bfloat16,
            "threads": torch.get_num_threads(),
        }
        if (cache := self._cache) is not None:
            summary["cache"] = {
                "hit_rate": 1 - cache.misses / max(cache.steps, 1),
                "checked_steps": cache.checked,
                "dropped": cache.is_dropped,
            }
        return summary

    def _update(self) -> Row:
        settings, records = self.learner.settings, self.learner.records
        total = settings.total_steps
        try:
            rollout, row = self.learner.update(total - self.done, settings.rate_at(self.done))
        except FloatingPointError:
            raise InputError(
                f"{self._folder.path}: the loss is not finite after step {self.done}; any "
                "checkpoint is intact; look for NaN or huge numbers in the observations and "
                "rewards, or try a lower --learning-rate with another --out"
            ) from None
        # Count the terminal steps whose reward exceeds every non-terminal reward. These are
        # probably wins, so the success key should have appeared on them.
        best_nonterminal_reward = np.max(rollout.env_reward, initial=0, where=~rollout.terminated)
        is_apparent_win = rollout.terminated & (rollout.env_reward > best_nonterminal_reward)
        self._apparent_wins += int(is_apparent_win.sum())
        if self._is_success_key_overdue():
            self._require_success_key()
        every = 1 + total // (settings.envs * settings.rollout * _MAX_METRIC_ROWS)
        if records.updates % every == 0 or self.done == total:
            records.rows.append(row)
        return row

    def _require_success_key(self) -> None:
        """Raise an `InputError` if `info` has never had the `--success` key."""
        if self._task.settings.success and not self.reports_success:
            never = self.learner.collector.success.never_measured()
            message = f"after {self.learner.records.episodes:,} episodes, {never}; "
            message += "if the key comes only with a rare win, give a function that reads it"
            if self._folder.checkpoint_file.exists():
                message += ". Give the corrected command another --out"
            raise InputError(message)

    def _is_success_key_overdue(self) -> bool:
        """Return whether the success key is missing from `info`, and should have appeared by now.

        A built-in environment must report the key at once. A third-party one gets more time, unless
        the key looks misspelt or many episodes have already ended in an apparent win.
        """
        episodes = self.learner.records.episodes
        return not self.reports_success and (
            not self._task.environment.is_foreign
            or (episodes > 0 and self.learner.collector.success.is_misspelt)
            or self._apparent_wins >= _EPISODES_WITHOUT_KEY
            or (episodes >= _EPISODES_WITHOUT_KEY and self.done >= _STEPS_WITHOUT_KEY)
        )

    def _start_over(self) -> None:
        """Train again from step 0 on the emulator, because the cache gave a wrong transition."""
        note(f"{self._folder.path}: starting again from step 0, with no cache")
        parent_network = self._parent() if self._parent else None
        self._folder.checkpoint_file.unlink(missing_ok=True)
        self.close()
        uncached_task = self._task.with_options(cache_megabytes=0)
        self.learner = self._build(uncached_task, parent=parent_network)
        self._has_started_over = True
