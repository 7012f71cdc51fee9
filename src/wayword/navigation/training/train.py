"""Train a navigation agent into a run folder. A run that was stopped resumes from a checkpoint."""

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
    forked_rng,
    has_bfloat16,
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
"""Each row of the training metrics is the mean over this many updates, to reduce noise."""

_CHECKED_EPISODES = 3
"""The agent and the method are tried on this many episodes before training begins."""


@dataclass
class _Progress:
    """The JSON part of a checkpoint: the update count, the metrics and the best score so far."""

    update: int = 0
    losses: list[float] = field(default_factory=list)
    terms: dict[str, list[float]] = field(default_factory=dict)
    metrics: list[dict[str, float]] = field(default_factory=list)
    best_sr: float = -1.0  # The best success rate on the `--select-on` split.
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
    folder.require_writable()  # Fail early, before the slow reading of the inputs.
    loop = Loop(folder, checkpoint_seconds, tensorboard, callback)
    chosen_device = pick_device(device)
    inputs = gather_inputs(settings, folder)
    recipe, unused = inputs.settings.recipe, settings.unused(vars(inputs.settings))
    folder.refuse_unused(JOB, settings, inputs.settings, unused)
    modules = plugin_sources(inputs.settings.agent, settings.method, settings.logs)
    fingerprints, may_differ = inputs.fingerprints(), [*PATH_SETTINGS, *unused]
    with (
        forked_rng(chosen_device),
        torch_threads(recipe.threads if threads is None else threads),
    ):
        trainer = _NavigationTrainer(inputs, folder, chosen_device)
        advice = _advice_if_longer(settings, inputs, folder)
        with folder.claim(
            JOB, inputs.settings.to_json(), fingerprints, may_differ, "updates", modules, advice
        ):
            if folder.is_finished:
                return folder.report_already_finished()
            trainer.trained.save_description()
            trainer.add_speaker_episodes()
            loop.resume(trainer)
            title = f"{inputs.settings.agent} {settings.method}".replace(f"{PYTHON}:", "")
            loop.run(trainer, title, trainer.updates, recipe.checkpoint_seconds)
            trainer.calibrate()
            folder.finish(trainer.summary(loop.seconds))
    return folder.summary()


def _advice_if_longer(
    user_settings: TrainSettings, inputs: Inputs, folder: RunFolder
) -> str | None:
    """If `--updates` exceeds an existing run's, return advice on how to train it further."""
    if not folder.is_shorter_than("updates", inputs.settings.updates):
        return None
    planned_updates = folder.config().record("settings").fields["updates"]
    extra_updates = inputs.settings.updates - planned_updates
    continuation = replace(user_settings, init=folder.path, updates=extra_updates, pretrained=False)
    out = f"{folder.path.resolve()}-{inputs.settings.updates}"
    finish_first = f"finish it with --updates {planned_updates}, and then "
    return (
        f"its schedule is for {planned_updates} updates, so it cannot be trained for longer "
        f"in place; {'' if folder.is_finished else finish_first}go on from its weights with\n"
        f"  {shlex.join(['wayword', 'nav', 'train', *as_flags(continuation), '--out', out])}"
    )


class _NavigationTrainer:
    """The `Trainer` of a navigation run. The constructor checks the agent, and writes no file."""

    unit = "update"

    def __init__(self, inputs: Inputs, folder: RunFolder, device: torch.device) -> None:
        self.inputs, self.folder, self.state = inputs, folder, _Progress()
        self.best_weights: store.Tensors = {}
        self.trained = _untrained_agent(inputs, folder, device)
        settings = self.settings = inputs.settings
        self.updates, recipe = settings.updates, settings.recipe
        self.schedule = Schedule(settings.learning_rate, self.updates, not recipe.scheduled)
        self.batches = _batches(inputs, self.trained)
        count = min(_CHECKED_EPISODES, len(inputs.stitched or inputs.log))
        sample = self.batches.episodes(np.arange(count)).to(device)
        check_agent(members_of(self.trained.agent)[0], settings.agent, sample.steps, sample.token)
        self.method = None
        if self.trained.token_name:  # Only a `Method` with its own loss sets `token_name`.
            new_agent = partial(_new_network, inputs, self.trained.spec, None)
            self.method = CheckedMethod(settings.method, settings.method_args, new_agent).to(device)
            # Compute the loss once, so that a faulty method fails before training begins.
            self.method.terms(members_of(self.trained.agent)[0], sample)
        bfloat16 = settings.precision == "mixed" and has_bfloat16(device)
        muon = settings.optimiser == "muon"
        self.learner = Learner(self.trained.agent, recipe, bfloat16, muon, self.method)
        self.validate: Callable[[], float] | None = None
        if settings.select_on:
            self.validate = selection_score(self.trained, settings.select_on)

    def add_speaker_episodes(self) -> None:
        """With `--speaker`, add new routes whose instructions a speaker model generates.

        This takes minutes, unless the generated episodes are already cached.
        """
        inputs, stitched = self.inputs, self.inputs.stitched
        if self.settings.speaker and stitched is not None:
            device = self.learner.device
            try:
                generated = speaker_episodes(
                    stitched, inputs.views, inputs.vocabulary, self.settings, device
                )
            except FloatingPointError:
                raise InputError("the speaker's loss is not finite; check the views") from None
            policy = self.trained.policy()
            self.batches = Dagger(stitched, inputs.views, policy, self.settings, generated)

    def calibrate(self) -> None:
        """Fit and store the model of the agent's probability of success.

        The fit uses the weights that `--select-on` chose, or else the last weights.
        """
        trained = self.trained
        if self.best_weights:
            trained = replace(trained, agent=deepcopy(trained.agent))
            trained.agent.load_state_dict(self.best_weights)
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
        if self.best_weights:
            groups["best"] = self.best_weights
        return store.Checkpoint(groups, asdict(self.state))

    def load_rest(self, saved: store.Checkpoint) -> None:
        if isinstance(self.batches, Dagger):
            self.batches.round = saved.groups["round"]
        self.best_weights, self.state = saved.groups.get("best", {}), _Progress(**saved.state)

    def metrics(self) -> list[dict[str, float]]:
        return self.state.metrics

    def summary(self, seconds: float) -> dict[str, Any]:
        summary = {
            "weights_sha256": store.digest(self.best_weights or self.trained.agent.state_dict()),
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
        if self.best_weights:
            summary["selected_on"] = self.settings.select_on
            summary["selected_update"] = self.state.best_update
        if self.settings.init:
            summary["unseen_words"] = self.inputs.unseen_words
        return summary

    def advance(self) -> tuple[str, dict[str, float] | None]:
        """Take one update. Return a status line, and a row of metrics if one is due."""
        state = self.state
        seed_torch(self.settings.seed, 1 + state.update)
        try:
            loss = self.learner.update(self.batches[state.update], self.schedule(state.update))
        except FloatingPointError:
            raise InputError(
                f"{self.folder.path}: the loss or its gradient is not finite at update "
                f"{state.update + 1}; any checkpoint is intact; try a lower --learning-rate with "
                "another --out"
            ) from None
        state.losses.append(loss)
        state.update += 1
        row = {"update": state.update, "loss": fmean(state.losses)}
        for name, value in self.learner.terms.items():
            state.terms.setdefault(name, []).append(value)
            row[name] = fmean(state.terms[name])
        is_last = state.update == self.updates
        validation_interval = self.settings.select_every or max(self.updates // 10, 1)
        if self.validate and (is_last or state.update % validation_interval == 0):
            row["sr"] = self.validate()
            if row["sr"] > state.best_sr:
                state.best_sr, state.best_update = row["sr"], state.update
                self.best_weights = store.snapshot(self.trained.agent.state_dict())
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


def _untrained_agent(inputs: Inputs, folder: RunFolder, device: torch.device) -> Trained:
    settings = inputs.settings
    method_token_name = token_name(settings.method, settings.method_args)
    token = token_of(method_token_name or settings.method, settings.method_args)
    stitched, return_starts = inputs.stitched, None
    retraces = stitched is not None and bool(is_detour(stitched.graph, stitched.reference).any())
    words, vector_width = len(inputs.vocabulary), inputs.word_vectors.shape[1]
    spec = settings.agent_spec(words, inputs.views, vector_width, token.scale, retraces)
    if token.needs_start:
        dataset = Dataset(settings.data, settings.dataset, settings.language)
        return_starts = reference_starts(dataset, inputs.held_out)
    seed_torch(settings.seed, 0)
    agent = _new_network(inputs, spec, settings.members)
    if inputs.parent:
        copy_weights(inputs.parent.agent, agent)
    only_imitates = method_token_name is None and stitched is None
    has_seen_stop = bool(inputs.log.stopped.any() or inputs.parent_stops)
    return Trained(
        folder=folder,
        settings=settings,
        spec=spec,
        agent=agent.to(device),
        vocabulary=inputs.vocabulary,
        return_starts=return_starts or logged_starts(inputs.log),
        held_out=inputs.held_out,
        view_sources=inputs.views.sources,
        file_width=inputs.views.features.file_width if inputs.views.features else 0,
        usual_moves=int(np.median(stitched.reference.lengths)) - 1 if stitched else 0,
        stops=has_seen_stop or not only_imitates,
        unseen_words=inputs.unseen_words,
        token_name=method_token_name,
    )
