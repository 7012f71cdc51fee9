"""Training methods that define their own loss, and may add networks such as a critic."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from wayword.common.errors import InputError, require, user_code_error
from wayword.common.plugins import find_plugin
from wayword.common.runs.arguments import call_user_factory, require_accepts
from wayword.navigation.training.batches import Batch, LogBatch
from wayword.navigation.training.tokens.checked import TOKEN_USAGE
from wayword.navigation.training.tokens.registry import METHODS, TOKENS, is_token, token_of

_METHOD_USAGE = "a method has loss(agent, batch), or is such a function"


class Method(Protocol):
    """A way to train an agent from logged episodes. Pass one to `--method`.

    The constructor is called with `method_args` as keyword arguments. If it has a parameter
    `new_agent`, it is also passed a function that builds a network like the agent, for use as a
    critic. If the method is a `torch.nn.Module`, its weights are trained by the agent's optimiser,
    and saved with the run.

    A method may define `after_update()`, which is called after each optimiser step. It may also set
    the attribute `token` to the name of a built-in reward token, such as `sparse`. The agent is
    then conditioned on that token, a number that says how good each action is. A plain function
    `(agent, batch, **method_args)` is a method too.
    """

    def loss(self, agent: nn.Module, batch: LogBatch) -> Tensor | Mapping[str, Tensor]:
        """Return a scalar loss, or a dictionary of terms, which are logged and then summed.

        Args:
            agent: The network that will act. `agent(batch.steps, batch.token, None)` gives its
                logits `[B, T, 1 + K]` and its memory.
            batch: Whole episodes, on the agent's device.
        """


class CheckedMethod(nn.Module):
    """A `Method` whose results are checked, and whose errors are reported as bad input.

    Args:
        name: One of `METHODS`, or a `module:object`.
        arguments: The method's `method_args`.
        new_agent: Builds a network like the agent.
    """

    def __init__(
        self, name: str, arguments: Mapping[str, Any] | None, new_agent: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self._name, method = name, _find_method(name, arguments)
        if inspect.isclass(method):
            agent_argument = {"new_agent": new_agent} if "new_agent" in _parameters(method) else {}
            self.method = call_user_factory(name, method, {**(arguments or {}), **agent_argument})
        else:
            # Train a copy, because the user may pass the same object to another run.
            self.method = deepcopy(method)
        is_function = inspect.isfunction(method)
        self._loss = partial(method, **arguments or {}) if is_function else self.method.loss

    def terms(self, agent: nn.Module, batch: Batch) -> dict[str, Tensor]:
        """Return the named terms of the method's loss, and their sum as `loss`."""
        loss = self._guarded("loss(agent, batch)", self._loss, agent, batch)
        terms = dict(loss) if isinstance(loss, Mapping) else {"loss": loss}
        is_scalar = [isinstance(term, Tensor) and term.ndim == 0 for term in terms.values()]
        require(
            terms and all(is_scalar) and all(isinstance(name, str) for name in terms),
            f"{self._name}: its loss must be a scalar tensor, or a dictionary of those by name",
        )
        # The trainer logs these names. `sr` is the success rate, and `loss` is the terms' sum.
        reserved = {"update", "sr", "loss"} if len(terms) > 1 else {"update", "sr"}
        require(
            reserved.isdisjoint(terms),
            f"{self._name}: no term of its loss may be called loss, update or sr",
        )
        total = torch.stack([term.float() for term in terms.values()]).sum()
        require(total.requires_grad, f"{self._name}: its loss depends on no weight")
        return {**terms, "loss": total}

    def after_update(self) -> None:
        """Call the method's `after_update`, if it has one."""
        if hook := getattr(self.method, "after_update", None):
            self._guarded("after_update()", hook)

    def _guarded(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise user_code_error(f"{self._name}: {what}", error) from error


def token_name(name: str, arguments: Mapping[str, Any] | None) -> str | None:
    """Check a method and its arguments, and return the name of the token that it conditions on.

    The result is `None` if `name` is not a `Method` but itself a reward token, such as `sparse`.
    """
    if is_token(name):
        token_of(name, arguments)
        return None
    token = getattr(_find_method(name, arguments), "token", "bc")
    require(
        isinstance(token, str) and token in TOKENS and token != "stitch",
        f"{name}: its token must be the name of a built-in one, such as sparse; not {token!r}",
    )
    return str(token)


def _find_method(name: str, arguments: Mapping[str, Any] | None) -> Any:
    method = METHODS[name] if name in METHODS else find_plugin(name)
    if inspect.isfunction(method):
        takes_two = len(_parameters(method)) >= 2
        require(takes_two, f"{name}: takes under two arguments; {_METHOD_USAGE}; {TOKEN_USAGE}")
        require_accepts(name, method, arguments or {}, given=2)
    elif not callable(getattr(method, "loss", None)):
        raise InputError(f"{name}: is neither a method nor a token: {_METHOD_USAGE}; {TOKEN_USAGE}")
    elif inspect.isclass(method):
        takes_new_agent = _parameters(method)[:1] == ["new_agent"]
        require_accepts(name, method, arguments or {}, given=int(takes_new_agent))
    elif arguments:
        raise InputError(
            f"{name}: method_args are for a class, and this method is already an instance"
        )
    return method


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)
