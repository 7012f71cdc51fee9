"""A reward that is a weighted sum of named terms."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import InputError, join_first
from wayword.envs.matchers import Matcher
from wayword.envs.transitions import Infos, Transitions

TERMS_KEY = "reward_terms"
"""The key of `info` under which `add_reward` reports each term's weighted value for the step."""

_MAX_TERMS = 100

_RELATIVE_TOLERANCE = 1e-5
"""The terms' sum may differ from the reward by this share, to allow for float32 rounding."""

Where = Callable[[], str]
"""A function that describes the current reward and step, for an error message."""


class Terms:
    """The named terms of a reward and their weights. Every step must have the same names.

    Attributes:
        weights: The weight of each term. After the first step, every term has an entry.
        latest: The unweighted terms of each environment's latest step.
        is_named: Whether the reward returns named terms, or `None` before the first step.
        nonzero: The terms that have been nonzero at some step.
    """

    def __init__(self, weights: Mapping[str, float] | None, num_envs: int) -> None:
        self.weights = dict(weights or {})
        self.latest: list[dict[str, float]] = [{} for _ in range(num_envs)]
        self.is_named: bool | None = None
        self.nonzero: set[str] = set()

    def total(self, row: int, parts: Mapping[Any, Any], where: Where) -> float:
        """Record one environment's terms for a step, and return their weighted sum."""
        if not self.is_named or parts.keys() != self.weights.keys():
            self.expect(list(parts), where)
        latest = self.latest[row] = {name: _number(name, parts[name], where) for name in parts}
        if len(self.nonzero) < len(latest):
            self.nonzero.update(name for name, value in latest.items() if value)
        return sum([self.weights[name] * value for name, value in latest.items()])

    def weighted(self, row: int) -> dict[str, float]:
        """Return the weighted terms of an environment's latest step."""
        return {name: self.weights[name] * value for name, value in self.latest[row].items()}

    def expect(self, names: Sequence[Any], where: Where) -> None:
        """Record the names of the terms at the first step. `names` is empty if there are no terms.

        A second call means that the names have changed, and raises an `InputError`.
        """
        gave = f"the terms {join_first(names, 20)}" if names else "no named terms"
        if self.is_named is not None:
            earlier = join_first(self.weights, 20) or "none"
            raise InputError(
                f"{where()}, gave {gave}, where earlier steps had {earlier}; give every term at "
                "every step, as 0 where it does not apply"
            )
        if len(names) > _MAX_TERMS or not all(isinstance(name, str) for name in names):
            raise InputError(f"{where()}, gave {gave}; expected up to {_MAX_TERMS} string names")
        if unknown := [name for name in self.weights if name not in names]:
            raise InputError(
                f"{where()}, gave {gave}, so there is no term {join_first(map(repr, unknown))} to "
                "weigh; a term is a key of the dict that a reward returns, or one of --terms"
            )
        self.weights = {name: self.weights.get(name, 1.0) for name in names}
        self.is_named = bool(names)


class EnvRewardTerms:
    """A `Matcher` that reweights the terms of the environment's reward, which it reads from `info`.

    The terms must add up to the environment's reward, unless they come from a dictionary inside
    `info`, as in highway-env. In that case the remainder of the reward is kept, with a weight of 1.

    `added` is an optional reward function of the user's, whose value is added to the result.
    """

    steps = 1

    def __init__(
        self,
        keys: Sequence[str],
        weights: Mapping[str, float],
        num_envs: int,
        added: Matcher | None,
    ) -> None:
        self._keys, self.terms, self.added = keys, Terms(weights, num_envs), added
        self.needs_frames = bool(added and added.needs_frames)
        self._time = [0] * num_envs

    def begin(self, rows: Bools, info: Infos) -> Ints | int:
        for row in np.flatnonzero(rows):
            self._time[row] = 0
        return self.added.begin(rows, info) if self.added else 1

    def __call__(self, transitions: Transitions) -> Floats:
        resetting, infos = transitions.resetting, transitions.info.rows()
        rewards = [
            0.0 if resetting is not None and resetting[row] else self.reweighted(row, reward, info)
            for row, (reward, info) in enumerate(zip(transitions.reward, infos, strict=True))
        ]
        scores: Floats = np.reshape(rewards, (-1, 1, 1))
        return scores + self.added(transitions) if self.added else scores

    def reweighted(self, row: int, reward: float, info: Mapping[str, Any]) -> float:
        """Return one environment's reward, recomputed from its terms with the new weights."""
        self._time[row] += 1

        def where() -> str:
            return f"the environment, at step {self._time[row]} of an episode"

        parts: dict[str, Any] = {}
        is_nested = False
        for key in self._keys:
            value = info.get(key)
            if isinstance(value, dict) or key not in info:
                parts, is_nested = parts | _nested(key, info, where), True
            else:
                parts[key] = value
        total, values = self.terms.total(row, parts, where), self.terms.latest[row].values()
        if is_nested:
            return total + reward - sum(values)
        if abs(sum(values) - reward) > _RELATIVE_TOLERANCE * sum(map(abs, values)) + 1e-12:
            others = join_first([key for key in info if key not in parts], 30) or "none"
            raise InputError(
                f"{where()}, gave the reward {reward:.6g}, but the terms {join_first(parts, 20)} "
                f"add up to {sum(values):.6g}; --terms must name all its parts, each with the sign "
                f"that it has in the reward. The other keys of info were: {others}"
            )
        return total


def _nested(key: str, info: Mapping[str, Any], where: Where) -> dict[str, Any]:
    """Return the terms that `key` selects from a dictionary inside `info`.

    `key` is either the name of that dictionary, which selects all its entries, or one entry's name,
    written as `NAME` or `DICTIONARY.NAME`.
    """
    if key in info:
        return dict(info[key])
    for outer, inner in info.items():
        if isinstance(inner, dict) and (name := key.removeprefix(f"{outer}.")) in inner:
            return {key: inner[name]}
    raise InputError(
        f"{where()}, gave no term {key!r} in info, whose keys were: "
        f"{join_first(info, 30) or 'none'}; each of --terms must be there at every step"
    )


def _number(name: str, value: Any, where: Where) -> float:
    if not isinstance(value, float | int):
        try:
            array = np.asarray(value)
            value = array.item() if array.dtype.kind in "biuf" else value
        except (TypeError, ValueError, RuntimeError):
            pass
    if isinstance(value, float | int) and math.isfinite(value):
        return float(value)
    raise InputError(
        f"{where()}, gave {reprlib.repr(value)} for the term {name!r}; expected one finite number"
    )
