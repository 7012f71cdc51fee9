"""Recorded steps, and the table that they make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayword.audit.objective import Mode, Objective
from wayword.audit.optimisers.tabular.dependence import is_high, joined, numbered
from wayword.audit.optimisers.tabular.table import Table
from wayword.common.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Estimate:
    """A table, with what else is known of it.

    Attributes:
        table: A state in which nothing was tried ends the episode, for less than any other way.
        mode: How its gains make an episode's objective.
        offset: What to add to that.
        limit: Of an episode, if any was seen to reach it.
        noise: `[rows]`: the standard deviation of each reward.
        shaping: `[rows]`: the part of it that is not the environment's own.
    """

    table: Table
    mode: Mode
    offset: float
    limit: int | None
    noise: Floats
    shaping: Floats

    @property
    def is_stochastic(self) -> bool:
        """Whether any state and action has had two outcomes, or two rewards."""
        return bool((self.table.chance < 1).any() or self.noise.any())


@dataclass(frozen=True, eq=False)
class Sample:
    """Each array but `starts` has an item for each step. See `Table` and `Step` for the rest.

    Attributes:
        starts: The state at each reset.
        rise: By how much `gain` is above that of the step before. It is NaN at an episode's first.
        time: The step's number in its episode, from 1.
        sees_clock: Whether that is part of a state.
    """

    shape: tuple[int, int]
    starts: Ints
    pair: Ints
    after: Ints
    reward: Floats
    shaping: Floats
    gain: Floats
    rise: Floats
    terminated: Bools
    truncated: Bools
    time: Ints
    sees_clock: bool
    objective: Objective

    @cached_property
    def at_limit(self) -> Bools:
        """A limit may be called a termination. It then ends a move that at other times goes on."""
        is_last, move = self.time == self.time.max(), joined(self.pair, self.after)
        is_elsewhere = is_last & np.isin(move, move[~self.terminated])
        if self.terminated[is_last].all() and is_elsewhere.sum() > 2:
            return np.asarray(is_elsewhere)
        return self.truncated & ~self.terminated

    @cached_property
    def ends(self) -> Bools:
        """Where the clock is part of a state, nothing is known past the limit: that ends it too."""
        return (
            self.terminated | self.at_limit if self.sees_clock else self.terminated & ~self.at_limit
        )

    @cached_property
    def outcome(self) -> Ints:
        """A number for each state, action, next state and ending."""
        return numbered(joined(self.pair, self.after * 2 + self.ends))

    @cached_property
    def is_running_total(self) -> bool:
        """Whether an objective that counts at the end is a tally, whose rises can be summed."""
        if self.objective.mode != "last" or self.objective.is_success:
            return False
        known = ~np.isnan(self.rise) & ~self.at_limit
        levels, rises = (is_high(self.outcome, x, known)[known] for x in (self.gain, self.rise))
        return len(np.unique(self.outcome[known][rises])) < len(
            np.unique(self.outcome[known][levels])
        )

    @cached_property
    def usual_gain(self) -> tuple[Floats, Bools]:
        """Each step's gain, and whether it is one that the same step would have at any time."""
        is_usual = ~self.at_limit | self.sees_clock
        if self.is_running_total:
            return np.nan_to_num(self.rise), is_usual & ~np.isnan(self.rise)
        return self.gain, is_usual

    def estimate(self, gamma: float) -> Estimate:
        """The likeliest table."""
        (gain, is_usual), size = self.usual_gain, self.shape[0]
        # A success is an outcome of its own, since it may end the objective's sum.
        won = (gain > 0) & is_usual & self.objective.is_success
        won |= ~is_usual & np.isin(self.outcome, self.outcome[won])
        _, first, row, count = np.unique(self.outcome * 2 + won, True, True, True)
        # Means are taken about a first value, so that equal rewards stay exactly equal.
        offset = self.reward - self.reward[first][row]
        mean = np.bincount(row, offset) / count
        noise = np.sqrt(np.maximum(np.bincount(row, offset**2) / count - mean**2, 0))
        usual = np.bincount(row, gain * is_usual) / np.maximum(np.bincount(row, is_usual), 1)
        final = (
            usual
            + _mean_by(self.after, gain - usual[row], ~is_usual & self.at_limit, size)[
                self.after[first]
            ]
            * ~self.ends[first]
        )

        idle = np.setdiff1d(np.arange(size), self.pair // self.shape[1])

        def padded(values: np.typing.ArrayLike, fill: float) -> Floats:
            return np.concatenate([values, np.full(len(idle), fill)])

        starts = np.bincount(self.starts, minlength=size)
        table = Table(
            shape=self.shape,
            pair=np.concatenate([self.pair[first], idle * self.shape[1]]),
            after=np.concatenate([self.after[first], idle]),
            ends=padded(self.ends[first], 1) > 0,
            count=padded(count, 1e-9),
            reward=padded(self.reward[first] + mean, min(self.reward.min(), 0) / (1 - gamma)),
            gain=padded(usual, 0),
            final_gain=padded(final, 0),
            start=starts / starts.sum(),
        )
        is_first = self.time == 1
        return Estimate(
            table=table,
            mode="sum" if self.is_running_total else self.objective.mode,
            offset=float((self.gain - usual[row])[is_first].mean()) * self.is_running_total,
            limit=int(np.median(self.time[self.at_limit])) if self.at_limit.any() else None,
            noise=padded(noise, 0),
            shaping=padded(np.bincount(row, self.shaping) / count, 0),
        )


def _mean_by(group: Ints, values: Floats, counts: Bools, size: int) -> Floats:
    """`[size]`: each group's mean, or that of them all where it has no value."""
    seen = np.bincount(group, counts, size)
    overall = values[counts].mean() if counts.any() else 0.0
    return np.where(
        seen > 0, np.bincount(group, values * counts, size) / np.maximum(seen, 1), overall
    )
