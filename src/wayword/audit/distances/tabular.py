"""Estimate the STARC distance between two rewards from a sampled tabular MDP (a "table").

This works only in an environment whose states recur.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wayword.audit.distances.starc import Starc, from_steps
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey
from wayword.audit.optimisers.tabular.mapper import Mapper, TooLarge
from wayword.audit.optimisers.tabular.optimiser import TablePolicy
from wayword.audit.optimisers.tabular.sample import Sample
from wayword.audit.policies import Policy
from wayword.envs.demos import Demo

_MAX_STEPS = 400_000  # The recorder keeps every step in memory.


class SampledTable:
    """A tabular model of an environment, from steps that were sampled evenly over its states.

    `Sample` has one `reward` field, so the second reward is kept in `step_objective`.

    Attributes:
        is_complete: False once an episode has reached a state in which no action was sampled.
        pairs: The number of state-action pairs that were sampled.
    """

    def __init__(self, mapper: Mapper, sample: Sample, gamma: float) -> None:
        self._mapper, self._recorder = mapper, mapper.recorder
        self._sample, self._gamma = sample, gamma
        self._states = set((sample.pair // sample.shape[1]).tolist())
        self.is_complete, self.pairs = True, len(np.unique(sample.pair))

    def optimal_policies(self) -> list[Policy]:
        """Return the optimal policy of each reward."""
        policies: list[Policy] = []
        for reward in self._sample.reward, self._sample.step_objective:
            mdp = replace(self._sample, reward=reward).fit(self._gamma).mdp
            actions, _ = mdp.policy_iteration(mdp.expected_reward, self._gamma)
            policies.append(TablePolicy(self._recorder, actions))
        return policies

    def check_current_state(self) -> None:
        """Mark the table as incomplete if it lacks the environment's current state."""
        self.is_complete = self.is_complete and self._recorder.find_state() in self._states

    def estimates(self, episodes: list[Demo]) -> Iterator[Starc]:
        """Yield estimates of the distance, each from twice as many steps as the one before.

        The episodes' steps are added first, since they may include a transition that was not yet
        sampled.
        """
        recorder = self._recorder
        for episode in episodes:
            recorder.reset(episode.seed)
            for action in episode.actions:
                if recorder.step(recorder.action_index(action)).done:
                    break
        yield from_steps(recorder.sample(), self._gamma)
        while 2 * len(recorder) <= _MAX_STEPS:
            self._mapper.sampler.explore(self._mapper.fit().mdp, len(recorder))
            yield from_steps(recorder.sample(), self._gamma)


def sample_table(
    env: AuditedEnv, survey: Survey, first_seed: int, min_steps: tuple[int, int]
) -> SampledTable | None:
    """Sample a table in half of the remaining budget, or return `None` if it is too large."""
    if env.actions.is_enumerable and not (survey.observer.is_continuous or env.has_cells):
        # If the table is too large, the caller uses random policies' returns instead.
        mapper = Mapper(env, survey, first_seed, has_fallback=True, min_steps=min_steps)
        with suppress(TooLarge), env.budget.share(0.5):
            return SampledTable(mapper, mapper.sample_evenly(), env.gamma)
    return None
