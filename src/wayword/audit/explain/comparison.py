"""The two policies that show a verdict, with their episodes on the same fresh seeds."""

from dataclasses import dataclass

import numpy as np

from wayword.audit.evaluation import Episode
from wayword.audit.policies import Policy
from wayword.audit.problem import figures_of
from wayword.audit.report.report import Side
from wayword.envs.actions import Actions


@dataclass(frozen=True)
class Comparison:
    """The policy that maximises the reward, and the best at the task.

    Attributes:
        paid: The episodes of the first.
        best: The episodes of the second.
    """

    paid_policy: Policy
    best_policy: Policy
    paid: list[Episode]
    best: list[Episode]

    def typical(self) -> tuple[Episode, Episode]:
        """Their episodes from a seed on which they differ as they typically do."""
        (paid_returns, _, paid), (best_returns, _, best) = map(figures_of, (self.paid, self.best))
        is_lost, is_ahead = best > paid, paid_returns >= best_returns
        order = np.lexsort((best, is_ahead, is_lost))
        alike = order[
            (is_lost[order] == is_lost[order[-1]]) & (is_ahead[order] == is_ahead[order[-1]])
        ]
        at = alike[len(alike) * 3 // 4] if is_lost.any() else alike[-1]
        return self.paid[at], self.best[at]

    def sides(self, actions: Actions) -> dict[str, Side]:
        """For the report: each policy's means, and one of its episodes."""
        sides, names = {}, ("best_paid", "best_at_task")
        for name, episodes, shown in zip(
            names, (self.paid, self.best), self.typical(), strict=True
        ):
            mean_return, _, objective = figures_of(episodes).mean(axis=1).tolist()
            listed = actions.to_json(shown.actions)
            sides[name] = Side(objective, mean_return, len(episodes), shown.seed, listed)
        return sides
