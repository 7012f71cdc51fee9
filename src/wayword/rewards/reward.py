"""A reward: one matcher, and the transforms that its scores pass through.

A *matcher* scores each transition against each of the `S` steps of an instruction, in `B`
environments. A step can have several *constraints*, such as an action to take and a state to reach,
and each gets its own score. *Transforms*, such as a threshold, then turn the scores into reward.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from wayword.common.arrays import Arrays, Bools, Floats
from wayword.envs.matchers import ACTION, STATE, EnvironmentMatcher, InfoMatcher, Matcher
from wayword.envs.transitions import Infos, Transitions
from wayword.rewards.functions import FunctionMatcher
from wayword.rewards.repairs.potential import PotentialShaping
from wayword.rewards.state import Stateful
from wayword.rewards.terms import EnvRewardTerms, Terms
from wayword.rewards.transforms import StatelessTransform, Transform

Match = Callable[[Floats], Floats]
"""A function that reduces scores `[B, S, constraints]` to one score for each step, `[B, S]`."""


def full_match(scores: Floats) -> Floats:
    """Score each step by the minimum of its constraints' scores."""
    return scores[..., 0] if scores.shape[2] == 1 else scores.min(axis=2)


def partial_match(scores: Floats) -> Floats:
    """Score each step by the mean of its constraints' scores."""
    share: Floats = scores.sum(axis=2) / scores.shape[2]
    return share


def action_match(scores: Floats) -> Floats:
    """Score each step by its action constraint alone."""
    return scores[..., ACTION]


def state_match(scores: Floats) -> Floats:
    """Score each step by its state constraint alone."""
    return scores[..., STATE]


@dataclass(frozen=True)
class Channel:
    """One component of a reward.

    `match` gives each step of the instruction one score, and `transforms` turn those into reward.
    """

    transforms: Sequence[Transform]
    match: Match = full_match


class Reward:
    """A shaping reward for a batch of `B` environments, with the state of their episodes.

    Args:
        channels: The reward's components, which are weighted equally. Only the reward `vector` has
            more than one.
        replaces: Whether the environment's own reward is left out.
    """

    def __init__(
        self, matcher: Matcher, channels: Sequence[Channel], replaces: bool = False
    ) -> None:
        self.matcher, self.channels, self.replaces = matcher, channels, replaces
        self._stateful = [stage for stage in self._transforms if isinstance(stage, Stateful)]
        self._first_states = [deepcopy(stage.save_state()) for stage in self._stateful]

    @property
    def heads(self) -> int:
        """The number of value heads that the critic needs.

        With several channels, each has a head, and so does the environment's reward. Otherwise
        there is a single head.
        """
        return 1 if len(self.channels) <= 1 else 1 + len(self.channels)

    @property
    def plain(self) -> FunctionMatcher | None:
        """The user's function if it can be called directly, or else `None`.

        It must return a scalar, be unbatched, have no transforms and need no frames.
        """
        matcher = self.matcher
        if isinstance(matcher, FunctionMatcher) and matcher.is_plain:
            return None if self.channels[0].transforms else matcher
        return None

    @property
    def is_batched(self) -> bool:
        """Whether the reward is a user's function that takes a batch of transitions in one call."""
        return bool(self._function and self._function.is_batched)

    @property
    def has_state(self) -> bool:
        """Whether the reward may depend on the episode's history, not only on the transition."""
        has_stateful_transform = any(
            not isinstance(stage, StatelessTransform | PotentialShaping)
            for stage in self._transforms
        )
        return has_stateful_transform or bool(self._function and self._function.has_state)

    @property
    def follows_steps(self) -> bool:
        """Whether the reward has one value for each step of an instruction, and is not a scalar."""
        matcher = self.matcher
        if isinstance(matcher, FunctionMatcher):
            return matcher.has_steps
        return not isinstance(matcher, EnvironmentMatcher | EnvRewardTerms)

    @property
    def reads_observations(self) -> bool:
        """Whether the reward may read observations, besides `info`, frames and rewards."""
        reads_info = isinstance(self.matcher, InfoMatcher | EnvironmentMatcher | EnvRewardTerms)
        return bool(self._function) or not (reads_info or self.matcher.needs_frames)

    @property
    def is_potential(self) -> bool:
        """Whether every channel is potential-based."""
        return bool(self.channels) and all(
            PotentialShaping in map(type, channel.transforms) for channel in self.channels
        )

    @property
    def terms(self) -> list[Terms]:
        """The reward's named terms.

        The list is empty before the first step, and when a transform makes the reward differ from
        the sum of its terms.
        """
        env_terms = self.matcher if isinstance(self.matcher, EnvRewardTerms) else None
        parts = [part.terms for part in (env_terms, self._function) if part and part.terms.is_named]
        return [] if parts and self.channels[0].transforms else parts

    @property
    def _transforms(self) -> list[Transform]:
        return [stage for channel in self.channels for stage in channel.transforms]

    @property
    def _function(self) -> FunctionMatcher | None:
        matcher = self.matcher.added if isinstance(self.matcher, EnvRewardTerms) else self.matcher
        return matcher if isinstance(matcher, FunctionMatcher) else None

    @property
    def stateful_matcher(self) -> FunctionMatcher | None:
        """The matcher of a user's `Stateful` reward, or `None` for any other reward."""
        return self._function if self._function and self._function.implements_stateful else None

    def begin(self, rows: Bools, info: Infos) -> None:
        """Start new episodes in the masked rows, given the `info` of their reset."""
        steps = self.matcher.begin(rows, info)
        for transform in self._transforms:
            transform.begin(rows, steps)

    def __call__(self, transitions: Transitions) -> Floats:
        """Return the shaping reward for each step of the instruction, `[B, S, channels]`."""
        return self.transformed(self.matcher(transitions), transitions.terminated)

    def transformed(self, scores: Floats, terminated: Bools) -> Floats:
        """Turn the matcher's scores `[B, S, constraints]` into rewards `[B, S, channels]`."""
        shaping = np.empty((*scores.shape[:2], len(self.channels)))
        for number, channel in enumerate(self.channels):
            reward = channel.match(scores)
            for transform in channel.transforms:
                reward = transform(reward, terminated)
            shaping[..., number] = reward
        return shaping / len(self.channels) if len(self.channels) > 1 else shaping

    def by_head(self, env_reward: Floats, shaping: Floats) -> Floats:
        """Return each value head's reward, `[..., heads]`. `shaping` is `[..., S, channels]`."""
        env_reward = np.zeros_like(env_reward) if self.replaces else env_reward
        if self.heads == 1:
            return np.asarray(env_reward + shaping.sum(axis=(-2, -1)))[..., None]
        return np.concatenate([env_reward[..., None], shaping.sum(axis=-2)], axis=-1)

    def latest_terms(self, row: int) -> dict[str, float]:
        """Return the weighted value of each named term at an environment's latest step."""
        return {name: value for terms in self.terms for name, value in terms.weighted(row).items()}

    def saved(self) -> Arrays:
        """Return the state of every `Stateful` matcher and transform."""
        arrays = self.stateful_matcher.saved() if self.stateful_matcher else {}
        for number, stage in enumerate(self._stateful):
            arrays |= {f"{key}_{number}": np.asarray(a) for key, a in stage.save_state().items()}
        return arrays

    def restore_transforms(self, saved: Arrays) -> None:
        """Load the transforms' state from the result of `saved`. The matcher is left unchanged."""
        for number, stage in enumerate(self._stateful):
            stage.load_state({key: saved[f"{key}_{number}"] for key in self._first_states[number]})

    def reset_transforms(self) -> None:
        """Return the transforms to the state that they had before the first episode."""
        for stage, state in zip(self._stateful, self._first_states, strict=True):
            stage.load_state(deepcopy(state))
