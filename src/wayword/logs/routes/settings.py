"""The settings of `data import`."""

from dataclasses import dataclass
from typing import Literal, get_args

from wayword.errors import require, require_choice

Units = Literal["m", "cm", "mm", "ft"]
Angles = Literal["radians", "degrees"]
Yaw = Literal["matterport", "ros"]


@dataclass(frozen=True, kw_only=True)
class ImportSettings:
    """How to read a table of poses, and how to merge them."""

    radius: float = 0.75
    """Poses within this many metres merge into one viewpoint. A place column overrides it."""
    units: Units = "m"
    """Of x, y, z and the goal."""
    angles: Angles | None = None
    """Of the heading. Default: radians."""
    yaw: Yaw | None = None
    """matterport (default): 0 is +y, positive turns right. ros: 0 is +x, positive turns left."""
    holdout: float = 0.1
    """The share of the routes to keep for scoring, as val_seen."""
    seed: int = 0
    """Of which routes those are."""

    def __post_init__(self) -> None:
        require_choice("units", self.units, get_args(Units))
        require_choice("angles", self.angles or "radians", get_args(Angles))
        require_choice("yaw", self.yaw or "matterport", get_args(Yaw))
        require(0.01 <= self.radius <= 100, f"the radius must be 0.01 to 100 m, not {self.radius}")
        require(0 <= self.holdout < 1, f"holdout must be at least 0 and under 1: {self.holdout}")
        require(self.seed >= 0, f"the seed must be at least 0, not {self.seed}")
