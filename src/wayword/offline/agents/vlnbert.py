"""Recurrent VLN-BERT (Hong et al. 2021), conditioned as in appendix B of Bundele et al."""

from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from wayword.instructions.vocabulary import PAD
from wayword.offline.agents.senses import Condition, Senses, last_moves
from wayword.offline.agents.transformer import Attention, Context, FeedForward, LanguageEncoder
from wayword.offline.spec import AgentSpec
from wayword.offline.steps import Steps


class Memory(NamedTuple):
    """The instruction, each block's view of it, the state token, and the last step's actions."""

    text: Tensor
    contexts: list[Context]
    state: Tensor
    actions: Tensor | None


class VlnBert(nn.Module):
    """A state token carries the history. It and the actions attend to the words, then each other.

    The state starts as the instruction's `[CLS]`. The logits are its attention scores over the
    actions in the last block.
    """

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.language = LanguageEncoder(spec)
        self.senses = Senses(spec)
        self.recur = nn.Sequential(nn.Linear(2 * spec.width, spec.width), nn.LayerNorm(spec.width))
        inner = replace(spec, dropout=spec.cross_dropout)
        self.blocks = nn.ModuleList(Block(inner) for _ in range(spec.cross_layers))

    def forward(self, steps: Steps, token: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """See `Agent.forward`."""
        text, contexts, state, before = memory or self._begin(steps.words)
        actions, _ = self.senses(steps, self.language.words.weight, text)
        moves = last_moves(actions, before, steps)
        allowed = nn.functional.pad(steps.allowed, (1, 0), value=True)
        widths, logits = allowed.sum(dim=2).amax(dim=0).tolist(), []
        # `unbind` keeps the backward pass linear in T, where indexing would make it quadratic.
        for step, (seen, move) in enumerate(zip(actions.unbind(1), moves.unbind(1), strict=True)):
            width = widths[step]
            state, seen = self.recur(torch.cat([state, move], dim=1)), seen[:, : width - 1]
            for block, context in zip(self.blocks, contexts, strict=True):
                is_last = block is self.blocks[-1]
                state, seen = block(
                    state, seen, context, token[:, step], allowed[:, step, :width], is_last
                )
            logits.append(nn.functional.pad(seen, (0, allowed.shape[2] - width)))
        return torch.stack(logits, dim=1), Memory(text, contexts, state, actions[:, -1])

    def _begin(self, words: Tensor) -> Memory:
        text = self.language(words, words != PAD)
        contexts = [cast(Block, block).cross.context(text, words != PAD) for block in self.blocks]
        return Memory(text, contexts, text[:, 0], None)


class Block(nn.Module):
    """Cross-attention, then self-attention, with the token put into the state before each."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.before_cross, self.before_self = Condition(spec), Condition(spec)
        self.cross, self.attention = Attention(spec), Attention(spec)
        self.feedforward = FeedForward(spec)

    def forward(
        self,
        state: Tensor,
        actions: Tensor,
        words: Context,
        token: Tensor,
        mask: Tensor,
        is_last: bool,
    ) -> tuple[Tensor, Tensor]:
        """The new `state[B, width]`, and `actions[B, 1 + K, width]` or, if last, their logits."""
        both = torch.cat([self.before_cross(state, token)[:, None], actions], dim=1)
        state, actions = self.cross(both, words).split([1, actions.shape[1]], dim=1)
        state = self.before_self(state, token[:, None])
        both = torch.cat([state, actions], dim=1)
        context = self.attention.context(both, mask)
        if is_last:
            logits = self.attention.scores(state, context)[:, 0, 1:]
            return self.feedforward(self.attention(state, context))[:, 0], logits
        both = self.feedforward(self.attention(both, context))
        state, actions = both.split([1, actions.shape[1]], dim=1)
        return state[:, 0], actions
