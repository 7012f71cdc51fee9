"""Read a training run's inputs: the log of episodes, its views and the vocabulary.

The views are the captions or image features at each viewpoint. The building's full navigation graph
is not an input to training.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wayword.common.errors import InputError, join_first, require, warn
from wayword.common.plugins import is_plugin
from wayword.common.runs.folder import RunFolder
from wayword.common.runs.progress import note
from wayword.common.torch.checkpoint import digest
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.features import feature_keys, feature_rows
from wayword.navigation.buildings.views import Views
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.logs.collect import make_log
from wayword.navigation.logs.log import Log
from wayword.navigation.logs.parquet import read_log
from wayword.navigation.logs.registry import LOG_KIND_CHOICES, is_log_kind
from wayword.navigation.stitch.stitch import stitch_log
from wayword.navigation.stitch.waypoints import is_detour
from wayword.navigation.training.presets import Routes
from wayword.navigation.training.settings import ARCHITECTURE, JOB, RunSettings, TrainSettings
from wayword.navigation.training.trained import (
    Trained,
    load_trained,
    stored_settings,
    stored_vocabulary,
    width_with_logits,
)
from wayword.navigation.training.warm_start import inherited_vectors, word_vectors
from wayword.text.legibility import sample_of
from wayword.text.vocabulary import MAX_WORDS, SPECIAL, Vocabulary
from wayword.text.wordpiece import WordPieces

_LEGIBILITY_SAMPLE = 2000
"""This many instructions are enough to tell whether a vocabulary can read a log."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything that a run reads, checked before anything is written to its folder.

    The *parent* is the run that `--init` names.

    Attributes:
        settings: The settings, with every default filled in and every path absolute.
        log: The log without the held-out buildings, cut down to `settings.fraction`.
        held_out: The buildings that were kept out of the log.
        views: The views on the log's graph.
        vocabulary: The parent's words, if there is a parent, and then any new words.
        parent: The parent, or `None` if there is none or this run already has a checkpoint.
        parent_digest: The SHA-256 of the parent's weights, or an empty string.
        parent_stops: Whether the parent was trained to choose STOP.
        unseen_words: How many distinct words of the log's instructions the parent lacks.
        word_vectors: `[words, width]`: the pretrained word vectors, or an empty tensor.
        stitched: For `--method stitch` (DAgger), the episodes on a graph rebuilt from the log.
    """

    settings: RunSettings
    log: Log
    held_out: list[str]
    views: Views
    vocabulary: Vocabulary
    parent: Trained | None
    parent_digest: str
    parent_stops: bool
    unseen_words: int | None
    word_vectors: torch.Tensor
    stitched: Episodes | None = None

    def fingerprints(self) -> dict[str, str]:
        """Return the fingerprints of the inputs, which must not change when a run resumes."""
        fingerprints = {"logs": self.log.fingerprint, "views": self.views.fingerprint}
        return fingerprints | {"init": self.parent_digest}


def gather_inputs(user_settings: TrainSettings, folder: RunFolder) -> Inputs:
    """Read and check a run's inputs. A run that resumes keeps its vocabulary and feature width."""
    # The contents of the run's `agent.json` if the run resumes, and otherwise `None`.
    description = _stored_description(folder)
    user_settings = folder.with_stored_defaults(JOB, user_settings)
    parent, parent_digest, parent_stops = None, "", False
    # A run that resumes has its own checkpoint, so it does not load its parent again.
    if user_settings.init and description and folder.began_from(user_settings.init):
        settings = _inherit(user_settings, folder, stored_settings(folder)).completed()
        parent_digest = folder.parent_digest(user_settings.init)
        parent_stops = description["stops"]
    elif user_settings.init:
        parent = load_trained(user_settings.init, "cpu")
        settings = _inherit(user_settings, parent.folder, parent.settings).completed()
        parent_digest, parent_stops = digest(parent.agent.state_dict()), parent.stops
        if description and folder.config().record("data").fields.get("init") != parent_digest:
            # The folder holds another run, which `RunFolder.claim` will refuse.
            description = None
    else:
        settings = user_settings.completed()
    dataset = Dataset(settings.data, settings.dataset, settings.language)
    settings = _resolve_paths(settings, dataset)
    if parent and not user_settings.views:
        parent.require_captions(dataset)
    log, held_out = _training_log(settings, dataset)
    stitched = _stitch(log, settings.routes or "auto") if settings.method == "stitch" else None
    width = settings.feature_width
    if description:
        width = width or width_with_logits(description["spec"]["feature_width"])
    elif parent:
        width = width or width_with_logits(parent.spec.feature_width)
    views = dataset.views(log.graph, settings.views, width)
    require(
        views.kind == "features" or settings.feature_width is None,
        f"--feature-width is for image features, and the views are {settings.views}",
    )
    if views.kind == "features":
        settings = replace(settings, mirror=False)  # Image features cannot be reflected.
        _check_other_splits(dataset, Path(str(settings.views)))
    if parent:
        parent.check_views(views, are_named=bool(user_settings.views or description))
    if description:
        vocabulary = stored_vocabulary(description)
        unseen_words = description["unseen_words"]
    else:
        unseen_words = _count_unseen(parent, log) if parent else None
        vocabulary = _base_vocabulary(settings, parent).extended(log.instructions, views.captions)
        _check_text(settings, dataset, log, vocabulary)
    if not settings.word_vectors:
        vectors = torch.empty(0, 0)
    elif parent:
        # With an exported parent, the word-vector model is used only if --word-vectors names it.
        # That avoids a download.
        model = user_settings.word_vectors if parent.folder.is_exported else settings.word_vectors
        vectors = inherited_vectors(parent.agent, vocabulary, model)
    elif description and user_settings.init:  # The run's checkpoint will fill in the vectors.
        vectors = torch.zeros(len(vocabulary), description["spec"]["vector_width"])
    else:
        vectors = word_vectors(settings.word_vectors, vocabulary)
    return Inputs(
        settings=settings,
        log=log,
        held_out=held_out,
        views=views,
        vocabulary=vocabulary,
        parent=parent,
        parent_digest=parent_digest,
        parent_stops=parent_stops,
        unseen_words=unseen_words,
        word_vectors=vectors,
        stitched=stitched,
    )


def _stored_description(folder: RunFolder) -> dict[str, Any] | None:
    has_begun = folder.has_begun and folder.description_file.is_file()
    return folder.description() if has_begun and folder.config().text("job") == JOB else None


def _base_vocabulary(settings: RunSettings, parent: Trained | None) -> Vocabulary:
    if settings.tokenizer == "words":
        return Vocabulary(parent.vocabulary.words if parent else SPECIAL)
    return parent.vocabulary if parent else WordPieces.from_pretrained(settings.tokenizer)


def _check_text(settings: RunSettings, dataset: Dataset, log: Log, vocabulary: Vocabulary) -> None:
    """Refuse instructions that the agent could not read, or that are in the wrong language."""
    readers = {f"--tokenizer {settings.tokenizer}": vocabulary}
    if (model := settings.word_vectors) and not settings.init:
        readers[f"--word-vectors {model}"] = WordPieces.from_pretrained(model)
    sample = sample_of(log.instructions, _LEGIBILITY_SAMPLE)
    for flag, reader in readers.items():
        fault = reader.unreadable_reason(sample, reader.encode(sample, MAX_WORDS)[0])
        require(not fault, f"{flag} cannot read the log's instructions: {fault}")
    if settings.language and not is_log_kind(settings.logs):
        expected = dataset.episodes("train").instructions if "train" in dataset.splits else ()
        foreign_count = len(set(log.instructions).difference(expected))
        require(
            not foreign_count,
            f"{settings.logs}: a saved log is used whole, and {foreign_count} of its "
            f"instructions are not among the train split's in {settings.language}; give "
            "--language to `nav log` or `nav import`, and to `nav eval`, and leave it out here",
        )


def _inherit(settings: TrainSettings, folder: RunFolder, parent: RunSettings) -> TrainSettings:
    require(not settings.pretrained, "--init and --pretrained both give weights; choose one")
    inherited = {name: getattr(parent, name) for name in ARCHITECTURE}
    inherited["members"] = inherited["members"] or 1
    for name, value in inherited.items():
        require(
            getattr(settings, name) in (None, value),
            f"{folder.path}: its {name} is {value}, so a run with "
            f"{getattr(settings, name)} cannot start from its weights",
        )
    if settings.views is None:
        width = settings.feature_width or parent.feature_width
        inherited |= {"views": parent.views, "feature_width": width}
    return replace(settings, **inherited)


def _resolve_paths(settings: RunSettings, dataset: Dataset) -> RunSettings:
    views = settings.views or dataset.default_views()
    if views not in ("captions", "none"):
        views = str(dataset.feature_file(views).resolve())
    if not is_log_kind(settings.logs) and not Path(settings.logs).is_file():
        raise InputError(f"{settings.logs}: no such file; --logs takes a file, {LOG_KIND_CHOICES}")
    return replace(
        settings,
        data=settings.data.resolve(),
        dataset=dataset.name if dataset.splits else settings.dataset,
        logs=settings.logs if is_log_kind(settings.logs) else str(Path(settings.logs).resolve()),
        views=views,
        init=settings.init and settings.init.resolve(),
    )


def _training_log(settings: TrainSettings, dataset: Dataset) -> tuple[Log, list[str]]:
    logs = settings.logs
    if is_log_kind(logs):
        episodes, views, log_args = dataset.episodes("train"), None, None
        if is_plugin(logs):
            views, log_args = dataset.views(episodes.graph, settings.views), settings.log_args
        log = make_log(episodes, logs, views=views, log_args=log_args)
    else:
        log = read_log(logs)
    scans = log.graph.scans
    require(
        settings.holdout < len(scans),
        f"cannot hold out {settings.holdout} buildings of the {len(scans)} in the log",
    )
    # Every seed holds out the same buildings, so that runs can be compared on them.
    order = np.random.default_rng(0).permutation(len(scans))
    held_out = sorted(scans[i] for i in order[: settings.holdout])
    return log.without(held_out).fraction(settings.fraction, settings.draw), held_out


def _stitch(log: Log, routes: Routes) -> Episodes:
    episodes = stitch_log(log, routes)
    note(
        f"the map rebuilt from the log has a route for {len(episodes)} of its {len(log)} episodes; "
        f"{len(log) - len(episodes)} are left out"
    )
    if detours := int(is_detour(episodes.graph, episodes.reference).sum()):
        note(f"{detours} logged routes have detours, which the agent will be taught; see --routes")
    return episodes


def _check_other_splits(dataset: Dataset, features: Path) -> None:
    """Check before training that the feature file also covers the evaluation splits."""
    keys = feature_keys(features)
    key_set = set(keys)
    for split in (name for name in dataset.splits if name != "train"):
        try:
            graph = dataset.episodes(split).graph
        except InputError:
            continue  # Training does not need this split, and `data check` reports its faults.
        scans = {scan for scan, name in graph.places if f"{scan}_{name}" in key_set}
        if absent := sorted(set(graph.scans) - scans):
            missing = join_first(absent)
            warn(f"{features}: cannot be used on {split}: it lacks the buildings {missing}")
        else:
            feature_rows(features, keys, graph)  # Raises if a viewpoint is missing.


def _count_unseen(parent: Trained, log: Log) -> int:
    counts = parent.vocabulary.unseen(log.instructions)
    examples = f" ({join_first(word for word, _ in counts.most_common(6))})" if counts else ""
    note(f"{len(counts)} words of the instructions are new to {parent.folder.path}{examples}")
    return len(counts)
