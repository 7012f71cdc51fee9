"""The `Agent` Protocol, and a check that a torch module meets it.

Shapes are for `B` episodes, `T` steps and `K` candidate moves.
"""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from wayword.common.errors import require, user_code_error
from wayword.navigation.agents.steps import Steps


class Agent(Protocol):
    """A `torch.nn.Module` that is built as `MyAgent(spec)` from an `AgentSpec`.

    It may also define:

    - `extra_loss(steps, token, memory) -> Tensor`. Training calls this with the memory that
      `forward` returned, and adds the result to the cross-entropy.
    - `metres_left(memory) -> Tensor[B, T]`: an estimate of the metres to the goal at each step of
      the last `forward`. `--method stitch` (DAgger) trains this estimate.
    - `select_memory(memory, rows) -> memory`: the memory of the episodes `rows`. With this method,
      a rollout skips the episodes that have ended.
    """

    def forward(self, steps: Steps, token: Tensor, memory: Any) -> tuple[Tensor, Any]:
        """Score the actions of `T` consecutive steps.

        Training passes whole episodes in one call, and acting passes one step at a time. Both must
        give the same logits, so a step may depend only on itself and the steps before it.

        Args:
            steps: What the agent sees.
            token: `[B, T]`: the reward token, a number that says how good each action should be.
            memory: What the last call returned, or `None` at the start of the episodes.

        Returns:
            Logits `[B, T, 1 + K]`, for STOP and then each candidate, and the next memory. Logits
            for padding are ignored.
        """


def select_rows(memory: Any, rows: Tensor) -> Any:
    """Select some episodes from nested tuples and lists of tensors `[B, ...]`.

    An agent whose memory has that structure can use this function as its `select_memory`.
    """
    if isinstance(memory, Tensor):
        return memory.index_select(0, rows)
    if not isinstance(memory, tuple | list):
        return memory
    parts = (select_rows(part, rows) for part in memory)
    return getattr(memory, "_make", type(memory))(parts)  # A NamedTuple is built with `_make`.


def check_agent(agent: nn.Module, name: str, steps: Steps, token: Tensor) -> None:
    """Refuse an agent that breaks the Protocol, before any time is spent on training it.

    An agent that looks ahead would read its answer from the next step's `last_action`, train to a
    low loss, and then fail when it has to act.
    """
    require(any(p.requires_grad for p in agent.parameters()), f"{name}: it has no weights to train")
    agent.eval()
    with torch.no_grad():
        episode_logits, memory = _forward(agent, name, steps, token, None)
        if extra_loss := getattr(agent, "extra_loss", None):
            loss = _call(f"{name}: extra_loss", extra_loss, steps, token, memory)
            require(
                isinstance(loss, Tensor) and loss.ndim == 0,
                f"{name}: extra_loss must return a scalar tensor",
            )
        memory, stepwise_logits = None, []
        for step in range(token.shape[1]):
            logits, memory = _forward(agent, name, steps.at(step), token[:, step, None], memory)
            stepwise_logits.append(logits)
    allowed = steps.allowed
    require(episode_logits[allowed].isfinite().all(), f"{name}: its logits hold NaN or infinity")
    # Loose enough for the TF32 arithmetic that cuDNN's recurrent layers use.
    tolerance = 1e-2 if token.is_cuda else 1e-4
    stepwise = torch.cat(stepwise_logits, dim=1)
    require(
        torch.allclose(episode_logits[allowed], stepwise[allowed], rtol=tolerance, atol=tolerance),
        f"{name}: its logits for a whole episode differ from those for one step at a time; "
        "it must carry its state in `memory`, and never look at later steps",
    )


def _forward(
    agent: nn.Module, name: str, steps: Steps, token: Tensor, memory: Any
) -> tuple[Tensor, Any]:
    result = _call(f"{name}: forward", agent, steps, token, memory)
    require(
        isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Tensor),
        f"{name}: forward must return (logits, memory)",
    )
    logits, memory = result
    shape, expected = tuple(logits.shape), tuple(steps.allowed.shape)
    require(shape == expected, f"{name}: logits of shape {shape}; [B, T, 1 + K] is {expected}")
    return logits, memory


def _call(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except Exception as error:
        raise user_code_error(f"{name}(steps, token, memory)", error) from error
