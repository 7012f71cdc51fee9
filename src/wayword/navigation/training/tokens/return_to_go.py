"""The return-to-go (Bundele et al. 2024, section 5.2, https://arxiv.org/abs/2403.18454).

This is the conditioning of the Decision Transformer (https://arxiv.org/abs/2106.01345)::

    in training   R_t = D(s_t, G)
    at test       R_t = 0 if s_t = G, and otherwise max(R_0 - the metres walked, 0)

`D(s, G)` is the straight-line distance from the state `s` to the goal `G`. `R_0` is the longest or
the mean path length of the training split, so that it reveals nothing about the test episode.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class ReturnToGo(Token):
    """The token is the distance that is left to the goal, in metres."""

    scale = 10.0  # An R2R path is about this many metres long.
    needs_start = True

    def in_training(self, distance: Floats) -> Floats:
        """Return the distance to the goal before each logged action, unchanged."""
        return distance

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """Return `start` minus the metres travelled, at least 0. Return 0 where `go_on` is 0."""
        return go_on * np.maximum(start - travelled, 0.0)
