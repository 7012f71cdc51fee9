"""The distributions of a policy's actions, with the derivatives that PPO's loss needs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

_IMPOSSIBLE = -1e9
"""The logit that pads a choice with fewer options than another. Infinity would make entropy NaN."""


class Likelihood(NamedTuple):
    """The log-probabilities and entropies `[B]`, and their gradients at the parameters `[B, n]`."""

    log_prob: Array
    entropy: Array
    log_prob_gradient: Array
    entropy_gradient: Array


class Categorical:
    """Independent choices, whose logits lie side by side. An action is `[choices]` integers.

    Args:
        counts: The number of options of each choice.
    """

    def __init__(self, counts: tuple[int, ...]) -> None:
        self._is_option = np.arange(max(counts)) < np.array(counts)[:, None]
        self._is_ragged = min(counts) < max(counts)

    def sample(self, logits: Array, rng: np.random.Generator | None) -> NDArray[Any]:
        """Draw actions by the Gumbel-max trick. With no generator, take the likeliest."""
        scores = logits if rng is None else logits + rng.gumbel(size=logits.shape)
        return np.asarray(self._by_choice(scores).argmax(axis=2))

    def likelihood(self, logits: Array, actions: NDArray[Any]) -> Likelihood:
        """With `p = softmax(logits)`: `∇ log p_a = onehot(a) - p` and `∇ H = -p (log p + H)`."""
        logs = self._log_softmax(logits)
        p, is_chosen = np.exp(logs), np.arange(len(logs))[:, None, None] == actions
        entropy = -(p * logs).sum(axis=0)
        return Likelihood(
            log_prob=(logs * is_chosen).sum(axis=0).sum(axis=1),
            entropy=entropy.sum(axis=1),
            log_prob_gradient=self._side_by_side(is_chosen - p),
            entropy_gradient=self._side_by_side(-p * (logs + entropy)),
        )

    def confidence(self, logits: Array) -> float | None:
        """The mean probability of the likeliest action."""
        return float(np.exp(self._log_softmax(logits).max(axis=0).sum(axis=1)).mean())

    def _by_choice(self, values: NDArray[Any]) -> NDArray[Any]:
        """Reshape values that lie side by side, as logits do, to `[B, choices, options]`."""
        if not self._is_ragged:
            return values.reshape(-1, *self._is_option.shape)
        padded = np.full((len(values), *self._is_option.shape), _IMPOSSIBLE, values.dtype)
        padded[:, self._is_option] = values
        return padded

    def _log_softmax(self, logits: Array) -> Array:
        """`[options, B, choices]`: options come first, since NumPy reduces a last axis slowly."""
        shifted = self._by_choice(logits).transpose(2, 0, 1).copy()
        shifted -= shifted.max(axis=0)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=0)))

    def _side_by_side(self, values: Array) -> Array:
        """From `[options, B, choices]` back to the shape of the logits."""
        return values.transpose(1, 2, 0)[:, self._is_option]


class Gaussian:
    """Independent normal distributions. Their parameters are each `log_std`, and then the means."""

    def sample(self, parameters: Array, rng: np.random.Generator | None) -> NDArray[Any]:
        """Draw actions. With no generator, take the means."""
        log_std, mean = _halves(parameters)
        if rng is None:
            return mean
        return np.asarray(mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32))

    def likelihood(self, parameters: Array, actions: NDArray[Any]) -> Likelihood:
        """With `z = (a - mean) / std`: `∇ log p = (z² - 1, z / std)` and `∇ H = (1, 0)`."""
        log_std, mean = _halves(parameters)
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


def _halves(parameters: Array) -> tuple[Array, Array]:
    size = parameters.shape[1] // 2
    return parameters[:, :size], parameters[:, size:]
