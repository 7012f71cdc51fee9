"""The shaping paper's own targets, as its authors recorded them from a player, and their matcher.

The figures are those of Huang, Lipovetzky and Cohn (https://arxiv.org/abs/2305.16621): the `short`
targets of https://github.com/Sino-Huang/Brittleness_of_LRS at d114ad3. Each step's place is that
of the same step of our task file.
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
"""The target windows of one step, oldest first. Each lists actions, whose order does not matter."""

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
"""How far a window's shares of actions may be from a target's, in the paper's released code."""


def shares(window: str) -> Floats:
    """`[actions]`: the share of each action in a target window."""
    words = window.split()
    return np.array([words.count(action) / len(words) for action in ACTIONS])


class RecordedMatcher:
    """The constraints as the paper's released code checks them.

    Every fourth step closes a window, which holds the shares of those four executed actions and the
    player's place. A step's `n` targets are set against the last `n` windows, and each may be met
    by the window at its own position or by one beside it. The action constraint holds if every
    target is within an L1 distance of 0.6 of such a window. The state constraint holds if the last
    target's place is under 5 pixels from one, on both axes. Between checks every score is 0.

    Args:
        steps: The steps of the instruction. A step without actions gets the score of its state
            constraint for both constraints.
        targets: The target windows of each step.
        size: The number of environments in the batch.
    """

    needs_frames = False

    def __init__(self, steps: Sequence[Step], targets: Sequence[Windows], size: int) -> None:
        self.steps = len(steps)
        every_window = np.eye(len(ACTIONS))[list(product(range(len(ACTIONS)), repeat=WINDOW))]
        seen, byte = every_window.mean(axis=1), np.arange(256)
        # Each target becomes a test: three tables that say which windows of actions, which x and
        # which y pass it, and a mask of the recent windows that may pass it (bit 0 is the newest).
        tests: list[tuple[Bools, Bools, Bools, int]] = []
        self._firsts: list[int] = []
        any_actions, anywhere = np.ones(len(seen), dtype=bool), np.ones(len(byte), dtype=bool)
        for step, windows in zip(steps, targets, strict=True):
            assert step.place, "each recorded step ends at a place"
            last_n = 2 ** len(windows) - 1
            near_x, near_y = (abs(byte - at) < RADIUS for at in step.place)
            state = [(any_actions, near_x, near_y, 0b11 & last_n)]
            action = [
                (is_near, anywhere, anywhere, 0b111 << age >> 1 & last_n)
                for age, window in enumerate(reversed(windows))
                for is_near in [abs(seen - shares(window)).sum(axis=1) <= _MAX_L1_DISTANCE]
            ]
            for constraint in action if step.actions else state, state:
                self._firsts.append(len(tests))
                tests += constraint
        self._by_actions, self._by_x, self._by_y, self._ages = (
            np.array(part, dtype=np.uint8).T.copy() for part in zip(*tests, strict=True)
        )
        # The windows before an episode count as no-ops at no position.
        self._before = 255 * self._by_actions[NOOP] * self._by_x.min(axis=0)
        # For each test, a bit for each recent window that passed it.
        self._recent = np.zeros((size, len(tests)), dtype=np.uint8)
        self._actions, self._time = np.zeros((2, size), dtype=np.int64)

    def begin(self, rows: Bools, info: Infos) -> int:
        self._recent[rows], self._actions[rows], self._time[rows] = self._before, 0, 0
        return self.steps

    def __call__(self, transitions: Transitions) -> Floats:
        column = transitions.info.column
        self._actions = (self._actions * len(ACTIONS) + column("action")) % len(self._by_actions)
        self._time = (self._time + 1) % WINDOW
        passed = self._by_actions[self._actions] & self._by_x[column("x")] & self._by_y[column("y")]
        is_due = (self._time == 0)[:, None]
        self._recent = np.where(is_due, self._recent << 1 | passed, self._recent)
        met = np.logical_and.reduceat(self._recent & self._ages, self._firsts, axis=1) & is_due
        scores: Floats = met.reshape(len(met), self.steps, 2).astype(np.float64)
        return scores
