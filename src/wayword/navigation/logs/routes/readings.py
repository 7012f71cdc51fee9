"""Settle what a file leaves open, such as its clock, its axes or the order of its quaternions.

Each way to take the file is a *reading*. `fitting` rules out those that the data contradict, and
`settle` chooses among the rest, or asks the user.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from wayword.common.errors import InputError

Reading = TypeVar("Reading")

_CLOSE_FIT = 30.0
"""Degrees of mean error. A reading that fits worse than this is no evidence against another."""

_WORSE_BY_FACTOR = 1.5
_WORSE_BY_DEGREES = 5.0
"""Noise adds to every reading's error, so one loses only by both a factor and a margin."""


def fitting(readings: Iterable[Reading], *errors: Callable[[Reading], float]) -> list[Reading]:
    """The readings that no other clearly beats, by each measure of error in turn, in degrees."""
    left = list(readings)
    for error in errors:
        degrees = [error(reading) for reading in left]
        if min(degrees) <= _CLOSE_FIT:
            most = _WORSE_BY_FACTOR * min(degrees) + _WORSE_BY_DEGREES
            left = [reading for reading, off in zip(left, degrees, strict=True) if off <= most]
    return left


def settle(
    doubt: str,
    flags: Mapping[Reading, str],
    usual: Reading | None = None,
    agree: Callable[[Reading, Reading], bool] = lambda a, b: False,
) -> Reading:
    """The usual reading if it fits, or else the only one that does. Otherwise, ask.

    Args:
        doubt: The start of the message, which names the file and what is unclear.
        flags: For each reading that fits, the flag that selects it, and when that is right.
        usual: The reading that the file states, or that its format prescribes.
        agree: Whether two readings give the same routes, so that the choice does not matter.
    """
    first, *others = flags
    if usual is not None and usual in flags:
        return usual
    if all(agree(first, other) for other in others):
        return first
    raise InputError(f"{doubt}; give {', or '.join(flags.values())}")
