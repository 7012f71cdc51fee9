"""The agent `vlnbert`: Recurrent VLN-BERT (Hong et al. 2021).

It is conditioned on the reward token, a number that says how good the next action should be, as in
appendix B of Bundele et al. 2024. `Steps` describes the inputs and the letters in the shapes.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents.observation_encoder import (
    Condition,
    ObservationEncoder,
    last_moves,
    unpadded,
)
from wayword.navigation.agents.protocol import select_rows
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.agents.transformer import Attention, Context, FeedForward, LanguageEncoder
from wayword.text.vocabulary import PAD


class Memory(NamedTuple):
    """What the agent carries from one step to the next.

    Attributes:
        text: The encoded instruction.
        contexts: The keys and values of the instruction, cached for each block.
        state: The recurrent state vector.
        actions: The embeddings of the previous step's candidate actions.
    """

    text: Tensor
    contexts: list[Context]
    state: Tensor
    actions: Tensor | None


class VlnBert(nn.Module):
    """An agent whose history is one recurrent state vector.

    In each block, the state and the actions attend to the words, and then to each other. The state
    starts as the instruction's `[CLS]`. The logits are the state's attention scores over the
    actions in the last block.
    """

    select_memory = staticmethod(select_rows)

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.language = LanguageEncoder(spec)
        self.senses = ObservationEncoder(spec)
        self.recur = nn.Sequential(nn.Linear(2 * spec.width, spec.width), nn.LayerNorm(spec.width))
        cross_spec = replace(spec, dropout=spec.cross_dropout)
        self.blocks = nn.ModuleList(Block(cross_spec) for _ in range(spec.cross_layers))

    def forward(self, steps: Steps, token: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """Return the logits of each step's actions, and the memory after the last step."""
        text, contexts, state, last_actions = memory or self._first_memory(steps.words)
        actions, _ = self.senses(steps, self.language.words.weight, text)
        moves = last_moves(actions, last_actions, steps)
        mask = F.pad(steps.allowed, (1, 0), value=True)  # The state vector comes first.
        logits = []
        actions_and_moves = zip(unpadded(actions, steps), moves.unbind(1), strict=True)
        for step, (step_actions, move) in enumerate(actions_and_moves):
            action_count = step_actions.shape[1]
            step_mask = mask[:, step, : 1 + action_count]
            state = self.recur(torch.cat([state, move], dim=1))
            state, scores = self._step(state, step_actions, contexts, token[:, step], step_mask)
            logits.append(F.pad(scores, (0, actions.shape[2] - action_count)))
        return torch.stack(logits, dim=1), Memory(text, contexts, state, actions[:, -1])

    def _first_memory(self, words: Tensor) -> Memory:
        text = self.language(words, words != PAD)
        contexts = [block.cross.context(text, words != PAD) for block in self._blocks]
        return Memory(text, contexts, text[:, 0], None)

    def _step(
        self, state: Tensor, actions: Tensor, contexts: list[Context], token: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the next `state[B, width]`, and the logits of `actions[B, 1 + K, width]`."""
        sequence = torch.cat([state[:, None], actions], dim=1)
        *blocks, last_block = self._blocks
        for block, words in zip(blocks, contexts[:-1], strict=True):
            sequence = block.cross_attend(sequence, words, token)
            context = block.attention.context(sequence, mask)
            sequence = block.feedforward(block.attention(sequence, context))
        # Nothing reads the actions after the last block, so that block updates only the state.
        sequence = last_block.cross_attend(sequence, contexts[-1], token)
        state, context = sequence[:, :1], last_block.attention.context(sequence, mask)
        logits = last_block.attention.scores(state, context)[:, 0, 1:]
        return last_block.feedforward(last_block.attention(state, context))[:, 0], logits

    @property
    def _blocks(self) -> list["Block"]:
        return cast(list[Block], list(self.blocks))


class Block(nn.Module):
    """Cross-attention and then self-attention, each preceded by reward-token conditioning."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.before_cross, self.before_self = Condition(spec), Condition(spec)
        self.cross, self.attention = Attention(spec), Attention(spec)
        self.feedforward = FeedForward(spec)

    def cross_attend(self, sequence: Tensor, words: Context, reward_token: Tensor) -> Tensor:
        """Cross-attend from `sequence[B, 2 + K, width]`, the state and actions, to the words.

        The state is conditioned on the reward token both before and after the cross-attention.
        """
        sequence = self.cross(self.before_cross.first(sequence, reward_token), words)
        return self.before_self.first(sequence, reward_token)
