"""Compute one environment's reward in the quickest way that the kind of reward allows."""

from collections.abc import Mapping
from typing import Any

from wayword.audit.objective import ONLY_ROW
from wayword.common.arrays import Floats
from wayword.envs.matchers import EnvironmentMatcher
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.reward import Reward
from wayword.rewards.terms import EnvRewardTerms


class StepReward:
    """Computes a `Reward` for a single environment, avoiding NumPy batches where possible.

    Building a batch of one can take longer than a small environment's step.

    Attributes:
        scores: The raw scores of the reward's matcher (the model that compares a step with the
            instruction) at the latest step. It is `None` if the reward is a plain function.
    """

    def __init__(self, reward: Reward) -> None:
        self.reward, self._plain, matcher = reward, reward.plain, reward.matcher
        self.scores: Floats | None = None
        is_raw = not any(channel.transforms for channel in reward.channels)
        self._is_env_reward = is_raw and isinstance(matcher, EnvironmentMatcher)
        is_reweighted = is_raw and isinstance(matcher, EnvRewardTerms) and not matcher.added
        self._env_terms: Any = matcher if is_reweighted else None

    def begin(self, info: Mapping[str, Any]) -> None:
        """Start an episode, and reset any state that the reward carries between episodes."""
        self.reward.begin(ONLY_ROW, Infos([info], 1))
        self.reward.reset_transforms()

    def __call__(
        self, before: Any, action: Any, step: tuple[Any, ...], frame: Any
    ) -> tuple[float, float]:
        """Return the whole reward, and the part of it that does not come from the environment."""
        after, env_reward, _, _, info = step
        env_reward = float(env_reward)
        if self._is_env_reward:
            return env_reward, 0.0
        if self._env_terms:
            return self._env_terms.reweighted(0, env_reward, info), 0.0
        if self._plain:
            shaping = self._plain.score_one(before, action, after, info)
        else:
            transition = Transitions.single(before, action, step, frame)
            self.scores = self.reward.matcher(transition)
            shaping = float(self.reward.transformed(self.scores, transition.terminated).sum())
        return shaping if self.reward.replaces else env_reward + shaping, shaping
