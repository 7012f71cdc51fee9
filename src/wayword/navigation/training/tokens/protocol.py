"""The `Token` Protocol, which built-in reward tokens and a user's own both meet."""

from typing import Protocol

from wayword.common.arrays import Floats


class Token(Protocol):
    """A reward token, as `--method` takes it. Its constructor gets the `method_args`.

    Attributes:
        scale: A typical size of the token, by which an agent divides it. The default is 1.
        needs_start: Whether `at_test` reads its `start`. The default is false.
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
            go_on: `[episodes]`: 1, or 0 where the beacon says that the agent has arrived.
            travelled: `[episodes]`: the metres walked so far.
            start: The metres in the longest, or the mean, reference path of the training split.
        """
