"""BiMI (Huang et al. 2024, https://arxiv.org/abs/2409.15922): a binary reward with a penalty.

A step of the instruction *fires* when its score is above the threshold `τ`. Only the current step
is rewarded::

    r = max(0, fired - 0.95 * p)

`fired` is 1 or 0. `p` measures how often the step fired out of turn in the previous episode: it is
the number of times that the step fired while another step was current, divided by the number of
times that it was scored. A step that often fires out of turn therefore gets less reward.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import require
from wayword.rewards.repairs.order import InOrder
from wayword.rewards.repairs.protocol import Repair, RewardSpec
from wayword.rewards.repairs.threshold import threshold_of
from wayword.rewards.transforms import Transform

_PENALTY_WEIGHT = 0.95


class BimiRepair(Repair):
    """`--repair bimi`.

    τ is a conformal threshold if the reward has calibration scores, and otherwise `--threshold`.
    """

    uses = ("threshold",)

    def transforms(self, spec: RewardSpec) -> list[Transform]:
        spec.require_steps("bimi")
        require(
            not spec.wording.formula,
            "the repair bimi needs steps in order, and this task has a formula",
        )
        return [Bimi(spec.num_envs, spec.steps, threshold_of(spec), spec.every)]


class Bimi:
    """BiMI's reward for the current step. Scores arrive once in `every` environment steps."""

    def __init__(
        self, num_envs: int, num_sentences: int, threshold: float | Floats, every: int = 1
    ) -> None:
        self._order, self._threshold, self._every = (
            InOrder(num_envs, num_sentences),
            threshold,
            every,
        )
        self._p, self._fired_out_of_turn = np.zeros((2, num_envs, num_sentences))
        self._time = np.zeros((num_envs, 1), dtype=np.int64)

    def begin(self, rows: Bools, num_sentences: Ints | int) -> None:
        n_scores = self._time // self._every
        was_scored = rows[:, None] & (n_scores > 0)
        np.divide(self._fired_out_of_turn, n_scores, out=self._p, where=was_scored)
        self._fired_out_of_turn[rows], self._time[rows] = 0.0, 0
        self._order.begin(rows, num_sentences)

    def __call__(self, reward: Floats, terminated: Bools) -> Floats:
        fired = reward > self._threshold
        self._fired_out_of_turn += fired & ~self._order.is_current
        self._time += 1
        return self._order(np.maximum(fired - _PENALTY_WEIGHT * self._p, 0.0), terminated)

    def save_state(self) -> Mapping[str, Any]:
        """Return `p[B, S]`, which carries over from one episode to the next."""
        return {"carried": self._p.copy()}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self._p[:] = state["carried"]
