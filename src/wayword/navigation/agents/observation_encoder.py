"""The inputs that all the built-in agents share: words, actions and the reward token."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents import features
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.buildings.observation import STOP

CAPTION_DROPOUT = 0.25


class ObservationEncoder(nn.Module):
    """Embed STOP and each candidate, from its direction and what is seen that way."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.spec, width = spec, spec.width
        self.place = nn.Linear(
            features.DIRECTION_WIDTH + spec.cues * features.ODOMETRY_WIDTH, width
        )
        self.norm = nn.LayerNorm(width)
        if spec.views == "captions":
            self.caption = nn.Linear(width, width)
            if spec.cues:
                self.matched = nn.Linear(width, width)
        if spec.views == "features":
            self.feature = feature_encoder(spec)

    def forward(self, steps: Steps, table: Tensor, text: Tensor) -> tuple[Tensor, Tensor | None]:
        """The actions' vectors `[B, T, 1 + K, width]`, and `features.overlap` if it applies.

        Args:
            steps: What is seen.
            table: `[words, width]`: the instruction's own word vectors, which embed captions too.
            text: `[B, L, width]`: the encoded instruction.
        """
        steps = self.visible(steps)
        place, overlap = features.directions(steps), None
        if self.spec.cues:
            place = torch.cat([place, features.odometry(steps)], dim=-1)
        actions = self.place(place)
        if steps.captions is not None:
            sectors = self.caption(self._bags(steps.captions, table))
            if self.spec.cues:
                overlap = features.overlap(steps.words, steps.captions, len(table))
                sectors = (
                    sectors + (overlap.flatten(1, 2) @ self.matched(text)).view_as(sectors) / 2
                )
            actions = actions + features.towards(sectors, steps)
        if steps.features is not None:
            # As in Recurrent VLN-BERT, STOP has no view.
            actions = actions + F.pad(self.feature(steps.features), (0, 0, 1, 0))
        return self.norm(actions), overlap

    def visible(self, steps: Steps) -> Steps:
        """What the agent may see of the steps.

        A dense token is about as large as the edge that was taken. An agent that sees the edges'
        lengths learns to match the two, and ignores the instruction.
        """
        return steps if self.spec.lengths else steps.without_lengths()

    def _bags(self, captions: Tensor, table: Tensor) -> Tensor:
        is_noisy = self.training and self.spec.cues
        return features.caption_means(captions, table, CAPTION_DROPOUT if is_noisy else 0.0)


class Condition(nn.Module):
    """Put the reward token into a state, by addition or by concatenation (section 5.6).

    The paper adds the bare number to every coordinate, a shift that the next layer norm would take
    out of the residual stream. Here the token is first embedded, with a flag for exactly 0.
    """

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.scale, is_added = spec.token_scale, spec.conditioning == "add"
        self.embed = nn.Linear(2, spec.width if is_added else spec.width // 4)
        self.merge = None if is_added else nn.Linear(spec.width + spec.width // 4, spec.width)

    def forward(self, state: Tensor, token: Tensor) -> Tensor:
        """`state[..., width]`, conditioned on `token[...]`."""
        embedded = self.embed(torch.stack([token / self.scale, (token == 0).float()], dim=-1))
        merged: Tensor = (
            state + embedded if self.merge is None else self.merge(torch.cat([state, embedded], -1))
        )
        return merged

    def first(self, tokens: Tensor, token: Tensor) -> Tensor:
        """`tokens[B, N, width]`, with the first of them conditioned on `token[B]`."""
        first, rest = torch.split(tokens, [1, tokens.shape[1] - 1], dim=1)
        return torch.cat([self(first, token[:, None]), rest], dim=1)


def feature_encoder(spec: AgentSpec) -> nn.Module:
    """From a view's image features to a vector of the agent's width."""
    linear = nn.Linear(spec.feature_width, spec.width)
    return nn.Sequential(nn.Dropout(spec.dropout), linear, nn.LayerNorm(spec.width))


def unpadded(actions: Tensor, steps: Steps) -> list[Tensor]:
    """Each step's `actions[B, 1 + K, width]`, without the candidates that no episode has then."""
    counts = steps.allowed.sum(dim=2).amax(dim=0).tolist()
    # `unbind` keeps the backward pass linear in T, where indexing would make it quadratic.
    return [seen[:, :count] for seen, count in zip(actions.unbind(1), counts, strict=True)]


def chosen(actions: Tensor, action: Tensor) -> Tensor:
    """From vectors `[..., 1 + K, width]`, those of `action[...]`; zeros where no move was made."""
    index = action[..., None, None].expand(*action.shape, 1, actions.shape[-1])
    return actions.gather(-2, index).squeeze(-2) * (action != STOP)[..., None]


def last_moves(actions: Tensor, before: Tensor | None, steps: Steps) -> Tensor:
    """`[B, T, width]`: the vector of the move that led to each step.

    `before[B, 1 + K, width]` holds the actions of the step before these, if there was one.
    """
    first = chosen(actions[:, 0] if before is None else before, steps.last_action[:, 0])
    return torch.cat([first[:, None], chosen(actions[:, :-1], steps.last_action[:, 1:])], dim=1)
