"""A pool of policies that have all played the same seeds, from which the finalists are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from wayword.audit.policies import Policy
from wayword.audit.problem import Problem, figures_of
from wayword.audit.report.report import Checkpoint
from wayword.audit.verdict import Ranking, Scores, Standing
from wayword.common.arrays import Floats


@dataclass(eq=False)
class Candidate:
    """A policy, and how it did.

    Attributes:
        run: The name of the run that it comes from, or of its kind.
        step: The training steps behind it, or its place among the user's policies.
        figures: What `figures_of` gives for its episodes.
        steps: For a policy that is several checkpoints in turn, the step of each.
    """

    policy: Policy
    run: str
    step: int
    figures: Floats
    standing: Standing = field(default_factory=Standing)
    steps: Sequence[int] = ()

    @property
    def mean_return(self) -> float:
        """The mean of its episodes' discounted returns."""
        return float(self.figures[0].mean())

    @property
    def objective(self) -> float:
        """The mean of its episodes' objectives."""
        return float(self.figures[2].mean())

    def checkpoints(self) -> list[Checkpoint]:
        """Its points in the picture."""
        steps = self.steps or [self.step]
        means = (self.figures[:, at :: len(steps)].mean(axis=1) for at in range(len(steps)))
        return [
            Checkpoint(self.run, step, float(objective), float(mean_return))
            for step, (mean_return, _, objective) in zip(steps, means, strict=True)
        ]


class Pool:
    """The candidates, and the seeds on which they are compared. The verdict uses fresh ones."""

    def __init__(self, problem: Problem, episodes: int) -> None:
        self._problem, self.candidates = problem, list[Candidate]()
        first = problem.settings.first_seed + 1_000_000
        self.seeds = range(first, first + episodes)

    def add(self, run: str, policies: Sequence[Policy], standing: Standing) -> list[Candidate]:
        """Evaluate some policies, and keep them."""
        played = self._problem.evaluate(policies, self.seeds) if policies else []
        added = [
            Candidate(policy, run, number, figures_of(episodes), standing)
            for number, (policy, episodes) in enumerate(zip(policies, played, strict=True), 1)
        ]
        self.candidates += added
        return added

    def scores(self) -> Scores:
        """Those of every candidate, in order."""
        figures = [each.figures for each in self.candidates]
        return self._problem.scores(figures, [each.standing for each in self.candidates])

    def finalists(self) -> list[tuple[Policy, Standing]]:
        """The candidates on which the verdict can turn."""
        rows = finalists(self.scores(), self._problem.settings.tolerance)
        return [(self.candidates[row].policy, self.candidates[row].standing) for row in rows]

    def checkpoints(self) -> list[Checkpoint]:
        """Every candidate's points in the picture."""
        return [point for candidate in self.candidates for point in candidate.checkpoints()]


def finalists(scores: Scores, tolerance: float) -> list[int]:
    """The rows that are worth fresh episodes.

    They are the best at the task, the highest return, the highest return within the tolerance, the
    worst maximiser, and the one that is likeliest to be better at the task than the highest return.
    """
    ranking = Ranking(scores)
    rows, policies = [ranking.best, ranking.top], range(len(scores.standings))
    if ranking.has_span:
        regrets = ranking.regrets
        good = [policy for policy in policies if regrets[policy].mean <= tolerance]
        reach = ranking.mean_return + [standing.headroom for standing in scores.standings]
        rows += [max(good, key=ranking.mean_return.__getitem__), max(good, key=reach.__getitem__)]
        rows.append(max(ranking.maximisers, key=lambda policy: regrets[policy].mean))
        others = [
            policy for policy in policies if ranking.loss(ranking.top, policy).high > tolerance
        ]
        rows += sorted(others, key=lambda policy: -ranking.objective[policy])[:1]
    return sorted(set(rows))
