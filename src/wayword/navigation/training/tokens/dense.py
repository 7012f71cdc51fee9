"""The dense reward token (Bundele et al. 2024, section 4, https://arxiv.org/abs/2403.18454).

::

    in training   δD_t = D(s_t, G) - D(s_t+1, G)
    at test       δD_t = 0 if s_t = G, and otherwise 1

`D(s, G)` is the straight-line distance from the state `s` to the goal `G`. The agent is given the
token as an input, to tell it how good its next action should be.
"""

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.training.tokens.protocol import Token


class Dense(Token):
    """The token is the decrease in the distance to the goal, in metres. For STOP it is 0."""

    def in_training(self, distance: Floats) -> Floats:
        """Return the decrease in `distance[episodes, steps]` from each step to the next."""
        return -np.diff(distance, axis=1, append=distance[:, -1:])

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """Return `go_on`, which is 1 until the agent is told that it has arrived, and then 0."""
        return go_on
