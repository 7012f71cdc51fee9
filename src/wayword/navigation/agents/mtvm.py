"""The multimodal transformer with variable-length memory (Lin et al. 2022), conditioned as in
appendix B of Bundele et al.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents import features
from wayword.navigation.agents.observation_encoder import (
    Condition,
    ObservationEncoder,
    chosen,
    unpadded,
)
from wayword.navigation.agents.protocol import select_rows
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.agents.transformer import Attention, LanguageEncoder, Layer
from wayword.text.vocabulary import PAD

# The authors' settings.
_MASKED_SHARE = 0.5
_LANGUAGE_WEIGHT = 6.0
_CROSS_WEIGHT = 2.0


class Memory(NamedTuple):
    """The instruction, the bank `[B, moves, width]`, and what the last step could add to it."""

    text: Tensor
    bank: Tensor
    entries: Tensor | None


class Mtvm(nn.Module):
    """The history is a bank with one vector for each move: the output of the action taken.

    At every step the bank and the actions pass through a cross-modal encoder with the words, whose
    `[CLS]` carries the token. An MLP scores each action's output.
    """

    select_memory = staticmethod(select_rows)

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        width, inner = spec.width, replace(spec, dropout=spec.cross_dropout)
        self.language = LanguageEncoder(spec)
        self.senses = ObservationEncoder(spec)
        self.condition = Condition(spec)
        self.layers = nn.ModuleList(
            CrossLayer(inner, updates_words=depth < spec.cross_layers - 1)
            for depth in range(spec.cross_layers)
        )
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.remember = nn.Sequential(
            nn.Linear(width + features.DIRECTION_WIDTH, width), nn.LayerNorm(width)
        )
        self.age = nn.Embedding(32, width)
        nn.init.normal_(self.age.weight, std=0.3)

    def forward(self, steps: Steps, token: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """See `Agent.forward`."""
        words, allowed = steps.words != PAD, steps.allowed
        if memory is None:
            text = self.language(steps.words, words)
            memory = Memory(text, text[:, :0], None)
        text, bank, entries = memory
        actions, _ = self.senses(steps, self.language.words.weight, text)
        directions, logits = features.directions(self.senses.visible(steps)), []
        for step, seen in enumerate(unpadded(actions, steps)):
            if entries is not None:
                entry = self.remember(chosen(entries, steps.last_action[:, step]))
                bank = torch.cat([bank, entry[:, None]], dim=1)
            width = seen.shape[1]
            seen = self._encode(text, words, bank, seen, allowed[:, step, :width], token[:, step])
            logits.append(F.pad(self.head(seen)[..., 0], (0, allowed.shape[2] - width)))
            entries = torch.cat([seen, directions[:, step, :width]], dim=2)
        return torch.stack(logits, dim=1), Memory(text, bank, entries)

    def extra_loss(self, steps: Steps, token: Tensor, memory: Memory) -> Tensor:
        """The consistency loss: both encoders should answer alike with half of the words hidden.

        The cross-modal part is taken at one step, drawn from those that every episode reached.
        """
        words = steps.words != PAD
        shown = words & (torch.rand(words.shape, device=words.device) >= _MASKED_SHARE)
        shown[:, 0] = True
        masked = self.language(steps.words, shown)
        reached = 1 + int((steps.last_action != 0).all(dim=0).sum())
        step = int(torch.randint(reached, ()))
        now, bank = steps.at(step), memory.bank[:, :step]
        seen, allowed = (
            self.senses(now, self.language.words.weight, memory.text)[0][:, 0],
            now.allowed[:, 0],
        )
        whole = self._encode(memory.text, words, bank, seen, allowed, token[:, step])
        partial = self._encode(masked, shown, bank, seen, allowed, token[:, step])
        language = two_way_kl(memory.text, masked, words)
        return _LANGUAGE_WEIGHT * language + _CROSS_WEIGHT * two_way_kl(whole, partial, allowed)

    def _encode(
        self,
        text: Tensor,
        words: Tensor,
        bank: Tensor,
        actions: Tensor,
        allowed: Tensor,
        token: Tensor,
    ) -> Tensor:
        """One step of the cross-modal encoder: the actions' outputs, `[B, 1 + K, width]`."""
        text = self.condition.first(text, token)
        moves = bank.shape[1]
        age = torch.arange(moves, device=bank.device).flip(0).clamp(max=self.age.num_embeddings - 1)
        seen = torch.cat([bank + self.age(age), actions], dim=1)
        present = F.pad(allowed, (moves, 0), value=True)
        for layer in self.layers:
            text, seen = layer(text, words, seen, present, actions.shape[1])
        return seen


class CrossLayer(nn.Module):
    """Words and views attend to each other with shared weights, and then each to themselves.

    Nothing reads the words or the bank after the last layer, so it updates only the actions.
    """

    def __init__(self, spec: AgentSpec, updates_words: bool) -> None:
        super().__init__()
        self.cross, self.views = Attention(spec), Layer(spec)
        self.words = Layer(spec) if updates_words else None

    def forward(
        self, text: Tensor, words: Tensor, seen: Tensor, present: Tensor, actions: int
    ) -> tuple[Tensor, Tensor]:
        """`text[B, L, width]` and `seen[B, N, width]`, updated where their masks are true."""
        informed = self.cross(seen, self.cross.context(text, words))
        if self.words is None:
            return text, self.views(informed, present, last=actions)
        text = self.cross(text, self.cross.context(seen, present))
        return self.words(text, words), self.views(informed, present)


def two_way_kl(first: Tensor, second: Tensor, mask: Tensor) -> Tensor:
    """KL(p, q) + KL(q, p) between two outputs `[B, N, width]`, where `mask[B, N]` is true.

    As in the authors' code, each channel is a distribution over the `N` tokens, each side is
    pulled towards a fixed copy of the other, and the mean is over all the elements.
    """
    p, q = (
        x.float().masked_fill(~mask[..., None], -1e4).log_softmax(dim=1) for x in (first, second)
    )
    each = p.detach().exp() * (p.detach() - q) + q.detach().exp() * (q.detach() - p)
    return each[mask].mean()
