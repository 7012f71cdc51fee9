"""A reward that is a weighted sum of named terms."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import InputError, listing
from wayword.envs.transitions import Infos, Transitions

if TYPE_CHECKING:
    from wayword.rewards.functions import FunctionMatcher

TERMS = "reward_terms"
"""The key of `info` in which `add_reward` gives each term of a step, times its weight."""

_MOST_TERMS = 100

_ROUNDING = 1e-5
"""Of the terms' size, by which their sum may miss the reward. Many are float32."""

Where = Callable[[], str]
"""Says which reward and which step, for a message."""


class Terms:
    """The names are those of the first step, and must stay so.

    Attributes:
        weights: By name. Once a step has been read, every term has one.
        latest: For each environment, its last step's terms, without their weights.
        nonzero: The terms that have been other than 0 at some step.
    """

    def __init__(self, weights: Mapping[str, float] | None, size: int) -> None:
        self.weights = dict(weights or {})
        self.latest: list[dict[str, float]] = [{} for _ in range(size)]
        self.is_named: bool | None = None
        self.nonzero: set[str] = set()

    def total(self, row: int, parts: Mapping[Any, Any], where: Where) -> float:
        """The weighted sum of one step's terms."""
        if not self.is_named or parts.keys() != self.weights.keys():
            self.expect(list(parts), where)
        latest = self.latest[row] = {name: _number(name, parts[name], where) for name in parts}
        if len(self.nonzero) < len(latest):
            self.nonzero.update(name for name, value in latest.items() if value)
        return sum([self.weights[name] * value for name, value in latest.items()])

    def weighted(self, row: int) -> dict[str, float]:
        """Those of an environment's last step."""
        return {name: self.weights[name] * value for name, value in self.latest[row].items()}

    def expect(self, names: Sequence[Any], where: Where) -> None:
        """Take the first step's names, of which a plain number has none, or refuse a change."""
        found = f"the terms {listing(names, 20)}" if names else "no named terms"
        if self.is_named is not None:
            earlier = listing(self.weights, 20) or "none"
            raise InputError(
                f"{where()}, gave {found}, where earlier steps had {earlier}; give every term at "
                "every step, as 0 where it does not apply"
            )
        if len(names) > _MOST_TERMS or not all(isinstance(name, str) for name in names):
            raise InputError(
                f"{where()}, gave {found}; expected up to {_MOST_TERMS}, named by text"
            )
        if unknown := [name for name in self.weights if name not in names]:
            raise InputError(
                f"{where()}, gave {found}, so there is no term {listing(map(repr, unknown))} to "
                "weigh; a term is a key of the dict that a reward returns, or one of --terms"
            )
        self.weights = {name: self.weights.get(name, 1.0) for name in names}
        self.is_named = bool(names)


class OwnTerms:
    """The environment's own reward as keys of `info`, weighted anew, with any function's added.

    The keys' values must add up to that reward. Terms in a dictionary within `info` need not, as
    highway-env's do not: the remainder is then kept as it is.
    """

    steps = 1

    def __init__(
        self,
        keys: Sequence[str],
        weights: Mapping[str, float],
        size: int,
        added: "FunctionMatcher | None",
    ) -> None:
        self._keys, self.terms, self.added = keys, Terms(weights, size), added
        self.needs_frames = bool(added and added.needs_frames)
        self._time = [0] * size

    def begin(self, rows: Bools, info: Infos) -> int:
        """See `Matcher`."""
        for row in np.flatnonzero(rows):
            self._time[row] = 0
        return self.added.begin(rows, info) if self.added else 1

    def __call__(self, transitions: Transitions) -> Floats:
        """See `Matcher`."""
        skipped, steps = (
            transitions.resetting,
            zip(transitions.reward, transitions.info.rows(), strict=True),
        )
        own = [
            0.0 if skipped is not None and skipped[row] else self.own(row, reward, info)
            for row, (reward, info) in enumerate(steps)
        ]
        scores: Floats = np.reshape(own, (-1, 1, 1))
        return scores + self.added(transitions) if self.added else scores

    def own(self, row: int, reward: float, info: Mapping[str, Any]) -> float:
        """One environment's reward with the new weights."""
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
        if abs(sum(values) - reward) > _ROUNDING * sum(map(abs, values)) + 1e-12:
            others = listing([key for key in info if key not in parts], 30) or "none"
            raise InputError(
                f"{where()}, gave the reward {reward:.6g}, but the terms {listing(parts, 20)} add "
                f"up to {sum(values):.6g}; --terms must name all its parts, each with the sign "
                f"that it has in the reward. The other keys of info were: {others}"
            )
        return total


def _nested(key: str, info: Mapping[str, Any], where: Where) -> dict[str, Any]:
    """The terms of a key: a whole dictionary in `info`, or `OUTER.NAME` or `NAME` in one."""
    if key in info:
        return dict(info[key])
    for outer, inner in info.items():
        if isinstance(inner, dict) and (name := key.removeprefix(f"{outer}.")) in inner:
            return {key: inner[name]}
    raise InputError(
        f"{where()}, gave no term {key!r} in info, whose keys were: "
        f"{listing(info, 30) or 'none'}; each of --terms must be there at every step"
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
