"""A torch agent as a policy, for rollouts and evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from wayword.common.arrays import Floats, Ints
from wayword.common.errors import require
from wayword.common.torch.hardware import torch_threads
from wayword.navigation.agents.ensemble import members_of
from wayword.navigation.agents.spec import AgentSpec
from wayword.navigation.agents.steps import Steps
from wayword.navigation.buildings.observation import STOP, Observation
from wayword.navigation.buildings.views import describe_views
from wayword.navigation.training.tokens.protocol import Token
from wayword.navigation.training.tokens.registry import AnyToken, token_of
from wayword.text.vocabulary import MAX_WORDS, Vocabulary

_WORTH_COPYING = 0.85
"""Ended episodes are dropped from an agent's memory once fewer than this share are going."""

_RULED_OUT = 30.0
"""How far below every other logit an action lies that is never taken. Entropies stay finite."""


class _Acting(NamedTuple):
    """The rows that are still computed, their instructions' ids, and the agent's own memory."""

    rows: Ints
    words: Ints
    inner: Any


@dataclass(frozen=True, eq=False)
class AgentPolicy:
    """Encode each observation, give the method's test-time token, and run the agent on it.

    Attributes:
        agent: A module that meets the `Agent` Protocol, on any device.
        vocabulary: The vocabulary that the agent was trained with.
        method: The reward token that the agent was trained with, by name or as a `Token`.
        max_words: Longer instructions are cut.
        start_return: For `return`, the metres that the token starts from.
        spec: What the agent was built from. If given, other views than it names are refused.
        threads: The number of threads for torch on the CPU. On a busy machine, a small agent is far
            faster with 1.
        dropout: Act in training mode.
        impatience: Added to STOP's logit for each move that it has made beyond `usual_moves`.
        usual_moves: The number of moves in a typical route.
        stops: Whether the agent was ever taught to stop. If not, it stops only where it has no
            move. Its logit for STOP is untrained, and wins wherever no move fits the token.
    """

    agent: nn.Module
    vocabulary: Vocabulary
    method: AnyToken
    max_words: int = MAX_WORDS
    start_return: float = 0.0
    spec: AgentSpec | None = None
    threads: int | None = None
    dropout: bool = False
    impatience: float = 0.0
    usual_moves: int = 0
    stops: bool = True

    def __post_init__(self) -> None:
        name = f"`{self.method}`" if isinstance(self.method, str) else "the token"
        require(
            not self._token.needs_start or self.start_return > 0, f"{name} needs a start_return"
        )

    @cached_property
    def _token(self) -> Token:
        return token_of(self.method)

    def __call__(
        self, observation: Observation, memory: _Acting | None, token: Floats
    ) -> tuple[Floats, _Acting]:
        """See `Policy`. The logits of an episode that has ended may be zeros.

        Args:
            observation: What `B` agents know.
            memory: What the last call returned, or `None` on the first step.
            token: `[B]`: 1 to go on, and 0 where the beacon says that the agent has arrived.
        """
        device = next(self.agent.parameters()).device
        if memory is None:
            self._check_views(observation)
            words = self.vocabulary.encode(observation.instructions, self.max_words)[0]
            memory = _Acting(np.arange(len(words)), words, None)
        with torch.no_grad(), torch_threads(self.threads), _mode(self.agent, self.dropout):
            rows, words, inner = self._without_ended(memory, observation.walk.action, device)
            now = observation if len(rows) == len(token) else observation.select(rows)
            captions = None
            if now.captions is not None:
                captions = self.vocabulary.encode_captions(now.captions[:, None])
            given = self._token.at_test(token[rows], now.walk.travelled, self.start_return)
            tokens = torch.tensor(given[:, None], dtype=torch.float32, device=device)
            found, inner = self.agent(Steps.stack([now], words, captions).to(device), tokens, inner)
        logits = np.zeros((len(token), found.shape[2]))
        logits[rows] = found[:, 0].cpu().double().numpy()
        logits[rows, STOP] += self.impatience * max(observation.walk.step - self.usual_moves, 0)
        if not self.stops:
            lowest = logits[:, 1:].min(axis=1, where=observation.valid, initial=0.0)
            logits[:, STOP] = lowest - _RULED_OUT
        return logits, _Acting(rows, words, inner)

    def metres_left(self, memory: _Acting, count: int) -> Floats:
        """`[count]`: the agent's estimate of the way to each goal, or zeros if it makes none.

        Args:
            memory: What the last call returned.
            count: The episodes in the batch.
        """
        members, left = members_of(self.agent), np.zeros(count)
        memories = memory.inner if members[0] is not self.agent else [memory.inner]
        with torch.no_grad():
            for member, own in zip(members, memories, strict=True):
                if estimate := getattr(member, "metres_left", None):
                    left[memory.rows] += estimate(own)[:, -1].cpu().double().numpy() / len(members)
        return left

    def _without_ended(self, memory: _Acting, action: Ints, device: torch.device) -> _Acting:
        select = getattr(self.agent, "select_memory", None)
        kept = np.flatnonzero(action[memory.rows] != STOP)
        if (
            select is None
            or memory.inner is None
            or not 0 < len(kept) < _WORTH_COPYING * len(memory.rows)
        ):
            return memory
        inner = select(memory.inner, torch.from_numpy(kept).to(device))
        return _Acting(memory.rows[kept], memory.words[kept], inner)

    def _check_views(self, observation: Observation) -> None:
        if self.spec is None:
            return
        trained_on = describe_views(self.spec.views, self.spec.feature_width)
        given = describe_views("none" if observation.captions is None else "captions", 0)
        if observation.features is not None:
            given = describe_views("features", observation.features.shape[-1])
        width = f", width={self.spec.feature_width}" if self.spec.feature_width else ""
        require(
            given == trained_on,
            f"the agent was trained on {trained_on}, but given {given}; "
            f"pass `dataset.views(...{width})`",
        )


@contextmanager
def _mode(agent: nn.Module, training: bool) -> Iterator[None]:
    before = agent.training
    agent.train(training)
    try:
        yield
    finally:
        agent.train(before)
