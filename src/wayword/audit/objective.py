"""The objective, which measures how well an episode did the task: success, or any number."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from wayword.common.errors import InputError, join_first
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.functions import FunctionMatcher, instance_for_env
from wayword.rewards.success import USUAL_KEYS

Mode = Literal["any", "sum", "last"]
"""Whether an episode's objective is the highest of its steps' values, their sum, or the last."""

Test = str | Callable[..., Any] | None
"""The source of the objective's per-step value: a key of `info`, or a function. `None` stands for
the usual success keys, `success` and `is_success`."""

_REDUCERS: dict[Mode, Callable[[Sequence[float]], float]] = {
    "any": max,
    "sum": sum,
    "last": itemgetter(-1),
}

_MAX_KEYS = 100
"""About this many keys of `info` are remembered, to list in the error about a missing key."""

ONLY_ROW = np.ones(1, dtype=bool)  # The row mask of a batch that holds one environment.

_STEP_KEYS: dict[str, Callable[[float, bool, bool], float]] = {
    "terminated": lambda reward, terminated, truncated: terminated,
    "truncated": lambda reward, terminated, truncated: truncated and not terminated,
    "reward": lambda reward, terminated, truncated: reward,
}


class Step(NamedTuple):
    """The outcome of one action.

    Attributes:
        reward: The whole reward that an agent would get.
        shaping: The part of `reward` that does not come from the environment.
        objective: The objective's value at this step.
    """

    reward: float
    shaping: float
    objective: float
    terminated: bool
    truncated: bool

    @property
    def done(self) -> bool:
        """Whether the episode is over."""
        return self.terminated or self.truncated


NO_STEP = Step(0.0, 0.0, 0.0, False, False)


class Objective:
    """Reads the objective's value at each step of one environment.

    Args:
        test: Where each step's value comes from. A string is a key of `info`, or else names one of
            the results of `env.step`: `terminated`, `truncated` or `reward`. A function takes the
            same arguments as a reward function. `None` means any of `USUAL_KEYS`.
        is_success: Whether each value must be true or false.

    Attributes:
        of_episode: A function from the values of an episode's steps to its objective.
    """

    def __init__(self, test: Test, mode: Mode, is_success: bool) -> None:
        self.test, self.mode, self.is_success = test, mode, is_success
        self.of_episode = _REDUCERS[mode]
        self.name = getattr(test, "__name__", None) or str(test or "success")
        self._keys = (test,) if isinstance(test, str) else USUAL_KEYS
        self.function = FunctionMatcher(test, 1, self.name) if callable(test) else None
        self._from_step = _STEP_KEYS.get(test) if isinstance(test, str) else None
        self._keys_seen: set[str] = set()
        self._last, self._found_key = 0.0, self.name

    def copy(self, is_shared: bool = False) -> "Objective":
        """Return an `Objective` for another environment.

        `is_shared` says that several environments use the same `test`. If that `test` is an object
        with a `reset` method, the new objective then gets a deep copy of it.
        """
        test = self.test if isinstance(self.test, type) else instance_for_env(self.test, is_shared)
        other = Objective(test, self.mode, self.is_success)
        other._keys_seen = self._keys_seen
        return other

    @property
    def is_measured(self) -> bool:
        """Whether the objective can be read. For a key, some `info` must have held that key."""
        return bool(self.function or self._from_step or self._keys_seen.intersection(self._keys))

    @property
    def needs_frames(self) -> bool:
        """Whether the objective is a function that looks at rendered frames."""
        return bool(self.function and self.function.needs_frames)

    @property
    def code(self) -> str:
        """The Python expression for the per-step value, for the code that a repair suggests."""
        if self.function:
            name = self.name if self.name.isidentifier() else "objective"
            return f"{name}(observation, action, next_observation, info)"
        if self._from_step:
            return "(reward > 0)" if self.name == "reward" and self.is_success else self.name
        return f"info[{self._found_key!r}]"

    def begin(self, info: Mapping[str, Any]) -> None:
        self._last = 0.0
        if self.function:
            self.function.begin(ONLY_ROW, Infos([info], 1))

    def __call__(self, before: Any, action: Any, step: tuple[Any, ...], frame: Any) -> float:
        """Return the value of a step, given what the environment's `step` returned."""
        after, reward, terminated, truncated, info = step
        if function := self.function:
            if function.is_plain:
                return self._checked(function.score_one(before, action, after, info))
            return self._checked(function(Transitions.single(before, action, step, frame)).sum())
        for key in self._keys:
            if (value := info.get(key)) is not None:
                self._keys_seen.add(key)
                self._found_key, self._last = key, self._checked(value)
                return self._last
        if self._from_step:
            value = self._from_step(reward, terminated, truncated)
            return float(value > 0 if self.is_success else value)
        if len(self._keys_seen) < _MAX_KEYS and not self._keys_seen.issuperset(info):
            self._keys_seen.update(str(key) for key, value in info.items() if value is not None)
        return self._last if self.mode == "last" and not self.is_success else 0.0

    def add(self, so_far: float, value: float) -> float:
        """Return an episode's objective after one more step with this value."""
        return self.of_episode((so_far, value))

    def require_measured(self) -> None:
        """Raise `InputError` if the objective's key has never appeared in `info`."""
        if not self.is_measured:
            kind = "success" if self.is_success else "objective"
            hint = ", and --objective takes a number" if self.is_success else ""
            raise InputError(
                f"the {kind} key {' or '.join(map(repr, self._keys))} never appeared in info, "
                f"whose keys were: {join_first(sorted(self._keys_seen), 30) or 'none'}; --{kind} "
                f"takes one of those, {join_first(_STEP_KEYS)} or module:function{hint}"
            )

    def _checked(self, value: Any) -> float:
        number = value if isinstance(value, int | float) else _number(value)
        if number in (0, 1) or (math.isfinite(number) and not self.is_success):
            return float(number)
        message = f"{self.name} gave" if self.function else f"info[{self.name!r}] holds"
        message += f" {reprlib.repr(value)}, which is not"
        if not self.is_success:
            raise InputError(f"{message} one finite number, so it cannot be the objective")
        remedy = "for a count or a score, give it as --objective"
        if not math.isfinite(number):
            remedy = "--success takes another key, or module:function"
        raise InputError(f"{message} true or false, so it cannot mean success; {remedy}")


def _number(value: Any) -> float:
    try:
        array = np.asarray(value)
    except ValueError:
        return math.nan
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else math.nan
