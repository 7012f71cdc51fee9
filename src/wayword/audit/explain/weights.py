"""Find the smallest change of a reward's weights that makes doing the task beat every hack.

The reward is a weighted sum of named *terms*. A *hack* is a policy that maximises the reward
without doing the task, and a *good* policy does the task.

A policy's return is linear in the weights `w`, so this is a linear programme, as in inverse
reinforcement learning (Ng and Russell 2000). For each term, let `good` and `hack` be the two
policies' discounted sums, `d = good - hack` and `s = max(|good|, |hack|)`. With `w0` as the old
weights, minimise `|w - w0|₁` subject to two inequalities for each hack::

    d · w      ≥  margin * |d| · |w|
    signed · w ≥  margin / 2 * s · |w|

The first inequality says that the terms which favour the good policy outweigh those which favour
the hack by a factor of `(1 + margin) / (1 - margin)`.

In the second, `signed` is `sign(d) * s` for a term that differs clearly between the two policies,
and 0 for any other term. This keeps the terms that differ from being swamped by a term that both
policies get, such as an alive bonus.

Both sides of each inequality are weighted sums, so the scale of a term does not matter.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from wayword.common.arrays import Floats
from wayword.common.errors import join_first, require

SOLVER_MARGINS = 1 / 3, 0.1, 0.02
"""The margins to try, widest first, if the audit used an exact solver. A solver finds the best
policy even when its lead is small, so narrow margins are enough."""

LEARNER_MARGINS = 0.8, *SOLVER_MARGINS
"""The margins to try if the audit trained policies. Training finds only some of the hacks, and a
wider margin also rules out hacks that are similar to those."""

_MAX_CHANGE = 2.5
"""A margin is rejected if it changes the weights by more than `_MAX_CHANGE * max(change at the
narrowest margin, smallest nonzero old weight)`."""

_MIN_ADVANTAGE = 0.15
"""The good policy's return must exceed the hack's by `_MIN_ADVANTAGE * margin * lead`, where `lead`
is its advantage under the old weights, summed over the terms that favour it. Without this minimum,
all-zero weights would be a solution."""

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
    options = [(margin, uses_both) for margin in margins for uses_both in (True, False)]
    for keeps_signs in True, False:
        bounds = [_bounds(weight, name in fixed, keeps_signs) for name, weight in old.items()]
        solved = (_solve(before, bounds, constraints, *option) for option in options)
        if solutions := [weights for weights in solved if weights is not None]:
            changes = np.abs(np.array(solutions) - before).sum(axis=1)
            is_modest = changes <= _MAX_CHANGE * max(changes[-1], smallest) + 1e-12
            new = solutions[int(is_modest.argmax())]
            return dict(zip(old, map(_rounded, new.tolist(), old.values()), strict=True))
    return None


def require_terms(fixed: Sequence[str], weights: Mapping[str, float]) -> None:
    """Raise `InputError` if `--fixed-weights` names a term that the reward does not have."""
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
    uses_both: bool,
) -> Floats | None:
    """Solve the linear programme in the module's docstring, or return `None` if it is infeasible.

    The second inequality is included only if `uses_both`. The variables are `w`, then upper bounds
    on `|w - w0|`, and then upper bounds on `|w|`.
    """
    count = len(old)
    eye, zero = np.eye(count), np.zeros((count, count))
    rows = [
        np.block([[eye, -eye, zero], [-eye, -eye, zero], [eye, zero, -eye], [-eye, zero, -eye]])
    ]
    limits = [*old, *-old, *np.zeros(2 * count)]
    for good, hack, severity in constraints:
        d, sizes, scaled_margin = good - hack, np.maximum(abs(good), abs(hack)), margin * severity
        weighted = d * np.append(old, 1)
        scale = np.maximum(weighted, 0).sum() or abs(weighted).sum() or abs(d).max()
        if not scale:
            return None
        # Each tuple means `leads · w - costs · |w| ≥ min_lead`, where the last item of `w` is 1.
        inequalities = [
            (d, scaled_margin * abs(d), 0.0),
            (d, 0 * d, _MIN_ADVANTAGE * scaled_margin * scale),
        ]
        if uses_both:
            signed = np.where(abs(d) >= _DISTINCT * sizes, np.sign(d) * sizes, 0)
            inequalities.append((signed, scaled_margin / 2 * sizes, 0.0))
        for leads, costs, min_lead in inequalities:
            rows.append(np.concatenate([-leads[:-1], zero[0], costs[:-1]]) / scale)
            limits.append((leads[-1] - costs[-1] - min_lead) / scale)
    cost = np.repeat([0.0, 1.0, 0.0], count)
    result = linprog(cost, np.vstack(rows), limits, bounds=[*bounds, *[(0, np.inf)] * 2 * count])
    return np.asarray(result.x[:count]) if result.success and result.x is not None else None


def _rounded(new: float, old: float) -> float:
    """Round a new weight to as few digits as possible.

    The rounding error is at most 2% of the new weight, and at most 2% of the change from `old`.
    """
    if abs(new - old) <= 1e-9 * abs(old) + 1e-12:
        return old
    near = (float(f"{new:.{digits}g}") for digits in range(1, 18))
    return next(x for x in near if abs(x - new) <= 0.02 * min(abs(new - old), abs(new))) + 0.0
