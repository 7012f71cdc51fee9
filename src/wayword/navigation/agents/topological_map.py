"""The topological map that an agent builds from the candidates that it sees. It has no weights.

A candidate is a neighbouring viewpoint that the agent can move to. Shapes are for `B` episodes, `T`
new steps, `S` steps so far (the new ones included) and `K` candidates.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from wayword.common.errors import InputError
from wayword.navigation.agents.steps import Steps
from wayword.navigation.buildings.graph import NOWHERE
from wayword.navigation.buildings.observation import STOP

MAP_WIDTH = 14
"""The number of features in `MapView.features`."""

_UNREACHABLE = 1e4
"""The distance that stands for "no known path". Infinity would give NaN in the arithmetic."""


class TopologicalMap(NamedTuple):
    """The graph that the `S` steps so far have revealed. Every edge is assumed to go both ways.

    Attributes:
        viewpoint: `[B, S]`: where the agent stood at each step.
        candidate: `[B, S, K]`: the candidates of each step, padded with `NOWHERE`.
        edge_metres: `[B, S, K]`: the distance to each candidate.
        metres: `[B, S, S]`: the length of the shortest known path between two steps' viewpoints.
        depth: `[B, S]`: the number of moves from the start to each step's viewpoint, along the
            shortest path that was known at that step.
        is_approached: `[B, S]`: whether the agent has got nearer to that step's viewpoint with
            every move since it last reached a new viewpoint.
    """

    viewpoint: Tensor
    candidate: Tensor
    edge_metres: Tensor
    metres: Tensor
    depth: Tensor
    is_approached: Tensor

    @classmethod
    def empty(cls, steps: Steps) -> TopologicalMap:
        """Return a map of no steps, with the batch size and the device of `steps`."""
        ids, metres = steps.age[:, :0], steps.distance[:, :0]  # Both are `[B, 0, K]`.
        is_approached = steps.valid[:, :0, 0]
        return cls(ids[..., 0], ids, metres, metres[..., :0], metres[..., 0], is_approached)


class MapView(NamedTuple):
    """The map's features, distances and routes, as they were known at each of the `T` new steps.

    Attributes:
        features: `[B, T, 1 + K, MAP_WIDTH]`: features of where each action leads on the map.
        visited: `[B, T, K]`: whether the agent has stood on each candidate.
        metres_back: `[B, T, S]`: the length of the shortest known path to each step so far.
        first_move: `[B, T, S, K]`: the action that leads towards each candidate of each earlier
            step. It is `STOP` if there is no path, or if that candidate has since been visited.
        is_adjacent: `[B, T, S, K]`: whether that earlier candidate is also a candidate now.
        is_approached: `[B, T, S]`: `TopologicalMap.is_approached`, as it was at each new step.
    """

    features: Tensor
    visited: Tensor
    metres_back: Tensor
    first_move: Tensor
    is_adjacent: Tensor
    is_approached: Tensor


def concat_steps(before: Tensor, now: Tensor, padding: float = 0) -> Tensor:
    """Concatenate two tensors `[B, steps, K, ...]` along the steps, padded to the larger `K`."""
    width, inner = max(before.shape[2], now.shape[2]), (0, 0) * (now.ndim - 3)
    parts = [F.pad(x, (*inner, 0, width - x.shape[2]), value=padding) for x in (before, now)]
    return torch.cat(parts, dim=1)


def extend(graph: TopologicalMap, steps: Steps) -> tuple[TopologicalMap, MapView]:
    """Add steps to a map. Return the new map, and a view in which no step sees a later step."""
    if steps.viewpoint is None or steps.candidate is None:
        raise InputError("these steps have no viewpoint or candidate; make them with Steps.stack")
    old_count, new_count = graph.viewpoint.shape[1], steps.viewpoint.shape[1]
    graph = TopologicalMap(
        torch.cat([graph.viewpoint, steps.viewpoint], dim=1),
        concat_steps(graph.candidate, steps.candidate, NOWHERE),
        concat_steps(graph.edge_metres, steps.distance),
        F.pad(graph.metres, (0, new_count, 0, new_count), value=_UNREACHABLE),
        F.pad(graph.depth, (0, new_count)),
        F.pad(graph.is_approached, (0, new_count)),
    )
    index = torch.arange(old_count + new_count, device=graph.viewpoint.device)
    new_step = index[old_count:, None]
    earlier, so_far = index < new_step, index <= new_step  # Both are `[T, S]`.

    # [B, T, K, S]: whether candidate k of step t is the viewpoint of step s.
    is_at_step = (steps.candidate[..., None] == graph.viewpoint[:, None, None]) & earlier[:, None]
    edge_metres = torch.where(is_at_step, steps.distance[..., None], _UNREACHABLE)
    edge, via_candidate = edge_metres.min(dim=2)
    same_place = (steps.viewpoint[..., None] == graph.viewpoint[:, None]) & so_far
    metres_back, via, from_start, is_approached = _update_distances(graph, edge, same_place)

    # [B, T, S, K]: the present action, if any, that goes straight to candidate k of step s.
    is_unvisited = _first_visit(graph)[:, None] > new_step[..., None]
    is_unvisited = is_unvisited & earlier[..., None] & (graph.candidate != NOWHERE)[:, None]
    direct_action = _actions_to(graph.candidate, steps.candidate) * earlier[..., None]
    can_backtrack = (metres_back > 0) & (metres_back < _UNREACHABLE)
    backtrack_action = torch.where(can_backtrack, 1 + via_candidate.gather(2, via), STOP)
    is_adjacent = direct_action != STOP
    first_move = torch.where(is_adjacent, direct_action, backtrack_action[..., None]) * is_unvisited

    # A current candidate may have been seen earlier from another viewpoint. Each such sighting
    # gives another path to it from the start. Find the length of each of those paths.
    other_action = (direct_action * (metres_back > 0)[..., None]).flatten(2)
    other_metres = (from_start[..., None] + graph.edge_metres[:, None]).flatten(2)
    features = _features(steps, metres_back, graph.depth[:, old_count:], other_action, other_metres)
    visited = is_at_step.any(dim=3)
    return graph, MapView(features, visited, metres_back, first_move, is_adjacent, is_approached)


def _update_distances(graph: TopologicalMap, edge: Tensor, same_place: Tensor) -> list[Tensor]:
    """Update `metres`, `depth` and `is_approached` in place, one new step at a time.

    Args:
        graph: The map, padded for the new steps.
        edge: `[B, T, S]`: the length of the edge from each new step to each earlier step.
        same_place: `[B, T, S]`: whether the two steps were at the same viewpoint.

    Returns:
        Four tensors `[B, T, S]`, as known at step `t`: the metres to step `s`, the earlier step
        whose viewpoint comes next on the path to `s`, the metres from the start to `s`, and
        `is_approached`.
    """
    metres, depth, is_approached, rows = graph.metres, graph.depth, graph.is_approached, []
    for new_index, step in enumerate(range(edge.shape[2] - edge.shape[1], edge.shape[2])):
        metres_back, via = (edge[:, new_index, :, None] + metres).min(dim=1)
        metres_back = metres_back.masked_fill(same_place[:, new_index], 0.0).clamp(max=_UNREACHABLE)
        torch.minimum(metres, metres_back[:, :, None] + metres_back[:, None], out=metres)
        is_at_start, towards_start = same_place[:, new_index, :1], via[:, :1]
        depth[:, step, None] = (depth.gather(1, towards_start) + 1) * ~is_at_start
        is_new = ~same_place[:, new_index, :step].any(dim=1, keepdim=True)
        is_approached.copy_(is_new | (is_approached & (metres_back < metres[:, step - 1])))
        rows.append((metres_back, via, metres[:, 0].clone(), is_approached.clone()))
    return [torch.stack(column, dim=1) for column in zip(*rows, strict=True)]


def _first_visit(graph: TopologicalMap) -> Tensor:
    """Return the step at which each candidate `[B, S, K]` was first visited, or `S` if never."""
    total = graph.viewpoint.shape[1]
    steps_left = torch.arange(total, 0, -1, device=graph.viewpoint.device, dtype=torch.float32)
    is_visit = graph.candidate[..., None] == graph.viewpoint[:, None, None]
    return total - (is_visit * steps_left).amax(dim=3)


def _actions_to(places: Tensor, candidate: Tensor) -> Tensor:
    """Return the action `[B, T, S, K]` that goes straight to each of `places[B, S, K]`.

    The actions are those of `candidate[B, T, K]`, and the result is `STOP` where none goes there.
    """
    flat = places.flatten(1)[:, None, None]
    actions = torch.arange(1, 1 + candidate.shape[2], device=places.device, dtype=torch.int16)
    real_actions = actions * (candidate != NOWHERE)
    matching_actions = (candidate[..., None] == flat) * real_actions[..., None]
    return matching_actions.amax(dim=2).long().view(*candidate.shape[:2], *places.shape[1:])


def _features(
    steps: Steps, metres_back: Tensor, depth: Tensor, action: Tensor, other_metres: Tensor
) -> Tensor:
    """Return features `[B, T, 1 + K, MAP_WIDTH]` that show whether each move is a detour.

    Instructions mostly describe shortest paths, so a move to a place with a shorter known path from
    the start is probably wrong. `other_metres[B, T, N]` holds the lengths of `N` other paths from
    the start. `action[B, T, N]` is the move to each path's end, or STOP if no move goes there.
    """
    metres_from_start = metres_back[..., :1].clamp(max=100)
    metres = metres_from_start + F.pad(steps.distance, (1, 0))
    alternatives = torch.zeros_like(metres).scatter_add(2, action, (action != STOP).float())
    other_metres = other_metres.masked_fill(action == STOP, _UNREACHABLE)
    shortest = metres.scatter_reduce(2, action, other_metres, "amin")
    detour = metres - shortest
    per_action = [
        alternatives.clamp(max=1),
        alternatives / 3,
        (detour / 2).tanh(),
        (4 * detour).tanh(),
        metres / 10,
        (metres - 5).tanh(),
    ]
    per_step = [(depth >= moves).float() for moves in range(2, 7)]
    wasted_moves, is_revisit = steps.step - depth, (metres_back == 0).sum(dim=2) > 1
    per_step += [(wasted_moves / 3).tanh(), is_revisit.float(), steps.valid.sum(dim=2) / 5]
    per_action += [feature[..., None].expand_as(metres) for feature in per_step]
    return torch.stack(per_action, dim=3)
