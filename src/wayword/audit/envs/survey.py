"""A first look at an environment under random actions, by which the optimiser is chosen."""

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

_STEPS, _EPISODES, _LONGEST = 2000, 5, 400
"""The survey plays at least this many steps and episodes, and at most this many steps of each."""

_PLANS, _PLAN_STEPS = 3, 100
"""This many of the episodes are played again, for this many steps, to see whether they repeat."""

_SLOW_SECONDS, _SLOW_REDUCTION = 0.005, 8
"""If a typical step takes longer than this, the numbers of steps are divided by this factor."""

_MOST_SECONDS = 20.0
"""The survey's steps end after this long, since a reward model may take a second for a frame."""

_WAITING = 4
"""A step that takes this many times its processor time is waiting, as for a server."""

_STARTS = 8
"""The number of seeds that are compared, to find a random draw that `reset` does not show."""

_HOLDING = 0.0, 0.0, 0.8
"""Every third episode tends to repeat its actions, which takes it further from the start."""


@dataclass(frozen=True)
class Survey:
    """What random actions showed.

    Attributes:
        observations: The observations of each episode.
        observer: A function from an observation to its state, fitted to `observations`.
        repeats: Whether the same seed and actions give the same episode again.
        is_stochastic: Whether episodes with the same first observation and actions can differ.
        is_slow: Whether a typical step takes several milliseconds.
    """

    observations: list[list[Any]]
    observer: Observer
    repeats: bool
    is_stochastic: bool
    is_slow: bool


def survey(env: AuditedEnv, seed: int) -> Survey | None:
    """Play random episodes and time their steps. Return `None` if the budget allows no step."""
    tried: list[tuple[list[Action], list[Any]]] = []
    times: list[float] = []
    with env.budget.share(0.15):
        for number in count():
            tried.append(([], []))
            policy = RandomPolicy(_HOLDING[number % len(_HOLDING)])
            _play_randomly(env, policy, seed + number, *tried[-1], times)
            is_enough = len(times) >= _STEPS // _reduction(times) and len(tried) >= _EPISODES
            if is_enough or sum(times) > _MOST_SECONDS:
                break
    if not times:
        return None
    env.budget.call_seconds, reduction = statistics.median(times), _reduction(times)
    observations = [episode for _, episode in tried if len(episode) > 1]
    observer, repeats, is_stochastic = Observer(observations), True, False
    longest = sorted(range(len(tried)), key=lambda at: -len(tried[at][0]))[:_PLANS]
    with env.budget.share(0.1):
        for at in longest if sum(times) <= _MOST_SECONDS else ():
            plan, plan_seed = tried[at][0][: _PLAN_STEPS // reduction], seed + at
            first = _trace(env, observer, plan, plan_seed)
            repeats &= first == _trace(env, observer, plan, plan_seed)
            is_stochastic |= first != _trace(env, observer, plan, plan_seed, reseed=True)
            if is_stochastic or env.has_cells:
                continue
            # Reseeding does not reach an emulator's generator, or a draw that `reset` has made.
            for other in range(plan_seed + 1, plan_seed + _STARTS):
                env.reset(other)
                if observer(env.observation)[0] == first[0] and not is_stochastic:
                    is_stochastic = first != _trace(env, observer, plan, other)
    return Survey(observations, observer, repeats, is_stochastic or not repeats, reduction > 1)


def seconds_of(step: Callable[[], object]) -> float:
    """Return a call's time on a quiet machine: its processor time, unless it mostly waits."""
    clock, processor = time.perf_counter(), time.thread_time()
    step()
    clock, processor = time.perf_counter() - clock, time.thread_time() - processor
    return clock if clock > _WAITING * processor else processor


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
    """Play an episode, and append to the three lists, which outlive a budget that runs out."""
    env.reset(seed)
    act, longest = policy.begin(env, seed), _LONGEST
    observations.append(env.observation)
    while env.time < longest and not (env.last.terminated or env.last.truncated):
        actions.append(act())
        times.append(seconds_of(partial(env.step, actions[-1])))
        observations.append(env.observation)
        if env.time % 10 == 0:
            longest = (
                _LONGEST // _reduction(times[-env.time :]) if sum(times) <= _MOST_SECONDS else 0
            )


def _trace(
    env: AuditedEnv, observer: Observer, plan: list[Action], seed: int, reseed: bool = False
) -> list[Any]:
    """Return a plan's states and rewards. `reseed` changes every generator after the reset."""
    env.reset(seed)
    if reseed:
        env.reseed(seed + 2**31)
    trace: list[Any] = [observer(env.observation)[0]]
    for action in plan:
        if env.actions.is_text and action not in env.actions.choices(env.info):
            break
        step = env.step(action)
        trace.append((observer(env.observation)[0], step.reward, step.terminated))
        if step.terminated or step.truncated:
            break
    return trace
