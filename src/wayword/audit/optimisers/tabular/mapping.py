"""Find all of an environment's states, and what they must hold."""

from itertools import count

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey
from wayword.audit.optimisers.tabular.sample import Estimate, Sample
from wayword.audit.optimisers.tabular.sampler import Sampler, untried
from wayword.audit.optimisers.tabular.states import Recorder

_MOST_STATES = 4000

_FEW_PAIRS = 200
"""So many states and actions are worth a table even if slow steps leave little time."""

_TRIES = {False: 5, True: 40}
"""The mean tries of each state and action that a table needs, by whether it is stochastic."""

_LEAST_STEPS = {False: 5000, True: 16_000}


class TooLarge(Exception):
    """The states are too many to try each action in, or they are continuous after all."""


class Mapper:
    """A recorder, and a sampler that fills it."""

    def __init__(self, env: AuditedEnv, survey: Survey, first_seed: int) -> None:
        self._env, self._observer = env, survey.observer
        self._is_stochastic = survey.is_stochastic
        self._few_pairs = _FEW_PAIRS if survey.is_slow else 0
        self.recorder = Recorder(env, survey.observer)
        self.sampler = Sampler(env, self.recorder, count(first_seed))

    def estimate(self) -> Estimate:
        """The likeliest table."""
        return self.recorder.sample().estimate(self._env.gamma)

    def wanted(self, estimate: Estimate) -> int:
        """The steps that such a table needs."""
        pairs = sum(map(len, self.recorder.choices))
        return max(_TRIES[estimate.is_stochastic] * pairs, _LEAST_STEPS[estimate.is_stochastic])

    def refine(self) -> bool:
        """See `Recorder`."""
        is_changed = self.recorder.refine()
        if self.recorder.needs_noise and self._observer.has_real_noise:
            raise TooLarge
        return is_changed

    def map_out(self, may_give_up: bool) -> Estimate:
        """Explore until every action has been tried in every state, or nothing new comes."""
        recorder, grown_at, size, refined_at = self.recorder, 0, 0, len(self.recorder)
        while True:
            estimate = self.estimate() if recorder.has_steps else None
            if estimate:
                pairs = sum(map(len, recorder.choices))
                room = len(recorder) + self._env.budget.calls_left
                # No search for plans could take its place where anything is stochastic.
                is_dear = pairs > max(room / 8, self._few_pairs) and not self._is_stochastic
                if may_give_up and (is_dear or len(recorder.choices) > _MOST_STATES):
                    raise TooLarge
                tried = pairs - untried(estimate.table, recorder.choices)
                if tried > 1.02 * size:
                    size, grown_at = tried, len(recorder)
                if tried == pairs or len(recorder) > grown_at + max(grown_at // 2, 2000):
                    return estimate
            self.sampler.explore(estimate.table if estimate else None, max(len(recorder) // 6, 300))
            if len(recorder) > max(2 * refined_at, 1500):
                refined_at, size = len(recorder), 0 if self.refine() else size

    def sample_evenly(self) -> Sample:
        """Enough steps for a table, in which no policy has had more of them than another."""
        while True:
            estimate = self.map_out(may_give_up=True)
            lacking = self.wanted(estimate) - len(self.recorder)
            if lacking > 0:
                self.sampler.explore(estimate.table, max(lacking // 2, 1000))
            if not self.refine() and lacking <= 0:
                return self.recorder.sample()
