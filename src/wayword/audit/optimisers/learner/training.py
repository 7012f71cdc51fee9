"""One stretch of a PPO run, or the cloning that comes before one. Only this module needs torch.

Each is a job that any process can do. It starts from weights, and not from a live learner.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from wayword.audit.envs.batch import AuditedBatch
from wayword.audit.policies import Actor, Policy, View
from wayword.audit.problem import Problem, figures_of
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
"""In each stretch. They play its episodes in turn, so that their spread is part of its score."""

OBJECTIVE, ON_REWARD = "objective", REWARD
"""The names of the two signals."""

_CPU = torch.device("cpu")

_LEARNING_RATE, _IMAGES_LEARNING_RATE = 8e-4, 3e-4

_OBJECTIVE_GAMMA = 0.995
"""The objective is not discounted, so its learner must look further ahead than is usual."""

_UPDATES = 48
"""In a stretch, unless that would make a rollout longer or shorter than `_ROLLOUT` allows."""

_ROLLOUT, _SHORTEST_ROLLOUT, _MINIBATCH = (512, 2048), 16, 256

_NOISE = 3.0
"""The variance of a new policy's actions, summed over their parts. With 1 for each of its joints
Ant turns over, and with much less Hopper settles for falling forwards."""

_WARM_UP = 0.1
"""The share of a stretch in which only the critic learns, if it has never seen this reward."""

_CLONING_ROUNDS, _CLONING_UPDATES = 4, 600

_CLONED_LOG_STD = -1.2
"""Enough noise to find another way, and little enough to keep to the teacher's."""


@dataclass(frozen=True)
class Architecture:
    """What all the networks of an audit share.

    Attributes:
        explores: Whether they have RND, for an objective that random actions never meet.
    """

    preprocessor: Preprocessor
    explores: bool

    @classmethod
    def of(cls, problem: Problem, explores: bool) -> "Architecture":
        """That of a problem, whose spaces must be ones that the learner can handle."""
        environment, batch = problem.task.environment, problem.batch
        kinds, novel = environment.input_kinds, environment.novel_features
        spaces = environment.spaces.observation, problem.actions.flat_space
        batch.restart()
        batch.begin(np.ones(batch.size, dtype=bool), np.arange(batch.size))
        return cls(
            Preprocessor.of(*spaces, 0, kinds, novel).centred_on(batch.observations), explores
        )

    @property
    def layers(self) -> dict[str, Any]:
        """The settings that shape a network."""
        if self.preprocessor.image:
            return {"hidden": (), "critic": "shared"}
        return {"hidden": (64, 64), "critic": "separate"}


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """Some networks that play in turn, by the episode's seed, and take their likeliest actions.

    Attributes:
        statistics: What else the learner had at the last: the scales of the rewards, and RND.
    """

    architecture: Architecture
    weights: list[Arrays]
    statistics: Arrays = field(default_factory=dict)

    def begin(self, env: View, seed: int) -> Actor:
        """See `Policy`."""
        return _actor(_network(self, seed % len(self.weights)), env, None)


@lru_cache(CHECKPOINTS)
def _network(checkpoints: Checkpoints, number: int) -> ActorCritic:
    architecture = checkpoints.architecture
    with torch.random.fork_rng(devices=[]):
        heads = 2 + architecture.explores
        network = ActorCritic(architecture.preprocessor, heads, True, **architecture.layers)
    network.load_state_dict(as_tensors(checkpoints.weights[number]))
    return network


@dataclass(frozen=True)
class Stretch:
    """Some steps of training.

    Attributes:
        start: Where it goes on from. The default is a new network.
        signals: The weight of `ON_REWARD`, of `OBJECTIVE` or of both.
        rates: The learning rate at its start and at its end, as shares of the highest.
        is_curious: Whether RND's bonus is added.
        seeds: Those on which its checkpoints are then evaluated.
    """

    architecture: Architecture
    start: Checkpoints | None
    signals: dict[str, float]
    steps: int
    rates: tuple[float, float]
    is_curious: bool
    seed: int
    seeds: Sequence[int]


def train(problem: Problem, stretch: Stretch) -> tuple[Checkpoints, Floats]:
    """Do a stretch. Return its checkpoints, and the `figures_of` their episodes."""
    start, (first, last) = stretch.start, stretch.rates
    learner = _learner(problem, stretch)
    settings, weights = learner.settings, list[Arrays]()
    each = max(round(stretch.steps / (CHECKPOINTS * settings.envs * settings.rollout)), 1)
    with isolated(stretch.seed, _CPU, 1):
        for update in range(CHECKPOINTS * each):
            done = update / (CHECKPOINTS * each)
            is_warming_up = start and not start.statistics and done < _WARM_UP
            rate = settings.learning_rate * (first + done * (last - first))
            try:
                learner.update(stretch.steps, rate, {} if is_warming_up else stretch.signals)
            except FloatingPointError:
                raise InputError(
                    f"{problem.settings.task}: training diverged; is an observation NaN or huge?"
                ) from None
            if (update + 1) % each == 0:
                weights.append(_arrays(learner.network))
        trained = Checkpoints(stretch.architecture, weights, _arrays(learner.parts()["learner"]))
        return trained, figures_of(problem.play([(trained, seed) for seed in stretch.seeds]))


def clone(
    problem: Problem, stretch: Stretch, lessons: Sequence[tuple[Policy, int | None]]
) -> Checkpoints:
    """A network that does what some teachers do, by DAgger (https://arxiv.org/abs/1011.0686).

    The teachers play the first round. The network plays the others, and they say what they would
    have done. A teacher that has a seed is a recorded episode, and can only play that one.
    """
    learner, rng = _learner(problem, stretch), np.random.default_rng(stretch.seed)
    network, inputs, actions = learner.network, list[Arrays](), list[Action]()
    if network.log_spread is not None:
        network.log_spread.data.fill_(_CLONED_LOG_STD)

    def record(observation: Any, action: Action) -> None:
        inputs.append(network.preprocessor.encode(observation))
        actions.append(action)

    seed, live = problem.settings.first_seed + 500_000, [t for t, own in lessons if own is None]
    with isolated(stretch.seed, _CPU, 1):
        problem.play([(_Labelled(t, record), own) for t, own in lessons if own is not None])
        for turn in range(1, _CLONING_ROUNDS + 1):
            student = (network, rng) if turn > 1 else None
            while live and len(actions) < stretch.steps * turn / _CLONING_ROUNDS:
                problem.play([(_Labelled(live[0], record, student), seed := seed + 1)])
            arrays = {name: np.concatenate([each[name] for each in inputs]) for name in inputs[0]}
            learner.imitate(arrays, np.array(actions), _CLONING_UPDATES)
    return Checkpoints(stretch.architecture, [_arrays(network)])


@dataclass(frozen=True)
class _Labelled:
    """It records what a teacher would do in each state. A student acts, if there is one."""

    teacher: Policy
    record: Callable[[Any, Action], None]
    student: tuple[ActorCritic, np.random.Generator] | None = None

    def begin(self, env: View, seed: int) -> Actor:
        advise = self.teacher.begin(env, seed)
        own = _actor(self.student[0], env, self.student[1]) if self.student else None

        def act() -> Action:
            self.record(env.observation, action := advise())
            return own() if own else action

        return act


class _ObjectiveSignal:
    """The objective as a reward for each step. See `Signal`.

    A number that counts at the end is given as its rises. An episode that terminates without
    success costs 1, so that lasting can be learned where that is the task or the way to it. That
    cost fades as wins come before the time limit, or it would teach the agent never to try.
    """

    def __init__(self, batch: AuditedBatch) -> None:
        self._batch, self._objective = batch, batch.objectives[0]
        self._before, self._wins = np.full(batch.size, np.nan), 0

    def begin(self, rows: Bools, info: Infos) -> None:
        self._before[rows] = np.nan

    def __call__(self, transitions: Transitions) -> Floats:
        gains, before = self._batch.gains.copy(), self._before
        if self._objective.is_success:
            self._before = np.fmax(before, gains) if self._objective.mode == "any" else gains
            self._wins += int(np.count_nonzero(gains * ~transitions.truncated))
            is_lost = transitions.terminated & (self._before == 0)
            return np.asarray(gains - is_lost / (1 + self._wins))
        self._before = gains.copy()
        return np.nan_to_num(gains - before) if self._objective.mode == "last" else gains


def _learner(problem: Problem, stretch: Stretch) -> Learner:
    batch, architecture, start = problem.batch, stretch.architecture, stretch.start
    preprocessor, gamma = architecture.preprocessor, problem.settings.gamma
    at_once = min(int(np.clip(stretch.steps / _UPDATES, *_ROLLOUT)), stretch.steps // CHECKPOINTS)
    rollout = max(at_once // batch.size, _SHORTEST_ROLLOUT)
    is_fresh = start is None or bool(start.statistics)
    settings = RunSettings(
        task=problem.settings.task,
        reward="none",
        success="terminated",
        gamma=gamma,
        seed=stretch.seed,
        steps=stretch.steps,
        envs=batch.size,
        rollout=rollout,
        epochs=3 if preprocessor.image else 8,
        minibatches=int(np.clip(batch.size * rollout // _MINIBATCH, 2, 32)),
        learning_rate=_IMAGES_LEARNING_RATE if preprocessor.image else _LEARNING_RATE,
        anneal_steps=0,
        clip=0.2,
        # While only the critic learns, an entropy bonus alone would undo a cloned policy.
        entropy=0.01 if preprocessor.actions.counts and is_fresh else 0.0,
        gae_lambda=0.95,
        explore="rnd" if architecture.explores else "none",
        intrinsic=float(stretch.is_curious),
        half_life=0,
        normalise=True,
        **architecture.layers,
    )
    batch.restart()
    learner = Learner(
        problem.task,
        settings,
        signals={OBJECTIVE: _ObjectiveSignal(batch)},
        signal_gamma=max(gamma, _OBJECTIVE_GAMMA),
        batch=batch,
        preprocessor=preprocessor,
    )
    log_std = learner.network.log_spread
    if log_std is not None:
        log_std.data.fill_(min(math.log(_NOISE / len(log_std)) / 2, 0))
    if start:
        learner.network.load_state_dict(as_tensors(start.weights[-1]))
    if start and start.statistics:
        rest: Any = learner.parts()["learner"]
        rest.load_state_dict(as_tensors(start.statistics))
    return learner


def _actor(network: ActorCritic, env: View, rng: np.random.Generator | None) -> Actor:
    preprocessor, predict = network.preprocessor, network.predictor()

    def act() -> Action:
        samples = network.sample(predict(preprocessor.encode(env.observation)), rng)
        return env.actions.nearest(preprocessor.actions.for_env(samples).ravel())

    return act


def _arrays(module: Any) -> Arrays:
    return as_arrays(snapshot(module.state_dict()))
