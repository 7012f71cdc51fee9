"""Behaviour cloning: no token at all (the baseline of https://arxiv.org/abs/2403.18454).

The agent minimises `-log p(a_t | instruction, history)`, and its token is always 0.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class NoToken(Token):
    """A token that is always 0. `stitch` uses it too, since its teacher replaces the token."""

    def in_training(self, distance: Floats) -> Floats:
        """See `Token`."""
        return np.zeros_like(distance)

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """See `Token`."""
        return np.zeros_like(go_on)
