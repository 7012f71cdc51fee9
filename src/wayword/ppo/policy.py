"""A network as a policy, which takes an environment's observations and gives its actions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayword.common.errors import InputError, require
from wayword.ppo.network import ActorCritic
from wayword.ppo.preprocessor import Part
from wayword.ppo.settings import RunSettings

_ONE_OBSERVATION, _BATCH = "one observation", "a batch of observations"


@dataclass(frozen=True, eq=False)
class Policy:
    """A policy that samples its actions, as in training, unless it is asked to act greedily."""

    network: ActorCritic
    settings: RunSettings
    _rng: np.random.Generator = field(
        default_factory=lambda: np.random.default_rng(0), kw_only=True
    )

    @property
    def sees_progress(self) -> bool:
        """Whether the agent was trained with `see_progress`, so that `act` needs `progress`."""
        return self.settings.see_progress

    def act(self, observation: Any, progress: int | None = None, *, greedy: bool = False) -> Any:
        """The action for one observation.

        Args:
            observation: One observation from the task's environment.
            progress: For an agent that was trained with `see_progress`, the number of steps of the
                instruction that have been completed in order.
            greedy: Take the likeliest action.
        """
        return self._act(observation, progress, None if greedy else self._rng)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, None]:
        """Act with Stable-Baselines3's signature. A batch of observations gets a batch of actions.

        Args:
            observation: One observation from the task's environment, or a batch of them.
            state: Ignored, since the policy has no memory.
            episode_start: Ignored, since the policy has no memory.
            deterministic: Take the likeliest action.
        """
        first_part = self.network.preprocessor.parts[0]
        with self._as_input_error(f"{_ONE_OBSERVATION} or {_BATCH}"):
            is_batch = first_part.taken_from(observation).ndim > len(first_part.shape)
        if is_batch:
            rng = None if deterministic else self._rng
            return self._actions(observation, None, rng, is_batch=True), None
        return self.act(observation, greedy=deterministic), None

    def _act(self, observation: Any, progress: int | None, rng: np.random.Generator | None) -> Any:
        action = self._actions(observation, progress, rng, is_batch=False)[0, ...]
        is_discrete = self.network.preprocessor.actions.counts and not action.shape
        return int(action) if is_discrete else action

    def _actions(
        self, obs: Any, progress: int | None, rng: np.random.Generator | None, is_batch: bool
    ) -> NDArray[Any]:
        preprocessor = self.network.preprocessor
        require(
            not preprocessor.progress
            or (progress is not None and 0 <= progress < preprocessor.progress),
            f"this agent sees its progress: give `progress`, from 0 to {preprocessor.progress - 1}",
        )
        with self._as_input_error(_BATCH if is_batch else _ONE_OBSERVATION):
            for part in preprocessor.parts:
                _check_shape(part, part.taken_from(obs).shape, is_batch)
            inputs = preprocessor.encode(obs, np.array([progress or 0]))
            if len({len(array) for array in inputs.values()}) > 1:
                raise ValueError("its parts differ in length")
        return preprocessor.actions.for_env(self.network.sample(self.network.predict(inputs), rng))

    @contextmanager
    def _as_input_error(self, what: str) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"not {what} of {self.settings.task} ({error})") from None


def _check_shape(part: Part, shape: tuple[int, ...], is_batch: bool) -> None:
    """Raise a `ValueError` unless `shape` is the expected one, ignoring axes of length 1."""
    single_shape = shape[1:] if is_batch else shape
    if [n for n in single_shape if n != 1] != [n for n in part.shape if n != 1]:
        where = "".join(f"[{key!r}]" for key in part.path)
        expected = str(("N", *part.shape) if is_batch else part.shape).replace("'", "")
        raise ValueError(f"observation{where} has the shape {shape}; expected {expected}")
