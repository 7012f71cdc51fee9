"""The optimiser and schedule that train the matcher (the reward model) and its vision models."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from wayword.common.arrays import Arrays
from wayword.common.errors import InputError
from wayword.common.runs.progress import progress
from wayword.common.torch.checkpoint import as_arrays
from wayword.common.torch.descent import descend
from wayword.common.torch.hardware import has_foreach, seed_torch
from wayword.common.torch.schedule import Schedule

Loss = Callable[[np.random.Generator], Tensor]
"""A function that samples a batch with the given generator, and returns its loss."""


class Fitter:
    """AdamW with warm-up and decay. Each update is seeded by `seed` and the update's number."""

    def __init__(self, model: nn.Module, rate: float, updates: int, seed: int) -> None:
        self._model, self._seed = model, seed
        self._schedule = Schedule(rate, updates, is_constant=False)
        foreach = has_foreach(next(model.parameters()).device)
        self.optimiser = torch.optim.AdamW(
            model.parameters(), betas=(0.9, 0.98), weight_decay=0.05, foreach=foreach
        )

    def update(self, number: int, loss_of: Loss) -> float:
        """Take one optimiser step, and return the loss before it."""
        seed_torch(self._seed, 1 + number)
        self._model.train()
        loss = loss_of(np.random.default_rng([self._seed, number]))
        try:
            descend(self._model, [self.optimiser], loss, self._schedule(number), clip=1.0)
        except FloatingPointError:
            raise InputError(
                f"the loss is not finite at update {number + 1}; try a lower --learning-rate"
            ) from None
        return loss.item()


def fit(
    title: str, model: nn.Module, loss_of: Loss, rate: float, updates: int, seed: int
) -> Arrays:
    """Train a model from start to end, and return its weights."""
    fitter = Fitter(model, rate, updates, seed)
    with progress(title, updates) as report:
        for number in range(updates):
            report(number + 1, f"loss {fitter.update(number, loss_of):.3f}")
    return as_arrays(model.state_dict())
