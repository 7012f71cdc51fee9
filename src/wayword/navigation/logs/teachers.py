"""Collect an offline dataset from a teacher: the expert, a user's policy or a trained agent."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from wayword.common.errors import require
from wayword.common.plugins import is_plugin
from wayword.navigation.buildings.policies import plugin_policy
from wayword.navigation.datasets.dataset import Dataset
from wayword.navigation.evaluation.settings import EvalSettings
from wayword.navigation.logs.collect import make_log
from wayword.navigation.logs.log import Log
from wayword.navigation.logs.registry import load_log_kind


def log_split(
    source: EvalSettings,
    kind: str,
    policy: str | None = None,
    seed: int = 0,
    log_args: Mapping[str, Any] | None = None,
) -> Log:
    """Collect a log (a set of recorded episodes) on the split that `source` names.

    `kind` is the kind of log, such as `expert` or `noisy15`. The teacher `policy` is the folder of
    a trained run, or a `module:object`. The default teacher is the built-in expert.
    """
    is_plugin_kind = is_plugin(kind)
    require(
        policy or is_plugin_kind or not source.views,
        "--views has no effect without --policy, because the built-in expert uses no views",
    )
    has_teacher = getattr(load_log_kind(kind, log_args), "has_teacher", True)
    require(not policy or has_teacher, f"a {kind} log does not use --policy; choose another kind")
    collect = partial(make_log, kind=kind, seed=seed, max_moves=source.max_moves, log_args=log_args)
    if policy and not is_plugin(policy):
        # Only a trained teacher needs torch.
        from wayword.navigation.evaluation.runs import setup_for_run
        from wayword.navigation.training.trained import load_trained

        trained = load_trained(policy, source.device, source.data)
        setup = setup_for_run(trained, source)
        log = collect(setup.episodes, teacher=setup.policy, views=setup.views)
        weights = trained.folder.summary()["weights_sha256"] if trained.folder.is_finished else None
        provenance = {"teacher": trained.folder.path.resolve().name, "weights_sha256": weights}
        return replace(log, made_by=log.made_by | provenance)
    dataset = Dataset(source.data or ".", source.dataset, source.language)
    episodes = dataset.episodes(source.split)
    views = dataset.views(episodes.graph, source.views) if policy or is_plugin_kind else None
    if policy is None:
        return collect(episodes, views=views)
    log = collect(episodes, teacher=plugin_policy(policy), views=views)
    return replace(log, made_by=log.made_by | {"teacher": policy})
