"""Wrap a torch agent as a `Policy`, for rollouts and evaluation."""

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

_COMPACT_BELOW = 0.85
"""Ended episodes are dropped from the batch once the share still running falls below this. Dropping
them copies the agent's memory, so it is not done at every step."""

_FORBIDDEN_MARGIN = 30.0
"""If the agent was not trained on STOP, STOP's logit is set at least this far below every move's.
Minus infinity is avoided, so that the entropy can still be computed."""


class _PolicyMemory(NamedTuple):
    """The rows of the batch that are still computed, their word ids, and the agent's memory."""

    rows: Ints
    words: Ints
    agent_memory: Any


@dataclass(frozen=True, eq=False)
class AgentPolicy:
    """A `Policy` that runs a torch agent on each observation and the test-time reward token.

    Attributes:
        agent: A module that meets the `Agent` Protocol, on any device.
        vocabulary: The vocabulary that the agent was trained with.
        method: The rule for the agent's reward token, by name or as a `Token`. The reward token is
            an input that tells the agent how good its next action should be.
        max_words: Longer instructions are cut.
        start_return: For the method `return`, the initial return-to-go in metres.
        spec: The agent's `AgentSpec`. If given, observations must have the views that it names.
        threads: The number of threads for torch on the CPU. On a busy machine, a small agent is far
            faster with 1.
        dropout: Whether to act in training mode, with dropout on.
        impatience: The amount added to STOP's logit for each move beyond `usual_moves`.
        usual_moves: The number of moves in a typical route.
        stops: Whether the agent was trained on STOP. If not, STOP's logit is meaningless, so STOP
            is chosen only where no move exists.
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
        if self._token.needs_start:
            require(self.start_return > 0, f"{name} needs a start_return")

    @cached_property
    def _token(self) -> Token:
        return token_of(self.method)

    def __call__(
        self, observation: Observation, memory: _PolicyMemory | None, token: Floats
    ) -> tuple[Floats, _PolicyMemory]:
        """Return the logits `[B, 1 + K]` of STOP and `K` candidate moves, and the next memory.

        The agent may be skipped for episodes that have ended, so their logits are meaningless.

        Args:
            observation: The observations of `B` episodes.
            memory: What the last call returned, or `None` on the first step.
            token: `[B]`: 0 where the agent is told that it has reached the goal, and otherwise 1.
        """
        device = next(self.agent.parameters()).device
        if memory is None:
            self._check_views(observation)
            words = self.vocabulary.encode(observation.instructions, self.max_words)[0]
            memory = _PolicyMemory(np.arange(len(words)), words, None)
        with torch.no_grad(), torch_threads(self.threads), _mode(self.agent, self.dropout):
            rows, words, agent_memory = self._without_ended(memory, observation.walk.action, device)
            running = observation if len(rows) == len(token) else observation.select(rows)
            captions = None
            if running.captions is not None:
                captions = self.vocabulary.encode_captions(running.captions[:, None])
            test_token = self._token.at_test(token[rows], running.walk.travelled, self.start_return)
            tokens = torch.tensor(test_token[:, None], dtype=torch.float32, device=device)
            output, agent_memory = self.agent(
                Steps.stack([running], words, captions).to(device), tokens, agent_memory
            )
        logits = np.zeros((len(token), output.shape[2]))
        logits[rows] = output[:, 0].cpu().double().numpy()
        logits[rows, STOP] += self.impatience * max(observation.walk.step - self.usual_moves, 0)
        if not self.stops:
            lowest = logits[:, 1:].min(axis=1, where=observation.valid, initial=0.0)
            logits[:, STOP] = lowest - _FORBIDDEN_MARGIN
        return logits, _PolicyMemory(rows, words, agent_memory)

    def metres_left(self, memory: _PolicyMemory, count: int) -> Floats:
        """Return the estimated metres to each goal, `[count]`. An agent with no estimate gives 0.

        Args:
            memory: What the last call returned.
            count: The number of episodes in the batch.
        """
        members, metres = members_of(self.agent), np.zeros(count)
        is_ensemble = members[0] is not self.agent
        memories = memory.agent_memory if is_ensemble else [memory.agent_memory]
        with torch.no_grad():
            for member, member_memory in zip(members, memories, strict=True):
                if estimate := getattr(member, "metres_left", None):
                    latest_estimate = estimate(member_memory)[:, -1].cpu().double().numpy()
                    metres[memory.rows] += latest_estimate / len(members)
        return metres

    def _without_ended(
        self, memory: _PolicyMemory, action: Ints, device: torch.device
    ) -> _PolicyMemory:
        select = getattr(self.agent, "select_memory", None)
        if select is None or memory.agent_memory is None:
            return memory
        kept = np.flatnonzero(action[memory.rows] != STOP)
        if not 0 < len(kept) < _COMPACT_BELOW * len(memory.rows):
            return memory
        agent_memory = select(memory.agent_memory, torch.from_numpy(kept).to(device))
        return _PolicyMemory(memory.rows[kept], memory.words[kept], agent_memory)

    def _check_views(self, observation: Observation) -> None:
        if self.spec is None:
            return
        trained_on = describe_views(self.spec.views, self.spec.feature_width)
        given_views = describe_views("none" if observation.captions is None else "captions", 0)
        if observation.features is not None:
            given_views = describe_views("features", observation.features.shape[-1])
        width = f", width={self.spec.feature_width}" if self.spec.feature_width else ""
        require(
            given_views == trained_on,
            f"the agent was trained on {trained_on}, but given {given_views}; "
            f"pass `dataset.views(...{width})`",
        )


@contextmanager
def _mode(agent: nn.Module, training: bool) -> Iterator[None]:
    """Put the agent in training or evaluation mode, and restore its earlier mode on exit."""
    was_training = agent.training
    agent.train(training)
    try:
        yield
    finally:
        agent.train(was_training)
