"""Two parts of the navigation paper's setup that wayword departs from, for the studies here.

A study hashes this file, so any edit to it makes the runs that use it unfinished.
"""

from pathlib import Path

import numpy as np

import wayword
from wayword.navigation.buildings.policies import noisy
from wayword.navigation.training.tokens.return_to_go import ReturnToGo

AGENT = Path(__file__).resolve().parents[2] / "agents" / "r2r"

VALIDATION_STARTS = 22.14, 9.50
"""The longest and the mean length of the reference paths in R2R's val_unseen, in metres."""


def agent_rollouts(episodes, teacher, seed, noise):
    """A kind of log in which a trained agent replaces the expert, as HAMT does in the paper."""
    agent = wayword.load(AGENT, device=None)
    return noisy(agent.policy, np.full(len(episodes), noise), seed)


class ValidationReturn(ReturnToGo):
    """The return token, started from the validation paths' length and allowed to fall below 0."""

    def at_test(self, go_on, travelled, start):
        # `start` is the training split's longest or mean length. Its counterpart is the nearer one.
        counterpart = min(VALIDATION_STARTS, key=lambda metres: abs(metres - start))
        return go_on * (counterpart - travelled)
