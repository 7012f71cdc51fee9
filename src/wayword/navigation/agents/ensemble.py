"""An ensemble of agents, which are trained side by side and act as one agent."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from torch import Tensor, nn

from wayword.common.torch.ensemble import Ensemble
from wayword.navigation.agents.steps import Steps


class AgentEnsemble(Ensemble[Any]):
    """An agent whose logits are the mean of its members' log-probabilities."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__(members, "members")
        if all(hasattr(member, "select_memory") for member in self):
            self.select_memory = self._select_memory

    def forward(self, steps: Steps, token: Tensor, memory: Any) -> tuple[Tensor, list[Any]]:
        """Return the members' mean log-probabilities, and a list of their memories."""
        log_probs, memories = [], []
        for member, member_memory in zip(self, memory or repeat(None), strict=False):
            logits, next_memory = member(steps, token, member_memory)
            log_probs.append(logits.float().masked_fill(~steps.allowed, -1e4).log_softmax(dim=2))
            memories.append(next_memory)
        return self.mean(log_probs), memories

    def _select_memory(self, memory: list[Any], rows: Tensor) -> list[Any]:
        return [
            member.select_memory(member_memory, rows)
            for member, member_memory in zip(self, memory, strict=True)
        ]


def members_of(agent: nn.Module) -> list[nn.Module]:
    """Return the members of an ensemble, or a list of the one agent."""
    return list(agent) if isinstance(agent, AgentEnsemble) else [agent]
