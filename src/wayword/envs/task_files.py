"""Parse the instruction of a task file: either ordered steps, or a formula over events."""

from collections.abc import Collection

from wayword.common.errors import InputError, join_first, require
from wayword.common.storage.records import Record
from wayword.text.formula import KEYWORDS, NAME, parse_formula

TASK_FORMAT = 1
MAX_STEPS = 32


def entries_of(file: Record, keys: Collection[str]) -> tuple[dict[str, Record], str | None]:
    """Return a task file's steps by name and in order, and its formula if it has one.

    `keys` are the keys that a step's table may have.
    """
    if "formula" in file or "events" in file:
        entries, formula = _events(file), file.text("formula")
    else:
        entries, formula = _in_order(file), None
        keys = [*keys, "order"]
    if len(entries) > MAX_STEPS:
        raise file.error(f"more than the limit of {MAX_STEPS} 'steps' or 'events'")
    for entry in entries.values():
        entry.allow_only(keys)
    return entries, formula


def check_formula(formula: str, events: Collection[str]) -> None:
    """Refuse a formula unless it uses exactly these events."""
    used = parse_formula(formula).events
    for name in events:
        require(
            isinstance(name, str) and name not in KEYWORDS and NAME.fullmatch(name),
            f"{name!r} cannot be an event's name in a formula",
        )
    undefined, unused = sorted(used - set(events)), sorted(set(events) - used)
    require(
        not undefined, f"the 'formula' uses {join_first(undefined)}, which 'events' does not have"
    )
    require(not unused, f"the 'formula' never uses the 'events' {join_first(unused)}")
    require(used, "the 'formula' uses no 'events'")


def _in_order(file: Record) -> dict[str, Record]:
    steps: dict[float, Record] = {}
    for number, entry in enumerate(file.records("steps"), start=1):
        order = entry.number("order") if "order" in entry else number
        if order in steps:
            raise entry.error(f"another step has the 'order' {order:g} too")
        steps[order] = entry
    return {f"step {order:.15g}": steps[order] for order in sorted(steps)}


def _events(file: Record) -> dict[str, Record]:
    if "steps" in file:
        raise file.error("give either 'steps', or a 'formula' and its 'events'")
    formula, events = file.text("formula"), file.record("events")
    try:
        check_formula(formula, events.fields)
    except InputError as error:
        raise file.error(str(error)) from None
    return {name: events.record(name) for name in events.fields}
