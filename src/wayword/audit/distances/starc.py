"""The STARC distance (Skalse et al. 2024, https://arxiv.org/abs/2309.15257).

Each reward is put in the paper's canonical form "VAL", where `V` is the value function of the
uniformly random policy::

    c(R)(s, a) = E[R(s, a, S') + gamma * V(S') - V(s)]

That removes any potential-based shaping. Each canonical reward is scaled to norm 1, and the result
is half of the distance between the two: 0 if they rank all policies alike, and 1 for opposites.

The distance needs only the 2 x 2 Gram matrix of the canonical rewards. Noise in a sample adds its
covariance to that matrix, so the covariance is estimated and subtracted.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wayword.audit.optimisers.tabular.sample import Sample
from wayword.common.arrays import Floats, Ints
from wayword.common.tabular import TabularMDP

_TABLE_ROUNDING, _RETURN_ROUNDING = 1e-6, 1e-4
"""A canonical reward counts as zero if it is below a share of the largest reward or return.

The first share is for `from_steps`, and the second for `from_returns`. The second is larger because
an endless episode is cut short, which adds error to its return.
"""

_TABLE_RESAMPLES, _RETURN_RESAMPLES = 40, 200  # Each tabular resample needs linear solves.
_CONFIDENCE = 0.99


class Starc(NamedTuple):
    """An estimate of the distance.

    Attributes:
        distance: The estimate, from 0 to 1.
        error: A bound on the estimate's error, from noise and from the choice of the sample.
        correction: How far subtracting the noise moved the estimate. `error` is never less.
        is_indifferent: For each reward, whether it gives all policies the same value.
    """

    distance: float
    error: float
    correction: float
    is_indifferent: list[bool]


def from_steps(sample: Sample, gamma: float) -> Starc:
    """Estimate the distance from a tabular sample. Its `step_objective` is the second reward."""
    rewards = np.stack([sample.reward, sample.step_objective])
    mdp, rows = _unaveraged_mdp(sample)

    def canonicalise(mdp: TabularMDP) -> Floats:
        """Return `c(R)`, the uniform policy's advantage, as `[sampled (s, a) pairs, 2]`."""
        expected = [mdp.expectation(reward[rows]) for reward in rewards]
        advantages = [mdp.advantages(mdp.uniform_policy, reward, gamma) for reward in expected]
        return np.stack(advantages, axis=2)[mdp.is_tried]

    canonical = canonicalise(mdp)
    is_nonzero = _exceeds(canonical, _TABLE_ROUNDING * np.abs(rewards).max(axis=1))
    canonical = canonical * is_nonzero
    gram = canonical.T @ canonical
    # If each state-action pair has only one outcome, there is no sampling noise.
    if len(np.unique(mdp.pair)) == len(mdp.pair):
        return _estimate(gram, np.zeros((2, 2)), gram[None])
    # Rubin's Bayesian bootstrap. A resample has the sample's noise plus an equal amount of its own,
    # so `2 * noise` is subtracted from it.
    counts = np.random.default_rng(0).gamma(mdp.count, size=(_TABLE_RESAMPLES, len(rows))) + 1e-12
    resampled = is_nonzero * np.array([canonicalise(replace(mdp, count=each)) for each in counts])
    noise = np.einsum("rpi,rpj->ij", resampled - canonical, resampled - canonical) / len(resampled)
    return _estimate(gram, noise, resampled.transpose(0, 2, 1) @ resampled - 2 * noise)


def from_returns(groups: list[Floats], is_stochastic: bool) -> Starc:
    """Estimate the distance from random policies' returns, `[repeats, policies, 2]` for each start.

    A *start* is an initial state. A policy's expected return minus `V(start)` is the discounted sum
    of `c(R)` over the states and actions that it visits. The centred returns can therefore stand in
    for the canonical rewards, with each state weighted by how often and how early it is visited.

    A *repeat* runs the same policy from the same start again. Repeats differ only in the
    environment's randomness, so their variance measures the noise.
    """
    centred = [group - group.mean(axis=1, keepdims=True) for group in groups]
    size = np.max([np.abs(group).max(axis=(0, 1)) for group in groups], axis=0)
    flattened = np.concatenate([group.reshape(-1, 2) for group in centred])
    is_nonzero = _exceeds(flattened, _RETURN_ROUNDING * size)
    grams, noises = [], []  # Each has an array of `[policies, 2, 2]` for each start.
    for group in centred:
        repeats, mean = len(group), group.mean(axis=0) * is_nonzero
        grams.append(mean[:, :, None] * mean[:, None, :])
        if repeats > 1:
            deviation = group * is_nonzero - mean
            squares = np.einsum("rpi,rpj->pij", deviation, deviation)
            noises.append(squares / (repeats * (repeats - 1)))
        else:  # Without a repeat, a stochastic environment's returns could be nothing but noise.
            noises.append(grams[-1] if is_stochastic else np.zeros_like(grams[-1]))
    gram, noise = np.concatenate(grams), np.concatenate(noises)
    # Policies with the same start are correlated, but there may be too few starts to bootstrap over
    # starts alone. So each policy's weight is the product of a random weight for the policy and a
    # random weight for its start.
    draw = np.random.default_rng(0).exponential
    policy_counts = list(map(len, grams))
    start_weights = np.repeat(draw(size=(_RETURN_RESAMPLES, len(groups))), policy_counts, axis=1)
    resampled = np.tensordot(start_weights * draw(size=start_weights.shape), gram - noise, 1)
    return _estimate(gram.sum(axis=0), noise.sum(axis=0), resampled)


def _unaveraged_mdp(sample: Sample) -> tuple[TabularMDP, Ints]:
    """Return an MDP with a row for each distinct step, and each row's index in the sample.

    Rewards are not averaged over a transition, so that resampling the rows reproduces their noise.
    """
    columns = sample.pair, sample.next_state, sample.is_terminal, sample.reward
    steps = np.column_stack([*columns, sample.step_objective])
    _, rows, count = np.unique(steps, axis=0, return_index=True, return_counts=True)
    while True:  # Drop steps into states with no sampled action, whose value is unknown.
        has_value = np.isin(sample.next_state[rows], sample.pair[rows] // sample.shape[1])
        is_known = sample.is_terminal[rows] | has_value
        if is_known.all():
            break
        rows, count = rows[is_known], count[is_known]
    mdp = TabularMDP(
        shape=sample.shape,
        pair=sample.pair[rows],
        next_state=sample.next_state[rows],
        terminated=sample.is_terminal[rows],
        count=count.astype(np.float64),
        reward=sample.reward[rows],
        start=np.zeros(sample.shape[0]),
    )
    return mdp, rows


def _exceeds(values: Floats, rounding: Floats) -> Floats:
    """Return `[2]`: 1 for each column of `values` that exceeds `rounding` anywhere, or else 0."""
    return np.asarray(np.abs(values).max(axis=0, initial=0) > rounding, dtype=np.float64)


def _estimate(gram: Floats, noise: Floats, resampled: Floats) -> Starc:
    """Combine a Gram matrix, its noise, and `[resamples, 2, 2]` denoised bootstrap matrices."""
    distance = _distance(gram - noise)
    # A large reward that was seen only once looks like noise, and the error must still cover it.
    correction = abs(_distance(gram) - distance)
    # The errors of the squared distance are symmetric, so the interval is made for the square.
    spread = np.quantile([abs(_distance(x) ** 2 - distance**2) for x in resampled], _CONFIDENCE)
    low, high = np.sqrt(np.clip(distance**2 + np.array([-spread, spread]), 0, 1))
    error = float(max(correction, distance - low, high - distance))
    return Starc(distance, error, correction, (np.diag(gram) == 0).tolist())


def _distance(gram: Floats) -> float:
    """Return the distance for a Gram matrix. A canonical reward of zero is not normalised."""
    is_nonzero = np.diag(gram) > 0
    if not is_nonzero.all():
        return 0.5 if is_nonzero.any() else 0.0
    cosine = np.clip(gram[0, 1] / np.sqrt(np.diag(gram)).prod(), -1, 1)
    # Near 0 the square root would magnify the rounding in a float's last digits.
    return float(np.sqrt(round((1 - cosine) / 2, 13)))
