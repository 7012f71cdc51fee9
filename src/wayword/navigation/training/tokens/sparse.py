"""The sparse reward token (Bundele et al. 2024, section 4, https://arxiv.org/abs/2403.18454).

::

    in training   δD_t = sign(D(s_t, G) - D(s_t+1, G))
    at test       δD_t = 0 if s_t = G, and otherwise 1

Unlike the dense token, it has the same scale in training as at test.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class Sparse(Token):
    """The token is 1 for a move towards the goal, -1 for a move away, and 0 for STOP."""

    def in_training(self, distance: Floats) -> Floats:
        """See `Token`."""
        sign: Floats = np.sign(-np.diff(distance, axis=1, append=distance[:, -1:]))
        return sign

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """See `Token`."""
        return go_on
