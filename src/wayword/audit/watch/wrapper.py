"""The watch as a Gymnasium wrapper, for any trainer."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import gymnasium as gym
from gymnasium.vector import VectorEnv

from wayword.audit.objective import Test
from wayword.audit.watch.batches import WatchedVecEnv, WatchedVector
from wayword.audit.watch.layer import FIGURES, Log, WatchLayer
from wayword.audit.watch.ledger import PATIENCE, Ledger, Watched
from wayword.envs.transitions import kept, plain_step
from wayword.rewards.followers import UNSHAPED, Info, require_frames
from wayword.rewards.stacks import is_a, layers, require_environment, tap_beneath
from wayword.rewards.success import When


class Watch(WatchLayer, gym.Wrapper[Any, Any, Any, Any]):
    """Warn when the return goes on rising while the objective falls or stays flat.

    An episode's last `info["watch"]` has its `return`, its `objective` and each of `terms/NAME`.

    Args:
        env: A Gymnasium environment or vector environment, a Stable-Baselines3 `VecEnv`, or a
            function that makes one. The watch is the same kind of environment.
        success: A key of `info`, or a function with a reward's arguments, as for `audit_reward`.
        success_at: Whether success at any step of an episode counts, or only at its last step.
        objective: A number to watch in place of success, named in the same way.
        objective_at: Whether that number is summed over the episode, or taken at its end.
        terms: Keys of `info` to log. The default is the named terms of `add_reward`.
        gamma: The learner's discount.
        patience: Steps for which an objective that has never moved is no cause for a warning.
        out: A folder for a table of every episode's return, and for those that show a warning.
        stop: Raise `HackingFound` at the next reset after the warning, or a batch's next step.
        log: A function of those figures and the steps so far, called at each episode's end.

    Attributes:
        warning: What it found, if it has warned.
        episodes: The episodes that show it, which `audit_reward` takes as its `demos`.
    """

    _seen: Any = None
    _is_resetting: bool = False

    def __new__(
        cls,
        env: Any,
        success: Test = None,
        *,
        success_at: When = "any",
        objective: Test = None,
        objective_at: Literal["sum", "last"] = "sum",
        terms: Sequence[str] = (),
        gamma: float = 0.99,
        patience: int = PATIENCE,
        out: str | PathLike[str] | None = None,
        stop: bool = False,
        log: Log | None = None,
    ) -> Any:
        """Make the wrapper that suits the kind of environment."""
        watched = Watched(success, success_at, objective, objective_at, terms, patience, out)
        env = env() if callable(env) and not isinstance(env, gym.Env) else env
        require_environment(env)
        if not isinstance(env, gym.Env):
            kind = WatchedVector if isinstance(env, VectorEnv) else WatchedVecEnv
            return kind(env, Ledger(watched, env.num_envs, gamma), stop, log)
        self = super().__new__(cls)
        self._wrap(env, Ledger(watched, 1, gamma), stop, log)
        return self

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass  # `__new__` has done it all, since only it has what a function made.

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Begin an episode.

        Args:
            seed: The seed of the environment's `reset`.
            options: The options of the environment's `reset`.
        """
        self._stop_if_warned()
        seen, info = self.env.reset(seed=seed, options=options)
        self._begin(seen, info, seed)
        return seen, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        """Take note of a step, and leave it as it is.

        Args:
            action: As the environment takes it.
        """
        if self._is_resetting:
            self._stop_if_warned()
            step = self.env.step(action)
            self._begin(step[0], step[4], None)
            return step
        chosen, step, ledger = kept(action), self.env.step(action), self._ledger
        if ledger.is_off:
            return step
        try:
            seen, reward, terminated, truncated, info = plain_step(step)
            reward = float(self._raw_reward.reward) if self._raw_reward else reward
            before, self._seen = self._seen, self._look(seen)
            own = self._seen, info.get(UNSHAPED, reward), terminated, truncated, info
            frame = self.env.render() if ledger.needs_frames else None
            if figures := ledger.step(0, before, chosen, own, reward, frame):
                self._is_resetting = self._autoresets
                self._report(figures)
                return *step[:4], {**info, FIGURES: figures}
        except Exception as error:
            ledger.stand_aside(error)
        return step

    def _wrap(self, env: gym.Env[Any, Any], ledger: Ledger, stop: bool, log: Log | None) -> None:
        gym.Wrapper.__init__(self, env)
        WatchLayer.__init__(self, ledger, stop, log)
        require_frames(ledger.needs_frames, env.render_mode)
        self._raw_observation = tap_beneath(env, "NormalizeObservation")
        self._raw_reward = tap_beneath(env, "NormalizeReward")
        self._autoresets = any(is_a(layer, "Autoreset") for layer in layers(env))

    def _begin(self, seen: Any, info: Info, seed: int | None) -> None:
        self._seen, self._is_resetting = self._look(seen), False
        if not self._ledger.is_off:
            with self._ledger.harmless():
                self._ledger.begin(0, info, seed)

    def _look(self, seen: Any) -> Any:
        """The observation before any normalising. Only a function of the user's needs it."""
        if not self._ledger.has_function:
            return None
        return self._raw_observation.observation if self._raw_observation else kept(seen)
