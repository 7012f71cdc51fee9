"""The agent `lstm`. It is fast on a CPU, as each layer processes all time steps in one call.

The `token` is the reward token: a number that tells the agent how much nearer to the goal its next
action should take it. `Steps` describes the other inputs and the letters in the shapes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from wayword.navigation.agents import features
from wayword.navigation.agents.bilstm import BiLstm
from wayword.navigation.agents.observation_encoder import Condition, ObservationEncoder, last_moves
from wayword.navigation.agents.protocol import select_rows
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.agents.transformer import split_heads
from wayword.navigation.buildings.observation import STOP
from wayword.text.vocabulary import PAD


class LayerState(NamedTuple):
    """A layer's projection of the words `[B, L, ...]`, and its LSTM's states `[B, width]`."""

    words: Tensor
    hidden: Tensor
    cell: Tensor


class Memory(NamedTuple):
    """The encoded instruction, layer states, cumulative reward tokens and last action vectors."""

    text: Tensor
    lower_state: LayerState | None
    upper_state: LayerState | None
    token_sums: Tensor
    actions: Tensor | None


class LstmAgent(nn.Module):
    """A stack of two LSTMs over the steps, each of which attends to the instruction.

    No attention feeds back into the LSTM below it, so there is no Python loop over steps. The upper
    layer can still track its position in the instruction, from what the lower layer attended to.

    The reward token enters only after both layers. An LSTM that remembered past tokens would learn
    to find the goal from them and ignore the instruction, which fails at test time, when every
    token is +1. Past tokens enter only through `features.tokens_since_visit`.
    """

    select_memory = staticmethod(select_rows)

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        width = spec.width
        words = nn.Embedding(spec.words, width)
        nn.init.normal_(words.weight, std=0.5)
        self.language = BiLstm(spec, words)
        self.senses = ObservationEncoder(spec)
        self.enter = nn.Linear(3 * width, width)  # Makes the lower layer's input.
        self.condition = Condition(spec)
        self.lower, self.upper = AttentiveLstm(spec), AttentiveLstm(spec)
        self.query = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2 * width))
        self.key = nn.Linear(width, width)
        self.undo = nn.Linear(2, width, bias=False) if spec.cues else None  # Embeds past tokens.
        self.evidence = nn.Linear(4 * spec.heads, width, bias=False)

    def forward(self, steps: Steps, token: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """Return the logits `[B, T, 1 + K]` of STOP and each candidate, and the next memory."""
        if memory is None:
            text = self.language(steps.words)
            memory = Memory(text, None, None, token.new_zeros(len(token), 1), None)
        text, lower_state, upper_state, token_sums, last_actions = memory
        new_sums = token_sums[:, -1:] + token.cumsum(dim=1) / self.condition.scale
        token_sums = torch.cat([token_sums, new_sums], dim=1)
        actions, overlap = self.senses(steps, self.language.words.weight, text)
        instruction = text[:, :1].expand(-1, token.shape[1], -1)
        moves = last_moves(actions, last_actions, steps)
        panorama, mask = actions[:, :, STOP], steps.words != PAD
        state = self.enter(torch.cat([moves, panorama, instruction], dim=2))
        state, lower_evidence, lower_state = self.lower(state, lower_state, text, mask, overlap)
        state, upper_evidence, upper_state = self.upper(state, upper_state, text, mask, overlap)

        keys = self.key(actions)
        if self.undo is not None:
            keys = keys + self.undo(features.tokens_since_visit(token_sums, steps))
        if overlap is not None:
            evidence = torch.cat([lower_evidence, upper_evidence], dim=3)
            evidence = torch.cat([evidence, features.adjacent_mean(evidence)], dim=3)
            keys = keys + self.evidence(features.per_action(evidence, steps))
        shift, query = self.query(self.condition(state, token)).chunk(2, dim=2)
        scores = (keys + shift[:, :, None]).relu() @ query[..., None]
        logits = scores[..., 0] / query.shape[2] ** 0.5
        return logits, Memory(text, lower_state, upper_state, token_sums, actions[:, -1])


class AttentiveLstm(nn.Module):
    """An LSTM over the steps, whose output attends to the instruction."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        width, self.heads = spec.width, spec.heads
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.query = nn.Linear(width, width)
        self.words = nn.Linear(width, 2 * width + spec.heads)
        # How strongly each head's attention favours the words that the captions mention.
        self.pull = nn.Parameter(torch.ones(spec.heads, 1, 1))
        self.out = nn.Linear(2 * width + 2 * spec.heads, width)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(spec.dropout)

    def forward(
        self,
        inputs: Tensor,
        before: LayerState | None,
        text: Tensor,
        mask: Tensor,
        overlap: Tensor | None,
    ) -> tuple[Tensor, Tensor, LayerState]:
        """Return the outputs `[B, T, width]`, the evidence `[B, T, 8, heads]`, and the new state.

        The evidence measures how well the caption of each of the panorama's 8 sectors matches the
        words that a head attends to. It is the sum over words of `overlap * attention * gate`,
        where the gate is learned and `overlap` is how strongly the caption mentions the word.
        """
        width = inputs.shape[2]
        state = None if before is None else (before.hidden[None], before.cell[None])
        hidden, (last_hidden, cell) = self.lstm(inputs, state)
        words = self.words(text) if before is None else before.words
        keys, values, gates = words.split([width, width, self.heads], dim=2)
        gates = gates.sigmoid().transpose(1, 2)[:, :, None]
        queries = split_heads(self.query(hidden), self.heads)
        scores = queries @ split_heads(keys, self.heads).transpose(2, 3)
        scores = scores / (width // self.heads) ** 0.5
        if overlap is not None:
            scores = scores + self.pull * gates * overlap.amax(dim=2)[:, None]
        attention = scores.masked_fill(~mask[:, None, None], -torch.inf).softmax(dim=3)
        attended = (attention @ split_heads(values, self.heads)).transpose(1, 2).flatten(2)
        if overlap is None:
            evidence = hidden.new_zeros(*hidden.shape[:2], 1, self.heads)
        else:
            evidence = features.EVIDENCE_SCALE * overlap @ (attention * gates).permute(0, 2, 3, 1)
        context = self.dropout(torch.cat([hidden, attended], dim=2))
        update = self.out(torch.cat([context, evidence.mean(dim=2), evidence.amax(dim=2)], dim=2))
        return self.norm(inputs + update), evidence, LayerState(words, last_hidden[0], cell[0])
