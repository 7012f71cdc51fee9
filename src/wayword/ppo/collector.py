"""Step a batch of environments under a policy, and reward each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Arrays, Bools, Floats, Ints
from wayword.common.errors import InputError, require, warn
from wayword.common.runs.progress import note
from wayword.common.storage.fingerprints import fingerprint
from wayword.envs.progress import Progress
from wayword.envs.transitions import Infos, Rows, Transitions, split_rows
from wayword.ppo.layout import Layout
from wayword.ppo.network import ActorCritic
from wayword.ppo.settings import RunSettings
from wayword.rewards.build import examples_of, make_reward, make_success
from wayword.rewards.task import Task, blamed


@dataclass(frozen=True)
class Rollout:
    """`T` steps of `B` environments. Every array begins `[T, B]`.

    Attributes:
        inputs: What the policy saw.
        arrived: What it would have seen after each step, had no environment been reset.
        outputs: The network's, with one more row of `T` for the inputs after the last step.
        actions: As sampled.
        own: The environment's reward.
        shaping: `[T, B, S, channels]`: the shaping reward.
        rewards: `[T, B, heads]`: what the learner gets of the two.
        terminated: Flags.
        truncated: Flags.
        success: Whether the episode counts as won, if it ended there.
        met: `[T, B, S, 2]`: the constraints that the task's own matcher found met.
        places: `[T, B, 2]`: the agent's x and y if the task has places, and otherwise `[T, B, 0]`.
    """

    inputs: Arrays
    arrived: Arrays
    outputs: NDArray[np.float32]
    actions: NDArray[Any]
    own: Floats
    shaping: Floats
    rewards: Floats
    terminated: Bools
    truncated: Bools
    success: Bools
    met: Bools
    places: Ints


class Collector:
    """The environments, their reward and the episodes that are under way.

    An episode is its seed and its actions. So nothing inside an environment has to be saved, and
    of a reward only what outlives an episode: `restore` plays those episodes again.

    Args:
        task: What is played.
        settings: Of the run.
        layout: That of a run which is being resumed.

    Attributes:
        last_win: The seed and the actions of the latest winning episode, if there has been one.
    """

    def __init__(self, task: Task, settings: RunSettings, layout: Layout | None = None) -> None:
        size, self._task, environment = settings.envs, task, task.environment
        examples = examples_of(settings.demos, task)
        self.reward = make_reward(settings.reward, settings, task, size, examples)
        self.success = make_success(settings, size)
        self.progress = Progress(environment.matcher(size), size)
        require(
            self.progress.steps or not settings.see_progress,
            f"--see-progress needs an instruction, which {settings.task} does not have",
        )
        require(
            not (settings.see_progress and environment.wording.formula),
            "--see-progress needs steps in order, and this task has a formula",
        )
        self.envs = environment.make_for_training(size, self.reward.matcher.needs_frames)
        spaces = self.envs.single_observation_space, self.envs.single_action_space
        shown = (self.progress.steps + 1) * settings.see_progress
        self.layout = layout or Layout.of(
            *spaces, shown, environment.input_kinds, environment.novel_features
        )
        self.last_win: tuple[int, NDArray[Any]] | None = None
        self._next_seed = first_training_seed(settings.seed)
        self._seeds, self._ages = np.zeros((2, size), dtype=np.int64)
        self._observations: Rows = None
        self._returns = np.zeros(size)
        self._history: list[NDArray[Any]] = []
        self._scores: list[Floats] = []
        self._has_told_of_limit = False
        seen = self._begin_anew(np.ones(size, dtype=bool))
        if layout is None:
            self.layout = self.layout.centred_on(seen)
            self._inputs = self.layout.encode(seen, self.progress.current)

    def collect(self, network: ActorCritic, steps: int, rng: np.random.Generator) -> Rollout:
        """Act for `steps` steps in each environment."""
        inputs, arrived, outputs, rows = [], [], [], []
        for _ in range(steps):
            inputs.append(self._inputs)
            outputs.append(network.look(self._inputs))
            actions = network.choose(outputs[-1], rng)
            self._history.append(self.layout.for_env(actions))
            self._ages += 1
            done, shaping, success, met = self._step(self._history[-1])
            arrived.append(self._inputs)
            places = [done.info.column(key) for key in self._task.environment.place_keys]
            rows.append(
                (
                    actions,
                    done.reward,
                    shaping,
                    done.terminated,
                    done.truncated,
                    success,
                    met,
                    places,
                )
            )
            if (ended := done.terminated | done.truncated).any():
                self._keep_win(ended & success)
                self._tell_of_limit(self._ages[done.truncated & ~done.terminated])
                self._begin_anew(ended)
        for series in self._history, self._scores:
            del series[: len(series) - self._ages.max()]
        outputs.append(network.look(self._inputs))
        actions, own, shaping, terminated, truncated, success, met, where = map(
            np.array, zip(*rows, strict=True)
        )
        if not np.isfinite(own).all():
            raise InputError(f"{self._task.settings.task}: its reward was NaN or infinite")
        return Rollout(
            inputs=_stacked(inputs),
            arrived=_stacked(arrived),
            outputs=np.array(outputs),
            actions=actions,
            own=own,
            shaping=shaping,
            rewards=self.reward.by_head(own, shaping),
            terminated=terminated,
            truncated=truncated,
            success=success,
            met=met,
            places=where.reshape(steps, len(places), len(self._ages))
            .transpose(0, 2, 1)
            .astype(np.int64),
        )

    def saved(self) -> Arrays:
        """What `restore` needs."""
        arrays = {
            "seeds": np.append(self._seeds, self._next_seed),
            "ages": self._ages,
            "history": _storable(np.array(self._history)),
            "check": self._check(),
        }
        arrays |= self.reward.saved()
        if self.reward.learning:
            arrays["scores"] = np.array(self._scores)
        if self.last_win:
            arrays |= {"win_seed": np.array([self.last_win[0]]), "win": _storable(self.last_win[1])}
        return arrays

    def restore(self, saved: Arrays) -> bool:
        """Play the saved episodes again, each timed to reach its last saved step together.

        Returns:
            Whether they go on. If they came out differently, new ones have begun in their place.
        """
        dtype = self.layout.dtype
        self._seeds, self._next_seed = saved["seeds"][:-1], int(saved["seeds"][-1])
        self._ages, self._history = saved["ages"], list(saved["history"].astype(dtype))
        if "win" in saved:
            self.last_win = int(saved["win_seed"][0]), saved["win"].astype(dtype)
        ended = np.zeros(len(self._ages), dtype=bool)
        for left in range(len(self._history), -1, -1):
            if (rows := ended | (self._ages == left)).any():
                self._begin(rows)
                self.reward.restore_transforms(saved)
            if left:
                # A reward that has learned since would not score these steps as it did then.
                scores = saved["scores"][-left] if "scores" in saved else None
                done = self._step(self._history[-left], scores)[0]
                ended = done.terminated | done.truncated
        if self.reward.learning and "scores" in saved:
            self.reward.learning.restore(saved)
        if (self._check() == saved["check"]).all():
            return True
        warn(
            f"{self._task.settings.task} or its reward does not repeat itself from a seed and "
            "the same actions, so the resumed run will differ from an unbroken one"
        )
        self._begin_anew(np.ones_like(ended))
        return False

    def _step(
        self, actions: NDArray[Any], recorded: Floats | None = None
    ) -> tuple[Transitions, Floats, Bools, Bools]:
        envs, before = self.envs, self._observations
        with blamed(self._task, "step"):
            seen, own, terminated, truncated, info = envs.step(actions)
            frames = envs.render() if self.reward.matcher.needs_frames else None
        self._observations = split_rows(envs.observation_space, seen)
        infos = Infos(info, len(own))
        done = Transitions(
            before, actions.copy(), self._observations, own, terminated, truncated, infos, frames
        )
        met = self.progress(done)
        self._inputs = self.layout.encode(seen, self.progress.current)
        scores = self.reward.matcher(done)
        scores = scores if recorded is None else recorded
        if self.reward.learning:
            self._scores.append(scores)
        shaping = self.reward.transformed(scores, done.terminated)
        self._returns += shaping.sum(axis=(1, 2))
        return done, shaping, self.success(done), met

    def _begin_anew(self, rows: Bools) -> Any:
        count = int(rows.sum())
        self._seeds[rows], self._ages[rows] = self._next_seed + np.arange(count), 0
        self._next_seed += count
        return self._begin(rows)

    def _begin(self, rows: Bools) -> Any:
        """Reset some rows, and return the whole batch's observations."""
        with blamed(self._task, "reset"):
            seen, info = self.envs.reset(seed=self._seeds.tolist(), options={"reset_mask": rows})
        self._returns[rows] = 0.0
        for tracker in self.reward, self.success, self.progress:
            tracker.begin(rows, Infos(info, len(rows)))
        self._observations = split_rows(self.envs.observation_space, seen)
        self._inputs = self.layout.encode(seen, self.progress.current)
        return seen

    def _tell_of_limit(self, lengths: Ints) -> None:
        """An environment that keeps its time limit to itself may not get the one that was meant."""
        name, asked = self._task.settings.task, self._task.settings.max_steps
        unasked = lengths[lengths < (asked or 0)]
        if len(unasked) and not self._has_told_of_limit:
            self._has_told_of_limit = True
            note(
                f"{name}: an episode was cut off at {unasked[0]:,} steps, "
                "by its own limit, which --max-steps cannot raise"
            )

    def _keep_win(self, won: Bools) -> None:
        for row in np.flatnonzero(won)[-1:]:
            actions = [step[row] for step in self._history[-self._ages[row] :]]
            self.last_win = int(self._seeds[row]), np.array(actions)

    def _check(self) -> NDArray[np.uint8]:
        mark = fingerprint(*self._inputs.values(), self._returns)
        return np.array(list(bytes.fromhex(mark)), dtype=np.uint8)


def first_training_seed(seed: int) -> int:
    """A run's episode seeds count up from here, so that no two seeds of a study share episodes."""
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


def _storable(actions: NDArray[Any]) -> NDArray[Any]:
    """Checkpoints do not hold every unsigned type."""
    return actions.astype(np.int64) if actions.dtype.kind == "u" else actions


def _stacked(steps: list[Arrays]) -> Arrays:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}
