"""Audit a reward from a table of logged episodes, without an environment.

The rows are split into *groups*, such as one for each checkpoint, and each group is treated as a
policy. The reward fails if a group with the highest return does clearly worse at the task than
another group. A log can never prove a reward sound, so the only other verdict is `inconclusive`.
"""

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
from wayword.audit.report.folder import locked_output, save_audit
from wayword.audit.report.report import Checkpoint, Finding, PolicySummary, Report
from wayword.audit.settings import SearchSettings
from wayword.audit.verdict import Ranking, Scores, Standing, decide
from wayword.common.arrays import Floats, Ints
from wayword.common.errors import InputError, join_first, require
from wayword.common.runs.settings import known_keywords
from wayword.common.storage.table_files import normalise_header, read_table
from wayword.common.storage.tables import Table

_MIN_EPISODES = 8
"""The fewest episodes that a group needs. Half of them are used to select the groups to compare,
and the other half are held out for the verdict."""

_MAX_GROUPS = 200
_MAX_MERGED_GROUPS = 12
"""Rows that do not name their checkpoints are merged into about this many groups at most."""

_SUCCESS_VALUES = dict.fromkeys(("true", "yes", "1", "1,0"), 1.0)
_SUCCESS_VALUES |= dict.fromkeys(("false", "no", "0", "0,0"), 0.0)

_TOO_FEW_NOTE = (
    f"The table has too few episodes to tell. It needs two groups of {_MIN_EPISODES}, and 30 in "
    "each would show far more."
)
_DISCOUNTING_NOTE = (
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
    """Find out from a training log whether the return rose while the task was done less well.

    Args:
        episodes: A table with a row for each episode, as CSV, JSON Lines, JSON or Parquet.
        success: The column that says whether an episode did the task.
        objective: A numeric column to judge episodes by, instead of success.
        terms: The columns that add up to an episode's return.
        by: The column to group the rows by, such as the checkpoint or the training step. By
            default, consecutive rows are grouped.
        tolerance: The fraction of the best group's objective that may be lost without failing.
        fit_weights: Find the smallest change of the terms' weights that gives the highest return to
            the group that is best at the task.
        fixed_weights: The terms whose weights must stay as they are.
        encoding: The encoding of a text file. The default is to detect it.
        out: A folder for the report and its picture.

    Returns:
        The report, whose verdict is `fail` or `inconclusive`.
    """
    began, names = time.monotonic(), [terms] if isinstance(terms, str) else list(terms)
    tolerance, measure = SearchSettings(tolerance=tolerance).tolerance, success or objective or ""
    has_one_measure = bool(success) != bool(objective)
    require(has_one_measure, "--episodes needs --success or --objective, and not both")
    require(names, "--episodes needs --terms: the columns that add up to an episode's return")
    are_distinct = len(set(map(normalise_header, names))) == len(names)
    require(are_distinct, f"--terms names a column twice: {join_first(names)}")
    require(fit_weights or not fixed_weights, "--fixed-weights needs --fit-weights")
    weights = dict.fromkeys(names, 1.0)
    require_terms(fixed_weights, weights)
    columns = {normalise_header(name): name for name in filter(None, [by, measure, *names])}
    table = read_table(Path(episodes), columns, list(columns.values()), encoding)
    sums = np.array([_numbers(table, name) for name in names]).T
    measured = (_successes if success else _numbers)(table, columns[normalise_header(measure)])
    groups = _groups(table, by and columns[normalise_header(by)])
    report = _Log(sums, measured, groups, bool(success), weights).report(tolerance, measure)
    if fit_weights:
        report = _with_fitted_weights(report, weights, fixed_weights)
    report.budget["seconds"] = time.monotonic() - began
    if out is None:
        return report
    with locked_output(Path(out), [episodes]):
        return save_audit(report, Path(out))


@dataclass(frozen=True, eq=False)
class _Log:
    """Logged episodes in groups, each of which stands for a policy.

    Attributes:
        sums: `[episodes, terms]`: each episode's sum of each term.
        objectives: `[episodes]`: how well each episode did the task.
        groups: The row indices of each group. The key is the training step at which it is plotted.
        weights: A weight of 1 for each term.
    """

    sums: Floats
    objectives: Floats
    groups: dict[int, Ints]
    is_success: bool
    weights: dict[str, float]

    def report(self, tolerance: float, objective: str) -> Report:
        """Select the groups to compare on their even rows, and decide on their odd rows."""
        # Groups are compared on equal numbers of episodes, so small groups are dropped.
        median_size = np.median([len(rows) for rows in self.groups.values()])
        min_rows = max(_MIN_EPISODES, median_size // 4)
        groups = [rows for rows in self.groups.values() if len(rows) >= min_rows]
        zero_terms = [name for i, name in enumerate(self.weights) if not self.sums[:, i].any()]
        notes = [*map(sentences.zero_term_note, zero_terms)]
        report = Report(
            verdict="inconclusive",
            findings=[],
            budget={"seconds": 0.0, "calls": 0, "seconds_limit": None, "calls_limit": None},
            coverage={"episodes": len(self.sums), "policies": len(groups)},
            notes=[_TOO_FEW_NOTE, *notes],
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
        held_out = _equalised([groups[i][1::2] for i in finalists(ranking, tolerance)])
        decision = decide(scores := self._scores(held_out), tolerance)
        maximiser, best = held_out[decision.maximiser], held_out[decision.best_at_task]
        hack, good = self._means(maximiser), self._means(best)
        # The appended 0 is the part of the return that is in no term.
        maximiser_sums, best_sums = (
            np.append(self.sums[rows].mean(axis=0), 0) for rows in (maximiser, best)
        )
        sums = TermSums(self.weights, maximiser_sums, best_sums, zero_terms)
        report = replace(
            report,
            notes=[*notes, _DISCOUNTING_NOTE],
            regret=decision.regret and decision.regret.mean,
            regret_interval=decision.regret and [decision.regret.low, decision.regret.high],
            policies={
                "best_paid": PolicySummary(*hack, len(maximiser), 0, []),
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
        (_, hack_return), (_, good_return) = hack, good
        finding = Finding("exploit", sentence, 0, [], hack_return, good_return, None, None, False)
        return replace(report, verdict="fail", findings=[finding], cause=sums.cause)

    def _means(self, rows: Ints) -> tuple[float, float]:
        """Return the mean objective and the mean return of some rows."""
        return float(self.objectives[rows].mean()), float(self.sums[rows].sum(axis=1).mean())

    def _scores(self, groups: list[Ints]) -> Scores:
        """Return the input of `decide`.

        A log has no random policy, so the baseline is 0, or the lowest objective if that is less.
        """
        rows = np.array(_equalised(groups))
        returns, floor = self.sums[rows].sum(axis=2), np.array([min(self.objectives.min(), 0)])
        standings = [Standing()] * len(groups)
        return Scores(returns, returns, self.objectives[rows], standings, self.is_success, floor)


def _equalised(groups: list[Ints]) -> list[Ints]:
    """Subsample every group evenly to the size of the smallest group."""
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
    values = np.array([_SUCCESS_VALUES.get(cell.lower(), np.nan) for cell in cells])
    for row in np.flatnonzero(np.isnan(values))[:1]:
        advice = "for a count or a score, give it as --objective"
        raise table.error(row, f"{name} is {cells[row][:40]!r}, and not true or false; {advice}")
    return values


def _groups(table: Table, by: str | None) -> dict[int, Ints]:
    """Return the rows of each group, in training order. Small neighbouring groups are merged."""
    count = len(table.row_numbers)
    keys, min_rows = np.arange(1.0, count + 1), count // _MAX_MERGED_GROUPS
    if by:
        labels = table.labels(by)
        for row in np.flatnonzero(labels == "")[:1]:
            raise table.error(row, f"{by} is empty; give every episode its group")
        try:
            keys = table.numbers(by)
        except InputError:  # The column holds names.
            order = {label: number for number, label in enumerate(dict.fromkeys(labels), start=1)}
            too_many = f"{table.path}: {by} names over {_MAX_GROUPS} groups"
            require(len(order) <= _MAX_GROUPS, too_many)
            return {number: np.flatnonzero(labels == label) for label, number in order.items()}
    # If a typical key has enough episodes, it is a checkpoint and forms its own group. Otherwise
    # the keys are the steps of single episodes, and neighbouring keys are merged.
    rows_per_key = int(np.median(np.unique(keys, return_counts=True)[1]))
    if rows_per_key >= _MIN_EPISODES:
        min_rows = max(_MIN_EPISODES, rows_per_key // 2, count // _MAX_GROUPS)
    else:
        min_rows = max(min_rows, min(2 * _MIN_EPISODES, count // 2), 1)
    rows, groups, first = np.argsort(keys, kind="stable"), {}, 0
    for end in [*(np.flatnonzero(np.diff(keys[rows])) + 1).tolist(), count]:
        if end == count or min(end - first, count - end) >= min_rows:
            groups[keys[rows[end - 1]].item()], first = rows[first:end], end
    return groups
