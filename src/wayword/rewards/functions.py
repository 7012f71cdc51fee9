"""Adapt a user's reward function to the `Matcher` protocol, and report its errors as bad input."""

import reprlib
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import VectorEnv

from wayword.common.arrays import Arrays, Bools, Floats
from wayword.common.errors import InputError, require, user_code_error
from wayword.envs.normalisers import UNNORMALISED, unnormalised
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.state import Stateful, pack_state, unpack_state
from wayword.rewards.terms import Terms

MAX_STEPS = 1000
"""The most steps that a reward's instruction can have. These are not time steps."""

_MAX_MAGNITUDE = 1e300
"""A Python number below this magnitude is finite, and needs no further check."""


class FunctionMatcher:
    """Call `reward(observation, action, next_observation, info)` for each environment.

    The reward returns a number, or a dict of named terms that are summed with their `weights`.

    To keep state, a reward must be a class, or an object with `reset()`. Each environment then gets
    its own instance, and `reset()` is called at the start of each episode. A reward may also have
    these attributes:

        steps = n            It returns `n` numbers, one for each step of its instruction.
        needs_frames = True  `info["frame"]` holds what `render` shows.
        batched = True       Each argument is a list, and the result has one row per environment.
                             The environments share one instance, and `reset` takes a row mask.
        calibration = [...]  Its values on known correct behaviour, for `--repair conformal`.

    A reward whose state outlives an episode implements `Stateful`.
    """

    def __init__(
        self, reward: Any, num_envs: int, name: str, weights: Mapping[str, float] | None = None
    ) -> None:
        self._name, self._num_envs, self.terms = name, num_envs, Terms(weights, num_envs)
        self.is_batched = bool(getattr(reward, "batched", False))
        count = 1 if self.is_batched else num_envs
        self._rewards = [
            self._call_user_code("being made", instance_for_env, reward, count > 1)
            for _ in range(count)
        ]
        steps = getattr(self._rewards[0], "steps", None)
        require(
            steps is None or (type(steps) is int and 0 < steps <= MAX_STEPS),
            f"a reward's `steps` is how many numbers it returns, from 1 to {MAX_STEPS}; "
            f"not {steps!r}",
        )
        self.steps, self.has_steps = steps or 1, steps is not None
        self.needs_frames = bool(getattr(self._rewards[0], "needs_frames", False))
        self.calibration = getattr(self._rewards[0], "calibration", ())
        self._calls, self._began = 0, np.zeros(num_envs, dtype=np.int64)

    def begin(self, rows: Bools, info: Infos) -> int:
        self._began[rows] = self._calls
        if self.has_state:
            if self.is_batched:
                self._call_user_code("in reset", self._rewards[0].reset, rows)
            else:
                for row in np.flatnonzero(rows):
                    self._call_user_code("in reset", self._rewards[row].reset)
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        self._calls += 1
        infos, resetting = transitions.info.rows(), transitions.resetting
        if transitions.frames is not None:
            infos = [{**i, "frame": f} for i, f in zip(infos, transitions.frames, strict=True)]
        arguments = transitions.observation, transitions.action, transitions.next_observation, infos
        if self.is_batched:
            if UNNORMALISED in infos[0]:
                rows = map(unnormalised, *arguments)
                arguments = tuple(map(list, zip(*rows, strict=True)))  # type: ignore[assignment]
            values = self._call_user_code(self._when(None), self._rewards[0], *arguments)
            if isinstance(values, Mapping) and not self.has_steps:
                values = self._totals(values)
            elif self.terms.is_named is not False:
                self.terms.expect((), partial(self._where, None))
            return self._checked(values, (self._num_envs,), None).reshape(self._num_envs, -1, 1)
        skipped = [False] * self._num_envs if resetting is None else resetting.tolist()
        zero = [0.0] * self.steps if self.has_steps else 0.0
        scores = [
            zero if skipped[row] else self._score(row, row_arguments)
            for row, row_arguments in enumerate(zip(*arguments, strict=True))
        ]
        return np.array(scores, dtype=np.float64).reshape(self._num_envs, -1, 1)

    @property
    def is_plain(self) -> bool:
        """Whether the reward is unbatched, returns a scalar and needs no frames."""
        return not (self.is_batched or self.has_steps or self.needs_frames)

    @property
    def has_state(self) -> bool:
        """Whether the reward keeps state within an episode, which it shows by having `reset`."""
        return hasattr(self._rewards[0], "reset")

    @property
    def implements_stateful(self) -> bool:
        """Whether the reward keeps state across episodes, by implementing `Stateful`."""
        return isinstance(self._rewards[0], Stateful)

    def saved(self) -> Arrays:
        """Return the state of each environment's instance of the reward."""
        arrays: Arrays = {}
        for number, reward in enumerate(self._distinct):
            state = pack_state(self._call_user_code("in save_state", reward.save_state), self._name)
            arrays |= {f"reward/{number}/{key}": array for key, array in state.items()}
        return arrays

    def restore(self, saved: Arrays) -> None:
        """Load a state that the method `saved` returned."""
        for number, reward in enumerate(self._distinct):
            state = unpack_state(saved, prefix=f"reward/{number}/")
            self._call_user_code("in load_state", reward.load_state, state)

    @property
    def _distinct(self) -> list[Any]:
        """The distinct instances of the reward. An object without `reset` is shared, not copied."""
        return list({id(reward): reward for reward in self._rewards}.values())

    def score_one(self, *arguments: Any) -> float:
        """Score one transition without building arrays. `is_plain` must be true."""
        self._calls += 1
        return float(self._score(0, arguments))

    def score_rows(self, *columns: Any) -> list[float]:
        """Score one transition in each environment. Each argument has one item per environment."""
        self._calls += 1
        return [
            float(self._score(row, row_arguments))
            for row, row_arguments in enumerate(zip(*columns, strict=True))
        ]

    def _score(self, row: int, arguments: tuple[Any, ...]) -> Any:
        try:
            value = self._rewards[row](*unnormalised(*arguments))
        except Exception as error:
            raise self._failure(self._when(row), error) from error
        if self.terms.is_named is not False or type(value) is dict:
            if isinstance(value, Mapping) and not self.has_steps:
                return self.terms.total(row, value, partial(self._where, row))
            self.terms.expect((), partial(self._where, row))
        if isinstance(value, float | int) and not self.has_steps and abs(value) < _MAX_MAGNITUDE:
            return value
        return self._checked(value, (), row)

    def _totals(self, terms: Mapping[str, Any]) -> list[float]:
        """Return each environment's weighted sum of the terms that a batched reward returned."""
        shape, where = (self._num_envs,), partial(self._where, None)
        columns = {name: self._checked(values, shape, None) for name, values in terms.items()}
        return [
            self.terms.total(row, {name: column[row] for name, column in columns.items()}, where)
            for row in range(self._num_envs)
        ]

    def _checked(self, value: Any, batch_shape: tuple[int, ...], row: int | None) -> Floats:
        """Return a reward's result as an array, after checking its shape and that it is finite."""
        shape = (*batch_shape, self.steps) if self.has_steps else batch_shape
        try:
            array = np.asarray(value)
            is_numeric = array.dtype.kind in "biuf"
        except (TypeError, ValueError, RuntimeError):
            is_numeric = False
        if is_numeric and not self.has_steps and array.shape == (*batch_shape, 1):
            array = array[..., 0]
        if not is_numeric or array.shape != shape:
            expected = f"numbers of shape {shape}" if shape else "one number"
            returned = f"the shape {array.shape}" if is_numeric else reprlib.repr(value)
            raise InputError(f"{self._where(row)}, returned {returned}; expected {expected}")
        if not np.isfinite(array).all():
            raise InputError(f"{self._where(row)}, returned NaN or infinity")
        return array.astype(np.float64)

    def _where(self, row: int | None) -> str:
        return f"{self._name}: {self._when(row)}"

    def _when(self, row: int | None) -> str:
        if row is None:
            return f"at step {self._calls} of the batch"
        return f"at step {self._calls - self._began[row]} of an episode"

    def _call_user_code(self, when: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise self._failure(when, error) from error

    def _failure(self, when: str, error: Exception) -> InputError:
        return user_code_error(f"{self._name}: {when},", error)


def instance_for_env(reward: Any, is_shared: bool) -> Any:
    """Return an instance of a reward for one environment.

    A class is instantiated. An object with `reset` is deep-copied if other environments use it too
    (`is_shared`). Anything else is returned unchanged.
    """
    if isinstance(reward, type):
        return reward()
    if not is_shared or not hasattr(reward, "reset"):
        return reward
    if any(isinstance(part, Env | VectorEnv) for part in getattr(reward, "__dict__", {}).values()):
        raise TypeError("it holds an environment, so it cannot be copied for other environments")
    return deepcopy(reward)
