"""Collect PPO's rollouts: step a vector environment with a policy, and compute the rewards."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Arrays, Bools, Floats, Ints
from wayword.common.errors import require, warn
from wayword.common.runs.progress import note
from wayword.common.storage.fingerprints import fingerprint
from wayword.envs.progress import Progress
from wayword.envs.transitions import Infos, Transitions
from wayword.ppo.network import ActorCritic
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.rollout import Rollout
from wayword.ppo.settings import RunSettings
from wayword.rewards.build import calibration_demos, make_reward, make_success
from wayword.rewards.stepping import Batch, open_batch
from wayword.rewards.task import Task


class Signal(Protocol):
    """An alternative per-step reward to train a policy on, such as the task's true objective."""

    def begin(self, rows: Bools, info: Infos) -> object:
        """Start new episodes in the environments that `rows` marks, given their reset's `info`."""

    def __call__(self, transitions: Transitions) -> Floats:
        """`[B]`: the signal's value for each environment's step."""


class _Step(NamedTuple):
    """One step of the batch. `Rollout` describes the fields."""

    env_reward: Floats
    shaping: Floats
    signals: list[Floats]
    terminated: Bools
    truncated: Bools
    resetting: Bools
    success: Bools
    met: Bools
    places: list[Ints]


class Collector:
    """Collects rollouts from a batch of environments, and saves and restores their episodes.

    A checkpoint holds no environment's state. It holds the seed and the actions of each unfinished
    episode, and `restore` replays them. It also holds any state that the reward keeps between
    episodes. A vector environment that the user made cannot be seeded per episode, so it starts
    new episodes after a restore.

    Args:
        preprocessor: The preprocessor of a network that has already been trained. By default, a new
            one is made from `task`.
        signals: Alternative rewards to record at each step, in addition to the task's reward.
        batch: The environments to step. By default, new ones are made from `task`.

    Attributes:
        last_win: The seed and the actions of the latest successful episode, if it can be replayed.
    """

    def __init__(
        self,
        task: Task,
        settings: RunSettings,
        preprocessor: Preprocessor | None = None,
        signals: Sequence[Signal] = (),
        batch: Batch | None = None,
    ) -> None:
        self._task = task
        size, environment = settings.envs, task.environment
        examples = calibration_demos(settings.demos, task)
        self.reward = make_reward(settings.reward, settings, task, size, examples)
        self.success, self._signals = make_success(settings, size), signals
        self.progress = Progress(environment.matcher(size), size)
        require(
            self.progress.steps or not settings.see_progress,
            f"--see-progress needs an instruction, which {settings.task} does not have",
        )
        require(
            not (settings.see_progress and environment.wording.formula),
            "--see-progress needs steps in order, and this task has a formula",
        )
        self.preprocessor = preprocessor or Preprocessor.for_task(task, settings.see_progress)
        self.batch = batch or open_batch(task, size, self.reward.matcher.needs_frames)
        self.last_win: tuple[int, NDArray[Any]] | None = None
        self._next_seed = first_training_seed(settings.seed)
        self._seeds, self._lengths = np.zeros((2, size), dtype=np.int64)
        self._shaping_returns = np.zeros(size)
        self._action_history: list[NDArray[Any]] = []
        self._scores: list[Floats] = []
        self._has_reported_limit = False
        self._obs_buffers: Arrays = {}
        self._begin_with_new_seeds(np.ones(size, dtype=bool))
        if preprocessor is None:
            self.preprocessor = self.preprocessor.centred_on(self.batch.observations)
            self._obs = self.preprocessor.encode(self.batch.observations, self.progress.current)

    def collect(self, network: ActorCritic, length: int, rng: np.random.Generator) -> Rollout:
        """Act for `length` steps in each environment, and return the rollout.

        The next call overwrites the rollout's `obs` and `next_obs`, since their memory is reused.
        """
        predict = network.predictor()
        obs, next_obs = self._buffers(length)
        outputs, actions, steps = [], [], []
        for t in range(length):
            _write(obs, t, self._obs)
            outputs.append(predict(self._obs))
            actions.append(network.sample(outputs[-1], rng))
            env_actions = self.preprocessor.actions.for_env(actions[-1])
            self._action_history.append(env_actions)
            self._lengths += 1
            step = self._step(env_actions)
            steps.append(step)
            _write(next_obs, t, self._obs)
            if (starting := self.batch.starting).any():
                self._end(starting, step)
                self._begin_with_new_seeds(starting)
        outputs.append(predict(self._obs))
        steps_to_keep = self._lengths.max() if self.batch.is_seeded else 0
        for series in self._action_history, self._scores:
            del series[: max(len(series) - steps_to_keep, 0)]

        columns = map(np.array, zip(*steps, strict=True))
        fields: dict[str, Any] = dict(zip(_Step._fields, columns, strict=True))
        for name in "signals", "places":
            fields[name] = fields[name].reshape(length, -1, len(self._lengths)).transpose(0, 2, 1)
        fields["places"] = fields["places"].astype(np.int64)
        require(
            np.isfinite(fields["env_reward"]).all(),
            f"{self._task.settings.task}: its reward was NaN or infinite",
        )
        return Rollout(
            obs=obs,
            next_obs=next_obs,
            outputs=np.array(outputs),
            actions=np.array(actions),
            rewards=self.reward.by_head(fields["env_reward"], fields["shaping"]),
            **fields,
        )

    def saved(self) -> Arrays:
        """Return the arrays that `restore` needs to resume the unfinished episodes."""
        arrays = {
            "seeds": np.append(self._seeds, self._next_seed),
            "ages": self._lengths,
            "history": _storable(np.array(self._action_history)),
            "check": self._state_digest(),
        }
        arrays |= self.reward.saved() | self.batch.saved()
        if self.reward.stateful_matcher:
            arrays["scores"] = np.array(self._scores)
        if self.last_win:
            seed, actions = self.last_win
            arrays |= {"win_seed": np.array([seed]), "win": _storable(actions)}
        return arrays

    def restore(self, saved: Arrays) -> bool:
        """Resume from the result of `saved()`. Return `False` if new episodes had to be started."""
        name, dtype = self._task.settings.task, self.preprocessor.actions.dtype
        self._seeds, self._next_seed = saved["seeds"][:-1].copy(), int(saved["seeds"][-1])
        self._lengths = saved["ages"].copy()
        self._action_history = list(saved["history"].astype(dtype))
        self._scores = []
        if "win" in saved:
            self.last_win = int(saved["win_seed"][0]), saved["win"].astype(dtype)
        self.batch.restore(saved)
        if self.batch.is_seeded:
            self._replay(saved)
        if self.reward.stateful_matcher and "scores" in saved:
            self.reward.stateful_matcher.restore(saved)
        if not self.batch.is_seeded:
            note(f"{name}: a batch cannot be restored, so its episodes begin afresh")
        elif (self._state_digest() == saved["check"]).all():
            return True
        else:
            warn(
                f"{name} or its reward varies even with the same seed and actions, "
                "so the resumed run will differ from an unbroken one"
            )
        self._begin_with_new_seeds(np.ones(len(self._lengths), dtype=bool))
        self.reward.restore_transforms(saved)
        return False

    def _replay(self, saved: Arrays) -> None:
        """Replay the saved episodes, staggered so that all reach their last saved step together."""
        ended = np.zeros(len(self._lengths), dtype=bool)
        for steps_left in range(len(self._action_history), -1, -1):
            if (rows := ended | (self._lengths == steps_left)).any():
                self._begin(rows)
                self.reward.restore_transforms(saved)
            if steps_left:
                # Use the saved scores, since a reward model that learns online may now score these
                # steps differently.
                scores = saved["scores"][-steps_left] if "scores" in saved else None
                self._step(self._action_history[-steps_left], scores)
                ended = self.batch.starting

    def _buffers(self, length: int) -> tuple[Arrays, Arrays]:
        """Return buffers for `obs` and `next_obs`. Reusing them saves a tenth of a run's time."""
        if not self._obs_buffers or self._obs_buffers["vector"].shape[1] < length:
            self._obs_buffers = {
                name: np.empty((2, length, *array.shape), array.dtype)
                for name, array in self._obs.items()
            }
        obs = {name: buffer[0, :length] for name, buffer in self._obs_buffers.items()}
        next_obs = {name: buffer[1, :length] for name, buffer in self._obs_buffers.items()}
        return obs, next_obs

    def _step(self, actions: NDArray[Any], saved_scores: Floats | None = None) -> _Step:
        transitions, next_obs = self.batch.step(actions)
        met = self.progress(transitions)
        self._obs = self.preprocessor.encode(next_obs, self.progress.current)
        scores = self.reward.matcher(transitions)
        scores = scores if saved_scores is None else saved_scores
        if self.reward.stateful_matcher:
            self._scores.append(scores)
        shaping = self.reward.transformed(scores, transitions.terminated)
        signals = [signal(transitions) for signal in self._signals]
        resetting = self.batch.resetting
        if transitions.resetting is not None:
            shaping[resetting] = 0.0
            signals = [np.where(resetting, 0.0, values) for values in signals]
        self._shaping_returns += shaping.sum(axis=(1, 2))
        places = [transitions.info.column(key) for key in self._task.environment.place_keys]
        flags = transitions.terminated, transitions.truncated, resetting, self.success(transitions)
        return _Step(transitions.reward, shaping, signals, *flags, met, places)

    def _begin_with_new_seeds(self, rows: Bools) -> None:
        count = int(np.count_nonzero(rows))
        self._seeds[rows], self._lengths[rows] = self._next_seed + np.arange(count), 0
        self._next_seed += count
        self._begin(rows)

    def _begin(self, rows: Bools) -> None:
        infos = self.batch.begin(rows, self._seeds)
        self._shaping_returns[rows] = 0.0
        for tracker in self.reward, self.success, self.progress:
            tracker.begin(rows, infos)
        for signal in self._signals:
            signal.begin(rows, infos)
        self._obs = self.preprocessor.encode(self.batch.observations, self.progress.current)

    def _end(self, rows: Bools, step: _Step) -> None:
        """Handle the episodes that just ended in the environments that `rows` marks.

        Keep a successful one as `last_win`, and tell the user once if the environment's own time
        limit is shorter than `max_steps`.
        """
        if self.batch.is_seeded and (won := rows & step.success).any():
            row = np.flatnonzero(won)[-1]
            episode = self._action_history[-self._lengths[row] :]
            self.last_win = int(self._seeds[row]), np.array([actions[row] for actions in episode])
        settings = self._task.settings
        if settings.max_steps and not self._has_reported_limit:
            is_cut_short = step.truncated & ~step.terminated & (self._lengths < settings.max_steps)
            if is_cut_short.any():
                self._has_reported_limit = True
                length = self._lengths[is_cut_short][0]
                note(
                    f"{settings.task}: an episode was cut off at {length:,} steps, "
                    "by its own limit, which --max-steps cannot raise"
                )

    def _state_digest(self) -> NDArray[np.uint8]:
        digest = fingerprint(*self._obs.values(), self._shaping_returns)
        return np.array(list(bytes.fromhex(digest)), dtype=np.uint8)


def first_training_seed(seed: int) -> int:
    """Return the reset seed of a run's first episode. Later episodes count up from it.

    The run's `seed` is hashed, so that runs with consecutive seeds do not share episodes.
    """
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


def _storable(actions: NDArray[Any]) -> NDArray[Any]:
    """Convert unsigned actions to int64, since a checkpoint cannot hold every unsigned type."""
    return actions.astype(np.int64) if actions.dtype.kind == "u" else actions


def _write(buffers: Arrays, step: int, inputs: Arrays) -> None:
    for name, array in inputs.items():
        buffers[name][step] = array
