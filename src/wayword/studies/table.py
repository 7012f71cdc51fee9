"""A study's results as a Markdown table, with a row for each setting and its seeds together."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from wayword.errors import listing, printable, warn
from wayword.runs.settings import plain
from wayword.studies.file import Column, Study
from wayword.studies.plan import Run
from wayword.worlds.buildings.policies import CONTROLS

_ABSENT = object()
"""Of an evaluation that is not for this run."""


def markdown_table(study: Study, runs: Sequence[Run]) -> str:
    """A cell is the mean over a row's seeds, and says so if any of them is missing."""
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run.labels.values()) or (study.path.stem,), []).append(run)
    rows = [
        [*labels, str(len(seeds)), *(_cell(column, seeds) for column in study.columns)]
        for labels, seeds in groups.items()
    ]
    headings = [_heading(key) for key in runs[0].labels] or ["Study"]
    for name, cells in _controls(study.columns, runs).items():
        rows.append([name, *[""] * len(headings), *cells])
    headings += ["Seeds", *(column.heading for column in study.columns)]
    lines = [[*map(_text, headings)], ["---"] * len(headings), *([*map(_text, r)] for r in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(column: Column, seeds: Sequence[Run], control: str | None = None) -> str:
    finished = [run for run in seeds if run.is_finished]
    found = [[_find(run, path, control) for path in column.values] for run in finished]
    if any(value is _ABSENT for values in found for value in values):
        return ""
    if column.each or not all(type(v) in (int, float) for values in found for v in values):
        shown = [_joined(column, values) for values in found]
        text = "; ".join(shown if column.each or len(set(shown)) > 1 else shown[:1])
    else:
        text = _joined(column, [fmean(values) for values in zip(*found, strict=True)])
    if len(finished) < len(seeds):
        return f"{text} (only {len(finished)} of {len(seeds)} seeds)" if finished else "missing"
    return text


def _controls(columns: Sequence[Column], runs: Sequence[Run]) -> dict[str, list[str]]:
    """The untrained controls, in each column for which every run met the same ones."""
    rows = {}
    for name in CONTROLS:
        cells = []
        for column in columns:
            is_score = all(".protocols." in path for path in column.values)
            found = {_cell(column, [run], name) for run in runs if is_score and run.is_finished}
            found.discard("")
            cells.append(found.pop() if len(found) == 1 else "")
        if any(cells):
            rows[f"{name} (control)"] = cells
    return rows


def _find(run: Run, path: str, control: str | None) -> Any:
    if control:
        path = path.replace(".protocols.", f".controls.{control}.")
    source, *keys = path.split(".")
    results = {e.name: run.summary.result(plain(e.settings)) for e in run.evaluations}
    value: Any = {"summary": run.summary.training, **results}.get(source, _ABSENT)
    for key in keys if value is not _ABSENT else ():
        inner = {str(i): item for i, item in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(inner, Mapping) or key not in inner:
            options = listing(inner, 20) if isinstance(inner, Mapping) else "nothing"
            warn(f"the column value {path!r} has no {key!r}; there it has {options}")
            return _ABSENT
        value = inner[key]
    return value


def _joined(column: Column, values: Sequence[Any]) -> str:
    return " / ".join(_shown(column, value) for value in values)


def _shown(column: Column, value: Any) -> str:
    if value is None:
        return "never"
    if isinstance(value, bool):
        return "yes" if value else "no"
    is_number = isinstance(value, int | float)
    return f"{value * column.scale:,.{column.digits}f}" if is_number else str(value)


def _heading(key: str) -> str:
    return key[:1].upper() + key[1:].replace("_", " ")


def _text(text: str) -> str:
    """A user's words, which must not become markup."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(" ".join(text.split())))
