"""The success test of a task: a key of `info`, a user's function, or how the episode ends."""

import reprlib
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, Literal, TypeVar

import numpy as np

from wayword.common.arrays import Bools
from wayword.common.errors import InputError, join_first
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.functions import FunctionMatcher

When = Literal["any", "last"]
Flags = TypeVar("Flags", bool, Bools)

USUAL_KEYS = ("success", "is_success")

_TYPO_SIMILARITY = 0.85
"""Two keys with at least this `difflib` similarity count as spellings of the same name."""

_ENDINGS: dict[str, Callable[[Transitions], Bools]] = {
    "terminated": lambda transitions: transitions.terminated,
    "truncated": lambda transitions: transitions.truncated & ~transitions.terminated,
    "reward": lambda transitions: transitions.reward > 0,
}


class _SharedKeys(set[str]):
    """A set of the keys seen in `info`, which deep copies of a `Success` share."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "_SharedKeys":
        return self


class Success:
    """Track whether each of `B` episodes has succeeded.

    Args:
        test: A key of `info`; `terminated`, `truncated` or `reward`; a function of `(observation,
            action, next_observation, info)`; or `None` for the first of `USUAL_KEYS` in `info`.
        when: Whether success at any step counts, or only at the last.
    """

    def __init__(self, test: str | Callable[..., Any] | None, when: When, num_envs: int) -> None:
        self._test, self._when = test, when
        self._keys = (test,) if isinstance(test, str) else USUAL_KEYS
        self._function = None
        if callable(test):
            self._function = FunctionMatcher(test, num_envs, getattr(test, "__name__", "success"))
        self._so_far, self._all_false = np.zeros((2, num_envs), dtype=bool)
        self._seen = _SharedKeys()

    @property
    def is_measured(self) -> bool:
        """Whether success is known. If the test is a key of `info`, the key must have appeared."""
        has_seen_key = not self._seen.isdisjoint(self._keys)
        return has_seen_key or callable(self._test) or self._test in _ENDINGS

    def begin(self, rows: Bools, info: Infos) -> None:
        """Start new episodes in the masked rows."""
        self._so_far[rows] = False
        if self._function:
            self._function.begin(rows, info)

    def __call__(self, transitions: Transitions) -> Bools:
        """Return `[B]`: whether each episode would be a success if it stopped at this step."""
        ended = transitions.terminated | transitions.truncated
        self._so_far = self.has_won(self._so_far, self.now(transitions), ended)
        return self._so_far.copy()

    def has_won(self, before: Flags, now: Flags, ended: Flags) -> Flags:
        """Combine an episode's success so far with the test's result at the current step."""
        return (now & ended) if self._when == "last" else (now | before)

    def now(self, transitions: Transitions) -> Bools:
        """Return `[B]`: whether the test holds at the current step."""
        if self._function:
            flags: Bools = self._function(transitions)[:, 0, 0] != 0
            return flags
        keys = transitions.info.keys()
        self._seen.update(keys)
        for key in self._keys:
            if key in keys:
                return _flags(transitions.info, key)
        ending = _ENDINGS.get(str(self._test))
        return ending(transitions) if ending else self._all_false

    @property
    def is_misspelt(self) -> bool:
        """Whether `info` has a key that differs from the requested key by a likely typo."""
        requested = self._keys[0].lower()
        if any(map(str.isdigit, requested)):
            return False  # Numbered keys, such as `door_1` and `door_2`, are not typos.
        seen = [key.lower() for key in self._seen if isinstance(key, str)]
        return bool(get_close_matches(requested, seen, 1, _TYPO_SIMILARITY))

    def never_measured(self) -> InputError:
        """Return the error to raise when the success key has never appeared."""
        keys = " or ".join(map(repr, self._keys))
        return InputError(
            f"the success key {keys} never appeared in info, whose keys were: "
            f"{join_first(sorted(map(str, self._seen)), 30) or 'none'}; --success takes one of "
            f"those, {join_first(_ENDINGS)} or module:function"
        )


def _flags(info: Infos, key: str) -> Bools:
    """Read a key of `info` as booleans. A missing value or `None` is false."""
    values = info.values(key)
    if isinstance(values, np.ndarray) and values.dtype == bool and values.ndim == 1:
        return values
    return np.array([value if type(value) is bool else _flag(value, key) for value in values])


def _flag(value: Any, key: str) -> bool:
    array = np.ravel(0 if value is None else value)
    if array.shape != (1,) or array.dtype.kind not in "biuf" or np.isnan(array[0]):
        raise InputError(
            f"info[{key!r}] is not one flag, so it cannot mean success: it holds "
            f"{reprlib.repr(value)}; --success takes another key, or module:function"
        )
    return bool(array[0])
