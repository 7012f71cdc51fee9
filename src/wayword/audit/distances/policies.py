"""The random policies on whose episodes two rewards are compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle
from random import Random

import numpy as np

from wayword.audit.envs.observations import numbers
from wayword.audit.envs.survey import Survey
from wayword.audit.policies import Actor, Policy, RandomPolicy, View
from wayword.common.arrays import Floats, Ints
from wayword.envs.actions import Action

_REGIONS = 16
"""The number of regions in `_RandomRegions`. More give finer detail, but noisier estimates."""

_HOLD_PROBABILITIES = 0.7, 0.95  # Repeating an action takes the agent far from its start.
_EPSILONS = 0.0, 0.3  # The probabilities with which an optimal policy takes a random action.


def random_policies(survey: Survey, optimal: list[Policy], is_text: bool) -> Iterator[Policy]:
    """Yield independently seeded policies without end, a third of them uniformly random.

    The others are the `optimal` policies with and without noise, policies that tend to repeat their
    last action, and `_RandomRegions`. `is_text` says whether the actions are text.
    """
    others = [(policy, epsilon) for epsilon in _EPSILONS for policy in optimal]
    others += [(RandomPolicy(hold), 0.0) for hold in _HOLD_PROBABILITIES]
    columns = survey.observer.unclocked  # The observation's columns, except step counters.
    if columns is not None and not is_text:
        rows = [numbers(each)[columns] for episode in survey.observations for each in episode]
        reactive = _RandomRegions(np.nan_to_num(rows, posinf=0, neginf=0), columns)
        others += [(reactive, 0.0), (reactive, 0.0)]
    other_policies = cycle(others)
    for index in count():
        policy, epsilon = (RandomPolicy(), 0.0) if index % 3 == 0 else next(other_policies)
        yield _EpsilonRandom(policy, epsilon, seed=2 * index)


@dataclass(frozen=True)
class _EpsilonRandom:
    """A policy that acts at random with probability `epsilon`, and otherwise follows `policy`.

    Its random choices come from its own `seed`, and not from the episode's seed.
    """

    policy: Policy
    epsilon: float
    seed: int

    def begin(self, env: View, seed: int) -> Actor:
        act, explore = self.policy.begin(env, self.seed), RandomPolicy().begin(env, self.seed + 1)
        random = Random(self.seed)
        return lambda: explore() if random.random() < self.epsilon else act()


class _RandomRegions:
    """A random policy that reacts to the observation.

    It picks some observations at random as centres, and gives each centre a random action. At each
    step it takes the action of the nearest centre. A policy that ignored its observations could not
    reveal a reward for reacting to random events.
    """

    def __init__(self, observations: Floats, columns: Ints) -> None:
        self._scale = np.where(observations.std(axis=0) > 0, observations.std(axis=0), np.inf)
        self._scaled, self._columns = observations / self._scale, columns

    def begin(self, env: View, seed: int) -> Actor:
        random = Random(f"regions {seed}")
        centres = self._scaled[random.choices(range(len(self._scaled)), k=_REGIONS)]
        actions = [env.actions.sample(random, env.info) for _ in centres]
        # The nearest centre is the one for which this linear function is highest.
        slopes, offsets = centres / self._scale, (centres**2).sum(axis=1) / 2

        def act() -> Action:
            nearness = slopes @ numbers(env.observation)[self._columns] - offsets
            return actions[int(nearness.argmax())]

        return act
