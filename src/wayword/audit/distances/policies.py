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
"""With more, a policy's return says more of a reward's detail, but stands out less from noise."""

_HOLDING = 0.7, 0.95
"""The probabilities of holding an action, which takes an episode far from its start."""

_STRAYING = 0.0, 0.3
"""The probabilities with which an optimal policy takes a random action."""


def random_policies(seen: Survey, optimal: list[Policy], is_text: bool) -> Iterator[Policy]:
    """Give policies without end, a third of them uniformly random. Each has a seed of its own."""
    uniform = RandomPolicy()
    others = [(policy, straying) for straying in _STRAYING for policy in optimal]
    others += [(RandomPolicy(holding), 0.0) for holding in _HOLDING]
    columns = seen.observer.unclocked
    if columns is not None and not is_text:
        rows = np.array([numbers(one)[columns] for episode in seen.observations for one in episode])
        others += [(_Reactive(np.nan_to_num(rows, posinf=0, neginf=0), columns), 0.0)] * 2
    varied = cycle(others)
    for number in count():
        policy, straying = (uniform, 0.0) if number % 3 == 0 else next(varied)
        yield _Straying(policy, straying, 2 * number)


@dataclass(frozen=True)
class _Straying:
    """A policy that takes a random action with some probability, and has a seed of its own."""

    policy: Policy
    probability: float
    seed: int

    def begin(self, env: View, seed: int) -> Actor:
        own, other = self.policy.begin(env, self.seed), RandomPolicy().begin(env, self.seed + 1)
        random = Random(self.seed)
        return lambda: other() if random.random() < self.probability else own()


class _Reactive:
    """A random action for each of some regions, which lie around randomly chosen observations.

    A fixed series of actions cannot show a reward for answering what the environment has drawn.
    """

    def __init__(self, rows: Floats, columns: Ints) -> None:
        self._scale = np.where(rows.std(axis=0) > 0, rows.std(axis=0), np.inf)
        self._rows, self._columns = rows / self._scale, columns

    def begin(self, env: View, seed: int) -> Actor:
        random = Random(f"regions {seed}")
        centres = self._rows[random.choices(range(len(self._rows)), k=_REGIONS)]
        actions = [env.actions.draw(random, env.info) for _ in centres]
        # The nearest centre is the highest of these linear functions.
        slopes, offsets = centres / self._scale, (centres**2).sum(axis=1) / 2

        def act() -> Action:
            nearness = slopes @ numbers(env.observation)[self._columns] - offsets
            return actions[int(nearness.argmax())]

        return act
