"""The sparse reward token (Bundele et al. 2024, section 4, https://arxiv.org/abs/2403.18454).

::

    in training   δD_t = sign(D(s_t, G) - D(s_t+1, G))
    at test       δD_t = 0 if s_t = G, and otherwise 1

`D(s, G)` is the straight-line distance from the state `s` to the goal `G`. The agent is given the
token as an input, to tell it how good its next action should be. Unlike the dense token, the sparse
token has the same scale in training as at test.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class Sparse(Token):
    """The token is 1 for a move towards the goal, -1 for a move away, and 0 for STOP."""

    def in_training(self, distance: Floats) -> Floats:
        """Return the sign of the decrease in `distance[episodes, steps]` at each step."""
        sign: Floats = np.sign(-np.diff(distance, axis=1, append=distance[:, -1:]))
        return sign

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """Return `go_on`, which is 1 until the agent is told that it has arrived, and then 0."""
        return go_on
