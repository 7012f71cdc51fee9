"""The metres that the token of `return` starts from. They never come from a validation split."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import InputError, warn
from wayword.common.runs.folder import RunFolder
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.logs.log import Log
from wayword.navigation.training.settings import RunSettings
from wayword.navigation.training.tokens.registry import ReturnStart

Starts = dict[ReturnStart, float]


def reference_starts(dataset: Dataset, held_out: Sequence[str]) -> Starts | None:
    """The lengths of the training split's reference paths, if the folder has those and its maps."""
    try:
        episodes = dataset.episodes("train")
    except InputError:
        return None
    is_kept = ~episodes.graph.is_in(episodes.reference.start, list(held_out))
    metres = episodes.reference.metres(episodes.graph)[is_kept]
    return _longest_and_mean(metres) if metres.any() else None


def logged_starts(log: Log) -> Starts:
    """The straight lines from a log's starts to its goals, which are its first tokens."""
    return _longest_and_mean(np.linalg.norm(log.graph.position[log.paths.start] - log.goal, axis=1))


def stored_starts(
    folder: RunFolder, settings: RunSettings, description: Mapping[str, Any], data: Path | None
) -> Starts:
    """A run's own. One that stored only its `walk_lengths` takes them from its data, or `data`."""
    stored: Starts = description["return_starts"]
    if settings.method != "return" or "walk_lengths" not in description:
        return stored
    for place in filter(None, (settings.data, data)):
        with suppress(InputError):
            dataset = Dataset(place, settings.dataset, settings.language)
            if starts := reference_starts(dataset, description["held_out"]):
                return starts
    warn(
        f"{folder.path}: its training split cannot be read, so the return starts from the length "
        "of its log's walks, which may score far worse; put back the data folder "
        f"{settings.data}, or give --data"
    )
    return stored


def _longest_and_mean(metres: Floats) -> Starts:
    return {"longest": float(metres.max()), "mean": float(metres.mean())}
