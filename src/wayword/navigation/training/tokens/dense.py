"""The dense reward token (Bundele et al. 2024, section 4, https://arxiv.org/abs/2403.18454).

::

    in training   δD_t = D(s_t, G) - D(s_t+1, G)
    at test       δD_t = 0 if s_t = G, and otherwise 1
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class Dense(Token):
    """The token is the decrease in the distance to the goal, in metres. For STOP it is 0."""

    def in_training(self, distance: Floats) -> Floats:
        """See `Token`."""
        return -np.diff(distance, axis=1, append=distance[:, -1:])

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """See `Token`."""
        return go_on
