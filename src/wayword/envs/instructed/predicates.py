"""A user's predicates: as the matcher of an instruction, and as the test of success."""

import inspect
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from wayword.common.arrays import Bools, Floats
from wayword.common.errors import InputError, raised, require
from wayword.common.plugins import is_plugin, load_plugin
from wayword.envs.instructed.spec import Sentence
from wayword.envs.matchers import ACTION, STATE
from wayword.envs.normalisers import unnormalised
from wayword.envs.protocol import Env
from wayword.envs.transitions import Infos, Transitions, kept

ENDINGS = ("terminated", "truncated", "reward")
"""The tests of success that are not keys of `info`."""

_USAGE = "a function (observation, action, next_observation, info) that returns true or false"


class Predicate:
    """A key of `info`, which is false where it is absent, or a user's function."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._function = load_plugin(name) if is_plugin(name) else None
        require(not inspect.isclass(self._function), f"{name}: is a class; expected {_USAGE}")

    def __call__(self, before: Any, action: Any, after: Any, info: Mapping[str, Any]) -> bool:
        """Whether it holds of one transition."""
        if self._function is None:
            value = info.get(self._name)
        else:
            try:
                value = self._function(*unnormalised(before, action, after, info))
            except Exception as error:
                raise InputError(f"{raised(self._name, error)}; expected {_USAGE}") from error
        if isinstance(value, bool | np.bool_):
            return bool(value)
        one = np.ravel(np.asarray(0 if value is None else value, dtype=object))
        if len(one) != 1 or not isinstance(one[0], int | float | np.number) or one[0] != one[0]:
            what = f"{self._name} returned" if self._function else f"info[{self._name!r}] holds"
            raise InputError(f"{what} {reprlib.repr(value)}; expected true or false")
        return bool(one[0])


class PredicateMatcher:
    """Check each sentence at every step. One with a single constraint gets its score for both.

    Args:
        sentences: The instruction.
        has_sticky_actions: Whether the action that counts is `info["action"]`.
    """

    needs_frames = False

    def __init__(self, sentences: Sequence[Sentence], has_sticky_actions: bool) -> None:
        self.steps, self._has_sticky_actions = len(sentences), has_sticky_actions
        self._constraints = [
            (Predicate(step.when) if isinstance(step.when, str) else None, step.actions)
            for step in sentences
        ]

    def begin(self, rows: Bools, info: Infos) -> int:
        """See `Matcher`."""
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        """See `Matcher`."""
        done, infos = transitions, transitions.info.rows()
        scores = np.zeros((len(infos), self.steps, 2))
        rows = zip(done.observation, done.action, done.next_observation, infos, strict=True)
        for row, (before, action, after, info) in enumerate(rows):
            if done.resetting is not None and done.resetting[row]:
                continue
            executed = info["action"] if self._has_sticky_actions else action
            for number, (when, actions) in enumerate(self._constraints):
                is_asked = bool(actions) and executed in actions
                is_there = when(before, action, after, info) if when else is_asked
                scores[row, number, STATE] = is_there
                scores[row, number, ACTION] = is_asked if actions else is_there
        return scores


class WithSuccess(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Put a task's own test in `info["success"]`, where any trainer and the audit look for it."""

    def __init__(self, env: Env, test: str) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, test=test)
        super().__init__(env)
        self._test, self._seen = test, None
        self._function = Predicate(test) if is_plugin(test) else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Keep the first observation, for the test."""
        seen, info = self.env.reset(seed=seed, options=options)
        self._seen = kept(seen)
        return seen, info

    def step(self, action: Any) -> Any:
        """A key's value is passed on as it is, so that a count or a text is still refused."""
        seen, reward, terminated, truncated, info = self.env.step(action)
        if self._function:
            won = self._function(self._seen, action, seen, info)
            self._seen = kept(seen)
        else:
            ends = terminated, truncated and not terminated, float(reward) > 0
            won = info.get(self._test, dict(zip(ENDINGS, ends, strict=True)).get(self._test, False))
        return seen, reward, terminated, truncated, {**info, "success": won}
