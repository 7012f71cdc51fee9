"""Look up reward tokens and training methods by name, and compute the tokens of logged episodes.

A reward token is a number, given to the agent at each step, that says how good its next action
should be. `--method` names either a token, which conditions behaviour cloning, or a `Method` with
its own loss.
"""

import inspect
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from wayword.common.arrays import Floats
from wayword.common.errors import require, require_choice
from wayword.common.plugins import find_plugin, is_plugin
from wayword.common.registry import Registry
from wayword.common.runs.arguments import call_user_factory
from wayword.navigation.buildings.graph import Graph
from wayword.navigation.buildings.paths import Paths
from wayword.navigation.logs.log import Log
from wayword.navigation.training.tokens.checked import CheckedToken
from wayword.navigation.training.tokens.protocol import Token

TOKENS: Registry[type[Token]] = Registry(
    {
        "bc": "wayword.navigation.training.tokens.bc:NoToken",
        "return": "wayword.navigation.training.tokens.return_to_go:ReturnToGo",
        "dense": "wayword.navigation.training.tokens.dense:Dense",
        "sparse": "wayword.navigation.training.tokens.sparse:Sparse",
        "stitch": "wayword.navigation.training.tokens.bc:NoToken",
    }
)
"""Each built-in `Token` by the name that `--method` takes. A new token needs one line here."""

METHODS: Registry[Any] = Registry({"iql": "wayword.navigation.training.iql:IQL"})
"""The built-in methods that define their own loss. Each implements the `Method` Protocol."""

AnyToken = str | Token | type[Token]
ReturnStart = Literal["longest", "mean"]


def require_method(name: str) -> None:
    """Refuse a method name that is neither built in nor of the form `module:object`."""
    if not (isinstance(name, str) and is_plugin(name)):
        require_choice("method", name, [*TOKENS, *METHODS, "or your own module:object"])


def is_token(name: str) -> bool:
    """Return whether a `--method` value names a reward token, rather than a `Method`."""
    if name in TOKENS or name in METHODS:
        return name in TOKENS
    return any(hasattr(find_plugin(name), method) for method in ("in_training", "at_test"))


def token_of(method: AnyToken, arguments: Mapping[str, Any] | None = None) -> Token:
    """Return a `Token` from a built-in name, or a user's class, instance or `module:object`."""
    if isinstance(method, CheckedToken) or type(method) in TOKENS.values():
        return method  # type: ignore[return-value]
    if isinstance(method, str) and not is_plugin(method):
        require_choice("method", method, TOKENS)
        return TOKENS[method]()
    token = find_plugin(method) if isinstance(method, str) else method
    name = method if isinstance(method, str) else getattr(token, "__name__", type(token).__name__)
    if inspect.isclass(token):
        return CheckedToken(name, call_user_factory(name, token, arguments))
    require(
        not arguments, f"{name}: method_args are for a class, and this token is already an instance"
    )
    return CheckedToken(name, token)


def log_tokens(log: Log, method: AnyToken) -> Floats:
    """Give the reward token that goes with each logged action in training.

    Args:
        log: The logged episodes.
        method: Which token: `bc`, `return`, `dense`, `sparse`, or your own `Token`.

    Returns:
        An array `[episodes, longest]`, aligned with `log.actions`.
    """
    return path_tokens(log.graph, log.paths, log.goal, method)


def path_tokens(graph: Graph, paths: Paths, goal: Floats, method: AnyToken) -> Floats:
    """Return the training tokens `[paths, longest]` of paths with the goals `goal[paths, 3]`."""
    return token_of(method).in_training(goal_distances(graph, paths, goal))


def goal_distances(graph: Graph, paths: Paths, goal: Floats) -> Floats:
    """Return the straight-line metres `[paths, longest]` from each viewpoint to its path's goal."""
    metres: Floats = np.linalg.norm(graph.position[paths.viewpoint] - goal[:, None], axis=2)
    return metres
