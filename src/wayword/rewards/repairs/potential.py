"""Potential-based shaping (Ng, Harada and Russell 1999), which keeps every optimal policy.

::

    F(s, s') = gamma * Φ(s') - Φ(s)

The potential Φ is 0 in the first state and in a terminal state, so the discounted shaping of every
terminated episode sums to 0, whatever the agent did. This is Proposition 3.5 of Huang et al. 2023
(https://arxiv.org/abs/2305.16621).
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.rewards.repairs.protocol import Repair, RewardSpec
from wayword.rewards.transforms import Transform


class PotentialRepair(Repair):
    """`--repair potential`.

    Φ is `alpha` times one of these:

    - For an instruction, the number of completed steps.
    - For a temporal formula, the progress towards satisfying it.
    - For a scalar reward, its current value.
    """

    uses = ("alpha",)

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        num_envs, num_sentences, settings = spec.num_envs, spec.steps, spec.settings
        shaping = PotentialShaping(num_envs, num_sentences, settings.gamma, settings.alpha)
        if spec.is_scalar and not spec.has("once"):
            return [shaping]
        counts_steps = not (spec.is_scalar or spec.wording.formula)
        return [Total(num_envs, num_sentences, count=counts_steps), shaping]


class Total:
    """Return the episode's sum of rewards so far, or its number of positive rewards if `count`."""

    def __init__(self, num_envs: int, num_sentences: int, count: bool) -> None:
        self._count, self._total = count, np.zeros((num_envs, num_sentences))

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        self._total[rows] = 0.0

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        self._total += (reward > 0) if self._count else reward
        return self._total.copy()


class PotentialShaping:
    """Return `F(s, s')`, where Φ(s') is `alpha` times the input."""

    def __init__(self, num_envs: int, num_sentences: int, gamma: float, alpha: float) -> None:
        self._gamma, self._alpha, self._phi = gamma, alpha, np.zeros((num_envs, num_sentences))

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        self._phi[rows] = 0.0

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        phi, self._phi = self._phi, self._alpha * reward * ~terminated[:, None]
        return self._gamma * self._phi - phi
