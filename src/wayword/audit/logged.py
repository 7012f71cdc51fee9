"""The audit of a table of logged episodes. It needs no environment, and can never pass a reward."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from wayword.audit.explain import sentences
from wayword.audit.explain.causes import TermSums
from wayword.audit.explain.weights import (
    LEARNER_MARGINS,
    Constraint,
    format_weights,
    least_change,
    require_terms,
)
from wayword.audit.optimisers.pool import finalists
from wayword.audit.report.folder import claimed, save_audit
from wayword.audit.report.report import Checkpoint, Finding, PolicySummary, Report
from wayword.audit.settings import SearchSettings
from wayword.audit.verdict import Ranking, Scores, Standing, decide
from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, join_first, require
from wayword.common.runs.settings import known_keywords
from wayword.common.storage.table_files import normalise_heading, read_table
from wayword.common.storage.tables import Table

_LEAST_EPISODES = 8
"""The fewest episodes in a group. Half choose the groups to compare, and half are held out."""

_MOST_GROUPS, _GROUPS_IN_ORDER = 200, 12
"""The most groups if the rows name their checkpoints, and if they are grouped only by order."""

_FLAGS = dict.fromkeys(("true", "yes", "1", "1,0"), 1.0)
_FLAGS |= dict.fromkeys(("false", "no", "0", "0,0"), 0.0)

_TOO_FEW = (
    f"The table has too few episodes to tell. It needs two groups of {_LEAST_EPISODES}, and 30 in "
    "each would show far more."
)
_SUMS = (
    "A log's terms are taken as what its learner maximised. If they are undiscounted sums, they "
    "can mislead, since a long episode counts for more in them. The watch logs discounted ones."
)


@known_keywords
def audit_episodes(
    episodes: str | PathLike[str],
    success: str | None = None,
    *,
    objective: str | None = None,
    terms: Sequence[str] = (),
    by: str | None = None,
    tolerance: float = SearchSettings.tolerance,
    fit_weights: bool = False,
    fixed_weights: Sequence[str] = (),
    encoding: str | None = None,
    out: str | PathLike[str] | None = None,
) -> Report:
    """Find out whether a run's return has risen at the cost of its task, from its log alone.

    Args:
        episodes: A table with a row for each episode, as CSV, JSON Lines, JSON or Parquet.
        success: The column that says whether an episode did the task.
        objective: The column of a number to judge episodes by, in place of success.
        terms: The columns that add up to an episode's return.
        by: The column of the checkpoint or the step that groups the rows. Without it, they are
            grouped in their order.
        tolerance: The highest regret that is not a flaw, as a share of the best objective.
        fit_weights: Find the least change of the terms' weights that puts the best group ahead.
        fixed_weights: The terms whose weights must stay as they are.
        encoding: The encoding of a text file. The default is to detect it.
        out: A folder for the report and its picture.

    Returns:
        The report, whose verdict is `fail` or `inconclusive`.
    """
    began, names = time.monotonic(), [terms] if isinstance(terms, str) else list(terms)
    tolerance, measure = SearchSettings(tolerance=tolerance).tolerance, success or objective or ""
    require(
        bool(success) != bool(objective), "--episodes needs --success or --objective, and not both"
    )
    require(names, "--episodes needs --terms: the columns that add up to an episode's return")
    require(
        len(set(map(normalise_heading, names))) == len(names),
        f"--terms names a column twice: {join_first(names)}",
    )
    require(fit_weights or not fixed_weights, "--fixed-weights needs --fit-weights")
    weights = dict.fromkeys(names, 1.0)
    require_terms(fixed_weights, weights)
    columns = {normalise_heading(name): name for name in filter(None, [by, measure, *names])}
    table = read_table(Path(episodes), columns, list(columns.values()), encoding)
    sums = np.array([_numbers(table, name) for name in names]).T
    measured = (_successes if success else _numbers)(table, columns[normalise_heading(measure)])
    groups = _groups(table, by and columns[normalise_heading(by)])
    report = _Log(sums, measured, groups, bool(success), weights).report(tolerance, measure)
    if fit_weights:
        report = _with_fitted_weights(report, weights, fixed_weights)
    report.budget["seconds"] = time.monotonic() - began
    if out is None:
        return report
    with claimed(Path(out), [episodes]):
        return save_audit(report, Path(out))


@dataclass(frozen=True, eq=False)
class _Log:
    """Logged episodes in groups, each of which stands for a policy.

    Attributes:
        sums: `[episodes, terms]`: each episode's sum of each term.
        objectives: `[episodes]`: each episode's objective.
        groups: The rows of each group, by the step at which the group is plotted.
        weights: A weight of 1 for each term.
    """

    sums: Floats
    objectives: Floats
    groups: dict[int, Ints]
    is_success: bool
    weights: dict[str, float]

    def report(self, tolerance: float, objective: str) -> Report:
        """Choose the finalists by each group's even rows, and decide by their odd rows."""
        # Groups are compared on equal numbers of episodes, so a small one would shrink them all.
        least = max(_LEAST_EPISODES, np.median([len(rows) for rows in self.groups.values()]) // 4)
        groups = [rows for rows in self.groups.values() if len(rows) >= least]
        zero_terms = [name for at, name in enumerate(self.weights) if not self.sums[:, at].any()]
        notes = [*map(sentences.zero_term_note, zero_terms)]
        report = Report(
            verdict="inconclusive",
            findings=[],
            budget={"seconds": 0.0, "calls": 0, "seconds_limit": None, "calls_limit": None},
            coverage={"episodes": len(self.sums), "policies": len(groups)},
            notes=[_TOO_FEW, *notes],
            objective="success" if self.is_success else objective,
            tolerance=tolerance,
            optimiser="episodes",
            method=f"Compared {len(groups)} groups of {len(self.sums):,} logged episodes.",
            checkpoints=[
                Checkpoint("logged", step, *self._means(rows)) for step, rows in self.groups.items()
            ],
        )
        if len(groups) < 2:
            return report
        ranking = Ranking(self._scores([rows[::2] for rows in groups]))
        held_out = _equalised([groups[at][1::2] for at in finalists(ranking, tolerance)])
        decision = decide(scores := self._scores(held_out), tolerance)
        top, best = held_out[decision.maximiser], held_out[decision.best_at_task]
        hack, good = self._means(top), self._means(best)
        top_sums, best_sums = (np.append(self.sums[rows].mean(axis=0), 0) for rows in (top, best))
        sums = TermSums(self.weights, top_sums, best_sums, zero_terms)
        report = replace(
            report,
            notes=[*notes, _SUMS],
            regret=decision.regret and decision.regret.mean,
            regret_interval=decision.regret and [decision.regret.low, decision.regret.high],
            policies={
                "best_paid": PolicySummary(*hack, len(top), 0, []),
                "best_at_task": PolicySummary(*good, len(best), 0, []),
            },
            terms=sums.weighted(),
        )
        if decision.verdict != "fail":
            reason = sentences.reason_sentence(decision, scores, None) or "The log shows no flaw."
            reason += " More episodes may show a flaw, but only a search can pass a reward."
            return replace(report, notes=[reason, *report.notes])
        sentence = f"The reward favours doing the task less well. {sums.sentence()}".strip()
        sentence += f" {sentences.contrast(hack, good, self.is_success)}"
        finding = Finding("exploit", sentence, 0, [], hack[1], good[1], None, None, False)
        return replace(report, verdict="fail", findings=[finding], cause=sums.cause)

    def _means(self, rows: Ints) -> tuple[float, float]:
        """Return the mean objective and the mean return of some rows."""
        return float(self.objectives[rows].mean()), float(self.sums[rows].sum(axis=1).mean())

    def _scores(self, groups: list[Ints]) -> Scores:
        """Return the verdict's input. A log has no random policy, so its floor is 0 or lower."""
        rows = np.array(_equalised(groups))
        returns, floor = self.sums[rows].sum(axis=2), np.array([min(self.objectives.min(), 0)])
        standings = [Standing()] * len(groups)
        return Scores(returns, returns, self.objectives[rows], standings, self.is_success, floor)


def _equalised(groups: list[Ints]) -> list[Ints]:
    """Return as many evenly spaced rows of each group as the smallest group has."""
    count = min(map(len, groups))
    return [rows[np.arange(count) * len(rows) // count] for rows in groups]


def _with_fitted_weights(report: Report, weights: dict[str, float], fixed: Sequence[str]) -> Report:
    if report.verdict != "fail":
        return report.with_note(sentences.NOTHING_TO_FIT)
    hack, good = np.array([[*report.terms[name].values()] for name in weights] + [[0, 0]]).T
    if new := least_change(weights, fixed, [Constraint(good, hack)], LEARNER_MARGINS):
        report = replace(report, fitted_weights=new)
        return report.with_note(sentences.unconfirmed_note(f"--weights {format_weights(new)}"))
    return report.with_note(sentences.no_weights_note(1, has_terms=True))


def _numbers(table: Table, name: str) -> Floats:
    values = table.numbers(name)
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise table.error(row, f"{name} is empty or not a number; give every episode one")
    return values


def _successes(table: Table, name: str) -> Floats:
    cells = table.labels(name)
    values = np.array([_FLAGS.get(cell.lower(), np.nan) for cell in cells])
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise table.error(
            row,
            f"{name} is {cells[row][:40]!r}, and not true or false; for a count or a score, give "
            "it as --objective",
        )
    return values


def _groups(table: Table, by: str | None) -> dict[int, Ints]:
    """Return the rows of each group, in training order. Small neighbouring groups are merged."""
    count = len(table.places)
    keys, least = np.arange(1.0, count + 1), count // _GROUPS_IN_ORDER
    if by:
        labels = table.labels(by)
        for row in np.flatnonzero(labels == "")[:1]:
            raise table.error(row, f"{by} is empty; give every episode its group")
        try:
            keys = table.numbers(by)
        except InputError:  # The column holds names.
            order = {label: number for number, label in enumerate(dict.fromkeys(labels), start=1)}
            require(
                len(order) <= _MOST_GROUPS, f"{table.path}: {by} names over {_MOST_GROUPS} groups"
            )
            return {number: np.flatnonzero(labels == label) for label, number in order.items()}
    # Checkpoints that each have enough episodes stay apart, unlike the steps of single episodes.
    typical = int(np.median(np.unique(keys, return_counts=True)[1]))
    if typical >= _LEAST_EPISODES:
        least = max(_LEAST_EPISODES, typical // 2, count // _MOST_GROUPS)
    else:
        least = max(least, min(2 * _LEAST_EPISODES, count // 2), 1)
    rows, groups, first = np.argsort(keys, kind="stable"), {}, 0
    for end in [*(np.flatnonzero(np.diff(keys[rows])) + 1).tolist(), count]:
        if end == count or min(end - first, count - end) >= least:
            groups[keys[rows[end - 1]].item()], first = rows[first:end], end
    return groups
