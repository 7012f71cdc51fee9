"""The error and the warning for bad input, and helpers that build their messages."""

import warnings
from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """Invalid input. The message names the file, the row or key, the cause and the remedy."""


class InputWarning(UserWarning):
    """The input is valid, but may not do what the user meant."""


def user_code_error(code_name: str, error: BaseException) -> InputError:
    """Return an `InputError` for an exception that the user's code raised."""
    return InputError(f"{code_name} raised {type(error).__name__}: {error}")


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def require(condition: object, message: str) -> None:
    """Raise an `InputError` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Raise an `InputError` unless `value`, the setting `name`, is one of `choices`."""
    options = list(choices)
    require(value in options, f"unknown {name} {value!r}; choose from {join_first(options, 12)}")


def join_first(items: Iterable[object], most: int = 5) -> str:
    """Join the first `most` items with commas, and add "..." if there are more."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def printable(text: str) -> str:
    """Escape control characters, so that text from a file cannot send terminal commands."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
