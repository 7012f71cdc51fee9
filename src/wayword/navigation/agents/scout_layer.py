"""One layer of `scout`, which tracks its position in the instruction and looks for landmarks.

A panorama has 8 sectors, each with a caption. An instruction word that a caption mentions is a
landmark, and its overlap is the strength of the match. `Steps` describes the letters in the shapes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wayword.navigation.agents.features import EVIDENCE_SCALE, SIDES
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.buildings.observation import STOP


class Landmarks(NamedTuple):
    """How strongly the captions mention each of the instruction's `L` words.

    Attributes:
        overlap: `[B, T, 8, L]`: the overlap with each sector's caption.
        now: `[B, T, L]`: the largest overlap at this step.
        before: `[B, T, L]`: the largest overlap at any earlier step.
        side_weights: `[B, T, 1 + K, SIDES, 8]`: how much each sector counts towards each side of
            an action. The sides are ahead, right, behind, left, and the whole panorama.
    """

    overlap: Tensor
    now: Tensor
    before: Tensor
    side_weights: Tensor


class LayerState(NamedTuple):
    """A layer's projections of the words, and its LSTM's two states `[B, width]`."""

    keys: Tensor
    values: Tensor
    gates: Tensor
    padding_bias: Tensor
    hidden: Tensor
    cell: Tensor


class ScoutLayer(nn.Module):
    """An LSTM over the steps, whose output attends to the instruction.

    All the heads share one key and one value for each word, which makes a step cheap when acting. A
    head may bias its attention towards words in the current captions, or away from words in earlier
    captions.
    """

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        width, heads, half = spec.width, spec.heads, spec.width // 2
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.query = nn.Linear(width, heads * (half + 2))  # Each head also has two overlap weights.
        self.key, self.value = nn.Linear(width, half, bias=False), nn.Linear(width, half)
        self.gate = nn.Linear(width, heads)
        self.out = nn.Linear(width + heads * half, width)
        self.sensed = nn.Linear((SIDES + 1) * heads, width, bias=False)  # Embeds the evidence.
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(spec.dropout)

    def begin(self, text: Tensor, mask: Tensor) -> LayerState:
        """Return the first state, for the instruction `text[B, L, width]` with `mask[B, L]`."""
        keys, zeros = self.key(text), torch.zeros_like(text[:, 0])
        gates = self.gate(text).sigmoid().mT.contiguous()[:, None]
        padding_bias = torch.where(mask, 0.0, -1e4)[:, None]
        keys = keys / keys.shape[2] ** 0.5
        return LayerState(keys, self.value(text), gates, padding_bias, zeros, zeros)

    def forward(
        self, inputs: Tensor, state: LayerState, landmarks: Landmarks | None
    ) -> tuple[Tensor, Tensor | None, LayerState]:
        """Return the outputs `[B, T, width]`, the evidence `[B, T, 8, heads]`, and the new state.

        The evidence measures how well each sector's caption matches the words that a head attends
        to. It is the sum over words of `overlap * attention * gate`, where the gate is learned.
        """
        hidden, (last, cell) = self.lstm(inputs, (state.hidden[None], state.cell[None]))
        projected = self.query(hidden).unflatten(2, (self.gate.out_features, -1))
        query, now_weight, before_weight = projected.split([projected.shape[3] - 2, 1, 1], dim=3)
        scores = torch.baddbmm(state.padding_bias, query.flatten(1, 2), state.keys.mT)
        scores = scores.view(*query.shape[:3], -1)
        if landmarks is not None:
            seen_now, seen_before = landmarks.now[:, :, None], landmarks.before[:, :, None]
            bias = (1 + now_weight) * seen_now + before_weight * seen_before
            scores = scores + state.gates * bias
        attention = scores.softmax(dim=3)
        attended = (attention.flatten(1, 2) @ state.values).view(*hidden.shape[:2], -1)
        update, evidence = self.out(self.dropout(torch.cat([hidden, attended], dim=2))), None
        if landmarks is not None:
            evidence = landmarks.overlap @ (EVIDENCE_SCALE * attention * state.gates).mT
            sides = (landmarks.side_weights[:, :, STOP] @ evidence).flatten(2)
            update = update + self.sensed(torch.cat([sides, evidence.amax(dim=2)], dim=2))
        return self.norm(inputs + update), evidence, state._replace(hidden=last[0], cell=cell[0])
