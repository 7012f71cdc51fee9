"""The settings of an evaluation. Each field is also a command-line flag and a study-file key."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayword.common.runs.settings import check_ranges
from wayword.navigation.buildings.rollout import Revisits
from wayword.navigation.evaluation.subsets import Subset
from wayword.navigation.training.tokens.registry import ReturnStart

IMPATIENCE_RANGE = 0, 100
"""The range of `impatience`, the bonus that STOP's logit gets for each move beyond the median
route's length. At 100, the agent always stops once it is past that length."""


@dataclass(frozen=True, kw_only=True)
class EvalSettings:
    """Which episodes a run is evaluated on, and how its agent selects actions.

    A setting that is `None` takes the value used in training.
    """

    split: str
    """The split to evaluate on, such as val_unseen or test. Give holdout for the buildings that
    --holdout excluded from training."""
    data: Path | None = None
    """The data folder to read. The default is the one that the run was trained on."""
    revisits: Revisits = "allow"
    """With forbid, the agent may not return to a viewpoint unless it has no other way."""
    views: str | None = None
    """An image feature file, `captions` or `none`. The default is what the run was trained on."""
    dataset: str | None = None
    """The dataset to read where the folder holds several: r2r, r4r, rxr or reverie."""
    language: str | None = None
    """Keep only the instructions in these languages, such as en or en-IN,hi."""
    subset: Subset = "all"
    """Keep only some of the episodes, chosen by how often their path moves away from the goal."""
    limit: int | None = None
    """Keep only this many episodes, from the start of the split."""
    shuffle_instructions: bool = False
    """Give each episode another's instruction, to see how much the agent relies on the words."""
    return_start: ReturnStart = "longest"
    """For --method return, the initial return-to-go: the longest or the mean length of the training
    split's reference paths."""
    impatience: float | None = None
    """For --method stitch, how much STOP's logit rises with each move past the median route's
    length. The default is the value set in training."""
    max_moves: int | None = None
    """The move limit of an episode. The default is 30 on R4R and RxR, and otherwise 15, or more in
    an imported folder with longer routes."""
    device: str | None = None
    """The torch device to compute on. The default is CUDA when there is one, and otherwise the
    CPU."""

    def __post_init__(self) -> None:
        check_ranges(self, {"impatience": IMPATIENCE_RANGE, "limit": (1, math.inf)})

    def decoding(self) -> dict[str, Any]:
        """Return the action-selection settings that differ from their defaults."""
        names = "revisits", "max_moves", "return_start", "impatience", "shuffle_instructions"
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(EvalSettings, n)}
