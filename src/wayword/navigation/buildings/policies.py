"""Policies that need no training: controls, the expert, and wrappers for noise and plug-ins.

A control is a baseline that ignores the instruction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require, user_code_error
from wayword.common.plugins import load_plugin
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.observation import STOP, Observation, Policy, checked_logits


def random_walk(seed: int = 0) -> Policy:
    """Return the control policy that moves to a uniformly random neighbour and never stops."""
    rng = np.random.default_rng(seed)

    def policy(observation: Observation, memory: None, token: Floats) -> tuple[Floats, None]:
        return _random_moves(rng, observation), None

    return policy


def explorer(seed: int = 0) -> Policy:
    """Return the control policy that prefers unvisited neighbours and never stops."""
    rng = np.random.default_rng(seed)

    def policy(observation: Observation, memory: None, token: Floats) -> tuple[Floats, None]:
        logits = _random_moves(rng, observation)
        logits[:, 1:] -= observation.visited
        return logits, None

    return policy


CONTROLS: dict[str, Callable[[int], Policy]] = {"random-walk": random_walk, "explorer": explorer}


def expert(episodes: Episodes) -> Policy:
    """Return the policy that follows each episode's reference path and stops at its end.

    An agent that has left its path rejoins the remaining part by the shortest way. The policy's
    memory is the index of the last reference viewpoint that each agent reached.
    """
    graph, goals, last_index = episodes.graph, episodes.goal, episodes.reference.lengths - 1

    def policy(observation: Observation, memory: Ints | None, token: Floats) -> tuple[Floats, Ints]:
        episode, here = observation.episode, observation.walk.viewpoint
        rows, path = np.arange(len(here)), episodes.reference.viewpoint[episode]
        reached = np.zeros_like(rows) if memory is None else memory
        distance = graph.distance(here[:, None], path)
        distance[np.arange(path.shape[1]) < reached[:, None]] = np.inf
        nearest = distance.argmin(axis=1)
        on_path = path[rows, nearest] == here
        # On the path, aim for its next viewpoint. Off the path, aim for its nearest one.
        target_index = np.minimum(nearest + on_path, last_index[episode])
        target = path[rows, target_index][:, None]

        next_viewpoints = np.where(observation.valid, observation.candidates.viewpoint, target)
        metres = observation.candidates.distance + graph.distance(next_viewpoints, target)
        logits = np.empty((len(here), 1 + next_viewpoints.shape[1]))
        # Prefer a direct edge to the target over an equally short way through another viewpoint.
        logits[:, 1:] = np.where(next_viewpoints == target, 0.0, -metres)
        done = (nearest >= last_index[episode]) & (here == goals[episode])
        logits[:, STOP] = np.where(done, 1.0, -np.inf)
        return logits, np.where(on_path, nearest, reached)

    return policy


def noisy(teacher: Policy, noise: Floats, seed: int = 0) -> Policy:
    """Wrap the policy `teacher`, so that it moves at random with probability `noise[episode]`."""
    rng = np.random.default_rng(seed)

    def policy(observation: Observation, memory: Any, token: Floats) -> tuple[Floats, Any]:
        logits, memory = teacher(observation, memory, token)
        is_random = rng.random(len(token)) < noise[observation.episode]
        logits = checked_logits(logits, observation)
        return np.where(is_random[:, None], _random_moves(rng, observation), logits), memory

    return policy


def plugin_policy(name: str, user_policy: Policy | None = None) -> Policy:
    """Wrap a user's policy so that its exceptions are reported as `InputError`.

    If `user_policy` is `None`, the policy is imported from `name`, which is `module:object`.
    """
    wrapped = load_plugin(name) if user_policy is None else user_policy
    require(not isinstance(wrapped, type), f"{name}: is a class; name an instance or a function")

    def policy(observation: Observation, memory: Any, token: Floats) -> tuple[Any, Any]:
        try:
            logits, memory = wrapped(observation, memory, token)
        except Exception as error:
            usage = "policy(observation, memory, token) should return (logits, memory)"
            subject = f"{name}: {usage}; at step {observation.walk.step} it"
            raise user_code_error(subject, error) from error
        return logits, memory

    return policy


def _random_moves(rng: np.random.Generator, observation: Observation) -> Floats:
    rows, width = observation.valid.shape
    logits = rng.random((rows, 1 + width))
    logits[:, STOP] = -np.inf
    return logits
