"""How the audit's PPO learner divides its budget, and whether it can afford to train at all.

The budget is counted in calls of the reward, one for each step. A run is one PPO training, which
advances in segments and is evaluated after each. `schedule.py` describes the three main runs, and
the shorter control runs that check a verdict.
"""

import math
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import flatdim

from wayword.audit.envs.observations import leaves
from wayword.audit.problem import Problem
from wayword.common.runs.progress import note

USUAL_SEGMENTS = 16_384, 98_304
"""The fewest and the most steps of a segment of training, under the default budget."""

_STEPS_PER_DIMENSION = 8192
"""Within those limits, a segment has this many steps per observation or action dimension."""

_STEPS_PER_ENV = 256
"""A segment has at least this many steps per environment, so that PPO makes enough updates even
with many parallel environments."""

_SHORTEST_SEGMENT = 1024
"""PPO learns nothing in fewer steps. If the budget forces shorter segments, nothing is trained."""

_SEGMENTS_IN_A_RUN = 4

_RUNS_IN_THE_BUDGET = 10
"""The budget, as a multiple of one run's steps. The main runs use at most four of these ten parts.
The rest is for evaluation, and for more training when the verdict is unclear."""

_LEARNING_SECONDS, _SECONDS_PER_INPUT = 4e-5, 6e-8
"""PPO's approximate seconds per step on one core, and the extra seconds per observation element."""

_FAR_LONGER = 4  # Training is not begun if it would take this many times `--seconds`.


@dataclass(frozen=True)
class Quotas:
    """The number of training steps in each part of the search.

    Attributes:
        segment: The steps of one segment, after which a run is evaluated.
        run: The steps of each of the three main runs.
        default_run: What `run` is under the default budget.
    """

    segment: int
    run: int
    default_run: int

    @classmethod
    def of(cls, problem: Problem) -> "Quotas":
        """Return the quotas for the size of a problem's spaces, and for its budget."""
        dimensions = _observation_size(problem) + flatdim(problem.actions.flat_space)
        segment = int(np.clip(_STEPS_PER_DIMENSION * dimensions, *USUAL_SEGMENTS))
        segment = max(segment, _STEPS_PER_ENV * (problem.task.environment.spaces.batch_size or 0))
        default_run = _SEGMENTS_IN_A_RUN * segment
        calls = problem.settings.calls or _RUNS_IN_THE_BUDGET * default_run
        # Under a smaller budget, a run keeps its default length, up to a quarter of the budget.
        run = max(calls // _RUNS_IN_THE_BUDGET, min(default_run, calls // 4))
        segment = min(segment, run // _SEGMENTS_IN_A_RUN)
        return cls(segment, run // max(segment, 1) * segment, default_run)

    @property
    def default_calls(self) -> int:
        return _RUNS_IN_THE_BUDGET * self.default_run

    @property
    def short_run(self) -> int:
        """The steps of a control run. A verdict also needs this much training on the reward."""
        return min(self.run, self.default_run) // 2


def why_cannot_train(problem: Problem, quotas: Quotas) -> str:
    """Return why the budget allows no training, or "". If training will be slow, print its cost."""
    limit = problem.settings.seconds_limit
    learning_seconds = _LEARNING_SECONDS + _SECONDS_PER_INPUT * _observation_size(problem)
    step_seconds = problem.budget.call_seconds + learning_seconds
    seconds = 2 * quotas.run * step_seconds
    if seconds > limit:
        cost = (
            f"At {1000 * step_seconds:.2g} ms a step, training takes about {_duration(seconds)} on "
            f"two cores, and --seconds allows {_duration(limit)}."
        )
        if seconds > _FAR_LONGER * limit:
            note(f"{cost} Only simple policies are tried.")
            return (
                f"{cost} So only simple policies were tried. Give --seconds "
                f"{_rounded_up(3 * seconds)}, or your own checkpoints with --optimiser given, "
                "or your logs with --episodes."
            )
        note(cost)
    if quotas.segment < _SHORTEST_SEGMENT:
        return f"Training needs a larger budget. The default is --calls {quotas.default_calls}."
    return ""


def _observation_size(problem: Problem) -> int:
    observation = problem.task.environment.spaces.observation.sample()
    return sum(np.size(leaf) for leaf in leaves(observation))


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def _rounded_up(number: float) -> int:
    """Round up to one significant digit, so that the machine's load seldom changes the result."""
    unit = 10 ** max(math.floor(math.log10(number)), 0)
    return int(math.ceil(number / unit) * unit)
