"""Reward each step of an instruction, or each new maximum of a scalar, only once per episode.

An agent then cannot collect the same reward again by going round in a loop.
"""

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.rewards.repairs.protocol import Repair, RewardSpec
from wayword.rewards.transforms import Transform


class OnceRepair(Repair):
    """`--repair once`, which uses `Once` for an instruction and `NewHighs` for a scalar."""

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        """Return the transform. A temporal formula needs none: its progress is rewarded once."""
        if spec.is_scalar:
            return [NewHighs(spec.num_envs)]
        last_repeats = not spec.has("once", "potential")
        return [] if spec.wording.formula else [Once(spec.num_envs, spec.steps, last_repeats)]


class Once:
    """Reward each step of the instruction at most once per episode.

    With `last_repeats`, the last step is exempt, as in the code of Huang et al. 2023.
    """

    def __init__(self, num_envs: int, num_sentences: int, last_repeats: bool = False) -> None:
        self._last_repeats = last_repeats
        self._is_spent, self._is_exempt = np.zeros((2, num_envs, num_sentences), dtype=bool)

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        self._is_spent[rows] = False
        if self._last_repeats:
            last_step = np.reshape(num_sentences, (-1, 1)) - 1
            self._is_exempt[rows] = np.arange(self._is_spent.shape[1]) == last_step

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        reward = reward * (self._is_exempt | ~self._is_spent)
        self._is_spent |= reward > 0
        return reward


class NewHighs:
    """Reward only the amount by which a value exceeds its maximum so far in the episode.

    The maximum starts at 0, or at the episode's first value if that is negative.
    """

    def __init__(self, num_envs: int, num_sentences: int = 1) -> None:
        self._high = np.full((num_envs, num_sentences), np.nan)

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        self._high[rows] = np.nan

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        before = np.where(np.isnan(self._high), np.minimum(reward, 0.0), self._high)
        self._high = np.maximum(before, reward)
        rise: Floats = self._high - before
        return rise
