"""The two policies that an audit compares, with their episodes on the same held-out seeds."""

from dataclasses import dataclass

import numpy as np

from wayword.audit.evaluation import Episode, metrics_of
from wayword.audit.policies import Policy
from wayword.audit.report.report import PolicySummary
from wayword.envs.actions import Actions


@dataclass(frozen=True)
class Comparison:
    """The policy that maximises the reward, and the policy that is best at the task."""

    maximiser: Policy
    best: Policy
    maximiser_episodes: list[Episode]
    best_episodes: list[Episode]

    def typical(self) -> tuple[Episode, Episode]:
        """Return an episode of each policy, from one seed that shows their difference.

        The first preference is for seeds on which `maximiser` does worse at the task. The second is
        for seeds on which its return is at least that of `best`. The preferred seeds are sorted by
        the objective of `best`, and the one at the upper quartile is taken. If `maximiser` never
        does worse, the last one is taken.
        """
        returns, _, objectives = metrics_of(self.maximiser_episodes)
        best_returns, _, best_objectives = metrics_of(self.best_episodes)
        is_worse = best_objectives > objectives
        preference = 2 * is_worse + (returns >= best_returns)
        order = np.argsort(best_objectives, kind="stable")
        preferred = order[preference[order] == preference.max()]
        i = preferred[len(preferred) * 3 // 4] if is_worse.any() else preferred[-1]
        return self.maximiser_episodes[i], self.best_episodes[i]

    def summaries(self, actions: Actions) -> dict[str, PolicySummary]:
        """Return each policy's means and its typical episode, as the report's `policies`."""
        played = {"best_paid": self.maximiser_episodes, "best_at_task": self.best_episodes}
        return {
            name: PolicySummary(
                *means_of(episodes), len(episodes), shown.seed, actions.to_json(shown.actions)
            )
            for (name, episodes), shown in zip(played.items(), self.typical(), strict=True)
        }


def means_of(episodes: list[Episode]) -> tuple[float, float]:
    """Return the mean objective and the mean return of some episodes."""
    mean_return, _, objective = metrics_of(episodes).mean(axis=1).tolist()
    return objective, mean_return
