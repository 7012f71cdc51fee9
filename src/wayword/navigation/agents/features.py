"""Hand-made features of an observation, which have no learned weights.

Shapes are for `B` episodes, `T` steps, `K` candidate moves (`1 + K` actions, with STOP first) and
`L` instruction words. A panorama has 8 sectors of 45°, each with a caption. The numeric divisors
bring each feature to about unit scale in a Matterport3D building.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from wayword.common.errors import InputError
from wayword.navigation.agents.steps import Steps
from wayword.text.vocabulary import PAD

DIRECTION_WIDTH = 9
ODOMETRY_WIDTH = 13

SIDES = 5
"""The number of sides in `side_weights`: ahead, right, behind, left, and the whole panorama."""

TYPICAL_METRES = 5.0
"""An agent's estimate of its distance to the goal is learned in units of this many metres."""

EVIDENCE_SCALE = 8
"""The factor on an agent's *evidence*: the result of `overlap`, weighted by attention to each word.

The evidence would otherwise be small, because the attention is spread over many words.
"""

_SATURATION_RATE = 0.7  # About ln 2, so that `saturate(1)` is about 0.5.


def directions(steps: Steps) -> Tensor:
    """Return each action's direction and length, as `[B, T, 1 + K, DIRECTION_WIDTH]`.

    The first feature is 1 for STOP, whose other features are 0.
    """
    turn, elevation, distance = steps.turn, steps.elevation, steps.distance
    angles = turn.sin(), turn.cos(), (2 * turn).sin(), (2 * turn).cos()
    extent = 2 * elevation.sin(), elevation.cos(), distance / 3, distance * elevation.sin()
    moves = torch.stack([*angles, *extent], dim=-1)
    actions = F.pad(moves, (1, 0, 1, 0))  # Prepend the STOP feature, and the STOP action.
    actions[:, :, 0, 0] = 1.0
    return actions


def odometry(steps: Steps) -> Tensor:
    """Return the pose after each action, as `[B, T, 1 + K, ODOMETRY_WIDTH]`.

    The pose is relative to the episode's start. The features also give the step count, and whether
    the action returns to a visited viewpoint.
    """
    turn, elevation, distance, visited, is_previous = (
        F.pad(values.float(), (1, 0))
        for values in (steps.turn, steps.elevation, steps.distance, steps.visited, steps.age == 1)
    )
    facing, horizontal = steps.facing[..., None] + turn, distance * elevation.cos()
    move = torch.stack(
        [horizontal * facing.sin(), horizontal * facing.cos(), distance * elevation.sin()], -1
    )
    here = steps.position[:, :, None]
    there = here + move
    from_start = there.norm(dim=-1)
    step = steps.step[..., None].expand_as(from_start)
    location = there[..., 0] / 6, there[..., 1] / 6, there[..., 2] / 1.5, from_start / 6
    heading, near_start = (facing.sin(), facing.cos()), (-from_start / 3).exp()
    outward_progress = (from_start - here.norm(dim=-1)) / 2
    time = step / 8, (step == 0).float(), (-step / 3).exp()
    columns = *heading, *location, outward_progress, *time, visited, is_previous, near_start
    return torch.stack(columns, dim=-1)


def tokens_since_visit(token_sums: Tensor, steps: Steps) -> Tensor:
    """Summarise the reward tokens since each candidate was last visited, as `[B, T, 1 + K, 2]`.

    A reward token measures one step's progress towards the goal, so these features tell how much
    progress a return to the candidate would undo. They are the tanh of the tokens' sum, and the
    tokens' mean. `token_sums[:, t]` is the sum of the tokens before step `t`.
    """
    visit_step = steps.step[..., None] - steps.age
    sum_at_visit = token_sums.gather(1, visit_step.flatten(1)).view_as(steps.age)
    sum_since_visit = token_sums.gather(1, steps.step)[..., None] - sum_at_visit
    columns = sum_since_visit.tanh(), sum_since_visit / steps.age.clamp(min=1)
    return F.pad(torch.stack(columns, dim=3), (0, 0, 1, 0))  # STOP gets zeros.


def overlap(words: Tensor, captions: Tensor, vocabulary_size: int) -> Tensor:
    """Return how strongly each sector's caption mentions each instruction word: `[B, T, 8, L]`.

    The value is `saturate(n)` for a caption that has the word `n` times.
    """
    (batch, length), sectors = words.shape, captions.shape[:3]
    # Count by a word's first position in the instruction, which is far cheaper than comparing
    # every caption word with every instruction word. Position `length` collects all other words.
    positions = torch.arange(length, device=words.device).expand_as(words)
    position_of = words.new_full((batch, vocabulary_size), length)
    position_of.scatter_reduce_(1, words, positions, "amin")
    first_position = position_of.gather(1, words)
    position_of[:, PAD] = length
    caption_positions = position_of.gather(1, captions.flatten(1)).view_as(captions)
    counts = torch.zeros(*sectors, length + 1, device=words.device)
    ones = counts.new_ones(()).expand_as(caption_positions)
    counts.scatter_add_(3, caption_positions, ones)
    return saturate(counts.gather(3, first_position[:, None, None].expand(*sectors, length)))


def mean_caption_vectors(captions: Tensor, table: Tensor, dropout: float = 0.0) -> Tensor:
    """Return the mean vector of each caption's words, as `[B, T, 8, width]`.

    Each word is left out with the probability `dropout`.
    """
    kept = captions != PAD
    if dropout:
        kept &= torch.rand(captions.shape, device=captions.device) >= dropout
    counts = kept.sum(dim=-1).flatten()
    bags = F.embedding_bag(captions[kept], table, counts.cumsum(0) - counts, mode="mean")
    return bags.view(*captions.shape[:3], -1)


def saturate(matches: Tensor) -> Tensor:
    """Map a count of matches to [0, 1): one match gives 0.5, two give 0.75, and so on."""
    return 1 - (-_SATURATION_RATE * matches).exp()


def per_action(sectors: Tensor, steps: Steps) -> Tensor:
    """Turn values for the sectors, `[B, T, 8, X]`, into values for the actions.

    In the result, `[B, T, 1 + K, X]`, a candidate has its own sector's values and STOP has the mean
    over the sectors.
    """
    count = sectors.shape[2]
    candidate_weights = F.one_hot(steps.sector, count).to(sectors.dtype)
    return F.pad(candidate_weights, (0, 0, 1, 0), value=1 / count) @ sectors


def adjacent_mean(sectors: Tensor) -> Tensor:
    """Replace each sector's values, `[B, T, 8, X]`, by the mean of its two neighbours' values."""
    return (sectors.roll(1, dims=2) + sectors.roll(-1, dims=2)) / 2


def side_weights(steps: Steps) -> Tensor:
    """Return the weight of each sector on each side of an action: `[B, T, 1 + K, SIDES, 8]`.

    The sides are ahead of the move, to its right, behind it, to its left, and the whole panorama.
    For STOP the sides are relative to the way that the agent faces.
    """
    if steps.sector_turn is None:
        raise InputError("these steps have no sector_turn; make them with Steps.stack")
    angle = steps.sector_turn[:, :, None] - F.pad(steps.turn, (1, 0))[..., None]
    ahead, right = angle.cos(), angle.sin()
    # Each side has a logit for each sector. A larger factor gives a narrower field of view, and
    # the 0.4 turns right and left a little forwards.
    right_behind_left = 4 * (0.4 * ahead + right), -2 * ahead, 4 * (0.4 * ahead - right)
    # Normalise by hand, because `softmax` is slow on a CPU over so short a dimension.
    weights = torch.stack([8 * ahead, *right_behind_left, torch.zeros_like(ahead)], dim=3).exp()
    return weights / weights.sum(dim=4, keepdim=True)
