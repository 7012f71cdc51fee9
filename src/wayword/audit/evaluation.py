"""Play episodes, and estimate their discounted returns.

An RL algorithm bootstraps at a time limit, so it maximises the return of an episode that goes on.
The returns here therefore include an estimate of the rewards after the time limit.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wayword.audit.envs.batch import AuditedBatch
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.objective import Objective, Step
from wayword.audit.policies import Policy, ValuedPolicy
from wayword.common.arrays import Floats
from wayword.common.errors import InputError
from wayword.envs.actions import Action, Actions
from wayword.envs.foreign import extended_time_limit
from wayword.envs.progress import Progress
from wayword.rewards.reward import Reward

Job = tuple[Policy, int]
"""An episode to play: a policy and the seed of the reset."""

PRECISION = 0.05
"""An episode is played past its time limit until `gamma ** step` has fallen to this."""

_MAX_STEPS_PAST = 5000  # A gamma very near 1 would otherwise make every episode too long to play.

RETURN_ROW, OBJECTIVE_ROW = 0, 2  # Two rows of the array that `metrics_of` returns.

_LONGEST_PERIOD = 64
"""The longest cycle of rewards that is recognised at the end of an episode, in steps."""


@dataclass(frozen=True)
class Episode:
    """One episode, up to its time limit.

    Attributes:
        objective: How well the episode did the task: 0 or 1 for success, or any number.
        discounted_return: The return, bootstrapped past the time limit.
        sums: `[1 + terms]`: the bootstrapped discounted sums of the objective's per-step values,
            and then of each named term of the reward, before weighting.
        shaping: The discounted sum of what was added to the environment's reward, not bootstrapped.
    """

    seed: int
    actions: list[Action]
    rewards: list[float]
    objective: float
    discounted_return: float
    sums: Floats
    shaping: float
    terminated: bool


def metrics_of(episodes: Sequence[Episode]) -> Floats:
    """Return `[3, episodes]`: the discounted returns, the undiscounted ones and the objectives."""
    return np.array([(e.discounted_return, sum(e.rewards), e.objective) for e in episodes]).T


class _Trajectory:
    """The steps of an episode that is being played."""

    def __init__(self, seed: int) -> None:
        self.seed, self.actions, self.steps = seed, list[Action](), list[Step]()
        self.rows: list[tuple[float, ...]] = []

    def add(self, action: Action, step: Step, reward: Reward, env_index: int = 0) -> bool:
        """Record a step with the reward's latest terms, and return whether the episode is over."""
        terms = [each.latest[env_index][name] for each in reward.terms for name in each.weights]
        self.actions.append(action)
        self.steps.append(step)
        self.rows.append((step.reward, step.objective, *terms))
        return step.done

    def episode(
        self, objective: Objective, gamma: float, longer: "_Trajectory | None" = None
    ) -> Episode:
        """Return the finished episode. `longer` is its replay with the time limit lifted."""
        rewards, shaping, objectives, terminated, _ = zip(*self.steps, strict=True)
        rows = self.rows + longer.rows[len(self.rows) :] if longer else self.rows
        sums = bootstrapped(np.array(rows), gamma, (longer or self).steps[-1].terminated)
        return Episode(
            seed=self.seed,
            actions=self.actions,
            rewards=list(rewards),
            objective=objective.of_episode(objectives),
            discounted_return=float(sums[0]),
            sums=sums[1:],
            shaping=discounted(shaping, gamma),
            terminated=terminated[-1],
        )


def play(
    env: AuditedEnv,
    policy: Policy,
    seed: int,
    precision: float = 1.0,
    on_step: Callable[[], object] | None = None,
    uses_value: bool = True,
) -> Episode:
    """Play one episode of a policy. No environment is stepped after its episode has ended.

    Args:
        precision: If a `TimeLimit` truncates the episode, it is played again without the limit
            until `gamma ** step` has fallen to this value. Later rewards are extrapolated. With the
            default of 1, the episode is not played again.
        on_step: A function that is called before each step up to the time limit.
        uses_value: Whether to bootstrap from the policy's value function, if it has one.
    """
    played, longer = _trajectory(env, policy, seed, on_step), None
    if played.steps[-1].terminated:
        return played.episode(env.objective, env.gamma)
    if uses_value and isinstance(policy, ValuedPolicy) and (value := policy.value()) is not None:
        episode = played.episode(env.objective, env.gamma)
        return replace(episode, discounted_return=discounted([*episode.rewards, value], env.gamma))
    length, extra_steps = len(played.steps), steps_past_limit(env, precision)
    if length == env.time_limit and extra_steps:
        try:
            with extended_time_limit(env.inner, extra_steps):
                longer = _trajectory(env, policy, seed, None)
        except InputError:  # Some environments raise an error if stepped past their limit.
            env.can_outlast_limit = False
        # The replay must be longer than the episode, and must begin with the same steps.
        if longer and (len(longer.rows) <= length or longer.rows[: length - 1] != played.rows[:-1]):
            longer, env.can_outlast_limit = None, False
    return played.episode(env.objective, env.gamma, longer)


def steps_past_limit(env: AuditedEnv, precision: float) -> int:
    """Return the steps from the time limit until `gamma ** step` has fallen to `precision`."""
    if not (env.time_limit and env.can_outlast_limit and env.gamma):
        return 0
    steps = math.ceil(math.log(precision) / math.log(env.gamma)) - env.time_limit
    return min(max(steps, 0), _MAX_STEPS_PAST)


def _trajectory(
    env: AuditedEnv, policy: Policy, seed: int, on_step: Callable[[], object] | None
) -> _Trajectory:
    env.reset(seed)
    act, trajectory = policy.begin(env, seed), _Trajectory(seed)
    while True:
        if on_step:
            on_step()
        action = act()
        if trajectory.add(action, env.step(action), env.reward):
            return trajectory


@dataclass
class _RowView:
    """A `View` of one environment of a batch."""

    actions: Actions
    observation: Any
    info: Mapping[str, Any]
    progress: Progress | None = None


def play_batch(batch: AuditedBatch, jobs: Sequence[Job]) -> list[Episode]:
    """Play an episode for each `(policy, seed)`, in groups of the batch's size.

    The time limit cannot be lifted here. A vector environment that the user passed is seeded only
    with the first seed of each group. An environment whose episode has ended is stepped until the
    whole group has finished, but those steps are not charged to the budget.
    """
    episodes = []
    for first in range(0, len(jobs), batch.size):
        group = jobs[first : first + batch.size]
        seeds = np.resize([seed for _, seed in group], batch.size)
        infos, observations = batch.reset(seeds).rows(), batch.rows()
        views = [_RowView(batch.actions, observations[i], infos[i]) for i in range(len(group))]
        actors = {row: policy.begin(views[row], seed) for row, (policy, seed) in enumerate(group)}
        trajectories = [_Trajectory(seed) for _, seed in group]
        actions = [batch.actions.nearest(batch.actions.low)] * batch.size
        while actors:
            for row, act in actors.items():
                actions[row] = act()
            transitions, _ = batch.step(np.array(actions), calls=len(actors))
            infos, observations = transitions.info.rows(), batch.rows()
            for row in list(actors):
                views[row].observation, views[row].info = observations[row], infos[row]
                if trajectories[row].add(actions[row], batch.last(row), batch.reward, row):
                    del actors[row]
            if actors and batch.starting.any():
                batch.begin(batch.starting, seeds)
        episodes += [each.episode(batch.objectives[0], batch.gamma) for each in trajectories]
    return episodes


def bootstrapped(rows: Floats, gamma: float, has_terminated: bool) -> Floats:
    """Return each column's discounted sum in `rows[steps, n]`, extrapolating after a truncation."""
    sums: Floats = gamma ** np.arange(len(rows)) @ rows
    return sums if has_terminated else sums + gamma ** len(rows) * extrapolated(rows, gamma)


def extrapolated(rows: Floats, gamma: float) -> Floats:
    """Extrapolate each column of `rows[steps, n]` for ever, and return the `[n]` discounted sums.

    Only the extrapolated steps are summed. If the first column ends in a cycle, the cycle is
    repeated. Otherwise the mean of the last quarter of the recent steps is repeated. The final step
    is ignored, since it may hold a reward for the ending itself.
    """
    recent = rows[-4 * _LONGEST_PERIOD - 1 : -1]
    if not len(recent):
        return np.zeros(rows.shape[1])
    quarter, rewards = max(len(recent) // 4, 1), recent[:, 0]
    # A period is possible only if the reward that many steps ago equals the last reward.
    earlier, last = rewards[-2 : -quarter - 1 : -1], rewards[-1]
    is_repeat = np.abs(earlier - last) <= 1e-12 + 1e-9 * abs(last)
    for period in (np.flatnonzero(is_repeat) + 1).tolist():
        shifted = rewards[-2 * quarter - period : -period]
        if np.allclose(rewards[-2 * quarter :], shifted, rtol=1e-9, atol=1e-12):
            cycle = np.roll(recent[-period:], -1, axis=0)
            return np.asarray(gamma ** np.arange(period) @ cycle / (1 - gamma**period))
    return np.asarray(recent[-quarter:].mean(axis=0) / (1 - gamma))


def discounted(rewards: Sequence[float], gamma: float) -> float:
    """Return the sum of `gamma ** step * reward`."""
    return float(np.dot(rewards, gamma ** np.arange(len(rewards))))
