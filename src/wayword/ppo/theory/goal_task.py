"""Small deterministic tasks, with the same reward shaping as in training, solved exactly."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.storage.fingerprints import fingerprint
from wayword.common.tabular import TabularMDP
from wayword.rewards.transforms import Transform

TERMINAL = -1
"""The next state of an action that ends the episode."""

_NEARLY_UNDISCOUNTED = 1 - 1e-12
"""At a discount of exactly 1, a policy that never ends its episode could not be evaluated."""


@dataclass(frozen=True, eq=False)
class GoalTask:
    """A deterministic task with `S` states and `A` actions, which starts in state 0.

    Attributes:
        next_state: `[S, A]`: the state that each action leads to, or `TERMINAL`.
        success: `[S, A]`: whether the action ends the episode in success.
        reward: `[S, A]`: the action's reward, including any shaping.
        unshaped_state: `[S]`: the state of the unshaped task that each state stands for.
    """

    next_state: Ints
    success: Bools
    reward: Floats
    unshaped_state: Ints

    @cached_property
    def mdp(self) -> TabularMDP:
        """The task in the form that the tabular solver takes."""
        states, actions = self.next_state.shape
        next_state = self.next_state.ravel()
        return TabularMDP(
            shape=(states, actions),
            pair=np.arange(len(next_state)),
            next_state=np.maximum(next_state, 0),
            terminated=next_state == TERMINAL,
            count=np.ones(len(next_state)),
            reward=self.reward.ravel(),
            start=np.eye(1, states)[0],
        )

    def shaped(self, matches: Floats, transforms: Sequence[Transform]) -> "GoalTask":
        """Return the task with a shaping reward added.

        `matches[S, A, instruction steps]` scores each action against each instruction step, and
        `transforms` turn those scores into the shaping reward. The transforms have internal state,
        such as which steps were rewarded. So each state of the result pairs a state of this task
        with a state of the transforms.
        """
        for transform in transforms:
            transform.begin(np.ones(1, dtype=bool), matches.shape[2])
        # Search breadth first. A pair's index in `queue` is its state in the result.
        queue, indices = [(0, transforms)], {(0, _transform_state(transforms)): 0}
        next_states, rewards = [], []
        for state, chain in queue:
            for action, next_state in enumerate(self.next_state[state].tolist()):
                shaping, next_chain = matches[state, action][None], deepcopy(chain)
                for transform in next_chain:
                    shaping = transform(shaping, np.array([next_state == TERMINAL]))
                key = next_state, _transform_state(next_chain)
                if next_state != TERMINAL and key not in indices:
                    indices[key] = len(queue)
                    queue.append((next_state, next_chain))
                next_states.append(indices.get(key, TERMINAL))
                rewards.append(self.reward[state, action] + shaping.sum())
        states, shape = np.array([state for state, _ in queue]), (len(queue), -1)
        return GoalTask(
            np.reshape(next_states, shape), self.success[states], np.reshape(rewards, shape), states
        )

    def success_rate(self, policy: Floats) -> float:
        """Return the probability that `policy[S, A]` ever succeeds from the start."""
        return float(self.mdp.evaluate(policy, self.success.astype(float), _NEARLY_UNDISCOUNTED)[0])

    def policy_gradient(self, logits: Floats, gamma: float) -> Floats:
        """Return the exact gradient of a softmax policy's return with respect to `logits[S, A]`."""
        policy = softmax(logits, axis=1)
        advantages = self.mdp.advantages(policy, self.reward, gamma)
        return np.asarray(self.mdp.occupancy(policy, gamma)[:, None] * policy * advantages)


def _transform_state(transforms: Sequence[Transform]) -> str:
    """Return a key that two chains of transforms share only if they are in the same state."""
    return fingerprint(*(value for transform in transforms for value in vars(transform).values()))
