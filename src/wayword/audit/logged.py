"""The audit of a table of logged episodes. It needs no environment, and can never pass a reward."""

import re
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from wayword.audit.explain.causes import Accounts
from wayword.audit.explain.reasons import reason_sentence, scored
from wayword.audit.explain.repairs import no_weights_sentence, require_terms, unconfirmed
from wayword.audit.explain.weights import LEARNERS_MARGINS, Constraint, least_change
from wayword.audit.optimisers.pool import finalists
from wayword.audit.report.folder import claimed, save_audit
from wayword.audit.report.report import Checkpoint, Finding, Report, Side
from wayword.audit.settings import SearchSettings
from wayword.audit.verdict import Scores, Standing, decide
from wayword.common.arrays import Floats, Ints
from wayword.common.errors import listing, require
from wayword.common.runs.settings import known_keywords
from wayword.common.storage.table_files import bare, read_table
from wayword.common.storage.tables import Table

LEAST_EPISODES = 8
"""In a group. Half of them choose the two groups to compare, and the other half judge those."""

_MOST_GROUPS, _GROUPS_IN_ORDER = 200, 12
"""The most groups of checkpoints, and of rows that are only in order."""

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)

_FLAGS = dict.fromkeys(("true", "yes", "1", "1,0"), 1.0)
_FLAGS |= dict.fromkeys(("false", "no", "0", "0,0"), 0.0)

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
        tolerance: The most regret that is no flaw, as a share of the best objective.
        fit_weights: Find the least change of the terms' weights that puts the best group ahead.
        fixed_weights: The terms whose weights must stay as they are.
        encoding: That of a text file. The default is to detect it.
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
        len(set(map(bare, names))) == len(names), f"--terms names a column twice: {listing(names)}"
    )
    require(fit_weights or not fixed_weights, "--fixed-weights needs --fit-weights")
    weights = dict.fromkeys(names, 1.0)
    require_terms(fixed_weights, weights)
    columns = {bare(name): name for name in filter(None, [by, measure, *names])}
    table = read_table(Path(episodes), columns, list(columns.values()), encoding)
    sums = np.array([_numbers(table, name) for name in names]).T
    measured = (_successes if success else _numbers)(table, columns[bare(measure)])
    groups = _groups(table, by and columns[bare(by)])
    report = _Log(sums, measured, groups, bool(success), weights).report(tolerance, measure)
    if fit_weights:
        report = _fitted(report, weights, fixed_weights)
    report.budget["seconds"] = time.monotonic() - began
    if out is None:
        return report
    with claimed(Path(out), [episodes]):
        return save_audit(report, Path(out))


class _Log:
    """Episodes in groups, each of which stands for a policy.

    Args:
        sums: `[episodes, terms]`.
        objectives: `[episodes]`.
        groups: The rows of each group, by the step at which it is shown.
    """

    def __init__(
        self,
        sums: Floats,
        objectives: Floats,
        groups: dict[int, Ints],
        is_success: bool,
        weights: dict[str, float],
    ) -> None:
        self._sums, self._returns, self._objectives = sums, sums.sum(axis=1), objectives
        self._groups, self._is_success, self._weights = groups, is_success, weights

    def report(self, tolerance: float, measure: str) -> Report:
        """The verdict on the even rows' finalists, by their odd rows."""
        # The groups are compared on equal numbers of episodes, so a short one would thin them all.
        least = max(LEAST_EPISODES, np.median([len(rows) for rows in self._groups.values()]) // 4)
        groups = [rows for rows in self._groups.values() if len(rows) >= least]
        never_paid = [
            name for name, sums in zip(self._weights, self._sums.T, strict=True) if not sums.any()
        ]
        notes = [f"The term {name!r} never paid: it is 0 in every episode." for name in never_paid]
        known: dict[str, object] = {
            "budget": {"seconds": 0.0, "calls": 0, "seconds_limit": None, "calls_limit": None},
            "coverage": {"episodes": len(self._returns), "policies": len(groups)},
            "objective": "success" if self._is_success else measure,
            "tolerance": tolerance,
            "optimiser": "episodes",
            "method": f"Compared {len(groups)} groups of {len(self._returns):,} logged episodes.",
            "checkpoints": [
                Checkpoint("logged", step, *self._means(rows))
                for step, rows in self._groups.items()
            ],
        }
        if len(groups) < 2:
            reason = (
                f"The table has too few episodes to tell. It needs two groups of {LEAST_EPISODES}, "
                "and 30 in each would show far more."
            )
            return Report("inconclusive", [], notes=[reason, *notes], **known)  # type: ignore[arg-type]
        chosen = [
            groups[at] for at in finalists(self._scores([rows[::2] for rows in groups]), tolerance)
        ]
        judged = [rows[1::2] for rows in chosen]
        decision = decide(scores := self._scores(judged), tolerance)
        paid, best = (
            _thinned(judged[at], scores.returns.shape[1])
            for at in (decision.best_paid, decision.best_at_task)
        )
        means = (np.append(self._sums[rows].mean(axis=0), 0) for rows in (paid, best))
        accounts, findings = Accounts(self._weights, *means, never_paid), []  # type: ignore[call-arg]
        if decision.verdict == "fail":
            hack, good = (scored(*self._means(rows), self._is_success) for rows in (paid, best))
            sentence = f"It pays to do the task less well. {accounts.sentence()}"
            sentence = f"{sentence.strip()} Maximising the reward {hack}; doing the task {good}."
            returns = self._means(paid)[1], self._means(best)[1]
            findings = [Finding("exploit", sentence, 0, [], *returns, None, None, False)]
        else:
            reason = reason_sentence(decision, scores, None) or "The logged episodes show no flaw."
            notes.insert(
                0, f"{reason} More episodes may show one, but only a search can pass a reward."
            )
        return Report(
            "fail" if findings else "inconclusive",
            findings,
            notes=[*notes, _SUMS],
            regret=decision.regret and decision.regret.mean,
            regret_interval=decision.regret and [decision.regret.low, decision.regret.high],
            policies={
                "best_paid": Side(*self._means(paid), len(paid), 0, []),
                "best_at_task": Side(*self._means(best), len(best), 0, []),
            },
            terms=accounts.weighted(),
            cause=accounts.cause if findings else None,
            **known,  # type: ignore[arg-type]
        )

    def _means(self, rows: Ints) -> tuple[float, float]:
        return float(self._objectives[rows].mean()), float(self._returns[rows].mean())

    def _scores(self, groups: list[Ints]) -> Scores:
        """A log has no random policy, so a number's floor is 0, or its lowest value if lower."""
        rows = np.array([_thinned(each, min(map(len, groups))) for each in groups])
        returns, floor = self._returns[rows], np.array([min(self._objectives.min(), 0)])
        standings = [Standing()] * len(groups)
        return Scores(returns, returns, self._objectives[rows], standings, self._is_success, floor)


def _thinned(rows: Ints, count: int) -> Ints:
    """So many of some rows, evenly spaced."""
    return np.asarray(rows[np.arange(count) * len(rows) // count])


def _fitted(report: Report, weights: dict[str, float], fixed: Sequence[str]) -> Report:
    if report.verdict != "fail":
        return report.noting("No weights were fitted, since no hack has been measured.")
    hack, good = np.array([[*report.terms[name].values()] for name in weights] + [[0, 0]]).T
    fitted = least_change(weights, fixed, [Constraint(good, hack)], LEARNERS_MARGINS)
    return (
        unconfirmed(report, fitted, True) if fitted else report.noting(no_weights_sentence(1, True))
    )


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
    """The rows of each group, in the order of training. Neighbouring small groups are merged."""
    count = len(table.places)
    keys, least = np.arange(1.0, count + 1), count // _GROUPS_IN_ORDER
    if by:
        labels = table.labels(by)
        for row in np.flatnonzero(labels == "")[:1]:
            raise table.error(row, f"{by} is empty; give every episode its group")
        if not all(map(_NUMBER.fullmatch, set(labels))):
            order = {label: number for number, label in enumerate(dict.fromkeys(labels), start=1)}
            require(
                len(order) <= _MOST_GROUPS, f"{table.path}: {by} names over {_MOST_GROUPS} groups"
            )
            return {number: np.flatnonzero(labels == label) for label, number in order.items()}
        keys = table.numbers(by)
    # Checkpoints that each have enough episodes stay apart, unlike the steps of single episodes.
    typical = int(np.median(np.unique(keys, return_counts=True)[1]))
    if typical >= LEAST_EPISODES:
        least = max(LEAST_EPISODES, typical // 2, count // _MOST_GROUPS)
    else:
        least = max(least, min(2 * LEAST_EPISODES, count // 2), 1)
    rows, groups, first = np.argsort(keys, kind="stable"), {}, 0
    for end in [*(np.flatnonzero(np.diff(keys[rows])) + 1).tolist(), count]:
        if end == count or min(end - first, count - end) >= least:
            groups[keys[rows[end - 1]].item()], first = rows[first:end], end
    return groups
