"""An agent of your own, in one small class.

From this folder:

    wayword nav train --data DIR --logs random --method sparse --agent my_agent:MyAgent --out RUN
"""

import torch
from torch import Tensor, nn

from wayword import AgentSpec, Steps


class MyAgent(nn.Module):
    """A GRU over the steps attends to the words, and matches what it reads with each candidate."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        width = spec.width
        self.words = nn.Embedding(spec.words, width, padding_idx=0)
        self.reader = nn.GRU(width, width, batch_first=True)
        self.direction = nn.Linear(4, width)
        self.history = nn.GRU(width + 1, width, batch_first=True)
        self.query = nn.Sequential(nn.Linear(2 * width + 1, width), nn.ReLU())
        self.stop, self.move = nn.Linear(width, 1), nn.Linear(width, width)

    def forward(self, steps: Steps, token: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """Logits `[B, T, 1 + K]`, and the GRU's state as the memory."""
        geometry = [steps.turn.sin(), steps.turn.cos(), steps.distance / 3, steps.visited.float()]
        candidates = self.direction(torch.stack(geometry, dim=3))
        around = candidates.new_zeros(*token.shape, candidates.shape[3])
        if steps.captions is not None:
            sectors = self.words(steps.captions).sum(dim=3) / 8
            candidates = candidates + sectors.take_along_dim(steps.sector[..., None], dim=2)
            around = sectors.mean(dim=2)

        state, memory = self.history(torch.cat([around, token[..., None]], dim=2), memory)
        text, _ = self.reader(self.words(steps.words))
        attention = (state @ text.transpose(1, 2)).masked_fill(steps.words[:, None] == 0, -1e9)
        read = attention.softmax(dim=2) @ text
        query = self.query(torch.cat([state, read, token[..., None]], dim=2))
        moves = (candidates * self.move(query)[:, :, None]).sum(dim=3)
        return torch.cat([self.stop(query), moves], dim=2), memory
