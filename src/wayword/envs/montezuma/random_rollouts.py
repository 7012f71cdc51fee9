"""Generate short labelled clips of random play in a Montezuma room, to train a reward model."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from wayword.envs.montezuma import ram, rooms, things
from wayword.envs.montezuma.emulator import Emulator
from wayword.envs.montezuma.rooms import DOWN, FIRE, LEFT, LEFTFIRE, NOOP, RIGHT, RIGHTFIRE, UP

VERBS = (
    *("left", "right", "up", "down", "jump left", "jump right"),
    *("jump", "wait", "pace", "fall", "die"),
)
DIRECTED = ("left", "right", "up", "down", "jump left", "jump right", "fall", "die")
"""The verbs that are no longer true of a clip that is played backwards."""

# The floors, ladders and ropes where a rollout may start, each `(x from, x to, y from, y to)`.
_START_REGIONS = {
    "a1": [
        *[(22, 34, 235, 235), (22, 150, 235, 235), (50, 108, 235, 235), (124, 150, 235, 235)],
        (77, 77, 160, 228),
    ],
    "a2": [
        *[(26, 50, 235, 235), (68, 88, 235, 235), (104, 130, 235, 235), (64, 96, 192, 192)],
        *[(9, 30, 192, 192), (126, 146, 192, 192), (20, 135, 148, 148), (50, 105, 148, 148)],
        *[(77, 77, 196, 228), (109, 109, 200, 210), (133, 133, 160, 186)],
    ],
    "b3": [
        *[(20, 50, 157, 157), (64, 92, 157, 157), (108, 140, 157, 157), (52, 104, 198, 198)],
        *[(60, 96, 235, 235), (72, 88, 235, 235), (124, 124, 175, 215), (38, 38, 212, 222)],
    ],
}
_FLOOR_ACTIONS = (NOOP, NOOP, FIRE, LEFT, LEFT, RIGHT, RIGHT, LEFTFIRE, RIGHTFIRE)
_CLIMBING_ACTIONS = (UP, UP, UP, DOWN, DOWN, DOWN, NOOP, LEFTFIRE, RIGHTFIRE)
_NOISE_LEVELS = (0.0, 0.0, 0.1, 0.25, 0.8)
"""The probabilities of replacing an action with a random one. Each rollout uses one of them."""

_PHASES = 128
"""Before a rollout, the skull or the lasers advance at random by 0 to `_PHASES - 1` steps."""
_FAR, _STILL = 8, 4
"""A move of at least `_FAR` pixels counts as travel, and one of at most `_STILL` as staying put."""

_STEPS_WHILE_DYING = 6
"""A rollout shows this many steps of a death, and then ends."""


class RandomRollout(NamedTuple):
    """`actions[i]` leads from `states[i]` to `states[i + 1]`."""

    states: list[int]
    actions: list[int]


class RandomRollouts:
    """Plays random actions from a random position, with the skull or lasers at a random phase."""

    def __init__(self, room: rooms.Room) -> None:
        self._emulator, self._room = Emulator(room), room
        self._phases = [self._emulator.start_state]
        for _ in range(_PHASES - 1):
            self._phases.append(self._emulator.step(NOOP) & ram.STATE)

    def __call__(self, random: Random, steps: int) -> RandomRollout:
        """Play up to `steps` steps. Stop early if the player leaves the room or dies."""
        x0, x1, y0, y1 = random.choice(_START_REGIONS[self._room.name])
        state = random.choice(self._phases) & ~ram.mask([ram.X, ram.Y])
        state |= random.randint(x0, x1) << ram.shift(ram.X)
        state |= random.randint(y0, y1) << ram.shift(ram.Y)
        choices = _FLOOR_ACTIONS if y0 == y1 else _CLIMBING_ACTIONS
        noise = random.choice(_NOISE_LEVELS)
        rollout, queued_actions, steps_dead = RandomRollout([state], []), [NOOP], 0
        while len(rollout.actions) < steps and steps_dead < _STEPS_WHILE_DYING:
            queued_actions = queued_actions or [random.choice(choices)] * random.randint(4, 20)
            action = queued_actions.pop()
            action = random.randrange(len(rooms.ACTIONS)) if random.random() < noise else action
            if rollout.actions:
                outcome = self._emulator.step(action)
            else:
                outcome = self._emulator.step_from(state, action)
            if ram.read(outcome, ram.ROOM) != self._room.number:
                break
            rollout.states.append(outcome & ram.STATE)
            rollout.actions.append(action)
            steps_dead += bool(ram.read(outcome, ram.DEATH_TIMER))
        return rollout


def verb_of(states: Sequence[int]) -> str | None:
    """Label some consecutive states with one of `VERBS`, or `None` if no verb clearly fits."""
    x, y, mode, jump, dying = (
        np.array([ram.read(state, address) for state in states])
        for address in (ram.X, ram.Y, ram.MODE, ram.JUMP, ram.DEATH_TIMER)
    )
    dx, dy = x[-1] - x[0], y[-1] - y[0]  # y increases upwards.
    x_is_steady = np.ptp(x) <= _STILL
    if dying.any():  # The clip must show the death's start, and at least three steps of it.
        return "die" if not dying[0] and dying[-3] else None
    if (mode == ram.FALLING).any():
        return "fall" if dy <= -2 * _FAR else None
    jump_steps = (jump != ram.NOT_JUMPING).sum()
    if jump_steps >= 4:
        cases = {"jump left": dx <= -_FAR, "jump right": dx >= _FAR, "jump": x_is_steady}
    elif jump_steps:
        return None
    elif np.ptp(y) == 0:
        cases = {"left": dx <= -_FAR, "right": dx >= _FAR, "wait": np.ptp(x) == 0}
        cases["pace"] = np.ptp(x) >= _FAR and abs(dx) <= _STILL
    else:
        cases = {"up": x_is_steady and dy >= _FAR, "down": x_is_steady and dy <= -_FAR}
    return next((verb for verb, holds in cases.items() if holds), None)


def gaps(room: rooms.Room, states: Sequence[int]) -> list[int]:
    """Return the player's minimum distance in pixels from each of `THINGS`, capped at 255."""
    nearest = [255] * len(things.THINGS)
    for state in states:
        player, *others = things.boxes(room, state)
        for box in others:
            nearest[box.thing] = min(nearest[box.thing], player.gap(box))
    return nearest
