"""Infer the conventions that a file does not state, such as its clock, axes or quaternion order.

`plausible_conventions` rules out the candidates that the data contradict. `choose_convention`
chooses among the rest, or raises an error that asks the user for a flag.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from wayword.common.errors import InputError

Convention = TypeVar("Convention")

_MAX_BEST_ERROR = 30.0
"""If even the best candidate has a larger mean error than this, in degrees, none is ruled out."""

_WORSE_BY_FACTOR = 1.5
_WORSE_BY_DEGREES = 5.0
"""A candidate is ruled out if its error exceeds `_WORSE_BY_FACTOR * best + _WORSE_BY_DEGREES`,
where `best` is the lowest error. The margin allows for noise, which adds to every error."""


def plausible_conventions(
    candidates: Iterable[Convention], *errors: Callable[[Convention], float]
) -> list[Convention]:
    """Keep the candidates whose errors are not clearly worse than the best candidate's.

    Each function in `errors` returns a candidate's mean error, in degrees. The functions are
    applied in order, each to the candidates that remain.
    """
    kept = list(candidates)
    for error in errors:
        degrees = {candidate: error(candidate) for candidate in kept}
        if (best := min(degrees.values())) <= _MAX_BEST_ERROR:
            limit = _WORSE_BY_FACTOR * best + _WORSE_BY_DEGREES
            kept = [candidate for candidate in kept if degrees[candidate] <= limit]
    return kept


def choose_convention(
    problem: str,
    flags: Mapping[Convention, str],
    default: Convention | None = None,
    agree: Callable[[Convention, Convention], bool] = lambda a, b: False,
) -> Convention:
    """Choose among the conventions that fit the data, which are the keys of `flags`.

    Return `default` if it fits, or else the first convention if all the others agree with it.
    Otherwise, raise an `InputError` that lists the flags with which the user can choose.

    Args:
        problem: The start of the message, which names the file and what is unclear.
        flags: For each convention that fits, the advice that names its command-line flag.
        default: The convention that the file states, or that its format prescribes.
        agree: Whether two conventions give the same routes, so that the choice does not matter.
    """
    first, *others = flags
    if default is not None and default in flags:
        return default
    if all(agree(first, other) for other in others):
        return first
    raise InputError(f"{problem}; give {', or '.join(flags.values())}")
