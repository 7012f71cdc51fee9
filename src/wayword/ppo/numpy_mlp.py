"""MLPs in NumPy. For a small network, torch's overhead costs more than the arithmetic."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from wayword.ppo.distributions import Array

Backward = Callable[[Array], None]
"""A backward pass. It takes `d loss / d outputs`, and sets each weight's `grad`."""


class _Dense(NamedTuple):
    """A linear layer's parameters, and the kind of activation that follows it, if any."""

    linear: nn.Linear
    weight: Array
    bias: Array
    activation: type[nn.Module] | None


class NumpyMlps:
    """Several MLPs that take the same input, and whose outputs are concatenated.

    They share the memory of the torch modules, so they see each update by the optimiser.

    Args:
        stacks: The MLPs, each a sequence of linear layers with `ReLU` or `Tanh` between them. An
            item may also be a parameter, such as `log_std`, which gives a constant output.
    """

    def __init__(self, stacks: Sequence[Iterable[nn.Module] | Tensor]) -> None:
        self._stacks = [s if isinstance(s, Tensor) else _layers(list(s)) for s in stacks]
        self._columns, self._width = [], 0
        for stack in self._stacks:
            width = len(stack if isinstance(stack, Tensor) else stack[-1].bias)
            self._columns.append(slice(self._width, self._width + width))
            self._width += width

    def __call__(self, inputs: Array) -> tuple[Array, Backward]:
        """Return the outputs `[B, width]`, and their backward pass."""
        outputs, saved = np.empty((len(inputs), self._width), np.float32), []
        for stack, columns in zip(self._stacks, self._columns, strict=True):
            activations = [_view(stack)] if isinstance(stack, Tensor) else _forward(stack, inputs)
            outputs[:, columns] = activations[-1]
            saved.append(activations)

        def backward(gradient: Array) -> None:
            for stack, columns, activations in zip(self._stacks, self._columns, saved, strict=True):
                if isinstance(stack, Tensor):
                    _view(stack.grad)[:] = gradient[:, columns].sum(axis=0)
                else:
                    _backward(stack, activations, gradient[:, columns])

        return outputs, backward


def _layers(modules: list[nn.Module]) -> list[_Dense]:
    activation_types = [*map(type, modules[1::2]), None]
    linears = [module for module in modules if isinstance(module, nn.Linear)]
    return [
        _Dense(linear, _view(linear.weight), _view(linear.bias), activation)
        for linear, activation in zip(linears, activation_types, strict=True)
    ]


def _forward(layers: list[_Dense], inputs: Array) -> list[Array]:
    """Return the input of each layer, and then the output of the last."""
    activations = [inputs]
    for _, weight, bias, activation in layers:
        values = activations[-1] @ weight.T
        values += bias
        if activation is nn.Tanh:
            np.tanh(values, out=values)
        elif activation is nn.ReLU:
            np.maximum(values, 0, out=values)
        activations.append(values)
    return activations


def _backward(layers: list[_Dense], activations: list[Array], gradient: Array) -> None:
    ones = np.ones(len(gradient), np.float32)
    for depth, (linear, weight, _, activation) in reversed(list(enumerate(layers))):
        inputs, outputs = activations[depth : depth + 2]
        if activation is nn.Tanh:
            gradient *= 1 - outputs * outputs
        elif activation is nn.ReLU:
            gradient *= outputs > 0
        np.matmul(gradient.T, inputs, out=_view(linear.weight.grad))
        np.matmul(ones, gradient, out=_view(linear.bias.grad))
        if depth:
            gradient = gradient @ weight


def _view(tensor: Tensor | None) -> Array:
    assert tensor is not None
    return tensor.detach().numpy()
