"""`Watch`, a Gymnasium wrapper that warns of reward hacking during training, with any trainer."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import gymnasium as gym
from gymnasium.vector import VectorEnv

from wayword.audit.objective import Test
from wayword.audit.watch.batches import WatchedVecEnv, WatchedVector
from wayword.audit.watch.layer import METRICS_KEY, Log, WatchLayer
from wayword.audit.watch.monitor import PATIENCE, EpisodeMonitor, WatchSettings
from wayword.envs.stacks import is_a, layers
from wayword.envs.transitions import copy_data, scalar_step
from wayword.rewards.stacks import hook_beneath, require_environment
from wayword.rewards.success import When
from wayword.rewards.trackers import UNSHAPED_KEY, Info, require_frames


class Watch(WatchLayer, gym.Wrapper[Any, Any, Any, Any]):
    """Warn when the return goes on rising while the objective falls or stays flat.

    The objective is the true measure of the task: success, unless `objective` is given. At an
    episode's last step, `info["watch"]` holds its `return`, its `objective` and, for each reward
    term, `terms/NAME`.

    Args:
        env: A Gymnasium environment or vector environment, a Stable-Baselines3 `VecEnv`, or a
            function that makes one. `Watch` returns the same kind of environment.
        success: A key of `info`, or a function `(observation, action, next_observation, info)`.
        success_at: Whether success at any step of an episode counts, or only at its last step.
        objective: A number to watch in place of success, given as a key of `info` or a function.
        objective_at: Whether that number is summed over the episode, or taken at its end.
        terms: The keys of `info` to log as reward terms. The default is the terms that `add_reward`
            reports.
        gamma: The learner's discount.
        patience: If the objective has never changed, no warning is given before this many steps.
        out: A folder in which to save every episode's return, and example episodes after a warning.
        stop: Whether to raise `HackingFound` after the warning. A single environment raises it at
            its next reset, and a vector environment at its next step.
        log: A function to call as `log(metrics, total_steps)` when an episode ends.

    Attributes:
        warning: The text of the warning, or `None` if there has been no warning.
        episodes: The episodes that illustrate the warning, which `audit_reward` accepts as `demos`.
    """

    _last_obs: Any = None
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
        settings = WatchSettings(success, success_at, objective, objective_at, terms, patience, out)
        env = env() if callable(env) and not isinstance(env, gym.Env) else env
        require_environment(env)
        if not isinstance(env, gym.Env):
            kind = WatchedVector if isinstance(env, VectorEnv) else WatchedVecEnv
            return kind(env, EpisodeMonitor(settings, env.num_envs, gamma), stop, log)
        self = super().__new__(cls)
        self._wrap(env, EpisodeMonitor(settings, 1, gamma), stop, log)
        return self

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # `__new__` does the setup: if `env` is a factory, only `__new__` has its result.
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Begin an episode.

        Args:
            seed: The seed of the environment's `reset`.
            options: The options of the environment's `reset`.
        """
        self._stop_if_warned()
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin(obs, info, seed)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        """Step the environment and record the result. Only an episode's last `info` is changed.

        Args:
            action: An action of the wrapped environment.
        """
        if self._is_resetting:
            self._stop_if_warned()
            obs, *_, info = step = self.env.step(action)
            self._begin(obs, info, None)
            return step
        action_copy, step, monitor = copy_data(action), self.env.step(action), self._monitor
        if monitor.is_disabled:
            return step
        try:
            obs, reward, terminated, truncated, info = scalar_step(step)
            reward = float(self._reward_hook.reward) if self._reward_hook else reward
            last_obs, self._last_obs = self._last_obs, self._raw_obs(obs)
            raw_step = self._last_obs, info.get(UNSHAPED_KEY, reward), terminated, truncated, info
            frame = self.env.render() if monitor.needs_frames else None
            if metrics := monitor.step(0, last_obs, action_copy, raw_step, reward, frame):
                self._is_resetting = self._autoresets
                self._report(metrics)
                return *step[:4], {**info, METRICS_KEY: metrics}
        except Exception as error:
            monitor.disable(error)
        return step

    def _wrap(
        self, env: gym.Env[Any, Any], monitor: EpisodeMonitor, stop: bool, log: Log | None
    ) -> None:
        gym.Wrapper.__init__(self, env)
        WatchLayer.__init__(self, monitor, stop, log)
        require_frames(monitor.needs_frames, env.render_mode)
        self._observation_hook = hook_beneath(env, "NormalizeObservation")
        self._reward_hook = hook_beneath(env, "NormalizeReward")
        self._autoresets = any(is_a(layer, "Autoreset") for layer in layers(env))

    def _begin(self, obs: Any, info: Info, seed: int | None) -> None:
        self._last_obs, self._is_resetting = self._raw_obs(obs), False
        if not self._monitor.is_disabled:
            with self._monitor.catching_errors():
                self._monitor.begin(0, info, seed)

    def _raw_obs(self, obs: Any) -> Any:
        """Return the observation from before any normalisation, if the objective needs it."""
        if not self._monitor.has_function:
            return None
        return self._observation_hook.observation if self._observation_hook else copy_data(obs)
