"""The Muon optimiser (Jordan et al. 2024): orthogonalised momentum, for hidden weight matrices."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

# The momentum, and the coefficients and count of the Newton-Schulz steps, are the published ones.
_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5

_ADAM_RMS = 0.2
"""The typical root mean square of an AdamW update, in units of the learning rate."""

_MIN_WIDTH = 16
"""A narrower matrix is an input or output layer, which gains nothing from orthogonal steps."""


def hidden_matrices(agent: nn.Module) -> list[nn.Parameter]:
    """Return the weight matrices of an agent's linear and recurrent layers, except narrow ones."""
    layers = (m for m in agent.modules() if isinstance(m, nn.Linear | nn.RNNBase))
    weights = dict.fromkeys(w for layer in layers for w in layer.parameters(recurse=False))
    return [w for w in weights if w.ndim == 2 and min(w.shape) >= _MIN_WIDTH]


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of `matrices[N, rows, columns]` near 1, for `rows <= columns`."""
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Muon, with updates scaled to match AdamW's, so that the two can share hyperparameters."""

    def __init__(self, matrices: Iterable[nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update each matrix that has a gradient. Matrices of equal shape are batched."""
        (group,) = self.param_groups
        pairs_by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = weight.grad.lerp(momentum, _MOMENTUM)  # Nesterov momentum.
            if weight.shape[0] > weight.shape[1]:  # `orthogonalise` takes `rows <= columns`.
                weight, direction = weight.T, direction.T
            pairs_by_shape[weight.shape].append((weight, direction))
        for (_, columns), pairs in pairs_by_shape.items():
            weights, directions = zip(*pairs, strict=True)
            for weight, step in zip(weights, orthogonalise(torch.stack(directions)), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(step, alpha=group["lr"] * _ADAM_RMS * columns**0.5)
