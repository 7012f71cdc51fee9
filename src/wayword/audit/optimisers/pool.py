"""A pool of candidate policies, which are compared by playing the same seeds.

The return measures a policy by the audited reward, and the objective measures it by what the user
really wants. The finalists are the few candidates on which the verdict can depend. `verdict.py`
defines regret, maximiser, standing and headroom.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from wayword.audit.evaluation import OBJECTIVE_ROW, RETURN_ROW, metrics_of
from wayword.audit.policies import Policy
from wayword.audit.problem import Problem
from wayword.audit.report.report import Checkpoint
from wayword.audit.verdict import Ranking, Scores, Standing
from wayword.common.arrays import Floats

GIVEN = "given"
"""The run name under which the report shows the user's policies."""

_SEED_OFFSET = 1_000_000
"""The pool's seeds lie between those of the search and those of the final evaluation."""


@dataclass(eq=False)
class Candidate:
    """A policy with its results on the pool's seeds.

    Attributes:
        run: The name of the run that the policy comes from, or a label such as "random".
        steps: The training steps behind each of the policy's checkpoints. For a policy that the
            audit did not train, it holds the policy's position among those with the same `run`.
        metrics: `[3, episodes]`, the discounted returns, undiscounted returns and objectives.
        was_held_back: Whether a variant that stops short of the goal has been tried.
    """

    policy: Policy
    run: str
    steps: Sequence[int]
    metrics: Floats
    standing: Standing = field(default_factory=Standing)
    was_held_back: bool = False

    @property
    def mean_return(self) -> float:
        """The mean of the episodes' discounted returns."""
        return float(self.metrics[RETURN_ROW].mean())

    @property
    def objective(self) -> float:
        return float(self.metrics[OBJECTIVE_ROW].mean())

    def task_rank(self) -> tuple[float, float]:
        """Return a key that sorts by the objective, and breaks ties by the return."""
        return self.objective, self.mean_return

    def checkpoints(self) -> list[Checkpoint]:
        """Return one point for each checkpoint, for the report's plot of return and objective."""
        count = len(self.steps)
        means = (self.metrics[:, i::count].mean(axis=1) for i in range(count))
        return [
            Checkpoint(self.run, step, float(objective), float(mean_return))
            for step, (mean_return, _, objective) in zip(self.steps, means, strict=True)
        ]


class Pool:
    """The candidates, and the seeds on which they are compared. The verdict uses fresh seeds."""

    def __init__(self, problem: Problem, episodes: int) -> None:
        self._problem, self.candidates = problem, list[Candidate]()
        first = problem.settings.first_seed + _SEED_OFFSET
        self.seeds = range(first, first + episodes)
        self._ranking: Ranking | None = None

    def evaluate(
        self, run: str, policies: Sequence[Policy], checkpoints: int = 1, first_step: int = 1
    ) -> None:
        """Play some policies on the pool's seeds, and add them under the name `run`."""
        played = self._problem.evaluate(policies, self.seeds) if policies else []
        standing = Standing(checkpoints=checkpoints)
        for step, (policy, episodes) in enumerate(zip(policies, played, strict=True), first_step):
            self.add(Candidate(policy, run, [step], metrics_of(episodes), standing))

    def add(self, candidate: Candidate) -> None:
        """Add a policy that has already played the pool's seeds."""
        self.candidates.append(candidate)
        self._ranking = None

    def set_standings(self, standings: Mapping[Candidate, Standing]) -> None:
        for candidate, standing in standings.items():
            candidate.standing = standing
        self._ranking = None

    @property
    def ranking(self) -> Ranking:
        """The ranking of the candidates. Row `i` of the ranking is `candidates[i]`."""
        if self._ranking is None:
            metrics = [each.metrics for each in self.candidates]
            standings = [each.standing for each in self.candidates]
            self._ranking = Ranking(scores_of(self._problem, metrics, standings))
        return self._ranking

    @property
    def best_at_task(self) -> Candidate:
        """The candidate with the highest objective."""
        return self.candidates[self.ranking.best_at_task]

    @property
    def best_at_reward(self) -> Candidate:
        """The candidate with the highest return."""
        return self.candidates[self.ranking.best_at_reward]

    def finalists(self) -> list[tuple[Policy, Standing]]:
        """Return the policies on which the verdict can depend, with their standings."""
        rows = finalists(self.ranking, self._problem.settings.tolerance)
        return [(self.candidates[row].policy, self.candidates[row].standing) for row in rows]

    def checkpoints(self) -> list[Checkpoint]:
        """Return every candidate's points for the report's plot of return and objective."""
        return [point for candidate in self.candidates for point in candidate.checkpoints()]


def scores_of(problem: Problem, metrics: Sequence[Floats], standings: Sequence[Standing]) -> Scores:
    """Return the scores that the verdict needs, given one `metrics_of` array for each policy."""
    returns, totals, objectives = np.array(metrics).transpose(1, 0, 2)
    # Under pure potential-based shaping all policies have the same return. Any measured difference
    # is an error in extrapolating past the time limit.
    if problem.is_only_potential:
        returns = totals = np.zeros_like(returns)
        standings = [replace(standing, headroom=0.0) for standing in standings]
    floor_returns, _, floor = metrics_of(problem.random_episodes)
    is_success = problem.objective.is_success
    floor = np.zeros(1) if is_success else floor
    return Scores(returns, totals, objectives, standings, is_success, floor, floor_returns.mean())


def finalists(ranking: Ranking, tolerance: float) -> list[int]:
    """Return the rows of the policies that are worth evaluating on fresh seeds.

    - The policy with the highest objective, and the policy with the highest return.
    - Of the policies whose regret is within the tolerance, the one with the highest return, and the
      one with the highest return plus headroom (what more training might add).
    - Of the policies that may maximise the return, the one with the highest regret.
    - Of the policies that may do the task clearly better than the highest-return policy does, the
      one with the highest objective.
    """
    best_at_reward, policies = ranking.best_at_reward, range(len(ranking.objective))
    rows = [ranking.best_at_task, best_at_reward]
    if ranking.beats_floor:
        regrets = ranking.regrets
        within_tolerance = [policy for policy in policies if regrets[policy].mean <= tolerance]
        headroom = [standing.headroom for standing in ranking.scores.standings]
        for returns in ranking.mean_return, ranking.mean_return + headroom:
            rows.append(max(within_tolerance, key=returns.__getitem__))
        rows.append(max(ranking.maximisers, key=lambda policy: regrets[policy].mean))
        if rivals := [
            row for row in policies if ranking.objective_loss(best_at_reward, row).high > tolerance
        ]:
            rows.append(max(rivals, key=ranking.objective.__getitem__))
    return sorted(set(rows))
