"""Explore an environment until all its states are known and each action has been tried in them.

A pair is a state-action pair, and a table is a tabular model of the environment. To refine the
states is to add hidden variables to them, so that they become Markov (see `recorder.py`).
"""

from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.survey import Survey
from wayword.audit.optimisers.tabular.recorder import Recorder
from wayword.audit.optimisers.tabular.sample import Model, Sample
from wayword.audit.optimisers.tabular.sampler import Sampler
from wayword.common.tabular import TabularMDP

MIN_STEPS = 5000, 16_000
"""The fewest steps from which a deterministic and a stochastic model are estimated."""

_STEPS_PER_PAIR = 5, 40
"""The mean number of samples that a pair needs, in a deterministic and in a stochastic model."""

_MAX_STATES = 4000
_AFFORDABLE_TRIES = 8  # A table fits the budget if each pair can be tried this many times.
_SMALL_TABLE_PAIRS = 200  # A table this small is attempted even if slow steps leave little time.

_GROWTH, _PATIENCE = 1.02, 2000
"""Exploration ends if the number of tried pairs has not grown by the factor `_GROWTH` for at least
`_PATIENCE` steps."""

_MIN_ROUND, _MIN_EVEN_ROUND = 300, 1000
"""The fewest steps between two fits of the model, in `explore` and in `sample_evenly`. Fitting and
planning are slow, so they are not done after every episode."""

_FIRST_REFINEMENT = 1500
"""States are first refined after this many steps, and again whenever the step count has doubled."""


class TooLarge(Exception):
    """The states are too many to try each action in, or they are continuous after all."""


class Mapper:
    """Explores an environment with a `Sampler`, and keeps the steps in a `Recorder`.

    Args:
        has_fallback: Whether the caller has another method. If so, a table that does not fit the
            budget is given up. If not, it is sampled as far as the budget goes.
        min_steps: The fewest steps for a deterministic and for a stochastic model.
    """

    def __init__(
        self,
        env: AuditedEnv,
        survey: Survey,
        first_seed: int,
        *,
        has_fallback: bool,
        min_steps: tuple[int, int] = MIN_STEPS,
    ) -> None:
        self._env, self._survey = env, survey
        self._has_fallback, self._min_steps = has_fallback, min_steps
        self.recorder = Recorder(env, survey.observer)
        self.sampler = Sampler(env, self.recorder, first_seed)

    @property
    def pairs(self) -> int:
        """The number of state-action pairs that are known to exist."""
        return sum(map(len, self.recorder.choices))

    def untried_pairs(self, mdp: TabularMDP) -> int:
        """Return how many available actions have not been tried, in the states of `mdp`."""
        available = sum(map(len, self.recorder.choices[: mdp.shape[0]]))
        return available - int((mdp.pair_counts >= 1).sum())

    def fit(self) -> Model:
        """Return the maximum-likelihood model of the steps so far."""
        return self.recorder.sample().fit(self._env.gamma)

    def steps_needed(self, model: Model) -> int:
        """Return the number of steps from which a model like this one can be trusted."""
        is_stochastic = model.is_stochastic
        return max(_STEPS_PER_PAIR[is_stochastic] * self.pairs, self._min_steps[is_stochastic])

    def refine(self) -> bool:
        """Add every predictive feature to the state, and return whether any was added."""
        has_changed = self.recorder.refine()
        if self.recorder.state_includes_noise and self._survey.observer.has_real_noise:
            raise TooLarge
        return has_changed

    def explore(self, may_give_up: bool) -> Model:
        """Explore until every pair has been tried or no new pairs are found. Return the model."""
        recorder, model = self.recorder, None
        tried_pairs, grown_at, refined_at = 0, 0, len(recorder)
        while True:
            if recorder.has_steps:
                model = self.fit()
                if may_give_up and self._is_too_large():
                    raise TooLarge
                untried = self.untried_pairs(model.mdp)
                if self.pairs - untried > _GROWTH * tried_pairs:
                    tried_pairs, grown_at = self.pairs - untried, len(recorder)
                if not untried or len(recorder) > grown_at + max(grown_at // 2, _PATIENCE):
                    return model
            self.sampler.explore(model.mdp if model else None, max(len(recorder) // 6, _MIN_ROUND))
            if len(recorder) > max(2 * refined_at, _FIRST_REFINEMENT):
                refined_at = len(recorder)
                if self.refine():
                    tried_pairs = 0

    def sample_evenly(self) -> Sample:
        """Return enough steps for a model, gathered by exploration that favours no policy."""
        while True:
            model = self.explore(may_give_up=True)
            missing_steps = self.steps_needed(model) - len(self.recorder)
            if missing_steps > 0:
                self.sampler.explore(model.mdp, max(missing_steps // 2, _MIN_EVEN_ROUND))
            if not self.refine() and missing_steps <= 0:
                return self.recorder.sample()

    def _is_too_large(self) -> bool:
        affordable_pairs = (len(self.recorder) + self._env.budget.calls_left) / _AFFORDABLE_TRIES
        if self._survey.is_slow:
            affordable_pairs = max(affordable_pairs, _SMALL_TABLE_PAIRS)
        is_over_budget = self._has_fallback and self.pairs > affordable_pairs
        return is_over_budget or len(self.recorder.choices) > _MAX_STATES
