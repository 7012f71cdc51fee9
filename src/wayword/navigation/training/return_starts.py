"""The initial return-to-go, in metres, that `--method return` conditions on at test time.

The code calls this value the return's *start*. It is the longest or the mean length of the training
split's reference paths. If that split cannot be read, straight-line distances in the logged
episodes are used instead. No validation split is used.
"""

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
    """Return the training split's longest and mean path length, or `None` if it has no paths."""
    try:
        episodes = dataset.episodes("train")
    except InputError:
        return None
    is_kept = ~episodes.graph.is_in(episodes.reference.start, list(held_out))
    metres = episodes.reference.metres(episodes.graph)[is_kept]
    return _longest_and_mean(metres) if metres.any() else None


def logged_starts(log: Log) -> Starts:
    """Return the longest and mean straight-line distance from a logged start to its goal."""
    return _longest_and_mean(np.linalg.norm(log.graph.position[log.paths.start] - log.goal, axis=1))


def stored_starts(
    folder: RunFolder, settings: RunSettings, description: Mapping[str, Any], data: Path | None
) -> Starts:
    """Return a stored run's initial returns-to-go.

    An older run stored only the lengths of its logged episodes, so its values are recomputed from
    the training split. That split is read from the run's data folder, or else from `data`.
    """
    stored: Starts = description["return_starts"]
    is_older_run = "walk_lengths" in description
    if settings.method != "return" or not is_older_run:
        return stored
    for data_folder in filter(None, (settings.data, data)):
        with suppress(InputError):
            dataset = Dataset(data_folder, settings.dataset, settings.language)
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
