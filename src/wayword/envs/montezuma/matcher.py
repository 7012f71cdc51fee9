"""Test whether each step of an instruction is met in a Montezuma room, by hand-written rules."""

from collections.abc import Sequence

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.envs.matchers import ACTION, STATE, WINDOW
from wayword.envs.montezuma.rooms import ACTIONS
from wayword.envs.montezuma.task_file import Step
from wayword.envs.transitions import Infos, Transitions


class RoomMatcher:
    """The simulated reward model of Huang et al. (2023), for the rooms of Montezuma's Revenge.

    An action constraint is met if at least two of the last four executed actions are among those
    that the instruction's step asks for. A state constraint is met if, after any of those four
    actions, the player was near the step's `place`, and was neither falling nor dying. If a step
    has only one constraint, that constraint gives both scores.

    Args:
        steps: The steps of the instruction.
        size: The number of environments in the batch.
        every: The number of environment steps between checks. Between checks every score is 0.
    """

    needs_frames = False

    def __init__(self, steps: Sequence[Step], size: int, every: int) -> None:
        self.steps, self._every = len(steps), every
        coordinate = np.arange(256)[:, None]
        radius = np.array([step.radius for step in steps])
        x, y = np.array([step.place or (np.inf, np.inf) for step in steps]).T
        self._near_x, self._near_y = abs(coordinate - x) <= radius, abs(coordinate - y) <= radius
        self._is_required_action = np.array(
            [[a in step.actions for step in steps] for a in range(len(ACTIONS))]
        )
        # For each instruction step, the columns of the flattened scores that give its action score
        # and its state score. A missing constraint uses the other constraint's column.
        columns = [
            (2 * i + (ACTION if step.actions else STATE), 2 * i + (STATE if step.place else ACTION))
            for i, step in enumerate(steps)
        ]
        self._score_columns = np.array(columns)
        # For each constraint, a bit mask of the recent agent steps at which it held.
        self._recent = np.zeros((size, self.steps, 2), dtype=np.uint8)
        self._time = np.zeros(size, dtype=np.int64)

    def begin(self, rows: Bools, info: Infos) -> int:
        self._recent[rows], self._time[rows] = 0, 0
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        column, recent = transitions.info.column, self._recent
        is_there = self._near_x[column("x")] & self._near_y[column("y")]
        recent <<= 1
        recent[:, :, ACTION] |= self._is_required_action[column("action")]
        recent[:, :, STATE] |= is_there & column("upright")[:, None]
        self._time += 1
        times_held = np.bitwise_count(recent & (2**WINDOW - 1))
        met = times_held >= (WINDOW // 2, 1)  # The minimum for the action, and for the state.
        is_due = (self._time % self._every == 0)[:, None, None]
        return np.where(met.reshape(len(met), -1)[:, self._score_columns] & is_due, 1.0, 0.0)
