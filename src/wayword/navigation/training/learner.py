"""One gradient update, for behaviour cloning, DAgger or a `Method` that has its own loss.

Reward-conditioned behaviour cloning is algorithm 1 of Bundele et al. 2024
(https://arxiv.org/abs/2403.18454), which minimises::

    -log p(a_t | instruction, history, token_t)

`token_t` is the reward token, a number that says how good the action `a_t` is.
"""

import torch
from torch import Tensor, nn

from wayword.common.torch.descent import descend
from wayword.common.torch.hardware import has_foreach
from wayword.navigation.agents.ensemble import members_of
from wayword.navigation.training.batches import Batch
from wayword.navigation.training.methods import CheckedMethod
from wayword.navigation.training.muon import Muon, hidden_matrices
from wayword.navigation.training.presets import Recipe


class Learner:
    """An agent with its optimiser, AdamW. With `muon`, Muon updates the hidden matrices instead."""

    def __init__(
        self,
        agent: nn.Module,
        recipe: Recipe,
        bfloat16: bool = False,
        muon: bool = False,
        method: CheckedMethod | None = None,
    ) -> None:
        self.agent, self.clip, self.bfloat16 = agent, recipe.clip, bfloat16
        self.device = next(agent.parameters()).device
        self.method = method
        self._modules = nn.ModuleList([agent, method] if method else [agent])
        matrices = hidden_matrices(self._modules) if muon else []
        muon_weights = set(matrices)
        adamw_weights = [w for w in self._modules.parameters() if w not in muon_weights]
        self.optimiser = torch.optim.AdamW(
            [{"params": adamw_weights}],
            betas=recipe.betas,
            weight_decay=recipe.weight_decay,
            fused=has_foreach(self.device),
        )
        self.optimisers: dict[str, torch.optim.Optimizer] = {"optimiser": self.optimiser}
        """The optimisers, keyed by the names under which a checkpoint stores them."""
        self.terms: dict[str, float] = {}
        """The named terms of a method's last loss."""
        if matrices:
            self.optimisers["muon"] = Muon(matrices, recipe.weight_decay)

    def update(self, batch: Batch, learning_rate: float) -> float:
        """Take one optimiser step on a batch. Return its cross-entropy, or the method's loss.

        Raises:
            FloatingPointError: If the loss or its gradient is not finite. No weight is changed.
        """
        self._modules.train()
        batch = batch.to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            results = [self._losses(member, batch) for member in members_of(self.agent)]
        losses, terms = zip(*results, strict=True)
        self.descend(torch.stack(losses).mean(), learning_rate)
        if self.method:
            self.method.after_update()
        self.terms = {
            name: torch.stack([each[name] for each in terms]).mean().item() for name in terms[0]
        }
        return self.terms.pop("loss")

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        """Take one optimiser step on any loss. Raise `FloatingPointError` if it is not finite."""
        descend(self._modules, self.optimisers.values(), loss, learning_rate, self.clip)

    def _losses(self, agent: nn.Module, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the loss to minimise, and the named terms to log."""
        if self.method:
            terms = self.method.terms(agent, batch)
            return terms["loss"], terms
        logits, memory = agent(batch.steps, batch.token, None)
        loss = cross_entropy = batch.loss(logits)
        if extra_loss := getattr(agent, "extra_loss", None):
            loss = loss + extra_loss(batch.steps, batch.token, memory)
        if (auxiliary_loss := batch.auxiliary_loss(agent, memory)) is not None:
            loss = loss + auxiliary_loss
        return loss, {"loss": cross_entropy}
