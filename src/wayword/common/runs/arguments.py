"""Parse and check the `KEY=VALUE` arguments that are passed to a user's class or function."""

import ast
import inspect
import json
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from tyro.constructors import PrimitiveConstructorSpec

from wayword.common.errors import InputError, join_first, require, user_code_error


def parse_arguments(words: list[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` words.

    A value is parsed as JSON if possible, or else as a Python literal. Otherwise it stays a string.
    """
    arguments: dict[str, Any] = {}
    for word in words:
        key, is_pair, text = word.partition("=")
        require(is_pair and key.isidentifier(), f"expected KEY=VALUE, not {word!r}")
        require(key not in arguments, f"the argument {key!r} is given twice")
        arguments[key] = _parse_value(text)
    return arguments


Arguments = Annotated[
    dict[str, Any] | None,
    PrimitiveConstructorSpec(
        nargs="*",
        metavar="[KEY=VALUE ...]",
        instance_from_str=parse_arguments,
        is_instance=lambda value: value is None or isinstance(value, dict),
        str_from_instance=lambda value: [f"{k}={v}" for k, v in (value or {}).items()],
    ),
]
"""The type of a setting whose name ends in `_args`. Its flag takes `KEY=VALUE` words."""


def holds_arguments(setting: str) -> bool:
    """Return whether the setting of this name is a dictionary of keyword arguments."""
    return setting.endswith("_args")


def checked_arguments(setting: str, value: object) -> dict[str, Any] | None:
    """Validate a mapping or `KEY=VALUE` words, and return them as a dictionary of JSON values."""
    words = [value] if isinstance(value, str) else value
    if isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        value = parse_arguments(list(words))
    if value is None:
        return None
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(
            f"{setting} must be a table of names and values, not {reprlib.repr(value)}"
        )
    arguments = {}
    for key, item in sorted(value.items()):
        try:
            arguments[key] = json.loads(json.dumps(item, allow_nan=False, default=_numpy_to_json))
        except (TypeError, ValueError):
            raise InputError(
                f"{setting}: {key} is {reprlib.repr(item)}; a run stores its arguments, so each "
                "must be a finite number, text, true or false, or a list or table of those"
            ) from None
    return arguments or None


def require_accepts(name: str, function: Any, arguments: Mapping[str, Any], given: int = 0) -> None:
    """Raise an `InputError` if `function` does not accept one of the keyword `arguments`.

    The caller passes the first `given` parameters by position, so they cannot also be keywords.
    """
    if not arguments:
        return
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return  # It has no signature, so only the call can find a bad keyword.
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return
    accepted = [p.name for p in parameters[given:] if p.kind is not p.VAR_POSITIONAL]
    for key in arguments:
        require(
            key in accepted,
            f"{name}: unknown argument {key!r}; it takes {join_first(accepted, 20) or 'none'}",
        )


def call_user_factory(
    name: str, make: Callable[..., Any], arguments: Mapping[str, Any] | None, *positional: Any
) -> Any:
    """Call `make(*positional, **arguments)`, and report any exception as an `InputError`."""
    require_accepts(name, make, arguments or {}, len(positional))
    try:
        return make(*positional, **(arguments or {}))
    except Exception as error:
        raise user_code_error(f"{name}: calling it", error) from error


def _parse_value(text: str) -> Any:
    for read in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return read(text)
    return text


def _numpy_to_json(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError
