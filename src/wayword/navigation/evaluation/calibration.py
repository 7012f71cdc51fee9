"""Estimate an agent's probability of success from features of its uncertainty.

Two logistic regressions give the estimate: one for an episode's last step, and one for the steps
before it. Both are fitted on episodes that the agent was not trained on.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, expit, log_expit, softmax

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.storage.atomic import write_json
from wayword.common.storage.formats import check_version
from wayword.common.storage.records import Record, is_number, read_record
from wayword.navigation.buildings.observation import STOP, Observation, Policy
from wayword.navigation.buildings.rollout import Rules, best_actions

CALIBRATION_FORMAT = 1

FEATURES = (
    "metres left, by its own estimate",
    "mean entropy",
    "first entropy",
    "probability of STOP",
    "chose STOP",
    "moves",
    "returns to visited places",
    "candidates",
    "log of the instruction's length",
)
"""The inputs of the regressions, in the order of their stored weights."""

_PRIOR_PRECISION, _BIAS_PRECISION = 4.0, 0.4
"""The precisions of the Gaussian priors. With few episodes, they keep the predictions near the
overall success rate."""

_MAX_Z_SCORE = 4.0
"""Standardised features are clipped to this size, so that an outlier cannot dominate."""


class Uncertainty(NamedTuple):
    """The uncertainty features `[B, len(FEATURES)]` of `B` agents, after some number of steps."""

    features: Floats
    steps: int


def update_uncertainty(
    before: Uncertainty | None,
    observation: Observation,
    logits: Floats,
    action: Ints,
    metres_left: Floats,
) -> Uncertainty:
    """Update the uncertainty features with one step.

    `logits` are masked, and `metres_left` is each agent's estimated distance to the goal.
    """
    probabilities = softmax(logits, axis=1)
    entropy = entr(probabilities).sum(axis=1)
    revisits = observation.visited[np.arange(len(action)), action - 1] & (action != STOP)
    if before is None:
        steps, mean_entropy, first_entropy = 1, entropy, entropy
        log_length = np.log1p([len(text) for text in observation.instructions])
    else:
        _, mean_entropy, first_entropy, _, _, _, earlier_revisits, _, log_length = before.features.T
        steps, revisits = before.steps + 1, earlier_revisits + revisits
        mean_entropy = mean_entropy + (entropy - mean_entropy) / steps
    features = (
        metres_left,
        mean_entropy,
        first_entropy,
        probabilities[:, STOP],
        action == STOP,
        np.full(len(action), steps - 1),
        revisits,
        observation.valid.sum(axis=1),
        log_length,
    )
    return Uncertainty(np.column_stack(features), steps)


@dataclass(frozen=True)
class Logistic:
    """A logistic regression on standardised features."""

    mean: list[float]
    scale: list[float]
    weights: list[float]
    bias: float

    @classmethod
    def fit(cls, features: Floats, succeeded: Bools, weight: Floats) -> Logistic:
        """Return the maximum a posteriori fit to some weighted examples."""
        mean, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
        x = np.column_stack([_standardise(features, mean, scale), np.ones(len(features))])
        precision = np.append(np.full(len(mean), _PRIOR_PRECISION), _BIAS_PRECISION)

        def loss(w: Floats) -> tuple[float, Floats]:
            log_loss = -log_expit(np.where(succeeded, 1, -1) * (x @ w))
            gradient = x.T @ (weight * (expit(x @ w) - succeeded)) + precision * w
            return float(weight @ log_loss + precision @ w**2 / 2), gradient

        *weights, bias = minimize(loss, np.zeros(x.shape[1]), jac=True).x.tolist()
        return cls(mean.tolist(), scale.tolist(), weights, bias)

    @classmethod
    def read(cls, record: Record) -> Logistic:
        """Read a regression from its record in a calibration file."""
        lists = [record.items(key) for key in ("mean", "scale", "weights")]
        if not all(len(each) == len(FEATURES) and all(map(is_number, each)) for each in lists):
            raise record.error("damaged; `nav calibrate` writes it again")
        mean, scale, weights = lists
        return cls(mean, scale, weights, record.number("bias"))

    def __call__(self, features: Floats) -> Floats:
        """Return the probability of success for each row of features, `[B]`."""
        standardised = _standardise(features, np.array(self.mean), np.array(self.scale))
        probability: Floats = expit(standardised @ np.array(self.weights) + self.bias)
        return probability


def _standardise(features: Floats, mean: Floats, scale: Floats) -> Floats:
    return np.clip((features - mean) / scale, -_MAX_Z_SCORE, _MAX_Z_SCORE)


@dataclass(frozen=True)
class Calibration:
    """Two regressions that predict success, and the split, episode count and move limit of the fit.

    `at_end` is for an episode's last step, and `under_way` is for its earlier steps. Both are valid
    only for the agent weights with the hash `weights_sha256`, and for the action-selection settings
    in `decoding`. An empty hash stands for the training run's own weights, and an empty `decoding`
    for the default settings.
    """

    split: str
    episodes: int
    max_moves: int
    at_end: Logistic
    under_way: Logistic
    weights_sha256: str = ""
    decoding: dict[str, Any] = field(default_factory=dict)

    def success_probability(self, uncertainty: Uncertainty, action: Ints) -> Floats:
        """Return each episode's probability of success after it has chosen an action, `[B]`."""
        is_last = (action == STOP) | (uncertainty.steps >= self.max_moves)
        features = uncertainty.features
        return np.where(is_last, self.at_end(features), self.under_way(features))

    def write(self, path: Path) -> None:
        """Write the calibration as JSON."""
        write_json(path, {"format": CALIBRATION_FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> Calibration:
        """Read a calibration that `write` saved."""
        record = read_record(path)
        check_version(path, "calibration", record.fields.get("format"), CALIBRATION_FORMAT)
        episodes, max_moves = int(record.number("episodes")), int(record.number("max_moves"))
        at_end, under_way = (Logistic.read(record.record(k)) for k in ("at_end", "under_way"))
        weights = record.text("weights_sha256") if "weights_sha256" in record else ""
        decoding = record.record("decoding").fields if "decoding" in record else {}
        return cls(record.text("split"), episodes, max_moves, at_end, under_way, weights, decoding)


@dataclass(frozen=True, eq=False)
class UncertaintyRecorder:
    """A policy wrapper that records the uncertainty features at each step of one rollout.

    Attributes:
        metres_left: A function that takes the policy's memory and the batch size, and returns each
            agent's estimate of its metres to the goal.
        recorded: For each step, the indices of the unfinished episodes and their features.
    """

    policy: Policy
    metres_left: Callable[[Any, int], Floats]
    rules: Rules
    recorded: list[tuple[Ints, Floats]] = field(default_factory=list)

    def __call__(self, observation: Observation, memory: Any, token: Floats) -> tuple[Any, Any]:
        """Return the wrapped policy's logits, and record the step's features."""
        policy_memory, uncertainty = memory or (None, None)
        logits, policy_memory = self.policy(observation, policy_memory, token)
        action, masked_logits = best_actions(logits, observation, self.rules)
        metres = self.metres_left(policy_memory, len(token))
        uncertainty = update_uncertainty(uncertainty, observation, masked_logits, action, metres)
        active = slice(None) if observation.ended is None else ~observation.ended
        self.recorded.append((observation.episode[active], uncertainty.features[active]))
        return logits, (policy_memory, uncertainty)

    def _all_steps(self) -> tuple[Ints, Floats, Bools]:
        """Return each step's episode, features and last-step flag, sorted by episode."""
        episode, features = map(np.concatenate, zip(*self.recorded, strict=True))
        order = np.argsort(episode, kind="stable")
        return episode[order], features[order], np.diff(episode[order], append=-1) != 0

    def calibration(self, succeeded: Bools, split: str, max_moves: int) -> Calibration:
        """Fit the regressions to whether each episode was a success."""
        episode, features, is_last = self._all_steps()
        at_end = under_way = Logistic.fit(features[is_last], succeeded, np.ones(len(succeeded)))
        if len(episode_of_early_step := episode[~is_last]):
            # An episode's steps share one outcome, so their weights sum to 1.
            weight = 1 / np.bincount(episode_of_early_step)[episode_of_early_step]
            under_way = Logistic.fit(features[~is_last], succeeded[episode_of_early_step], weight)
        return Calibration(split, len(succeeded), max_moves, at_end, under_way)

    def success_probabilities(self, calibration: Calibration) -> Floats:
        """Return each episode's probability of success at its last step, `[episodes]`."""
        _, features, is_last = self._all_steps()
        return calibration.at_end(features[is_last])


def auc(probability: Floats, succeeded: Bools) -> float | None:
    """Return the area under the ROC curve, or `None` without both a success and a failure."""
    if succeeded.all() or not succeeded.any():
        return None
    failures = np.sort(probability[~succeeded])
    successes = probability[succeeded]
    # Averaging the two counts makes a tie count as a half.
    below = np.searchsorted(failures, successes, "left")
    at_or_below = np.searchsorted(failures, successes, "right")
    return float((below + at_or_below).mean() / 2 / len(failures))


def calibration_error(probability: Floats, succeeded: Bools) -> float:
    """Return the expected calibration error over ten bins of equal width."""
    gaps = np.bincount(np.minimum(10 * probability, 9).astype(np.int64), probability - succeeded)
    return float(np.abs(gaps).sum() / len(succeeded))
