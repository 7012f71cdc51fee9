"""A shaping run from its settings to its summary, resuming wherever it was stopped."""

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
from wayword.common.torch.hardware import own_randomness, pick_device, seed_torch, torch_threads
from wayword.common.torch.loop import Loop
from wayword.envs.foreign import seeded_globals
from wayword.envs.protocol import CACHE_MEGABYTES
from wayword.ppo.collector import Collector
from wayword.ppo.layout import Layout
from wayword.ppo.network import ActorCritic
from wayword.ppo.pictures import save_pictures, save_win
from wayword.ppo.ppo import PPO
from wayword.ppo.records import Records, Row, without_wins
from wayword.ppo.settings import JOB, RunSettings, ShapeSettings
from wayword.ppo.trained_policy import TrainedPolicy, load_policy
from wayword.rewards.build import matcher_folder
from wayword.rewards.task import Task, load_task

_MOST_ROWS = 1000

# A key of `info` may come only with a win, so its absence takes a while to mean anything.
_EPISODES_WITHOUT_KEY, _STEPS_WITHOUT_KEY = 100, 20_000


def train(
    settings: ShapeSettings,
    out: str | PathLike[str],
    *,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    cache_megabytes: float = CACHE_MEGABYTES,
    tensorboard: bool = False,
    callback: Callback | None = None,
    pictures: bool = True,
) -> dict[str, Any]:
    """Train an agent into the folder `out`, and return the run's summary.

    The same call resumes a stopped run. None of the keywords is part of the run's config, and on a
    CPU only `threads` can change its weights.

    Args:
        settings: What to train.
        out: The run folder.
        device: The default is CUDA when there is one.
        threads: For torch on the CPU. The default is 1.
        checkpoint_seconds: Between checkpoints. The default is 10.
        cache_megabytes: The limit of a room's transition cache; 0 switches it off.
        tensorboard: Also write the series for TensorBoard.
        callback: Gets each row of the series, for another logger.
        pictures: Draw the curves, the heatmap and the trained agent at the end.
    """
    folder = RunFolder(out)
    loop = Loop(folder, checkpoint_seconds, tensorboard, callback)
    chosen_device = pick_device(device)
    given, settings = settings, folder.with_implied(JOB, settings)
    has_weights = folder.began_from(settings.init)
    complete = settings.completed(folder if has_weights else None)
    unused = settings.unused(vars(settings))
    folder.refuse_unused(JOB, given, complete, unused)
    if Path(complete.task).is_file():
        complete = replace(complete, task=str(Path(complete.task).resolve()))
    task, places = load_task(complete, cache_megabytes), ["task", *unused]
    inputs = {"task": task.environment.fingerprint}
    if matcher := matcher_folder(complete.reward):
        complete, places = (
            replace(complete, reward=str(matcher.path.resolve())),
            [*places, "reward"],
        )
        inputs["matcher"] = matcher.summary()["weights_sha256"]
    if complete.demos:
        complete, places = replace(complete, demos=complete.demos.resolve()), [*places, "demos"]
    inputs |= complete.model_inputs()
    parent = None
    if init := complete.init:
        require(
            init.resolve() != folder.path.resolve(),
            f"{folder.path}: is the run that --init names; choose another --out, or leave --init "
            "out and raise --steps to train it for longer",
        )
        complete, places = replace(complete, init=init.resolve()), [*places, "init"]
        inputs["init"] = folder.parent_digest(init) if has_weights else _digest(_network(init))
        parent = partial(_network, init, inputs["init"])
    claim = partial(folder.claim, JOB, to_json(complete), inputs, places, "steps", task.sources())
    if folder.is_whole and not folder.is_short("steps", complete.steps):
        with claim():
            return folder.finished_before()
    with (
        own_randomness(chosen_device),
        seeded_globals(complete.seed),
        torch_threads(1 if threads is None else threads),
        ExitStack() as stack,
    ):
        # A run that has begun keeps its layout. A new one is checked before anything is written.
        layout = None
        if folder.has_begun and folder.checkpoint_file.exists():
            stack.enter_context(claim())
            layout = Layout.from_json(folder.description()["layout"])
        run = _Run(complete, task, folder, chosen_device, parent, layout)
        stack.enter_context(closing(run))
        if layout is None:
            stack.enter_context(claim())
        loop.resume(run)
        run.policy.save_description()
        title = f"{Path(complete.task).name} {Path(complete.reward).name}"
        loop.run(run, title.replace(f"{PYTHON}:", ""), complete.total_steps)
        summary = run.summary(loop.seconds)
        if run.collector.last_win:
            summary["win_replays"] = save_win(run.task, folder.path, *run.collector.last_win)
        if pictures:
            save_pictures(task, run.policy, run.metrics(), run.records.arrays["visits"])
        folder.finish(summary)
    return folder.summary()


def _network(run: Path, digest: str | None = None) -> ActorCritic:
    """The network of the run that `init` names, whose weights must have this digest, if any."""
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
    """A `Trainer`. Building one checks the task and the reward, and writes nothing."""

    unit = "step"

    def __init__(
        self,
        settings: RunSettings,
        task: Task,
        folder: RunFolder,
        device: torch.device,
        parent: Callable[[], ActorCritic] | None,
        stored: Layout | None,
    ) -> None:
        self.settings, self.folder, self._parent = settings, folder, parent
        self._device, self._had_key, self._prizes = device, False, 0
        self._build(task, stored)
        if parent and stored is None:
            self.close()
            network, layout = parent(), self.collector.layout
            difference = network.layout.difference(layout)
            require(not difference, f"{settings.init}: cannot be started from: {difference}")
            self._build(task, replace(layout, parts=network.layout.parts), network)

    @property
    def has_wins(self) -> bool:
        """Whether the environment has yet said of any step that it did or did not win."""
        return self._had_key or self.collector.success.is_measured

    def metrics(self) -> list[Row]:
        """The series, as it is shown."""
        return self.records.rows if self.has_wins else list(map(without_wins, self.records.rows))

    @property
    def _has_dropped_cache(self) -> bool:
        is_on = bool(self.task.environment.options.cache_megabytes)
        return is_on and self._cache is not None and self._cache.is_dropped

    def close(self) -> None:
        self.collector.envs.close()

    def _build(self, task: Task, layout: Layout | None, first: ActorCritic | None = None) -> None:
        settings, self.task = self.settings, task
        seed_torch(settings.seed)  # An environment may draw from it too.
        self.collector = collector = Collector(task, settings, layout)
        self._cache = getattr(collector.envs, "cache", None)
        seed_torch(settings.seed)
        self.learner = PPO(settings, collector.layout, collector.reward.heads, self._device)
        if first is not None:
            self.learner.network.start_from(first)
        self.policy = TrainedPolicy(self.folder, settings, self.learner.network)
        self.records = Records(
            settings.envs,
            collector.progress.steps,
            collector.reward.matcher.steps,
            settings.win_cap,
            bool(task.environment.place_keys),
        )

    @property
    def done(self) -> int:
        return self.records.steps

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        rest = dict(self.learner.named_children())
        network = rest.pop("network")
        return {
            "model": network,
            "learner": nn.ModuleDict(rest),
            "optimiser": self.learner.optimiser,
        }

    def save_rest(self) -> store.Checkpoint:
        arrays = {"episodes": self.collector.saved(), "records": self.records.arrays}
        state = {"rows": self.records.rows, "step": self.done, "has_wins": self.has_wins}
        return store.Checkpoint({name: store.as_tensors(a) for name, a in arrays.items()}, state)

    def load_rest(self, saved: store.Checkpoint) -> None:
        records = self.records
        records.arrays, records.rows = store.as_arrays(saved.groups["records"]), saved.state["rows"]
        self._had_key = saved.state.get("has_wins", records.wins > 0)
        if not self.collector.restore(store.as_arrays(saved.groups["episodes"])):
            records.arrays["running"][:] = 0

    def advance(self) -> tuple[str, Row]:
        row = self._update()
        if self._has_dropped_cache:
            self._start_over()
            row = self._update()
        shown = row if self.has_wins else without_wins(row)
        if not row["episodes"]:
            return "no episode has ended", shown
        if self.has_wins:
            return f"{row['win_rate']:.0%} wins", shown
        return f"reward {row['environment_reward']:.3g}", shown

    def summary(self, seconds: float) -> dict[str, Any]:
        self._require_key(is_clear=True)
        network, measures = self.learner.network, self.records.summary()
        summary = {
            "weights_sha256": _digest(network),
            "seconds": seconds,
            "steps_per_second": self.records.steps / seconds,
            **(measures if self.has_wins else without_wins(measures)),
            "parameters": sum(weight.numel() for weight in network.parameters()),
            "device": str(network.device),
            "threads": torch.get_num_threads(),
        }
        if (cache := self._cache) is not None:
            hit_rate = 1 - cache.misses / max(cache.steps, 1)
            summary["cache"] = {
                "hit_rate": hit_rate,
                "checked_steps": cache.checked,
                "dropped": cache.is_dropped,
            }
        return summary

    def _update(self) -> Row:
        settings, records = self.settings, self.records
        rng = np.random.default_rng([settings.seed, records.updates])
        length = min(settings.rollout, (settings.total_steps - records.steps) // settings.envs)
        try:
            rollout = self.collector.collect(self.learner.network, length, rng)
            stats = self.learner.update(rollout, rng, records.wins)
        except FloatingPointError:
            raise InputError(
                f"{self.folder.path}: the loss is not finite after step {records.steps}; any "
                "checkpoint is intact; look for NaN or huge numbers in the observations and "
                "rewards, or try a lower --learning-rate with another --out"
            ) from None
        records.add(rollout)
        # An ending with more reward than any other step looks like a win.
        usual = rollout.own.max(initial=0, where=~rollout.terminated)
        self._prizes += int((rollout.terminated & (rollout.own > usual)).sum())
        self._require_key(self._has_waited_for_key())
        row = records.row(stats)
        every = 1 + settings.total_steps // (settings.envs * settings.rollout * _MOST_ROWS)
        if records.updates % every == 0 or records.steps == settings.total_steps:
            records.rows.append(row)
        return row

    def _require_key(self, is_clear: bool) -> None:
        """Refuse a `--success` key that has not appeared, if it is clear that it will not."""
        is_missing = self.settings.success and not self.has_wins
        if is_missing and is_clear:
            never = self.collector.success.never_measured()
            raise InputError(
                f"after {self.records.episodes:,} episodes, {never}; "
                "if the key comes only with a rare win, give a function that reads it"
                + ". Give the corrected command another --out"
                * self.folder.checkpoint_file.exists()
            )

    def _has_waited_for_key(self) -> bool:
        records = self.records
        return not self.has_wins and (
            not self.task.environment.is_foreign
            or (records.episodes > 0 and self.collector.success.is_misspelt)
            or self._prizes >= _EPISODES_WITHOUT_KEY
            or (records.episodes >= _EPISODES_WITHOUT_KEY and records.steps >= _STEPS_WITHOUT_KEY)
        )

    def _start_over(self) -> None:
        """The cache has failed a check, so nothing that was learned from it can be trusted."""
        note(f"{self.folder.path}: starting again from step 0, with no cache")
        first = self._parent() if self._parent else None
        self.folder.checkpoint_file.unlink(missing_ok=True)
        dropped = self._cache
        self.close()
        self._build(self.task.with_options(cache_megabytes=0), self.collector.layout, first)
        self._cache = dropped
