"""The distributions of a policy's actions, with the derivatives that PPO's loss needs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

_IMPOSSIBLE = -1e9
"""The logit that pads categorical distributions to one size. `-inf` would make the entropy NaN."""


class Likelihood(NamedTuple):
    """The log-probabilities and the entropies, each of shape `[B]`, and their gradients.

    The gradients are with respect to the distribution's `n` parameters, and have shape `[B, n]`.
    """

    log_prob: Array
    entropy: Array
    log_prob_gradient: Array
    entropy_gradient: Array


class Categorical:
    """Independent categorical distributions, as for a `MultiDiscrete` action space.

    Each entry of an action is called a *choice*, and `counts` gives each choice's number of
    options. The logits of all the choices are concatenated.
    """

    def __init__(self, counts: tuple[int, ...]) -> None:
        self._is_option = np.arange(max(counts)) < np.array(counts)[:, None]
        self._is_ragged = min(counts) < max(counts)

    def sample(self, logits: Array, rng: np.random.Generator | None) -> NDArray[Any]:
        """Draw actions by the Gumbel-max trick. If `rng` is `None`, take the argmax."""
        scores = logits if rng is None else logits + rng.gumbel(size=logits.shape)
        return np.asarray(self._by_choice(scores).argmax(axis=2))

    def likelihood(self, logits: Array, actions: NDArray[Any]) -> Likelihood:
        """With `p = softmax(logits)`: `∇ log p_a = onehot(a) - p` and `∇ H = -p (log p + H)`."""
        log_p = self._log_softmax(logits)
        p = np.exp(log_p)
        is_chosen = np.arange(len(log_p))[:, None, None] == actions
        entropy = -(p * log_p).sum(axis=0)
        return Likelihood(
            log_prob=(log_p * is_chosen).sum(axis=0).sum(axis=1),
            entropy=entropy.sum(axis=1),
            log_prob_gradient=self._concatenated(is_chosen - p),
            entropy_gradient=self._concatenated(-p * (log_p + entropy)),
        )

    def confidence(self, logits: Array) -> float | None:
        """The mean probability of the likeliest action."""
        return float(np.exp(self._log_softmax(logits).max(axis=0).sum(axis=1)).mean())

    def _by_choice(self, values: NDArray[Any]) -> NDArray[Any]:
        """Reshape values from the concatenated layout of the logits to `[B, choices, options]`."""
        if not self._is_ragged:
            return values.reshape(-1, *self._is_option.shape)
        padded = np.full((len(values), *self._is_option.shape), _IMPOSSIBLE, values.dtype)
        padded[:, self._is_option] = values
        return padded

    def _log_softmax(self, logits: Array) -> Array:
        """Return log-probabilities as `[options, B, choices]`, a layout that NumPy reduces fast."""
        shifted = self._by_choice(logits).transpose(2, 0, 1).copy()
        shifted -= shifted.max(axis=0)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=0)))

    def _concatenated(self, values: Array) -> Array:
        """Reshape `[options, B, choices]` back to the shape of the logits."""
        return values.transpose(1, 2, 0)[:, self._is_option]


class Gaussian:
    """Independent normal distributions. The parameters are all the `log_std`, then the means."""

    def sample(self, parameters: Array, rng: np.random.Generator | None) -> NDArray[Any]:
        """Draw actions. If `rng` is `None`, take the means."""
        log_std, mean = _log_std_and_mean(parameters)
        if rng is None:
            return mean
        return np.asarray(mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32))

    def likelihood(self, parameters: Array, actions: NDArray[Any]) -> Likelihood:
        """With `z = (a - mean) / std`: `∇ log p = (z² - 1, z / std)` and `∇ H = (1, 0)`."""
        log_std, mean = _log_std_and_mean(parameters)
        std, size = np.exp(log_std), mean.shape[1]
        z = (actions - mean) / std
        log_normaliser = log_std.sum(axis=1) + size * math.log(2 * math.pi) / 2
        return Likelihood(
            log_prob=-(z * z).sum(axis=1) / 2 - log_normaliser,
            entropy=log_normaliser + size / 2,
            log_prob_gradient=np.concatenate([z * z - 1, z / std], axis=1),
            entropy_gradient=np.concatenate([np.ones_like(z), np.zeros_like(z)], axis=1),
        )

    def confidence(self, parameters: Array) -> float | None:
        """Return `None`, since a continuous action has no probability."""
        return None


def _log_std_and_mean(parameters: Array) -> tuple[Array, Array]:
    size = parameters.shape[1] // 2
    return parameters[:, :size], parameters[:, size:]
