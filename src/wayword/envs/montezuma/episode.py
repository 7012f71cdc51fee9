"""A Montezuma episode as in Huang et al. (2023): sticky actions, lives, winning and time limit."""

from random import Random

from wayword.envs.montezuma import ram
from wayword.envs.montezuma.camera import scene_of
from wayword.envs.montezuma.games import Console
from wayword.envs.montezuma.ram import ROOM_BITS
from wayword.envs.montezuma.rooms import NOOP

STICKY = 0.25
"""The probability that a step repeats the last action in place of the chosen one."""

MAX_STEPS = 1200
LIVES = 6

_STEPS_AFTER_DEATH = 15
"""The no-op steps that follow a death in the paper's code. The agent does not see them."""


class Episode:
    """One attempt at a room.

    Attributes:
        state: The bytes of the game's RAM that affect play, packed into an integer.
        lives: The lives that are left. They are counted here, since `state` does not include them.
        steps: The number of steps that the agent has taken, without the no-ops after a death.
        action: The last action that was executed. On a sticky step, the chosen action is ignored.
        scene: What a `Camera` needs to draw the present screen.
        score: The points that the last step scored.
        won: Whether the last step scored enough points to win the room.
        terminated: Whether the player has won, left the room or lost every life.
    """

    def __init__(self, console: Console, seed: int, sticky: float) -> None:
        self.game, self.state = console.new_game(), console.emulator.start_state
        self._winning_score = console.room.winning_score
        self._room = self.state & ROOM_BITS
        self._sticky = sticky
        self._random = Random(seed) if sticky else None
        self.lives, self.steps, self.action, self.score = LIVES, 0, NOOP, 0
        self.scene = scene_of(self.state, NOOP)
        self.won = self.terminated = False

    @property
    def truncated(self) -> bool:
        """Whether the episode has reached its time limit."""
        return self.steps >= MAX_STEPS and not self.terminated

    def step(self, action: int) -> None:
        """Hold an action for four frames. If the player dies, also play the no-ops that follow."""
        if self._random is None or self._random.random() >= self._sticky:
            self.action = action
        before, self.scene = self.state, scene_of(self.state, self.action)
        outcome = self.game.step(before, self.action)
        self.state, self.score = outcome & ram.STATE, outcome >> ram.BITS
        self.won = self.score >= self._winning_score
        if ram.has_just_died(before, self.state):
            self.lives -= 1
            if self.lives and not self.won:
                self._wait_out_death()
        self.steps += 1
        has_left_room = self.state & ROOM_BITS != self._room
        self.terminated = self.won or not self.lives or has_left_room
        if self.terminated or self.steps == MAX_STEPS:
            self.game.end()

    def _wait_out_death(self) -> None:
        for steps_left in reversed(range(_STEPS_AFTER_DEATH)):
            self.scene = scene_of(self.state, NOOP)
            self.state = self.game.step(self.state, NOOP, is_visible=not steps_left) & ram.STATE
