"""Validate a frozen dataclass of settings against its annotations, and convert it to JSON."""

import inspect
import json
import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from functools import cache, wraps
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from wayword.common.errors import InputError, require
from wayword.common.objects import Named
from wayword.common.runs.arguments import checked_arguments, holds_arguments
from wayword.common.storage.records import Record

Range = tuple[float, float]
Settings = TypeVar("Settings")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

if TYPE_CHECKING:
    Pluggable = str | Any
    """A built-in name or a `module:object` string. Python callers may pass the object itself."""
else:
    Pluggable = str

SEEDS: Range = 0, 2**32 - 1

Unused = dict[str, str]
"""The settings that have no effect given the other settings, each mapped to the reason."""


def check_settings(settings: Any, ranges: Mapping[str, Range]) -> None:
    """Validate each field's type and range, and convert it to its declared type in place."""
    for field in fields(settings):
        value = checked(type(settings), field.name, getattr(settings, field.name))
        object.__setattr__(settings, field.name, value)
    check_ranges(settings, ranges)


def check_ranges(settings: Any, ranges: Mapping[str, Range]) -> None:
    """Raise an `InputError` for a setting outside its range. Both ends of a range are valid."""
    for name, (minimum, maximum) in ranges.items():
        value = getattr(settings, name, None)
        limits = f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        require(
            value is None or minimum <= value <= maximum, f"{name} must be {limits}, not {value}"
        )


def checked(kind: type, name: str, value: object) -> Any:
    """Validate `value` for the field `name` of the dataclass `kind`, and convert its type."""
    if isinstance(value, Named):
        return value
    if holds_arguments(name):
        return checked_arguments(name, value)
    hint, adapter = _hint_and_adapter(kind, name)
    try:
        return adapter.validate_python(_coerce(value, hint))
    except ValidationError as error:
        expected = error.errors()[0]["msg"].removeprefix("Input should be ")
        raise InputError(f"{name} must be {expected}, not {reprlib.repr(value)}") from None


def refuse_unused(settings: Any, unused: Unused, stored: Mapping[str, Any] = {}) -> None:
    """Raise an `InputError` for a setting that differs from its default but has no effect.

    A value that equals the one in `stored`, an existing run's settings, is allowed. So is `False`
    for a boolean setting whose default is `None`.
    """
    for field in fields(settings):
        if field.name not in unused:
            continue
        value = to_json_value(getattr(settings, field.name))
        is_off = value is False and field.default is None
        if not is_off and value not in (to_json_value(field.default), stored.get(field.name)):
            flag = ("--no-" if value is False else "--") + field.name.replace("_", "-")
            raise InputError(f"{flag} would have no effect: {unused[field.name]}; leave it out")


def defaults_of(kind: Any) -> dict[str, Any]:
    """Return a dataclass's defaults as JSON values, leaving out the fields that have none."""
    return {f.name: to_json_value(f.default) for f in fields(kind) if f.default is not MISSING}


def from_keywords(kind: type[Settings], keywords: Mapping[str, Any]) -> Settings:
    """Build settings from a function's `**keywords`. An unknown keyword raises `InputError`."""
    Record("the settings", dict(keywords)).allow_only(get_type_hints(kind))
    return kind(**keywords)


def known_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function so that an unknown keyword raises `InputError`, with a suggestion."""
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def checking(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        Record(function.__name__, keywords).allow_only(names)
        return function(*arguments, **keywords)

    return checking


def changed_settings(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `values`, and return the ones that differ from the dataclass `kind`'s defaults."""
    valid = {name: checked(kind, name, value) for name, value in values.items()}
    return {name: value for name, value in valid.items() if value != getattr(kind, name)}


def to_json(settings: Any) -> dict[str, Any]:
    """Return a dataclass of settings as a dictionary of JSON values."""
    return {field.name: to_json_value(getattr(settings, field.name)) for field in fields(settings)}


def as_flags(settings: Any) -> list[str]:
    """Return the command-line arguments for the settings that differ from their defaults."""
    words, defaults = list[str](), defaults_of(settings)
    for name, value in to_json(settings).items():
        flag = name.replace("_", "-")
        if name in defaults and value == defaults[name]:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, dict):
            words += [f"--{flag}", *(f"{key}={json.dumps(item)}" for key, item in value.items())]
        else:
            words += [f"--{flag}", *map(str, value if isinstance(value, list) else [value])]
    return words


def to_json_value(value: Any) -> Any:
    """Return `value` as JSON would store it: tuples become lists, and paths become strings."""
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return str(value) if isinstance(value, Path) else value


@cache
def _hint_and_adapter(kind: type, name: str) -> tuple[Any, TypeAdapter[Any]]:
    hint = _type_hints(kind)[name]
    return hint, TypeAdapter(hint, config=ConfigDict(strict=True, allow_inf_nan=False))


_type_hints = cache(get_type_hints)


def _coerce(value: object, hint: Any) -> object:
    """Apply the type conversions that users expect, which pydantic's strict mode does not make.

    NumPy scalars become Python numbers, 0 and 1 become booleans, paths and strings become whichever
    `hint` declares, and a single value becomes a tuple of one.
    """
    if get_origin(hint) is tuple:
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if isinstance(value, str | PathLike):
        return Path(value) if Path in (hint, *get_args(hint)) else fspath(value)
    value = value.item() if isinstance(value, np.generic) else value
    is_boolean = bool in (hint, *get_args(hint)) and isinstance(value, int) and value in (0, 1)
    return bool(value) if is_boolean else value
