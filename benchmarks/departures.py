"""Two parts of the navigation paper's setup that wayword departs from, for `departures.toml`.

A study hashes this file, so any edit to it makes the runs that use it unfinished.
"""

from pathlib import Path

import numpy as np

import wayword
from wayword.navigation.buildings.policies import noisy
from wayword.navigation.training.tokens.return_to_go import ReturnToGo

AGENT = Path(__file__).resolve().parent.parent / "agents" / "r2r"

LONGEST_VALIDATION_PATH = 22.14
"""The length in metres of the longest reference path in R2R's val_unseen."""


def agent_rollouts(episodes, teacher, seed, noise):
    """A kind of log in which a trained agent replaces the expert, as HAMT does in the paper."""
    agent = wayword.load(AGENT, device=None)
    return noisy(agent.policy, np.full(len(episodes), noise), seed)


class ValidationReturn(ReturnToGo):
    """The return token, started from the longest validation path and allowed to fall below 0."""

    def at_test(self, go_on, travelled, start):
        return go_on * (LONGEST_VALIDATION_PATH - travelled)
