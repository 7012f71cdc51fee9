"""One step of gradient descent, with clipping and a check that the loss is finite."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


def descend(
    model: nn.Module,
    optimisers: Iterable[torch.optim.Optimizer],
    loss: Tensor,
    rate: float,
    clip: float,
) -> None:
    """Backpropagate `loss`, clip the gradient's norm, and step at the learning rate `rate`.

    Raises:
        FloatingPointError: If the loss or its gradient is not finite. No step is taken.
    """
    model.zero_grad()
    torch.autograd.backward(loss)
    norm = nn.utils.clip_grad_norm_(model.parameters(), clip)
    if not (loss + norm).isfinite():
        raise FloatingPointError
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
