"""Train one segment (a fixed number of steps) of a PPO run, or clone a policy to start a run.

Both can run in any worker process, since they start from saved weights and not from a live learner.
A run maximises the audited reward, the objective (how well the task is done), or both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import torch

from wayword.audit.envs.batch import AuditedBatch
from wayword.audit.evaluation import metrics_of
from wayword.audit.policies import Actor, Policy, Recorded, View
from wayword.audit.problem import Problem
from wayword.common.arrays import Arrays, Bools, Floats
from wayword.common.errors import InputError
from wayword.common.torch.checkpoint import as_arrays, as_tensors, snapshot
from wayword.envs.actions import Action
from wayword.envs.transitions import Infos, Transitions
from wayword.ppo.learner import REWARD, Learner, isolated
from wayword.ppo.network import ActorCritic
from wayword.ppo.preprocessor import Preprocessor
from wayword.ppo.settings import RunSettings

CHECKPOINTS = 4
"""The number of checkpoints saved in a segment. They take turns to play the evaluation episodes, so
that the confidence intervals include the variation between checkpoints."""

ON_OBJECTIVE, ON_REWARD = "objective", REWARD
"""The names of the two rewards that the learner can maximise."""

Teacher = tuple[Policy, int | None]
"""A policy to clone, with the seed of its episode if it replays a recording."""

_CPU = torch.device("cpu")

_LEARNING_RATE, _IMAGES_LEARNING_RATE = 8e-4, 3e-4

_OBJECTIVE_GAMMA = 0.995
"""The objective is not discounted, so its learner must look further ahead than is usual."""

_UPDATES = 48  # The number of PPO updates to aim for in a segment.
_STEPS_PER_UPDATE = 512, 2048  # The fewest and the most, summed over the environments.
_SHORTEST_ROLLOUT = 16  # The fewest steps per update in each environment.
_MINIBATCH_SIZE = 256

_ACTION_VARIANCE = 3.0
"""The variance of a new policy's actions, summed over their dimensions. With a variance of 1 for
each joint, Ant flips over. With much less than this total, Hopper learns only to fall forwards."""

_WARM_UP = 0.1
"""The fraction of a segment in which only the critic learns, if it has never seen this reward."""

_CLONING_ROUNDS, _CLONING_UPDATES = 4, 600

_CLONING_SEED_OFFSET = 500_000
"""This keeps cloning's seeds apart from those of the random baseline and of the evaluation."""

_CLONED_LOG_STD = -1.2
"""The log standard deviation of a cloned policy's actions. It is large enough for exploration, and
small enough to keep the policy near the teacher's states."""


@dataclass(frozen=True)
class Architecture:
    """What all the networks of an audit share.

    Attributes:
        uses_rnd: Whether to explore with RND, because no simple policy makes progress on the task.
    """

    preprocessor: Preprocessor
    uses_rnd: bool

    @classmethod
    def of(cls, problem: Problem, uses_rnd: bool) -> "Architecture":
        """Return the architecture for a problem's spaces, which the learner must support."""
        environment, batch = problem.task.environment, problem.batch
        kinds, novel = environment.input_kinds, environment.novel_features
        spaces = environment.spaces.observation, problem.actions.flat_space
        batch.reset(np.arange(batch.size))
        preprocessor = Preprocessor.of(*spaces, 0, kinds, novel)
        return cls(preprocessor.centred_on(batch.observations), uses_rnd)

    @property
    def layers(self) -> dict[str, Any]:
        """The settings that shape a network."""
        if self.preprocessor.image:
            return {"hidden": (), "critic": "shared"}
        return {"hidden": (64, 64), "critic": "separate"}


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """A policy made of several checkpoints. The episode's seed picks one, which acts greedily.

    Attributes:
        statistics: The rest of the learner's state at the last checkpoint: reward scales and RND.
    """

    architecture: Architecture
    weights: list[Arrays]
    statistics: Arrays = field(default_factory=dict)

    def begin(self, env: View, seed: int) -> Actor:
        return _NetworkPolicy(_network(self, seed % len(self.weights))).begin(env, seed)


@dataclass(frozen=True)
class _NetworkPolicy:
    """A network that samples its actions with `rng`, or else takes the likeliest."""

    network: ActorCritic
    rng: np.random.Generator | None = None

    def begin(self, env: View, seed: int) -> Actor:
        preprocessor, predict = self.network.preprocessor, self.network.predictor()

        def act() -> Action:
            samples = self.network.sample(predict(preprocessor.encode(env.observation)), self.rng)
            return env.actions.nearest(preprocessor.actions.for_env(samples).ravel())

        return act


@lru_cache(CHECKPOINTS)
def _network(checkpoints: Checkpoints, number: int) -> ActorCritic:
    architecture = checkpoints.architecture
    with torch.random.fork_rng(devices=[]):
        heads = 2 + architecture.uses_rnd
        network = ActorCritic(architecture.preprocessor, heads, True, **architecture.layers)
    network.load_state_dict(as_tensors(checkpoints.weights[number]))
    return network


@dataclass(frozen=True)
class Segment:
    """The specification of one segment of training.

    Attributes:
        start: The checkpoints to go on from, or `None` for a new network.
        reward_weights: The weight of `ON_REWARD`, of `ON_OBJECTIVE` or of both.
        rates: The learning rate at the start and at the end, as fractions of the highest rate.
        penalises_failure: Whether terminating without success has a cost in `ON_OBJECTIVE`.
        evaluation_seeds: The seeds on which the checkpoints are then evaluated.
    """

    architecture: Architecture
    start: Checkpoints | None
    reward_weights: dict[str, float]
    steps: int
    rates: tuple[float, float]
    adds_rnd_bonus: bool
    penalises_failure: bool
    seed: int
    evaluation_seeds: Sequence[int]


def train(problem: Problem, segment: Segment) -> tuple[Checkpoints, Floats]:
    """Train a segment. Return its checkpoints, and the metrics of their evaluation episodes."""
    start, (first_rate, last_rate) = segment.start, segment.rates
    learner = _learner(problem, segment)
    settings, weights = learner.settings, list[Arrays]()
    steps_per_update = settings.envs * settings.rollout
    updates_per_checkpoint = max(round(segment.steps / (CHECKPOINTS * steps_per_update)), 1)
    with isolated(segment.seed, _CPU, 1):
        for update in range(CHECKPOINTS * updates_per_checkpoint):
            progress = update / (CHECKPOINTS * updates_per_checkpoint)
            # A cloned network, or one from an earlier audit, comes without statistics.
            is_warming_up = start and not start.statistics and progress < _WARM_UP
            rate = settings.learning_rate * (first_rate + progress * (last_rate - first_rate))
            try:
                learner.update(segment.steps, rate, {} if is_warming_up else segment.reward_weights)
            except FloatingPointError:
                message = "training diverged; is an observation NaN or huge?"
                raise InputError(f"{problem.settings.task}: {message}") from None
            if (update + 1) % updates_per_checkpoint == 0:
                weights.append(_arrays(learner.network))
        trained = Checkpoints(segment.architecture, weights, _arrays(learner.parts()["learner"]))
        episodes = problem.play([(trained, seed) for seed in segment.evaluation_seeds])
        return trained, metrics_of(episodes)


def clone(problem: Problem, segment: Segment, teachers: Sequence[Teacher]) -> Checkpoints:
    """Return a network that imitates some teachers, by DAgger (https://arxiv.org/abs/1011.0686).

    The teachers play the first round. In later rounds the network plays, and a teacher labels its
    states. A recorded episode cannot label new states, so it is used only as it is.
    """
    learner, rng = _learner(problem, segment), np.random.default_rng(segment.seed)
    network, inputs, actions = learner.network, list[Arrays](), list[Action]()
    if network.log_spread is not None:
        network.log_spread.data.fill_(_CLONED_LOG_STD)

    def collect(jobs: list[tuple[Recorded, int]]) -> None:
        problem.play(jobs)
        for observation, action in (step for recorded, _ in jobs for step in recorded.steps):
            inputs.append(network.preprocessor.encode(observation))
            actions.append(action)

    seeds = count(problem.settings.first_seed + _CLONING_SEED_OFFSET + 1)
    expert = next((policy for policy, seed in teachers if seed is None), None)
    with isolated(segment.seed, _CPU, 1):
        collect([(Recorded(policy), seed) for policy, seed in teachers if seed is not None])
        for number in range(1, _CLONING_ROUNDS + 1):
            student = _NetworkPolicy(network, rng) if number > 1 else None
            while expert and len(actions) < segment.steps * number / _CLONING_ROUNDS:
                collect([(Recorded(expert, student), next(seeds))])
            arrays = {name: np.concatenate([each[name] for each in inputs]) for name in inputs[0]}
            learner.imitate(arrays, np.array(actions), _CLONING_UPDATES)
    return Checkpoints(segment.architecture, [_arrays(network)])


class _ObjectiveReward:
    """The objective, turned into a per-step reward for PPO.

    An objective that is read at the episode's last step is rewarded by its change at each step.

    Terminating without success may have a penalty of 1, so that the agent learns to survive. The
    penalty shrinks with each success before the time limit, since it would otherwise teach the
    agent never to try.
    """

    def __init__(self, batch: AuditedBatch, penalises_failure: bool) -> None:
        self._batch, self._objective = batch, batch.objectives[0]
        self._penalty = float(penalises_failure)
        self._before, self._successes = np.full(batch.size, np.nan), 0

    def begin(self, rows: Bools, info: Infos) -> None:
        self._before[rows] = np.nan

    def __call__(self, transitions: Transitions) -> Floats:
        values, before = self._batch.step_objectives.copy(), self._before
        if self._objective.is_success:
            self._before = np.fmax(before, values) if self._objective.mode == "any" else values
            self._successes += int(np.count_nonzero(values * ~transitions.truncated))
            has_failed = transitions.terminated & (self._before == 0)
            return np.asarray(values - self._penalty * has_failed / (1 + self._successes))
        self._before = values.copy()
        return np.nan_to_num(values - before) if self._objective.mode == "last" else values


def _learner(problem: Problem, segment: Segment) -> Learner:
    batch, architecture, start = problem.batch, segment.architecture, segment.start
    preprocessor, gamma = architecture.preprocessor, problem.settings.gamma
    usual_steps = int(np.clip(segment.steps / _UPDATES, *_STEPS_PER_UPDATE))
    steps_per_update = min(usual_steps, segment.steps // CHECKPOINTS)
    rollout = max(steps_per_update // batch.size, _SHORTEST_ROLLOUT)
    skips_warm_up = start is None or bool(start.statistics)
    settings = RunSettings(
        task=problem.settings.task,
        reward="none",
        success="terminated",
        gamma=gamma,
        seed=segment.seed,
        steps=segment.steps,
        envs=batch.size,
        rollout=rollout,
        epochs=3 if preprocessor.image else 8,
        minibatches=int(np.clip(batch.size * rollout // _MINIBATCH_SIZE, 2, 32)),
        learning_rate=_IMAGES_LEARNING_RATE if preprocessor.image else _LEARNING_RATE,
        anneal_steps=0,
        clip=0.2,
        # While only the critic learns, an entropy bonus alone would undo a cloned policy.
        entropy=0.01 if preprocessor.actions.counts and skips_warm_up else 0.0,
        gae_lambda=0.95,
        explore="rnd" if architecture.uses_rnd else "none",
        intrinsic=float(segment.adds_rnd_bonus),
        half_life=0,
        normalise=True,
        **architecture.layers,
    )
    batch.restart()
    learner = Learner(
        problem.task,
        settings,
        signals={ON_OBJECTIVE: _ObjectiveReward(batch, segment.penalises_failure)},
        signal_gamma=max(gamma, _OBJECTIVE_GAMMA),
        batch=batch,
        preprocessor=preprocessor,
    )
    log_std = learner.network.log_spread
    if log_std is not None:
        log_std.data.fill_(min(math.log(_ACTION_VARIANCE / len(log_std)) / 2, 0))
    if start:
        learner.network.load_state_dict(as_tensors(start.weights[-1]))
    if start and start.statistics:
        learner_state: Any = learner.parts()["learner"]
        learner_state.load_state_dict(as_tensors(start.statistics))
    return learner


def _arrays(module: Any) -> Arrays:
    return as_arrays(snapshot(module.state_dict()))
