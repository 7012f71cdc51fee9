"""The least change of a reward's weights under which each good policy beats its hack.

A policy's return is linear in the weights `w`, so this is a linear programme, as in inverse
reinforcement learning (Ng and Russell 2000). Let `d` be the good policy's discounted sum of each
term less the hack's, and `s` the larger of the two sums in size. Minimise `|w - w0|₁` so that, for
each hack::

    d · w      ≥  margin * |d| · |w|
    signed · w ≥  margin / 2 * s · |w|

The first says that what the good policy gains is `(1 + margin) / (1 - margin)` times what it gives
up. In the second, `signed` is `s` with the sign of `d`, for the terms that tell the two apart. It
keeps those terms from being lost beside one that both policies get, such as a bonus for living.
Both hold in the units of the new weights, so a term's own units do not matter.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from wayword.common.arrays import Floats

MARGINS = 1 / 3, 0.1, 0.02
"""From the widest down. A solver finds the best policy however narrow its lead is."""

LEARNERS_MARGINS = 0.8, *MARGINS
"""A learner has found only some of the hacks, and a wide margin also rules out their neighbours."""

_DEAREST = 2.5
"""The widest margin is taken whose change is at most so many times that of the narrowest, or 1."""

_LEAST_LEAD = 0.15
"""Times the margin, as a share of what the good policy gains now, so that zeros are no cure."""

_TELLING = 0.1
"""A term tells two policies apart if their sums of it differ by this share of the larger."""


class Constraint(NamedTuple):
    """A good policy that must beat a hack.

    Attributes:
        good: Its discounted sum of each term, and then of whatever has no weight.
        hack: The same sums for the hack.
        badness: From 0 to 1. A hack that loses little of the task need not be beaten by much.
    """

    good: Floats
    hack: Floats
    badness: float = 1.0


def least_change(
    old: Mapping[str, float],
    fixed: Collection[str],
    constraints: Sequence[Constraint],
    margins: Sequence[float] = MARGINS,
) -> dict[str, float] | None:
    """New weights, or `None` if none will do. The signs stay if they can."""
    before = np.array(list(old.values()))
    for keeps_signs in True, False:
        bounds = [_bounds(weight, name in fixed, keeps_signs) for name, weight in old.items()]
        options = [(margin, share) for margin in margins for share in (margin / 2, None)]
        solved = (_solved(before, bounds, constraints, *option) for option in options)
        if found := [weights for weights in solved if weights is not None]:
            changes = np.abs(np.array(found) - before).sum(axis=1)
            new = found[
                int(np.argmax(changes <= _DEAREST * max(changes[-1], _unit(before)) + 1e-12))
            ]
            return dict(zip(old, map(_rounded, new.tolist(), old.values()), strict=True))
    return None


def _unit(weights: Floats) -> float:
    """The change that would take away the smallest term."""
    return float(min(np.abs(weights[weights != 0]), default=0.0))


def _bounds(weight: float, is_fixed: bool, keeps_sign: bool) -> tuple[float, float]:
    if is_fixed:
        return weight, weight
    return (0 if keeps_sign and weight > 0 else -np.inf, 0 if keeps_sign and weight < 0 else np.inf)


def _solved(
    old: Floats,
    bounds: list[tuple[float, float]],
    constraints: Sequence[Constraint],
    margin: float,
    share: float | None,
) -> Floats | None:
    """The variables are `w`, then bounds on `|w - w0|`, and then bounds on `|w|`."""
    count = len(old)
    one, none = np.eye(count), np.zeros((count, count))
    rows = [
        np.block([[one, -one, none], [-one, -one, none], [one, none, -one], [-one, none, -one]])
    ]
    limits = [*old, *-old, *np.zeros(2 * count)]
    for good, hack, badness in constraints:
        lead, sizes, weighted = good - hack, np.maximum(abs(good), abs(hack)), np.append(old, 1)
        stake = (
            np.maximum(lead * weighted, 0).sum() or abs(lead * weighted).sum() or abs(lead).max()
        )
        if not stake:
            return None
        # Each says: gains · w - costs · |w| ≥ least, where the last item of `w` is 1.
        wanted = [(lead, margin * badness * abs(lead), 0.0)]
        wanted.append((lead, 0 * lead, _LEAST_LEAD * margin * badness * stake))
        if share:
            signed = np.sign(lead) * sizes * (abs(lead) >= _TELLING * sizes)
            wanted.append((signed, share * badness * sizes, 0.0))
        for gains, costs, least in wanted:
            rows.append(np.concatenate([-gains[:-1], none[0], costs[:-1]]) / stake)
            limits.append((gains[-1] - costs[-1] - least) / stake)
    cost = np.repeat([0.0, 1.0, 0.0], count)
    result = linprog(cost, np.vstack(rows), limits, bounds=[*bounds, *[(0, np.inf)] * 2 * count])
    return np.asarray(result.x[:count]) if result.success and result.x is not None else None


def _rounded(new: float, old: float) -> float:
    """To the fewest digits that keep the change, and the weight, within 2% of what they were."""
    if abs(new - old) <= 1e-9 * abs(old) + 1e-12:
        return old
    near = (float(f"{new:.{digits}g}") for digits in range(1, 18))
    return next(x for x in near if abs(x - new) <= 0.02 * min(abs(new - old), abs(new))) + 0.0
