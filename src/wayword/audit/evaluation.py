"""Play policies, and value each episode as a learner would: past its time limit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wayword.audit.envs.batch import AuditedBatch
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.objective import Objective, Step
from wayword.audit.policies import Policy
from wayword.common.arrays import Floats
from wayword.common.errors import InputError
from wayword.envs.actions import Action, Actions
from wayword.envs.foreign import lifted_limit
from wayword.envs.progress import Progress

PRECISION = 0.05
"""The discount down to which an episode is played past its time limit. The rest is extrapolated."""

_LONGEST_PERIOD = 64
_MOST_STEPS_PAST = 5000


@dataclass(frozen=True)
class Episode:
    """One episode, up to its time limit.

    Attributes:
        seed: The seed of its reset.
        actions: The actions that the environment was given.
        rewards: The reward for each of them.
        objective: What it was really worth.
        value: Its discounted return, with what would follow the time limit.
        sums: The same sum of the objective's value at each step, and then of each unweighted term.
        shaping: The discounted sum, within the limit, of the reward that is not the environment's.
        terminated: Whether it ended for good.
    """

    seed: int
    actions: list[Action]
    rewards: list[float]
    objective: float
    value: float
    sums: Floats
    shaping: float
    terminated: bool


class _Trajectory:
    """The steps of an episode that is being played."""

    def __init__(self, seed: int) -> None:
        self.seed, self.actions, self.steps = seed, list[Action](), list[Step]()
        self.rows: list[tuple[float, ...]] = []

    def add(self, action: Action, step: Step, terms: Sequence[float]) -> bool:
        """Take one more step, and return whether the episode is over."""
        self.actions.append(action)
        self.steps.append(step)
        self.rows.append((step.reward, step.gain, *terms))
        return step.terminated or step.truncated

    def episode(self, objective: Objective, gamma: float, longer: "_Trajectory | None") -> Episode:
        """The whole episode. `longer` is the same one, played with its time limit lifted."""
        rewards, shaping, gains, terminated, _ = zip(*self.steps, strict=True)
        rows = self.rows + longer.rows[len(self.rows) :] if longer else self.rows
        sums = bootstrapped(np.array(rows), gamma, (longer or self).steps[-1].terminated)
        return Episode(
            seed=self.seed,
            actions=self.actions,
            rewards=list(rewards),
            objective=objective.of_episode(gains),
            value=float(sums[0]),
            sums=sums[1:],
            shaping=discounted(shaping, gamma),
            terminated=terminated[-1],
        )


def play(
    env: AuditedEnv,
    policy: Policy,
    seed: int,
    precision: float = 1.0,
    watch: Callable[[], object] | None = None,
) -> Episode:
    """One episode of a policy.

    A learner bootstraps at a time limit. So an episode that a `TimeLimit` cut off is played again
    with that limit lifted, until the discount has fallen to `precision`. Nothing is ever stepped
    after it has ended. A policy with a method `value()`, as a table's has, is asked for the return
    to come instead. `watch` is called in each state up to the limit.
    """
    played, longer = _played(env, policy, seed, watch), None
    rest = policy.value() if hasattr(policy, "value") and not played.steps[-1].terminated else None
    if rest is not None:
        episode = played.episode(env.objective, env.gamma, None)
        return replace(episode, value=discounted([*episode.rewards, rest], env.gamma))
    length, more = len(played.steps), steps_past_limit(env, precision)
    if length == env.time_limit and more and not played.steps[-1].terminated:
        try:
            with lifted_limit(env.inner, more):
                longer = _played(env, policy, seed, None)
        except InputError:  # No environment has to last longer than its limit.
            env.can_outlast_limit = False
        if longer and (len(longer.rows) <= length or longer.rows[: length - 1] != played.rows[:-1]):
            longer, env.can_outlast_limit = None, False
    return played.episode(env.objective, env.gamma, longer)


def steps_past_limit(env: AuditedEnv, precision: float) -> int:
    """The steps from the time limit until the discount has fallen to `precision`."""
    if not (env.time_limit and env.can_outlast_limit and env.gamma):
        return 0
    steps = math.ceil(math.log(precision) / math.log(env.gamma)) - env.time_limit
    return min(max(steps, 0), _MOST_STEPS_PAST)


def _played(
    env: AuditedEnv, policy: Policy, seed: int, watch: Callable[[], object] | None
) -> _Trajectory:
    env.reset(seed)
    act, trajectory = policy.begin(env, seed), _Trajectory(seed)
    while True:
        if watch:
            watch()
        if trajectory.add(action := act(), env.step(action), env.latest_terms()):
            return trajectory


@dataclass
class _Row:
    """A `View` of one environment of a batch."""

    actions: Actions
    observation: Any
    info: Mapping[str, Any]
    progress: Progress | None = None


def play_batch(batch: AuditedBatch, jobs: Sequence[tuple[Policy, int]]) -> list[Episode]:
    """An episode for each policy and seed, in waves of one episode for each environment.

    A time limit cannot be lifted here. A user's batch takes only the first seed of each wave.
    Environments that only wait for the others are not charged to the budget.
    """
    episodes = []
    for first in range(0, len(jobs), batch.size):
        wave = jobs[first : first + batch.size]
        seeds = np.resize([seed for _, seed in wave], batch.size)
        batch.restart()
        infos, rows = batch.begin(np.ones(batch.size, dtype=bool), seeds).rows(), batch.rows()
        views = [_Row(batch.actions, rows[row], infos[row]) for row in range(len(wave))]
        actors = {row: policy.begin(views[row], seed) for row, (policy, seed) in enumerate(wave)}
        trajectories = [_Trajectory(seed) for _, seed in wave]
        actions = [batch.actions.nearest(batch.actions.low)] * batch.size
        while actors:
            for row, act in actors.items():
                actions[row] = act()
            done, _ = batch.step(np.array(actions))
            batch.budget.calls -= batch.size - len(actors)
            infos, rows = done.info.rows(), batch.rows()
            for row in list(actors):
                view = views[row]
                view.observation, view.info = rows[row], infos[row]
                if trajectories[row].add(actions[row], batch.last(row), batch.latest_terms(row)):
                    del actors[row]
            if actors and batch.starting.any():
                batch.begin(batch.starting, seeds)
        episodes += [each.episode(batch.objectives[0], batch.gamma, None) for each in trajectories]
    return episodes


def bootstrapped(rows: Floats, gamma: float, has_terminated: bool) -> Floats:
    """The discounted sum of each column of `rows[steps, n]`, with what follows an open end."""
    sums: Floats = gamma ** np.arange(len(rows)) @ rows
    return sums if has_terminated else sums + gamma ** len(rows) * continued(rows, gamma)


def continued(rows: Floats, gamma: float) -> Floats:
    """`[n]`: the discounted sums to come, if the last stretch of `rows[steps, n]` goes on for ever.

    The stretch goes round again if its first column is periodic, and otherwise its mean goes on.
    The final step is left out, since it may hold a reward for the ending itself.
    """
    recent = rows[-4 * _LONGEST_PERIOD - 1 : -1]
    if not len(recent):
        return np.zeros(rows.shape[1])
    stretch, first = max(len(recent) // 4, 1), recent[:, 0]
    alike = np.abs(first[-2 : -stretch - 1 : -1] - first[-1]) <= 1e-12 + 1e-9 * abs(first[-1])
    for period in (np.flatnonzero(alike) + 1).tolist():
        if np.allclose(first[-2 * stretch :], first[-2 * stretch - period : -period], 1e-9, 1e-12):
            lap = np.roll(recent[-period:], -1, axis=0)
            return np.asarray(gamma ** np.arange(period) @ lap / (1 - gamma**period))
    return np.asarray(recent[-stretch:].mean(axis=0) / (1 - gamma))


def discounted(rewards: Sequence[float], gamma: float) -> float:
    """The sum of each reward times `gamma` to the power of its step."""
    return float(np.dot(rewards, gamma ** np.arange(len(rewards))))
