"""Roll out any navigation policy on batches of episodes."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from wayword.common.arrays import Bools, Floats, Ints
from wayword.common.errors import InputError, require, require_choice
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS, Episodes
from wayword.navigation.buildings.observation import STOP, Observation, Policy, Walk, checked_logits
from wayword.navigation.buildings.paths import MAX_PATH, Paths
from wayword.navigation.buildings.views import Views

ProtocolName = Literal["self-stop", "beacon", "beacon-no-stop", "beacon-token"]
Revisits = Literal["allow", "forbid"]

_LOWEST_FINITE = np.finfo(np.float64).min


@dataclass(frozen=True)
class Rules:
    """How an episode ends, and which actions an agent may take.

    Every episode ends at the move limit. The protocol decides what can end it sooner. A beacon is
    an oracle that detects when the agent is within `radius` of the goal.

    - `self-stop`: only STOP ends the episode.
    - `beacon`: STOP or the beacon ends the episode.
    - `beacon-no-stop`: only the beacon ends the episode, and STOP is masked.
    - `beacon-token`: only STOP ends the episode. At the goal, the policy's `token` input is 0.

    Attributes:
        protocol: `self-stop`, `beacon`, `beacon-no-stop` or `beacon-token`.
        revisits: `forbid` masks visited candidates, unless all the candidates have been visited.
        radius: The distance from the goal at which the beacon fires, in metres along the graph.
        max_moves: The move limit. The default is the dataset's.
    """

    protocol: ProtocolName = "self-stop"
    revisits: Revisits = "allow"
    radius: float = SUCCESS_RADIUS
    max_moves: int | None = None

    def __post_init__(self) -> None:
        require_choice("protocol", self.protocol, get_args(ProtocolName))
        require_choice("revisits", self.revisits, get_args(Revisits))
        require(0 < self.radius < np.inf, f"the radius must be above 0, not {self.radius}")
        require(
            self.max_moves is None or 0 < self.max_moves < MAX_PATH,
            f"max-moves must be from 1 to {MAX_PATH - 1}, not {self.max_moves}",
        )


@dataclass(frozen=True, eq=False)
class Trajectories:
    """The path of each episode, and whether it ended with STOP (`stopped`)."""

    paths: Paths
    stopped: Bools


def rollout(
    policy: Policy,
    episodes: Episodes,
    views: Views | None = None,
    rules: Rules | None = None,
    batch_size: int = 2048,
) -> Trajectories:
    """Run a policy on every episode, by default with no views and under `self-stop`."""
    views, rules = views or Views(), rules or Rules()
    views.check_graph(episodes.graph)
    batches = []
    for first in range(0, len(episodes), batch_size):
        rows = np.arange(first, min(first + batch_size, len(episodes)))
        batches.append(_rollout_batch(policy, episodes, rows, views, rules))
    paths = Paths.join([batch.paths for batch in batches])
    return Trajectories(paths, np.concatenate([batch.stopped for batch in batches]))


def best_actions(logits: Any, observation: Observation, rules: Rules) -> tuple[Ints, Floats]:
    """Return the best allowed actions `[B]`, and the logits with the others masked to -inf."""
    allowed_moves = observation.valid
    if rules.revisits == "forbid":
        unvisited = allowed_moves & ~observation.visited
        allowed_moves = np.where(unvisited.any(axis=1, keepdims=True), unvisited, allowed_moves)
    allowed = np.ones((len(allowed_moves), 1 + allowed_moves.shape[1]), dtype=bool)
    allowed[:, 1:] = allowed_moves
    if rules.protocol == "beacon-no-stop":
        # STOP stays allowed only for an agent that has no candidate to move to.
        allowed[:, STOP] = ~observation.valid[:, 0]
    logits = checked_logits(logits, observation)
    # Make every allowed logit finite, so that a masked action can never win a tie at -inf.
    masked = np.where(allowed, np.maximum(logits, _LOWEST_FINITE), -np.inf)
    if np.isnan(masked).any():
        raise InputError(f"the policy gave NaN logits at step {observation.walk.step}")
    return masked.argmax(axis=1), masked


def _rollout_batch(
    policy: Policy, episodes: Episodes, rows: Ints, views: Views, rules: Rules
) -> Trajectories:
    graph, instructions = episodes.graph, episodes.instructions[rows[0] : rows[-1] + 1]
    walk = Walk.begin(episodes.reference.start[rows], episodes.heading[rows])
    stopped, ended = np.zeros((2, len(rows)), dtype=bool)
    memory, token = None, np.ones(len(rows))
    for _ in range(rules.max_moves or episodes.max_moves):
        here = walk.viewpoint
        if rules.protocol != "self-stop":
            arrived = episodes.at_goal(here, rows, rules.radius)
            if rules.protocol == "beacon-token":
                token = np.where(arrived, 0.0, 1.0)
            else:
                ended = ended | arrived
        if ended.all():
            break
        candidates = graph.candidates[here]
        captions = None if views.captions is None else views.captions[here]
        features = views.features_at(here, candidates.view)
        observation = Observation(rows, instructions, walk, candidates, captions, features, ended)
        logits, memory = policy(observation, memory, token)
        action = np.where(ended, STOP, best_actions(logits, observation, rules)[0])
        stopped = stopped | (~ended & (action == STOP))
        ended = ended | stopped
        walk = walk.after(action, candidates)
    return Trajectories(Paths(walk.trail), stopped)
