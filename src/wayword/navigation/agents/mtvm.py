"""The agent `mtvm`: the multimodal transformer with variable-length memory (Lin et al. 2022).

It is conditioned on the reward token, a number that says how good the next action should be, as in
appendix B of Bundele et al. 2024. `Steps` describes the inputs and the letters in the shapes.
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
    gather_action,
    unpadded,
)
from wayword.navigation.agents.protocol import select_rows
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.agents.transformer import Attention, LanguageEncoder, Layer
from wayword.navigation.buildings.observation import STOP
from wayword.text.vocabulary import PAD

# The settings of the consistency loss in the MTVM authors' training script.
_MASKED_SHARE = 0.5
_LANGUAGE_WEIGHT = 6.0
_CROSS_WEIGHT = 2.0

_AGES = 32
"""The number of age embeddings. A memory bank entry's age is the number of moves made since it.

Older entries share the last embedding. An episode of the R4R dataset has at most 30 moves.
"""


class Memory(NamedTuple):
    """The encoded instruction, the memory bank, and the bank's possible next entries."""

    text: Tensor
    bank: Tensor  # `[B, moves, width]`
    entries: Tensor | None  # One vector for each action of the last step.


class Mtvm(nn.Module):
    """An agent whose history is a memory bank, with the output vector of each action taken.

    At every step the bank, the actions and the instruction pass through a cross-modal encoder. The
    instruction's `[CLS]` vector is conditioned on the reward token. An MLP scores each action's
    output.
    """

    select_memory = staticmethod(select_rows)

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        width, cross_spec = spec.width, replace(spec, dropout=spec.cross_dropout)
        self.language = LanguageEncoder(spec)
        self.senses = ObservationEncoder(spec)
        self.condition = Condition(spec)
        self.layers = nn.ModuleList(
            CrossLayer(cross_spec, updates_words=depth < spec.cross_layers - 1)
            for depth in range(spec.cross_layers)
        )
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.remember = nn.Sequential(
            nn.Linear(width + features.DIRECTION_WIDTH, width), nn.LayerNorm(width)
        )
        self.age = nn.Embedding(_AGES, width)
        nn.init.normal_(self.age.weight, std=0.3)

    def forward(self, steps: Steps, token: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """Return the logits `[B, T, 1 + K]` of STOP and each candidate, and the next memory."""
        word_mask, allowed = steps.words != PAD, steps.allowed
        if memory is None:
            text = self.language(steps.words, word_mask)
            memory = Memory(text, text[:, :0], None)
        text, bank, entries = memory
        actions, _ = self.senses(steps, self.language.words.weight, text)
        directions, logits = features.directions(self.senses.visible(steps)), []
        for step, views in enumerate(unpadded(actions, steps)):
            if entries is not None:
                entry = self.remember(gather_action(entries, steps.last_action[:, step]))
                bank = torch.cat([bank, entry[:, None]], dim=1)
            action_count = views.shape[1]
            action_mask = allowed[:, step, :action_count]
            views = self._encode(text, word_mask, bank, views, action_mask, token[:, step])
            logits.append(F.pad(self.head(views)[..., 0], (0, allowed.shape[2] - action_count)))
            entries = torch.cat([views, directions[:, step, :action_count]], dim=2)
        return torch.stack(logits, dim=1), Memory(text, bank, entries)

    def extra_loss(self, steps: Steps, token: Tensor, memory: Memory) -> Tensor:
        """Return the consistency loss: masking half of the words should not change the outputs.

        The loss has a term for the language encoder and a term for the cross-modal encoder. The
        second is computed at one random step, drawn from the steps that every episode reached.
        """
        word_mask = steps.words != PAD
        is_kept = torch.rand(word_mask.shape, device=word_mask.device) >= _MASKED_SHARE
        kept_words = word_mask & is_kept
        kept_words[:, 0] = True  # Always keep `[CLS]`.
        masked_text = self.language(steps.words, kept_words)
        shared_steps = 1 + int((steps.last_action != STOP).all(dim=0).sum())
        step = int(torch.randint(shared_steps, ()))
        this_step, bank = steps.at(step), memory.bank[:, :step]
        actions, _ = self.senses(this_step, self.language.words.weight, memory.text)
        views, allowed = actions[:, 0], this_step.allowed[:, 0]
        unmasked_output = self._encode(memory.text, word_mask, bank, views, allowed, token[:, step])
        masked_output = self._encode(masked_text, kept_words, bank, views, allowed, token[:, step])
        language_loss = two_way_kl(memory.text, masked_text, word_mask)
        cross_loss = two_way_kl(unmasked_output, masked_output, allowed)
        return _LANGUAGE_WEIGHT * language_loss + _CROSS_WEIGHT * cross_loss

    def _encode(
        self,
        text: Tensor,
        word_mask: Tensor,
        bank: Tensor,
        actions: Tensor,
        allowed: Tensor,
        token: Tensor,
    ) -> Tensor:
        """Run the cross-modal encoder for one step. Return action vectors `[B, 1 + K, width]`."""
        text = self.condition.first(text, token)
        moves = bank.shape[1]
        age = torch.arange(moves, device=bank.device).flip(0).clamp(max=self.age.num_embeddings - 1)
        views = torch.cat([bank + self.age(age), actions], dim=1)
        view_mask = F.pad(allowed, (moves, 0), value=True)
        for layer in self.layers:
            text, views = layer(text, word_mask, views, view_mask, actions.shape[1])
        return views


class CrossLayer(nn.Module):
    """A layer of cross-attention between words and views, then self-attention within each.

    The views are the bank's entries followed by the actions. Both directions of the cross-attention
    share their weights. The last layer updates only the actions, since nothing reads the rest.
    """

    def __init__(self, spec: AgentSpec, updates_words: bool) -> None:
        super().__init__()
        self.cross, self.views = Attention(spec), Layer(spec)
        self.words = Layer(spec) if updates_words else None

    def forward(
        self, text: Tensor, word_mask: Tensor, views: Tensor, view_mask: Tensor, action_count: int
    ) -> tuple[Tensor, Tensor]:
        """Update `text[B, L, width]` and `views[B, N, width]`, ignoring masked positions."""
        attended = self.cross(views, self.cross.context(text, word_mask))
        if self.words is None:
            return text, self.views(attended, view_mask, last=action_count)
        text = self.cross(text, self.cross.context(views, view_mask))
        return self.words(text, word_mask), self.views(attended, view_mask)


def two_way_kl(first: Tensor, second: Tensor, mask: Tensor) -> Tensor:
    """Return KL(p, q) + KL(q, p) between outputs `[B, N, width]`, where `mask[B, N]` is true.

    As in the authors' code, `p` and `q` are softmaxes over the `N` positions, taken separately for
    each channel. Each KL term stops the gradient of its first argument. The result is the mean over
    all positions and channels.
    """
    log_p, log_q = (
        x.float().masked_fill(~mask[..., None], -1e4).log_softmax(dim=1) for x in (first, second)
    )
    kl_p_q = log_p.detach().exp() * (log_p.detach() - log_q)
    kl_q_p = log_q.detach().exp() * (log_q.detach() - log_p)
    return (kl_p_q + kl_q_p)[mask].mean()
