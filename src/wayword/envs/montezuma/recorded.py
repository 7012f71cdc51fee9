"""Match the agent's actions against those that were recorded from a player.

A *window* is four consecutive agent steps, summarised as the fraction of each action in them. A
*target* is a window from the recording, which the agent should reproduce. Each step of an
instruction has one to four targets.

The targets are those of Huang, Lipovetzky and Cohn (https://arxiv.org/abs/2305.16621): the `short`
targets of https://github.com/Sino-Huang/Brittleness_of_LRS at d114ad3. Each step's goal position is
the `place` of the same step in our task file.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from wayword.common.arrays import Bools, Floats
from wayword.envs.matchers import WINDOW
from wayword.envs.montezuma.rooms import ACTIONS, NOOP
from wayword.envs.montezuma.task_file import RADIUS, Step
from wayword.envs.transitions import Infos, Transitions

Windows = tuple[str, ...]
"""The target windows of one instruction step, oldest first.

Each string lists actions in the proportions that the window has, in any order. So "left" means that
all four actions are `left`.
"""

TARGETS: dict[str, tuple[Windows, ...]] = {
    "a1": (
        ("left", "noop noop noop left", "noop"),
        ("left", "left", "noop noop noop left"),
        ("noop",),
    ),
    "a2": (
        ("down", "right right right down", "right", "right"),
        ("noop rightfire", "noop", "right down down down"),
        ("noop noop noop leftfire", "noop left", "left"),
        ("up", "fire up left left"),
        ("noop leftfire", "noop left", "left"),
    ),
    "b3": (
        ("right", "fire fire fire up", "up"),
        ("up up up leftfire", "leftfire", "left leftfire"),
        ("noop", "noop noop noop leftfire", "leftfire", "left left left leftfire"),
        ("left leftfire leftfire", "noop up up leftfire"),
        ("rightfire", "right right right rightfire", "right"),
    ),
}

_MAX_L1_DISTANCE = 0.6
"""The tolerance between a window's action fractions and a target's, from the paper's code."""


def shares(window: str) -> Floats:
    """Return the fraction of each of `ACTIONS` in a target window."""
    words = window.split()
    return np.array([words.count(action) / len(words) for action in ACTIONS])


class RecordedMatcher:
    """Scores each instruction step's two constraints, as the paper's released code does.

    Scores are computed at the end of each window, which is every fourth agent step, and are 0 in
    between. An instruction step's `n` targets are aligned with the agent's last `n` windows. Each
    target may be matched by its aligned window or by an adjacent one among those `n`.

    - The action constraint holds if every target is within an L1 distance of 0.6 of such a window.
    - The state constraint holds if a window that may match the last target ended with the player
      under 5 pixels from the step's `place`, on both axes.

    Args:
        steps: The steps of the instruction. If a step has no actions, its state constraint gives
            both scores.
        targets: The target windows of each step.
        size: The number of environments in the batch.
    """

    needs_frames = False

    def __init__(self, steps: Sequence[Step], targets: Sequence[Windows], size: int) -> None:
        self.steps = len(steps)
        every_window = np.eye(len(ACTIONS))[list(product(range(len(ACTIONS)), repeat=WINDOW))]
        action_fractions, coordinates = every_window.mean(axis=1), np.arange(256)
        # Each target and each goal position becomes a test. A test has three lookup tables, which
        # say whether a window's actions, its final x and its final y pass. It also has a bit mask
        # of the recent windows that are eligible to pass, in which bit 0 is the newest window.
        tests: list[tuple[Bools, Bools, Bools, int]] = []
        # The index in `tests` of each constraint's first test. All of its tests must pass.
        self._first_tests: list[int] = []
        any_actions = np.ones(len(action_fractions), dtype=bool)
        anywhere = np.ones(len(coordinates), dtype=bool)
        for step, windows in zip(steps, targets, strict=True):
            assert step.place, "each recorded step ends at a place"
            last_n_mask = 2 ** len(windows) - 1
            near_x, near_y = (abs(coordinates - at) < RADIUS for at in step.place)
            state_tests = [(any_actions, near_x, near_y, 0b11 & last_n_mask)]
            action_tests = []
            for age, window in enumerate(reversed(windows)):
                is_near = abs(action_fractions - shares(window)).sum(axis=1) <= _MAX_L1_DISTANCE
                aligned_or_adjacent = (0b111 << age) >> 1 & last_n_mask
                action_tests.append((is_near, anywhere, anywhere, aligned_or_adjacent))
            for constraint_tests in (action_tests if step.actions else state_tests, state_tests):
                self._first_tests.append(len(tests))
                tests += constraint_tests
        self._actions_pass, self._x_passes, self._y_passes, self._eligible_windows = (
            np.array(part, dtype=np.uint8).T.copy() for part in zip(*tests, strict=True)
        )
        # The windows before an episode's start count as all no-ops, and fail every position test.
        self._initial_recent = 0xFF * self._actions_pass[NOOP] * self._x_passes.min(axis=0)
        # For each test, a bit for each recent window that passed it.
        self._recent = np.zeros((size, len(tests)), dtype=np.uint8)
        self._actions, self._time = np.zeros((2, size), dtype=np.int64)

    def begin(self, rows: Bools, info: Infos) -> int:
        self._recent[rows], self._actions[rows], self._time[rows] = self._initial_recent, 0, 0
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        column = transitions.info.column
        # `_actions` holds the last four actions as the digits of one number, in base 8.
        self._actions = (self._actions * len(ACTIONS) + column("action")) % len(self._actions_pass)
        self._time = (self._time + 1) % WINDOW
        position_passed = self._x_passes[column("x")] & self._y_passes[column("y")]
        passed = self._actions_pass[self._actions] & position_passed
        is_due = (self._time == 0)[:, None]
        self._recent = np.where(is_due, self._recent << 1 | passed, self._recent)
        eligible_passes = self._recent & self._eligible_windows
        met = np.logical_and.reduceat(eligible_passes, self._first_tests, axis=1) & is_due
        scores: Floats = met.reshape(len(met), self.steps, 2).astype(np.float64)
        return scores
