"""An agent's chance of success, from signs of doubt that it shows as it walks.

Two logistic regressions give it: one for the step at which an episode ends, and one for the steps
before that. Both are fitted on episodes that the agent was not trained on.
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

SIGNS = (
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

_PRIOR_PRECISION, _BIAS_PRECISION = 4.0, 0.4
"""Gaussian priors, which keep a fit on few episodes near their rate of success."""

_MOST_DEVIATIONS = 4.0


class Doubt(NamedTuple):
    """What `B` agents have shown so far: their `signs[B, len(SIGNS)]`, after a number of steps."""

    signs: Floats
    steps: int


def doubt_after(
    before: Doubt | None, seen: Observation, logits: Floats, action: Ints, left: Floats
) -> Doubt:
    """Add a step, with its masked logits, its actions, and the estimates of the metres left."""
    chances = softmax(logits, axis=1)
    entropy = entr(chances).sum(axis=1)
    returns = seen.visited[np.arange(len(action)), action - 1] & (action != STOP)
    if before is None:
        steps, mean, first = 1, entropy, entropy
        length = np.log1p([len(text) for text in seen.instructions])
    else:
        _, mean, first, _, _, _, earlier, _, length = before.signs.T
        steps, returns = before.steps + 1, earlier + returns
        mean = mean + (entropy - mean) / steps
    moves, ways = np.full(len(action), steps - 1), seen.valid.sum(axis=1)
    signs = left, mean, first, chances[:, STOP], action == STOP, moves, returns, ways, length
    return Doubt(np.column_stack(signs), steps)


@dataclass(frozen=True)
class Logistic:
    """A logistic regression on standardised signs."""

    mean: list[float]
    scale: list[float]
    weights: list[float]
    bias: float

    @classmethod
    def fit(cls, signs: Floats, won: Bools, weight: Floats) -> Logistic:
        """The most probable one, given some weighted examples."""
        mean, scale = signs.mean(axis=0), np.maximum(signs.std(axis=0), 1e-3)
        x = np.column_stack([_standard(signs, mean, scale), np.ones(len(signs))])
        precision = np.append(np.full(len(mean), _PRIOR_PRECISION), _BIAS_PRECISION)

        def loss(w: Floats) -> tuple[float, Floats]:
            surprise = -log_expit(np.where(won, 1, -1) * (x @ w))
            slope = x.T @ (weight * (expit(x @ w) - won)) + precision * w
            return float(weight @ surprise + precision @ w**2 / 2), slope

        *weights, bias = minimize(loss, np.zeros(x.shape[1]), jac=True).x.tolist()
        return cls(mean.tolist(), scale.tolist(), weights, bias)

    @classmethod
    def read(cls, record: Record) -> Logistic:
        """A stored one."""
        lists = [record.items(key) for key in ("mean", "scale", "weights")]
        if not all(len(each) == len(SIGNS) and all(map(is_number, each)) for each in lists):
            raise record.error("damaged; `nav calibrate` writes it again")
        mean, scale, weights = lists
        return cls(mean, scale, weights, record.number("bias"))

    def __call__(self, signs: Floats) -> Floats:
        """`[B]`: the probabilities."""
        standard = _standard(signs, np.array(self.mean), np.array(self.scale))
        chance: Floats = expit(standard @ np.array(self.weights) + self.bias)
        return chance


def _standard(signs: Floats, mean: Floats, scale: Floats) -> Floats:
    return np.clip((signs - mean) / scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)


@dataclass(frozen=True)
class Calibration:
    """The two regressions, and the `split`, `episodes` and move limit that they were fitted on.

    They hold only for the weights with the hash `weights_sha256`, and for one `decoding`, which is
    as `EvalSettings.decoding` gives it. A file without those is of its run's weights and defaults.
    """

    split: str
    episodes: int
    max_moves: int
    at_end: Logistic
    under_way: Logistic
    weights_sha256: str = ""
    decoding: dict[str, Any] = field(default_factory=dict)

    def chance(self, doubt: Doubt, action: Ints) -> Floats:
        """`[B]`: the chance that each episode ends in success, now that it has chosen an action."""
        is_last = (action == STOP) | (doubt.steps >= self.max_moves)
        return np.where(is_last, self.at_end(doubt.signs), self.under_way(doubt.signs))

    def write(self, path: Path) -> None:
        """Store it."""
        write_json(path, {"format": CALIBRATION_FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> Calibration:
        """Undo `write`."""
        record = read_record(path)
        check_version(path, "calibration", record.fields.get("format"), CALIBRATION_FORMAT)
        episodes, max_moves = int(record.number("episodes")), int(record.number("max_moves"))
        at_end, under_way = (Logistic.read(record.record(k)) for k in ("at_end", "under_way"))
        weights = record.text("weights_sha256") if "weights_sha256" in record else ""
        decoding = record.record("decoding").fields if "decoding" in record else {}
        return cls(record.text("split"), episodes, max_moves, at_end, under_way, weights, decoding)


@dataclass(frozen=True, eq=False)
class Watched:
    """A policy whose signs of doubt are noted at each step of one rollout.

    Attributes:
        policy: What acts.
        metres_left: `[B]` from its memory and `B`.
        rules: The rollout's.
        noted: The episodes that were going at each step, and their signs.
    """

    policy: Policy
    metres_left: Callable[[Any, int], Floats]
    rules: Rules
    noted: list[tuple[Ints, Floats]] = field(default_factory=list)

    def __call__(self, observation: Observation, memory: Any, token: Floats) -> tuple[Any, Any]:
        """See `Policy`."""
        inner, doubt = memory or (None, None)
        logits, inner = self.policy(observation, inner, token)
        action, masked = best_actions(logits, observation, self.rules)
        doubt = doubt_after(doubt, observation, masked, action, self.metres_left(inner, len(token)))
        going = slice(None) if observation.ended is None else ~observation.ended
        self.noted.append((observation.episode[going], doubt.signs[going]))
        return logits, (inner, doubt)

    def steps(self) -> tuple[Ints, Floats, Bools]:
        """Every step, sorted by episode: its episode, its signs, and whether it was the last."""
        episode, signs = map(np.concatenate, zip(*self.noted, strict=True))
        order = np.argsort(episode, kind="stable")
        return episode[order], signs[order], np.diff(episode[order], append=-1) != 0

    def calibration(self, won: Bools, split: str, max_moves: int) -> Calibration:
        """Fit the regressions to whether each episode was a success."""
        episode, signs, is_last = self.steps()
        at_end = under_way = Logistic.fit(signs[is_last], won, np.ones(len(won)))
        if len(early := episode[~is_last]):
            # An episode's steps share one outcome, so together they count once.
            under_way = Logistic.fit(signs[~is_last], won[early], 1 / np.bincount(early)[early])
        return Calibration(split, len(won), max_moves, at_end, under_way)

    def chances(self, calibration: Calibration) -> Floats:
        """`[episodes]`: the chance that each was a success."""
        _, signs, is_last = self.steps()
        return calibration.at_end(signs[is_last])


def auc(chance: Floats, won: Bools) -> float | None:
    """How often a success has a higher chance than a failure. It needs one of each."""
    if won.all() or not won.any():
        return None
    lost = np.sort(chance[~won])
    below = np.searchsorted(lost, chance[won], "left") + np.searchsorted(lost, chance[won], "right")
    return float(below.mean() / 2 / len(lost))


def calibration_error(chance: Floats, won: Bools) -> float:
    """The expected calibration error over ten bins of equal width."""
    gaps = np.bincount(np.minimum(10 * chance, 9).astype(np.int64), chance - won)
    return float(np.abs(gaps).sum() / len(won))
