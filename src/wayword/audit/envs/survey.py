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
"""It plays at least so many steps and episodes, each for at most so long."""

_PLANS, _PLAN_STEPS = 3, 100
"""So many of those episodes are played again, for so long, to see whether they repeat."""

_SLOW_SECONDS, _SLOW_SHARE = 0.005, 8
"""Where a typical step takes longer than this, it takes only one in so many of those steps."""

_MOST_SECONDS = 20.0
"""A model may take a second for each frame, and the user should soon hear of that."""

_WAITING = 4
"""A step that takes so many times its processor's time waits for something, such as a server."""

_STARTS = 8
"""The seeds on which it looks for a draw that `reset` keeps to itself."""


@dataclass(frozen=True)
class Survey:
    """What random actions showed.

    Attributes:
        observations: Those of each episode.
        observer: It tells states apart, as those observations suggest.
        repeats: Whether the same seed and actions give the same episode again.
        is_stochastic: Whether the first observation and the actions leave anything open.
        is_slow: Whether a typical step takes several milliseconds.
    """

    observations: list[list[Any]]
    observer: Observer
    repeats: bool
    is_stochastic: bool
    is_slow: bool


def survey(env: AuditedEnv, seed: int) -> Survey | None:
    """Play some episodes, and time a step. It gives `None` if the budget allows not one."""
    tried: list[tuple[list[Action], list[Any]]] = []
    times: list[float] = []
    with env.budget.share(0.15):
        for number in count():
            tried.append(([], []))
            _glimpse(
                env, RandomPolicy((0.0, 0.0, 0.8)[number % 3]), seed + number, *tried[-1], times
            )
            is_enough = len(times) >= _STEPS // _share(times) and len(tried) >= _EPISODES
            if is_enough or sum(times) > _MOST_SECONDS:
                break
    if not times:
        return None
    env.budget.call_seconds, share = statistics.median(times), _share(times)
    observations = [seen for _, seen in tried if len(seen) > 1]
    observer, repeats, is_stochastic = Observer(observations), True, False
    longest = sorted(range(len(tried)), key=lambda at: -len(tried[at][0]))[:_PLANS]
    with env.budget.share(0.1):
        for at in longest if sum(times) <= _MOST_SECONDS else ():
            plan, own = tried[at][0][: _PLAN_STEPS // share], seed + at
            first = _trace(env, observer, plan, own)
            repeats &= first == _trace(env, observer, plan, own)
            is_stochastic |= first != _trace(env, observer, plan, own, reseed=True)
            # No reseeding reaches an emulator's generator, or a coin that `reset` has drawn.
            for other in (
                range(own + 1, own + _STARTS) if not (is_stochastic or env.has_cells) else ()
            ):
                env.reset(other)
                if observer(env.observation)[0] == first[0] and not is_stochastic:
                    is_stochastic = first != _trace(env, observer, plan, other)
    return Survey(observations, observer, repeats, is_stochastic or not repeats, share > 1)


def seconds_of(step: Callable[[], object]) -> float:
    """The time that a call takes on a quiet machine: its processor's, unless it mostly waits."""
    clock, processor = time.perf_counter(), time.thread_time()
    step()
    clock, processor = time.perf_counter() - clock, time.thread_time() - processor
    return clock if clock > _WAITING * processor else processor


def _share(times: list[float]) -> int:
    return _SLOW_SHARE if times and statistics.median(times) > _SLOW_SECONDS else 1


def _glimpse(
    env: AuditedEnv,
    policy: RandomPolicy,
    seed: int,
    actions: list[Action],
    seen: list[Any],
    times: list[float],
) -> None:
    env.reset(seed)
    act, longest = policy.begin(env, seed), _LONGEST
    seen.append(env.observation)
    while env.time < longest and not (env.last.terminated or env.last.truncated):
        actions.append(act())
        times.append(seconds_of(partial(env.step, actions[-1])))
        seen.append(env.observation)
        if env.time % 10 == 0:
            longest = _LONGEST // _share(times[-env.time :]) if sum(times) <= _MOST_SECONDS else 0


def _trace(
    env: AuditedEnv, observer: Observer, plan: list[Action], seed: int, reseed: bool = False
) -> list[Any]:
    """What a plan meets. With `reseed`, every generator is changed once the start is drawn."""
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
