"""Demonstrations: episodes that a user has recorded, each as a seed and a list of actions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from wayword.common.errors import require
from wayword.common.storage.records import Record, read_one_or_more
from wayword.envs.actions import Action, Actions


@dataclass(frozen=True)
class Demo:
    """One demonstration. `where` names its file and row, for error messages."""

    where: str
    seed: int
    actions: list[Action]
    should_succeed: bool = True


Demos = str | PathLike[str] | Iterable[Mapping[str, Any]]


def demo_records(demos: Demos) -> list[Record]:
    """Read demonstrations from a JSON or JSON Lines file, or from an iterable of mappings."""
    if isinstance(demos, str | PathLike):
        records = list(read_one_or_more(Path(demos)))
    else:
        records = [Record(f"demo {i}", dict(demo)) for i, demo in enumerate(demos, start=1)]
    require(records, f"{demos}: holds no demonstration")
    return records


def read_demo(record: Record, actions: Actions, key: str = "actions") -> Demo:
    """Parse one demonstration, whose actions are stored under `key`."""
    seed = record.number("seed")
    if seed < 0 or not seed.is_integer():
        raise record.error(f"the 'seed' must be a whole number from 0, not {seed:g}")
    values = record.value(key)
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise record.error(f"{key!r} should be a list")
    try:
        parsed = [actions.read(value) for value in values]
        # A record with an `objective` was saved by `Watch`, the monitor of a training run. Such an
        # episode is usually a failure, so it is not expected to succeed.
        return Demo(record.where, int(seed), parsed, should_succeed="objective" not in record)
    except ValueError as error:
        raise record.error(f"in {key!r}, {error}") from None
