"""Make a log, an offline dataset of trajectories, by rolling out a behaviour policy."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from wayword.common.errors import require, user_code_error
from wayword.common.objects import name_of
from wayword.common.plugins import is_plugin
from wayword.common.runs.arguments import checked_arguments
from wayword.navigation.buildings.episodes import Episodes
from wayword.navigation.buildings.observation import Policy
from wayword.navigation.buildings.policies import expert, plugin_policy
from wayword.navigation.buildings.rollout import Rules, rollout
from wayword.navigation.buildings.views import Views
from wayword.navigation.evaluation.scores import POLICY_BATCH
from wayword.navigation.logs.kinds import LogKind
from wayword.navigation.logs.log import Log
from wayword.navigation.logs.registry import KIND_USAGE, load_log_kind


def make_log(
    episodes: Episodes,
    kind: str | LogKind | Callable[..., Any],
    *,
    teacher: Policy | None = None,
    views: Views | None = None,
    seed: int = 0,
    max_moves: int | None = None,
    log_args: Mapping[str, Any] | None = None,
) -> Log:
    """Log one trajectory for each episode.

    Args:
        episodes: The episodes to log, usually a training split.
        kind: The behaviour policy. `expert` follows the teacher. `noisy15` replaces 15% of the
            teacher's actions by a uniformly random move, and any other percentage works too.
            `random` replaces all of them. `mixture` logs half of the episodes as `expert` and half
            as `noisy15`. You can also pass a custom `LogKind`.
        teacher: The policy to which the noise is added. The default follows the reference paths.
        views: The captions or image features that the teacher observes.
        seed: The random seed of the noise.
        max_moves: The move limit. The default is the dataset's.
        log_args: Keyword arguments for a custom kind.
    """
    name, arguments = name_of(kind), checked_arguments("log_args", log_args)
    log_kind = load_log_kind(name, arguments)
    require(seed >= 0, f"the seed must be at least 0, not {seed}")
    base_policy = expert(episodes) if teacher is None else teacher
    try:
        policy = log_kind.policy(episodes, base_policy, seed)
    except Exception as error:
        raise user_code_error(f"{name}: {KIND_USAGE}; it", error) from error
    if is_plugin(name):
        returned = type(policy).__name__
        require(callable(policy), f"{name}: gave a {returned}; {KIND_USAGE}, and gives a policy")
        policy = plugin_policy(name, policy)
    trajectories = rollout(policy, episodes, views, Rules(max_moves=max_moves), POLICY_BATCH)
    made_by: dict[str, Any] = {"seed": seed}
    if arguments:
        made_by["log_args"] = arguments
    if getattr(log_kind, "has_teacher", True):
        made_by["teacher"] = "expert" if teacher is None else _qualified_name(teacher)
    log = Log.of(str(name), episodes, trajectories.paths, trajectories.stopped)
    return replace(log, made_by=made_by | log.made_by)


def _qualified_name(teacher: Policy) -> str:
    """Return the `module:name` of a policy, or of its class if the policy has no name."""
    named = teacher if hasattr(teacher, "__qualname__") else type(teacher)
    return f"{named.__module__}:{getattr(named, '__qualname__', '')}"
