"""Kinds of log: the behaviour policies whose trajectories make up an offline dataset.

They give the five datasets of Bundele et al. 2024 (section 5.3, https://arxiv.org/abs/2403.18454):
expert, 15% noisy, 30% noisy, mixture and random. The teacher is the policy to which noise is added.
By default it follows the reference paths.
"""

from typing import Protocol

import numpy as np

from wayword.common.arrays import Floats
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.observation import Policy
from wayword.navigation.buildings.policies import noisy, random_walk


class LogKind(Protocol):
    """One way to make a log: the behaviour policy that is recorded.

    A class is instantiated with `log_args` as its keyword arguments. A plain function
    `(episodes, teacher, seed, **log_args)` can also serve as a kind of log.

    Attributes:
        has_teacher: Whether the policy uses the teacher. The default is true.
    """

    has_teacher: bool = True

    def policy(self, episodes: Episodes, teacher: Policy, seed: int) -> Policy:
        """Return the behaviour policy to record.

        Args:
            episodes: The episodes to be logged, with their graph and their reference paths.
            teacher: The expert on the reference paths, or a policy that the user gave instead.
            seed: The random seed for any noise, so that one seed always gives one log.
        """


class Expert(LogKind):
    """The teacher, with each action replaced by a random move with probability `noise`."""

    def __init__(self, noise: float = 0.0) -> None:
        self.noise = noise

    def policy(self, episodes: Episodes, teacher: Policy, seed: int) -> Policy:
        """Return the teacher with noise added."""
        return noisy(teacher, self.episode_noise(len(episodes), seed), seed)

    def episode_noise(self, count: int, seed: int) -> Floats:
        """Return the probability of a random move in each of `count` episodes."""
        return np.full(count, self.noise)


class Mixture(Expert):
    """The teacher, with no noise in half of the episodes and 15% random moves in the rest."""

    def __init__(self) -> None:
        super().__init__(0.15)

    def episode_noise(self, count: int, seed: int) -> Floats:
        """Return a probability of 0 for a random half of the episodes, and 0.15 for the rest."""
        noise = super().episode_noise(count, seed)
        rng = np.random.default_rng([seed, 1])  # A separate stream from that of the random moves.
        noise[rng.permutation(count)[: count // 2]] = 0.0
        return noise


class Random(LogKind):
    """A random walk, which ignores the teacher and never stops."""

    has_teacher = False

    def policy(self, episodes: Episodes, teacher: Policy, seed: int) -> Policy:
        """Return the random walk."""
        return random_walk(seed)
