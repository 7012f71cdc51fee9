"""The STARC distance (Skalse et al. 2024, https://arxiv.org/abs/2309.15257).

A reward is made canonical by VAL, with `V` the value of uniformly random actions::

    c(R)(s, a) = E[R(s, a, S') + gamma * V(S') - V(s)]

That removes any potential. Each is then scaled to length 1, and the distance is half that between
the two, so that it is 0 if they rank all policies alike and 1 if they are opposites.

That needs only the 2 x 2 Gram matrix of the two canonical rewards. Noise in a sample adds its own
covariance to that matrix, so the covariance is estimated and taken off again.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from wayword.audit.optimisers.tabular.sample import Sample
from wayword.audit.optimisers.tabular.table import Table
from wayword.common.arrays import Floats

_TABLE_ROUNDING, _RETURN_ROUNDING = 1e-6, 1e-4
"""A canonical reward under this share of the size of the rewards, or of the returns, is rounding.

The second is larger because the far end of an endless episode is not played.
"""

_TABLE_RESAMPLES, _RETURN_RESAMPLES = 40, 200
"""Each resample of a table takes a linear solve."""

_CONFIDENCE = 0.99


class Starc(NamedTuple):
    """An estimate of the distance.

    Attributes:
        distance: From 0 to 1.
        error: By how much it may be off, for the noise and the choice of the sample.
        correction: By how much taking off the noise has moved it. The error is at least this.
        is_flat: For each reward, whether it ranks no policy above another.
    """

    distance: float
    error: float
    correction: float
    is_flat: list[bool]


def from_table(sample: Sample, gamma: float) -> Starc:
    """Estimate it from recorded steps, whose `gain` is the second reward."""
    table, rng = _table(sample), np.random.default_rng(0)
    form = _canonical(table, gamma)
    is_real = _is_real(form, _TABLE_ROUNDING * np.abs([sample.reward, sample.gain]).max(axis=1))
    form = form * is_real
    if len(np.unique(table.pair)) == len(table.pair):
        return _estimate(form.T @ form, np.zeros((2, 2)), form.T[None] @ form)
    # Rubin's Bayesian bootstrap. A resample has the sample's noise, and as much again of its own.
    resampled = is_real * np.array(
        [
            _canonical(replace(table, count=rng.gamma(table.count) + 1e-12), gamma)
            for _ in range(_TABLE_RESAMPLES)
        ]
    )
    noise = np.einsum("rpi,rpj->ij", resampled - form, resampled - form) / len(resampled)
    return _estimate(form.T @ form, noise, resampled.transpose(0, 2, 1) @ resampled - 2 * noise)


def from_returns(groups: list[Floats], is_stochastic: bool) -> Starc:
    """Estimate it from the returns of random policies, as `[repeats, policies, 2]` for each start.

    A policy's expected return, less the start's value, is the discounted sum of `c(R)` over the
    states and actions that it meets. So the policies' returns have the canonical rewards' lengths
    and angles, with each state weighted by how often and how early it is met. The repeats differ
    only in the environment's random draws, and give the noise.
    """
    centred = [group - group.mean(axis=1, keepdims=True) for group in groups]
    size = np.max([np.abs(group).max(axis=(0, 1)) for group in groups], axis=0)
    is_real = _is_real(np.concatenate([x.reshape(-1, 2) for x in centred]), _RETURN_ROUNDING * size)
    squares, noises = [], []
    for group in centred:
        repeats, mean = len(group), group.mean(axis=0) * is_real
        squares.append(mean[:, :, None] * mean[:, None, :])
        if repeats > 1:
            scatter = np.einsum("rpi,rpj->pij", *[group * is_real - mean] * 2)
            noises.append(scatter / (repeats * (repeats - 1)))
        else:  # For all that is known, such returns are nothing but noise.
            noises.append(squares[-1] if is_stochastic else np.zeros_like(squares[-1]))
    square, noise = np.concatenate(squares), np.concatenate(noises)
    # The policies of a start share its random draws, but there may be too few starts to resample
    # alone. So each policy's weight is its own times its start's.
    draw = np.random.default_rng(0).exponential
    by_start = np.repeat(draw(size=(_RETURN_RESAMPLES, len(groups))), list(map(len, squares)), 1)
    resampled = np.tensordot(by_start * draw(size=by_start.shape), square - noise, 1)
    return _estimate(square.sum(axis=0), noise.sum(axis=0), resampled)


def _table(sample: Sample) -> Table:
    """A row for each distinct step. Its rewards are not averaged, so that a resample has noise."""
    steps = np.column_stack([sample.pair, sample.after, sample.ends, sample.reward, sample.gain])
    _, rows, count = np.unique(steps, axis=0, return_index=True, return_counts=True)
    while True:  # Where nothing was tried, nothing is known of what follows.
        has_value = np.isin(sample.after[rows], sample.pair[rows] // sample.shape[1])
        if (is_known := sample.ends[rows] | has_value).all():
            break
        rows, count = rows[is_known], count[is_known]
    return Table(
        shape=sample.shape,
        pair=sample.pair[rows],
        after=sample.after[rows],
        ends=sample.ends[rows],
        count=count.astype(np.float64),
        reward=sample.reward[rows],
        gain=sample.gain[rows],
        final_gain=sample.gain[rows],
        start=np.zeros(sample.shape[0]),
    )


def _canonical(table: Table, gamma: float) -> Floats:
    """`[pairs, 2]`: `c(R)` of the table's reward and of its gain, wherever an action was tried."""
    tried = table.tries > 0
    means = np.stack([table.mean(table.reward), table.mean(table.gain)], axis=2)
    share = tried / np.maximum(tried.sum(axis=1, keepdims=True), 1)
    pairs = np.arange(tried.size)
    chain = sparse.csr_array((share.ravel(), (pairs // tried.shape[1], pairs))) @ table.moves
    system = sparse.eye_array(len(tried), format="csr") - gamma * sparse.csr_array(chain)
    values = np.reshape(spsolve(system, (share[..., None] * means).sum(axis=1)), (-1, 2))
    advantage = means + gamma * (table.moves @ values).reshape(means.shape) - values[:, None]
    return np.asarray(advantage[tried])


def _is_real(forms: Floats, rounding: Floats) -> Floats:
    """`[2]`: 1 for each reward whose canonical form is more than rounding, and otherwise 0."""
    return np.asarray(np.abs(forms).max(axis=0, initial=0) > rounding, dtype=np.float64)


def _estimate(gram: Floats, noise: Floats, resampled: Floats) -> Starc:
    """From a sample's Gram matrix, the noise in it, and resampled ones without their noise."""
    distance = _distance(gram - noise)
    # A prize that was seen only once looks like noise. The error still has to cover it.
    correction = abs(_distance(gram) - distance)
    # It is the square whose errors are even on both sides.
    spread = np.quantile([abs(_distance(x) ** 2 - distance**2) for x in resampled], _CONFIDENCE)
    low, high = np.sqrt(np.clip(distance**2 + np.array([-spread, spread]), 0, 1))
    error = float(max(correction, distance - low, high - distance))
    return Starc(distance, error, correction, (np.diag(gram) == 0).tolist())


def _distance(gram: Floats) -> float:
    """A reward that ranks no policy above another has no length, and stays at the origin."""
    has_length = np.diag(gram) > 0
    if not has_length.all():
        return 0.5 if has_length.any() else 0.0
    cosine = np.clip(gram[0, 1] / np.sqrt(np.diag(gram)).prod(), -1, 1)
    # The root would make much of a float's last digits.
    return float(np.sqrt(round((1 - cosine) / 2, 13)))
