"""Implicit Q-learning (Kostrikov et al. 2021, https://arxiv.org/abs/2110.06169).

This is `--method iql`, and the worked example of a `wayword.Method`. It uses only the public API,
so a copy of this file runs from anywhere, as `--method your_copy:IQL`.

It minimises the paper's equations 5 to 7 together, over the logged actions alone::

    L_V = E[|τ - 1(u < 0)| u²]                     with u = Q_target(s, a) - V(s)
    L_Q = E[(r + gamma V(s') - Q(s, a))²]
    L_π = -E[min(exp(β u), 100) log π(a | s)]

A state is the instruction and the episode so far. Unlike the paper, there is one Q network, not
two, and one optimiser for all three losses. Reaching the move limit is treated as termination, with
no bootstrapping, since the agent sees how many moves it has made.
"""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword import LogBatch

_MAX_WEIGHT = 100.0
"""The paper clips the advantage weights here, so that no one action dominates a batch."""


class IQL(nn.Module):
    """IQL's critics and losses. The policy is the run's agent, which acts without the critics.

    Args:
        new_agent: Builds a network like the agent, with one output for each action.
        gamma: The discount.
        expectile: τ. At 0.5, V is the value of the logged behaviour. Near 1, V is the value of the
            best logged actions.
        beta: β, the inverse temperature. At 0 this is behaviour cloning.
        target_rate: How far the target network moves towards Q at each update.
    """

    def __init__(
        self,
        new_agent: Callable[[], nn.Module],
        gamma: float = 0.5,
        expectile: float = 0.7,
        beta: float = 3.0,
        target_rate: float = 0.05,
    ) -> None:
        super().__init__()
        if not (0 <= gamma <= 1 and 0 < expectile < 1 and beta >= 0 and 0 < target_rate <= 1):
            raise ValueError("gamma, expectile and target_rate are from 0 to 1, and beta from 0")
        self.gamma, self.expectile, self.beta, self.rate = gamma, expectile, beta, target_rate
        self.q, self.v = new_agent(), new_agent()
        self.target = deepcopy(self.q).requires_grad_(False)

    def loss(self, agent: nn.Module, batch: LogBatch) -> dict[str, Tensor]:
        """Return the value, Q and policy losses on a batch of whole episodes."""
        is_logged, action = batch.action >= 0, batch.action.clamp(min=0)[..., None]

        def outputs(network: nn.Module) -> Tensor:
            logits: Tensor = network(batch.steps, batch.token, None)[0]
            return logits.float()

        def taken(values: Tensor) -> Tensor:
            return values.gather(2, action)[..., 0][is_logged]

        # An agent has one output for each action. V is the output for STOP, which always exists.
        v = outputs(self.v)[..., 0]
        with torch.no_grad():
            q_target = taken(outputs(self.target.eval()))
            next_v = F.pad(v[:, 1:], (0, 1)).masked_fill(batch.terminated | batch.truncated, 0.0)
            backup = (batch.reward + self.gamma * next_v)[is_logged]
        advantage = q_target - v[is_logged]
        weight = (self.beta * advantage.detach()).exp().clamp(max=_MAX_WEIGHT)
        log_prob = outputs(agent).masked_fill(~batch.steps.allowed, -torch.inf).log_softmax(dim=2)
        expectile_weight = (self.expectile - (advantage < 0).float()).abs()
        return {
            "value_loss": (expectile_weight * advantage**2).mean(),
            "q_loss": F.mse_loss(taken(outputs(self.q)), backup),
            "policy_loss": -(weight * taken(log_prob)).mean(),
        }

    @torch.no_grad()
    def after_update(self) -> None:
        """Move the target network towards Q."""
        for target, online in zip(self.target.parameters(), self.q.parameters(), strict=True):
            target.lerp_(online, self.rate)
