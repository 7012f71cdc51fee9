"""The encoders of actions and of the reward token that the built-in agents share.

The reward token is a number that tells the agent how good its next action should be. `Steps`
describes the other inputs and the letters in the shapes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.navigation.agents import features
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.buildings.observation import STOP

CAPTION_DROPOUT = 0.25
"""The share of a caption's words that are hidden in training, against overfitting."""


class ObservationEncoder(nn.Module):
    """Embed STOP and each candidate, from its direction and what is seen that way."""

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.spec, width = spec, spec.width
        cue_width = features.ODOMETRY_WIDTH if spec.cues else 0
        self.place = nn.Linear(features.DIRECTION_WIDTH + cue_width, width)
        self.norm = nn.LayerNorm(width)
        if spec.views == "captions":
            self.caption = nn.Linear(width, width)
            if spec.cues:
                self.matched = nn.Linear(width, width)
        if spec.views == "features":
            self.feature = image_feature_encoder(spec)

    def forward(self, steps: Steps, table: Tensor, text: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the actions' vectors `[B, T, 1 + K, width]`, and `features.overlap` or `None`.

        Args:
            steps: The observations.
            table: `[words, width]`: the instruction's word embeddings, which embed captions too.
            text: `[B, L, width]`: the encoded instruction.
        """
        steps = self.visible(steps)
        geometry, overlap = features.directions(steps), None
        if self.spec.cues:
            geometry = torch.cat([geometry, features.odometry(steps)], dim=-1)
        actions = self.place(geometry)
        if steps.captions is not None:
            dropout = CAPTION_DROPOUT if self.training and self.spec.cues else 0.0
            sectors = self.caption(features.mean_caption_vectors(steps.captions, table, dropout))
            if self.spec.cues:
                overlap = features.overlap(steps.words, steps.captions, len(table))
                matched_words = overlap.flatten(1, 2) @ self.matched(text)
                sectors = sectors + matched_words.view_as(sectors) / 2
            actions = actions + features.per_action(sectors, steps)
        if steps.features is not None:
            # As in Recurrent VLN-BERT, STOP has no view.
            actions = actions + F.pad(self.feature(steps.features), (0, 0, 1, 0))
        return self.norm(actions), overlap

    def visible(self, steps: Steps) -> Steps:
        """Return the steps without their edges' lengths, unless `spec.lengths` is true.

        The dense reward token is the decrease in the distance to the goal, so it is close to the
        length of the edge taken. An agent that sees the lengths learns to pick the edge whose
        length matches the token, and ignores the instruction.
        """
        return steps if self.spec.lengths else steps.without_lengths()


class Condition(nn.Module):
    """Condition a state on the reward token.

    `spec.conditioning` chooses the method. `scalar` adds the token itself to every element of the
    state, as in section 5.6 of Bundele et al. A later layer norm cancels such a uniform shift.
    `add` and `concat` embed the token and a flag for `token == 0`. They then add that embedding to
    the state, or concatenate the two.
    """

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__()
        self.scale, is_concatenated = spec.token_scale, spec.conditioning == "concat"
        width = spec.width // 4 if is_concatenated else spec.width
        self.embed = None if spec.conditioning == "scalar" else nn.Linear(2, width)
        self.merge = nn.Linear(spec.width + width, spec.width) if is_concatenated else None

    def forward(self, state: Tensor, token: Tensor) -> Tensor:
        """Return `state[..., width]`, conditioned on `token[...]`."""
        if self.embed is None:
            return state + token[..., None]
        inputs = torch.stack([token / self.scale, (token == 0).float()], dim=-1)
        embedded: Tensor = self.embed(inputs)
        if self.merge is None:
            return state + embedded
        merged: Tensor = self.merge(torch.cat([state, embedded], dim=-1))
        return merged

    def first(self, sequence: Tensor, token: Tensor) -> Tensor:
        """Return `sequence[B, N, width]` with its first vector conditioned on `token[B]`."""
        first, rest = torch.split(sequence, [1, sequence.shape[1] - 1], dim=1)
        return torch.cat([self(first, token[:, None]), rest], dim=1)


def image_feature_encoder(spec: AgentSpec) -> nn.Module:
    """Build the layers that map a view's image features to the agent's width."""
    linear = nn.Linear(spec.feature_width, spec.width)
    return nn.Sequential(nn.Dropout(spec.dropout), linear, nn.LayerNorm(spec.width))


def unpadded(actions: Tensor, steps: Steps) -> list[Tensor]:
    """Split `actions` into a tensor per step, each cut to that step's largest number of actions."""
    counts = steps.allowed.sum(dim=2).amax(dim=0).tolist()
    # `unbind` keeps the backward pass linear in T, where indexing would make it quadratic.
    return [vectors[:, :count] for vectors, count in zip(actions.unbind(1), counts, strict=True)]


def gather_action(actions: Tensor, action: Tensor) -> Tensor:
    """Pick the vector of each `action[...]` from `[..., 1 + K, width]`. STOP gives zeros."""
    index = action[..., None, None].expand(*action.shape, 1, actions.shape[-1])
    return actions.gather(-2, index).squeeze(-2) * (action != STOP)[..., None]


def last_moves(actions: Tensor, before: Tensor | None, steps: Steps) -> Tensor:
    """Return the vector of the move that led to each step, as `[B, T, width]`.

    `before[B, 1 + K, width]` holds the action vectors of the step before `steps`. It is `None` at
    an episode's start.
    """
    previous_actions = actions[:, 0] if before is None else before
    first = gather_action(previous_actions, steps.last_action[:, 0])[:, None]
    later = gather_action(actions[:, :-1], steps.last_action[:, 1:])
    return torch.cat([first, later], dim=1)
