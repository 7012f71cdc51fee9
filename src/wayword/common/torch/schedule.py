"""The learning rate schedule."""

from dataclasses import dataclass

_WARM_UP_FRACTION = 0.05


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
        rising = (update + 1) / (_WARM_UP_FRACTION * self.updates)
        falling = (self.updates - update) / ((1 - _WARM_UP_FRACTION) * self.updates)
        return self.peak * min(rising, falling, 1.0)
