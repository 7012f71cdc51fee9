"""Check a user's reward token, and report its errors as bad input.

A reward token is a number, given to the agent at each step, that says how good its next action
should be. `Token` is the Protocol of the objects that compute one.
"""

import reprlib
from typing import Any

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import require, user_code_error

TOKEN_USAGE = "a token has in_training(distance) and at_test(go_on, travelled, start)"


class CheckedToken:
    """A user's `Token`, whose results are checked. The constructor tries it on example inputs."""

    def __init__(self, name: str, token: Any) -> None:
        self._name, self._token = name, token
        self.scale = getattr(token, "scale", 1.0)
        self.needs_start = getattr(token, "needs_start", False)
        for method in "in_training", "at_test":
            has_method = callable(getattr(token, method, None))
            require(has_method, f"{name}: has no {method}; {TOKEN_USAGE}")
        require(
            isinstance(self.scale, int | float) and 0 < self.scale < np.inf,
            f"{name}: its scale must be a number above 0, not {self.scale!r}",
        )
        self.in_training(np.array([[4.0, 2.0, 1.0], [3.0, 5.0, 5.0]]))
        self.at_test(np.array([1.0, 0.0]), np.array([0.0, 2.0]), 10.0)

    def in_training(self, distance: Floats) -> Floats:
        """Call the user's `in_training`, and check that its result is finite and well shaped."""
        return self._call("in_training", distance)

    def at_test(self, go_on: Floats, travelled: Floats, start: float) -> Floats:
        """Call the user's `at_test`, and check that its result is finite and well shaped."""
        return self._call("at_test", go_on, travelled, start)

    def _call(self, method: str, first_array: Floats, *rest: Any) -> Floats:
        try:
            result = getattr(self._token, method)(first_array, *rest)
            tokens = np.asarray(result, dtype=np.float64)
        except Exception as error:
            raise user_code_error(f"{self._name}: {TOKEN_USAGE}; {method}", error) from error
        returned = f"the shape {tokens.shape}" if tokens.ndim else reprlib.repr(result)
        require(
            tokens.shape == first_array.shape,
            f"{self._name}: {method} returned {returned}; expected the shape {first_array.shape}",
        )
        require(np.isfinite(tokens).all(), f"{self._name}: {method} returned NaN or infinity")
        return tokens
