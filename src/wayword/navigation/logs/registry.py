"""Look up a kind of log (a behaviour policy such as `expert` or `noisy15`) by its name."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from wayword.common.errors import require
from wayword.common.plugins import find_plugin, is_plugin
from wayword.common.registry import Registry
from wayword.common.runs.arguments import call_user_factory, require_accepts
from wayword.navigation.logs.kinds import Expert, LogKind

LOG_KINDS: Registry[type[LogKind]] = Registry(
    {
        "expert": "wayword.navigation.logs.kinds:Expert",
        "mixture": "wayword.navigation.logs.kinds:Mixture",
        "random": "wayword.navigation.logs.kinds:Random",
    }
)

LOG_KIND_CHOICES = f"{', '.join(LOG_KINDS)}, noisy15 (or any other percentage) or module:object"
KIND_USAGE = "a kind of log has policy(episodes, teacher, seed), or is such a function"

_NOISY = re.compile(r"noisy([0-9]+(?:\.[0-9]+)?)")


def is_log_kind(name: str) -> bool:
    """Return whether a name refers to a kind of log, as opposed to a file."""
    return bool(name in LOG_KINDS or _NOISY.fullmatch(name) or is_plugin(name))


def load_log_kind(name: str, arguments: Mapping[str, Any] | None = None) -> LogKind:
    """Return the kind of log that `name` refers to: a built-in one, or a `module:object`."""
    require(
        isinstance(name, str) and is_log_kind(name),
        f"unknown kind of log {name!r}; choose from {LOG_KIND_CHOICES}",
    )
    if is_plugin(name):
        return _load_plugin_kind(name, arguments or {})
    require(not arguments, f"--log-args would have no effect: {name} has none; leave it out")
    if noisy := _NOISY.fullmatch(name):
        require(float(noisy[1]) <= 100, f"{name}: the noise is a percentage, from 0 to 100")
        return Expert(float(noisy[1]) / 100)
    return LOG_KINDS[name]()


def _load_plugin_kind(name: str, arguments: Mapping[str, Any]) -> LogKind:
    plugin = find_plugin(name)
    if inspect.isfunction(plugin):
        require_accepts(name, plugin, arguments, given=3)  # `episodes`, `teacher` and `seed`.
        plugin = SimpleNamespace(policy=partial(plugin, **arguments))
    elif inspect.isclass(plugin):
        plugin = call_user_factory(name, plugin, arguments)
    else:
        require(not arguments, f"{name}: log_args are for a class or a function, not an instance")
    require(callable(getattr(plugin, "policy", None)), f"{name}: has no policy; {KIND_USAGE}")
    return cast(LogKind, plugin)
