"""What the user really wants of an episode: success, or any number."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from wayword.common.errors import InputError, listing
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.functions import FunctionMatcher, own_copy
from wayword.rewards.success import USUAL_KEYS

Mode = Literal["any", "sum", "last"]
"""How the steps' values make an episode's: their highest, their sum, or the final one."""

Test = str | Callable[..., Any] | None

_ONE = np.ones(1, dtype=bool)
_OWN_KEYS: dict[str, Callable[[float, bool, bool], float]] = {
    "terminated": lambda reward, terminated, truncated: terminated,
    "truncated": lambda reward, terminated, truncated: truncated and not terminated,
    "reward": lambda reward, terminated, truncated: reward,
}


class Step(NamedTuple):
    """What one action led to.

    Attributes:
        reward: All that an agent would get.
        shaping: The part of that which is not the environment's own.
        gain: The objective's value at this step.
        terminated: Whether the episode has ended for good.
        truncated: Whether its time limit has come.
    """

    reward: float
    shaping: float
    gain: float
    terminated: bool
    truncated: bool


NO_STEP = Step(0.0, 0.0, 0.0, False, False)


class Objective:
    """Read each step's value.

    Args:
        test: A key of `info`; `terminated`, `truncated` or `reward`, the environment's own; a
            function with a reward's arguments; or `None` for whichever of `USUAL_KEYS` it has.
        mode: How an episode's value is made.
        is_success: Whether each value must be true or false.
    """

    def __init__(self, test: Test, mode: Mode, is_success: bool) -> None:
        self.test, self.mode, self.is_success = test, mode, is_success
        self.name = getattr(test, "__name__", None) or str(test or "success")
        self._keys = (test,) if isinstance(test, str) else USUAL_KEYS
        self.function = FunctionMatcher(test, 1, self.name) if callable(test) else None
        self._own = _OWN_KEYS.get(test) if isinstance(test, str) else None
        self._keys_seen: set[str] = set()
        self._last, self._found = 0.0, self.name

    def copy(self, is_shared: bool = False) -> "Objective":
        """One for another environment. If they step side by side, it gets a state of its own."""
        test = self.test if isinstance(self.test, type) else own_copy(self.test, is_shared)
        other = Objective(test, self.mode, self.is_success)
        other._keys_seen = self._keys_seen
        return other

    @property
    def is_measured(self) -> bool:
        """False for as long as its key has not appeared in any `info`, here or in a copy."""
        return bool(self.function or self._own or self._keys_seen.intersection(self._keys))

    @property
    def needs_frames(self) -> bool:
        """Whether its function looks at what `render` shows."""
        return bool(self.function and self.function.needs_frames)

    @property
    def code(self) -> str:
        """A step's value, as it would be written inside an environment."""
        if self.function:
            name = self.name if self.name.isidentifier() else "objective"
            return f"{name}(observation, action, next_observation, info)"
        if self._own:
            return "(reward > 0)" if self.name == "reward" and self.is_success else self.name
        return f"info[{self._found!r}]"

    def begin(self, info: Mapping[str, Any]) -> None:
        """Start an episode."""
        self._last = 0.0
        if self.function:
            self.function.begin(_ONE, Infos([info], 1))

    def __call__(self, before: Any, action: Any, step: tuple[Any, ...], frame: Any) -> float:
        """The value of a step, given what the environment's `step` returned."""
        after, reward, terminated, truncated, info = step
        if function := self.function:
            if function.is_plain:
                return self._checked(function.score_one(before, action, after, info))
            return self._checked(function(Transitions.single(before, action, step, frame)).sum())
        for key in self._keys:
            if (value := info.get(key)) is not None:
                self._keys_seen.add(key)
                self._found, self._last = key, self._checked(value)
                return self._last
        if self._own:
            value = self._own(reward, terminated, truncated)
            return float(value > 0 if self.is_success else value)
        if len(self._keys_seen) < 100:
            self._keys_seen.update(str(key) for key, value in info.items() if value is not None)
        return self._last if self.mode == "last" and not self.is_success else 0.0

    def add(self, so_far: float, value: float) -> float:
        """An episode's value after one more step."""
        if self.mode == "sum":
            return so_far + value
        return max(so_far, value) if self.mode == "any" else value

    def of_episode(self, values: Sequence[float]) -> float:
        """An episode's value, from those of its steps."""
        if self.mode == "sum":
            return sum(values)
        return max(values) if self.mode == "any" else values[-1]

    def require_measured(self) -> None:
        """Refuse a key that has never appeared."""
        if not self.is_measured:
            kind = "success" if self.is_success else "objective"
            other = ", and --objective takes a number" if self.is_success else ""
            raise InputError(
                f"the {kind} key {' or '.join(map(repr, self._keys))} never appeared in info, "
                f"whose keys were: {listing(sorted(self._keys_seen), 30) or 'none'}; --{kind} "
                f"takes one of those, {listing(_OWN_KEYS)} or module:function{other}"
            )

    def _checked(self, value: Any) -> float:
        number = value if isinstance(value, int | float) else _number(value)
        if number in (0, 1) or (math.isfinite(number) and not self.is_success):
            return float(number)
        found = f"{self.name} gave" if self.function else f"info[{self.name!r}] holds"
        found += f" {reprlib.repr(value)}, which is not"
        if not self.is_success:
            raise InputError(f"{found} one finite number, so it cannot be the objective")
        remedy = "for a count or a score, give it as --objective"
        if not math.isfinite(number):
            remedy = "--success takes another key, or module:function"
        raise InputError(f"{found} true or false, so it cannot mean success; {remedy}")


def _number(value: Any) -> float:
    try:
        array = np.asarray(value)
    except ValueError:
        return math.nan
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else math.nan
