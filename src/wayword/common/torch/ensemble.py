"""An ensemble: several models that are trained side by side, and whose outputs are averaged."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

Member = TypeVar("Member", bound=nn.Module)


class Ensemble(nn.Module, Generic[Member]):
    """An iterable module of several models. `stored_as` is the prefix of their checkpoint keys."""

    def __init__(self, members: Iterable[Member], stored_as: str) -> None:
        super().__init__()
        self._members = tuple(members)
        self.add_module(stored_as, nn.ModuleList(self._members))

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members)

    @staticmethod
    def mean(outputs: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(outputs)).mean(dim=0)
