"""Pack a batch's actions without their padding, which is about two thirds of the padded tensor.

A batch has `B` episodes of `T` steps. Each step is padded to `1 + K` actions: STOP, and `K` moves.
"""

from torch import Tensor

from wayword.navigation.agents.steps import Steps


class Packing:
    """The `N` real actions of `[B, T]` steps, in one flat list. An ended episode keeps only STOP.

    Attributes:
        step: `[N]`: each action's index among the `B * T` steps.
        index: `[B, T, 1 + K]`: each action's index among the `N`. Padding repeats an index.
    """

    def __init__(self, steps: Steps) -> None:
        self._exists = steps.allowed & steps.going[..., None]
        self._exists[..., 0] = True
        self._padded_index = self._exists.flatten().nonzero()[:, 0]
        self.step = self._padded_index // self._exists.shape[2]
        self.index = (self._exists.flatten().cumsum(dim=0) - 1).view_as(self._exists)

    def pack(self, padded: Tensor) -> Tensor:
        """Pack a padded tensor `[B, T, 1 + K, ...]` as `[N, ...]`."""
        return padded.flatten(0, 2).index_select(0, self._padded_index)

    def unpack(self, packed: Tensor) -> Tensor:
        """Unpack `[N, ...]` as `[B, T, 1 + K, ...]`, with zeros for padding."""
        zeros = packed.new_zeros(self._exists.numel(), *packed.shape[1:])
        padded = zeros.index_copy(0, self._padded_index, packed)
        return padded.view(*self._exists.shape, *packed.shape[1:])

    def spread(self, per_step: Tensor) -> Tensor:
        """Give each action its step's vector, from `[B, T, width]` to `[N, width]`."""
        return per_step.flatten(0, 1).index_select(0, self.step)

    def mean(self, packed: Tensor) -> Tensor:
        """Average over each step's actions, from `[N, width]` to `[B, T, width]`."""
        counts = self._exists.sum(dim=2, keepdim=True)
        zeros = packed.new_zeros(counts.numel(), packed.shape[1])
        sums = zeros.index_add(0, self.step, packed)
        return sums.view(*counts.shape[:2], -1) / counts
