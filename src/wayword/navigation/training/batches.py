"""Padded batches of a log, for the built-in trainer or a user's own loop.

A log is a set of recorded episodes. The reward token is a number that tells the agent how good each
action is. Shapes are for `B` episodes, `T` steps and `K` candidate moves.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.navigation.agents.steps import Steps
from wayword.navigation.buildings.episodes import SUCCESS_RADIUS
from wayword.navigation.buildings.graph import NOWHERE, Graph
from wayword.navigation.buildings.observation import STOP, Observation, Walk
from wayword.navigation.buildings.views import Views
from wayword.navigation.logs.log import NO_ACTION, Log, actions_along
from wayword.navigation.training.tokens.registry import AnyToken, goal_distances, token_of
from wayword.text.vocabulary import MAX_WORDS, PAD, Vocabulary

_BUCKET_BATCHES = 8
"""To reduce padding, episodes are sorted by instruction length in groups of this many batches."""


@dataclass(frozen=True)
class Batch:
    """Whole episodes: their `steps`, their `token[B, T]`, and `action[B, T]` padded with -100."""

    steps: Steps
    token: Tensor
    action: Tensor

    def to(self, device: torch.device | str) -> Self:
        """Return a copy on another device.

        Args:
            device: A torch device, or its name.
        """
        moved: dict[str, Any] = {
            k: v.to(device) for k, v in vars(self).items() if isinstance(v, Tensor | Steps)
        }
        return replace(self, **moved)

    def loss(self, logits: Tensor) -> Tensor:
        """Return the mean cross-entropy of the logged actions under logits `[B, T, 1 + K]`.

        Args:
            logits: The agent's logits, for STOP and then each candidate.
        """
        logits = logits.float().masked_fill(~self.steps.allowed, -torch.inf)
        return torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), self.action.flatten(), ignore_index=NO_ACTION
        )

    def auxiliary_loss(self, agent: nn.Module, memory: Any) -> Tensor | None:
        """Return an extra loss computed from the agent's final memory. By default there is none."""
        return None


@dataclass(frozen=True)
class LogBatch(Batch):
    """Whole logged episodes, with what a value-based learner needs. Each tensor here is `[B, T]`.

    Step `t + 1` of `steps` is where action `t` led, unless that action ended the episode. Distances
    to the goal are straight lines, because training does not have the building's full navigation
    graph. Padding is 0 or false.

    Attributes:
        steps: The observation before each action.
        token: The reward token of each action.
        action: 0 for STOP or `1 + k` for candidate `k`, padded with -100.
        reward: The decrease in the distance to the goal, in metres, plus 1 where `success` is true.
        terminated: Whether the action was STOP.
        truncated: Whether the action was the last of an episode that never stopped.
        success: Whether the action ended its episode, and left the agent within 3 m of the goal.
    """

    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    success: Tensor


class Replay:
    """Replay recorded actions on a graph, to rebuild the observations along them."""

    def __init__(
        self,
        graph: Graph,
        views: Views,
        vocabulary: Vocabulary,
        instructions: Sequence[str],
        max_words: int,
    ) -> None:
        views.check_graph(graph)
        self._graph, self._views = graph, views
        self._mirrored = torch.from_numpy(vocabulary.mirrored)
        self.words = vocabulary.encode_and_warn(instructions, max_words)
        self.word_counts: Ints = (self.words != PAD).sum(axis=1)
        captions = views.captions
        self._captions = None if captions is None else vocabulary.encode_captions(captions)

    def steps(
        self, rows: Ints, viewpoint: Ints, heading: Floats, actions: Ints
    ) -> tuple[Steps, Ints]:
        """Return the observations along some paths, and `actions` cut to the longest episode.

        Args:
            rows: `[B]`: the index of each episode's instruction.
            viewpoint: `[B, longest]`: the paths.
            heading: `[B]`: the starting headings, in radians.
            actions: `[B, longest]`: the actions, padded with `NO_ACTION`.
        """
        length = max(int((actions != NO_ACTION).sum(axis=1).max()), 1)
        actions, visited = actions[:, :length], viewpoint[:, :length]
        width = max(int((self._graph.neighbour[visited] != NOWHERE).sum(axis=2).max()), 1)

        walk, observations = Walk.begin(viewpoint[:, 0], heading), []
        for action in actions.T:
            candidates = self._graph.candidates[walk.viewpoint].first(width)
            features = self._views.features_at(walk.viewpoint, candidates.view)
            observations.append(Observation(rows, (), walk, candidates, features=features))
            walk = walk.after(np.maximum(action, STOP), candidates)
        words = self.words[rows, : self.word_counts[rows].max()]
        captions = None if self._captions is None else self._captions[visited]
        return Steps.stack(observations, words, captions), np.ascontiguousarray(actions)

    def mirror_half(self, steps: Steps, rng: np.random.Generator) -> Steps:
        """Reflect a random half of the episodes whose instruction says "left" or "right"."""
        chosen = torch.from_numpy(rng.random(len(steps.words)) < 0.5)
        swapped = self._mirrored[steps.words]
        # Skip instructions with no word to swap: they may say left or right in another language.
        return steps.mirror(chosen & (swapped != steps.words).any(dim=1), swapped)


class LogBatches:
    """An endless series of shuffled batches. Batch `n` depends on the seed and `n` alone.

    Args:
        log: The log to draw episodes from.
        views: The views on `log.graph`.
        method: Which tokens to give: `bc`, `sparse`, `dense`, `return` or your own `Token`.
        vocabulary: The agent's vocabulary. The default is learned from the log and its captions.
        batch_size: The number of episodes in a batch. It is capped at the size of the log.
        seed: The random seed of the order and of the mirroring.
        max_words: Longer instructions are cut, and counted in a warning.
        mirror: Reflect half of the episodes whose instruction says "left" or "right".
    """

    def __init__(
        self,
        log: Log,
        views: Views,
        method: AnyToken,
        *,
        vocabulary: Vocabulary | None = None,
        batch_size: int = 64,
        seed: int = 0,
        max_words: int = MAX_WORDS,
        mirror: bool = False,
    ) -> None:
        require(batch_size > 0, f"the batch size must be at least 1, not {batch_size}")
        require(method != "stitch", "`stitch` makes its batches as it trains; call `train`")
        self.vocabulary = vocabulary or Vocabulary.learn(log.instructions, views.captions)
        self._log, self._token, self._seed, self._mirror = log, token_of(method), seed, mirror
        self._size = min(batch_size, len(log))
        self._replay = Replay(log.graph, views, self.vocabulary, log.instructions, max_words)
        self._epoch, self._epoch_batches = 0, self._shuffle(0)

    def __iter__(self) -> Iterator[LogBatch]:
        return map(self.__getitem__, count())

    def __getitem__(self, number: int) -> LogBatch:
        epoch, index = divmod(number, len(self._log) // self._size)
        if epoch != self._epoch:
            self._epoch, self._epoch_batches = epoch, self._shuffle(epoch)
        batch = self.episodes(self._epoch_batches[index])
        if not self._mirror:
            return batch
        rng = np.random.default_rng([self._seed, epoch, 1 + index])
        return replace(batch, steps=self._replay.mirror_half(batch.steps, rng))

    def episodes(self, rows: Ints) -> LogBatch:
        """Return a batch of the given episodes, without mirroring.

        Args:
            rows: The indices of the episodes in the log.
        """
        log, paths = self._log, self._log.paths.select(rows)
        actions = actions_along(log.graph, paths, log.stopped[rows])
        steps, actions = self._replay.steps(rows, paths.viewpoint, log.heading[rows], actions)
        distance_before, length = goal_distances(log.graph, paths, log.goal[rows]), actions.shape[1]
        distance_after = np.column_stack([distance_before[:, 1:], distance_before[:, -1]])
        distance_after = distance_after[:, :length]
        last_step = (actions != NO_ACTION).sum(axis=1, keepdims=True) - 1
        is_last = np.arange(length) == last_step
        success = is_last & (distance_after < SUCCESS_RADIUS)
        arrays = {
            "reward": (distance_before[:, :length] - distance_after + success).astype(np.float32),
            "token": self._token.in_training(distance_before)[:, :length].astype(np.float32),
            "action": actions,
            "terminated": actions == STOP,
            "truncated": is_last & (actions != STOP),
            "success": success,
        }
        return LogBatch(steps, **{name: torch.from_numpy(a) for name, a in arrays.items()})

    def _shuffle(self, epoch: int) -> Ints:
        rng = np.random.default_rng([self._seed, epoch, 0])
        return shuffled_batches(self._replay.word_counts, self._size, rng)


def shuffled_batches(lengths: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Return one epoch's batches of indices, `[batches, size]`, grouped by similar `lengths`.

    The remainder that does not fill a batch is left out, and is drawn anew in each epoch.
    """
    rows = rng.permutation(len(lengths))[: len(lengths) // size * size]
    group = np.arange(len(rows)) // (_BUCKET_BATCHES * size)
    return rng.permutation(rows[np.lexsort([lengths[rows], group])].reshape(-1, size))
