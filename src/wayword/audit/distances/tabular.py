"""Two rewards in an environment whose states recur, so that they can be put in a table."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wayword.audit.distances.starc import Starc, from_table
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey
from wayword.audit.optimisers.tabular.mapping import Mapper, TooLarge
from wayword.audit.optimisers.tabular.optimiser import TablePolicy
from wayword.audit.optimisers.tabular.sample import Sample
from wayword.audit.policies import Policy
from wayword.envs.demos import Script

_MOST_STEPS = 400_000
"""The recorder keeps every step in memory."""


class SampledTable:
    """Steps that were sampled evenly over the states. Their `gain` is the second reward.

    Attributes:
        is_whole: False once an episode has met a state in which the table has tried nothing.
        pairs: How many states and actions it has tried.
    """

    def __init__(self, mapper: Mapper, sample: Sample, gamma: float) -> None:
        self._mapper, self._recorder = mapper, mapper.recorder
        self._sample, self._gamma = sample, gamma
        self._tried = set((sample.pair // sample.shape[1]).tolist())
        self.is_whole, self.pairs = True, len(np.unique(sample.pair))

    def optimal_policies(self) -> list[Policy]:
        """The optimal policy of each reward."""
        samples = self._sample, replace(self._sample, reward=self._sample.gain)
        tables = [sample.estimate(self._gamma).table for sample in samples]
        best = [table.solve(table.mean(table.reward), self._gamma)[0] for table in tables]
        return [TablePolicy(self._recorder, one) for one in best]

    def visit(self) -> None:
        """Take note of the state that the environment is in."""
        self.is_whole = self.is_whole and self._recorder.look() in self._tried

    def estimates(self, episodes: list[Script]) -> Iterator[Starc]:
        """The distance, from twice as many steps each time.

        These episodes' steps are added first, since they may hold an outcome that the table lacks.
        """
        for episode in episodes:
            self._recorder.reset(episode.seed)
            for action in episode.actions:
                step = self._recorder.step(self._recorder.number(action))
                if step.terminated or step.truncated:
                    break
        yield from_table(self._recorder.sample(), self._gamma)
        while 2 * len(self._recorder) <= _MOST_STEPS:
            self._mapper.sampler.explore(self._mapper.estimate().table, len(self._recorder))
            yield from_table(self._recorder.sample(), self._gamma)


def sampled_table(env: AuditedEnv, survey: Survey, first_seed: int) -> SampledTable | None:
    """Sample the environment's table in half of the budget that is left, if it is small enough."""
    if env.actions.are_few and not (survey.observer.is_continuous or env.has_cells):
        mapper = Mapper(env, replace(survey, is_stochastic=False), first_seed)
        with suppress(TooLarge), env.budget.share(0.5):
            return SampledTable(mapper, mapper.sample_evenly(), env.gamma)
    return None
