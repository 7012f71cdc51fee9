"""Probe an environment with random actions. The audit chooses its search method from the result."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from wayword.audit.envs.observations import Observer
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.policies import RandomPolicy
from wayword.envs.actions import Action

_MIN_STEPS, _MIN_EPISODES, _MAX_EPISODE_STEPS = 2000, 5, 400

_PLANS, _PLAN_STEPS = 3, 100
"""To test reproducibility, the first `_PLAN_STEPS` steps of `_PLANS` episodes are replayed."""

_SLOW_SECONDS = 0.005  # An environment is slow if its median step takes longer.
_SLOW_REDUCTION = 8  # In a slow environment, the step counts above are divided by this.

_MAX_SECONDS = 20.0
"""The survey stops once its steps have taken this many seconds in total. The limit is needed since
a reward model may take a second to score one frame."""

_WAITING_RATIO = 4
"""If a step's wall-clock time is over this many times its CPU time, the step is assumed to be
waiting for something, such as a server."""

_STARTS = 8
"""This many seeds are compared, to detect randomness that `reset` draws but that the first
observation does not reveal."""

_REPEAT_PROBABILITIES = 0.0, 0.0, 0.8
"""The probability of repeating the last action, for successive episodes. Every third episode
repeats its actions often, so that it travels further from the start."""


@dataclass(frozen=True)
class Survey:
    """What random actions showed.

    Attributes:
        observations: The observations of each episode.
        observer: A function from an observation to its state, fitted to `observations`.
        is_reproducible: Whether the same seed and actions give the same episode again.
        is_stochastic: Whether episodes with the same first observation and actions can differ.
        is_slow: Whether a typical step takes several milliseconds.
    """

    observations: list[list[Any]]
    observer: Observer
    is_reproducible: bool
    is_stochastic: bool
    is_slow: bool


def survey(env: AuditedEnv, seed: int) -> Survey | None:
    """Play random episodes and time their steps. Return `None` if the budget allows no step."""
    episodes: list[tuple[list[Action], list[Any]]] = []
    times: list[float] = []
    with env.budget.share(0.15):
        for number in count():
            episodes.append(([], []))
            policy = RandomPolicy(_REPEAT_PROBABILITIES[number % len(_REPEAT_PROBABILITIES)])
            _play_randomly(env, policy, seed + number, *episodes[-1], times)
            has_steps = len(times) >= _MIN_STEPS // _reduction(times)
            if (has_steps and len(episodes) >= _MIN_EPISODES) or sum(times) > _MAX_SECONDS:
                break
    if not times:
        return None
    env.budget.call_seconds, reduction = statistics.median(times), _reduction(times)
    observations = [episode for _, episode in episodes if len(episode) > 1]
    observer, is_reproducible, is_stochastic = Observer(observations), True, False
    longest_episodes = sorted(range(len(episodes)), key=lambda i: -len(episodes[i][0]))[:_PLANS]
    with env.budget.share(0.1):
        for i in longest_episodes if sum(times) <= _MAX_SECONDS else ():
            plan, plan_seed = episodes[i][0][: _PLAN_STEPS // reduction], seed + i
            first_trace = _trace(env, observer, plan, plan_seed)
            is_reproducible &= first_trace == _trace(env, observer, plan, plan_seed)
            is_stochastic |= first_trace != _trace(env, observer, plan, plan_seed, reseed=True)
            # An environment that defines its own Go-Explore cells is known to be deterministic.
            if is_stochastic or env.has_cells:
                continue
            # Reseeding does not reach an emulator's generator, or a draw that `reset` has made.
            # So also replay the plan under other seeds that give the same first observation.
            for other_seed in range(plan_seed + 1, plan_seed + _STARTS):
                env.reset(other_seed)
                if observer(env.observation)[0] == first_trace[0] and not is_stochastic:
                    is_stochastic = first_trace != _trace(env, observer, plan, other_seed)
    return Survey(
        observations, observer, is_reproducible, is_stochastic or not is_reproducible, reduction > 1
    )


def seconds_of(step: Callable[[], object]) -> float:
    """Return a call's CPU time, which ignores machine load, or its wall time if it mostly waits."""
    clock, processor = time.perf_counter(), time.thread_time()
    step()
    clock, processor = time.perf_counter() - clock, time.thread_time() - processor
    return clock if clock > _WAITING_RATIO * processor else processor


def _reduction(times: list[float]) -> int:
    return _SLOW_REDUCTION if times and statistics.median(times) > _SLOW_SECONDS else 1


def _play_randomly(
    env: AuditedEnv,
    policy: RandomPolicy,
    seed: int,
    actions: list[Action],
    observations: list[Any],
    times: list[float],
) -> None:
    """Play a random episode, appending to `actions`, `observations` and `times`.

    The lists are filled in place so that they keep their data if the budget runs out mid-episode.
    """
    env.reset(seed)
    act, step_limit = policy.begin(env, seed), _MAX_EPISODE_STEPS
    observations.append(env.observation)
    while env.time < step_limit and not env.last.done:
        actions.append(act())
        times.append(seconds_of(partial(env.step, actions[-1])))
        observations.append(env.observation)
        if env.time % 10 == 0:
            is_in_time = sum(times) <= _MAX_SECONDS
            step_limit = _MAX_EPISODE_STEPS // _reduction(times[-env.time :]) if is_in_time else 0


def _trace(
    env: AuditedEnv, observer: Observer, plan: list[Action], seed: int, reseed: bool = False
) -> list[Any]:
    """Play the actions in `plan`, and return the states and rewards.

    With `reseed`, every random generator gets a different seed just after the reset.
    """
    env.reset(seed)
    if reseed:
        env.reseed(seed + 2**31)
    trace: list[Any] = [observer(env.observation)[0]]
    for action in plan:
        if env.actions.is_text and action not in env.actions.choices(env.info):
            break
        step = env.step(action)
        trace.append((observer(env.observation)[0], step.reward, step.terminated))
        if step.done:
            break
    return trace
