"""The method `stitch`: DAgger (Ross et al. 2011, https://arxiv.org/abs/1011.0686) from a log alone.

1. Join the recorded episodes (the log) into one navigation graph (the map), and find the distance
   `d(s, G)` from each viewpoint `s` to each logged goal `G`. Some routes make a deliberate detour,
   and their distance is measured through the `waypoints` of that detour.

2. Shortest paths on the map act as the teacher, which can label any state. An action from `s` to
   `s'` adds `extra` metres to the route, and gets the target probability `q`::

       extra(a) = |s s'| + d(s', G) - d(s, G)        extra(STOP) = d(s, G)
       q(a | s) = softmax(-extra(a) / soft_targets)

3. The agent minimises, over the states that it is shown::

       -Σ q(a | s) log p(a | instruction, history) + progress * Huber(its estimate of d(s, G))

4. In a share `own_rollouts` of the episodes the agent samples its own actions, which is called
   student forcing (https://arxiv.org/abs/1711.07280). The other episodes follow the teacher.

`soft_targets`, `progress` and `own_rollouts` are training settings. `augmentation.py` can add new
routes, with instructions from a speaker.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn import functional as F

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.navigation.agents.ensemble import members_of
from wayword.navigation.agents.features import TYPICAL_METRES
from wayword.navigation.agents.policy import AgentPolicy
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS, Episodes
from wayword.navigation.buildings.graph import NOWHERE, Graph
from wayword.navigation.buildings.observation import STOP, Observation, Policy
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.logs.log import NO_ACTION, Log, actions_along, nearest_to_goals
from wayword.navigation.stitch.waypoints import (
    MISTAKE_METRES,
    join_waypoints,
    next_waypoints,
    waypoints,
)
from wayword.navigation.training.batches import Batch, Replay
from wayword.navigation.training.presets import Routes
from wayword.navigation.training.settings import RunSettings

# 1. The map

GOAL_TOLERANCE = 1.0
"""A visited viewpoint within this many metres of a goal's coordinates counts as that goal."""


def stitch_log(log: Log, routes: Routes = "shortest") -> Episodes:
    """Rebuild the map from a log, and return an episode for each goal that has a route on it.

    The new graph keeps the viewpoint numbers of `log.graph`, so the log's views fit it too.
    """
    visited = np.unique(log.paths.flat)
    graph = _visited_subgraph(log.graph, visited)
    start, goal = log.paths.start, nearest_to_goals(log, visited, GOAL_TOLERANCE)
    rows = np.flatnonzero(goal != NOWHERE)
    rows = rows[np.isfinite(graph.distance(start[rows], goal[rows]))]
    unvisited_goals = int((goal == NOWHERE).sum())
    require(
        2 * len(rows) > len(log),
        f"the log is too sparse for `stitch`: it joins only {len(rows) / len(log):.1%} of its "
        f"starts to their goals ({len(rows)} of {len(log)}), and no walk stood within "
        f"{GOAL_TOLERANCE:g} m of {unvisited_goals} of the goals; log more walks in each "
        "building, or use --method sparse, which needs no map",
    )
    teacher_routes = Paths(graph.routes(start[rows], goal[rows]))
    if routes != "shortest":
        teacher_routes = _with_detours(graph, log, rows, teacher_routes, routes == "auto")
    return Episodes(
        source=f"the stitched {log.kind} log",
        graph=graph,
        ids=tuple(log.ids[row] for row in rows),
        instructions=tuple(log.instructions[row] for row in rows),
        reference=teacher_routes,
        heading=log.heading[rows],
        required=np.ones(len(rows), dtype=bool),
        max_moves=int(teacher_routes.lengths.max()),
        is_rebuilt=True,
    )


def _with_detours(
    graph: Graph, log: Log, rows: Ints, shortest: Paths, only_if_most_detour: bool
) -> Paths:
    """Return the routes to teach: the logged one if it stopped at its goal, or else the shortest.

    Small detours are treated as mistakes, and are removed from the logged routes. With
    `only_if_most_detour`, the result is `shortest` unless most episodes have a large detour.
    """
    is_near = graph.distance(log.paths.end[rows], shortest.end) < SUCCESS_RADIUS
    if not len(arrived := np.flatnonzero(log.stopped[rows] & is_near)):
        return shortest
    walks = log.paths.select(rows[arrived])
    ends = walks.first + walks.lengths  # Append each goal, since a walk may have stopped near it.
    walks = Paths(np.insert(walks.flat, ends, shortest.end[arrived]), walks.lengths + 1)
    route_waypoints = waypoints(graph, walks, MISTAKE_METRES)
    has_detour = route_waypoints.lengths > 2  # The start and the goal are always waypoints.
    if only_if_most_detour and has_detour.sum() <= len(rows) / 2:
        return shortest
    if log.kind == "expert":  # An expert makes no mistakes, so every detour is kept.
        route_waypoints = waypoints(graph, walks)
    chosen = np.arange(len(rows))  # An index into the shortest routes followed by the logged ones.
    chosen[arrived] = len(rows) + np.arange(len(arrived))
    return Paths.join([shortest, join_waypoints(graph, route_waypoints)]).select(chosen)


def _visited_subgraph(graph: Graph, visited: Ints) -> Graph:
    """Drop the edges to viewpoints that no episode visited, since the log has no views there."""
    edges = graph.edges[np.isin(graph.edges, visited).all(axis=1)]
    return Graph.from_edges(graph.places, graph.position, edges)


# 2. The teacher

_MIN_TEMPERATURE = 1e-3
"""The lowest temperature of the teacher's softmax, in metres, which avoids dividing by 0. At this
temperature, only routes whose lengths are within about a millimetre share any probability."""


def extra_metres(graph: Graph, here: Ints, routes: Paths) -> Floats:
    """Return the metres that each action at `here[B, T]` adds to its route, as `[B, T, 1 + K]`.

    `here` holds the viewpoints of `B` episodes over `T` steps. The actions are STOP and `K` moves.
    For STOP, the value is the remaining distance to the goal. The value is infinite for padding,
    and for a move after which the goal cannot be reached.
    """
    waypoint, metres_after_waypoint = next_waypoints(graph, routes, here)
    candidate = graph.neighbour[here]
    valid = candidate != NOWHERE
    candidate = np.where(valid, candidate, here[..., None])
    metres_to_waypoint = graph.distance(here, waypoint)[..., None]
    via_move = graph.candidates.distance[here] + graph.distance(candidate, waypoint[..., None])
    extra = np.full(via_move.shape, np.inf)
    np.subtract(via_move, metres_to_waypoint, out=extra, where=valid & np.isfinite(via_move))
    metres_to_goal = metres_to_waypoint + metres_after_waypoint[..., None]
    return np.concatenate([metres_to_goal, extra], axis=2)


def teacher_probabilities(extra: Floats, temperature: float) -> Floats:
    """Return `softmax(-extra / temperature)` over the actions, or zeros if the goal has no path."""
    is_unreachable = np.isinf(extra[..., STOP, None])
    logits = -np.where(is_unreachable, 0.0, extra) / max(temperature, _MIN_TEMPERATURE)
    probabilities: Floats = softmax(logits, axis=-1)
    return probabilities * ~is_unreachable


# 3. The loss

_MAX_METRES_LEFT = 20.0
"""The target of the distance-to-goal loss is clipped to this many metres, since a lost agent cannot
tell how far off it is."""


@dataclass(frozen=True)
class DaggerBatch(Batch):
    """A batch with the teacher's labels. Its `action` is the action taken, and is not the label.

    Attributes:
        target: `[B, T, 1 + K]`: the teacher's probability of each action.
        metres_left: `[B, T]`: the metres to the goal, or infinity where the map has no path to it.
        progress_weight: The weight of the loss on an agent's estimate of those metres.
    """

    target: Tensor
    metres_left: Tensor
    progress_weight: float

    def loss(self, logits: Tensor) -> Tensor:
        """Return the mean cross-entropy between `target` and the logits `[B, T, 1 + K]`."""
        padding = ~self.steps.allowed
        negative_log_prob = -logits.float().masked_fill(padding, -torch.inf).log_softmax(dim=2)
        return self._mean((self.target * negative_log_prob.masked_fill(padding, 0.0)).sum(dim=2))

    def auxiliary_loss(self, agent: nn.Module, memory: Any) -> Tensor | None:
        """Return the weighted Huber loss of the agent's estimate of the metres to the goal.

        The result is `None` if the agent has no method `metres_left`, or if the weight is 0.
        """
        estimator = getattr(agent, "metres_left", None)
        if estimator is None or not self.progress_weight:
            return None
        estimate, metres = estimator(memory), self.metres_left.clamp(max=_MAX_METRES_LEFT)
        require(
            isinstance(estimate, Tensor) and estimate.shape == metres.shape,
            f"the agent's metres_left(memory) must return a tensor [B, T]: {tuple(metres.shape)}",
        )
        errors = F.huber_loss(estimate.float() / TYPICAL_METRES, metres / TYPICAL_METRES, "none")
        return self.progress_weight * self._mean(errors)

    def _mean(self, losses: Tensor) -> Tensor:
        is_labelled = (self.action != NO_ACTION) & self.metres_left.isfinite()
        return (losses * is_labelled).sum() / is_labelled.sum()


# 4. DAgger

ROUND_UPDATES = 16
"""The number of updates in one round of DAgger. Their episodes are all collected at the start of
the round, because one large rollout costs far less than many small ones."""

_ROLLOUT_BATCH = 176
"""The batch size of a rollout. With another size, the same seed would sample other actions."""

_ROLLOUT_LIMIT = 1.5
"""The agent's rollouts are cut off at this multiple of the routes' 90th-percentile length."""

_SPEAKER_SHARE, _SPEAKER_UNTIL = 0.6, 0.9
"""Generated episodes are 60% of each round, during the first 90% of training.

The speaker's instructions are plainer than people's, so training ends on logged episodes alone.
"""

_LOGGED_STREAM, _GENERATED_STREAM, _MIXING_STREAM = 1, 4, 5
"""Suffixes of the random seed, which select independent random streams."""


class Dagger:
    """An endless series of batches, to be taken in order while the agent learns from them.

    The agent acts without gradients, and its complete trajectories are then replayed for training,
    just as logged episodes are. DAgger therefore works with any agent.

    Args:
        episodes: The result of `stitch_log`.
        views: The views on the log's graph.
        policy: The agent being trained.
        settings: The run's training settings.
        generated: The speaker's episodes on the same map, if there is a speaker.

    Attributes:
        round: The episodes and paths of the present round, `[ROUND_UPDATES, batch, ...]`. They were
            sampled with earlier weights and cannot be recomputed, so a checkpoint stores them.
    """

    def __init__(
        self,
        episodes: Episodes,
        views: Views,
        policy: AgentPolicy,
        settings: RunSettings,
        generated: Episodes | None = None,
    ) -> None:
        self._logged_count = len(episodes)
        if generated is not None:
            episodes = episodes.joined(generated)
        self._episodes, self._views, self._settings = episodes, views, settings
        # Dropout stays on, or the agent would make too few mistakes to learn to recover from them.
        # The members of an ensemble take turns to act, and all learn from every rollout.
        self._policies = [
            replace(policy, agent=member, dropout=True, impatience=0.0)
            for member in members_of(policy.agent)
        ]
        self._replay = Replay(
            episodes.graph, views, policy.vocabulary, episodes.instructions, policy.max_words
        )
        self._long_length = int(np.percentile(episodes.reference.lengths, 90))
        self.round: dict[str, Tensor] = {}

    def __getitem__(self, number: int) -> DaggerBatch:
        round_number, index = divmod(number, ROUND_UPDATES)
        if index == 0:
            self.round = self._collect_round(round_number)
        rows, viewpoint = self.round["rows"][index].numpy(), self.round["paths"][index].numpy()
        batch = self._labelled(rows, Paths(viewpoint))
        if not self._settings.mirror:
            return batch
        rng = np.random.default_rng([self._settings.seed, round_number, 1 + index])
        return replace(batch, steps=self._replay.mirror_half(batch.steps, rng))

    def episodes(self, rows: Ints) -> DaggerBatch:
        """Return a batch in which the given episodes follow the teacher's routes."""
        return self._labelled(rows, self._episodes.reference.select(rows))

    def _collect_round(self, round_number: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self._settings.seed, round_number, 0])
        rows = self.round_episodes(round_number)
        student_count = round((self._settings.own_rollouts or 0) * len(rows))
        student, teacher = rows[:student_count], rows[student_count:]
        word_counts = self._replay.word_counts
        student = student[word_counts[student].argsort(kind="stable")]
        walks = [self._episodes.reference.select(teacher)] if len(teacher) else []
        if len(student):
            rules = Rules(max_moves=int(_ROLLOUT_LIMIT * self._long_length) + 1)
            sampler = _sampling(self._policies[round_number % len(self._policies)], rng)
            episodes = self._episodes.select(student)
            walks.append(rollout(sampler, episodes, self._views, rules, _ROLLOUT_BATCH).paths)
        rows, paths = np.concatenate([teacher, student]), Paths.join(walks)
        # To reduce padding, batch the long paths together, after the others. The others are sorted
        # from the shortest instruction to the longest, and the long paths in the opposite order.
        # The batch in which the two groups meet then has instructions of similar lengths too.
        is_long = paths.lengths > self._long_length
        order = np.lexsort([np.where(is_long, -1, 1) * word_counts[rows], is_long])
        order = rng.permutation(order.reshape(ROUND_UPDATES, -1))
        return {
            "rows": torch.from_numpy(rows[order]),
            "paths": torch.from_numpy(paths.viewpoint[order]),
        }

    def round_episodes(self, round_number: int) -> Ints:
        """Return the indices of a round's episodes, in random order.

        The logged episodes are numbered first, and then the speaker's episodes.
        """
        settings, logged_count = self._settings, self._logged_count
        generated_count = len(self._episodes) - logged_count
        size = ROUND_UPDATES * min(settings.batch_size, logged_count)
        generated_per_round = round(_SPEAKER_SHARE * size) if generated_count else 0
        speaker_rounds = int(np.ceil(_SPEAKER_UNTIL * settings.updates / ROUND_UPDATES))
        generated_so_far = min(round_number, speaker_rounds) * generated_per_round
        logged_so_far = round_number * size - generated_so_far
        if not generated_per_round or round_number >= speaker_rounds:
            return self._shuffled_slice(logged_count, logged_so_far, size, _LOGGED_STREAM)
        logged_per_round = size - generated_per_round
        rows = self._shuffled_slice(logged_count, logged_so_far, logged_per_round, _LOGGED_STREAM)
        generated_rows = logged_count + self._shuffled_slice(
            generated_count, generated_so_far, generated_per_round, _GENERATED_STREAM
        )
        rng = np.random.default_rng([settings.seed, round_number, 0, _MIXING_STREAM])
        return rng.permutation(np.append(rows, generated_rows))

    def _shuffled_slice(self, count: int, first: int, length: int, stream: int) -> Ints:
        """Chain endless permutations of `range(count)`, and return `[first : first + length]`."""
        epoch, index = np.divmod(np.arange(first, first + length), count)
        orders = [
            np.random.default_rng([self._settings.seed, number, 0, stream]).permutation(count)
            for number in range(epoch[0], epoch[-1] + 1)
        ]
        rows: Ints = np.stack(orders)[epoch - epoch[0], index]
        return rows

    def _labelled(self, rows: Ints, paths: Paths) -> DaggerBatch:
        episodes, graph = self._episodes, self._episodes.graph
        # Treat every path as ending in STOP, so that a truncated one's last state is labelled too.
        actions = actions_along(graph, paths, np.ones(len(rows), dtype=bool))
        steps, actions = self._replay.steps(rows, paths.viewpoint, episodes.heading[rows], actions)
        _, length, width = steps.allowed.shape
        extra = extra_metres(graph, paths.viewpoint[:, :length], episodes.reference.select(rows))
        target = teacher_probabilities(extra[..., :width], self._settings.soft_targets or 0.0)
        return DaggerBatch(
            steps=steps,
            token=torch.zeros(actions.shape),
            action=torch.from_numpy(actions),
            target=torch.from_numpy(target).float(),
            metres_left=torch.from_numpy(extra[..., STOP]).float(),
            progress_weight=self._settings.progress or 0.0,
        )


def _sampling(policy: Policy, rng: np.random.Generator) -> Policy:
    """Return a policy that samples its actions, by adding Gumbel noise to the logits."""

    def sampler(observation: Observation, memory: Any, token: Floats) -> tuple[Floats, Any]:
        logits, memory = policy(observation, memory, token)
        return logits + rng.gumbel(size=logits.shape), memory

    return sampler
