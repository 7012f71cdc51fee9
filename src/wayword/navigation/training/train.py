"""Train a navigation run from its settings to its summary, resuming wherever it was stopped."""

import shlex
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from os import PathLike
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from wayword.common.errors import InputError
from wayword.common.objects import PYTHON
from wayword.common.plugins import plugin_sources
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.loggers import Callback
from wayword.common.runs.settings import as_flags
from wayword.common.torch import checkpoint as store
from wayword.common.torch.hardware import (
    has_bfloat16,
    own_randomness,
    pick_device,
    seed_torch,
    torch_threads,
)
from wayword.common.torch.loop import Loop
from wayword.common.torch.schedule import Schedule
from wayword.navigation.agents.build import build_agent
from wayword.navigation.agents.ensemble import members_of
from wayword.navigation.agents.protocol import check_agent
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.runs import default_calibration, selection_score
from wayword.navigation.stitch.augmentation import speaker_episodes
from wayword.navigation.stitch.stitch import Dagger
from wayword.navigation.stitch.waypoints import is_detour
from wayword.navigation.training.batches import LogBatches
from wayword.navigation.training.inputs import Inputs, gather_inputs
from wayword.navigation.training.learner import Learner
from wayword.navigation.training.methods import CheckedMethod, token_name
from wayword.navigation.training.return_starts import logged_starts, reference_starts
from wayword.navigation.training.settings import JOB, PATH_SETTINGS, TrainSettings
from wayword.navigation.training.tokens.registry import token_of
from wayword.navigation.training.trained import Trained
from wayword.navigation.training.warm_start import VECTORS_BUFFER, copy_weights, load_bert

_UPDATES_PER_ROW = 50
"""A row of metrics averages this many updates, since one batch's loss is noisy."""

_CHECKED_EPISODES = 3
"""The agent and the method are tried on this many episodes before training begins."""


@dataclass
class _Progress:
    """The JSON part of a checkpoint: the update count, the metrics and the best score so far."""

    update: int = 0
    losses: list[float] = field(default_factory=list)
    terms: dict[str, list[float]] = field(default_factory=dict)
    metrics: list[dict[str, float]] = field(default_factory=list)
    best_sr: float = -1.0
    best_update: int = 0


def train(
    settings: TrainSettings,
    out: str | PathLike[str],
    *,
    device: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    tensorboard: bool = False,
    callback: Callback | None = None,
) -> dict[str, Any]:
    """Train a navigation agent into the folder `out`. `wayword.train` describes the arguments."""
    folder = RunFolder(out)
    folder.require_writable()  # Before the slow inputs, whose errors would hide this one.
    loop = Loop(folder, checkpoint_seconds, tensorboard, callback)
    chosen_device = pick_device(device)
    inputs = gather_inputs(settings, folder)
    recipe, unused = inputs.settings.recipe, settings.unused(vars(inputs.settings))
    folder.refuse_unused(JOB, settings, inputs.settings, unused)
    modules = plugin_sources(inputs.settings.agent, settings.method, settings.logs)
    fingerprints, may_differ = inputs.fingerprints(), [*PATH_SETTINGS, *unused]
    with (
        own_randomness(chosen_device),
        torch_threads(recipe.threads if threads is None else threads),
    ):
        run = _NavigationTrainer(inputs, folder, chosen_device)
        advice = _advice_if_longer(settings, inputs, folder)
        with folder.claim(
            JOB, inputs.settings.to_json(), fingerprints, may_differ, "updates", modules, advice
        ):
            if folder.is_finished:
                return folder.report_already_finished()
            run.trained.save_description()
            run.add_speaker_episodes()
            loop.resume(run)
            title = f"{inputs.settings.agent} {settings.method}".replace(f"{PYTHON}:", "")
            loop.run(run, title, run.updates, recipe.checkpoint_seconds)
            run.calibrate()
            folder.finish(run.summary(loop.seconds))
    return folder.summary()


def _advice_if_longer(given: TrainSettings, inputs: Inputs, folder: RunFolder) -> str | None:
    """If more updates are asked of an existing run, return the command to use instead."""
    if not folder.is_shorter_than("updates", inputs.settings.updates):
        return None
    planned = folder.config().record("settings").fields["updates"]
    more = replace(
        given, init=folder.path, updates=inputs.settings.updates - planned, pretrained=False
    )
    out = f"{folder.path.resolve()}-{inputs.settings.updates}"
    first = "" if folder.is_finished else f"finish it with --updates {planned}, and then "
    return (
        f"its schedule is for {planned} updates, so it cannot be trained for longer in place; "
        f"{first}go on from its weights with\n"
        f"  {shlex.join(['wayword', 'nav', 'train', *as_flags(more), '--out', out])}"
    )


class _NavigationTrainer:
    """The `Trainer` of a navigation run. Building one checks the agent, and writes nothing."""

    unit = "update"

    def __init__(self, inputs: Inputs, folder: RunFolder, device: torch.device) -> None:
        self.inputs, self.folder, self.state = inputs, folder, _Progress()
        self.best: store.Tensors = {}
        self.trained = _new_agent(inputs, folder, device)
        settings = self.settings = inputs.settings
        self.updates, recipe = settings.updates, settings.recipe
        self.schedule = Schedule(settings.learning_rate, self.updates, not recipe.scheduled)
        self.batches = _batches(inputs, self.trained)
        count = min(_CHECKED_EPISODES, len(inputs.stitched or inputs.log))
        sample = self.batches.episodes(np.arange(count)).to(device)
        check_agent(members_of(self.trained.agent)[0], settings.agent, sample.steps, sample.token)
        self.method = None
        if self.trained.token_name:
            new_agent = partial(_new_network, inputs, self.trained.spec, None)
            self.method = CheckedMethod(settings.method, settings.method_args, new_agent).to(device)
            self.method.terms(members_of(self.trained.agent)[0], sample)
        self.learner = Learner(
            self.trained.agent,
            recipe,
            settings.precision == "mixed" and has_bfloat16(device),
            settings.optimiser == "muon",
            self.method,
        )
        self.validate: Callable[[], float] | None = None
        if settings.select_on:
            self.validate = selection_score(self.trained, settings.select_on)

    def add_speaker_episodes(self) -> None:
        """Add the speaker's episodes, if it is on. This takes minutes, unless they are cached."""
        inputs, stitched = self.inputs, self.inputs.stitched
        if self.settings.speaker and stitched is not None:
            device = self.learner.device
            try:
                new = speaker_episodes(
                    stitched, inputs.views, inputs.vocabulary, self.settings, device
                )
            except FloatingPointError:
                raise InputError("the speaker's loss is not finite; check the views") from None
            policy = self.trained.policy()
            self.batches = Dagger(stitched, inputs.views, policy, self.settings, new)

    def calibrate(self) -> None:
        """Fit and store the chance of success, for the selected weights or else the last ones."""
        trained = self.trained
        if self.best:
            trained = replace(trained, agent=deepcopy(trained.agent))
            trained.agent.load_state_dict(self.best)
        trained.calibration_file.unlink(missing_ok=True)
        if calibration := default_calibration(trained):
            calibration.write(trained.calibration_file)

    @property
    def done(self) -> int:
        return self.state.update

    def parts(self) -> dict[str, nn.Module | Optimizer]:
        method = {"method": self.method} if self.method else {}
        return {"model": self.trained.agent, **method, **self.learner.optimisers}

    def save_rest(self) -> store.Checkpoint:
        groups = {}
        if isinstance(self.batches, Dagger):
            groups["round"] = self.batches.round
        if self.best:
            groups["best"] = self.best
        return store.Checkpoint(groups, asdict(self.state))

    def load_rest(self, saved: store.Checkpoint) -> None:
        if isinstance(self.batches, Dagger):
            self.batches.round = saved.groups["round"]
        self.best, self.state = saved.groups.get("best", {}), _Progress(**saved.state)

    def metrics(self) -> list[dict[str, float]]:
        return self.state.metrics

    def summary(self, seconds: float) -> dict[str, Any]:
        summary = {
            "weights_sha256": store.digest(self.best or self.trained.agent.state_dict()),
            "seconds": seconds,
            "updates": self.state.update,
            "loss": self.state.metrics[-1]["loss"],
            "episodes": len(self.inputs.log),
            "parameters": sum(weight.numel() for weight in self.trained.agent.parameters()),
            "device": str(self.learner.device),
            "bfloat16": self.learner.bfloat16,
            "threads": torch.get_num_threads(),
        }
        if self.inputs.stitched is not None:
            summary["unreachable_goals"] = len(self.inputs.log) - len(self.inputs.stitched)
        if self.best:
            summary |= {
                "selected_on": self.settings.select_on,
                "selected_update": self.state.best_update,
            }
        if self.settings.init:
            summary["unseen_words"] = self.inputs.unseen_words
        return summary

    def advance(self) -> tuple[str, dict[str, float] | None]:
        """Take the next update. Its status has the mean loss since the last row of metrics."""
        state = self.state
        seed_torch(self.settings.seed, 1 + state.update)
        try:
            state.losses.append(
                self.learner.update(self.batches[state.update], self.schedule(state.update))
            )
        except FloatingPointError:
            raise InputError(
                f"{self.folder.path}: the loss or its gradient is not finite at update "
                f"{state.update + 1}; any checkpoint is intact; try a lower --learning-rate with "
                "another --out"
            ) from None
        state.update += 1
        row = {"update": state.update, "loss": fmean(state.losses)}
        for name, value in self.learner.terms.items():
            state.terms.setdefault(name, []).append(value)
            row[name] = fmean(state.terms[name])
        is_last = state.update == self.updates
        every = self.settings.select_every or max(self.updates // 10, 1)
        if self.validate and (is_last or state.update % every == 0):
            row["sr"] = self.validate()
            if row["sr"] > state.best_sr:
                state.best_sr, state.best_update = row["sr"], state.update
                self.best = store.snapshot(self.trained.agent.state_dict())
        is_row_due = is_last or "sr" in row or state.update % _UPDATES_PER_ROW == 0
        if is_row_due:
            state.metrics.append(row)
            state.losses, state.terms = [], {}
        return f"loss {row['loss']:.3f}", row if is_row_due else None


def _batches(inputs: Inputs, trained: Trained) -> LogBatches | Dagger:
    settings = inputs.settings
    if inputs.stitched is not None:
        return Dagger(inputs.stitched, inputs.views, trained.policy(), settings)
    return LogBatches(
        inputs.log,
        inputs.views,
        trained.token,
        vocabulary=inputs.vocabulary,
        batch_size=settings.batch_size,
        seed=settings.seed,
        max_words=trained.spec.max_words,
        mirror=settings.mirror,
    )


def _new_network(inputs: Inputs, spec: AgentSpec, members: int | None) -> nn.Module:
    settings = inputs.settings
    agent = build_agent(settings.agent, spec, members)
    for member in members_of(agent):
        if settings.word_vectors:
            member.get_buffer(VECTORS_BUFFER).copy_(inputs.word_vectors)
        if settings.pretrained:
            load_bert(member, settings.tokenizer)
    return agent


def _new_agent(inputs: Inputs, folder: RunFolder, device: torch.device) -> Trained:
    settings, vectors = inputs.settings, inputs.word_vectors
    name = token_name(settings.method, settings.method_args)
    token = token_of(name) if name else token_of(settings.method, settings.method_args)
    routes, starts = inputs.stitched, None
    retraces = routes is not None and bool(is_detour(routes.graph, routes.reference).any())
    words = len(inputs.vocabulary)
    spec = settings.agent_spec(words, inputs.views, vectors.shape[1], token.scale, retraces)
    if token.needs_start:
        dataset = Dataset(settings.data, settings.dataset, settings.language)
        starts = reference_starts(dataset, inputs.held_out)
    seed_torch(settings.seed, 0)
    agent = _new_network(inputs, spec, settings.members)
    if inputs.parent:
        copy_weights(inputs.parent.agent, agent)
    only_imitates = name is None and routes is None
    has_seen_stop = bool(inputs.log.stopped.any() or inputs.parent_stops)
    return Trained(
        folder=folder,
        settings=settings,
        spec=spec,
        agent=agent.to(device),
        vocabulary=inputs.vocabulary,
        return_starts=starts or logged_starts(inputs.log),
        held_out=inputs.held_out,
        view_sources=inputs.views.sources,
        file_width=inputs.views.features.file_width if inputs.views.features else 0,
        usual_moves=int(np.median(inputs.stitched.reference.lengths)) - 1 if inputs.stitched else 0,
        stops=has_seen_stop or not only_imitates,
        unseen_words=inputs.unseen_words,
        token_name=name,
    )
