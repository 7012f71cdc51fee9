"""A global action space: choose among all unvisited places seen, but move one edge at a time.

At each step, the candidates are the neighbouring viewpoints. A candidate of an earlier step that is
still unvisited can be reached by backtracking. Shapes are for `B` episodes, `T` new steps, `S`
steps so far and `K` candidates.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents.topological_map import MapView, concat_steps
from wayword.navigation.buildings.observation import STOP

KEY_WIDTH = 16
"""The width of each past candidate's attention key. It is small, as every step scores every key."""

_MIN_PROBABILITY = 1e-7
"""This is added to every move's probability, so that no logit is minus infinity."""


class PastCandidates(NamedTuple):
    """The key `[B, S, K, KEY_WIDTH]` and log-probability `[B, S, K]` of each candidate so far."""

    keys: Tensor
    log_probs: Tensor


class GlobalActions(nn.Module):
    """Score each unvisited past candidate, and add its probability to the first move towards it.

    The agent still outputs one move to a neighbour at each step, so any simulator can run it.

    A move to a visited candidate gets only the probability of the unvisited places beyond it. With
    `retraces`, that move also keeps its local score, since an instruction may lead back there.

    While backtracking, the agent may head for a place only if every move of the backtrack has
    brought it nearer to that place. This rule prevents oscillation.
    """

    def __init__(self, width: int, retraces: bool = False) -> None:
        super().__init__()
        self.retraces = retraces
        self.query = nn.Linear(width, KEY_WIDTH + 4)  # A query, and four scalar weights.
        nn.init.zeros_(self.query.weight)
        nn.init.zeros_(self.query.bias)

    def forward(
        self,
        logits: Tensor,
        keys: Tensor,
        state: Tensor,
        map_view: MapView,
        earlier: PastCandidates | None,
    ) -> tuple[Tensor, PastCandidates]:
        """Return new logits `[B, T, 1 + K]`, and `earlier` extended by these steps' candidates.

        Args:
            logits: `[B, T, 1 + K]`: the local logits, with minus infinity for padding.
            keys: `[B, T, 1 + K, KEY_WIDTH]`: the key to keep for each action.
            state: `[B, T, width]`: the agent's state at each step.
            map_view: The topological map's distances and routes, as known at each step.
            earlier: The candidates of earlier calls, or `None` on the first call.
        """
        is_masked = F.pad(map_view.visited, (1, 0)) & (not self.retraces)
        local_log_probs = logits.masked_fill(is_masked, -torch.inf)
        local_log_probs = local_log_probs.clamp(min=-1e4).log_softmax(dim=2)
        past = PastCandidates(keys[:, :, 1:], local_log_probs[:, :, 1:].clamp(min=-20))
        if earlier is not None:
            past = PastCandidates(*map(concat_steps, earlier, past))

        query, weights = self.query(state).split([KEY_WIDTH, 4], dim=2)
        score_weight, near_bias, far_bias, per_metre = weights.float()[..., None, None].unbind(2)
        match = (query @ past.keys.flatten(1, 2).mT).view_as(map_view.first_move) / KEY_WIDTH**0.5
        # The learned weights start at 0. The constants below bias an untrained agent against
        # backtracking.
        metres_back = map_view.metres_back.clamp(max=30)[..., None]
        backtrack_bias = far_bias - 2 + (per_metre - 1) * metres_back / 5
        past_logits = (
            match
            + (1 + score_weight) * past.log_probs[:, None]
            + torch.where(map_view.is_adjacent, near_bias - 1, backtrack_bias)
        )
        is_available = map_view.first_move != STOP
        if not self.training:  # In training, the correct action may be to reverse a backtrack.
            is_available &= map_view.is_adjacent | map_view.is_approached[..., None]
        past_weights = past_logits.clamp(-30, 30).exp() * is_available
        weight_per_move = torch.zeros_like(local_log_probs).scatter_add(
            2, map_view.first_move.flatten(2), past_weights.flatten(2)
        )
        return torch.logaddexp(local_log_probs, (weight_per_move + _MIN_PROBABILITY).log()), past
