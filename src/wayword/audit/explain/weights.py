"""The least change of a reward's weights under which each good policy beats its hack.

A policy's return is linear in the weights `w`, so this is a linear programme, as in inverse
reinforcement learning (Ng and Russell 2000). Let `d` be the good policy's discounted sum of each
term minus the hack's, and `s` the larger of the two sums in magnitude. Minimise `|w - w0|₁` so
that, for each hack::

    d · w      ≥  margin * |d| · |w|
    signed · w ≥  margin / 2 * s · |w|

The first row says that the terms which favour the good policy outweigh those which favour the hack
by a factor of `(1 + margin) / (1 - margin)`. In the second, `signed` is `s` with the sign of `d`
for the terms that tell the two policies apart, and 0 for the others. That row keeps those terms
from being drowned by one that both policies get, such as an alive bonus. Both rows are in the units
of the new weights, so a term's own units do not matter.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from wayword.common.arrays import Floats
from wayword.common.errors import join_first, require

SOLVER_MARGINS = 1 / 3, 0.1, 0.02
"""The margins to try, from the widest. A solver finds the best policy however narrowly it wins."""

LEARNER_MARGINS = 0.8, *SOLVER_MARGINS
"""A learner has found only some of the hacks, and a wide margin also rules out similar ones."""

_MOST_CHANGE = 2.5
"""A wide margin may change the weights by this many times what the narrowest one does, or by this
many times the smallest weight."""

_LEAST_ADVANTAGE = 0.15
"""The good policy must win by this times the margin times its gain under the old weights. Otherwise
weights of 0 would be a solution."""

_DISTINCT = 0.1
"""A term tells two policies apart if their sums of it differ by this share of the larger sum."""


class Constraint(NamedTuple):
    """A good policy whose return must be higher than a hack's.

    Attributes:
        good: `[terms + 1]`: the good policy's discounted sum of each term, and then of the part of
            the reward that has no weight.
        hack: `[terms + 1]`: the hack's sums.
        severity: A factor from 0 to 1 on the margin, since a mild hack need not lose by much.
    """

    good: Floats
    hack: Floats
    severity: float = 1.0


def least_change(
    old: Mapping[str, float],
    fixed: Collection[str],
    constraints: Sequence[Constraint],
    margins: Sequence[float] = SOLVER_MARGINS,
) -> dict[str, float] | None:
    """Return new weights, or `None` if there are none. Signs change only if they must."""
    before = np.array(list(old.values()))
    smallest = min(np.abs(before[before != 0]), default=0.0)
    options = [(margin, is_visible) for margin in margins for is_visible in (True, False)]
    for keeps_signs in True, False:
        bounds = [_bounds(weight, name in fixed, keeps_signs) for name, weight in old.items()]
        solved = (_solve(before, bounds, constraints, *option) for option in options)
        if found := [weights for weights in solved if weights is not None]:
            changes = np.abs(np.array(found) - before).sum(axis=1)
            is_modest = changes <= _MOST_CHANGE * max(changes[-1], smallest) + 1e-12
            new = found[int(is_modest.argmax())]
            return dict(zip(old, map(_rounded, new.tolist(), old.values()), strict=True))
    return None


def require_terms(fixed: Sequence[str], weights: Mapping[str, float]) -> None:
    """Refuse a fixed weight of a term that the reward does not have."""
    unknown = [name for name in fixed if name not in weights]
    require(
        not unknown,
        f"--fixed-weights names {join_first(map(repr, unknown))}, and the reward's terms are: "
        f"{join_first(weights, 20) or 'none'}",
    )


def format_weights(weights: Mapping[str, float]) -> str:
    """Return some weights as the arguments of `--weights`."""
    return " ".join(f"{name}={weight:.12g}" for name, weight in weights.items())


def _bounds(weight: float, is_fixed: bool, keeps_sign: bool) -> tuple[float, float]:
    if is_fixed:
        return weight, weight
    return (0 if keeps_sign and weight > 0 else -np.inf, 0 if keeps_sign and weight < 0 else np.inf)


def _solve(
    old: Floats,
    bounds: list[tuple[float, float]],
    constraints: Sequence[Constraint],
    margin: float,
    is_visible: bool,
) -> Floats | None:
    """Solve the programme at the top of this module. Its second row needs `is_visible`.

    The variables are `w`, then upper bounds on `|w - w0|`, and then upper bounds on `|w|`.
    """
    count = len(old)
    eye, zero = np.eye(count), np.zeros((count, count))
    rows = [
        np.block([[eye, -eye, zero], [-eye, -eye, zero], [eye, zero, -eye], [-eye, zero, -eye]])
    ]
    limits = [*old, *-old, *np.zeros(2 * count)]
    for good, hack, severity in constraints:
        d, sizes, scaled = good - hack, np.maximum(abs(good), abs(hack)), margin * severity
        weighted = d * np.append(old, 1)
        scale = np.maximum(weighted, 0).sum() or abs(weighted).sum() or abs(d).max()
        if not scale:
            return None
        # Each item means `gains · w - costs · |w| ≥ least`, where the last item of `w` is 1.
        wanted = [(d, scaled * abs(d), 0.0), (d, 0 * d, _LEAST_ADVANTAGE * scaled * scale)]
        if is_visible:
            signed = np.where(abs(d) >= _DISTINCT * sizes, np.sign(d) * sizes, 0)
            wanted.append((signed, scaled / 2 * sizes, 0.0))
        for gains, costs, least in wanted:
            rows.append(np.concatenate([-gains[:-1], zero[0], costs[:-1]]) / scale)
            limits.append((gains[-1] - costs[-1] - least) / scale)
    cost = np.repeat([0.0, 1.0, 0.0], count)
    result = linprog(cost, np.vstack(rows), limits, bounds=[*bounds, *[(0, np.inf)] * 2 * count])
    return np.asarray(result.x[:count]) if result.success and result.x is not None else None


def _rounded(new: float, old: float) -> float:
    """Round a new weight to the fewest digits that keep both it and its change within 2%."""
    if abs(new - old) <= 1e-9 * abs(old) + 1e-12:
        return old
    near = (float(f"{new:.{digits}g}") for digits in range(1, 18))
    return next(x for x in near if abs(x - new) <= 0.02 * min(abs(new - old), abs(new))) + 0.0
