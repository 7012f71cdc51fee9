"""A reward: one matcher, and the transforms that its scores pass through."""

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
from wayword.rewards.terms import OwnTerms, Terms
from wayword.rewards.transforms import Scale, Transform

Match = Callable[[Floats], Floats]
"""From scores `[B, S, constraints]` to how well each step is matched, `[B, S]`."""


def full(scores: Floats) -> Floats:
    """Only as good as the worst constraint."""
    return scores[..., 0] if scores.shape[2] == 1 else scores.min(axis=2)


def partial(scores: Floats) -> Floats:
    """An equal share for each constraint."""
    share: Floats = scores.sum(axis=2) / scores.shape[2]
    return share


def action_alone(scores: Floats) -> Floats:
    """The action constraint, wherever the agent is."""
    return scores[..., ACTION]


def state_alone(scores: Floats) -> Floats:
    """The state constraint, whatever the agent does."""
    return scores[..., STATE]


@dataclass(frozen=True)
class Channel:
    """One number of a reward: what counts as a match, and the transforms that follow."""

    match: Match
    transforms: Sequence[Transform] = ()


class Reward:
    """The reward for a batch of `B` environments, each of which it follows through its episode.

    Args:
        matcher: Scores each transition.
        channels: One, or for a vector reward several, which share the reward equally.
        replaces: Whether the environment's own reward is left out.
    """

    def __init__(
        self, matcher: Matcher, channels: Sequence[Channel], replaces: bool = False
    ) -> None:
        self.matcher, self.channels, self.replaces = matcher, channels, replaces
        stages = (stage for channel in channels for stage in channel.transforms)
        self._stateful = [stage for stage in stages if isinstance(stage, Stateful)]
        self._first_states = [deepcopy(stage.save_state()) for stage in self._stateful]

    @property
    def heads(self) -> int:
        """The value heads that it needs. A vector keeps the environment's reward apart too."""
        return 1 if len(self.channels) <= 1 else 1 + len(self.channels)

    @property
    def plain(self) -> FunctionMatcher | None:
        """Its matcher, if the reward is just what a user's function of one transition returns."""
        matcher = self.matcher
        if isinstance(matcher, FunctionMatcher) and matcher.is_plain:
            return None if self.channels[0].transforms else matcher
        return None

    @property
    def is_batched(self) -> bool:
        """Whether it is a user's function that takes a batch of transitions in one call."""
        return bool(self._function and self._function.is_batched)

    @property
    def has_state(self) -> bool:
        """Whether it follows an episode, and so may reward the same transition in two ways."""
        stages = [stage for channel in self.channels for stage in channel.transforms]
        follows = any(not isinstance(stage, Scale | PotentialShaping) for stage in stages)
        return follows or bool(self._function and self._function.has_state)

    @property
    def follows_steps(self) -> bool:
        """Whether it scores the steps of an instruction, and is not one plain number."""
        matcher = self.matcher
        if isinstance(matcher, FunctionMatcher):
            return matcher.has_steps
        return not isinstance(matcher, EnvironmentMatcher | OwnTerms)

    @property
    def reads_observations(self) -> bool:
        """Whether it may look at more than `info`, frames and the environment's reward."""
        reads_info = isinstance(self.matcher, InfoMatcher | EnvironmentMatcher | OwnTerms)
        return bool(self._function) or not (reads_info or self.matcher.needs_frames)

    @property
    def is_potential(self) -> bool:
        """Whether all its shaping is potential-based."""
        kinds = ({type(stage) for stage in channel.transforms} for channel in self.channels)
        return bool(self.channels) and all(PotentialShaping in each for each in kinds)

    @property
    def terms(self) -> list[Terms]:
        """Its named terms, if it has shown any, and no repair has made it other than their sum."""
        own = self.matcher if isinstance(self.matcher, OwnTerms) else None
        parts = [part.terms for part in (own, self._function) if part and part.terms.is_named]
        return [] if parts and self.channels[0].transforms else parts

    @property
    def _function(self) -> FunctionMatcher | None:
        matcher = self.matcher.added if isinstance(self.matcher, OwnTerms) else self.matcher
        return matcher if isinstance(matcher, FunctionMatcher) else None

    @property
    def learning(self) -> FunctionMatcher | None:
        """Its matcher, if that is a user's `Stateful` reward."""
        return self._function if self._function and self._function.learns else None

    def begin(self, rows: Bools, info: Infos) -> None:
        """Start new episodes in some rows. `info` is that of their reset."""
        steps = self.matcher.begin(rows, info)
        for channel in self.channels:
            for transform in channel.transforms:
                transform.begin(rows, steps)

    def __call__(self, transitions: Transitions) -> Floats:
        """`[B, S, channels]`: the shaping reward for each step of the instruction."""
        return self.transformed(self.matcher(transitions), transitions.terminated)

    def transformed(self, scores: Floats, terminated: Bools) -> Floats:
        """The same, from the matcher's scores."""
        shaping = np.empty((*scores.shape[:2], len(self.channels)))
        for number, channel in enumerate(self.channels):
            reward = channel.match(scores)
            for transform in channel.transforms:
                reward = transform(reward, terminated)
            shaping[..., number] = reward
        return shaping / len(self.channels) if len(self.channels) > 1 else shaping

    def by_head(self, own: Floats, shaping: Floats) -> Floats:
        """`[..., heads]`, from the environment's `own[...]` and `shaping[..., S, channels]`."""
        own = np.zeros_like(own) if self.replaces else own
        if self.heads == 1:
            return np.asarray(own + shaping.sum(axis=(-2, -1)))[..., None]
        return np.concatenate([own[..., None], shaping.sum(axis=-2)], axis=-1)

    def latest_terms(self, row: int) -> dict[str, float]:
        """What each named term paid an environment at its last step."""
        return {name: pay for terms in self.terms for name, pay in terms.weighted(row).items()}

    def saved(self) -> Arrays:
        """The state of every part that is `Stateful`."""
        arrays = self.learning.saved() if self.learning else {}
        for number, stage in enumerate(self._stateful):
            arrays |= {f"{key}_{number}": np.asarray(a) for key, a in stage.save_state().items()}
        return arrays

    def restore_transforms(self, saved: Arrays) -> None:
        """Undo `saved`, but for the matcher's part."""
        for number, stage in enumerate(self._stateful):
            stage.load_state({key: saved[f"{key}_{number}"] for key in self._first_states[number]})

    def forget(self) -> None:
        """Put its transforms back as they were before their first episode."""
        for stage, state in zip(self._stateful, self._first_states, strict=True):
            stage.load_state(deepcopy(state))
