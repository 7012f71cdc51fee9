"""Check a frozen dataclass of settings against its own annotations, and turn it into JSON."""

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
from wayword.common.runs.arguments import are_arguments, checked_arguments
from wayword.common.storage.records import Record

Range = tuple[float, float]
Settings = TypeVar("Settings")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

if TYPE_CHECKING:
    Pluggable = str | Any
    """A name or a `module:object`. A program may give the object itself, for `name_objects`."""
else:
    Pluggable = str

SEEDS: Range = 0, 2**32 - 1

Unused = dict[str, str]
"""The settings that can have no effect, given the others, each with what it is for."""


def check_settings(settings: Any, ranges: Mapping[str, Range]) -> None:
    """Refuse a value of the wrong type or out of range. Lists become tuples, and paths text."""
    for field in fields(settings):
        value = checked(type(settings), field.name, getattr(settings, field.name))
        object.__setattr__(settings, field.name, value)
    check_ranges(settings, ranges)


def check_ranges(settings: Any, ranges: Mapping[str, Range]) -> None:
    """Refuse a setting that is outside its limits, which are inclusive."""
    for name, (least, most) in ranges.items():
        value = getattr(settings, name, None)
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        require(value is None or least <= value <= most, f"{name} must be {limits}, not {value}")


def checked(kind: type, name: str, value: object) -> Any:
    """A value for the setting `name` of the dataclass `kind`, as the type that it declares."""
    if isinstance(value, Named):
        return value
    if are_arguments(name):
        return checked_arguments(name, value)
    hint, adapter = _declared(kind, name)
    try:
        return adapter.validate_python(_spelt(value, hint))
    except ValidationError as error:
        expected = error.errors()[0]["msg"].removeprefix("Input should be ")
        raise InputError(f"{name} must be {expected}, not {reprlib.repr(value)}") from None


def refuse_unused(settings: Any, unused: Unused, stored: Mapping[str, Any] = {}) -> None:
    """Refuse a setting that was changed from its default, and can have no effect.

    One that has the value in `stored` passes, since it only repeats a run that was made with it.
    So does switching off what was not on.
    """
    for field in (field for field in fields(settings) if field.name in unused):
        value = plain(getattr(settings, field.name))
        is_off = value is False and field.default is None
        if not is_off and value not in (plain(field.default), stored.get(field.name)):
            flag = ("--no-" if value is False else "--") + field.name.replace("_", "-")
            raise InputError(f"{flag} would have no effect: {unused[field.name]}; leave it out")


def defaults_of(kind: Any) -> dict[str, Any]:
    """Those that a dataclass of settings has, as JSON values."""
    return {f.name: plain(f.default) for f in fields(kind) if f.default is not MISSING}


def from_keywords(kind: type[Settings], keywords: Mapping[str, Any]) -> Settings:
    """Settings from a function's `**keywords`, of which an unknown one is bad input."""
    Record("the settings", dict(keywords)).allow_only(get_type_hints(kind))
    return kind(**keywords)


def known_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a public function's unknown keyword bad input, with the nearest one that it has."""
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def checking(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        Record(function.__name__, keywords).allow_only(names)
        return function(*arguments, **keywords)

    return checking


def changed_settings(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of some values, checked, that are not the defaults of the dataclass `kind`."""
    valid = {name: checked(kind, name, value) for name, value in values.items()}
    return {name: value for name, value in valid.items() if value != getattr(kind, name)}


def to_json(settings: Any) -> dict[str, Any]:
    """What a run stores."""
    return {field.name: plain(getattr(settings, field.name)) for field in fields(settings)}


def as_flags(settings: Any) -> list[str]:
    """The words of a command line that gives those of the settings which are not the defaults."""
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


def plain(value: Any) -> Any:
    """The same as it would come back from JSON, with lists for tuples and text for paths."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


@cache
def _declared(kind: type, name: str) -> tuple[Any, TypeAdapter[Any]]:
    hint = _hints(kind)[name]
    return hint, TypeAdapter(hint, config=ConfigDict(strict=True, allow_inf_nan=False))


_hints = cache(get_type_hints)


def _spelt(value: object, hint: Any) -> object:
    """A program may give NumPy's numbers, 0 or 1, a path for text or the reverse, one for many."""
    if get_origin(hint) is tuple:
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if isinstance(value, str | PathLike):
        return Path(value) if Path in (hint, *get_args(hint)) else fspath(value)
    value = value.item() if isinstance(value, np.generic) else value
    is_switch = bool in (hint, *get_args(hint)) and isinstance(value, int) and value in (0, 1)
    return bool(value) if is_switch else value
