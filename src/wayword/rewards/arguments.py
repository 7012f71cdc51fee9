"""Bind `reward_args` to a user's reward."""

import inspect
from collections.abc import Mapping
from functools import partial, partialmethod, update_wrapper
from typing import Any

from wayword.common.errors import require
from wayword.common.runs.arguments import require_accepts


def with_arguments(name: str, reward: Any, arguments: Mapping[str, Any] | None) -> Any:
    """Bind keyword arguments to a reward.

    A class stays a class, because each environment gets its own instance.
    """
    if not arguments:
        return reward
    if inspect.isclass(reward):
        require_accepts(name, reward, arguments)
        start = partialmethod(reward.__init__, **arguments)
        return type(reward.__name__, (reward,), {"__init__": start})
    require(
        inspect.isfunction(reward),
        f"{name}: reward_args are for a class or a function, and this reward is made already",
    )
    require_accepts(name, reward, arguments, given=4)
    return update_wrapper(partial(reward, **arguments), reward)
