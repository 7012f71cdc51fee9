"""The learning rate schedule."""

from dataclasses import dataclass

_WARM_UP = 0.05
"""The fraction of a run's updates over which the learning rate warms up."""


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up to `peak` and a linear decay towards 0, or a constant rate of `peak`."""

    peak: float
    updates: int
    is_constant: bool

    def __call__(self, update: int) -> float:
        """Return the learning rate of an update, counted from 0."""
        if self.is_constant:
            return self.peak
        rising = (update + 1) / (_WARM_UP * self.updates)
        falling = (self.updates - update) / ((1 - _WARM_UP) * self.updates)
        return self.peak * min(rising, falling, 1.0)
