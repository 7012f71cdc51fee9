"""The `Token` Protocol, which both built-in and custom reward tokens implement.

A reward token is a number, given to the agent at each step, that says how good its next action
should be.
"""

from typing import Protocol

from wayword.common.arrays import Floats


class Token(Protocol):
    """A rule for computing reward tokens, for `--method`. Its constructor gets `method_args`.

    Attributes:
        scale: The token's typical magnitude. An agent divides the token by this. The default is 1.
        needs_start: Whether `at_test` uses its argument `start`. The default is false.
    """

    scale: float = 1.0
    needs_start: bool = False

    def in_training(self, distance: Floats) -> Floats:
        """Return the token of each logged action, as `[episodes, steps]`.

        Args:
            distance: `[episodes, steps]`: the straight-line metres to the goal before each action.
                Past its end, an episode repeats its last distance.
        """

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """Return the token to act on, as `[episodes]`, without knowing where the goal is.

        Args:
            go_on: `[episodes]`: 0 where the agent is told that it has reached the goal, else 1.
            travelled: `[episodes]`: the metres walked so far.
            start: The initial return-to-go: the longest or mean training path's length, in metres.
        """
