"""Two agents' predictions for the same episodes, and the paired differences of their metrics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wayword.common.arrays import Floats, Ints
from wayword.common.statistics import clustered_interval, episode_interval
from wayword.navigation.evaluation.predictions import Predictions
from wayword.navigation.evaluation.scores import difference_limits, per_episode_metrics


@dataclass(frozen=True, eq=False)
class Pair:
    """The predictions of the agents A and B, for the same episodes in the same order."""

    names: tuple[str, str]
    sides: tuple[Predictions, Predictions]

    @cached_property
    def metrics(self) -> list[dict[str, Floats]]:
        """Every metric of each episode, for A and for B."""
        return [per_episode_metrics(side.episodes, side.paths) for side in self.sides]

    @cached_property
    def building(self) -> Ints:
        """Each episode's building, as an index into `graph.scans`."""
        return self.sides[0].episodes.graph.building[self.sides[0].paths.start]

    def summary(self) -> dict[str, Any]:
        """Return each metric's means, difference and confidence intervals for the difference."""
        first, second = self.metrics
        result: dict[str, Any] = {}
        for name in first:
            a, b, differences = first[name].mean(), second[name].mean(), first[name] - second[name]
            limits = difference_limits(name)
            over_instructions = episode_interval(differences, limits)
            over_buildings = clustered_interval(differences, self.building, limits)
            result[name] = {
                "a": float(a),
                "b": float(b),
                "difference": float(a - b),
                "over_instructions": list(over_instructions) if over_instructions else None,
                "over_buildings": list(over_buildings) if over_buildings else None,
            }
        return result | {"episodes": len(self.building), "buildings": len(set(self.building))}
