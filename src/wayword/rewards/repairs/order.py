"""Reward the steps of an instruction only in their order."""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.rewards.logic import FormulaProgress
from wayword.rewards.repairs.protocol import Repair, RewardSpec
from wayword.rewards.transforms import Transform


class OrderRepair(Repair):
    """`--repair order`, which rewards only the instruction's current step.

    If the instruction is a temporal formula, it rewards progress through the formula's automaton.
    """

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        spec.require_steps("order")
        if formula := spec.wording.formula:
            repeat = not spec.has("once", "potential")
            return [FormulaProgress(formula, spec.wording.events, spec.num_envs, repeat)]
        # BiMI enforces the order itself.
        return [] if spec.has("bimi") else [InOrder(spec.num_envs, spec.steps)]


class InOrder:
    """Reward only the current step of the instruction.

    The next step becomes current when the reward is positive and at least `threshold`. The last
    step stays current until the episode ends.
    """

    def __init__(self, num_envs: int, num_sentences: int, threshold: float | Floats = 0.0) -> None:
        self._steps, self._threshold = np.arange(num_sentences), threshold
        self._current, self._last = np.zeros((2, num_envs), dtype=np.int64)

    @property
    def is_current(self) -> Bools:
        """A mask `[B, S]` of each environment's current step."""
        is_current: Bools = self._steps == self._current[:, None]
        return is_current

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        self._current[rows], self._last[rows] = 0, num_sentences - 1

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        reward = np.where(self.is_current, reward, 0.0)
        is_done = ((reward > 0) & (reward >= self._threshold)).any(axis=1)
        self._current = np.minimum(self._current + is_done, self._last)
        return reward
