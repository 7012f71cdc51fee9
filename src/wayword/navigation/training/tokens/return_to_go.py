"""The return-to-go (Bundele et al. 2024, section 5.2, https://arxiv.org/abs/2403.18454).

This is the conditioning of the Decision Transformer (https://arxiv.org/abs/2106.01345)::

    in training   R_t = D(s_t, G)
    at test       R_t = 0 if s_t = G, and otherwise max(R_0 - the metres walked, 0)

`R_0` is the length of a reference path of the training split, so that nothing leaks from the test.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class ReturnToGo(Token):
    """The token is the distance that is left to the goal, in metres."""

    scale = 10.0  # An R2R path is about this many metres long.
    needs_start = True

    def in_training(self, distance: Floats) -> Floats:
        """See `Token`."""
        return distance

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """See `Token`."""
        return go_on * np.maximum(start - travelled, 0.0)
