"""Padded batches of a log, for the built-in trainer or a user's own loop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from wayword.arrays import Ints
from wayword.errors import require
from wayword.instructions.vocabulary import MAX_WORDS, PAD, Vocabulary
from wayword.logs.log import NO_ACTION, Log
from wayword.offline.steps import Steps
from wayword.offline.tokens import Method, log_tokens
from wayword.worlds.buildings.graph import NOWHERE
from wayword.worlds.buildings.observation import STOP, Observation, Walk
from wayword.worlds.buildings.views import Views

_SORTED_TOGETHER = 8
"""Batches are cut from this many batches' worth of episodes, sorted by length, to pad less."""


@dataclass(frozen=True)
class Batch:
    """Whole episodes: what was seen, `token[B, T]`, and `action[B, T]` padded with -100."""

    steps: Steps
    token: Tensor
    action: Tensor

    def to(self, device: torch.device | str) -> Batch:
        """The same on another device."""
        return Batch(self.steps.to(device), self.token.to(device), self.action.to(device))

    def loss(self, logits: Tensor) -> Tensor:
        """The mean cross-entropy of the logged actions under logits `[B, T, 1 + K]`."""
        logits = logits.float().masked_fill(~self.steps.allowed, -torch.inf)
        return torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), self.action.flatten(), ignore_index=NO_ACTION
        )


class LogBatches:
    """An endless series of shuffled batches. Batch `n` depends on the seed and `n` alone.

    Args:
        log: The episodes.
        views: The views on `log.graph`.
        method: Which tokens to give.
        vocabulary: The default is learned from the log and its captions.
        batch_size: Episodes in a batch, or all of them if the log has fewer.
        seed: Of the order and the mirroring.
        max_words: Longer instructions are cut, and counted in a warning.
        mirror: Reflect half of the episodes whose instruction says "left" or "right".
    """

    def __init__(
        self,
        log: Log,
        views: Views,
        method: Method,
        *,
        vocabulary: Vocabulary | None = None,
        batch_size: int = 64,
        seed: int = 0,
        max_words: int = MAX_WORDS,
        mirror: bool = False,
    ) -> None:
        require(batch_size > 0, f"the batch size must be at least 1, not {batch_size}")
        views.check_graph(log.graph)
        self.vocabulary = vocabulary or Vocabulary.learn(log.instructions, views.captions)
        self._log, self._views, self._seed, self._mirror = log, views, seed, mirror
        self._size = min(batch_size, len(log))
        self._tokens = log_tokens(log, method).astype(np.float32)
        self._words = self.vocabulary.encode_and_warn(log.instructions, max_words)
        self._word_counts = (self._words != PAD).sum(axis=1)
        self._captions = (
            None if views.captions is None else self.vocabulary.encode_captions(views.captions)
        )
        self._epoch = 0, self._deal(0)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, count())

    def __getitem__(self, number: int) -> Batch:
        epoch, index = divmod(number, len(self._log) // self._size)
        if epoch != self._epoch[0]:
            self._epoch = epoch, self._deal(epoch)
        batch = self.episodes(self._epoch[1][index])
        if not self._mirror:
            return batch
        swapped = torch.from_numpy(self.vocabulary.mirrored)[batch.steps.words]
        chosen = np.random.default_rng([self._seed, epoch, 1 + index]).random(self._size) < 0.5
        # Without a word to swap, an instruction may be giving sides in a language that we lack.
        which = torch.from_numpy(chosen) & (swapped != batch.steps.words).any(dim=1)
        return Batch(batch.steps.mirror(which, swapped), batch.token, batch.action)

    def episodes(self, rows: Ints) -> Batch:
        """The given episodes of the log, as they were logged."""
        log = self._log
        length = max(int((log.actions[rows] != NO_ACTION).sum(axis=1).max()), 1)
        actions, stood_on = log.actions[rows, :length], log.paths.viewpoint[rows, :length]
        width = max(int((log.graph.neighbour[stood_on] != NOWHERE).sum(axis=2).max()), 1)

        walk, observations = Walk.begin(log.paths.start[rows], log.heading[rows]), []
        for action in actions.T:
            candidates = log.graph.candidates[walk.viewpoint].first(width)
            features = self._views.look(walk.viewpoint, candidates.view)
            observations.append(Observation(rows, (), walk, candidates, features=features))
            walk = walk.after(np.maximum(action, STOP), candidates)
        words = self._words[rows, : self._word_counts[rows].max()]
        captions = None if self._captions is None else self._captions[stood_on]
        tokens = torch.from_numpy(self._tokens[rows, :length])
        return Batch(Steps.stack(observations, words, captions), tokens, torch.from_numpy(actions))

    def _deal(self, epoch: int) -> Ints:
        """`[batches, size]`: one pass over the log, less a remainder that differs every time."""
        rng = np.random.default_rng([self._seed, epoch, 0])
        rows = rng.permutation(len(self._log))[: len(self._log) // self._size * self._size]
        group = np.arange(len(rows)) // (_SORTED_TOGETHER * self._size)
        return rng.permutation(
            rows[np.lexsort([self._word_counts[rows], group])].reshape(-1, self._size)
        )
