"""Evaluate a user's predicates, to score the steps of an instruction and to detect success."""

import inspect
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import InputError, require, user_code_error
from wayword.common.plugins import is_plugin, load_plugin
from wayword.envs.instructed.spec import Sentence
from wayword.envs.matchers import ACTION, STATE
from wayword.envs.normalisers import unnormalised
from wayword.envs.protocol import Env
from wayword.envs.transitions import Infos, Transitions, copy_data

ENDINGS = ("terminated", "truncated", "reward")
"""The success tests that read the result of `step`, unless `info` has a key of the same name."""

_USAGE = "a function (observation, action, next_observation, info) that returns true or false"


class Predicate:
    """A condition on a transition: a user's function, or a key of `info` (false if absent)."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._function = load_plugin(name) if is_plugin(name) else None
        require(not inspect.isclass(self._function), f"{name}: is a class; expected {_USAGE}")

    def __call__(self, obs: Any, action: Any, next_obs: Any, info: Mapping[str, Any]) -> bool:
        """Return whether the condition holds for one transition."""
        if self._function is None:
            value = info.get(self._name)
        else:
            try:
                value = self._function(*unnormalised(obs, action, next_obs, info))
            except Exception as error:
                message = f"{user_code_error(self._name, error)}; expected {_USAGE}"
                raise InputError(message) from error
        if isinstance(value, bool | np.bool_):
            return bool(value)
        values = np.ravel(np.asarray(0 if value is None else value, dtype=object))
        is_number = len(values) == 1 and isinstance(values[0], int | float | np.number)
        if not is_number or values[0] != values[0]:  # Only NaN differs from itself.
            what = f"{self._name} returned" if self._function else f"info[{self._name!r}] holds"
            raise InputError(f"{what} {reprlib.repr(value)}; expected true or false")
        return bool(values[0])


class PredicateMatcher:
    """A `Matcher` that tests each sentence's action constraint and state constraint at every step.

    If a sentence has only one constraint, that constraint gives both scores. With sticky actions,
    the executed action is read from `info["action"]`.
    """

    needs_frames = False

    def __init__(self, sentences: Sequence[Sentence], has_sticky_actions: bool) -> None:
        self.steps, self._has_sticky_actions = len(sentences), has_sticky_actions
        self._constraints = [
            (Predicate(step.when) if isinstance(step.when, str) else None, step.actions)
            for step in sentences
        ]

    def begin(self, rows: Bools, info: Infos) -> int:
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        infos = transitions.info.rows()
        scores = np.zeros((len(infos), self.steps, 2))
        columns = transitions.observation, transitions.action, transitions.next_observation, infos
        for row, (obs, action, next_obs, info) in enumerate(zip(*columns, strict=True)):
            if transitions.resetting is not None and transitions.resetting[row]:
                continue
            executed = info["action"] if self._has_sticky_actions else action
            for number, (when, actions) in enumerate(self._constraints):
                action_matches = bool(actions) and executed in actions
                state_matches = when(obs, action, next_obs, info) if when else action_matches
                scores[row, number, STATE] = state_matches
                scores[row, number, ACTION] = action_matches if actions else state_matches
        return scores


class WithSuccess(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Write the result of a task's success test to `info["success"]` at every step."""

    def __init__(self, env: Env, test: str) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, test=test)
        super().__init__(env)
        self._test, self._last_obs = test, None
        self._function = Predicate(test) if is_plugin(test) else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._last_obs = copy_data(obs)
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._function:
            success = self._function(self._last_obs, action, obs, info)
            self._last_obs = copy_data(obs)
        else:
            results = terminated, truncated and not terminated, float(reward) > 0
            endings = dict(zip(ENDINGS, results, strict=True))
            # The value is not cast to `bool`, so that `rewards.success.Success` can reject a
            # non-boolean value.
            success = info.get(self._test, endings.get(self._test, False))
        return obs, reward, terminated, truncated, {**info, "success": success}
