"""The method `stitch`: DAgger (Ross et al. 2011, https://arxiv.org/abs/1011.0686) from a log alone.

1. Join the log's episodes into one map, and find the distance `d(s, G)` to each logged goal.
   Where the logged routes are taught, that distance is measured through their `waypoints`.

2. That map is a teacher, which can label any state. An action from `s` to `s'` gets::

       extra(a) = |s s'| + d(s', G) - d(s, G)        extra(STOP) = d(s, G)
       q(a | s) = softmax(-extra(a) / soft_targets)

3. The agent minimises, over the states that it is shown::

       -Σ q(a | s) log p(a | instruction, history) + progress * Huber(its estimate of d(s, G))

4. Those states are the teacher's routes and, for the share `own_rollouts`, the agent's own sampled
   walks. Navigation papers call that student forcing (https://arxiv.org/abs/1711.07280).

`augmentation.py` can add new routes, with instructions from a speaker.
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
    stood_on = np.unique(log.paths.flat)
    graph = _visited_subgraph(log.graph, stood_on)
    start, goal = log.paths.start, nearest_to_goals(log, stood_on, GOAL_TOLERANCE)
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
    taught = Paths(graph.routes(start[rows], goal[rows]))
    if routes != "shortest":
        taught = _with_detours(graph, log, rows, taught, routes == "auto")
    return Episodes(
        source=f"the stitched {log.kind} log",
        graph=graph,
        ids=tuple(log.ids[row] for row in rows),
        instructions=tuple(log.instructions[row] for row in rows),
        reference=taught,
        heading=log.heading[rows],
        required=np.ones(len(rows), dtype=bool),
        max_moves=int(taught.lengths.max()),
        is_rebuilt=True,
    )


def _with_detours(graph: Graph, log: Log, rows: Ints, shortest: Paths, only_if_most: bool) -> Paths:
    """Return the routes to teach: the logged one if it stopped at its goal, or else the shortest.

    A logged route loses its small detours, which are taken for mistakes. With `only_if_most`, all
    routes are the shortest unless most episodes have a larger detour.
    """
    is_near = graph.distance(log.paths.end[rows], shortest.end) < SUCCESS_RADIUS
    if not len(arrived := np.flatnonzero(log.stopped[rows] & is_near)):
        return shortest
    walks = log.paths.select(rows[arrived])
    ends = walks.first + walks.lengths
    walks = Paths(np.insert(walks.flat, ends, shortest.end[arrived]), walks.lengths + 1)
    stops = waypoints(graph, walks, MISTAKE_METRES)
    if only_if_most and 2 * (stops.lengths > 2).sum() <= len(rows):
        return shortest
    if log.kind == "expert":  # An expert makes no mistakes, so every detour is kept.
        stops = waypoints(graph, walks)
    chosen = np.arange(len(rows))
    chosen[arrived] = len(rows) + np.arange(len(arrived))
    return Paths.join([shortest, join_waypoints(graph, stops)]).select(chosen)


def _visited_subgraph(graph: Graph, stood_on: Ints) -> Graph:
    """Drop the edges to viewpoints that no episode visited, since the log has no views there."""
    edges = graph.edges[np.isin(graph.edges, stood_on).all(axis=1)]
    return Graph.from_edges(graph.places, graph.position, edges)


# 2. The teacher

_MIN_TEMPERATURE = 1e-3
"""This replaces a temperature of 0. Only actions within about a millimetre then tie."""


def extra_metres(graph: Graph, here: Ints, routes: Paths) -> Floats:
    """Return the metres that each action at `here[B, T]` adds to its route, as `[B, T, 1 + K]`.

    STOP costs the metres that are left. Padding costs infinity, as does a move with no way back.
    """
    waypoint, beyond = next_waypoints(graph, routes, here)
    candidate = graph.neighbour[here]
    valid = candidate != NOWHERE
    candidate = np.where(valid, candidate, here[..., None])
    left = graph.distance(here, waypoint)[..., None]
    through = graph.candidates.distance[here] + graph.distance(candidate, waypoint[..., None])
    moves = np.full(through.shape, np.inf)
    np.subtract(through, left, out=moves, where=valid & np.isfinite(through))
    return np.concatenate([left + beyond[..., None], moves], axis=2)


def teacher_probabilities(extra: Floats, temperature: float) -> Floats:
    """Return `softmax(-extra / temperature)` over the actions, or zeros if the goal has no path."""
    is_lost = np.isinf(extra[..., STOP, None])
    logits = -np.where(is_lost, 0.0, extra) / max(temperature, _MIN_TEMPERATURE)
    probabilities: Floats = softmax(logits, axis=-1)
    return probabilities * ~is_lost


# 3. The loss

_MAX_METRES_LEFT = 20.0
"""The progress loss clips its target here, since a lost agent cannot tell how far off it is."""


@dataclass(frozen=True)
class DaggerBatch(Batch):
    """A batch with the teacher's labels. Its `action` is what the rollout did.

    Attributes:
        target: `[B, T, 1 + K]`: the teacher's probability of each action.
        left: `[B, T]`: the metres to the goal, or infinity where the map has no path to it.
        progress: The weight of the loss on an agent's estimate of those metres.
    """

    target: Tensor
    left: Tensor
    progress: float

    def loss(self, logits: Tensor) -> Tensor:
        """Return the mean cross-entropy between `target` and the logits `[B, T, 1 + K]`."""
        padding = ~self.steps.allowed
        negative_log_prob = -logits.float().masked_fill(padding, -torch.inf).log_softmax(dim=2)
        return self._mean((self.target * negative_log_prob.masked_fill(padding, 0.0)).sum(dim=2))

    def side_loss(self, agent: nn.Module, memory: Any) -> Tensor | None:
        """Return the Huber loss of the agent's `metres_left`, if it has that method."""
        metres_left = getattr(agent, "metres_left", None)
        if metres_left is None or not self.progress:
            return None
        guess, truth = metres_left(memory), self.left.clamp(max=_MAX_METRES_LEFT)
        require(
            isinstance(guess, Tensor) and guess.shape == truth.shape,
            f"the agent's metres_left(memory) must return a tensor [B, T]: {tuple(truth.shape)}",
        )
        errors = F.huber_loss(guess.float() / TYPICAL_METRES, truth / TYPICAL_METRES, "none")
        return self.progress * self._mean(errors)

    def _mean(self, losses: Tensor) -> Tensor:
        is_labelled = (self.action != NO_ACTION) & self.left.isfinite()
        return (losses * is_labelled).sum() / is_labelled.sum()


# 4. DAgger

ROUND_UPDATES = 16
"""The updates in one round of DAgger. One large rollout costs far less than many small ones."""

_ROLLOUT_BATCH = 176
"""The episodes that the agent acts in at once. The sampled actions depend on this number."""

_ROLLOUT_LIMIT = 1.5
"""The agent's rollouts are cut off at this multiple of the routes' 90th-percentile length."""

_SPEAKER_SHARE, _SPEAKER_UNTIL = 0.6, 0.9
"""The speaker's share of the episodes, and the share of the run for which it has that.

Its instructions are plainer than people's, so the end of a run uses only the logged ones.
"""


class Dagger:
    """An endless series of batches, to be taken in order while the agent learns from them.

    The agent acts without gradients, and is then trained on its whole trajectories as on logged
    ones. DAgger therefore works with any agent.

    Args:
        episodes: The result of `stitch_log`.
        views: The views on the log's graph.
        policy: The agent being trained.
        settings: The settings of the run.
        generated: The speaker's episodes on the same map, if there is a speaker.

    Attributes:
        round: The episodes and paths of the present round, `[ROUND_UPDATES, batch, ...]`. Earlier
            weights made them, so a checkpoint must hold them.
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
        # Without dropout, the agent would make few mistakes on instructions that it has learned.
        # The members of an ensemble take turns to act, and all learn from every rollout.
        self._policies = [
            replace(policy, agent=member, dropout=True, impatience=0.0)
            for member in members_of(policy.agent)
        ]
        self._replay = Replay(
            episodes.graph, views, policy.vocabulary, episodes.instructions, policy.max_words
        )
        self._long_route = int(np.percentile(episodes.reference.lengths, 90))
        self.round: dict[str, Tensor] = {}

    def __getitem__(self, number: int) -> DaggerBatch:
        round_number, index = divmod(number, ROUND_UPDATES)
        if index == 0:
            self.round = self._collect_round(round_number)
        rows, viewpoint = self.round["rows"][index].numpy(), self.round["paths"][index].numpy()
        batch = self._labelled(rows, Paths(viewpoint))
        steps = batch.steps
        rng = np.random.default_rng([self._settings.seed, round_number, 1 + index])
        if self._settings.mirror:
            steps = self._replay.mirror_half(steps, rng)
        return replace(batch, steps=steps)

    def episodes(self, rows: Ints) -> DaggerBatch:
        """Return a batch in which the given episodes follow the teacher's routes."""
        return self._labelled(rows, self._episodes.reference.select(rows))

    def _collect_round(self, round_number: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self._settings.seed, round_number, 0])
        rows = self.round_episodes(round_number)
        student, teacher = np.split(rows, [round((self._settings.own_rollouts or 0) * len(rows))])
        word_counts = self._replay.word_counts
        student = student[word_counts[student].argsort(kind="stable")]
        walks = [self._episodes.reference.select(teacher)] if len(teacher) else []
        if len(student):
            rules = Rules(max_moves=int(_ROLLOUT_LIMIT * self._long_route) + 1)
            sampler = _sampling(self._policies[round_number % len(self._policies)], rng)
            episodes = self._episodes.select(student)
            walks.append(rollout(sampler, episodes, self._views, rules, _ROLLOUT_BATCH).paths)
        rows, paths = np.concatenate([teacher, student]), Paths.join(walks)
        # To pad less, batch the long paths together, and sort by the instruction's length.
        is_long = paths.lengths > self._long_route
        order = np.lexsort([np.where(is_long, -1, 1) * word_counts[rows], is_long])
        order = rng.permutation(order.reshape(ROUND_UPDATES, -1))
        return {
            "rows": torch.from_numpy(rows[order]),
            "paths": torch.from_numpy(paths.viewpoint[order]),
        }

    def round_episodes(self, round_number: int) -> Ints:
        """Return the indices of a round's episodes. The speaker's come after the logged ones."""
        settings, logged = self._settings, self._logged_count
        generated = len(self._episodes) - logged
        size = ROUND_UPDATES * min(settings.batch_size, logged)
        share = round(_SPEAKER_SHARE * size) if generated else 0
        speaker_rounds = int(np.ceil(_SPEAKER_UNTIL * settings.updates / ROUND_UPDATES))
        logged_so_far = round_number * size - min(round_number, speaker_rounds) * share
        if not share or round_number >= speaker_rounds:
            return self._shuffled_slice(logged, logged_so_far, size, stream=1)
        rows = self._shuffled_slice(logged, logged_so_far, size - share, stream=1)
        new = logged + self._shuffled_slice(generated, round_number * share, share, stream=4)
        rng = np.random.default_rng([settings.seed, round_number, 0, 5])
        return rng.permutation(np.append(rows, new))

    def _shuffled_slice(self, count: int, first: int, length: int, stream: int) -> Ints:
        """Return `length` indices, from `first` on, of endless shuffled epochs of `count` rows.

        Each `stream` has a random order of its own.
        """
        epoch, index = np.divmod(np.arange(first, first + length), count)
        orders = [
            np.random.default_rng([self._settings.seed, number, 0, stream]).permutation(count)
            for number in range(epoch[0], epoch[-1] + 1)
        ]
        rows: Ints = np.stack(orders)[epoch - epoch[0], index]
        return rows

    def _labelled(self, rows: Ints, paths: Paths) -> DaggerBatch:
        episodes, graph = self._episodes, self._episodes.graph
        # A walk that was cut off is corrected at its last viewpoint too.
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
            left=torch.from_numpy(extra[..., STOP]).float(),
            progress=self._settings.progress or 0.0,
        )


def _sampling(policy: Policy, rng: np.random.Generator) -> Policy:
    """Return a policy that samples its actions, by adding Gumbel noise to the logits."""

    def sampler(observation: Observation, memory: Any, token: Floats) -> tuple[Floats, Any]:
        logits, memory = policy(observation, memory, token)
        return logits + rng.gumbel(size=logits.shape), memory

    return sampler
