"""Bind the setting `reward_args` to a user's reward class or function, as keyword arguments."""

import inspect
from collections.abc import Mapping
from functools import partial, partialmethod, update_wrapper
from typing import Any

from wayword.common.errors import require
from wayword.common.runs.arguments import require_accepts


def with_arguments(name: str, reward: Any, arguments: Mapping[str, Any] | None) -> Any:
    """Bind keyword arguments to a reward.

    For a class, return a subclass and not an instance, so that each environment can make its own.
    """
    if not arguments:
        return reward
    if inspect.isclass(reward):
        require_accepts(name, reward, arguments)
        bound_init = partialmethod(reward.__init__, **arguments)
        return type(reward.__name__, (reward,), {"__init__": bound_init})
    require(
        inspect.isfunction(reward),
        f"{name}: reward_args are for a class or a function, and this reward is an instance",
    )
    # The first four parameters are the observation, the action, the next observation and `info`.
    require_accepts(name, reward, arguments, given=4)
    return update_wrapper(partial(reward, **arguments), reward)
