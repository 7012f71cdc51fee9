"""The rollout buffer: the steps that PPO collects between two updates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wayword.common.arrays import Arrays, Bools, Floats, Ints


@dataclass(frozen=True)
class Rollout:
    """`T` steps of `B` environments. Every array but `outputs` has the leading axes `[T, B]`.

    Attributes:
        obs: The network's inputs before each step.
        next_obs: The network's inputs after each step, before any reset.
        outputs: `[T + 1, B, ...]`: the network's outputs before each step, and after the last.
        actions: The actions as sampled, before they are scaled or clipped for the environment.
        env_reward: The environment's reward, without shaping.
        shaping: `[T, B, S, channels]`: the shaping reward for each of an instruction's `S` steps.
        rewards: `[T, B, heads]`: `env_reward` and `shaping`, combined for each value head.
        signals: `[T, B, signals]`: alternative rewards, such as the true objective. The critic
            learns their values too.
        terminated: Whether the step reached a terminal state.
        truncated: Whether the step reached a time limit.
        resetting: Whether the step was only a reset, as in Gymnasium's next-step mode.
        success: Whether the episode is a success. It is read only at an episode's last step.
        met: `[T, B, S, 2]`: for each instruction step, whether the agent took the action that it
            requires, and whether the agent was in the state that it requires.
        places: `[T, B, 2]`: the agent's x and y if the task reports them, else `[T, B, 0]`.
    """

    obs: Arrays
    next_obs: Arrays
    outputs: NDArray[np.float32]
    actions: NDArray[Any]
    env_reward: Floats
    shaping: Floats
    rewards: Floats
    signals: Floats
    terminated: Bools
    truncated: Bools
    resetting: Bools
    success: Bools
    met: Bools
    places: Ints

    def flat(self, array: NDArray[Any]) -> NDArray[Any]:
        """Flatten `[T, B, ...]` to `[transitions, ...]`, dropping steps that were only resets."""
        if self.resetting.any():
            return np.asarray(array[~self.resetting])
        return array.reshape(self.resetting.size, *array.shape[2:])
