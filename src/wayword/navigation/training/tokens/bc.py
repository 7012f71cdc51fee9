"""Plain behaviour cloning (the baseline of https://arxiv.org/abs/2403.18454).

The agent minimises `-log p(a_t | instruction, history)`. Its reward token, the input that tells a
reward-conditioned agent how good its next action should be, is always 0.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class NoToken(Token):
    """A token that is always 0. The method `stitch` (DAgger) uses it too."""

    def in_training(self, distance: Floats) -> Floats:
        """Return 0 for every logged action."""
        return np.zeros_like(distance)

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """Return 0 for every episode."""
        return np.zeros_like(go_on)
