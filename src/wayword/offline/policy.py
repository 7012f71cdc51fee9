"""A torch agent as a policy, for rollouts and evaluation."""

from dataclasses import dataclass
from typing import Any, get_args

import torch
from torch import nn

from wayword.arrays import Floats, Ints
from wayword.errors import require, require_choice
from wayword.instructions.vocabulary import MAX_WORDS, Vocabulary
from wayword.offline.spec import AgentSpec
from wayword.offline.steps import Steps
from wayword.offline.tokens import Method, acting_tokens
from wayword.runs.hardware import torch_threads
from wayword.worlds.buildings.observation import Observation
from wayword.worlds.buildings.views import describe_views


@dataclass(frozen=True, eq=False)
class AgentPolicy:
    """Encode each observation, give the method's test-time token, and run the agent on it.

    Attributes:
        agent: A module that meets the `Agent` Protocol, on any device.
        vocabulary: The one that it was trained with.
        method: The one that it was trained with.
        max_words: Longer instructions are cut.
        start_return: For `return`, the metres that the token starts from.
        spec: What the agent was built from. If given, other views than it names are refused.
        threads: For torch on the CPU. On a busy machine, a small agent is far faster with 1.
    """

    agent: nn.Module
    vocabulary: Vocabulary
    method: Method
    max_words: int = MAX_WORDS
    start_return: float = 0.0
    spec: AgentSpec | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, get_args(Method))
        require(self.method != "return" or self.start_return > 0, "`return` needs a start_return")

    def __call__(
        self, observation: Observation, memory: tuple[Ints, Any] | None, token: Floats
    ) -> tuple[Floats, tuple[Ints, Any]]:
        """See `Policy`."""
        if memory is None:
            self._check_views(observation)
        words, inner = memory or (
            self.vocabulary.encode(observation.instructions, self.max_words)[0],
            None,
        )
        captions = None
        if observation.captions is not None:
            captions = self.vocabulary.encode_captions(observation.captions[:, None])
        device = next(self.agent.parameters()).device
        steps = Steps.stack([observation], words, captions).to(device)
        token = acting_tokens(self.method, token, observation.walk.travelled, self.start_return)
        was_training = self.agent.training
        try:
            with torch.no_grad(), torch_threads(self.threads):
                tokens = torch.tensor(token[:, None], dtype=torch.float32, device=device)
                logits, inner = self.agent.eval()(steps, tokens, inner)
        finally:
            self.agent.train(was_training)
        return logits[:, 0].cpu().double().numpy(), (words, inner)

    def _check_views(self, observation: Observation) -> None:
        if self.spec is None:
            return
        trained_on = describe_views(self.spec.views, self.spec.feature_width)
        given = describe_views("none" if observation.captions is None else "captions", 0)
        if observation.features is not None:
            given = describe_views("features", observation.features.shape[-1])
        require(
            given == trained_on,
            f"the agent was trained on {trained_on}, but given {given}; pass `dataset.views(...)`",
        )
