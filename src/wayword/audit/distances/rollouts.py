"""Play episodes in one environment, and record what two rewards give for the same steps.

A *start* is an episode's initial state. Several policies are run from each start.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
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
from wayword.envs.demos import Demo
from wayword.envs.foreign import extended_time_limit
from wayword.envs.transitions import copy_data
from wayword.rewards.reward import Reward

_POLICIES_PER_START = 6  # Only episodes from the same start can be ranked against each other.
_ENOUGH_EPISODES, _ENOUGH_STEPS = 60, 100_000  # Collection stops once both are reached.
_NEGLIGIBLE_DISCOUNT = 1e-6  # An episode is run until `gamma ** t` has fallen to this.
_MIN_HORIZON = 1000
"""Even a small `gamma` gets this horizon, since the tabular estimate needs distant states too."""


def horizon(gamma: float) -> int:
    """Return the number of steps after which an endless episode's return no longer changes."""
    return max(math.ceil(math.log(_NEGLIGIBLE_DISCOUNT) / (gamma - 1)), _MIN_HORIZON)


class RewardAsObjective(Objective):
    """The second reward, wrapped as the audit's `Objective` (normally the true measure of a task).

    The audit then records both rewards at each step, and defines the states of its tabular model so
    that both rewards are Markov.
    """

    def __init__(self, reward: Reward) -> None:
        super().__init__("reward", "sum", is_success=False)
        self._step_reward = StepReward(reward)
        # The audit searches this attribute for internal state that the reward depends on.
        self.function: Any = reward

    @property
    def needs_frames(self) -> bool:
        return self._step_reward.reward.matcher.needs_frames

    def begin(self, info: Mapping[str, Any]) -> None:
        self._step_reward.begin(info)

    def __call__(self, before: Any, action: Any, step: tuple[Any, ...], frame: Any) -> float:
        return self._step_reward(before, action, step, frame)[0]


@dataclass
class Rollout:
    """One policy's episode, and the returns of that episode and of its repeats.

    Attributes:
        episode: The seed and actions that replay the episode, up to its time limit.
        start: A key for the episode's first observation.
        returns: The two rewards' returns as `[2]`, for the episode and then for each repeat.
    """

    policy: Policy
    episode: Demo
    start: Hashable
    returns: list[Floats]


class RolloutCollector:
    """Run policies, several from each initial state, and keep their returns under both rewards.

    Args:
        env: The environment, with the second reward as its objective.
        observer: Turns an observation into a key, which identifies the initial state.
        coverage: Collects the transitions for the EPIC distance, or `None` to skip that.
    """

    def __init__(self, env: AuditedEnv, observer: Observer, coverage: Coverage | None) -> None:
        self._env, self._observer, self._coverage = env, observer, coverage
        self.rollouts: list[Rollout] = []

    def collect(
        self, policies: Iterable[Policy], first_seed: int, on_state: Callable[[], object] | None
    ) -> None:
        """Play an episode of each policy, and call `on_state` in each non-terminal state."""
        budget, began = self._env.budget, self._env.budget.calls
        for index, policy in enumerate(policies):
            if index >= _ENOUGH_EPISODES and budget.calls > began + _ENOUGH_STEPS:
                return
            seed = first_seed + index // _POLICIES_PER_START
            self.rollouts.append(self._play(policy, seed, on_state=on_state))

    def repeat(self) -> None:
        """Play each policy once more from its start, with new random draws after the reset."""
        for rollout in self.rollouts:
            seed = rollout.episode.seed
            reseed = int(np.random.SeedSequence([seed, len(rollout.returns)]).generate_state(1)[0])
            rollout.returns += self._play(rollout.policy, seed, reseed=reseed).returns

    @property
    def repeats_differ(self) -> bool:
        """Whether any policy's returns differ between its first episode and its latest repeat."""
        return any(not np.array_equal(each.returns[0], each.returns[-1]) for each in self.rollouts)

    def returns_by_start(self) -> list[Floats]:
        """Return `[repeats, policies, 2]` for each start, leaving out an unfinished repeat."""
        return [
            np.array(list(zip(*(rollout.returns for rollout in group), strict=False)))
            for _, group in groupby(self.rollouts, lambda rollout: rollout.episode.seed)
        ]

    def _play(
        self,
        policy: Policy,
        seed: int,
        reseed: int | None = None,
        on_state: Callable[[], object] | None = None,
    ) -> Rollout:
        """Play one episode with any time limit lifted, so that its returns are complete."""
        env, actions, rewards = self._env, [], []
        with extended_time_limit(env.inner, steps_past_limit(env, _NEGLIGIBLE_DISCOUNT)):
            env.reset(seed)
            if reseed is not None:
                env.reseed(reseed)
            act, start = policy.begin(env, seed), self._observer(env.observation)[0]
            while not env.last.terminated:
                if on_state:
                    on_state()
                if env.last.truncated:
                    break
                before = copy_data(env.observation) if self._coverage else None
                actions.append(act())
                step = env.step(actions[-1])
                rewards.append((step.reward, step.objective))
                if self._coverage:
                    self._coverage.add(before, actions[-1], env.observation, rewards[-1])
        returns = bootstrapped(np.array(rewards), env.gamma, env.last.terminated)
        return Rollout(policy, Demo("", seed, actions[: env.time_limit]), start, [returns])
