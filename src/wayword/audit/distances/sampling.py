"""Two rewards, on the same steps of one environment."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np

from wayword.audit.distances.coverage import Coverage
from wayword.audit.envs.observations import Observer
from wayword.audit.envs.single import AuditedEnv
from wayword.audit.envs.step_reward import StepReward
from wayword.audit.evaluation import bootstrapped, steps_past_limit
from wayword.audit.objective import Objective
from wayword.audit.policies import Policy
from wayword.common.arrays import Floats
from wayword.envs.demos import Script
from wayword.envs.foreign import lifted_limit
from wayword.envs.transitions import kept
from wayword.rewards.reward import Reward

_FROM_EACH_START = 6
_LEAST_EPISODES, _MOST_EPISODES, _ENOUGH_STEPS = 60, 1200, 100_000

_PRECISION = 1e-6
"""An episode is played until the discount has fallen to this."""

_LEAST_HORIZON = 1000
"""A table counts a far state as much as a near one, so a steep discount must not hide it."""


def horizon(gamma: float) -> int:
    """The steps after which nothing changes a return, so that an endless episode can be left."""
    return max(math.ceil(math.log(_PRECISION) / (gamma - 1)), _LEAST_HORIZON)


class SecondReward(Objective):
    """It stands where the objective would, so that a table's states are Markov for it too."""

    def __init__(self, reward: Reward) -> None:
        super().__init__("reward", "sum", is_success=False)
        self.step_reward = StepReward(reward)
        self.function: Any = reward  # Where its variables are looked for.

    @property
    def needs_frames(self) -> bool:
        """See `Objective`."""
        return self.step_reward.reward.matcher.needs_frames

    def begin(self, info: Mapping[str, Any]) -> None:
        """See `Objective`."""
        self.step_reward.begin(info)

    def __call__(self, before: Any, action: Any, step: tuple[Any, ...], frame: Any) -> float:
        """See `Objective`."""
        return self.step_reward(before, action, step, frame)[0]


@dataclass
class Played:
    """A policy's episode, which its seed and actions replay.

    Attributes:
        start: What marks its first observation.
        returns: Those of the two rewards, first in that episode and then in each repeat of it.
    """

    policy: Policy
    episode: Script
    start: Hashable
    returns: list[Floats]


class Player:
    """Play policies, several from each start, and keep what both rewards give them.

    Args:
        env: Its objective is the second reward.
        observer: Tells the starts apart.
        coverage: Is given every step, if EPIC will need them.
        visit: Is called in every state of an episode but a terminal one.

    Attributes:
        played: In the order of their seeds.
    """

    def __init__(
        self,
        env: AuditedEnv,
        observer: Observer,
        coverage: Coverage | None,
        visit: Callable[[], object] | None,
    ) -> None:
        self._env, self._observer, self._coverage, self._visit = env, observer, coverage, visit
        self.played: list[Played] = []

    def play(self, policies: Iterator[Policy], first_seed: int) -> None:
        """Play an episode of each policy, until there are enough or the budget's share is spent."""
        budget, began = self._env.budget, self._env.budget.calls
        for number, policy in enumerate(islice(policies, _MOST_EPISODES)):
            if number >= _LEAST_EPISODES and budget.calls > began + _ENOUGH_STEPS:
                return
            noting = _Noting(policy, None, self._observer, self._coverage, self._visit)
            seed = first_seed + number // _FROM_EACH_START
            sums, episode = noting.play(self._env, seed)
            self.played.append(Played(policy, episode, noting.start, [sums]))

    def repeat(self) -> None:
        """Play each policy once more from its start, with other random draws after that."""
        for one in self.played:
            seed = one.episode.seed
            later = int(np.random.SeedSequence([seed, len(one.returns)]).generate_state(1)[0])
            noting = _Noting(one.policy, later, self._observer, self._coverage, None)
            one.returns.append(noting.play(self._env, seed)[0])

    @property
    def has_varied(self) -> bool:
        """Whether any repeat has had other returns."""
        return any(not np.array_equal(one.returns[0], one.returns[-1]) for one in self.played)

    def groups(self) -> list[Floats]:
        """For each start, the returns as `[repeats, policies, 2]`."""
        by_seed = [list(group) for _, group in groupby(self.played, lambda one: one.episode.seed)]
        return [np.array(list(zip(*(x.returns for x in group), strict=False))) for group in by_seed]


@dataclass
class _Noting:
    """Play a policy, and show each step to those who want it. `later_seed` follows the reset."""

    policy: Policy
    later_seed: int | None
    observer: Observer
    coverage: Coverage | None
    visit: Callable[[], object] | None

    def play(self, env: AuditedEnv, seed: int) -> tuple[Floats, Script]:
        """Both returns, with any time limit lifted, and the episode up to that limit."""
        actions, rows = [], []
        with lifted_limit(env.inner, steps_past_limit(env, _PRECISION)):
            env.reset(seed)
            if self.later_seed is not None:
                env.reseed(self.later_seed)
            act, self.start = self.policy.begin(env, seed), self.observer(env.observation)[0]
            while not env.last.terminated:
                if self.visit:
                    self.visit()
                if env.last.truncated:
                    break
                before = kept(env.observation) if self.coverage else None
                actions.append(act())
                step = env.step(actions[-1])
                rows.append(rewards := (step.reward, step.gain))
                if self.coverage:
                    self.coverage.add(before, actions[-1], env.observation, rewards)
        returns = bootstrapped(np.array(rows), env.gamma, env.last.terminated)
        return returns, Script("", seed, actions[: env.time_limit])
